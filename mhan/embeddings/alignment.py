"""Map one space of word vectors onto another, and score the map (Conneau et al. 2018).

The map is the orthogonal Procrustes solution. Words are compared by CSLS(x, y) = 2 cos(x, y) - r(x) - r(y),
where r is a word's mean cosine to its nearest neighbours in the other language; this demotes hubs.
"""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from unicodedata import normalize

import numpy as np

from mhan.embeddings.embedding import Embedding, unit_rows
from mhan.embeddings.words import WordEmbedding
from mhan.errors import MhanError
from mhan.kernels.ragged import Floats, Ints

logger = logging.getLogger(__name__)

_NEIGHBOURS = 10
_FEWEST_PAIRS = 20
_MOST_IDENTICAL = 20_000
_MOST_HELD_OUT = 500
# Every source word is compared with every target word, so only the commonest take part beside the list's.
_COMMON_WORDS = 5_000
_SCORING_CANDIDATES = 20_000
_ROWS_AT_ONCE = 512


def procrustes(source: Floats, target: Floats) -> Floats:
    """The orthogonal W that brings `source @ W` nearest to `target`; semi-orthogonal if the widths differ.

    source (pairs, source width), target (pairs, target width) -> (source width, target width).
    """
    left, _, right = np.linalg.svd((source.T @ target).astype(np.float64), full_matrices=False)
    return (left @ right).astype(np.float32)


