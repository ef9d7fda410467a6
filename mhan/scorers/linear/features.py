"""The linear model's feature vector: a TF-IDF that is a sum over a document's terms.

A term is a word, or one feature by itself: an n-gram of a script without spaces, a pair of words, an n-gram
of a word's shape, or a short word as written. A word's features are its character n-grams and itself. Each
feature has a scale, such as its IDF. `weigh` is the formula, for fitting, scoring and evidence alike.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mhan.kernels.checks import require
from mhan.kernels.compiled import kernel
from mhan.kernels.ragged import (
    Flags,
    Floats,
    Ints,
    as_floats,
    as_ints,
    look_ahead,
    segment_count,
    tally,
)
from mhan.scorers.linear.hashing import Codes, run_buckets, word_buckets, word_hashes
from mhan.scorers.linear.pairs import pair_buckets
from mhan.scorers.linear.style import StyleTable
from mhan.text.word_cache import Segmented
from mhan.text.word_list import Words

# A finder flags which hash buckets are features, and gives the number of each that is.
Finder = Callable[[Codes], tuple[Flags, Ints]]
_LONGEST_NGRAM, _LARGEST_CONSTANT = 16, 1000
_LEAST_SQUARE = np.float32(1e-6)
# This table has 1 + log(count) for the common counts.
_SUBLINEAR = 1 + np.log(np.arange(64, dtype=np.float32).clip(1))


@dataclass(frozen=True)
class FeatureSpec:
    """The constants of the features. They are stored with each linear model."""

    # These are the lengths of n-grams within words, in scripts without spaces, and within word shapes.
    word_ngrams: tuple[int, ...] = (3, 4)
    run_ngrams: tuple[int, ...] = (1, 2, 3)
    shape_ngrams: tuple[int, ...] = (1, 2, 3)
    # A word of the title counts as this many.
    title_count: int = 4
    # With `style`, word shapes and words of up to `short_word` characters form two more vectors. These are
    # their norms, beside a norm of about 1 for the text's own vector.
    style: bool = False
    short_word: int = 4
    shape_length: float = 0.63
    short_length: float = 0.55
    # With `pairs`, the pairs of neighbouring words form another vector, of this norm.
    pairs: bool = False
    pair_length: float = 1.0

    def __post_init__(self) -> None:
        sizes = *self.word_ngrams, *self.run_ngrams, *self.shape_ngrams
        counts = self.title_count, self.short_word
        lengths = self.shape_length, self.short_length, self.pair_length
        is_sound = all(isinstance(number, int) for number in (*sizes, *counts)) and self.title_count > 0
        is_sound &= all(0 < size <= _LONGEST_NGRAM for size in sizes)
        is_sound &= all(0 <= number <= _LARGEST_CONSTANT for number in (*counts, *lengths))
        require(is_sound, "a constant of the linear model's features is out of range")

    def style_table(self, segmented: Segmented) -> StyleTable:
        return segmented.cache.table(StyleTable, self.shape_ngrams, self.short_word)


class Bag(NamedTuple):
    """The distinct terms of each document: terms and weights (terms,), and how many each has (documents,)."""

    terms: Ints
    weights: Floats
    lengths: Ints


class Bags(NamedTuple):
    """A bag for each kind of term. `words` holds word numbers, and the others feature numbers."""

    words: Bag
    runs: Bag
    pairs: Bag
    shapes: Bag
    short: Bag


def weigh(spec: FeatureSpec, counts: Bags, word_norms: Floats, scales: Floats) -> Bags:
    """Turn each term's count into its weight. A document's vector is Σ weight × the term's scaled features.

    `word_norms` (words,) and `scales` (features,) are the norms of each term's features.
    """

    def normalise(length: float, *parts: tuple[Bag, Floats], damped: bool) -> list[Bag]:
        bags, squares = [], np.zeros(len(counts.words.lengths), np.float32)
        for (terms, weights, lengths), norms in parts:
            arrays = (
                np.ascontiguousarray(terms, np.int32),
                as_floats(weights),
                as_ints(lengths),
                as_floats(norms),
            )
            bags.append(Bag(terms, _damp(*arrays, damped, squares) if len(terms) else weights, lengths))
        for bag in bags:
            _scale(bag.weights, as_ints(bag.lengths), squares, float(length))
        return bags

    words, runs = normalise(1, (counts.words, word_norms), (counts.runs, scales), damped=True)
    pairs, shapes, short = counts.pairs, counts.shapes, counts.short
    if spec.pairs:
        (pairs,) = normalise(spec.pair_length, (pairs, scales), damped=False)
    if spec.style:
        (shapes,) = normalise(spec.shape_length, (shapes, scales), damped=False)
        (short,) = normalise(spec.short_length, (short, scales), damped=False)
    return Bags(words, runs, pairs, shapes, short)


def hash_words(words: Words) -> tuple[Codes]:
    """Give the `word_hashes` of words, in the form that `WordCache.rows` takes."""
    return (word_hashes(*word_buckets(words, FeatureSpec.word_ngrams)),)


def count_terms(spec: FeatureSpec, segmented: Segmented, hashes: Codes, find: Finder) -> Bags:
    """Count each document's terms. `hashes` are the `word_hashes` of the cache's words."""
    lengths = segmented.word_counts
    words = Bag(*tally(segmented.words, lengths, None, segmented.title_lengths, spec.title_count))
    runs = pairs = shapes = short = no_terms(len(lengths))

    def found(buckets: Codes, lengths: Ints, counts: Floats | None = None) -> Bag:
        known, features = find(buckets)
        return Bag(*tally(features, segment_count(known, lengths), None if counts is None else counts[known]))

    if not hashes.all() and (has_runs := segment_count(hashes.take(words.terms) == 0, words.lengths)).any():
        documents = zip(segmented.documents, has_runs.tolist(), strict=True)
        texts, cuts = zip(
            *((each.full_text, len(each.title)) if has_run else ("", 0) for each, has_run in documents),
            strict=True,
        )
        buckets, sizes, _ = run_buckets(texts, spec.run_ngrams, cuts)
        known, features = find(buckets)
        titles, bodies = segment_count(known, sizes).reshape(-1, 2).T
        runs = Bag(*tally(features, titles + bodies, None, titles, spec.title_count))
    if spec.pairs:
        pairs = found(pair_buckets(hashes.take(segmented.words), lengths), lengths)
    if spec.style:
        table = spec.style_table(segmented)
        whole = Bag(*tally(table.shapes.rows.take(segmented.words), lengths))
        buckets, sizes = table.ngrams[whole.terms]
        shapes = found(buckets, segment_count(sizes, whole.lengths), np.repeat(whole.weights, sizes))
        is_short = (buckets := table.short.rows.take(segmented.words)) > 0
        short = found(buckets.compress(is_short), segment_count(is_short, lengths))
    return Bags(words, runs, pairs, shapes, short)


def locate_terms(
    spec: FeatureSpec, segmented: Segmented, places: Ints, find: Finder
) -> list[tuple[Ints, Ints]]:
    """Give the term and the place in the text of every occurrence in one document, for each kind of term.

    `places` (words,) are the places of its words. A pair occurs once at each of its two words.
    """
    (document,), words = segmented.documents, segmented.words
    repeats = np.where(np.arange(len(words)) < segmented.title_lengths[0], spec.title_count, 1)
    buckets, _, starts = run_buckets([document.full_text], spec.run_ngrams)
    times = np.where(starts < len(document.title), spec.title_count, 1)
    located = [(np.repeat(buckets, times), np.repeat(starts, times))]
    if spec.pairs:
        (hashes,) = hash_words(segmented.cache.words.take(words))
        pairs = pair_buckets(hashes, segmented.word_counts)[1:]
        located.append((np.tile(pairs, 2), np.append(places[:-1], places[1:])))
    else:
        located.append((buckets[:0], places[:0]))
    if spec.style:
        table = spec.style_table(segmented)
        buckets, counts = table.ngrams[table.shapes.rows[words]]
        short = table.short.rows[words]
        located += [(buckets, np.repeat(places, counts)), (short[short > 0], places[short > 0])]
    found = [(find(buckets), origins) for buckets, origins in located]
    return [
        (np.repeat(words, repeats), np.repeat(places, repeats)),
        *((features, origins[known]) for (known, features), origins in found),
    ]


def no_terms(documents: int) -> Bag:
    return Bag(np.zeros(0, np.int32), np.zeros(0, np.float32), np.zeros(documents, np.intp))


def join(bags: Sequence[Bag]) -> Bag:
    """Concatenate the documents of several bags."""
    return Bag(*map(np.concatenate, zip(*bags, strict=True)))


@kernel
def _damp(
    terms: Ints, counts: Floats, lengths: Ints, all_norms: Floats, by_norm: bool, squares: Floats
) -> Floats:
    """Give the terms' weights before their vector is normalised, and add its squared norm to `squares`."""
    weights, norms, end = np.empty_like(counts), np.empty_like(counts), 0
    for term in range(len(terms)):
        if np.uint32(terms[term]) >= len(all_norms):
            raise IndexError("a term has no norm")
        look_ahead(all_norms, terms, term)
        norms[term] = all_norms[np.uint32(terms[term])]
    for term, count in enumerate(counts):
        weights[term] = _SUBLINEAR[int(count)] if 0 < count < len(_SUBLINEAR) else 1 + np.log(count)
    if by_norm:
        # A long word has many n-grams, and would otherwise drown the short ones.
        for term in range(len(weights)):
            weights[term] /= np.sqrt(max(norms[term], _LEAST_SQUARE))
    for document, length in enumerate(lengths):
        # Terms are taken as orthogonal, so that the norm too is a sum over terms.
        total, end = np.float32(0), end + length
        for term in range(np.uint64(end - length), np.uint64(end)):
            total += (weights[term] * norms[term]) ** 2
        squares[document] += total
    return weights


@kernel
def _scale(weights: Floats, lengths: Ints, squares: Floats, norm: float) -> None:
    """Scale the weights in place, so that each document's vector has this `norm`."""
    end = 0
    for document, length in enumerate(lengths):
        factor, end = np.float32(norm) / np.sqrt(max(squares[document], _LEAST_SQUARE)), end + length
        for term in range(np.uint64(end - length), np.uint64(end)):
            weights[term] *= factor
