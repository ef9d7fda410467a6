"""JSON Lines: one object on each line."""

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgspec

from mhan.data.document import Document, Layout, ReadOptions
from mhan.errors import MhanError
from mhan.io.limits import JSON_BRACKETS, JSON_DEPTH
from mhan.io.lines import Lines
from mhan.io.rows import Row, documents_from_rows
from mhan.io.wrappers import columns_as_rows, is_bulk_action, wrapped_records

# Not strict, so that a raw tab in a string is read as what it plainly is.
_DECODER = json.JSONDecoder(strict=False)
_CONTEXT = 20  # characters quoted on each side of a mistake
_NESTED = frozenset([list, dict])


def read(lines: Lines, options: ReadOptions, layout: Layout) -> Iterator[Document]:
    return documents_from_rows(_rows(lines, options), options, layout, fixed=False, live=lines.source.live)


def _rows(lines: Lines, options: ReadOptions) -> Iterator[Row]:
    is_alone = sum(bool(line.strip()) for line in lines.head) == 1
    may_wrap = True  # a line may be a whole JSON file, or a page of results
    for number, value in _values(lines):
        row = as_row(value, f"{lines.source.name}:{number}")
        if len(row[1]) == 1 and is_bulk_action(row[1]):
            continue
        if may_wrap and (records := unwrapped(row, options, is_alone)) is not None:
            yield from records
        else:
            may_wrap = False
            yield row


def _values(lines: Lines) -> Iterator[tuple[int, Any]]:
    """Each line's number and value. They are read from bytes up to the first line that needs more care."""
    done = 0
    for data in lines.as_bytes(JSON_BRACKETS):
        if not data:
            return
        try:
            value = msgspec.json.decode(data)
        except (msgspec.DecodeError, ValueError, RecursionError):
            break
        if _depth(value) > JSON_DEPTH:
            break
        yield (done := done + 1), value
    for number, line in enumerate(islice(lines, done, None), done + 1):
        if line := line.strip():
            yield number, _decode(line, f"{lines.source.name}:{number}")


def is_record(line: str) -> bool:
    """Whether a line holds a whole object."""
    try:
        return type(_decode(line.strip(), "")) is dict
    except MhanError:
        return False


def _decode(line: str, place: str) -> Any:
    if len(line) > JSON_BRACKETS:
        check_size(0, line.count("[") + line.count("{"), place)
    try:
        value = _parse(line)
    except RecursionError:
        return check_size(JSON_DEPTH + 1, 0, place)
    except ValueError as error:
        reason = "a number is too long"
        if isinstance(error, json.JSONDecodeError):
            near = line[max(error.pos - _CONTEXT, 0) : error.pos + _CONTEXT]
            reason = f"{error.msg.removesuffix(' at').removesuffix(' starting').lower()} near {near!r}"
        raise MhanError(f"{place}: is not valid JSON, or is cut off ({reason}); repair the line") from None
    check_size(_depth(value), 0, place)
    return value


def _parse(line: str) -> Any:
    # msgspec is quicker on ASCII, but refuses what people write by hand, and NaN.
    if line.isascii():
        try:
            return msgspec.json.decode(line)
        except msgspec.DecodeError:
            pass
    value, end = _DECODER.raw_decode(line)
    if line[end:].strip() not in ("", ","):
        raise json.JSONDecodeError("Extra data", line, end)
    return value


def check_size(depth: int, brackets: int, place: str) -> None:
    if depth > JSON_DEPTH:
        raise MhanError(f"{place}: JSON is nested deeper than the limit of {JSON_DEPTH} levels; flatten it")
    if brackets > JSON_BRACKETS:  # empty lists take thirty times their length in memory
        raise MhanError(f"{place}: the record is over the limit of {JSON_BRACKETS:,} brackets; split it")


def as_row(value: Any, place: str) -> Row:
    if type(value) is str:
        return place, {"text": value}, None
    if type(value) is list and list(map(type, value)) == [str, dict] and "cats" in value[1]:  # spaCy's pairs
        value = {"text": value[0], **value[1]}
    if type(value) is not dict:
        raise MhanError(f'{place}: expected an object such as {{"text": "…"}}, not {type(value).__name__}')
    return place, value, None


def _depth(value: Any) -> int:
    """How deep lists and objects are nested, counted no further than past the limit."""
    if type(value) is dict and _NESTED.isdisjoint(map(type, value.values())):
        return 1
    level, depth = [value] if type(value) in _NESTED else [], 0
    while level and depth <= JSON_DEPTH:
        inner = (item for each in level for item in (each.values() if type(each) is dict else each))
        level, depth = [item for item in inner if type(item) in _NESTED], depth + 1
    return depth


def unwrapped(row: Row, options: ReadOptions, is_alone: bool) -> Iterator[Row] | None:
    """Give the records inside an object, if any. A file's only object may hold a list for each column."""
    place, values, _ = row
    records = wrapped_records(values, options, place)
    if records is None and is_alone and (rows := columns_as_rows(values, options)):
        records = ((f"[{number}]", each) for number, each in enumerate(rows))
    return None if records is None else (as_row(record, f"{place} {name}") for name, record in records)
