"""A SentencePiece model, as arrays."""

import zlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sentencepiece import SentencePieceProcessor

from mhan.embeddings.unigram import Unigram
from mhan.kernels.ragged import Ints
from mhan.system.arrays import Arrays

_ARRAYS = ("model", "edges", "hashes", "order")


class Pieces:
    """`model` is SentencePiece's own file. `edges` (pieces + 1,) are where its records start.

    `hashes` (pieces,) are the sorted CRC-32s of the pieces, and `order` their ids. Earlier releases, which
    share the cached table, look pieces up by them.
    """

    def __init__(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self.arrays: Arrays = {name: arrays[name] for name in _ARRAYS}

    def __reduce__(self) -> tuple[type[Self], tuple[Arrays]]:
        return type(self), (self.arrays,)

    @classmethod
    def from_model(cls, model: bytes) -> Self:
        whole = SentencePieceProcessor(model_proto=model)
        hashes = _hashes(whole.id_to_piece(list(range(len(whole)))))
        # Each record is a tag byte, a length that fits one byte, and the piece.
        edges = [0]
        for _ in hashes:
            edges.append(edges[-1] + 2 + model[edges[-1] + 1])
        order = np.argsort(hashes, kind="stable").astype(np.int32)
        arrays = np.frombuffer(model, np.uint8), np.array(edges, np.int32), hashes[order], order
        return cls(dict(zip(_ARRAYS, arrays, strict=True)))

    def __len__(self) -> int:
        return len(self.arrays["order"])

    @cached_property
    def whole(self) -> SentencePieceProcessor:
        return SentencePieceProcessor(model_proto=self.arrays["model"].tobytes())

    def encode(self, words: Sequence[str]) -> tuple[Ints, Ints]:
        """ids (tokens,), and how many each word has (words,)."""
        return self._unigram.encode(words)

    @cached_property
    def _unigram(self) -> Unigram:
        return Unigram(self.arrays["model"], self.arrays["edges"])


def _hashes(pieces: list[str]) -> NDArray[np.uint32]:
    return np.fromiter(map(zlib.crc32, map(str.encode, pieces)), np.uint32, len(pieces))
