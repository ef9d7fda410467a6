"""What a model should say about some documents, held sparsely."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array, diags_array, vstack

from mhan.kernels.ragged import Flags, Floats, Ints, bounds, owners


@dataclass(frozen=True)
class Targets:
    """`values` (documents, labels) are 1 for a true label, or any probability for a soft target.

    Where a document is `complete` (documents,), every other label is false. Elsewhere only those in
    `rejected` (documents, labels) are, and the rest are masked: they teach nothing.
    """

    values: csr_array
    rejected: csr_array
    complete: Flags

    @classmethod
    def of(cls, labels: Sequence[Sequence[str] | None], columns: Mapping[str, int]) -> Self:
        """From each document's labels, or None where they are not known. Those not in `columns` are
        passed over."""
        rows = [sorted({columns[label] for label in own or () if label in columns}) for own in labels]
        found = np.array([column for row in rows for column in row], np.int32)
        starts, shape = bounds(np.array([len(row) for row in rows], int)), (len(rows), len(columns))
        values = csr_array((np.ones(len(found), np.float32), found, starts), shape=shape)
        return cls(values, csr_array(shape, dtype=bool), np.array([own is not None for own in labels], bool))

    def softened(
        self, chances: Sequence[Mapping[str, float] | None], columns: Mapping[str, int]
    ) -> "Targets":
        """With these probabilities in place of the values, for each document that has them."""
        triples = [
            (chance, row, columns[label])
            for row, own in enumerate(chances)
            for label, chance in (own or {}).items()
            if label in columns
        ]
        values, *places = np.array(triples).reshape(-1, 3).T
        soft = csr_array((values, np.array(places, np.int32)), shape=self.values.shape, dtype=np.float32)
        kept = diags_array(np.array([own is None for own in chances], np.float32))
        return Targets(kept @ self.values + soft, self.rejected, self.complete)

    def __len__(self) -> int:
        return len(self.complete)

    def __getitem__(self, documents: Ints | slice) -> "Targets":
        return Targets(self.values[documents], self.rejected[documents], self.complete[documents])

    def __add__(self, other: "Targets") -> "Targets":
        return Targets(
            vstack([self.values, other.values], format="csr"),
            vstack([self.rejected, other.rejected], format="csr"),
            np.concatenate([self.complete, other.complete]),
        )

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
