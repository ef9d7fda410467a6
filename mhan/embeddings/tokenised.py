"""Documents as flat token ids."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mhan.config.schema import ModelSettings
from mhan.embeddings.embedding import Embedding
from mhan.kernels.ragged import (
    Flags,
    Floats,
    GrowingLists,
    GrowingRows,
    Ints,
    bounds,
    owners,
    ranges,
    segment_count,
)
from mhan.text.word_cache import Segmented
from mhan.text.word_list import Words


@dataclass(frozen=True)
class Tokenised:
    """The token `ids` of some documents, the tokens in each sentence, and the sentences in each document."""

    ids: Ints
    sentence_lengths: Ints
    document_lengths: Ints

    @cached_property
    def token_counts(self) -> Ints:
        """How many tokens each document has, (documents,)."""
        return segment_count(self.sentence_lengths, self.document_lengths)

    def frequencies(self, vocabulary: int) -> Ints:
        """How often each token occurs, (vocabulary,)."""
        counts = np.zeros(vocabulary, np.int64)
        np.add.at(counts, self.ids, 1)
        return counts

    def keep(self, kept: Flags) -> "Tokenised":
        """The tokens flagged in `kept` (tokens,), without sentences that are left empty."""
        lengths = segment_count(kept, self.sentence_lengths)
        return Tokenised(
            self.ids[kept], lengths[lengths > 0], segment_count(lengths > 0, self.document_lengths)
        )

    def select(self, documents: Ints) -> "Tokenised":
        """These documents, in this order."""
        sentence_edges, token_edges = self._edges
        lengths = self.document_lengths[documents]
        return Tokenised(
            self.ids[ranges(token_edges[documents], self.token_counts[documents])],
            self.sentence_lengths[ranges(sentence_edges[documents], lengths)],
            lengths,
        )

    def __add__(self, other: "Tokenised") -> "Tokenised":
        parts = ("ids", "sentence_lengths", "document_lengths")
        return Tokenised(*(np.concatenate([getattr(self, part), getattr(other, part)]) for part in parts))

    @cached_property
    def _edges(self) -> tuple[Ints, Ints]:
        return bounds(self.document_lengths), bounds(self.token_counts)


class TokenTable:
    """The tokens of each word of a WordCache. Ids past the embedding's end are rows of `_composed`."""

    def __init__(self, embedding: Embedding) -> None:
        self._embedding = embedding
        self.ids = GrowingLists(np.int32)
        self._composed = GrowingRows(np.float32, embedding.table.width)

    @property
    def nbytes(self) -> int:
        return self.ids.nbytes + self._composed.rows.nbytes

    def add(self, words: Words) -> None:
        tokens = self._embedding.encode(words)
        past_table = tokens.ids >= len(self._embedding.table)
        self.ids.extend(tokens.ids + len(self._composed) * past_table, tokens.counts)
        if tokens.composed is not None:
            self._composed.extend(tokens.composed)

    def vectors(self, ids: Ints) -> Floats:
        return self._embedding.vectors(ids, self._composed.rows if len(self._composed) else None)


class Read(NamedTuple):
    """The tokens that a model reads of some documents, within its length limits.

    `counts` (words,) says how many tokens each word has. `kept` flags those that are in `documents`.
    """

    documents: Tokenised
    counts: Ints
    kept: Flags
    vectors: Callable[[Ints], Floats]

    def with_lasting_ids(self, embedding: Embedding) -> Tokenised:
        """The documents without the tokens composed from n-grams, whose ids hold only in one WordCache."""
        return self.documents.keep(self.documents.ids < len(embedding.table))


def read_tokens(segmented: Segmented, embedding: Embedding, settings: ModelSettings) -> Read:
    table = segmented.cache.table(TokenTable, embedding)
    ids, counts = table.ids[segmented.words]
    lengths = segment_count(counts, segmented.sentence_lengths)
    read = Tokenised(ids, lengths[lengths > 0], segment_count(lengths > 0, segmented.sentence_counts))
    kept = np.ones(len(ids), bool)
    if settings.max_words:
        kept &= np.repeat(_positions(segmented.sentence_lengths) < settings.max_words, counts)
    if settings.max_tokens:
        kept &= _positions(read.sentence_lengths) < settings.max_tokens
    if settings.max_sentences:
        kept &= np.repeat(_positions(read.document_lengths) < settings.max_sentences, read.sentence_lengths)
    read = read if kept.all() else read.keep(kept)
    if settings.flat:
        sizes = read.token_counts
        read = Tokenised(read.ids, sizes[sizes > 0], (sizes > 0).astype(np.intp))
    return Read(read, counts, kept, table.vectors)


def _positions(lengths: Ints) -> Ints:
    return np.arange(lengths.sum()) - bounds(lengths)[owners(lengths)]
