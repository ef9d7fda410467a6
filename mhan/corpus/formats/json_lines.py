"""JSON Lines: one object on each line."""

import json
from collections.abc import Iterator
from typing import Any

from mhan.corpus.document import Document, Layout, ReadOptions
from mhan.corpus.limits import JSON_DEPTH
from mhan.corpus.lines import Lines
from mhan.corpus.rows import Row, documents_from_rows
from mhan.errors import MhanError

# Not strict, so that a raw tab in a string is read as what it plainly is.
DECODER = json.JSONDecoder(strict=False)


def read(lines: Lines, options: ReadOptions, layout: Layout) -> Iterator[Document]:
    return documents_from_rows(_rows(lines), options, layout, fixed=False, live=lines.source.live)


def _rows(lines: Lines) -> Iterator[Row]:
    name = lines.source.name
    for number, line in enumerate(lines, 1):
        line = line.strip()
        if not line:
            continue
        place = f"{name}:{number}"
        try:
            value, end = DECODER.raw_decode(line)
            if end < len(line) and line[end:] != ",":
                raise json.JSONDecodeError("Extra data", line, end)
        except (ValueError, RecursionError) as error:
            raise bad_json(place, error) from None
        yield as_row(value, place)


def as_row(value: Any, place: str) -> Row:
    if type(value) is str:
        return place, {"text": value}, None
    if type(value) is not dict:
        raise MhanError(f'{place}: expected an object such as {{"text": "…"}}, not {type(value).__name__}')
    level = [item for item in value.values() if type(item) in (list, dict)]
    for _ in range(JSON_DEPTH):
        if not level:
            return place, value, None
        level = [
            item
            for holder in level
            for item in (holder.values() if type(holder) is dict else holder)
            if type(item) in (list, dict)
        ]
    raise bad_json(place, RecursionError())


def bad_json(place: str, error: Exception) -> MhanError:
    if isinstance(error, RecursionError):
        return MhanError(f"{place}: JSON is nested deeper than the limit of {JSON_DEPTH} levels; flatten it")
    reason = "a number is too long"
    if isinstance(error, json.JSONDecodeError):
        near = error.doc[max(error.pos - 20, 0) : error.pos + 20]
        reason = f"{error.msg.removesuffix(' at').removesuffix(' starting').lower()} near {near!r}"
    return MhanError(f"{place}: is not valid JSON, or is cut off ({reason}); repair or remove the line")
