"""Cut a text into passages: runs of whole sentences that the transformer reads at once."""

from typing import NamedTuple

import numpy as np
import regex

from mhan.config.schema import TransformerSettings
from mhan.data.document import Document
from mhan.errors import MhanError, import_extra
from mhan.kernels.ragged import Ints
from mhan.scorers.transformer.centring import TRIAL_TEXTS
from mhan.scorers.transformer.pretrained import Transformer

PASSAGE_TOKENS = 256
# The last passage may be this much longer, so that no scrap of a text stands alone.
_STRETCH = 1.25
LONGEST_PASSAGE = int(_STRETCH * PASSAGE_TOKENS)
# Some encoders, such as RoBERTa, reserve this many of their positions for padding.
_RESERVED_POSITIONS = 2
_SENTENCE_END = regex.compile(r"\p{Sentence_Terminal}[^\w\s]*\s|[。！？\n]")


class Passage(NamedTuple):
    """`ids` (tokens,) include the special tokens and the prefix. `spans` (tokens, 2) are offsets in the text,
    and are empty for those."""

    ids: Ints
    spans: Ints


class Cutter:
    """Cuts texts for one encoder. The `settings` say which passages of a document are read."""

    def __init__(self, transformer: Transformer, settings: TransformerSettings | None = None) -> None:
        self._tokenizer = import_extra("tokenizers", "transformer").Tokenizer.from_str(transformer.tokenizer)
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        # A text that holds `<s>` means those three characters.
        self._tokenizer.encode_special_tokens = True
        # An encoder without a limit has no such key, or -1.
        positions = max((transformer.config.get("max_position_embeddings") or 0) - _RESERVED_POSITIONS, 0)
        longest = min(limit for limit in (LONGEST_PASSAGE, positions, transformer.max_tokens) if limit)
        self._size, self._prefix = int(longest / _STRETCH), transformer.prefix
        self._settings = settings or TransformerSettings()
        if self._prefix and (taken := self.prefix_tokens()) > self._size // 2:
            raise MhanError(
                f"model.transformer.prefix takes {taken} of a passage's {self._size} tokens; shorten it"
            )

    def document(self, document: Document) -> list[Passage]:
        """Give the passages that are read of a document. Their spans are offsets in its `full_text`."""
        passages = self(document.full_text)[: self._settings.max_passages]
        # A title names the subject, and is a small part of the first passage.
        if self._settings.title_passage and document.title.strip() and document.text.strip():
            return [self(document.title)[0], *passages]
        return passages

    def __call__(self, text: str) -> list[Passage]:
        """Cut a text into passages. Even an empty text has one."""
        encoding = self._tokenizer.encode(self._prefix + text)
        ids, spans = np.array(encoding.ids, np.int32), np.array(encoding.offsets, np.int32).reshape(-1, 2)
        in_prefix = (spans[:, 1] <= len(self._prefix)) & bool(self._prefix)
        inner = np.flatnonzero(np.logical_not(encoding.special_tokens_mask) & ~in_prefix)
        if not len(inner):
            return [Passage(ids if len(ids) else np.zeros(1, np.int32), np.zeros((max(len(ids), 1), 2), int))]
        spans = np.maximum(spans - len(self._prefix), 0)
        before, after = np.arange(inner[0]), np.arange(inner[-1] + 1, len(ids))
        room = max(self._size - len(before) - len(after), 1)
        parts = np.split(inner, self._cuts(text, spans[inner], room))
        places = (np.concatenate([before, part, after]) for part in parts)
        return [Passage(ids[chosen], spans[chosen]) for chosen in places]

    def prefix_tokens(self) -> int:
        """The prefix's length with any special tokens before it, as sentence-transformers counts it."""
        is_special = self._tokenizer.encode(self._prefix).special_tokens_mask
        return len(is_special) - sum(is_special[-1:])

    def trial_passages(self) -> list[Ints]:
        """Give the ids of a few ordinary passages, on which to compare two ways of running the encoder."""
        return [self(text)[0].ids for text in TRIAL_TEXTS]

    def _cuts(self, text: str, spans: Ints, size: int) -> list[int]:
        """Choose where passages start: after the last sentence end in a passage's second half, if any."""
        ends = np.searchsorted(spans[:, 1], [match.end() for match in _SENTENCE_END.finditer(text)], "right")
        cuts = [0]
        while len(spans) - cuts[-1] > _STRETCH * size:
            first, end = np.searchsorted(ends, [cuts[-1] + size // 2, cuts[-1] + size], "right")
            cuts.append(int(ends[end - 1]) if end > first else cuts[-1] + size)
        return cuts[1:]
