"""Build the training documents' design matrix, as the product of (documents, terms) and (terms, features)."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array, diags_array

from mhan.data.batching import batches
from mhan.data.document import Document
from mhan.kernels.compiled import inlined, kernel
from mhan.kernels.ragged import Flags, Floats, Ints, bounds
from mhan.scorers.linear.features import Bags, FeatureSpec, count_terms, hash_words, join, no_terms, weigh
from mhan.scorers.linear.hashing import (
    BUCKETS,
    PAIR_BUCKETS,
    SHAPE_BUCKETS,
    WORD_BUCKETS,
    Codes,
    word_buckets,
)
from mhan.scorers.linear.pairs import NO_PAIR
from mhan.scorers.linear.space import FeatureSpace
from mhan.text.word_cache import WordCache

# These are the `indptr`, `indices` and `data` of a sparse matrix.
Parts = tuple[Ints, Ints, Floats]

_WORDS_AT_ONCE = 50_000
# Pseudo-counts that keep a rare feature from looking like a sure sign of a label.
_SMOOTHING = 4
# This is added to a feature's log-odds, so that one that favours no label still counts.
_LEAST_LOG_ODDS = 0.5
_LEAST_SHARE = 1e-6
# A word pair is learnt only from this many documents, so that no document's wording can be read off a model.
_FEWEST_PAIR_DOCUMENTS = 3


@dataclass(frozen=True)
class Selection:
    """How features are chosen and scaled. A feature's scale is its IDF, times `word_gain` if it is a whole
    word. With `by_labels`, it also grows with the square root of the feature's log-odds for its best
    label. Up to `pairs` word pairs are kept beside the other `features`."""

    features: int = 200_000
    pairs: int = 50_000
    fewest_occurrences: int = 2
    word_gain: float = 1.5
    by_labels: bool = True


@dataclass(frozen=True)
class Counts:
    """`bags` count each document's terms, which are numbered as the rows of `features` (terms, buckets)."""

    spec: FeatureSpec
    bags: Bags
    features: csr_array
    buckets: Codes

    def narrowed(self, spec: FeatureSpec) -> "Counts":
        """Drop the optional kinds of terms that this spec does not use."""
        none = no_terms(len(self.bags.words.lengths))
        bags = self.bags if spec.style else self.bags._replace(shapes=none, short=none)
        return replace(self, spec=spec, bags=bags if spec.pairs else bags._replace(pairs=none))

    def shared_pairs(self, documents: int) -> Codes:
        """Give the buckets of the word pairs that several of the first `documents` have, commonest first."""
        terms, edges = self.bags.pairs.terms, bounds(self.bags.pairs.lengths[:documents])
        # Copies of a document have the same pairs, and count as one.
        distinct = {
            hash(terms[start:end].tobytes()): slice(start, end) for start, end in pairwise(edges.tolist())
        }
        by_term = np.zeros(self.features.shape[0], np.float32)
        for span in distinct.values():
            by_term[terms[span]] += 1
        return self._commonest(self.features.T @ by_term, _FEWEST_PAIR_DOCUMENTS)

    def design(self, space: FeatureSpace) -> tuple[csr_array, csr_array]:
        """Give the two factors of the design matrix: (documents, terms) and (terms, features)."""
        features = self._among(space.buckets)
        norms = np.sqrt(features @ space.scales**2)
        return self._matrix(weigh(space.spec, self.bags, norms, norms)), _narrow(
            features @ diags_array(space.scales)
        )

    def choose(
        self, truth: csr_array, selection: Selection, prior: FeatureSpace | None = None
    ) -> FeatureSpace:
        """Choose and scale the commonest features of the training documents, which come first in the counts.

        `truth` (documents, labels) has their labels. The features of a `prior` are kept, with their scales.
        """
        documents = truth.shape[0]
        present = self._matrix(self.bags)[:documents]
        present.data[:] = 1
        by_term = present.sum(axis=0)
        occurrences = self.features.T @ by_term * (self.buckets < PAIR_BUCKETS)
        buckets = self._commonest(occurrences, selection.fewest_occurrences)[: selection.features]
        pairs = self.shared_pairs(documents)[: selection.pairs] if self.spec.pairs else buckets[:0]
        buckets = np.sort(np.append(buckets, pairs))
        buckets = buckets if prior is None else np.union1d(buckets, prior.buckets)
        features = self._among(buckets)

        # Document frequencies are estimated as if terms were independent, so no large matrix is formed.
        frequency = documents * -np.expm1(features.T @ np.log1p(-by_term / (documents + 1)))
        scales = 1 + np.log((1 + documents) / (1 + frequency))
        if selection.by_labels:
            scales *= np.sqrt(_LEAST_LOG_ODDS + _best_log_odds(present, features, truth))
        scales[(buckets >= WORD_BUCKETS) & (buckets < SHAPE_BUCKETS)] *= selection.word_gain
        if prior is not None:
            scales[np.searchsorted(buckets, prior.buckets)] = prior.scales
        return FeatureSpace(self.spec, buckets, scales.astype(np.float16))

    def _commonest(self, occurrences: Floats, fewest: int) -> Codes:
        """Give the buckets that occur often enough, the commonest first."""
        common = np.flatnonzero(occurrences >= fewest)
        return self.buckets[common[np.argsort(-occurrences[common], kind="stable")]]

    def _among(self, buckets: Codes) -> csr_array:
        """Reduce `features` to the columns of these sorted hash buckets."""
        _, rows, columns = np.intersect1d(self.buckets, buckets, assume_unique=True, return_indices=True)
        ones, shape = np.ones(len(rows), np.float32), (len(self.buckets), len(buckets))
        return _narrow(self.features @ csr_array((ones, (rows, columns)), shape=shape))

    def _matrix(self, bags: Bags) -> csr_array:
        shape = len(bags.words.lengths), self.features.shape[0]
        words, *others = (
            _narrow(csr_array((bag.weights, bag.terms, bounds(bag.lengths)), shape=shape)) for bag in bags
        )
        return sum((matrix for matrix in others if matrix.nnz), words)


