"""The label tree of format 3, which also looks up the training documents that are most like a new one.

Its index gives those documents' words away, so no new model has one, and an extension adds nothing to it. The
stacker beside such a tree reads the neighbours' signals, so they are kept for its sake.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from mhan.decision.scores import candidate_pairs, signal_of_pairs
from mhan.kernels.ragged import Floats, Ints, bounds, owners, ranges, segment_max
from mhan.scorers.base import Batch, Sizes, State
from mhan.scorers.tree.candidates import Search, likeliest
from mhan.scorers.tree.label_counts import LabelCounts, sparse_arrays, sparse_from
from mhan.scorers.tree.rows import at_length_one, largest, largest_of_product
from mhan.scorers.tree.scorer import TreeScorer
from mhan.system.arrays import Arrays, under

_QUERY_FEATURES, _NEIGHBOURS, _PROPOSED = 50, 30, 10
# The power of a neighbour's similarity that its vote weighs.
_VOTE_POWER = 3


@dataclass(frozen=True, eq=False)
class IndexedTreeScorer(TreeScorer):
    """A label tree that also has its training documents' features (`index`, features by documents) and labels
    (`targets`, documents by labels)."""

    index: csr_array
    targets: csr_array

    kind = "indexed tree"
    signals_of_a_document = (*TreeScorer.signals_of_a_document, "best_neighbour", "expected_labels")

    def propose(self, batch: Batch) -> Ints:
        _, votes, _ = self._neighbours(self._search(batch))
        return np.concatenate([super().propose(batch), likeliest(votes, _PROPOSED)])

    def state(self) -> State:
        entry, arrays = super().state()
        for prefix, matrix in (("index", self.index), ("targets", self.targets)):
            arrays |= {f"{prefix}.{name}": array for name, array in sparse_arrays(matrix).items()}
        return State(entry, arrays)

    @classmethod
    def from_state(cls, state: State, sizes: Sizes) -> Self:
        parts, targets = TreeScorer.from_state(state, sizes).parts, _targets(state.arrays, sizes.labels)
        index = under("index", state.arrays)
        shape = min(index["indptr"].size - 1, len(parts.columns)), targets.shape[0]
        return cls(parts, sparse_from(index, shape), targets)

    def _signals(self, search: Search, candidates: Ints) -> dict[str, Floats]:
        (documents, labels), (near, votes, closest) = candidate_pairs(candidates), self._neighbours(search)
        signals = {
            "votes": np.sqrt(_values_of(votes, documents, labels)),
            "neighbour": _values_of(closest, documents, labels),
            "best_neighbour": segment_max(near.data, np.diff(near.indptr))[documents],
            "expected_labels": np.log1p(votes.sum(axis=1))[documents],
        }
        tables = {name: signal_of_pairs(values, candidates) for name, values in signals.items()}
        return super()._signals(search, candidates) | tables

    def _neighbours(self, search: Search) -> tuple[csr_array, csr_array, csr_array]:
        """Find the nearest training documents. Give their similarities (documents, training documents), each
        label's weighted vote, and the similarity of its nearest document, both (documents, labels)."""
        query = at_length_one(largest(search.rows[:, : self.index.shape[0]], _QUERY_FEATURES))
        near, targets = largest_of_product(query, self.index, _NEIGHBOURS), self.targets
        shape = near.shape[0], self.parts.tree.labels
        owner, weights = owners(np.diff(near.indptr)), near.data.astype(np.float64) ** _VOTE_POWER
        weights /= np.bincount(owner, weights)[owner]
        starts = targets.indptr[near.indices]
        counts = targets.indptr[near.indices + 1] - starts
        keys = np.repeat(owner, counts) * shape[1] + targets.indices[ranges(starts, counts)]
        pairs, which = np.unique(keys, return_inverse=True)
        closest = np.zeros(len(pairs), np.float32)
        np.maximum.at(closest, which, np.repeat(near.data, counts))
        documents, labels = np.divmod(pairs, shape[1])
        places = labels, bounds(np.bincount(documents, minlength=shape[0]))
        shares = np.bincount(which, np.repeat(weights, counts))
        return near, csr_array((shares, *places), shape=shape), csr_array((closest, *places), shape=shape)


def label_counts(arrays: Arrays, labels: int) -> Arrays:
    """Compute the label counts that today's tree stores, from the old labels of each training document."""
    targets = _targets(arrays, labels)
    counts = LabelCounts.empty(labels).with_documents(targets, np.arange(targets.shape[0]))
    return {f"counts.{name}": array for name, array in counts.arrays().items()}


def _targets(arrays: Arrays, labels: int) -> csr_array:
    return sparse_from(under("targets", arrays), (arrays["targets.indptr"].size - 1, labels))


def _values_of(matrix: csr_array, rows: Ints, columns: Ints) -> Floats:
    return matrix[rows, columns] if len(rows) else np.zeros(0)
