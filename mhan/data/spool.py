"""Keep documents on disk, so that a corpus can be split and read again without being held in memory."""

import marshal
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import IO, overload

import numpy as np
import xxhash

from mhan.data.copies import fingerprint, sketch
from mhan.data.document import Document


@dataclass(slots=True)
class Record:
    """A document without its text, which is in the spool at `offset`.

    `digest` hashes the exact text, `fingerprint` hashes its words, and `sketch` finds its near copies.
    `labels` holds the labels of all its `label_sets` together.
    """

    offset: int
    size: int
    digest: int
    fingerprint: int
    sketch: bytes
    labels: tuple[str, ...]
    id: str | None
    date: str | None
    place: str
    label_sets: dict[str, tuple[str, ...]]
    reviewed: bool = False
    weight: float = 1.0
    source: str | None = None
    partial: bool = False
    from_store: bool = False
    # The labels that were said not to apply. A set that has an entry here may lack other labels.
    rejected: Mapping[str, tuple[str, ...]] | None = None
    # It is an old document, given again so that an extended model does not forget.
    replayed: bool = False
    # By label set, the probabilities of the teacher that gave it its labels.
    soft: Mapping[str, Mapping[str, float]] | None = None


class Spool:
    """A temporary file that holds the titles and texts of documents."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._end = 0

    def add(self, document: Document) -> Record:
        read = document.without_addresses()
        data = marshal.dumps((read.title, read.text), 2)
        self._file.seek(self._end)
        self._file.write(data)
        self._end += len(data)
        return Record(
            self._end - len(data), len(data), xxhash.xxh3_64_intdigest(data), fingerprint(document),
            sketch(document), document.labels, document.id, document.date, document.place,
            dict(document.label_sets or {}), document.reviewed, document.weight, document.source,
            document.partial, document.from_store,
        )  # fmt: skip

    def read(self, record: Record, lang: str | None = None) -> Document:
        self._file.seek(record.offset)
        title, text = marshal.loads(self._file.read(record.size))
        fields = record.labels, record.id, lang, record.date, record.place
        return Document(
            text,
            title,
            *fields,
            label_sets=record.label_sets or None,
            weight=record.weight,
            source=record.source,
        )


@dataclass(frozen=True)
class Documents(Sequence[Document]):
    """Some of a spool's documents, all in one language."""

    spool: Spool
    lang: str
    records: list[Record]

    def __len__(self) -> int:
        return len(self.records)

    @overload
    def __getitem__(self, index: int) -> Document: ...
    @overload
    def __getitem__(self, index: slice) -> "Documents": ...
    def __getitem__(self, index: int | slice) -> "Document | Documents":
        if isinstance(index, slice):
            return Documents(self.spool, self.lang, self.records[index])
        return self.spool.read(self.records[index], self.lang)

    def __iter__(self) -> Iterator[Document]:
        return (self.spool.read(record, self.lang) for record in self.records)

    @property
    def labels(self) -> list[tuple[str, ...]]:
        return [record.labels for record in self.records]

    def labels_in(self, label_set: str) -> list[tuple[str, ...] | None]:
        """List each document's labels in this set, or None where they are not known."""
        return [record.label_sets.get(label_set) for record in self.records]

    def having(self, label_set: str) -> "Documents":
        return replace(self, records=[record for record in self.records if label_set in record.label_sets])

    @property
    def fresh(self) -> "Documents":
        """The documents that are new to the model, without the replayed ones."""
        return replace(self, records=[record for record in self.records if not record.replayed])

    def evenly_sampled(self, most: int) -> "Documents":
        """Take at most `most` documents, at even steps."""
        chosen = np.linspace(0, len(self), min(most, len(self)), endpoint=False, dtype=int)
        return Documents(self.spool, self.lang, [self.records[index] for index in chosen])

    def digest(self) -> str:
        """Hash the documents' texts, in their order."""
        return xxhash.xxh3_128_hexdigest(b"".join(record.digest.to_bytes(8) for record in self.records))

    def weights_digest(self) -> str:
        """Hash the documents' weights. It is empty if each counts as 1."""
        weights = np.array([record.weight for record in self.records])
        return xxhash.xxh3_128_hexdigest(weights.tobytes()) if (weights != 1).any() else ""
