"""Why a model decided as it did: its attention, and each word's evidence for each label."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial

import numpy as np

from mhan.augmented.conversion import from_weights
from mhan.augmented.network import AugmentedMHAN
from mhan.data.batching import batches
from mhan.data.document import Document
from mhan.explain.batch import ExplainedBatch
from mhan.explain.offsets import in_written_text
from mhan.explain.passages import PassageTrace, PassageTracer
from mhan.explain.tracing import Trace
from mhan.model import Classifier, Reading, Route
from mhan.runtime.passages import most_attended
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
        live: bool = False,
        labels_of: LabelsOf | None = None,
    ) -> Iterator[Explanation]:
        """Give evidence for the predicted labels, or for the best one if there is none, and for `labels`.

        `every_score` adds each label that has a score, and `labels_of` adds labels for each document.
        """
        self._predictor.router.check_labels(list(labels))

        def asked(document: Document, route: Route) -> list[str]:
            return [*labels, *(labels_of(document, route) if labels_of else ())]

        for batch in batches(documents):
            predictions = self._predictor.predict(batch, label_set, top_k, threshold, auto, live)
            for document, prediction in zip(batch, predictions, strict=True):
                explanation = self._explain(document.without_addresses(), prediction, asked, every_score)
                yield in_written_text(explanation, document)

    def _explain(
        self, document: Document, prediction: Prediction, labels_of: LabelsOf, every_score: bool
    ) -> Explanation:
        text = document.full_text
        if prediction.lang is None or prediction.label_set is None:
            return Explanation(**vars(prediction), text=text, sentences=[], evidence={})
        model, evidence, by_reading = self._predictor.model, {}, dict[Reading, ExplainedBatch]()
        answers = prediction.label_sets or {
            prediction.label_set: {"labels": prediction.labels, "scores": prediction.scores}
        }
        shown: set[str] = set()
        for name, answer in answers.items():
            route, label_set = Route(prediction.lang, name), model.spec.label_sets[name]
            wanted = [
                *(answer["labels"] or list(answer["scores"])[:1]),
                *filter(None, map(label_set.resolve, labels_of(document, route))),
                *(answer["scores"] if every_score else ()),
            ]
            columns = {label: label_set.columns[label] for label in wanted if label in label_set.columns}
            if (reading := model.spec.reading(route)) not in by_reading:
                passages = partial(self._trace_passages, document, reading)
                by_reading[reading] = ExplainedBatch(
                    document, Trace(self._network, route, document), passages
                )
            batch, classifier = by_reading[reading], model.classifier(route)
            if unscored := [label for label in columns if label not in answer["scores"]]:
                # These are the prediction's dictionaries, so the explanation gets what is added here.
                answer["scores"] |= _probabilities(classifier, batch, unscored)
                if prediction.names is not None:
                    prediction.names.update(label_set.names(unscored, route.lang) | prediction.names)
            scores, spans = classifier.evidence(batch, np.array(list(columns.values()))), batch.spans.tolist()
            for label, of_words in zip(columns, scores.T, strict=True):
                evidence[f"{name}: {label}" if label in shown else label] = [
                    Evidence._make([*spans[word], round(float(of_words[word]), 6)])
                    for word in np.argsort(-of_words, kind="stable")
                ]
            shown.update(answer["scores"], columns)
        sentences = next(iter(by_reading.values())).trace.sentences()
        return Explanation(**vars(prediction), text=text, sentences=sentences, evidence=evidence)

    def _trace_passages(self, document: Document, reading: Reading, count: int | None) -> PassageTrace:
        passages = most_attended(self._tracer.cut.document(document), count, self._network, reading, document)
        return PassageTrace(self._tracer, reading.lang, passages)

    @cached_property
    def _network(self) -> AugmentedMHAN:
        """The network in torch, on the CPU, which is as quick as a GPU for one document."""
        return from_weights(self._predictor.model.spec, self._predictor.model.network)

    @cached_property
    def _tracer(self) -> PassageTracer:
        model = self._predictor.model
        assert model.network.passages
        return PassageTracer(model.spec, model.network.passages)


def _probabilities(classifier: Classifier, batch: ExplainedBatch, labels: list[str]) -> dict[str, float]:
    """Score labels that are not among the best, highest first."""
    columns = np.array([classifier.label_set.columns[label] for label in labels])
    (candidates,), (probabilities,), *_ = classifier.decide(classifier.score(batch, columns))
    scores = probabilities[(candidates == columns[:, None]).argmax(axis=1)]
    return {labels[place]: round(float(scores[place]), 6) for place in np.argsort(-scores, kind="stable")}
