"""Cut texts into passages, and encode each passage as one vector, which is called its state."""

import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from mhan.config.schema import TransformerSettings
from mhan.embeddings.embedding import unit_rows
from mhan.kernels.ragged import Floats, Ints, budgeted, segment_sum
from mhan.scorers.transformer.cache import KnownStates, cached
from mhan.scorers.transformer.module import PassageEncoder
from mhan.scorers.transformer.passages import Cutter, Passage
from mhan.scorers.transformer.pretrained import Transformer
from mhan.scorers.transformer.quantised import QuantisedEncoder, quantised_encoder
from mhan.system.cores import usable_cores
from mhan.system.devices import Device, naming_full_gpu

_TOKENS_AT_ONCE = 100_000


class PassageStates(NamedTuple):
    """`states` (passages, width) each have length 1. `sizes` (passages,) counts each passage's tokens, and
    `counts` (documents,) each document's passages."""

    states: Floats
    sizes: Ints
    counts: Ints

    def means(self) -> Floats:
        """The direction of each document's mean state, (documents, width)."""
        return unit_rows(segment_sum(self.states, self.counts))


class PassageReader:
    """Reads texts on `device`. A CPU works on all usable cores, or on as many as OMP_NUM_THREADS says."""

    def __init__(self, transformer: Transformer, settings: TransformerSettings, device: Device) -> None:
        self.cut = Cutter(transformer, settings)
        self._transformer, self._device = transformer, device.name
        self._threads = int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or usable_cores())
        self._may_quantise = settings.quantise and device.name == "cpu"

    def __call__(self, texts: Iterable[str]) -> PassageStates:
        return self.states([self.cut(text) for text in texts])

    @naming_full_gpu()
    def states(
        self, documents: Sequence[Sequence[Passage]], known: KnownStates | None = None
    ) -> PassageStates:
        """Encode each document's passages, apart from any that are `known` from an earlier call."""
        passages = [passage.ids for document in documents for passage in document]
        name = f"{self._transformer.digest}-{8 if self._quantised else 32}"
        # The cache holds 16 bits. New states are rounded too, so that no result depends on it.
        states = cached(name, passages, lambda missing: self._encode(missing).astype(np.float16), known)
        return PassageStates(
            np.array(states, np.float32).reshape(-1, self._transformer.width),
            np.array([len(ids) for ids in passages], np.intp),
            np.array([len(document) for document in documents], np.intp),
        )

    @cached_property
    def _quantised(self) -> QuantisedEncoder | None:
        return quantised_encoder(self._transformer) if self._may_quantise else None

    @cached_property
    def _in_torch(self) -> PassageEncoder:
        return PassageEncoder(self._transformer).to(self._device)

    def _encode(self, passages: Sequence[Ints]) -> Floats:
        if self._quantised:
            with ThreadPoolExecutor(self._threads) as pool:
                return np.array(list(pool.map(self._quantised, passages)))
        encoder, states = self._in_torch, []
        with torch.inference_mode():
            for part in budgeted(map(len, passages), _TOKENS_AT_ONCE, len(passages)):
                inputs = self._transformer.table[np.concatenate(passages[part])], [*map(len, passages[part])]
                states.append(encoder(*(torch.tensor(values, device=self._device) for values in inputs)))
            return torch.cat(states).numpy(force=True)
