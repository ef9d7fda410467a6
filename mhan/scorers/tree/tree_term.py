"""The lexical term of a large label set: a ranker over a feature space. Using it imports Numba."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack, vstack

from mhan.kernels.ragged import Floats, GrowingLists, Ints, bounds
from mhan.scorers.linear.features import Bag, locate_terms
from mhan.scorers.linear.space import FeatureSpace, WordFeatures
from mhan.scorers.tree.candidates import Candidates, find_candidates
from mhan.scorers.tree.ranker import Ranker
from mhan.scorers.tree.rows import heaviest_rows, term_shares
from mhan.scorers.tree.searching import margin_gradient
from mhan.text.word_cache import Segmented


class _Design(NamedTuple):
    """`terms` (documents, terms) @ `features` (terms, features). `kinds` are the words, then the runs."""

    terms: csr_array
    features: csr_array
    kinds: list[Ints]


@dataclass(frozen=True, eq=False)
class TreeTerm:
    """`columns` (features,) are the features' numbers in the ranker, where an extension's come last."""

    space: FeatureSpace
    columns: Ints
    ranker: Ranker

    @property
    def size(self) -> int:
        return self.ranker.tree.codes.size + self.ranker.index.nnz

    def candidates(
        self, segmented: Segmented, wanted: Ints | None = None, ancestors: GrowingLists | None = None
    ) -> Candidates:
        """They include the labels in `wanted` (documents, k), and every candidate's `ancestors`."""
        rows = heaviest_rows(*self._design(segmented)[:2])
        return find_candidates(self.ranker, rows, segmented.documents, wanted, ancestors)

    def evidence(self, segmented: Segmented, places: Ints, labels: Ints) -> tuple[Ints, Floats]:
        """Split the margins on the way to each label among the occurrences of one document's terms.

        places (words,) in the text, labels (k,) -> places (occurrences,), shares (occurrences, k).
        """
        terms, features, kinds = self._design(segmented)
        row, shares = heaviest_rows(terms, features), np.zeros((terms.shape[1], len(labels)), np.float32)
        for number, label in enumerate(labels.tolist()):
            shares[terms.indices, number] = term_shares(
                terms, features, row, margin_gradient(self.ranker.tree, row, label)
            )
        located = locate_terms(self.space.spec, segmented, places, self.space.find)
        firsts = bounds(np.array([len(own) for own in kinds]))
        term = np.concatenate(
            [
                first + np.searchsorted(own, found)
                for first, own, (found, _) in zip(firsts, kinds, located, strict=False)
            ]
        )
        return np.concatenate([own for _, own in located]), shares[term] / np.bincount(term)[term, None]

    def _design(self, segmented: Segmented) -> _Design:
        table = segmented.cache.table(WordFeatures, self.space)
        bags = self.space.weights(segmented, table.norms.rows, table.unspaced.rows)
        (words, by_word), (runs, by_run) = _over_distinct(bags.words), _over_distinct(bags.runs)
        lists = table.features[words], (runs, np.ones(len(runs), np.intp))
        features = [
            csr_array(
                (self.space.scales[own], self.columns[own], bounds(counts)),
                shape=(len(counts), len(self.columns)),
            )
            for own, counts in lists
        ]
        return _Design(hstack([by_word, by_run], format="csr"), vstack(features, format="csr"), [words, runs])


def _over_distinct(bag: Bag) -> tuple[Ints, csr_array]:
    """The distinct terms, and the weights as (documents, distinct)."""
    distinct, columns = np.unique(bag.terms, return_inverse=True)
    return distinct, csr_array(
        (bag.weights, columns, bounds(bag.lengths)), shape=(len(bag.lengths), len(distinct))
    )
