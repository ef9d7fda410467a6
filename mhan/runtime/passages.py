"""Turn documents into vectors through the transformer and the layers above it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch

from mhan.augmented.batch import BatchMaker
from mhan.augmented.passages import PassageNetwork
from mhan.data.document import Document
from mhan.embeddings.tokenised import Tokenised
from mhan.errors import MhanError
from mhan.kernels.ragged import Floats
from mhan.model import ModelSpec
from mhan.model.weights import PassageWeights
from mhan.scorers.transformer.reader import PassageReader, PassageStates
from mhan.system.devices import Device


def passage_reader(spec: ModelSpec, device: Device | None = None) -> PassageReader:
    assert spec.transformer and spec.config.model.transformer
    return PassageReader(spec.transformer, spec.config.model.transformer, device or Device())


@contextmanager
def _naming_damage() -> Iterator[None]:
    """Report any error of the transformer's libraries as a damaged model. Only they can check its arrays."""
    try:
        yield
    except (MhanError, MemoryError, OSError):
        raise
    except Exception as error:
        raise MhanError(
            f"the model's transformer does not run, so it is damaged ({error}); copy it again"
        ) from error


class PassageBackend:
    @_naming_damage()
    def __init__(self, spec: ModelSpec, weights: PassageWeights, device: Device | None = None) -> None:
        self._read = passage_reader(spec, device)
        self._network = PassageNetwork.from_weights(spec, weights)

    @_naming_damage()
    def states(self, documents: Sequence[Document]) -> PassageStates:
        return self._read(document.full_text for document in documents)

    @torch.inference_mode()
    def vectors(self, read: PassageStates, lang: str) -> dict[str, Floats]:
        """Document vectors (documents, width) by source. The network's come through the layers of `lang`."""
        vectors = np.zeros((0, self._network.output_size), np.float32)
        if len(read.counts):
            passages = Tokenised(np.arange(len(read.states)), np.ones(len(read.states), int), read.counts)
            batch = BatchMaker(lang, (), read.states.__getitem__, None)(passages, merge=False)
            vectors = self._network(batch).documents.numpy()
        return {"transformer": vectors, "probe": read.means()}
