"""Turn documents into vectors through the transformer and the layers above it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import numpy as np
import torch

from mhan.augmented.batch import BatchMaker
from mhan.augmented.conversion import from_weights
from mhan.augmented.network import AugmentedMHAN
from mhan.augmented.passages import PassageNetwork
from mhan.data.document import Document
from mhan.embeddings.tokenised import Tokenised, read_tokens
from mhan.errors import MhanError
from mhan.kernels.ragged import Floats
from mhan.model import ModelSpec, Reading
from mhan.model.weights import NetworkWeights
from mhan.scorers.transformer.cache import KnownStates
from mhan.scorers.transformer.passages import Passage
from mhan.scorers.transformer.reader import PassageReader, PassageStates
from mhan.system.devices import Device
from mhan.text.word_cache import WordCache
from mhan.text.words import word_spans


def passage_reader(spec: ModelSpec, device: Device | None = None) -> PassageReader:
    assert spec.transformer and spec.config.model.transformer
    return PassageReader(spec.transformer, spec.config.model.transformer, device or Device())


@torch.inference_mode()
def most_attended(
    passages: list[Passage], count: int | None, network: AugmentedMHAN, reading: Reading, document: Document
) -> list[Passage]:
    """Keep the `count` passages of a document whose words get most of the fast network's attention, in their
    order. The network reads this document alone, so the choice cannot depend on a batch."""
    if count is None or len(passages) <= count:
        return passages
    embedding = network.spec.embeddings[reading.embedding].embedding
    read = read_tokens(WordCache(reading.lang).segment([document]), embedding, network.settings)
    if not len(read.documents.ids):
        return passages[:count]
    output = network(
        BatchMaker(reading.lang, (), read.vectors, network.residual_tokens(reading))(read.documents)
    )
    weights = output.word_weights.numpy() * output.sentence_weights.numpy().repeat(
        read.documents.sentence_lengths
    )
    middles = np.array(list(word_spans(document.full_text))).sum(axis=1) // 2
    ends = [passage.spans.max() for passage in passages]
    # Words past the last passage, which `max_passages` may leave, fall into one more bin.
    shares = np.bincount(np.searchsorted(ends, middles).repeat(read.counts)[read.kept], weights, len(ends))
    return [passages[number] for number in np.sort(np.argsort(-shares[: len(ends)], kind="stable")[:count])]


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
    def __init__(self, spec: ModelSpec, weights: NetworkWeights, device: Device | None = None) -> None:
        assert weights.passages
        self._reader = passage_reader(spec, device)
        self._network = PassageNetwork.from_weights(spec, weights.passages)
        self._spec, self._weights = spec, weights

    @_naming_damage()
    def states(
        self, documents: Sequence[Document], reading: Reading, count: int | None, known: KnownStates
    ) -> PassageStates:
        """Encode the `count` most attended passages of each document, or all if that is None."""
        chosen = [self._reader.cut.document(document) for document in documents]
        if count is not None:
            chosen = [
                most_attended(passages, count, self._fast_network, reading, document)
                for passages, document in zip(chosen, documents, strict=True)
            ]
        return self._reader.states(chosen, known)

    @torch.inference_mode()
    def vectors(self, read: PassageStates, lang: str) -> dict[str, Floats]:
        """Document vectors (documents, width) by source. The network's come through the layers of `lang`."""
        vectors = np.zeros((0, self._network.output_size), np.float32)
        if len(read.counts):
            passages = Tokenised(np.arange(len(read.states)), np.ones(len(read.states), int), read.counts)
            batch = BatchMaker(lang, (), read.states.__getitem__, None)(passages, merge=False)
            vectors = self._network(batch).documents.numpy()
        return {"transformer": vectors, "probe": read.means()}

    @cached_property
    def _fast_network(self) -> AugmentedMHAN:
        return from_weights(self._spec, self._weights)
