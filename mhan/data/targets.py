"""What a model should say about some documents, held sparsely."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array, diags_array, vstack

from mhan.data.label_set import RETIRED, LabelSet
from mhan.data.spool import Record
from mhan.kernels.ragged import Flags, Floats, Ints, bounds, owners


@dataclass(frozen=True)
class Targets:
    """`values` (documents, labels) are 1 for a true label, or any probability for a soft target.

    Where a document is `complete` (documents,), every other label is false. Elsewhere only those in
    `rejected` (documents, labels) are, and the rest are masked: they teach nothing. `weights` (documents,)
    say how much each document counts.
    """

    values: csr_array
    rejected: csr_array
    complete: Flags
    weights: Floats

    @classmethod
    def of(cls, labels: Sequence[Sequence[str] | None], columns: LabelSet | Mapping[str, int]) -> Self:
        """From each document's labels, or None if unknown. Labels without a column are ignored."""
        width, columns = len(columns), columns.columns if isinstance(columns, LabelSet) else columns
        rows = [sorted({columns[label] for label in given or () if label in columns}) for given in labels]
        found = np.array([column for row in rows for column in row], np.int32)
        starts, shape = bounds(np.array([len(row) for row in rows], int)), (len(rows), width)
        values = csr_array((np.ones(len(found), np.float32), found, starts), shape=shape)
        complete = np.array([given is not None for given in labels], bool)
        return cls(values, csr_array(shape, dtype=bool), complete, np.ones(len(rows), np.float32))

    @classmethod
    def of_records(
        cls, records: Sequence[Record], name: str, label_set: LabelSet, *, soft: bool = False
    ) -> "Targets":
        """In the label set of this `name`. With `soft`, a teacher's probabilities stand for its labels."""
        targets = cls.of([record.label_sets.get(name) for record in records], label_set)
        weights = np.array([record.weight for record in records])
        # Weights such as counts of readers would otherwise switch off all regularisation.
        scaled = weights / max(weights.sum() / max(len(weights), 1), 1)
        targets = replace(targets, weights=scaled.astype(np.float32))
        if soft and any(record.soft for record in records):
            return targets.softened([(record.soft or {}).get(name) for record in records], label_set.columns)
        if not any(record.rejected for record in records):
            return targets
        negative = cls.of([(record.rejected or {}).get(name) for record in records], label_set)
        rejected = negative.values[:, label_set.counts_for] * (label_set.counts_for != RETIRED) > 0
        # To name the one label of a document is to reject all others.
        settled = (targets.values.sum(axis=1) > 0) & (not label_set.multi_label)
        return replace(
            targets, rejected=rejected.tocsr(), complete=targets.complete & (settled | ~negative.complete)
        )

    def softened(
        self, chances: Sequence[Mapping[str, float] | None], columns: Mapping[str, int]
    ) -> "Targets":
        """With these probabilities in place of the values, for each document that has them."""
        triples = [
            (chance, row, columns[label])
            for row, by_label in enumerate(chances)
            for label, chance in (by_label or {}).items()
            if label in columns
        ]
        values, *places = np.array(triples).reshape(-1, 3).T
        soft = csr_array((values, np.array(places, np.int32)), shape=self.values.shape, dtype=np.float32)
        kept = diags_array(np.array([by_label is None for by_label in chances], np.float32))
        return replace(self, values=kept @ self.values + soft)

    def __len__(self) -> int:
        return len(self.complete)

    def __getitem__(self, documents: Ints | slice) -> "Targets":
        return Targets(
            self.values[documents],
            self.rejected[documents],
            self.complete[documents],
            self.weights[documents],
        )

    def __add__(self, other: "Targets") -> "Targets":
        return Targets(
            vstack([self.values, other.values], format="csr"),
            vstack([self.rejected, other.rejected], format="csr"),
            np.concatenate([self.complete, other.complete]),
            np.concatenate([self.weights, other.weights]),
        )

    def of_columns(self, columns: Ints | slice) -> "Targets":
        return replace(self, values=self.values[:, columns], rejected=self.rejected[:, columns])

    @property
    def support(self) -> Floats:
        """The documents of each label, (labels,)."""
        return self.values.sum(axis=0)

    def dense(self, columns: Ints | slice = slice(None)) -> tuple[Floats, Flags]:
        """The values of these labels and which of them are known, each (documents, columns)."""
        values = self.values[:, columns].toarray()
        return values, self.complete[:, None] | (values > 0) | self.rejected[:, columns].toarray()


def indicator(labels: Sequence[Sequence[str]], names: Sequence[str]) -> Flags:
    """Each document's labels -> (documents, names), for callers that want the whole matrix."""
    return Targets.of(labels, {name: column for column, name in enumerate(names)}).values.toarray() > 0


def values_at(matrix: csr_array, columns: Ints) -> Floats:
    """Each row's values in its own `columns`: (documents, labels), (documents, k) -> (documents, k)."""
    if not matrix.nnz:
        return np.zeros(columns.shape, matrix.dtype)
    width, matrix = matrix.shape[1], matrix.sorted_indices()
    keys = owners(np.diff(matrix.indptr)) * width + matrix.indices
    wanted = np.arange(len(columns))[:, None] * width + columns
    places = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return matrix.data[places] * ((keys[places] == wanted) & (columns >= 0))
