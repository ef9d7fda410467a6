"""Vectors of whole words, as fastText, word2vec and GloVe make them."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import Any, Self
from unicodedata import is_normalized, normalize

import numpy as np
from icu4py.breakers import WordBreaker
from numpy.typing import NDArray

from mhan.embeddings.embedding import Embedding, Table, Tokens, unit_rows
from mhan.embeddings.ngrams import NgramHasher, NgramVectors
from mhan.kernels.checks import check_array, require
from mhan.kernels.ragged import Floats, segment_count

# Thai is the first script in Unicode that puts no spaces between its words.
_FIRST_UNSPACED = "\u0e00"
_ROWS_AT_ONCE = 8192


def split_run(run: str, vocabulary: Container[str] = ()) -> list[str]:
    """The words in a run of text without spaces, in NFC and without punctuation.

    What `vocabulary` has as one word, such as "e-mail" or "C++", stays whole.
    """
    run = normalize("NFC", run)
    if run.isalpha() and (run.isascii() or max(run) < _FIRST_UNSPACED):
        return [run]
    if _is_word(run) and _spelling(run, vocabulary):
        return [run]
    pieces = list(WordBreaker(run, "en"))
    real = [index for index, piece in enumerate(pieces) if _is_word(piece)]
    if len(real) > 1 and _spelling(core := "".join(pieces[real[0] : real[-1] + 1]), vocabulary):
        return [core]
    return [pieces[index] for index in real]


def spellings(runs: Iterable[str]) -> set[str]:
    """Every entry of a vocabulary that `encode` could look up for these runs."""
    asked = _Recorder()
    for run in runs:
        for word in split_run(run, asked):
            _spelling(word, asked)
    return asked.words


def unknown_words(runs: Iterable[str], vocabulary: Container[str]) -> list[str]:
    """The distinct words of these runs that `vocabulary` lacks, sorted."""
    words = {word for run in runs for word in split_run(run, vocabulary)}
    return sorted(word for word in words if not _spelling(word, vocabulary))


def quantise_blocks(rows: Floats | Table, change: Callable[[Floats], Floats]) -> Table:
    """`change(rows)` in 8 bits, never holding more than a block of it as floats."""
    starts = range(0, len(rows), _ROWS_AT_ONCE)
    return Table.join([Table.quantise(change(rows[start : start + _ROWS_AT_ONCE])) for start in starts])


@dataclass(frozen=True)
class _WordTokens(Tokens):
    """Tokens, with the number of unknown words. In `counts`, those look the same as punctuation."""

    dropped: int = 0


class WordEmbedding(Embedding):
    """One unit row of `table` for each of `words`, which are distinct, in NFC and commonest first.

    With `ngrams`, an unknown word gets a vector from its characters; without, it is dropped. The last `added`
    words were unknown once and had their rows made that way, so they do not count as covered.
    """

    kind = "words"

    def __init__(
        self, words: list[str], table: Table, ngrams: NgramVectors | None = None, added: int = 0
    ) -> None:
        require(len(table) == len(words), "the table of vectors does not have a row for each word")
        require(0 <= added <= len(words), "the number of added words is out of range")
        require(not ngrams or ngrams.table.width == table.width, "n-gram and word vectors differ in width")
        self.words = words
        self.table = table
        self.ngrams = ngrams
        self.added = added

    @classmethod
    def from_vectors(cls, words: Sequence[str], vectors: Floats) -> Self:
        """Scale `vectors` (words, width) to length 1, and round them to 8 bits."""
        return cls(list(words), quantise_blocks(vectors, unit_rows))

    @cached_property
    def _ids(self) -> dict[str, int]:
        return dict(zip(self.words, range(len(self.words)), strict=True))

    def vocabulary(self) -> list[str]:
        return self.words[: len(self.words) - self.added]

    def encode(self, words: Sequence[str]) -> Tokens:
        vocabulary = self._ids
        unknown: dict[str, int] = {}
        found, lengths = [], []
        for run in words:
            parts = split_run(run, vocabulary)
            lengths.append(len(parts))
            for word in parts:
                if spelling := _spelling(word, vocabulary):
                    found.append(vocabulary[spelling])
                else:
                    found.append(unknown.setdefault(word, len(self.table) + len(unknown)))
        ids = np.array(found, np.int64)
        usable = ids < len(self.table)
        composed = None
        if unknown and self.ngrams:
            composed = self.ngrams.compose(list(unknown))
            usable[~usable] = np.count_nonzero(composed, axis=1)[ids[~usable] - len(self.table)] > 0
        counts = segment_count(usable, np.array(lengths, np.int64))
        return _WordTokens(ids[usable], counts, composed, dropped=int((~usable).sum()))

    def spans(self, word: str) -> list[tuple[int, int]]:
        if not is_normalized("NFC", word):
            return super().spans(word)
        spans, end = [], 0
        for part in split_run(word, self._ids):
            start = word.index(part, end)
            end = start + len(part)
            if _spelling(part, self._ids) or (self.ngrams and self.ngrams.compose([part]).any()):
                spans.append((start, end))
        return spans

    def known(self, tokens: Tokens) -> float:
        dropped = tokens.dropped if isinstance(tokens, _WordTokens) else int((tokens.counts == 0).sum())
        return int((tokens.ids < len(self.words) - self.added).sum()) / max(len(tokens.ids) + dropped, 1)

    def with_words(self, words: Iterable[str]) -> Self:
        """A copy in which the unknown words of these runs have rows, made from their n-grams."""
        if self.ngrams is None or not (unknown := unknown_words(words, self._ids)):
            return self
        return self.with_rows(unknown, self.ngrams.compose(unknown))

    def with_rows(self, unknown: list[str], vectors: Floats) -> Self:
        """A copy with the rows `vectors` (unknown, width) added, except those that are zero."""
        usable = np.flatnonzero(vectors.any(axis=1))
        if not len(usable):
            return self
        table = Table.join([self.table, quantise_blocks(vectors[usable], unit_rows)])
        words = self.words + [unknown[index] for index in usable]
        return type(self)(words, table, self.ngrams, self.added + len(usable))

    def mapped(self, matrix: Floats) -> Self:
        """A copy with every vector multiplied by `matrix` (width, new width)."""
        matrix = matrix.astype(np.float32)
        table = quantise_blocks(self.table, lambda rows: unit_rows(rows @ matrix))
        ngrams = self.ngrams
        if ngrams:
            ngrams = replace(ngrams, table=quantise_blocks(ngrams.table, lambda rows: rows @ matrix))
        return type(self)(self.words, table, ngrams, self.added)

    def arrays(self) -> dict[str, NDArray[Any]]:
        arrays: dict[str, NDArray[Any]] = {
            "words": np.frombuffer("\n".join(self.words).encode(), np.uint8),
            "codes": self.table.codes,
            "scales": self.table.scales,
            "added": np.array([self.added], np.int64),
        }
        if self.ngrams:
            arrays |= {
                "ngram_hasher": np.array(astuple(self.ngrams.hasher), np.int64),
                "ngram_ids": self.ngrams.ids,
                "ngram_codes": self.ngrams.table.codes,
                "ngram_scales": self.ngrams.table.scales,
            }
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        check_array(arrays["words"], "the words", np.uint8, (None,))
        check_array(arrays["added"], "the number of added words", np.integer, (1,))
        ngrams = None
        if "ngram_hasher" in arrays:
            check_array(arrays["ngram_hasher"], "the n-gram settings", np.integer, (4,))
            shortest, longest, buckets, lowercase = arrays["ngram_hasher"].tolist()
            ngrams = NgramVectors(
                NgramHasher(shortest, longest, buckets, bool(lowercase)),
                arrays["ngram_ids"],
                Table(arrays["ngram_codes"], arrays["ngram_scales"]),
            )
        words = arrays["words"].tobytes().decode().split("\n")
        return cls(words, Table(arrays["codes"], arrays["scales"]), ngrams, int(arrays["added"][0]))


class _Recorder:
    """A vocabulary that has no word, and notes each one it is asked for."""

    def __init__(self) -> None:
        self.words: set[str] = set()

    def __contains__(self, word: object) -> bool:
        self.words.add(str(word))
        return False


def _is_word(piece: str) -> bool:
    return any(map(str.isalnum, piece))


def _spelling(word: str, vocabulary: Container[str]) -> str | None:
    if word in vocabulary:
        return word
    lowered = word.lower()
    return lowered if lowered in vocabulary else None
