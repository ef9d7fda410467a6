"""A review queue in a store, as a sheet to fill in, as JSON Lines, or as Label Studio tasks."""

import json
import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from mhan.errors import MhanError
from mhan.io.answer_columns import answer_text
from mhan.io.outputs.table import Table, cell_text
from mhan.io.store import Store
from mhan.io.store.queue import Entry, enqueue
from mhan.system.arrays import checksum
from mhan.system.files import replacing, writing
from mhan.system.outputs import check_output, destination_of

_SUFFIXES = (".xlsx", ".csv", ".tsv", ".jsonl", ".json")
_STORE_SUFFIXES = (".db", ".sqlite", ".sqlite3")

logger = logging.getLogger(__name__)


class Task(NamedTuple):
    """`row` has the user's columns, then the queue's. `suggestions` are by the column to fill in."""

    row: dict[str, Any]
    text: str
    suggestions: dict[str, list[str]]
    score: float


class Queue(NamedTuple):
    """`choices` has the answers to offer in each column to fill in. The `multi_label` ones take several.

    A store takes the `entries` in place of the `tasks`.
    """

    tasks: list[Task]
    choices: dict[str, list[str]]
    multi_label: Sequence[str] = ()
    entries: Sequence[Entry] = ()


class _Sheet(Table):
    """The queue's own columns come last, whatever columns the rows bring."""

    def __init__(self, name: str, rows: Sequence[Mapping[str, Any]]) -> None:
        self.name, self.rows, self._rows = name, len(rows), rows
        names = dict.fromkeys(name for row in rows for name in row)
        self._names = sorted(names, key=lambda name: str(name).startswith("mhan_"))

    @property
    def columns(self) -> list[str]:
        return self._names

    def flat_rows(self) -> Iterator[list[Any]]:
        return ([row.get(name) for name in self._names] for row in self._rows)


def names_store(path: Path) -> bool:
    return path.suffix.lower() in _STORE_SUFFIXES


def check_destination(path: Path, *, overwrite: bool, fix: str) -> None:
    """A store is added to, and never replaced."""
    if names_store(path):
        return
    if destination_of(path).exists() and not overwrite:
        raise MhanError(f"{path} exists, and may hold somebody's answers; {fix}")
    if path.suffix.lower() not in _SUFFIXES:
        raise MhanError(f"{path}: the name must end in .db, {', '.join(_SUFFIXES)}, which sets the format")


def write_queue(queue: Queue, path: Path) -> None:
    from mhan.io.outputs import delimited, excel

    if names_store(path):
        added = enqueue(Store(path), queue.entries)
        logger.info("Queued %s in %s; `mhan serve --store` shows them at /review", f"{added:,}", path)
        return
    suffix, rows = path.suffix.lower(), [task.row for task in queue.tasks]
    if suffix == ".json":
        _write_labelling_config(queue, path.with_suffix(".label-studio.xml"))
    with replacing(path) as partial, writing(path):
        if suffix == ".xlsx":
            cells = {name: [answer_text([one]) for one in offered] for name, offered in queue.choices.items()}
            excel.write(_Sheet(str(path), rows), partial, cells)
        elif suffix in (".csv", ".tsv"):
            delimited.write(_Sheet(str(path), rows), partial)
        else:
            values = rows if suffix == ".jsonl" else [[_label_studio(task) for task in queue.tasks]]
            lines = (json.dumps(_plain(value), ensure_ascii=False) + "\n" for value in values)
            partial.write_text("".join(lines), encoding="utf-8", errors="replace")


def _write_labelling_config(queue: Queue, path: Path) -> None:
    check_output(path, is_ours=_is_signed)
    view = Element("View")
    SubElement(view, "Text", name="text", value="$mhan_text")
    for column, offered in queue.choices.items():
        SubElement(view, "Header", value=column)
        kind = "multiple" if column in queue.multi_label else "single"
        choices = SubElement(view, "Choices", name=column, toName="text", choice=kind)
        choices.extend([Element("Choice", value=answer) for answer in offered])
    indent(view)
    with replacing(path) as partial:
        partial.write_bytes(_signed(tostring(view, "unicode").encode() + b"\n"))


def _signed(config: bytes) -> bytes:
    """Put a receipt in the first line, so that a config that somebody edited is never replaced."""
    return f"<!-- Written by mhan review, with checksum {checksum(config)}. -->\n".encode() + config


def _is_signed(path: Path) -> bool:
    return path.is_file() and (content := path.read_bytes()) == _signed(content.partition(b"\n")[2])


def _label_studio(task: Task) -> dict[str, Any]:
    result = [
        {"from_name": column, "to_name": "text", "type": "choices", "value": {"choices": labels}}
        for column, labels in task.suggestions.items()
    ]
    prediction = {"model_version": "mhan", "score": task.score, "result": result}
    return {"data": {**task.row, "mhan_text": task.text}, "predictions": [prediction]}


def _plain(value: Any) -> Any:
    """Write as text the values that JSON lacks, such as a workbook's dates and NaN."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    is_json = (
        value is None or type(value) in (str, int, bool) or (type(value) is float and math.isfinite(value))
    )
    return value if is_json else cell_text(value)
