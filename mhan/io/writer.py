"""Write predictions: as JSON Lines, or as the user's own table with a few more columns."""

import importlib
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol, TextIO

from mhan.data.document import Document
from mhan.errors import MhanError, import_extra
from mhan.io.json_bytes import spaced
from mhan.io.outputs.table import Table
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
def open_writer(path: Path | None, *, prefix: str = "mhan_") -> Iterator[Writer]:
    """Write to standard output if `path` is None. A file appears only if the block ends well."""
    if path is None:
        yield _JsonLines(sys.stdout)
        sys.stdout.flush()
        return
    suffix = path.suffix.lower()
    if suffix != ".jsonl" and suffix not in TABLES:
        raise MhanError(f"{path}: the name must end in .jsonl, {', '.join(TABLES)}, which sets the format")
    if suffix == ".parquet":
        import_extra("pyarrow", "parquet")
    with replacing(path) as partial:
        if suffix == ".jsonl":
            with json_lines(partial) as writer:
                yield writer
            return
        with tempfile.TemporaryFile(dir=path.parent) as spool:
            table = Table(spool, str(path), prefix)
            yield table
            importlib.import_module(f"mhan.io.outputs.{TABLES[suffix]}").write(table, partial)


@contextmanager
def json_lines(path: Path) -> Iterator[Writer]:
    with path.open("w", encoding="utf-8", errors="replace", newline="\n") as file:
        yield _JsonLines(file)
