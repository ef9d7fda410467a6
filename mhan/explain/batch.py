"""One document as the scorers see it when they give their evidence."""

from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from mhan.data.document import Document
from mhan.explain.passages import PassageTrace
from mhan.explain.tracing import Trace
from mhan.kernels.ragged import Floats, Ints
from mhan.scorers.base import Result
from mhan.text.word_cache import Segmented


class ExplainedBatch:
    """The `TracedBatch` of a document that went through the network. If a scorer needs the transformer,
    `trace_passages` runs it on `most_passages` of the document, or on all."""

    def __init__(
        self,
        document: Document,
        trace: Trace,
        trace_passages: Callable[[int | None], PassageTrace],
        most_passages: int | None = None,
    ) -> None:
        self.documents, self.trace = [document], trace
        self._trace_passages, self._most_passages = trace_passages, most_passages
        self.segmented, self.spans, self.places = trace.segmented, trace.spans, trace.places
        self._results: dict[Hashable, Any] = {}

    def vectors(self, source: str) -> Floats:
        if source == "mean":
            return self.trace.mean_parts()[1].sum(axis=0, keepdims=True)
        return self.trace.vector if source == "network" else self._passages.vectors[source]

    def segment(self, rows: Ints) -> Segmented:
        return self.segmented

    def abridged(self, rows: Ints, passages: int) -> "ExplainedBatch":
        arguments = self.documents[0], self.trace, self._trace_passages, passages
        return self.once(("abridged", passages), lambda: ExplainedBatch(*arguments))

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
        if directions.keys() - {"network", "mean"}:
            shares.append(self._passages.evidence(directions))
        return np.sum([self.by_word(*found) for found in shares], axis=0)

    @cached_property
    def _passages(self) -> PassageTrace:
        return self._trace_passages(self._most_passages)
