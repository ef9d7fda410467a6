"""Fields inside a record, which go by dotted names such as `data.text`."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from mhan.io.column_names import column_key, column_kind
from mhan.io.values import plain

ABSENT: Any = object()
_SEARCHED_DEPTH = 4
# MongoDB, DynamoDB and Firestore write a value as an object whose only key names its type.
_TYPES = {"$oid", "$date", "$numberInt", "$numberLong", "S", "N", "SS", "NS", "L",
          "stringValue", "integerValue", "timestampValue", "arrayValue", "values"}  # fmt: skip
_NULLS = {"NULL", "nullValue"}
# Where WordPress and XML converters keep the value of a field.
_VALUE_KEYS = ("rendered", "value", "text", "#text")


def reach(value: Any, path: str) -> Any:
    """Find a dotted name, or return ABSENT. In a list, a number is an index and a name a field of each."""
    if not path:
        return value
    step, _, rest = path.partition(".")
    if isinstance(value, str) and value.startswith(("{", "[")):  # a JSON column of a database
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    value = plain(value)
    if isinstance(value, Mapping):
        if path in value:
            return value[path]
        keys = (key for key in value if isinstance(key, str) and column_key(key) == column_key(step))
        key = step if step in value else next(keys, None)
        return ABSENT if key is None else reach(value[key], rest)
    if not isinstance(value, list | tuple):
        return ABSENT
    if step.isdecimal():
        return reach(value[int(step)], rest) if int(step) < len(value) else ABSENT
    found = [
        each for item in value if isinstance(item, Mapping) and (each := reach(item, path)) is not ABSENT
    ]
    flat = [item for each in found for item in (each if isinstance(each, list) else [each])]
    return flat if found or not value else ABSENT


def unwrap(value: Any) -> Any:
    """The value of a field that is written as an object, such as {"rendered": "…"}."""
    while isinstance(value, Mapping) and (key := next((key for key in _VALUE_KEYS if key in value), None)):
        value = value[key]
    return untyped(value)


def untyped(value: Any) -> Any:
    """Strip the names of types that a database wraps round a value, as in {"L": [{"S": "a"}]}."""
    if type(value) is list and value and type(value[0]) is dict:
        return [untyped(item) for item in value]
    if type(value) is dict and len(value) == 1:
        ((kind, inner),) = value.items()
        if kind in _TYPES and isinstance(inner, str | list | dict):
            return [] if kind == "arrayValue" and not inner else untyped(inner)
        if kind in _NULLS:
            return None
    return value


def strings(value: Any, path: str = "", depth: int = _SEARCHED_DEPTH) -> Iterator[tuple[str, str]]:
    """Every string in a record, with its dotted name."""
    if isinstance(value, str):
        yield path, value
    elif depth and isinstance(value, Mapping):
        for key, inner in value.items():
            yield from strings(inner, f"{path}.{key}" if path else str(key), depth - 1)
    elif depth and isinstance(value, list | tuple):
        for item in value:
            yield from strings(item, path, depth - isinstance(item, list | tuple))


def is_text(value: Any) -> bool:
    """Whether a value is a text or a list of paragraphs."""
    value = unwrap(value)
    return isinstance(value, str) or (
        isinstance(value, list) and all(isinstance(each, str) for each in value)
    )


def objects_with_body(
    record: Mapping[str, Any], path: str = "", depth: int = _SEARCHED_DEPTH
) -> Iterator[str]:
    """The dotted names of the objects inside a record that have a field of text by its usual name."""
    for key, inner in record.items():
        if depth and isinstance(inner, Mapping) and column_kind(str(key)) in (None, "text", "item"):
            if any(column_kind(str(name)) == "text" and is_text(inner[name]) for name in inner):
                yield f"{path}{key}"
            else:
                yield from objects_with_body(inner, f"{path}{key}.", depth - 1)
