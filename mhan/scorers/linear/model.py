"""A linear model on hashed n-grams: each label's margin, and each word's share of it."""

from dataclasses import dataclass

import numpy as np

from mhan.kernels.ragged import Floats, Ints, padded_rows, segment_sum, tally_lists
from mhan.scorers.linear.features import locate_terms
from mhan.scorers.linear.hashing import Codes
from mhan.scorers.linear.matrix import DenseMatrix, SparseMatrix
from mhan.scorers.linear.space import FeatureSpace, WordFeatures
from mhan.text.word_cache import Segmented
from mhan.text.word_list import Words

# Up to this many labels, each word's margins are cached. Wider rows would fill the cache, and cost more to
# make for the many words that occur once than adding up each document's features does.
_CACHED_LABELS = 100


@dataclass(frozen=True, eq=False)
class LinearModel:
    """A margin is the document's features times `matrix`, which includes their scales, plus `bias` (labels,).

    `mean` (features,) is the average training document, whose margins a few corrections leave as they are.
    `cost` is the C of its SVMs, which an update keeps unless dev chooses another.
    """

    space: FeatureSpace
    matrix: DenseMatrix | SparseMatrix
    bias: Floats
    mean: Floats
    cost: float

    def margins(self, segmented: Segmented) -> Floats:
        """Give each label's margin for each document, (documents, labels)."""
        if len(self.bias) <= _CACHED_LABELS:
            word_margins, *words = segmented.cache.rows(self._word_rows)
            by_word, *by_feature = self.space.weights(segmented, *words)
            sums = segment_sum(word_margins, by_word.lengths, by_word.terms, by_word.weights)
            margins = sums[:, : len(self.bias)] + self.bias
        else:
            table = segmented.cache.table(WordFeatures, self.space)
            by_word, *by_feature = self.space.weights(segmented, table.norms.rows, table.hashes.rows)
            features, weights, lengths = tally_lists(table.features, *by_word, len(self.space.buckets))
            margins = self.matrix.sums(features, lengths, weights) + self.bias
        for bag in by_feature:
            if len(bag.terms):
                margins += self.matrix.sums(bag.terms, bag.lengths, bag.weights)
        return margins

    def evidence(self, segmented: Segmented, places: Ints, directions: Floats) -> tuple[Ints, Floats]:
        """Split `(margins - bias) @ directions` of one document among the occurrences of its terms.

        places (words,) in the text, directions (labels, k) -> places (occurrences,), shares (occurrences, k).
        """
        word_margins, *words = segmented.cache.rows(self._word_rows)
        located = locate_terms(self.space.spec, segmented, places, self.space.find)
        matrices = [word_margins[:, : len(self.bias)], *[self.matrix.floats] * (len(located) - 1)]
        shares = []
        for bag, matrix, (terms, _) in zip(
            self.space.weights(segmented, *words), matrices, located, strict=False
        ):
            of_term = matrix[bag.terms] @ directions * bag.weights[:, None]
            order = np.argsort(bag.terms)
            term = order[np.searchsorted(bag.terms, terms, sorter=order)]
            shares.append(of_term[term] / np.bincount(term)[term, None])
        return np.concatenate([found_at for _, found_at in located]), np.concatenate(shares)

    def _word_rows(self, words: Words) -> tuple[Floats, Floats, Codes]:
        features, counts, norms, hashes = self.space.word_features(words)
        return padded_rows(self.matrix.sums(features, counts)), norms, hashes