def align(
    source: WordEmbedding,
    target: Embedding,
    pairs: Sequence[tuple[str, str]] | None = None,
    *,
    refinements: int = 5,
) -> WordEmbedding:
    """`source` mapped into the space of `target`.

    `pairs` are translations, in either column order; None stands for the words spelt alike in both. Each
    refinement adds the common words that are each other's best match, and is kept only if it ranks the
    translations of held-out words higher.
    """
    sources, targets = _Lexicon(source), _Lexicon(target)
    if pairs is None:
        alike = [(word, word) for word in sources.words if targets.spelling(word)]
        usable = _usable(sources, targets, alike[:_MOST_IDENTICAL])
        found = f"only {len(usable):,} words are spelt alike in both sets of vectors"
    else:
        usable = _usable(sources, targets, _oriented(sources, targets, pairs))
        found = f"only {len(usable):,} of the word list's {len(pairs):,} pairs have vectors on both sides"
    if len(usable) < _FEWEST_PAIRS:
        raise MhanError(
            f"{found}, and aligning needs at least {_FEWEST_PAIRS}; "
            "give a word list for these two languages, with a few thousand pairs if you can"
        )
    if len(usable) < min(source.table.width, target.table.width):
        logger.warning(
            f"{found}, fewer than a vector has numbers, so the map is rough; a longer list will help"
        )

    task = _Task.of(sources, targets, usable, _COMMON_WORDS)
    words = np.unique(task.pairs[:, 0])
    held_out_words = np.random.default_rng(0).permutation(words)[: min(len(words) // 5, _MOST_HELD_OUT)]
    is_held_out = np.isin(task.pairs[:, 0], held_out_words)
    induced: Ints = np.empty((0, 2), np.int64)
    if is_held_out.any():
        induced = _refine(task, task.pairs[~is_held_out], task.pairs[is_held_out], refinements)
    return source.mapped(task.fit(task.pairs, induced))


def precision_at(source: Embedding, target: Embedding, pairs: Sequence[tuple[str, str]]) -> dict[str, float]:
    """How often a source word's best match by CSLS, or one of its best five, is one of its translations.

    `coverage` is the share of the list's source words that could be scored, `words` their number, and
    `candidates` the number of target words searched: the commonest ones, and those of the list.
    """
    if source.table.width != target.table.width:
        raise MhanError(
            f"the source vectors have {source.table.width} numbers and the target's {target.table.width}; "
            "map them into one space first, with `mhan vectors align`"
        )
    sources, targets = _Lexicon(source), _Lexicon(target)
    pairs = _oriented(sources, targets, pairs)
    usable = _usable(sources, targets, pairs)
    if not usable:
        raise MhanError(
            f"none of the word list's {len(pairs):,} pairs has vectors on both sides; "
            "give a list for these two languages"
        )
    task = _Task.of(sources, targets, usable, _SCORING_CANDIDATES)
    ranks = _ranks(task.source, task.target, task.pairs)
    return {
        "p_at_1": float(np.mean(ranks <= 1)),
        "p_at_5": float(np.mean(ranks <= 5)),
        "coverage": len(ranks) / len({sources.spelling(word) or word for word, _ in pairs}),
        "words": len(ranks),
        "candidates": len(task.target),
    }


class _Lexicon:
    """An embedding's whole words, found whatever their case, since word lists are often lower-cased."""

    def __init__(self, embedding: Embedding) -> None:
        self.embedding = embedding
        self.words = [word for word in embedding.vocabulary() if any(map(str.isalnum, word))]
        self._ranks = {word: rank for rank, word in enumerate(self.words)}
        self._by_lower_case = {word.lower(): word for word in reversed(self.words)}

    def spelling(self, word: str) -> str | None:
        word = normalize("NFC", word)
        return word if word in self._ranks else self._by_lower_case.get(word.lower())

    def entry(self, word: str) -> str | None:
        """The string whose vector stands for `word`. A table of subwords has one for any single word."""
        if spelling := self.spelling(word):
            return spelling
        return word if not isinstance(self.embedding, WordEmbedding) and len(word.split()) == 1 else None

    def commonness(self, word: str) -> float:
        """Zero for an unknown word, and above 1 for a known one: the commoner, the higher."""
        spelling = self.spelling(word)
        return 1 + math.log(len(self.words) / (1 + self._ranks[spelling])) / 10 if spelling else 0


@dataclass(frozen=True)
class _Task:
    """`source` and `target` (words, width) hold each side's commonest words, then the rest of the list's.

    `pairs` (pairs, 2) hold a row of `source` and a row of `target`.
    """

    source: Floats
    target: Floats
    pairs: Ints

    @classmethod
    def of(
        cls, sources: _Lexicon, targets: _Lexicon, pairs: list[tuple[str, str]], candidates: int
    ) -> "_Task":
        vectors, rows = [], []
        for column, (lexicon, common) in enumerate([(sources, _COMMON_WORDS), (targets, candidates)]):
            listed = [pair[column] for pair in pairs]
            words = list(dict.fromkeys([*lexicon.words[:common], *listed]))
            row_of = {word: row for row, word in enumerate(words)}
            vectors.append(lexicon.embedding.word_vectors(words))
            rows.append([row_of[word] for word in listed])
        return cls(vectors[0], vectors[1], np.array(rows).T)

    def fit(self, *pairs: Ints) -> Floats:
        rows = np.concatenate(pairs)
        return procrustes(self.source[rows[:, 0]], self.target[rows[:, 1]])


def _oriented(
    sources: _Lexicon, targets: _Lexicon, pairs: Sequence[tuple[str, str]]
) -> Sequence[tuple[str, str]]:
    """The pairs with the source's language first: the order in which both sides know them better."""
    as_given = sum(sources.commonness(first) + targets.commonness(second) for first, second in pairs)
    swapped = sum(sources.commonness(second) + targets.commonness(first) for first, second in pairs)
    return [(second, first) for first, second in pairs] if swapped > as_given + 1e-6 else pairs


def _usable(sources: _Lexicon, targets: _Lexicon, pairs: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    entries = dict.fromkeys((sources.entry(first), targets.entry(second)) for first, second in pairs)
    return [(first, second) for first, second in entries if first and second]


def _refine(task: _Task, seeds: Ints, held_out: Ints, refinements: int) -> Ints:
    """Find the pairs (pairs, 2) which, added to `seeds`, rank the translations in `held_out` best."""
    induced: Ints = np.empty((0, 2), np.int64)
    # Scored among the common words and the held-out ones, so that a long list adds no work.
    source_rows = np.union1d(np.arange(min(len(task.source), _COMMON_WORDS)), held_out[:, 0])
    target_rows = np.union1d(np.arange(min(len(task.target), _COMMON_WORDS)), held_out[:, 1])
    source, target = task.source[source_rows], task.target[target_rows]
    held_out = np.c_[
        np.searchsorted(source_rows, held_out[:, 0]), np.searchsorted(target_rows, held_out[:, 1])
    ]

    mapped = unit_rows(source @ task.fit(seeds))
    ranks, kept = _ranks(mapped, target, held_out), 0
    while kept < refinements:
        matches = _mutual_matches(mapped[:_COMMON_WORDS], target[:_COMMON_WORDS])
        mapped = unit_rows(source @ task.fit(seeds, matches))
        new_ranks = _ranks(mapped, target, held_out)
        if np.mean(1 / new_ranks) <= np.mean(1 / ranks):
            break
        induced, ranks, kept = matches, new_ranks, kept + 1
    logger.info(
        f"aligned on {len(task.pairs):,} pairs with {kept} refinement(s); "
        f"{np.mean(ranks == 1):.0%} of {len(ranks)} held-out words found their translation"
    )
    return induced


def _closeness(cosines: Floats) -> Floats:
    """Each word's mean cosine to its nearest neighbours, given `cosines` (words, other language's words)."""
    count = min(_NEIGHBOURS, cosines.shape[1])
    return np.partition(cosines, -count, axis=1)[:, -count:].mean(axis=1)


def _blocks(count: int) -> list[slice]:
    return [slice(start, start + _ROWS_AT_ONCE) for start in range(0, count, _ROWS_AT_ONCE)]


def _mutual_matches(source: Floats, target: Floats) -> Ints:
    """The rows (pairs, 2) that are each other's best match by CSLS."""
    cosines = source @ target.T
    source_r = np.concatenate([_closeness(cosines[block]) for block in _blocks(len(source))])
    target_r, best_source = np.empty(len(target), np.float32), np.empty(len(target), np.int64)
    for block in _blocks(len(target)):
        columns = np.ascontiguousarray(cosines[:, block].T)
        target_r[block], best_source[block] = _closeness(columns), (2 * columns - source_r).argmax(axis=1)
    best_target = np.concatenate(
        [(2 * cosines[block] - target_r).argmax(axis=1) for block in _blocks(len(source))]
    )
    mutual = np.flatnonzero(best_source[best_target] == np.arange(len(source)))
    return np.c_[mutual, best_target[mutual]]


def _ranks(source: Floats, target: Floats, pairs: Ints) -> Ints:
    """For each source row in `pairs`, where CSLS ranks the best of its translations; 1 is first."""
    target_r = np.concatenate([_closeness(target[block] @ source.T) for block in _blocks(len(target))])
    queries, query = np.unique(pairs[:, 0], return_inverse=True)
    ranks = []
    for block in _blocks(len(queries)):
        # r(x) is the same for all of a word's candidates, so it changes no rank.
        scores = 2 * (source[queries[block]] @ target.T) - target_r
        inside = (query >= block.start) & (query < block.stop)
        rows, translations = query[inside] - block.start, pairs[inside, 1]
        best = np.full(len(scores), -np.inf, np.float32)
        np.maximum.at(best, rows, scores[rows, translations])
        # A tie with a wrong word counts against the map.
        scores[rows, translations] = -np.inf
        ranks.append(1 + (scores >= best[:, None]).sum(axis=1))
    return np.concatenate(ranks)
