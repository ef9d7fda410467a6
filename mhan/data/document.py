"""A document, and the options that say how to find documents in a file."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from mhan.text.addresses import without_addresses

LANGUAGE_MODEL = "llm:"  # how the `source` of a language model's labels begins
_ITEM_SIZE = 16  # what an item of a list costs, however small it is


@dataclass(frozen=True, slots=True)
class Document:
    """One text to classify or to learn from.

    `lang` is a normalised code, or None where none was declared. `date` is as written. `place` says where
    it was read (`news.csv:17`), and `row` holds the user's own columns. `error` says why it cannot be used.
    Where several label sets are read, `label_sets` has the labels of those that the record has a field for,
    and `labels` those of the first. `labels_missing` tells labels that are not known from an empty list.
    A `reviewed` document's labels are the answers in a review queue. A `selected` one was put before
    an editor for what a model made of it, and so is no part of a random sample.
    A `partial` answer names a subject, and leaves open which other tags the document has.
    `weight` says how much it counts in training. `source` is `llm:NAME` if a language model gave its labels.
    """

    text: str
    title: str = ""
    labels: tuple[str, ...] = ()
    id: str | None = None
    lang: str | None = None
    date: str | None = None
    place: str = ""
    row: Mapping[str, Any] | None = None
    error: str | None = None
    label_sets: Mapping[str, tuple[str, ...]] | None = None
    labels_missing: bool = False
    reviewed: bool = False
    weight: float = 1.0
    source: str | None = None
    selected: bool = False
    partial: bool = False
    from_store: bool = False

    @property
    def size(self) -> int:
        """About how many characters it holds in memory, with the fields of `row` that nothing reads."""
        return max(len(self.text), size_of(self.row)) if self.row else len(self.text)

    @property
    def full_text(self) -> str:
        """The title and the text as one string, to which the offsets of explanations refer."""
        return f"{self.title}\n{self.text}" if self.title else self.text

    def without_addresses(self) -> "Document":
        """The document as a model reads it: a web address counts as no words."""
        text, title = without_addresses(self.text), without_addresses(self.title)
        if text == self.text and title == self.title:
            return self
        error = None if any(map(str.isalnum, title + text)) else "the document holds only a web address"
        return replace(self, text=text, title=title, error=self.error or error)


def size_of(value: Any) -> int:
    """About how many characters a value of a record holds."""
    if isinstance(value, (str, bytes)):
        return len(value)
    size = 0
    for item in (
        value.values() if isinstance(value, dict) else value if isinstance(value, (list, tuple)) else ()
    ):
        size += _ITEM_SIZE + (len(item) if type(item) is str else size_of(item))
    return size


@dataclass(frozen=True)
class Columns:
    """The column that holds each field; one that is not named is found by its usual names.

    `label_sets` pairs the name of each label set with its column, and stands in for `labels`. Several
    columns of `labels` are a set each, except that those which hold only 0 and 1 form one set together.
    """

    id: str | None = None
    lang: str | None = None
    date: str | None = None
    title: str | None = None
    text: tuple[str, ...] = ()
    labels: str | tuple[str, ...] | None = None
    label_sets: tuple[tuple[str, str], ...] = ()
    weight: str | None = None

    def __post_init__(self) -> None:
        """Turn the lists of a config or a stored model into tuples."""
        labels = self.labels if isinstance(self.labels, str) else tuple(dict.fromkeys(self.labels or ()))
        object.__setattr__(
            self, "labels", labels[0] if isinstance(labels, tuple) and len(labels) == 1 else labels or None
        )
        object.__setattr__(self, "text", tuple(self.text))
        object.__setattr__(self, "label_sets", tuple(map(tuple, self.label_sets)))

    @property
    def label_columns(self) -> tuple[str, ...]:
        plain = (self.labels,) if isinstance(self.labels, str) else self.labels or ()
        return tuple(column for _, column in self.label_sets) or plain

    @property
    def names(self) -> tuple[str, ...]:
        """Every column that is named, except that of the weights, which only training needs."""
        return tuple(
            filter(None, (*self.text, *self.label_columns, self.title, self.id, self.lang, self.date))
        )

    def inside(self, path: str) -> "Columns":
        """Give the same columns inside a nested object, whose dotted name is `path`."""
        id_, lang, date, title = (
            name and f"{path}.{name}" for name in (self.id, self.lang, self.date, self.title)
        )
        text, labels = (
            tuple(f"{path}.{name}" for name in names) for names in (self.text, self.label_columns)
        )
        return Columns(id_, lang, date, title, text, labels)


@dataclass(frozen=True)
class ReadOptions:
    """How to read documents. Whatever is None is detected.

    `columns` must be in the file. `remembered` are the columns a model was trained from, used where they
    fit. `lang` is for documents that declare none. Without `need_labels`, labels are not looked for;
    with `labels_optional` too, a file may lack them. With `rows_only`, a document has only its `row`.
    `for_new_model` leaves out the answers that only say which of a model's labels are wrong.
    """

    columns: Columns = field(default_factory=Columns)
    remembered: tuple[Columns, ...] = ()
    lang: str | None = None
    need_labels: bool = False
    encoding: str | None = None
    delimiter: str | None = None
    label_separator: str | None = None
    sheet: str | None = None
    labels_optional: bool = False
    for_new_model: bool = False
    rows_only: bool = False
    query: str | None = None


@dataclass
class Layout:
    """How one file was read. It is filled in as the file is, and complete after its last document.

    `tool` is the program whose export it is; in one that is `per_annotator`, a task comes once for each.
    `partitions` are the columns that its folders give, as in `year=2024/`.
    `unread` names fields that hold more prose than was read.
    """

    path: str
    format: str = ""
    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    columns: Columns = field(default_factory=Columns)
    label_separator: str | None = None
    quote: str | None = None
    escapes: bool = False
    skipped_rows: int = 0
    tool: str | None = None
    per_annotator: bool = False
    label_notation: str | None = None
    partitions: dict[str, str | None] = field(default_factory=dict)
    unread: tuple[str, ...] = ()

    @property
    def is_one_document(self) -> bool:
        return self.format in ("text", "html") and not self.columns.names
