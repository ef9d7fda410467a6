"""The ways in which programs write a list of labels into one cell."""

import ast
import json
import re
import warnings
from collections.abc import Mapping
from typing import Any

from mhan.errors import MhanError
from mhan.io.values import as_flag, as_text

_QUOTED = re.compile(r"""(?<!\\)(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")""")
# Python, NumPy, R and SQL, around and between quoted names.
_AROUND_QUOTED = re.compile(
    r"array|frozenset|set|list|np\.str_|character\(0\)|nan|none|null|na|[cu]|[\s,()\[\]{}]", re.I
)
_NUMPY_TYPE = re.compile(r"dtype=[^()]*")
_NUMBER = r"\d++(?:\.\d*+)?+(?:e[+-]?\d++)?+"
_NUMBERS = re.compile(rf"[\[{{(]\s*+(?:{_NUMBER}(?![.\d])[\s,]*+)++[\]}})]", re.I)
_IN_ANGLES = re.compile(r"(?:<[^<>\s]++>[\s,;|]*+)++")
_ADDRESSES = re.compile(r"(?:https?://[^\s,;|]++\s*+)++")
_FASTTEXT = re.compile(r"(?:__label__\S++\s*+)++")
_PHP_ARRAY, _PHP_STRING = re.compile(r"a:\d+:\{.*\}", re.S), re.compile(r'i:\d+;s:\d+:"([^"]*)";')
_BRACKETED = re.compile(r"\[(.*)\]|\{(.*)\}|(?:WrappedArray|ArraySeq|ArrayBuffer|List)\((.*)\)", re.S)
_BETWEEN_FLAGS = re.compile(r"[\s,;|]+")
_FEWEST_BARE_FLAGS = 3  # "1,0" is a number in much of the world

_NAME_KEYS = ("name", "label", "title", "term", "uri", "value")
_LIST_KEYS = ("choices", "taxonomy", "labels", "cats")
PATH_SEPARATOR = " / "


def written_value(text: str) -> Any:
    """The list or object that a program wrote as text, or None if the text is no such thing."""
    if text.startswith("<") and _IN_ANGLES.fullmatch(text) and text != "<NA>":
        return re.findall("<([^<>]+)>", text)
    if _ADDRESSES.fullmatch(text) or _FASTTEXT.fullmatch(text):
        return [word.removeprefix("__label__") for word in text.split()]
    if _PHP_ARRAY.fullmatch(text):
        return _PHP_STRING.findall(text) or ([] if text.endswith("{}") else None)
    if _NUMBERS.fullmatch(text) and (text[0] != "(" or "," in text):
        # A code such as 004.10 stays as written. Scores, and whole numbers from pandas, are numbers.
        items = text[1:-1].replace(",", " ").split()
        are_scores = len(items) > 1 and all(float(item) <= 1 for item in items)
        are_numbers = are_scores or (text[0] != "{" and all(item.endswith((".0", ".")) for item in items))
        return list(map(float, items)) if are_numbers else items
    if not text.endswith(("]", ")", "}", "'", '"')):
        return None
    for parse in (json.loads, _quoted_names, ast.literal_eval):
        try:
            with warnings.catch_warnings(action="ignore"):
                value = parse(text)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        if isinstance(value, list | tuple | dict):
            return value
    return None


def _quoted_names(text: str) -> list[str] | None:
    text = _NUMPY_TYPE.sub("", text)
    names = _QUOTED.findall(text)
    if _AROUND_QUOTED.sub("", _QUOTED.sub("", text)) or not (names or text.endswith(("()", "(0)", "], )"))):
        return None
    return [ast.literal_eval(name) for name in names]


def inside_brackets(text: str) -> str | None:
    """The inside of an array whose items need no quotes, as PostgreSQL, DuckDB and Spark write it."""
    match = _BRACKETED.fullmatch(text)
    return match and match[match.lastindex or 0]


def array_items(inside: str, separator: str) -> list[str]:
    mark = re.escape(separator)
    items = re.findall(rf"\s?({_QUOTED.pattern})(?=\s?(?:{mark}|$))|((?:(?!{mark}).)++)", inside, re.S)
    return [
        re.sub(r"\\(.)", r"\1", quoted[1:-1]) if quoted else bare
        for quoted, bare in items
        if bare.strip().upper() != "NULL"
    ]


def flags_of(cell: Any) -> list[bool] | None:
    """A list of nothing but two or more zeros and ones, in any notation."""
    if isinstance(cell, str):
        inside = cell.strip("[](){} ")
        items = _BETWEEN_FLAGS.split(inside)
        cell = items if inside != cell or len(items) >= _FEWEST_BARE_FLAGS else None
    if not isinstance(cell, list | tuple) or len(cell) <= 1 or any(as_flag(item) is None for item in cell):
        return None
    return [bool(as_flag(item)) for item in cell]


def label_names(value: Any, place: str) -> list[str]:
    """The names in a list or an object. A name that is marked as not applying is left out."""
    if isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    items = value if isinstance(value, list | tuple) else [value]
    if items and all(type(item) is tuple and len(item) == 2 for item in items):  # a map in Parquet
        items = [{as_text(name): flag for name, flag in items}]
    are_fractions = len(items) > 1 and all(isinstance(item, float) and 0 <= item <= 1 for item in items)
    if are_fractions and any(item % 1 for item in items):
        raise _scores(value, place)
    names = []
    for item in items:
        if isinstance(item, Mapping):
            names += _object_names(item, place)
        elif isinstance(item, list | tuple):
            raise _spans(place) if list(map(type, item)) == [int, int, str] else _not_names(item, place)
        else:
            names.append(as_text(item))
    return names


def _object_names(item: Mapping[Any, Any], place: str) -> list[str]:
    if {"start", "end"} <= item.keys() or "start_offset" in item:
        raise _spans(place)
    if "user_id" in item and "value" in item:  # a response in Argilla 1
        return label_names(item["value"], place) if item.get("status") in (None, "submitted") else []
    for wrapper in _LIST_KEYS:
        if isinstance(inner := item.get(wrapper), list | Mapping):
            if wrapper == "taxonomy":
                inner = [PATH_SEPARATOR.join(label_names(path, place)) for path in inner]
            return label_names(inner, place)
    if item.get("uri") and "label" in item and "name" not in item:  # Annif goes by the URI
        return [as_text(item["uri"])]
    key = next((key for key in _NAME_KEYS if isinstance(item.get(key), str)), None)
    if key is not None:
        return [] if key != "value" and as_flag(item.get("value")) is False else [as_text(item[key])]
    if item.keys() & {"id", *_NAME_KEYS[:2]} or not all(
        value is None or isinstance(value, int | float) for value in item.values()
    ):
        key = next((key for key in _NAME_KEYS if type(item.get(key)) is int), None)
        if key is None:
            raise _not_names(item, place)
        return [as_text(item[key])]
    if any(as_text(value) and as_flag(value) is None for value in item.values()):
        raise _scores(item, place)
    return [as_text(name) for name, value in item.items() if as_flag(value)]


def _not_names(item: Any, place: str) -> MhanError:
    return MhanError(
        f"{place}: labels must be names or a list of names, not {str(item)[:60]}; a dotted name, as in "
        "--label-column tags.slug, reaches into an object"
    )


def _spans(place: str) -> MhanError:
    return MhanError(f"{place}: these labels mark spans of the text, and mhan labels whole documents")


def _scores(value: Any, place: str) -> MhanError:
    return MhanError(f"{place}: {str(value)[:60]} are scores, not labels; round them to 0 and 1")
