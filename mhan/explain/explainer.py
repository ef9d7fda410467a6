"""Why a model decided as it did: its attention, and each word's evidence for each label."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np

from mhan.augmented.conversion import from_weights
from mhan.augmented.network import AugmentedMHAN
from mhan.data.batching import batches
from mhan.data.document import Document
from mhan.explain.evidence import word_evidence
from mhan.explain.offsets import in_written_text
from mhan.explain.passages import PassageTrace, PassageTracer
from mhan.explain.tracing import Trace
from mhan.model import Route
from mhan.runtime.predictor import TOP_K, Predictor
from mhan.runtime.results import Evidence, Explanation, Prediction


class Explainer:
    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor

    def explain(
        self,
        documents: Iterable[Document],
        label_set: str | None = None,
        top_k: int = TOP_K,
        threshold: float | None = None,
        labels: Sequence[str] = (),
        *,
        every_score: bool = False,
        auto: bool = False,
    ) -> Iterator[Explanation]:
        """Evidence is for the predicted labels, or the best one if there is none, and for `labels`; with
        `every_score`, also for each label that has a score."""
        self._predictor.router.check_labels(list(labels))
        for batch in batches(documents):
            predictions = self._predictor.predict(batch, label_set, top_k, threshold, auto)
            for document, prediction in zip(batch, predictions, strict=True):
                explanation = self._explain(document.without_addresses(), prediction, labels, every_score)
                yield in_written_text(explanation, document)

    def _explain(
        self, document: Document, prediction: Prediction, labels: Sequence[str], every_score: bool
    ) -> Explanation:
        text = document.full_text
        if prediction.lang is None or prediction.label_set is None:
            return Explanation(**vars(prediction), text=text, sentences=[], evidence={})
        spec, evidence, traces = self._predictor.model.spec, {}, {}
        answers = prediction.label_sets or {
            prediction.label_set: {"labels": prediction.labels, "scores": prediction.scores}
        }
        shown: set[str] = set()
        for name, answer in answers.items():
            route, label_set = Route(prediction.lang, name), spec.label_sets[name]
            asked = map(label_set.vocabulary.resolve, labels) if label_set.vocabulary else labels
            wanted = [
                *(answer["labels"] or list(answer["scores"])[:1]),
                *asked,
                *(answer["scores"] if every_score else ()),
            ]
            columns = {label: label_set.columns[label] for label in wanted if label in label_set.columns}
            if (reading := spec.reading(route)) not in traces:
                passages = PassageTrace(self._tracer, reading.lang, text) if self._tracer else None
                traces[reading] = Trace(self._network, route, document), passages
            trace, passages = traces[reading]
            scores, spans = (
                word_evidence(
                    self._predictor.model, route, trace, np.array(list(columns.values())), passages
                ),
                trace.spans.tolist(),
            )
            for label, own in zip(columns, scores.T, strict=True):
                evidence[f"{name}: {label}" if label in shown else label] = [
                    Evidence._make([*spans[word], round(float(own[word]), 6)])
                    for word in np.argsort(-own, kind="stable")
                ]
            shown.update(answer["scores"], columns)
        sentences = next(iter(traces.values()))[0].sentences()
        return Explanation(**vars(prediction), text=text, sentences=sentences, evidence=evidence)

    @cached_property
    def _network(self) -> AugmentedMHAN:
        """On the CPU, which is as quick as a GPU for one document, and has gradients for every layer."""
        return from_weights(self._predictor.model.spec, self._predictor.model.network)

    @cached_property
    def _tracer(self) -> PassageTracer | None:
        model = self._predictor.model
        return model.network.passages and PassageTracer(model.spec, model.network.passages)
