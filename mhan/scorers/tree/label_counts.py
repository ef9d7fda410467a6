"""How often training gave each label, and which labels it gave together. No single document is kept."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from mhan.kernels.checks import check_array, check_indices, check_offsets, require
from mhan.kernels.compiled import kernel
from mhan.kernels.ragged import Floats, Ints, as_floats, as_ints
from mhan.system.arrays import Arrays

# A label's recent documents fade over this share of all documents.
_RECENT_SHARE = 0.05
# Ages below this share of all documents are alike.
_YOUNGEST = 0.005
# Pseudo-counts that keep a rare label from seeming to imply its companions.
_SMOOTHING = 2
# A stored count above this means that the file is damaged.
_MOST_DOCUMENTS = 10**8


@dataclass(frozen=True, eq=False)
class LabelCounts:
    """Counts over this many training `documents`. `together` (labels, labels) counts those with both labels.
    `recent` (labels,) counts each label's documents with a weight that falls with their age. `uses` (2,
    labels) says how many documents came before each label's first one, and before its last."""

    documents: int
    together: csr_array
    recent: Floats
    uses: Ints

    @classmethod
    def empty(cls, labels: int) -> Self:
        together = csr_array((labels, labels), dtype=np.float32)
        return cls(0, together, np.zeros(labels, np.float32), np.zeros((2, labels), np.int32))

    def with_documents(self, truth: csr_array, oldest_first: Ints | None) -> Self:
        """Add the counts of newer documents (documents, labels). Unordered ones are equally recent."""
        count, total = truth.shape[0], self.documents + truth.shape[0]
        if not count:
            return self
        fading = _fading(total)[self.documents :]
        places = np.full(count, count // 2) if oldest_first is None else np.argsort(oldest_first)
        weights = np.full(count, fading.mean()) if oldest_first is None else fading[places]
        recent = self.recent * np.exp(-count / total / _RECENT_SHARE) + weights @ truth
        (documents, labels), uses = truth.nonzero(), self.uses.copy()
        uses[0, self.support == 0] = total
        np.minimum.at(uses[0], labels, self.documents + places[documents])
        np.maximum.at(uses[1], labels, self.documents + places[documents])
        return type(self)(total, (self.together + truth.T @ truth).tocsr(), recent.astype(np.float32), uses)

    def widened(self, labels: int) -> Self:
        together = self.together.copy()
        together.resize((labels, labels))
        new = 0, labels - len(self.recent)
        return type(self)(
            self.documents, together, np.pad(self.recent, new), np.pad(self.uses, ((0, 0), new))
        )

    @cached_property
    def support(self) -> Floats:
        """How many documents each label has, (labels,)."""
        return self.together.diagonal()

    @cached_property
    def trend(self) -> Floats:
        """The log of how much commoner each label is in recent documents than in all, (labels,)."""
        usual = _fading(max(self.documents, 1)).mean() * self.support
        # Rounding keeps it constant, and so of no use to a stacker, where documents had no dates.
        return (np.log1p(self.recent) - np.log1p(usual)).round(5)

    @cached_property
    def ages(self) -> Floats:
        """The log of the share of all documents that came after each label's first one, and after its last:
        (2, labels). A label without documents counts as half way."""
        uses = np.where(self.support > 0, self.uses, self.documents // 2)
        return np.log(_YOUNGEST + 1 - uses / max(self.documents, 1))

    @cached_property
    def companions(self) -> csr_array:
        """The share of a label's documents that have each other label, (labels, labels)."""
        both = self.together.tocoo()
        shares = (both.row != both.col) * both.data / (self.support[both.row] + _SMOOTHING)
        return csr_array((shares, (both.row, both.col)), shape=both.shape)

    def lent(self, leaders: Ints, chances: Floats, documents: Ints, labels: Ints) -> Floats:
        """For pairs of a document and a label, add up its shares among the companions of the document's
        `leaders`, weighed by their `chances`. Both are (documents, leaders)."""
        shares = self.companions
        matrix = shares.indptr, shares.indices, shares.data
        return _lend(matrix, as_ints(leaders), as_floats(chances), as_ints(documents), as_ints(labels))

    def arrays(self) -> Arrays:
        return {
            "documents": np.array([self.documents]),
            "recent": self.recent,
            "uses": self.uses,
            **sparse_arrays(self.together),
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays, labels: int) -> Self:
        check_array(arrays["documents"], "counts.documents", shape=(1,))
        check_indices(arrays["documents"], "counts.documents", _MOST_DOCUMENTS)
        check_array(arrays["recent"], "counts.recent", np.floating, (labels,))
        require((arrays["recent"] >= 0).all(), "counts.recent: a number is negative")
        documents = arrays["documents"].item()
        check_array(arrays["uses"], "counts.uses", np.int32, (2, labels))
        check_indices(arrays["uses"], "counts.uses", documents + 1)
        return cls(documents, sparse_from(arrays, (labels, labels)), arrays["recent"], arrays["uses"])


def sparse_arrays(matrix: csr_array) -> Arrays:
    return {"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr}


def sparse_from(arrays: Arrays, shape: tuple[int, int]) -> csr_array:
    """Rebuild a matrix without negative values from `sparse_arrays`, with checks that SciPy does not make."""
    data, indices, starts = arrays["data"], arrays["indices"], arrays["indptr"]
    check_array(data, "data", np.floating, (None,))
    require((data >= 0).all(), "data: a number is negative")
    check_array(indices, "indices", shape=data.shape)
    check_indices(indices, "indices", shape[1])
    check_offsets(starts, "indptr", len(data))
    return csr_array((data.astype(np.float32, copy=False), indices, starts), shape=shape)


@kernel
def _lend(
    matrix: tuple[Ints, Ints, Floats], leaders: Ints, chances: Floats, documents: Ints, labels: Ints
) -> Floats:
    """It is quickest if each document's pairs stand together."""
    starts, columns, shares = matrix
    lent, sums, current = np.empty(len(labels), np.float32), np.zeros(len(starts), np.float32), -1
    for pair, document in enumerate(documents):
        if document != current:
            for other in range(pair, len(labels)):
                if documents[other] != document:
                    break
                sums[labels[other]] = 0
            for place, leader in enumerate(leaders[document]):
                chance = chances[document, place]
                for entry in range(np.uint64(starts[leader]), np.uint64(starts[leader + 1])):
                    sums[np.uint64(columns[entry])] += chance * shares[entry]
        lent[pair], current = sums[labels[pair]], document
    return lent


def _fading(documents: int) -> Floats:
    """Weigh this many documents by their recency, from the oldest to the newest."""
    return np.exp(np.linspace(-1 / _RECENT_SHARE, 0, documents))
