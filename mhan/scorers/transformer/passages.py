"""Cut a text into passages: runs of whole sentences that the transformer reads at once."""

from typing import NamedTuple

import numpy as np
import regex

from mhan.errors import import_extra
from mhan.kernels.ragged import Ints
from mhan.scorers.transformer.pretrained import Transformer

PASSAGE_TOKENS = 256
# The last passage may be this much longer, so that no scrap of a text stands alone.
_STRETCH = 1.25
# Some encoders keep so many of their positions for padding.
_RESERVED_POSITIONS = 2
_SENTENCE_END = regex.compile(r"\p{Sentence_Terminal}[^\w\s]*\s|[。！？\n]")


class Passage(NamedTuple):
    """`ids` (tokens,) include the special tokens. `spans` (tokens, 2) are offsets in the text, and are empty
    for those."""

    ids: Ints
    spans: Ints


class Cutter:
    """`most` is how many passages of a text are read; None is all."""

    def __init__(self, transformer: Transformer, most: int | None = None) -> None:
        self._tokenizer = import_extra("tokenizers", "transformer").Tokenizer.from_str(transformer.tokenizer)
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        # A text that holds `<s>` means those three characters.
        self._tokenizer.encode_special_tokens = True
        positions = transformer.config.get("max_position_embeddings", np.inf) - _RESERVED_POSITIONS
        self._size, self._most = int(min(PASSAGE_TOKENS, positions / _STRETCH)), most

    def __call__(self, text: str) -> list[Passage]:
        """At least one, even of an empty text."""
        encoding = self._tokenizer.encode(text)
        ids, spans = np.array(encoding.ids, np.int32), np.array(encoding.offsets, np.int32).reshape(-1, 2)
        inner = np.flatnonzero(np.logical_not(encoding.special_tokens_mask))
        if not len(inner):
            return [Passage(ids if len(ids) else np.zeros(1, np.int32), np.zeros((max(len(ids), 1), 2), int))]
        before, after = np.arange(inner[0]), np.arange(inner[-1] + 1, len(ids))
        parts = np.split(inner, self._cuts(text, spans[inner], self._size - len(before) - len(after)))
        places = (np.concatenate([before, part, after]) for part in parts[: self._most])
        return [Passage(ids[own], spans[own]) for own in places]

    def _cuts(self, text: str, spans: Ints, size: int) -> list[int]:
        """Each is at the last sentence end in a passage's second half, if that has one."""
        ends = np.searchsorted(spans[:, 1], [own.end() for own in _SENTENCE_END.finditer(text)], "right")
        cuts = [0]
        while len(spans) - cuts[-1] > _STRETCH * size:
            first, end = np.searchsorted(ends, [cuts[-1] + size // 2, cuts[-1] + size], "right")
            cuts.append(int(ends[end - 1]) if end > first else cuts[-1] + size)
        return cuts[1:]
