"""JSON that is not a record a line: an array, indented objects, or an array inside an object."""

import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import chain, islice

import ijson

from mhan.data.document import Document, Layout, ReadOptions
from mhan.errors import MhanError
from mhan.io.formats import json_lines
from mhan.io.limits import LINE_CHARACTERS
from mhan.io.lines import Lines
from mhan.io.rows import Row, documents_from_rows
from mhan.io.wrappers import inner_records

# Python writes a missing value as NaN, which JSON lacks.
_MISSING_VALUE = re.compile(r'(?<!\\)": ?NaN\b')
_STEPS = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}


def read(lines: Lines, options: ReadOptions, layout: Layout) -> Iterator[Document]:
    first, *others = filter(None, map(str.strip, lines.head))
    is_list_a_line = bool(others) and first.startswith('["') and first.endswith("]")
    if is_list_a_line or json_lines.is_record(first):
        layout.format = "jsonl"
        return json_lines.read(lines, options, layout)
    return documents_from_rows(_rows(lines, first.startswith("["), options), options, layout, fixed=False)


def _rows(lines: Lines, is_array: bool, options: ReadOptions) -> Iterator[Row]:
    values = _values(lines, is_array)
    first = list(islice(values, 2))
    for row in chain(first, values):
        place, record, _ = row
        if not is_array:
            yield from json_lines.unwrapped(row, options, len(first) == 1) or [row]
        elif inner := inner_records(record):
            yield from (json_lines.as_row(item, f"{place} {name}") for name, item in inner)
        else:
            yield row


def _values(lines: Lines, is_array: bool) -> Iterator[Row]:
    text = _Text(lines)
    record, brackets, depth = ijson.ObjectBuilder(), 0, -1 if is_array else 0
    try:
        for event, value in ijson.basic_parse(text, multiple_values=True):
            step = _STEPS.get(event, 0)
            depth, brackets = depth + step, brackets + (step > 0)
            if -1 in (depth, depth - step):  # the brackets of the array itself
                continue
            json_lines.check_size(depth, brackets, text.place)
            record.event(event, float(value) if type(value) is Decimal else value)
            if depth == 0:
                row = json_lines.as_row(record.value, text.place)
                record, brackets, text.size, text.number = ijson.ObjectBuilder(), 0, 0, text.number + 1
                yield row
    except (ijson.JSONError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise MhanError(f"{text.place}: is not valid JSON, or is cut off ({reason}); repair it") from None


class _Text:
    """The file that ijson reads. `size` counts the characters of the record with that `number`."""

    def __init__(self, lines: Lines) -> None:
        self._name, self._pieces = lines.source.name, lines.pieces()
        self.number, self.size = 1, 0

    @property
    def place(self) -> str:
        return f"{self._name}: record {self.number}"

    def read(self, size: int) -> bytes:
        piece = next(self._pieces, "") if size else ""
        if piece.endswith(('"', ":", " ", "N", "Na")):  # perhaps in the middle of a missing value
            piece += next(self._pieces, "")
        self.size += len(piece)
        if self.size > LINE_CHARACTERS:
            raise MhanError(f"{self.place}: is over the limit of {LINE_CHARACTERS:,} characters; split it")
        return _MISSING_VALUE.sub('":null', piece).encode(errors="replace")
