"""Why a model decided as it did: its attention, and each word's evidence for each label."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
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

LabelsOf = Callable[[Document, Route], Sequence[str]]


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
        labels_of: LabelsOf | None = None,
    ) -> Iterator[Explanation]:
        """Give evidence for the predicted labels, or for the best one if there is none, and for `labels`.

        `every_score` adds each label that has a score, and `labels_of` adds labels for each document.
        """
        self._predictor.router.check_labels(list(labels))

        def asked(document: Document, route: Route) -> list[str]:
            return [*labels, *(labels_of(document, route) if labels_of else ())]

        for batch in batches(documents):
            predictions = self._predictor.predict(batch, label_set, top_k, threshold, auto)
            for document, prediction in zip(batch, predictions, strict=True):
                explanation = self._explain(document.without_addresses(), prediction, asked, every_score)
                yield in_written_text(explanation, document)

    def _explain(
        self, document: Document, prediction: Prediction, labels_of: LabelsOf, every_score: bool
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
            asked = labels_of(document, route)
            wanted = [
                *(answer["labels"] or list(answer["scores"])[:1]),
                *(map(label_set.vocabulary.resolve, asked) if label_set.vocabulary else asked),
                *(answer["scores"] if every_score else ()),
            ]
            columns = {label: label_set.columns[label] for label in wanted if label in label_set.columns}
            if unscored := [label for label in columns if label not in answer["scores"]]:
                # These are the prediction's dictionaries, so the explanation gets what is added here.
                answer["scores"] |= self._probabilities(document, route, unscored)
                if prediction.names is not None:
                    prediction.names.update(label_set.names(unscored, route.lang) | prediction.names)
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
            for label, of_words in zip(columns, scores.T, strict=True):
                evidence[f"{name}: {label}" if label in shown else label] = [
                    Evidence._make([*spans[word], round(float(of_words[word]), 6)])
                    for word in np.argsort(-of_words, kind="stable")
                ]
            shown.update(answer["scores"], columns)
        sentences = next(iter(traces.values()))[0].sentences()
        return Explanation(**vars(prediction), text=text, sentences=sentences, evidence=evidence)

    def _probabilities(self, document: Document, route: Route, labels: list[str]) -> dict[str, float]:
        """Score labels that are not among the best, highest first. A tree scores only its candidates."""
        (group,), _ = self._predictor.score([replace(document, lang=route.lang)], route.label_set)
        label_set = self._predictor.model.spec.label_sets[route.label_set]
        (candidates,), (probabilities,) = group.candidates, group.probabilities
        places = np.flatnonzero(np.isin(candidates, [label_set.columns[label] for label in labels]))
        return {
            label_set.labels[candidates[place]]: round(float(probabilities[place]), 6)
            for place in places[np.argsort(-probabilities[places], kind="stable")]
        }

    @cached_property
    def _network(self) -> AugmentedMHAN:
        """On the CPU, which is as quick as a GPU for one document, and has gradients for every layer."""
        return from_weights(self._predictor.model.spec, self._predictor.model.network)

    @cached_property
    def _tracer(self) -> PassageTracer | None:
        model = self._predictor.model
        return model.network.passages and PassageTracer(model.spec, model.network.passages)
