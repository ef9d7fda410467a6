"""Embeddings whose tokens are SentencePiece's subwords: pretrained, or learnt from a corpus."""

import io
import logging
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from mhan.embeddings.embedding import Embedding, Table, Tokens, unit_rows
from mhan.embeddings.piece_trie import UNKNOWN
from mhan.embeddings.pieces import Pieces
from mhan.kernels.ragged import segment_count
from mhan.system.arrays import Arrays
from mhan.text.words import split_words

# SentencePiece's training time grows with the distinct words; the rarest add no pieces.
_TRAINING_WORDS = 300_000

logger = logging.getLogger(__name__)


class SubwordEmbedding(Embedding):
    kind = "subwords"

    def __init__(self, pieces: Pieces, table: Table) -> None:
        self.pieces = pieces
        self.table = table

    def encode(self, words: Sequence[str]) -> Tokens:
        return Tokens(*self.pieces.encode(words))

    def spans(self, word: str) -> list[tuple[int, int]]:
        return self.pieces.whole.encode(word, return_type="offset_mapping")["offsets"]

    def known(self, tokens: Tokens) -> float:
        unknown = segment_count(tokens.ids == UNKNOWN, tokens.counts)
        return float(np.mean(unknown == 0)) if len(unknown) else 0.0

    def vocabulary(self) -> list[str]:
        pieces = self.pieces.whole.id_to_piece(list(range(len(self.pieces))))
        return [piece[1:] for piece in pieces if piece.startswith("▁") and len(piece) > 1]

    def arrays(self) -> Arrays:
        return {**self.pieces.arrays, "codes": self.table.codes, "scales": self.table.scales}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        return cls(Pieces(arrays), Table(arrays["codes"], arrays["scales"]))


def learn_subwords(texts: Iterable[str], *, size: int, width: int, seed: int) -> SubwordEmbedding:
    """A vocabulary of at most about `size` pieces, with random vectors for training to start from."""
    from sentencepiece import SentencePieceTrainer

    counts: Counter[str] = Counter()
    for text in texts:
        counts.update(split_words(text))
        if len(counts) > 4 * _TRAINING_WORDS:
            counts = Counter(dict(counts.most_common(2 * _TRAINING_WORDS)))
    words = counts.most_common(_TRAINING_WORDS)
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
    pieces = Pieces.from_model(model.getvalue())
    if len(pieces) < size:
        message = "The training text gives only %s subwords, so the vocabulary is smaller than the %s allowed"
        logger.info(message, f"{len(pieces):,}", f"{size:,}")
    vectors = np.random.default_rng(seed).standard_normal((len(pieces), width), np.float32)
    return SubwordEmbedding(pieces, Table.quantise(0.1 * unit_rows(vectors)))
