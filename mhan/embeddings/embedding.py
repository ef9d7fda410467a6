"""The interface of every embedding: it turns words into token ids, and has a table of 8-bit vectors."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from mhan.kernels.checks import check_array, require
from mhan.kernels.ragged import Floats, Ints, segment_sum


def unit_rows(vectors: Floats) -> Floats:
    """Scale each row of (rows, width) to length 1; zero rows stay zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), np.float32(1e-12))


@dataclass(frozen=True)
class Table:
    """A matrix as `codes` (rows, width) int8 times `scales` (rows,) float32."""

    codes: NDArray[np.int8]
    scales: Floats

    def __post_init__(self) -> None:
        check_array(self.codes, "a table of vectors", np.int8, (None, None))
        check_array(self.scales, "the scales of a table of vectors", np.float32, (len(self.codes),))
        require(self.width, "a table's vectors have no numbers")

    @classmethod
    def quantise(cls, vectors: Floats) -> Self:
        scales = (np.abs(vectors).max(axis=1, initial=0) / 127).astype(np.float32)
        return cls(np.rint(vectors / np.maximum(scales, 1e-30)[:, None]).astype(np.int8), scales)

    @classmethod
    def join(cls, parts: "Sequence[Table]") -> Self:
        return cls(
            np.concatenate([part.codes for part in parts]), np.concatenate([part.scales for part in parts])
        )

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def width(self) -> int:
        return self.codes.shape[1]

    def __getitem__(self, rows: Ints | slice) -> Floats:
        vectors = self.codes[rows].astype(np.float32)
        vectors *= self.scales[rows][:, None]
        return vectors


@dataclass(frozen=True)
class Tokens:
    """The tokens of some words: `ids` (tokens,), and how many each word has, `counts` (words,).

    A word may have none. An id past the table's end is a row of `composed` (unknown words, width): a vector
    built from subwords for this call alone.
    """

    ids: Ints
    counts: Ints
    composed: Floats | None = None


class Embedding(ABC):
    """Turns words into tokens, and tokens into vectors of about length 1. Safe to share between threads.

    A word is a run of text without spaces, as written: with its case and its punctuation.
    """

    kind: ClassVar[str]
    table: Table

    @abstractmethod
    def encode(self, words: Sequence[str]) -> Tokens: ...

    @abstractmethod
    def known(self, tokens: Tokens) -> float:
        """The share of the words behind `tokens` that the vocabulary covers."""

    @abstractmethod
    def vocabulary(self) -> list[str]:
        """The whole words that it knows, commonest first."""

    @abstractmethod
    def arrays(self) -> dict[str, NDArray[Any]]:
        """All that `from_arrays` needs; text is stored as UTF-8 bytes."""

    @classmethod
    @abstractmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self: ...

    def spans(self, word: str) -> list[tuple[int, int]]:
        """Where in `word` each of its tokens stands."""
        return [(0, len(word))] * len(self.encode([word]).ids)

    def vectors(self, ids: Ints, composed: Floats | None = None) -> Floats:
        """The vectors of these tokens, (tokens, width)."""
        if composed is None:
            return self.table[ids]
        inside = ids < len(self.table)
        vectors = np.empty((len(ids), self.table.width), np.float32)
        vectors[inside] = self.table[ids[inside]]
        vectors[~inside] = composed[ids[~inside] - len(self.table)]
        return vectors

    def word_vectors(self, words: list[str]) -> Floats:
        """The sum of each word's token vectors at length 1, (words, width); zero if it has no token."""
        tokens = self.encode(words)
        return unit_rows(segment_sum(self.vectors(tokens.ids, tokens.composed), tokens.counts))


@dataclass(frozen=True)
class Sourced:
    """`source` is a built-in source or a file's name. Embeddings with the same `space` are aligned."""

    embedding: Embedding
    source: str
    space: str
