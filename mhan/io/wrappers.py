"""Tell an object that holds many documents from one that is a document."""

from collections.abc import Iterator, Mapping
from typing import Any

from mhan.data.document import ReadOptions
from mhan.errors import MhanError
from mhan.io.column_names import column_key, column_kind
from mhan.io.columns import list_names
from mhan.io.nested import ABSENT, is_text, objects_with_body, reach, strings, unwrap

# What feeds, search engines and web APIs call their lists of documents.
_LISTS = {"articles", "data", "docs", "documents", "entries", "examples", "hits", "items", "news", "posts",
          "records", "results", "rows", "stories", "tasks", "value"}  # fmt: skip
_ENVELOPES = {"response", "hits", "data", "result", "feed", "db"}
_RECORD_KINDS = {"id", "title", "labels"}
_SPACES_OF_PROSE = 4


def wrapped_records(
    values: Mapping[str, Any], options: ReadOptions, place: str
) -> Iterator[tuple[str, Any]] | None:
    """Each record with its name, as of {"articles": […]} or of pandas' `to_json`; None for a document."""
    if any(_is_body(name, options) and isinstance(value, str) for name, value in values.items()):
        return None
    if (table := inner_records(values) or _table(values, options)) is not None:
        return table
    kinds = {
        column_kind(name) for name, value in values.items() if is_text(value) or column_kind(name) == "id"
    }
    if "labels" in kinds or any(is_text(reach(values, name)) for name in _named_text(options) if "." in name):
        return None
    lists = {
        name: value
        for name, value in values.items()
        if isinstance(value, list) and value and isinstance(value[0], Mapping)
    }
    found = [name for name in lists if column_key(name) in _LISTS]
    has_prose = any(
        isinstance(value, str) and value.count(" ") >= _SPACES_OF_PROSE for value in values.values()
    )
    if not found and not has_prose and not kinds - {None, "date", "lang"}:
        found = [
            name for name in lists if column_kind(name) != "labels" and _has_body(lists[name][0], options)
        ]
    if len(holding := [name for name in found if _has_body(lists[name][0], options)]) > 1:
        raise MhanError(f"{place}: {list_names(holding)} each hold documents; save each list as a file")
    if len(found := holding or found) == 1:
        if len(only := lists[found[0]]) == 1 and only[0].keys() == {"columns", "items"}:  # Oracle
            return wrapped_records(only[0], options, place)
        _refuse_labels_apart(lists, found[0], options, place)
        return ((f"{found[0]}[{number}]", item) for number, item in enumerate(lists[found[0]]))
    for inner in (values[name] for name in sorted(_ENVELOPES & values.keys()) if not found):
        inner = inner[0] if isinstance(inner, list) and len(inner) == 1 else inner
        if isinstance(inner, dict) and any(column_key(key) in _LISTS for key in inner):
            return wrapped_records(inner, options, place)
        has_columns = isinstance(inner, dict) and any(_is_body(key, options) for key in inner)
        if has_columns and not kinds & {"id", "title"} and (rows := columns_as_rows(inner, options)):
            return ((f"[{number}]", row) for number, row in enumerate(rows))
    return None


def _refuse_labels_apart(lists: Mapping[str, Any], name: str, options: ReadOptions, place: str) -> None:
    """Refuse a database's export whose labels are in another list than its documents."""
    apart = [other for other in lists if column_kind(other) == "labels"]
    is_named = any(columns.label_columns for columns in (options.columns, *options.remembered))
    if apart and options.need_labels and not is_named:
        fields = (field for record in lists[name] if isinstance(record, Mapping) for field in record)
        if "labels" not in map(column_kind, fields):
            raise MhanError(
                f'{place}: the labels are not in "{name}" but in a separate list, {list_names(apart)}; join '
                "them so that each document has its labels, or name a field with --label-column"
            )


def refuse_joining_records(values: Mapping[str, Any], options: ReadOptions, place: str) -> None:
    """A dotted name joins a list of paragraphs. It must not join documents, with ids and titles each."""
    longest, _ = max(strings(values), key=lambda pair: len(pair[1]), default=("", ""))
    for name in () if _RECORD_KINDS & set(map(column_kind, values)) else options.columns.text or [longest]:
        while name := name.rpartition(".")[0]:
            items = reach(values, name)
            first = items[0] if isinstance(items, list) and len(items) > 1 else None
            if isinstance(first, Mapping) and len(_RECORD_KINDS & set(map(column_kind, first))) > 1:
                raise MhanError(f'{place}: "{name}" holds several documents; save that list as a file')


