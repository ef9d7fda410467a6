"""A SentencePiece model, as arrays."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sentencepiece import SentencePieceProcessor

from mhan.embeddings.piece_records import PieceRecords
from mhan.embeddings.unigram import Unigram
from mhan.errors import MhanError
from mhan.kernels.ragged import Ints
from mhan.system.arrays import Arrays


class Pieces:
    """`arrays` has `model`, which is SentencePiece's file, and the `edges` of its records."""

    def __init__(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self.arrays: Arrays = dict(arrays)
        self.records = PieceRecords(arrays["model"], arrays["edges"])
        self._unigram = Unigram(self.records)

    def __reduce__(self) -> tuple[type[Self], tuple[Arrays]]:
        return type(self), (self.arrays,)

    @classmethod
    def from_model(cls, model: bytes) -> Self:
        return cls({"model": np.frombuffer(model, np.uint8), "edges": PieceRecords.find_edges(model)})

    def __len__(self) -> int:
        return len(self.records)

    def encode(self, words: Sequence[str]) -> tuple[Ints, Ints]:
        """The ids of all words' pieces, (tokens,), and how many each word has, (words,)."""
        return self._unigram.encode(words)

    def only(self, ids: Iterable[int]) -> Self:
        """The model with these pieces alone, numbered anew."""
        model, edges = self.arrays["model"], self.arrays["edges"]
        kept = [model[edges[piece] : edges[piece + 1]].tobytes() for piece in ids]
        return self.from_model(b"".join([*kept, self.records.settings]))

    @cached_property
    def processor(self) -> SentencePieceProcessor:
        """The library's tokenizer, which is slow to load."""
        try:
            return SentencePieceProcessor(model_proto=self.arrays["model"].tobytes())
        except (RuntimeError, ValueError):
            raise MhanError("the model's tokenizer is damaged; copy or download the model again") from None
