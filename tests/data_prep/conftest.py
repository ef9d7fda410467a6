import gzip
import json

import pytest

from data_prep.__main__ import prepare


@pytest.fixture
def lay_out(tmp_path):
    """Writes files, given as text or bytes by relative path, into a source folder and returns it."""

    def write(files):
        for name, content in files.items():
            path = tmp_path / "source" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "source"

    return write


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def convert(lay_out, out):
    """Runs a recipe on some files and returns the rows it wrote, each with its `split`, sorted by text."""

    def run(name, files):
        prepare(name, out, lay_out(files))
        rows = [
            {**json.loads(line), "split": path.name.partition(".")[0]}
            for path in (out / name).glob("*/*.jsonl.gz")
            for line in gzip.decompress(path.read_bytes()).splitlines()
        ]
        return sorted(rows, key=lambda row: row["text"])

    return run
