"""Rows of named values, as documents."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Any

from mhan.data.document import Document, Layout, ReadOptions
from mhan.errors import MhanError
from mhan.io.columns import TEXT_ADVICE
from mhan.io.label_columns import LabelReader, Labels
from mhan.io.limits import DOCUMENT_CHARACTERS, document_too_long
from mhan.io.nested import strings, unwrap
from mhan.io.records import ColumnFinder, Row, sample
from mhan.io.subject_answers import with_subjects_answered
from mhan.io.unread import UnreadText
from mhan.io.values import SQL_NULL, as_text, is_utf8, plain
from mhan.io.weights import WeightReader
from mhan.text.clean import clean
from mhan.text.languages import normalise_language
from mhan.text.markup import without_markup

__all__ = ["Row", "default_language", "documents_from_rows", "simple_document"]

_NO_LABELS = Labels()


def default_language(options: ReadOptions) -> str | None:
    return normalise_language(options.lang or "")


def simple_document(text: str, place: str, options: ReadOptions, **fields: Any) -> Document:
    """A document of a format that has no columns. Its `labels` are None where it has no place for any."""
    if len(text) > DOCUMENT_CHARACTERS:
        raise document_too_long(place)
    labels = fields.get("labels") if options.need_labels else None
    fields |= {"labels": labels or (), "labels_missing": labels is None}
    fields["lang"] = fields.get("lang") or default_language(options)
    return Document(without_markup(clean(text)), place=place, **fields)


def documents_from_rows(
    rows: Iterable[Row], options: ReadOptions, layout: Layout, *, fixed: bool, live: bool = False
) -> Iterator[Document]:
    """With `fixed`, every row has the same columns. With `live`, no row is read ahead, except for labels."""
    documents = _documents(rows, options, layout, fixed, live)
    return with_subjects_answered(documents) if options.need_labels else documents


def _documents(
    rows: Iterable[Row], options: ReadOptions, layout: Layout, fixed: bool, live: bool
) -> Iterator[Document]:
    if options.rows_only:
        yield from (Document("", place=place, row=values, error=error) for place, values, error in rows)
        return
    finder, unread = ColumnFinder(options, layout, fixed), UnreadText(options, layout)
    records: Iterator[Any] = map(finder.record, rows)
    if not live:
        records = chain(finder.look_for_text(records), records)
    reader = None
    if options.need_labels:
        ahead = list(sample(records))
        reader = LabelReader(
            [(each.fields, each.columns, each.place) for each in ahead if not each.error], options, layout
        )
        records = chain(ahead, records)
    lang, weights = default_language(options), WeightReader(is_table=fixed)
    for place, row, fields, columns, error in records:
        labels = reader.read(fields, columns, place) if reader and not error else _NO_LABELS
        weight, source = 1.0, None
        if reader and not error:
            weight, source = weights.read(fields, columns.weight, place, reviewed=labels.reviewed)
        if len(columns.text) == 1:
            text = _prose(fields, columns.text[0], place)
        else:
            text = "\n".join(filter(None, (_prose(fields, name, place) for name in columns.text)))
        title = "" if columns.title is None else _prose(fields, columns.title, place)
        if len(text) + len(title) > DOCUMENT_CHARACTERS:
            raise document_too_long(place)
        text, title = without_markup(text), without_markup(title)
        unread.add(fields, columns, text, title, place)
        if not columns.text and not title and finder.lacks_text():
            error = finder.problem()
        yield Document(
            text,
            title,
            labels.labels,
            _field(fields, columns.id),
            (None if error else normalise_language(_field(fields, columns.lang) or "")) or lang,
            _field(fields, columns.date),
            place,
            row,
            error,
            labels.label_sets,
            labels.missing,
            labels.reviewed,
            weight,
            source,
        )
    unread.finish()
    finder.check()


def _prose(fields: Mapping[str, Any], name: str, place: str) -> str:
    value = fields[name]
    if type(value) is str:
        return "" if value == SQL_NULL else clean(value)
    value = unwrap(plain(value))
    paragraphs = [unwrap(each) for each in value] if isinstance(value, list | tuple) else [value]
    if any(isinstance(each, Mapping | list | tuple) for each in paragraphs):
        inner, _ = max(strings(value, name), key=lambda pair: len(pair[1]), default=(name, ""))
        hint = f'; if the text is in "{inner}", {TEXT_ADVICE}' if inner != name else ""
        raise MhanError(f'{place}: "{name}" must be text, not {str(value)[:60]}{hint}')
    if any(isinstance(each, bytes) and not is_utf8(each) for each in paragraphs):
        raise MhanError(f'{place}: "{name}" holds bytes that are not UTF-8; export the column as text')
    return "\n".join(map(as_text, paragraphs))


def _field(fields: Mapping[str, Any], name: str | None) -> str | None:
    if name is None:
        return None
    value = fields[name]
    if type(value) is not str or not value.isprintable():
        value = as_text(unwrap(value[0] if isinstance(value, list) and len(value) == 1 else value))
    return None if value == SQL_NULL else value.strip() or None
