"""What is learnt for a large label set: a label tree, the labels' names, and an index of the documents.

`ranker_fitting` learns them and `candidates` turns them into evidence; only those two import Numba.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from mhan.kernels.ragged import Floats
from mhan.scorers.tree import LabelTree
from mhan.scorers.tree.names import NameIndex
from mhan.scorers.tree.names.reliability import reliabilities

# A label's recent documents fade over this share of all documents.
_RECENT_SHARE = 0.05
# Pseudo-counts that keep a rare label from seeming to imply its companions.
_SMOOTHING = 2


@dataclass(frozen=True)
class Ranker:
    """`index` (features, documents) and `targets` (documents, labels) are of the training documents."""

    tree: LabelTree
    names: NameIndex
    index: csr_array
    targets: csr_array

    @cached_property
    def support(self) -> Floats:
        """How many documents each label has, (labels,)."""
        return self.targets.sum(axis=0)

    @cached_property
    def trend(self) -> Floats:
        """The log of how much commoner each label is in the last documents than in all, (labels,)."""
        weights = np.exp(np.linspace(-1 / _RECENT_SHARE, 0, self.targets.shape[0]))
        return np.log1p(weights @ self.targets) - np.log1p(weights.mean() * self.support)

    @cached_property
    def companions(self) -> csr_array:
        """The share of a label's documents that have each other label, (labels, labels)."""
        both = (self.targets.T @ self.targets).tocoo()
        shares = (both.row != both.col) * both.data / (self.support[both.row] + _SMOOTHING)
        return csr_array((shares, (both.row, both.col)), shape=both.shape)

    @cached_property
    def name_reliabilities(self) -> Floats:
        return reliabilities(self.names)

    @cached_property
    def names_found(self) -> Floats:
        """In how many training documents each label's name was found, (labels,)."""
        return self.names.found.sum(axis=(1, 2))
