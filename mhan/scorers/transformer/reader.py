"""Texts to their passages' states, on whichever device there is."""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mhan.config.schema import TransformerSettings
from mhan.embeddings.embedding import unit_rows
from mhan.kernels.ragged import Floats, Ints, budgeted, segment_sum
from mhan.scorers.transformer.cache import cached
from mhan.scorers.transformer.passages import Cutter
from mhan.scorers.transformer.pretrained import Transformer
from mhan.scorers.transformer.quantised import QuantisedEncoder
from mhan.system.cores import usable_cores
from mhan.system.devices import Device, naming_full_gpu

_TOKENS_AT_ONCE = 100_000


class PassageStates(NamedTuple):
    """states (passages, width), each of length 1; tokens in each passage (passages,); passages in each
    document (documents,)."""

    states: Floats
    sizes: Ints
    counts: Ints

    def means(self) -> Floats:
        """The direction of each document's mean state, (documents, width)."""
        return unit_rows(segment_sum(self.states, self.counts))


class PassageReader:
    """Reads texts on `device`. A CPU works on all usable cores, or on as many as OMP_NUM_THREADS says."""

    def __init__(self, transformer: Transformer, settings: TransformerSettings, device: Device) -> None:
        self.cut = Cutter(transformer, settings.max_passages)
        self._transformer, self._device = transformer, device.name
        self._threads = int(os.environ.get("OMP_NUM_THREADS", "").partition(",")[0] or usable_cores())
        self._quantised = settings.quantise and device.name == "cpu"

    @naming_full_gpu()
    def __call__(self, texts: Iterable[str]) -> PassageStates:
        documents = [self.cut(text) for text in texts]
        passages = [passage.ids for own in documents for passage in own]
        name = f"{self._transformer.digest}-{8 if self._quantised else 32}"
        # Cached or not, states are rounded alike.
        states = cached(name, passages, lambda missing: self._encode(missing).astype(np.float16))
        return PassageStates(
            np.array(states, np.float32).reshape(-1, self._transformer.width),
            np.array([len(own) for own in passages], np.intp),
            np.array([len(own) for own in documents], np.intp),
        )

    @cached_property
    def _encode(self) -> Callable[[Sequence[Ints]], Floats]:
        if self._quantised:
            quantised = QuantisedEncoder(self._transformer)

            def on_threads(passages: Sequence[Ints]) -> Floats:
                with ThreadPoolExecutor(self._threads) as pool:
                    return np.array(list(pool.map(quantised, passages)))

            return on_threads

        import torch

        from mhan.scorers.transformer.module import PassageEncoder

        encoder = PassageEncoder(self._transformer).to(self._device)

        @torch.inference_mode()
        def in_torch(passages: Sequence[Ints]) -> Floats:
            states = []
            for part in budgeted(map(len, passages), _TOKENS_AT_ONCE, len(passages)):
                inputs = self._transformer.table[np.concatenate(passages[part])], [*map(len, passages[part])]
                states.append(encoder(*(torch.tensor(own, device=self._device) for own in inputs)))
            return torch.cat(states).numpy(force=True)

        return in_torch