def inner_records(values: Mapping[str, Any]) -> Iterator[tuple[str, Any]] | None:
    """The documents in an item of an array: the paragraphs of spaCy 2's training JSON, or the rows of a
    table from phpMyAdmin, whose other items have none."""
    paragraphs, kind = values.get("paragraphs"), values.get("type")
    if isinstance(paragraphs, list) and paragraphs and all(map(_is_from_spacy, paragraphs)):
        return ((f"paragraphs[{at}]", _spacy_document(paragraph)) for at, paragraph in enumerate(paragraphs))
    if kind == "table" and "database" in values and isinstance(values.get("data"), list):
        return ((f"data[{at}]", row) for at, row in enumerate(values["data"]))
    is_preamble = (kind, *values) in (("header", "type", "version", "comment"), ("database", "type", "name"))
    return iter(()) if is_preamble else None


def is_bulk_action(values: Mapping[str, Any]) -> bool:
    """Whether this is the line that stands before each document in a bulk file of Elasticsearch."""
    action = values.get("index", values.get("create"))
    return isinstance(action, dict) and action.keys() <= {"_index", "_id", "_type", "routing"}


def _is_from_spacy(paragraph: Any) -> bool:
    return isinstance(paragraph, dict) and "sentences" in paragraph and bool({"raw", "cats"} & {*paragraph})


def _spacy_document(paragraph: Mapping[str, Any]) -> dict[str, Any]:
    words = reach(paragraph, "sentences.tokens.orth")
    text = paragraph.get("raw") or " ".join(map(str, words if isinstance(words, list) else ()))
    return {"text": text, "cats": paragraph.get("cats") or None}


def columns_as_rows(values: Mapping[str, Any], options: ReadOptions) -> Iterator[dict[str, Any]] | None:
    """The rows of {"text": [a, b], "lang": "de"}. With one id or title, such a list is of paragraphs."""
    lists = {
        name: value
        for name, value in values.items()
        if isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0
    }
    single = {name: value for name, value in values.items() if name not in lists}
    if any(_is_body(name, options) or column_kind(name) in ("id", "title") for name in single):
        return None
    if not lists or (
        single and not any(_is_body(name, options) or column_kind(name) == "title" for name in lists)
    ):
        return None
    if len({len(value) for value in lists.values()}) > 1:
        # Beside as many labels as texts, another list may hold anything, such as the names of the classes.
        sizes = [
            len(value)
            for name, value in lists.items()
            if _is_body(name, options) or column_kind(name) == "labels"
        ]
        if len(sizes) <= 1 or len(set(sizes)) > 1:
            return None
        lists = {name: value for name, value in lists.items() if len(value) == sizes[0]}
    return ({**values, **dict(zip(lists, row, strict=True))} for row in zip(*lists.values(), strict=True))


def _table(values: Mapping[str, Any], options: ReadOptions) -> Iterator[tuple[str, Any]] | None:
    """Give the rows of what pandas' `to_json` writes with the orient `split`, `columns` or `index`."""
    names, rows = values.get("columns"), values.get("data")
    if isinstance(names, list) and isinstance(rows, list) and all(isinstance(row, list) for row in rows):
        return ((f"[{at}]", dict(zip(map(str, names), row, strict=False))) for at, row in enumerate(rows))
    first = next(iter(values.values()), None)
    if not first or not all(isinstance(inner, dict) for inner in values.values()):
        return None
    are_alike = all(inner.keys() == first.keys() for inner in values.values())
    has_body = any(_is_body(name, options) for name in values) and len(values) > 1
    are_ids = all(map(str.isdecimal, first)) or (
        has_body and unwrap(first) is first and not any(map(_is_field, first))
    )
    if are_alike and are_ids:
        return ((f"[{key}]", {name: inner[key] for name, inner in values.items()}) for key in first)
    are_records = all(any(_is_body(name, options) for name in inner) for inner in values.values())
    if are_records and len(values) > 1 and not any(map(_is_field, values)):
        return ((f"[{key}]", {"id": key, **inner}) for key, inner in values.items())
    return None


def _is_field(name: str) -> bool:
    """Whether a key names a field, as `doc` does, and is not an id such as `doc1`."""
    return name.isalpha() and column_kind(name) is not None


def _named_text(options: ReadOptions) -> set[str]:
    return {name for each in (options.columns, *options.remembered) for name in each.text}


def _is_body(name: str, options: ReadOptions) -> bool:
    return column_kind(name) in ("text", "item") or column_key(name) in map(column_key, _named_text(options))


def _has_body(record: Mapping[str, Any], options: ReadOptions) -> bool:
    is_named = any(reach(record, name) is not ABSENT for name in _named_text(options))
    return is_named or any(_is_body(name, options) for name in record) or any(objects_with_body(record))
