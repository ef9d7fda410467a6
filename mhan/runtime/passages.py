"""Documents to vectors through the transformer and the layers above it."""

from collections.abc import Sequence

import numpy as np
import torch

from mhan.augmented.batch import BatchMaker
from mhan.augmented.passages import PassageNetwork
from mhan.data.document import Document
from mhan.decision.calibration import Member
from mhan.embeddings.tokenised import Tokenised
from mhan.kernels.ragged import Floats
from mhan.model import ModelSpec
from mhan.scorers.transformer.reader import PassageReader, PassageStates
from mhan.system.devices import Device
from mhan.weights import PassageWeights


def passage_reader(spec: ModelSpec, device: Device | None = None) -> PassageReader:
    assert spec.transformer and spec.config.model.transformer
    return PassageReader(spec.transformer, spec.config.model.transformer, device or Device())


class PassageBackend:
    def __init__(self, spec: ModelSpec, weights: PassageWeights, device: Device | None = None) -> None:
        self._read = passage_reader(spec, device)
        self._network = PassageNetwork.from_weights(spec, weights)

    def states(self, documents: Sequence[Document]) -> PassageStates:
        return self._read(own.full_text for own in documents)

    @torch.inference_mode()
    def vectors(self, read: PassageStates, lang: str) -> dict[str, Floats]:
        """Each member's, (documents, width). The network's come through the layers of `lang`."""
        vectors = np.zeros((0, self._network.output_size), np.float32)
        if len(read.counts):
            passages = Tokenised(np.arange(len(read.states)), np.ones(len(read.states), int), read.counts)
            batch = BatchMaker(lang, (), read.states.__getitem__, None)(passages, merge=False)
            vectors = self._network(batch).documents.numpy()
        return {Member.TRANSFORMER.value: vectors, Member.PROBE.value: read.means()}
