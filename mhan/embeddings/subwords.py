"""Embeddings whose tokens are SentencePiece's subwords: pretrained, or learnt from a corpus."""

import io
import logging
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mhan.embeddings.embedding import Embedding, Table, Tokens, unit_rows
from mhan.embeddings.piece_trie import UNKNOWN
from mhan.embeddings.pieces import Pieces
from mhan.embeddings.word_counts import WordCounts
from mhan.kernels.checks import require
from mhan.kernels.ragged import owners, segment_count
from mhan.system.arrays import Arrays
from mhan.text.words import is_unspaced

# SentencePiece's training time grows with the distinct words; the rarest add no pieces.
_TRAINING_WORDS = 300_000

logger = logging.getLogger(__name__)


class SubwordEmbedding(Embedding):
    kind = "subwords"

    def __init__(self, pieces: Pieces, table: Table) -> None:
        require(len(table) == len(pieces), "the table of vectors does not have a row for each subword")
        self.pieces = pieces
        self.table = table

    def encode(self, words: Sequence[str]) -> Tokens:
        return Tokens(*self.pieces.encode(words))

    def spans(self, word: str) -> list[tuple[int, int]]:
        spans, whole = self.pieces.processor.encode(word, return_type="offset_mapping"), super().spans(word)
        # The library follows settings that `encode` does not read, so it may cut a foreign model otherwise.
        return spans["offsets"] if len(spans["offsets"]) == len(whole) else whole

    def known(self, tokens: Tokens) -> float:
        unknown = segment_count(tokens.ids == UNKNOWN, tokens.counts)
        return float(np.mean(unknown == 0)) if len(unknown) else 0.0

    def vocabulary(self) -> list[str]:
        pieces = self.pieces.records.read()[0]
        return [piece[1:] for piece in pieces if piece.startswith("▁") and len(piece) > 1]

    def arrays(self) -> Arrays:
        return {**self.pieces.arrays, "codes": self.table.codes, "scales": self.table.scales}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        rest = dict(arrays)
        table = Table(rest.pop("codes"), rest.pop("scales"))
        return cls(Pieces(rest), table)


def learn_subwords(texts: Iterable[str], *, size: int, width: int, seed: int) -> SubwordEmbedding:
    """A vocabulary of at most about `size` pieces, with random vectors for training to start from."""
    from sentencepiece import SentencePieceTrainer

    counted = WordCounts.of(texts)
    words = counted.counts.most_common(_TRAINING_WORDS)
    characters = len({character for word, _ in words for character in word})
    model = io.BytesIO()
    # Words go in one by one, so that no article is too long for SentencePiece to read.
    SentencePieceTrainer.train(
        sentence_iterator=(word for word, count in words for _ in range(min(count, 1 + count.bit_length()))),
        model_writer=model,
        vocab_size=max(size, 2 * characters + 100),
        hard_vocab_limit=False,
        character_coverage=1.0,
        normalization_rule_name="nmt_nfkc_cf",
        num_threads=1,
        minloglevel=2,
    )
    pieces = _shared_pieces(Pieces.from_model(model.getvalue()), [word for word, _ in words], counted)
    if len(pieces) < size:
        message = "The training text gives only %s subwords, so the vocabulary is smaller than the %s allowed"
        logger.info(message, f"{len(pieces):,}", f"{size:,}")
    vectors = np.random.default_rng(seed).standard_normal((len(pieces), width), np.float32)
    return SubwordEmbedding(pieces, Table.quantise(0.1 * unit_rows(vectors)))


def _shared_pieces(pieces: Pieces, words: list[str], counted: WordCounts) -> Pieces:
    """Drop the pieces that only one document has, since they can spell a name or a password.

    A single character stays, except in a script without spaces, where it may be a word.
    """
    texts, _, is_normal = pieces.records.read()
    (ids, lengths), used, contained = pieces.encode(words), WordCounts(), WordCounts()
    for piece, word in zip(ids.tolist(), owners(lengths).tolist(), strict=True):
        used.add([texts[piece]], counted.documents[words[word]])
    # A document that has a piece also has every part of it.
    for text, document in used.documents.items():
        contained.add([text[start:end] for start, end in combinations(range(len(text) + 1), 2)], document)
    shared = contained.shared()
    return pieces.only(
        piece
        for piece, text in enumerate(texts)
        if text in shared or not is_normal[piece] or (len(text) == 1 and not is_unspaced(text))
    )
