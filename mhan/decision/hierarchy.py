"""Keep probabilities and decisions consistent with a vocabulary's parents."""

import numpy as np

from mhan.decision.scores import PADDING
from mhan.kernels.ragged import Flags, Floats, GrowingLists, Ints, owners, rows_among


class Hierarchy:
    """The pairs of a label and its ancestor among each document's `candidates` (documents, candidates)."""

    def __init__(self, ancestors: GrowingLists, candidates: Ints) -> None:
        labels, real = ancestors.count, np.flatnonzero(candidates != PADDING)
        keys = real // candidates.shape[1] * labels + candidates.ravel()[real]
        above, counts = ancestors[keys % labels]
        child, order = owners(counts), np.argsort(keys)
        parent = rows_among(keys[order], keys[child] // labels * labels + above)
        self._labels = candidates.ravel()
        self._below, self._above = real[child[parent > 0]], real[order[parent[parent > 0] - 1]]

    def capped(self, probabilities: Floats, late: Flags) -> Floats:
        """Cap each label's probability at its ancestors'. An ancestor that is `late` (labels,) was added
        after its descendants were learnt, so it is raised to their probabilities instead."""
        capped, rises = probabilities.flatten(), late[self._labels[self._above]]
        np.maximum.at(capped, self._above[rises], capped[self._below[rises]])
        np.minimum.at(capped, self._below, capped[self._above])
        return capped.reshape(probabilities.shape)

    def closed(self, decided: Flags) -> Flags:
        """Add the ancestors of every label that is given."""
        closed = decided.flatten()
        closed[self._above[closed[self._below]]] = True
        return closed.reshape(decided.shape)