def count(spec: FeatureSpec, documents: Iterable[Document]) -> Counts:
    # Sentences play no part here, so neither does the language.
    cache, parts = WordCache(""), []
    for batch in batches(documents):
        segmented = cache.segment(batch)
        bags = count_terms(spec, segmented, cache.rows(hash_words)[0], _every_bucket)
        parts.append([bag._replace(terms=bag.terms.astype(np.int32)) for bag in bags])
    words, *singles = map(join, zip(*parts, strict=True))

    # Each term that is no word is one feature. They are numbered after the words.
    single_buckets, numbers = _distinct(np.concatenate([bag.terms for bag in singles]))
    terms = np.split(numbers + len(cache.words), np.cumsum([len(bag.terms) for bag in singles[:-1]]))
    hashed = [
        word_buckets(cache.words[start : start + _WORDS_AT_ONCE], spec.word_ngrams)
        for start in range(0, len(cache.words), _WORDS_AT_ONCE)
    ]
    buckets, columns = _distinct(np.concatenate([*(part[0] for part in hashed), single_buckets]))
    lengths = np.concatenate([*(part[1] for part in hashed), np.ones(len(single_buckets), np.intp)])
    features = csr_array(
        (np.ones(len(columns), np.float32), columns, bounds(lengths)), shape=(len(lengths), len(buckets))
    )
    renumbered = (bag._replace(terms=part) for part, bag in zip(terms, singles, strict=True))
    return Counts(spec, Bags(words, *renumbered), _narrow(features), buckets)


def _every_bucket(buckets: Codes) -> tuple[Flags, Ints]:
    is_term = buckets != NO_PAIR
    return is_term, buckets[is_term]


def _best_log_odds(present: csr_array, features: csr_array, truth: csr_array) -> Floats:
    """Give how much each feature raises the log-odds of the label that it favours most, (features,)."""
    totals, sizes = features.T @ present.sum(axis=0), present.sum(axis=1)
    shares = np.clip(truth.T @ sizes / max(sizes.sum(), 1), _LEAST_SHARE, 1 - _LEAST_SHARE)
    by_label, present, features = (
        (matrix.indptr, matrix.indices, matrix.data) for matrix in map(_narrow, (truth.T, present, features))
    )
    return np.log(_best_odds(by_label, present, features, totals.astype(float), shares.astype(float)))


@inlined
def _add_row(matrix: Parts, row: int, weight: float, sums: Floats, touched: Ints, count: int) -> int:
    """Add a row to `sums`. Its new columns join the first `count` of `touched`, whose new count is given."""
    starts, columns, values = matrix
    for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
        touched[np.uint64(count)] = column = np.uint32(columns[entry])
        count += (sums[column] == 0) & (weight * values[entry] > 0)
        sums[column] += weight * values[entry]
    return count


@kernel
def _best_odds(by_label: Parts, present: Parts, features: Parts, totals: Floats, shares: Floats) -> Floats:
    """Go through the rows of `by_label @ present @ features`, without forming that product."""
    starts, documents, weights = by_label
    of_terms, terms = np.zeros(len(features[0]), np.float32), np.empty(len(features[0]), np.int32)
    joint, found = np.zeros(len(totals), np.float32), np.empty(len(totals) + 1, np.int32)
    best = np.ones(len(totals), np.float32)
    for label, share in enumerate(shares):
        term_count = count = 0
        for entry in range(starts[label], starts[label + 1]):
            term_count = _add_row(present, documents[entry], weights[entry], of_terms, terms, term_count)
        for term in terms[:term_count]:
            count, of_terms[term] = _add_row(features, term, of_terms[term], joint, found, count), 0
        for feature in found[:count]:
            others = totals[feature] - joint[feature]
            odds = (joint[feature] + _SMOOTHING * share) / (others + _SMOOTHING * (1 - share))
            best[feature], joint[feature] = max(best[feature], odds * (1 - share) / share), 0
    return best


def _distinct(buckets: Codes) -> tuple[Codes, Ints]:
    """Do what `np.unique` does with `return_inverse`, but without sorting."""
    used = np.zeros(BUCKETS, bool)
    used[buckets] = True
    distinct = np.flatnonzero(used).astype(np.uint32)
    places = np.empty(BUCKETS, np.int32)
    places[distinct] = np.arange(len(distinct))
    return distinct, places[buckets]


def _narrow(matrix: csr_array) -> csr_array:
    """Convert to 32-bit values and indices, which halves the memory that each product reads."""
    matrix = matrix.tocsr()
    parts = matrix.data.astype(np.float32, copy=False), matrix.indices.astype(np.int32, copy=False)
    return csr_array((*parts, matrix.indptr.astype(np.int32, copy=False)), shape=matrix.shape)
