"""One document as the scorers see it when they give their evidence."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from mhan.data.document import Document
from mhan.explain.passages import PassageTrace
from mhan.explain.tracing import Trace
from mhan.kernels.ragged import Floats, Ints
from mhan.scorers.base import Result
from mhan.text.word_cache import Segmented


class ExplainedBatch:
    """The `TracedBatch` of a document that went through the network, and through any transformer."""

    def __init__(self, document: Document, trace: Trace, passages: PassageTrace | None) -> None:
        self.documents, self.trace, self._passages = [document], trace, passages
        self.segmented, self.spans, self.places = trace.segmented, trace.spans, trace.places
        self._results: dict[Hashable, Any] = {}

    def vectors(self, source: str) -> Floats:
        if source == "mean":
            return self.trace.mean_parts()[1].sum(axis=0, keepdims=True)
        return self._passages.vectors[source] if self._passages and source != "network" else self.trace.vector

    def segment(self, rows: Ints) -> Segmented:
        return self.segmented

    def once(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        if key not in self._results:
            self._results[key] = compute()
        return self._results[key]

    def by_word(self, places: Ints, shares: Floats) -> Floats:
        return self.trace.by_whole_word(places, shares)

    def vector_shares(self, directions: Mapping[str, Floats]) -> Floats:
        shares = []
        if "network" in directions:
            shares.append(self.trace.evidence(directions["network"]))
        if "mean" in directions:
            places, parts = self.trace.mean_parts()
            shares.append((places, parts @ directions["mean"]))
        if self._passages and directions.keys() & self._passages.vectors.keys():
            shares.append(self._passages.evidence(directions))
        return np.sum([self.by_word(*found) for found in shares], axis=0)
