"""Write predictions: as JSON Lines, or as the user's own table with a few more columns."""

import importlib
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol, TextIO

from mhan.data.document import Document
from mhan.errors import MhanError, import_extra
from mhan.io.json_bytes import spaced
from mhan.io.outputs.table import Table
from mhan.io.sources import expand_paths
from mhan.system.files import replacing

# suffix: the module of `outputs` that has `write(table, path)`
TABLES = {".csv": "delimited", ".tsv": "delimited", ".xlsx": "excel", ".parquet": "parquet"}


class Writer(Protocol):
    def write(self, document: Document, prediction: dict[str, Any]) -> None: ...

    def flush(self) -> None: ...


class _JsonLines:
    def __init__(self, file: TextIO) -> None:
        self._file = file

    def write(self, document: Document, prediction: dict[str, Any]) -> None:
        self._file.write(spaced(prediction).decode() + "\n")

    def flush(self) -> None:
        self._file.flush()


@contextmanager
def open_writer(
    path: Path | None, *, prefix: str = "mhan_", inputs: Sequence[str | Path] = ()
) -> Iterator[Writer]:
    """Write to standard output if `path` is None. A file appears only if the block ends well."""
    if path is None:
        yield _JsonLines(sys.stdout)
        sys.stdout.flush()
        return
    refuse_overwriting(path, inputs)
    suffix = path.suffix.lower()
    if suffix != ".jsonl" and suffix not in TABLES:
        raise MhanError(f"{path}: the name must end in .jsonl, {', '.join(TABLES)}, which sets the format")
    if suffix == ".parquet":
        import_extra("pyarrow", "parquet")
    with replacing(path) as partial:
        try:
            partial.touch()
        except OSError as error:
            raise MhanError(f"{path}: cannot be written ({error.strerror}); choose another place") from None
        if suffix == ".jsonl":
            with partial.open("w", encoding="utf-8", errors="replace", newline="\n") as file:
                yield _JsonLines(file)
            return
        with tempfile.TemporaryFile(dir=path.parent) as spool:
            table = Table(spool, str(path), prefix)
            yield table
            importlib.import_module(f"mhan.io.outputs.{TABLES[suffix]}").write(table, partial)


def refuse_overwriting(path: Path, inputs: Sequence[str | Path]) -> None:
    """Raise if `path` is one of the files that `inputs` stand for, under any of its names."""
    # Writing creates missing folders, after which "new/../news.csv" would be the input.
    target = Path(os.path.realpath(path))
    if not target.exists():
        return
    clash = any(target.samefile(file) for file in expand_paths(inputs) if file.exists())
    if "-" in map(str, inputs):
        with suppress(OSError, ValueError, AttributeError):  # standard input may be no file
            clash = clash or os.path.samestat(target.stat(), os.fstat(sys.stdin.fileno()))
    if clash:
        raise MhanError(
            f"{path}: is one of the input files, which are never overwritten; choose another name"
        )
