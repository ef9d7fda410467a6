"""Rows held on disk until the last one is in, since any row may bring a new column."""

import json
import math
import pickle
import re
from collections.abc import Iterator, Mapping
from typing import IO, Any

from mhan.data.document import Document
from mhan.errors import MhanError
from mhan.io.limits import EXCEL_ROWS
from mhan.io.values import as_text

_SPREADSHEET_DIGITS = 15
_LAST_KINDS = {"error": "error", "model": "model"}


class Table:
    """Rows wait in the temporary `file`. `added` names each column that mhan adds, with what it holds."""

    def __init__(self, file: IO[bytes], name: str, prefix: str) -> None:
        self.name = name
        self.rows = 0
        self._file, self._prefix = file, prefix
        self._input_columns: dict[str, None] = {}
        self._kinds = {"labels": "labels", "scores": "scores"}

    @property
    def added(self) -> dict[str, str]:
        return {self._prefix + name: kind for name, kind in {**self._kinds, **_LAST_KINDS}.items()}

    @property
    def columns(self) -> list[str]:
        return [*self._input_columns, *self.added]

    def write(self, document: Document, prediction: dict[str, Any]) -> None:
        row = document.row
        if row is None:
            row = {"id": document.id, "title": document.title or None, "text": document.text}
            row = {name: value for name, value in row.items() if value is not None}
        known = len(self._input_columns) + len(self._kinds)
        self._input_columns.update(dict.fromkeys(row))
        added = {kind: prediction.get(kind) for kind in _LAST_KINDS}
        sets = {f"{name}_": each for name, each in (prediction.get("label_sets") or {}).items()}
        for start, answer in {"": prediction, **sets}.items():
            for kind, value in _cells(answer, prediction.get("names")).items():
                self._kinds[start + kind], added[start + kind] = kind, value
        if len(self._input_columns) + len(self._kinds) > known:
            taken = set(map(str.casefold, self.added))
            if clash := next((name for name in self._input_columns if name.casefold() in taken), None):
                raise MhanError(
                    f'{document.place}: already has a column "{clash}"; choose another --prefix for the '
                    "columns that mhan adds"
                )
        pickle.dump((dict(row), added), self._file)
        self.rows += 1
        if self.rows >= EXCEL_ROWS and self.name.lower().endswith(".xlsx"):
            raise MhanError(f"{self.name}: Excel holds at most {EXCEL_ROWS:,} rows; write .csv or .parquet")

    def flush(self) -> None:
        """A table appears only when it is whole."""

    def __iter__(self) -> Iterator[list[Any]]:
        """Each row's values. Labels and names are lists, and scores a dict."""
        self._file.seek(0)
        for _ in range(self.rows):
            row, added = pickle.load(self._file)
            yield [*map(row.get, self._input_columns), *map(added.get, [*self._kinds, *_LAST_KINDS])]

    def flat_rows(self) -> Iterator[list[Any]]:
        """Rows whose labels are text that the reader splits back into the same labels."""
        for row in self:
            for column in range(len(self._input_columns), len(row)):
                if isinstance(row[column], list) and not re.search("[;|]", "".join(row[column])):
                    row[column] = "; ".join(row[column])
            yield row


def _cells(answer: Mapping[str, Any], names: Mapping[str, str] | None) -> dict[str, Any]:
    """What a table shows of the answer for one label set. Names stand in the order of their labels."""
    cells = {"labels": list(answer.get("labels") or ()), "scores": answer.get("scores") or None}
    if names and names.keys() & {*(answer.get("labels") or ()), *(answer.get("scores") or ())}:
        cells["names"] = [names.get(label, label) for label in answer.get("labels") or ()]
    if answer.get("abstained"):
        cells["abstained"] = answer["abstained"]
    return cells


def cell_text(value: Any) -> str:
    """A value as text; a list or an object as JSON."""
    if isinstance(value, Mapping | list | tuple):
        return as_text(json.dumps(value, ensure_ascii=False, default=as_text))
    return as_text(value)


def is_number(value: Any) -> bool:
    """Whether a spreadsheet can hold the value as a number without losing digits."""
    return type(value) in (int, float) and abs(value) < 10**_SPREADSHEET_DIGITS and math.isfinite(value)
