"""Reading upstream files."""

import csv
import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mhan.errors import MhanError


def read_text(path: Path) -> str:
    """Read UTF-8, with or without a byte order mark, or else Latin-1."""
    data = path.read_bytes()
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("latin-1")


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise MhanError(f"{path}:{error.lineno}: not JSON ({error.msg}); copy the file again") from error


def read_table(path: Path, columns: Sequence[str], **options: Any) -> list[dict[str, str]]:
    """Read a delimited file that must have `columns`. `options` are those of `csv.DictReader`."""
    return parse_table(read_text(path), str(path), columns, **options)


def parse_table(text: str, place: str, columns: Sequence[str], **options: Any) -> list[dict[str, str]]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    reader = csv.DictReader(io.StringIO(text, newline=""), **options)
    rows = []
    for row in reader:
        if missing := [column for column in columns if row.get(column) is None]:
            raise MhanError(f'{place}:{reader.line_num}: no "{missing[0]}" column; use the file as published')
        rows.append(row)
    return rows
