"""Learn how often a label is right when its name is found in the text."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from mhan.kernels.ragged import Floats, Ints, owners
from mhan.scorers.tree.names.index import NameIndex

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from mhan.scorers.tree.names.matching import Matches

# Pseudo-counts of right matches, which pull a label towards all labels, and a kind towards its label.
_LABEL_PRIOR, _KIND_PRIOR = 1.0, 2.0
_HIGHEST_RATE = 0.95


def learn_reliability(index: NameIndex, matches: "Matches", targets: "csr_array") -> NameIndex:
    """Add these matches to the index's counts. Sparse `targets` (documents, labels) flag the right ones."""
    labels = np.int64(len(index.found))
    truth = owners(np.diff(targets.indptr)) * labels + targets.indices
    cells = _cells(index, matches)
    right = cells[np.isin(matches.documents * labels + matches.labels, truth)]

    def added(counts: Ints, more: Ints) -> Ints:
        return counts + np.bincount(more, minlength=counts.size).reshape(counts.shape).astype(counts.dtype)

    return replace(index, found=added(index.found, cells), right=added(index.right, right))


def reliabilities(index: NameIndex) -> Floats:
    """Give the chance that a match of a label's name is right, by label, by title or not, and by kind."""
    usual = (index.right.sum(axis=0) + 0.5) / (index.found.sum(axis=0) + 5)
    expected = (index.found * usual).sum(axis=(1, 2), keepdims=True)
    lift = (index.right.sum(axis=(1, 2), keepdims=True) + _LABEL_PRIOR) / (expected + _LABEL_PRIOR)
    rate = lift * usual / (1 - usual + lift * usual)
    chance = (index.right + _KIND_PRIOR) / (index.found + _KIND_PRIOR / rate)
    return np.minimum(chance, _HIGHEST_RATE).astype(np.float32)


def _cells(index: NameIndex, matches: "Matches") -> Ints:
    return np.ravel_multi_index((matches.labels, matches.in_title, matches.kinds), index.found.shape)
