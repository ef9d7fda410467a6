"""Raw text to the members' scores, within a bounded cache of what each word contributes."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from mhan.data.document import Document
from mhan.decision.calibration import Member, Scores
from mhan.kernels.ragged import Flags, Floats, Ints, budgeted
from mhan.model import ModelSpec, Reading, Route, Term
from mhan.runtime.folded import FoldedReader, can_fold
from mhan.runtime.gists import gists_of
from mhan.runtime.members import Encoded, member_scores
from mhan.runtime.seats import seat
from mhan.scorers.linear.term import LexicalTerm
from mhan.text.sentences import alike_in_sentences
from mhan.text.word_cache import Segmented, WordCache
from mhan.weights import NetworkWeights

if TYPE_CHECKING:
    from mhan.augmented.network import AugmentedMHAN
    from mhan.runtime.passages import PassageBackend

# For all languages and threads together.
CACHE_WORDS = 1_000_000
CACHE_BYTES = 128 * 2**20
# A stream's batch ends just past its own limit, and should not be cut again.
_BATCH_CHARACTERS, _BATCH_DOCUMENTS = 1_250_000, 1024
_SHORT_TEXTS = "short texts"


class Reader(Protocol):
    """The network up to its classifiers."""

    def __call__(self, segmented: Segmented) -> tuple[Floats, Flags]:
        """Document vectors (documents, width), and which documents have a token."""


class Scored(NamedTuple):
    """`scores` are by label set. `readable` (documents,) flags those that have a token, and
    `characters` counts those of their words. `gists` (documents, width) are there if they were asked for."""

    scores: dict[str, Scores]
    readable: Flags
    characters: Ints
    gists: Floats | None = None


class Backend:
    """Its answers depend on no earlier call. Without `fold`, even a dense network runs in torch."""

    def __init__(self, spec: ModelSpec, weights: NetworkWeights, *, fold: bool = True) -> None:
        self._spec, self._weights = spec, weights
        self._fold = fold and can_fold(spec.config.model)
        self._readers: dict[Reading, Reader] = {}
        # By seat and language.
        self._caches: dict[tuple[int, str], WordCache] = {}

    def logits(
        self,
        lang: str,
        documents: Sequence[Document],
        terms: Mapping[str, Term | None],
        *,
        residuals: bool = True,
        gists: bool = False,
    ) -> Scored:
        """`terms` names the label sets, each with its lexical term. A document is encoded once for all."""
        sizes = (len(document.text) for document in documents)
        slices = list(budgeted(sizes, _BATCH_CHARACTERS, _BATCH_DOCUMENTS)) or [slice(0)]
        parts = [self._take_turn(lang, documents[part], terms, residuals, gists) for part in slices]
        if len(parts) == 1:
            return parts[0]
        scores = {name: Scores.join([part.scores[name] for part in parts]) for name in terms}
        found = np.concatenate([part.gists for part in parts if part.gists is not None]) if gists else None
        readable = np.concatenate([part.readable for part in parts])
        return Scored(scores, readable, np.concatenate([part.characters for part in parts]), found)

    def _take_turn(
        self,
        lang: str,
        documents: Sequence[Document],
        terms: Mapping[str, Term | None],
        residuals: bool,
        gists: bool,
    ) -> Scored:
        owner = lang if lang in self._spec.languages else alike_in_sentences(lang)
        readings = {name: self._spec.reading(Route(lang, name), residuals=residuals) for name in terms}
        by_transformer = self._by_transformer(documents, {own.lang for own in readings.values()})
        # torch has threads of its own.
        with seat(first=not self._fold) as number:
            # Taken out while in use, since an interruption would leave it half filled.
            cache = self._caches.pop((number, owner), None) or WordCache(owner)
            segmented = cache.segment(documents)
            read = {reading: self._reader(reading)(segmented) for reading in set(readings.values())}
            scores = {}
            for name, term in terms.items():
                vectors, readable = read[readings[name]]
                own = {Member.NETWORK.value: vectors, **by_transformer[readings[name].lang]}
                networks = {
                    key: Encoded(own[key], head) for key, head in self._weights.heads_for(name).items()
                }
                scores[name] = member_scores(self._spec.label_sets[name], networks, term, segmented)
            found = gists_of(self._spec.embedding(lang), segmented) if gists else None
            self._caches[number, owner] = cache
            self._trim()
        return Scored(scores, readable, segmented.characters, found)

    def margins(self, documents: Sequence[Document], term: LexicalTerm) -> Floats:
        """(documents, labels). Short texts have a cache apart, so that their term hashes only their words."""
        with seat() as number:
            cache = self._caches.pop((number, _SHORT_TEXTS), None) or WordCache("")
            margins = term.margins(cache.segment(documents))
            self._caches[number, _SHORT_TEXTS] = cache
            self._trim()
        return margins

    def vectors(self, lang: str, documents: Sequence[Document], reading: Reading) -> dict[str, Floats]:
        """Each network's document vectors (documents, width), by the name of its member."""
        with seat(first=not self._fold):
            vectors, _ = self._reader(reading)(WordCache(lang).segment(documents))
        return {
            Member.NETWORK.value: vectors,
            **self._by_transformer(documents, {reading.lang})[reading.lang],
        }

    def _by_transformer(
        self, documents: Sequence[Document], languages: set[str]
    ) -> dict[str, dict[str, Floats]]:
        """For each of these languages' layers, the document vectors of the members on a transformer."""
        if self._passages is None:
            return {lang: {} for lang in languages}
        states = self._passages.states(documents)
        return {lang: self._passages.vectors(states, lang) for lang in languages}

    @cached_property
    def _passages(self) -> "PassageBackend | None":
        if self._weights.passages is None:
            return None
        from mhan.runtime.passages import PassageBackend

        return PassageBackend(self._spec, self._weights.passages)

    def _reader(self, reading: Reading) -> Reader:
        if reading not in self._readers:
            if self._fold:
                self._readers[reading] = FoldedReader(self._spec, self._weights, reading)
            else:
                from mhan.runtime.torch_reader import TorchReader

                self._readers[reading] = TorchReader(self._network, reading)
        return self._readers[reading]

    @cached_property
    def _network(self) -> "AugmentedMHAN":
        from mhan.runtime.torch_reader import load_network

        return load_network(self._spec, self._weights)

    def _trim(self) -> None:
        for size_of, most in ((attrgetter("size"), CACHE_WORDS), (attrgetter("nbytes"), CACHE_BYTES)):
            sizes = {key: size_of(cache) for key, cache in self._caches.copy().items()}
            while sum(sizes.values()) > most:
                del sizes[largest := max(sizes, key=sizes.__getitem__)]
                self._caches.pop(largest, None)
