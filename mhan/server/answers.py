"""Answer several requests with one pass over their documents. This runs on a worker."""

import traceback
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from mhan.batch.streaming import Request
from mhan.data.batching import batches
from mhan.data.document import Document, ReadOptions
from mhan.errors import MhanError
from mhan.io.json_bytes import compact
from mhan.io.objects import read_objects
from mhan.runtime.predictor import Predictor
from mhan.runtime.vectors import document_vectors


class Question(NamedTuple):
    """One request, in plain values that pass cheaply to another process."""

    request: Request
    documents: list[dict[str, Any]]

    def read(self) -> list[Document]:
        return list(read_objects(self.documents, ReadOptions()))


@dataclass
class Counts:
    """Documents by label set and outcome, labels by label set and label, and abstentions by reason."""

    documents: Counter[tuple[str, str]] = field(default_factory=Counter)
    labels: Counter[tuple[str, str]] = field(default_factory=Counter)
    abstentions: Counter[str] = field(default_factory=Counter)

    def add(self, prediction: dict[str, Any]) -> None:
        first = prediction["label_set"] or ""
        outcome = "error" if "error" in prediction else "labelled" if prediction["labels"] else "abstained"
        self.documents[first, outcome] += 1
        if outcome == "abstained":
            self.abstentions[prediction.get("abstained") or "threshold"] += 1
        for name, decision in (prediction.get("label_sets") or {first: prediction}).items():
            self.labels.update((name, label) for label in decision["labels"])


class Answers(NamedTuple):
    """For each question the body of its answer, or the error that it alone is to get."""

    bodies: list[bytes | Exception]
    counts: Counts


def answer_all(predictor: Predictor, questions: list[Question]) -> Answers:
    """Predict the questions with the same options together. If that fails, each is tried alone."""
    alike: defaultdict[Request, list[int]] = defaultdict(list)
    for position, question in enumerate(questions):
        alike[question.request].append(position)
    bodies: dict[int, bytes | Exception] = {}
    counts = Counts()
    groups = list(alike.values())
    while groups:
        positions = groups.pop()
        try:
            answered = _answer_alike(predictor, [questions[position] for position in positions], counts)
            bodies.update(zip(positions, answered, strict=True))
        except Exception as error:
            if len(positions) > 1:
                groups += [[position] for position in positions]
            else:
                bodies[positions[0]] = error if isinstance(error, MhanError) else _described(error)
    return Answers([bodies[position] for position in range(len(questions))], counts)


def warm_up(predictor: Predictor) -> None:
    """Predict once in each language, so that no client waits for what loads on first use."""
    documents = [Document("A text.", lang=lang) for lang in predictor.model.spec.trained_languages]
    predictor.predict(documents)
    # A cascade may have answered those without its transformer.
    document_vectors(predictor, documents[:1], None)


def _answer_alike(predictor: Predictor, questions: list[Question], counts: Counts) -> list[bytes]:
    request = questions[0].request
    predictor.router.check_label_set(request.label_set)
    documents = Question(request, [row for question in questions for row in question.documents]).read()
    predictions = [answer for batch in batches(documents) for answer in request.answer(predictor, batch)]
    unsent = iter(predictions)
    bodies = [compact({"predictions": list(islice(unsent, len(asked.documents)))}) for asked in questions]
    for prediction in predictions:
        counts.add(prediction)
    return bodies


def _described(error: Exception) -> RuntimeError:
    """An error that holds the traceback as text, since a traceback cannot pass between processes."""
    return RuntimeError("".join(traceback.format_exception(error)))
