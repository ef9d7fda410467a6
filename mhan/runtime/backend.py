"""Run classifiers on raw text, within a bounded cache of what each word contributes."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from mhan.data.document import Document
from mhan.decision.scores import Scores
from mhan.kernels.ragged import Flags, Floats, Ints, budgeted
from mhan.model import Classifier, ModelSpec, Reading, Route
from mhan.model.weights import NetworkWeights
from mhan.runtime.folded import FoldedReader, can_fold
from mhan.runtime.locks import numbered_lock
from mhan.runtime.mean_embeddings import mean_embeddings
from mhan.scorers.base import Result
from mhan.system.devices import Device
from mhan.text.sentences import alike_in_sentences
from mhan.text.word_cache import Segmented, WordCache

if TYPE_CHECKING:
    from mhan.augmented.network import AugmentedMHAN
    from mhan.runtime.passages import PassageBackend
    from mhan.scorers.transformer.cache import KnownStates

# These limits on the word caches hold for all languages and threads together.
CACHE_WORDS = 1_000_000
CACHE_BYTES = 128 * 2**20
# A stream's batch ends just past its own limit, and should not be cut again.
_BATCH_CHARACTERS, _BATCH_DOCUMENTS = 1_250_000, 1024


class Reader(Protocol):
    """Runs the network up to its heads."""

    def __call__(self, segmented: Segmented) -> tuple[Floats, Flags]:
        """Give document vectors (documents, width), and flag the documents that have a token."""


class Scored(NamedTuple):
    """The `scores` of some documents, by label set. `readable` (documents,) flags those that have a token.

    `means` (documents, width) are their mean embeddings, and have no columns unless they were asked for.
    """

    scores: dict[str, Scores]
    readable: Flags
    means: Floats


class Backend:
    """Scores text with a model's network and any classifiers. Its caches never change an answer.

    With `fold`, a dense network runs on cached word states without torch.
    """

    def __init__(
        self, spec: ModelSpec, weights: NetworkWeights, device: Device | None = None, *, fold: bool = True
    ) -> None:
        self.spec, self._weights, self._device = spec, weights, device
        self._fold = fold and can_fold(spec.config.model)
        self._readers: dict[Reading, Reader] = {}
        # Each thread's lock number has a word cache for each language.
        self._caches: dict[tuple[int, str], WordCache] = {}

    def score(
        self,
        lang: str,
        documents: Sequence[Document],
        classifiers: Mapping[str, Classifier],
        *,
        residuals: bool = True,
        means: bool = False,
    ) -> Scored:
        """Score documents with a classifier for each label set. A document is encoded once for all of
        them."""
        readings = {name: self.spec.reading(Route(lang, name), residuals=residuals) for name in classifiers}
        sizes, parts = (len(document.text) for document in documents), []
        for part in list(budgeted(sizes, _BATCH_CHARACTERS, _BATCH_DOCUMENTS)) or [slice(0)]:
            with self.batch(lang, documents[part], next(iter(readings.values()))) as batch:
                scores = {
                    name: each.score(replace(batch, reading=readings[name]))
                    for name, each in classifiers.items()
                }
                found = batch.vectors("mean") if means else np.zeros((len(batch.documents), 0), np.float32)
                parts.append(Scored(scores, batch.encoded()[1], found))
        if len(parts) == 1:
            return parts[0]
        by_part, readable, all_means = zip(*parts, strict=True)
        joined = {name: Scores.join([part[name] for part in by_part]) for name in classifiers}
        return Scored(joined, np.concatenate(readable), np.concatenate(all_means))

    @contextmanager
    def batch(self, lang: str, documents: Sequence[Document], reading: Reading) -> Iterator["TextBatch"]:
        """Split documents into words for the scorers. The batch is valid only inside the `with` block."""
        # torch uses several cores itself, so its callers all take turns on the first lock.
        with numbered_lock(first=not self._fold) as number:
            taken: dict[tuple[int, str], WordCache] = {}

            def cache(name: str) -> WordCache:
                # A cache is taken out while in use, so that one left half filled by an interruption is
                # dropped.
                if (key := (number, name)) not in taken:
                    taken[key] = found if (found := self._caches.pop(key, None)) else WordCache(name)
                return taken[key]

            owner = lang if lang in self.spec.languages else alike_in_sentences(lang)
            yield TextBatch(self, reading, documents, cache(owner).segment(documents), lambda: cache(""))
            self._caches.update(taken)
            self._trim()

    def reader(self, reading: Reading) -> Reader:
        if reading not in self._readers:
            if self._fold:
                self._readers[reading] = FoldedReader(self.spec, self._weights, reading)
            else:
                from mhan.runtime.torch_reader import TorchReader

                self._readers[reading] = TorchReader(self._network, reading)
        return self._readers[reading]

    @cached_property
    def passages(self) -> "PassageBackend":
        from mhan.runtime.passages import PassageBackend

        return PassageBackend(self.spec, self._weights, self._device)

    @cached_property
    def _network(self) -> "AugmentedMHAN":
        from mhan.runtime.torch_reader import load_network

        return load_network(self.spec, self._weights, self._device)

    def _trim(self) -> None:
        for size_of, most in ((attrgetter("size"), CACHE_WORDS), (attrgetter("nbytes"), CACHE_BYTES)):
            sizes = {key: size_of(cache) for key, cache in self._caches.copy().items()}
            while sum(sizes.values()) > most:
                size = sizes.pop(largest := max(sizes, key=sizes.__getitem__))
                full = self._caches.pop(largest, None)
                # The tokens' states stay if they are the lesser part, since the next words will need them.
                if full and 2 * size_of(emptied := full.emptied()) < size:
                    sizes[largest] = size_of(self._caches.setdefault(largest, emptied))


@dataclass(frozen=True)
class TextBatch:
    """The `Batch` that scorers are given in prediction. Copies with another `reading` share its results.

    The transformer reads `most_passages` of each document, or all. Abridged copies share the `states` of the
    passages that it has read, so several label sets cost no more than one.
    """

    backend: Backend
    reading: Reading
    documents: Sequence[Document]
    segmented: Segmented
    spare_cache: Callable[[], WordCache]
    results: dict[Hashable, Any] = field(default_factory=dict)
    most_passages: int | None = None
    states: "KnownStates" = field(default_factory=dict)

    def vectors(self, source: str) -> Floats:
        if source == "network":
            return self.encoded()[0]
        if source == "mean":
            embedding = self.backend.spec.embeddings[self.reading.embedding].embedding
            return self.once(source, lambda: mean_embeddings(embedding, self.segmented))
        passages, lang = self.backend.passages, self.reading.lang
        states = self.once(
            "passages", lambda: passages.states(self.documents, self.reading, self.most_passages, self.states)
        )
        return self.once(("passages", lang), lambda: passages.vectors(states, lang))[source]

    def encoded(self) -> tuple[Floats, Flags]:
        return self.once(self.reading, lambda: self.backend.reader(self.reading)(self.segmented))

    def segment(self, rows: Ints) -> Segmented:
        return self.spare_cache().segment([self.documents[row] for row in rows.tolist()])

    def abridged(self, rows: Ints, passages: int) -> "TextBatch":
        documents = [self.documents[row] for row in rows.tolist()]
        segmented = self.segmented.cache.segment(documents)
        return replace(self, documents=documents, segmented=segmented, results={}, most_passages=passages)

    def once(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        if key not in self.results:
            self.results[key] = compute()
        return self.results[key]
