"""Documents as flat token ids."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mhan.embeddings.embedding import Embedding
from mhan.ragged import Flags, Floats, GrowingLists, GrowingRows, Ints, bounds, owners, ranges, segment_count
from mhan.text.vocabulary import Segmented


@dataclass(frozen=True)
class Tokenised:
    """ids (tokens,), sentence_lengths (sentences,) and document_lengths in sentences (documents,)."""

    ids: Ints
    sentence_lengths: Ints
    document_lengths: Ints

    @cached_property
    def token_counts(self) -> Ints:
        """(documents,)."""
        return segment_count(self.sentence_lengths, self.document_lengths)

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

    def as_read(self, settings: Mapping[str, Any]) -> tuple["Tokenised", Flags]:
        """What a model with these settings reads, and which tokens (tokens,) those are."""
        kept = np.ones(len(self.ids), bool)
        if settings["max_tokens"]:
            kept &= _positions(self.sentence_lengths) < settings["max_tokens"]
        if settings["max_sentences"]:
            kept &= np.repeat(
                _positions(self.document_lengths) < settings["max_sentences"], self.sentence_lengths
            )
        read = self if kept.all() else self.keep(kept)
        if settings["flat"]:
            counts = read.token_counts
            read = Tokenised(read.ids, counts[counts > 0], (counts > 0).astype(np.intp))
        return read, kept

    @cached_property
    def _edges(self) -> tuple[Ints, Ints]:
        return bounds(self.document_lengths), bounds(self.token_counts)


class TokenTable:
    """The tokens of every word of a Vocabulary, so that each word is tokenised once."""

    def __init__(self, embedding: Embedding) -> None:
        self._embedding = embedding
        self._ids = GrowingLists(np.int32)
        self.composed = GrowingRows(np.float32, embedding.table.width)

    @property
    def nbytes(self) -> int:
        return self._ids.item_bytes + 2 * self._ids.counts.rows.nbytes + self.composed.rows.nbytes

    def tokenise(self, segmented: Segmented) -> Tokenised:
        """Call it on each result of the Vocabulary, in order.

        Ids past the table's end are rows of `composed`.
        """
        tokens = self._embedding.encode(segmented.new_words)
        past_table = tokens.ids >= len(self._embedding.table)
        self._ids.extend(tokens.ids + len(self.composed) * past_table, tokens.counts)
        if tokens.composed is not None:
            self.composed.extend(tokens.composed)

        ids, counts = self._ids[segmented.words]
        lengths = segment_count(counts, segmented.sentence_lengths)
        return Tokenised(ids, lengths[lengths > 0], segment_count(lengths > 0, segmented.sentence_counts))

    def tokenise_for_training(self, segmented: Segmented) -> Tokenised:
        """As `tokenise`, less the vectors composed from subwords, which have no id that lasts."""
        whole = self.tokenise(segmented)
        return whole.keep(whole.ids < len(self._embedding.table))

    def counts(self, words: Ints) -> Ints:
        """How many tokens each word has."""
        return self._ids.counts.rows[words]

    def vectors(self, ids: Ints) -> Floats:
        return self._embedding.vectors(ids, self.composed.rows if len(self.composed) else None)


def _positions(lengths: Ints) -> Ints:
    return np.arange(lengths.sum()) - bounds(lengths)[owners(lengths)]
