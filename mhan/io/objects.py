"""Documents from Python objects: lists, pandas frames, NumPy arrays and Hugging Face datasets."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import groupby
from typing import Any

from mhan.data.document import Columns, Document, Layout, ReadOptions
from mhan.errors import MhanError
from mhan.io.column_names import column_kind, plain_key
from mhan.io.columns import header_score
from mhan.io.header import unique_names
from mhan.io.labels import tidy_labels
from mhan.io.limits import DOCUMENT_CHARACTERS, TABLE_COLUMNS, document_too_long
from mhan.io.rows import Row, default_language, documents_from_rows
from mhan.io.values import as_text, class_names
from mhan.io.weights import checked_weight
from mhan.io.wrappers import columns_as_rows
from mhan.text.clean import clean
from mhan.text.languages import normalise_language
from mhan.text.markup import without_markup


def read_objects(items: Any, options: ReadOptions, found: list[Layout] | None = None) -> Iterator[Document]:
    """Read strings, dicts, (text, labels) pairs or Documents, or a frame, array or dataset of them."""
    layout = Layout("documents", "objects")
    if found is not None:
        found.append(layout)
    numbered = ((f"document {number}", item) for number, item in enumerate(_items(items, options), 1))
    for kind, run in groupby(numbered, key=lambda pair: _kind(pair[1])):
        if kind is Document:
            yield from (_checked(document, place, options) for place, document in run)
        elif kind is Mapping:
            rows = ((place, _as_record(item, options) or {}, None) for place, item in run)
            yield from documents_from_rows(rows, options, layout, fixed=hasattr(items, "itertuples"))
        elif kind is str:
            lang = default_language(options)
            for place, item in run:
                yield Document(_text(item, place), lang=lang, place=place, labels_missing=True)
        else:
            unnamed = replace(options, columns=Columns(), remembered=())
            yield from documents_from_rows(_pairs(run), unnamed, layout, fixed=True)


def _items(items: Any, options: ReadOptions) -> Iterable[Any]:
    if isinstance(items, str | bytes | Document):
        return [items]
    if (record := _as_record(items, options)) is not None:
        if any(hasattr(value, "features") for value in record.values()):
            raise MhanError(f"this dataset has the splits {', '.join(record)}; pass one of them")
        if isinstance(items, Mapping):
            if rows := columns_as_rows(record, options):
                return rows
            if record and all(isinstance(cell, list) or getattr(cell, "ndim", 0) for cell in record.values()):
                raise MhanError("the columns differ in length; pass a list of documents")
        return [record]
    if hasattr(items, "itertuples"):
        names = unique_names(map(str, items.columns))
        return (dict(zip(names, row, strict=True)) for row in items.itertuples(index=False, name=None))
    if hasattr(items, "iter_rows"):
        return items.iter_rows(named=True)
    if hasattr(items, "to_pylist"):
        return items.to_pylist()
    if isinstance(getattr(items, "features", None), Mapping):
        return _dataset_rows(items)
    if fields := getattr(getattr(items, "dtype", None), "names", None):
        return (dict(zip(fields, row.tolist(), strict=True)) for row in items)
    if not isinstance(items, Iterable):
        raise MhanError(f"documents must be a list of texts or dicts, or a table, not {type(items).__name__}")
    return (item if type(item) in (str, dict) else _as_record(item, options) or item for item in items)


def _as_record(item: Any, options: ReadOptions) -> Mapping[str, Any] | None:
    """The fields of a dict, or of one row of a frame, a structured array or a database."""
    if isinstance(item, Mapping):
        return item if all(type(key) is str for key in item) else {str(key): item[key] for key in item}
    if hasattr(item, "_asdict"):
        return item._asdict()
    if getattr(item, "ndim", None) == 0 and getattr(item.dtype, "names", None):
        return dict(zip(item.dtype.names, item.tolist(), strict=True))
    if not hasattr(item, "keys") or getattr(item, "ndim", 1) != 1 or len(item) > TABLE_COLUMNS:
        return None
    # A Series is a row if its index names columns, and otherwise a column of texts.
    names = [str(name) for name in item.keys()]  # noqa: SIM118
    known = [name for name in names if header_score([name], options)]
    has_text = len(known) > 1 or any(column_kind(name) in (None, "text", "title") for name in known)
    is_row = has_text and len(set(map(plain_key, known))) == len(known)
    return dict(zip(names, item, strict=True)) if is_row else None


def _dataset_rows(dataset: Any) -> Iterator[dict[str, Any]]:
    """A ClassLabel column holds numbers, and its feature their names."""
    classes = {}
    for column, feature in dataset.features.items():
        inner = feature[0] if isinstance(feature, list) else getattr(feature, "feature", feature)
        if getattr(inner, "names", None):
            classes[column] = inner.names
    for original in dataset:
        row = dict(original)
        for column, names in classes.items():
            row[column] = class_names(row[column], names)
        yield row


def _kind(item: Any) -> type:
    if isinstance(item, str):
        return str
    if isinstance(item, Document):
        return Document
    if isinstance(item, Mapping):
        return Mapping
    return tuple if isinstance(item, list | tuple) or getattr(item, "ndim", 0) > 0 else str


def _text(item: Any, place: str) -> str:
    text = as_text(item)
    if text and not isinstance(item, str | bytes | int | float) and not hasattr(item, "dtype"):
        raise MhanError(
            f"{place}: must be a text, a dict or a (text, labels) pair, not {type(item).__name__}"
        )
    if len(text) > DOCUMENT_CHARACTERS:
        raise document_too_long(place)
    return without_markup(text)


def _pairs(run: Iterable[tuple[str, Any]]) -> Iterator[Row]:
    for place, item in run:
        if len(item) not in (1, 2):
            raise MhanError(f"{place}: has {len(item)} items; give a text, a dict or a (text, labels) pair")
        text, labels = (*item, None)[:2]
        yield place, {"text": text, "labels": labels}, None


def _checked(document: Document, place: str, options: ReadOptions) -> Document:
    place = document.place or place
    sets = document.label_sets and {name: _tidy(labels) for name, labels in document.label_sets.items()}
    return replace(
        document,
        text=_text(document.text, place),
        title=_text(document.title, place),
        labels=_tidy(document.labels)
        or (next(iter(sets.values())) if sets and not document.labels_missing else ()),
        label_sets=sets,
        lang=normalise_language(document.lang or "") or default_language(options),
        place=place,
        weight=checked_weight(document.weight, place),
    )


def _tidy(labels: str | Iterable[Any]) -> tuple[str, ...]:
    return tidy_labels(clean(str(label)) for label in ([labels] if isinstance(labels, str) else labels))
