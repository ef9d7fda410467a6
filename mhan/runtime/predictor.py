"""Turn documents into probabilities and predictions."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mhan.data.document import Document
from mhan.decision.abstention import Traits
from mhan.decision.scores import PADDING, Scores
from mhan.errors import MhanError
from mhan.kernels.compiled import kernel
from mhan.kernels.ragged import Flags, Floats, Ints, as_floats
from mhan.model import Decision, Route, TrainedModel
from mhan.runtime.backend import Backend
from mhan.runtime.results import Prediction
from mhan.runtime.routes import Refusal, Router
from mhan.storage.identity import model_id
from mhan.system.devices import Device
from mhan.text.address_signs import may_have_addresses

if TYPE_CHECKING:
    from mhan.runtime.watch import Watch

TOP_K = 5
_DIGITS = 6
# A server's clients can name any number of languages.
_MOST_WARNINGS = 20

logger = logging.getLogger(__name__)


class Read(NamedTuple):
    """The scores of the documents at `positions` of a batch, on one route."""

    route: Route
    positions: list[int]
    scores: Scores
    traits: Traits


class Group(NamedTuple):
    """The decision on the documents at `positions` of a batch, on one route."""

    route: Route
    positions: list[int]
    decision: Decision


class Predictor:
    def __init__(self, model: TrainedModel, device: Device | None = None) -> None:
        self.model = model
        self.router = Router(model.spec)
        self.backend = Backend(model.spec, model.network, device)
        self._told_of_limits = False
        self._told_uncalibrated: set[Route] = set()
        self._watches: dict[Route, Watch] = {}

    def read(
        self, documents: Sequence[Document], label_set: str | None = None, *, traits: bool = False
    ) -> tuple[list[Read], dict[int, Refusal]]:
        """Score documents under each label set that applies. Those that cannot be scored get a refusal, by
        their position in `documents`. The `traits` of a result are blank unless they are asked for."""
        self.router.check_label_set(label_set)
        documents = _without_addresses(documents)
        routed: defaultdict[tuple[Route, ...], list[int]] = defaultdict(list)
        reads, refusals = [], {}
        for position, routes in enumerate(self.router.route_all(documents, label_set)):
            if isinstance(routes, Refusal):
                refusals[position] = routes
            else:
                routed[routes].append(position)
        for routes, positions in routed.items():
            lang, on_routes = routes[0].lang, [documents[place] for place in positions]
            classifiers = {route.label_set: self.model.classifier(route) for route in routes}
            scores, readable, means = self.backend.score(lang, on_routes, classifiers, means=traits)
            for position in np.array(positions)[~readable].tolist():
                refusals[position] = Refusal(lang, "none of its words is in the model's vocabulary")
            kept = np.array(positions)[readable].tolist()
            found = Traits(means, *(_sizes(on_routes) if traits else np.zeros((2, len(means))))).select(
                readable
            )
            reads += [Read(route, kept, scores[route.label_set].select(readable), found) for route in routes]
        return reads, refusals

    def score(
        self,
        documents: Sequence[Document],
        label_set: str | None = None,
        threshold: float | None = None,
        auto: bool = False,
        live: bool = False,
    ) -> tuple[list[Group], dict[int, Refusal]]:
        """Score documents as `read` does, and decide on their labels.

        Under `auto` they are watched for drift together, and if they are `live`, with earlier live ones too.
        """
        check_deciding(threshold, auto)
        (reads, refusals), groups = self.read(documents, label_set, traits=auto), []
        for route, positions, scores, traits in reads:
            classifier = self.model.classifier(route)
            decision = classifier.vouch(scores, traits) if auto else classifier.decide(scores, threshold)
            if auto and (watch := self._watch(route, live)):
                on_route = [documents[position] for position in positions]
                decision = watch.withhold(decision, classifier.combiner.logits(scores), traits, on_route)
            groups.append(Group(route, positions, decision))
            if auto and not classifier.guarantee:
                self._tell_uncalibrated(route)
        return groups, refusals

    def predict(
        self,
        documents: Sequence[Document],
        label_set: str | None = None,
        top_k: int = TOP_K,
        threshold: float | None = None,
        auto: bool = False,
        live: bool = False,
    ) -> list[Prediction]:
        return [
            Prediction(**fields) for fields in self.answer(documents, label_set, top_k, threshold, auto, live)
        ]

    def answer(
        self,
        documents: Sequence[Document],
        label_set: str | None,
        top_k: int,
        threshold: float | None,
        auto: bool,
        live: bool = False,
    ) -> list[dict[str, Any]]:
        """Predict the documents, and give each prediction as the dict that is written as JSON."""
        if not isinstance(top_k, Integral) or top_k < 1:
            raise MhanError(f"top_k is {top_k!r}; give 1 or more")
        self._tell_of_limits()
        groups, refusals = self.score(documents, label_set, threshold, auto, live)
        predictions = {
            position: Prediction(
                documents[position].id, refusal.lang, None, None, [], {}, refusal.error
            ).to_dict()
            for position, refusal in refusals.items()
        }
        for group in groups:
            (lang, name), spec = group.route, self.model.spec
            exposure, labels_of_set = spec.exposure(group.route).value, spec.label_sets[name]
            answers, reasons = (
                self._answers(group, top_k),
                group.decision.abstained or [None] * len(group.positions),
            )
            for position, (labels, scores), reason in zip(group.positions, answers, reasons, strict=True):
                prediction: dict[str, Any] = {
                    "id": documents[position].id,
                    "lang": lang,
                    "label_set": name,
                    "setting": exposure,
                    "labels": labels,
                    "scores": scores,
                }
                if labels_of_set.vocabulary:
                    prediction["names"] = labels_of_set.names(scores, lang)
                if reason:
                    prediction["abstained"] = reason
                if position in predictions:
                    prediction = _joined(
                        Prediction(**predictions[position]), Prediction(**prediction)
                    ).to_dict()
                predictions[position] = prediction
        named = {"model": model_id(self.model)}
        return [predictions[position] | named for position in range(len(documents))]

    def _answers(self, group: Group, top_k: int) -> list[tuple[list[str], dict[str, float]]]:
        """Give each document's decided labels and its best scores, highest first."""
        names = self.model.spec.label_sets[group.route.label_set].labels
        candidates, probabilities, decided, _ = group.decision
        rows, columns = _ranked(
            as_floats(probabilities), np.ascontiguousarray(decided), min(int(top_k), decided.shape[1])
        )
        is_label = candidates[rows, columns] != PADDING
        places = rows[is_label], columns[is_label]
        rounded = probabilities[places].astype(np.float64).round(_DIGITS)
        answers: list[tuple[list[str], dict[str, float]]] = [([], {}) for _ in group.positions]
        parts = places[0], candidates[places], rounded, decided[places]
        for row, label, score, chosen in zip(*(part.tolist() for part in parts), strict=True):
            answers[row][1][names[label]] = score
            if chosen:
                answers[row][0].append(names[label])
        return answers

    def _watch(self, route: Route, live: bool) -> "Watch | None":
        # SciPy is slow to import, and only `auto` needs it.
        from mhan.runtime.watch import Watch

        classifier = self.model.classifier(route)
        if live and route in self._watches:
            return self._watches[route]
        if not ((guarantee := classifier.guarantee) and guarantee.baseline):
            return None
        training = self.model.statistics.terms.get(route.lang)
        watch = Watch(guarantee, guarantee.baseline, training, classifier.label_set.multi_label)
        return self._watches.setdefault(route, watch) if live else watch

    def _tell_uncalibrated(self, route: Route) -> None:
        if route not in self._told_uncalibrated and len(self._told_uncalibrated) < _MOST_WARNINGS:
            self._told_uncalibrated.add(route)
            logger.warning(
                "%s (%s) gets no automatic labels until `mhan calibrate` finds its threshold", *route
            )

    def _tell_of_limits(self) -> None:
        reading = self.model.spec.config.model.reading
        limits = [f"{key} {value}" for key, value in reading.items() if value and key != "flat"]
        if limits and not self._told_of_limits:
            logger.warning("text past this model's limits is not read: %s", ", ".join(limits))
        self._told_of_limits = True


@kernel
def _ranked(probabilities: Floats, decided: Flags, top_k: int) -> tuple[Ints, Ints]:
    """The rows and columns of each row's `top_k` probabilities and of its other decided ones, highest first.

    Per-label thresholds can decide on a label that is not among the best.
    """
    rows, columns = np.empty((2, len(decided) * top_k + np.count_nonzero(decided) + 1), np.int64)
    size = 0
    for row in range(len(decided)):
        first, values = size, probabilities[row]
        for column, value in enumerate(values):
            if column < top_k or decided[row, column] or value > values[columns[first + top_k - 1]]:
                place = size
                while place > first and values[columns[place - 1]] < value:
                    columns[place], place = columns[place - 1], place - 1
                columns[place], size = column, size + 1
                if column >= top_k and not decided[row, columns[first + top_k]]:
                    size -= 1
                    for place in range(first + top_k, size):
                        columns[place] = columns[place + 1]
        rows[first:size] = row
    return rows[:size], columns[:size]


def _without_addresses(documents: Sequence[Document]) -> list[Document]:
    flags = may_have_addresses([part for each in documents for part in (each.title, each.text)])
    pairs = zip(documents, (flags[::2] | flags[1::2]).tolist(), strict=True)
    return [document.without_addresses() if flag else document for document, flag in pairs]


def _sizes(documents: Sequence[Document]) -> tuple[Floats, Floats]:
    """The `sizes` and `scripts` of `Traits`. Spaces do not count, since markup has become spaces."""
    texts = [document.full_text.replace(" ", "") for document in documents]
    characters, octets = np.array([(len(text), len(text.encode(errors="replace"))) for text in texts]).T
    return np.log1p(characters), octets / np.maximum(characters, 1)


def check_deciding(threshold: float | None, auto: bool) -> None:
    if threshold is not None and not (isinstance(threshold, Real) and 0 <= threshold <= 1):
        raise MhanError(f"threshold is {threshold!r}; give a probability between 0 and 1")
    if auto and threshold is not None:
        raise MhanError("`auto` uses the thresholds that `mhan calibrate` stored; leave `threshold` out")


def _joined(first: Prediction, other: Prediction) -> Prediction:
    """Add a document's prediction under one more label set to its `first` prediction."""

    def answer(prediction: Prediction) -> dict[str, dict[str, Any]]:
        reason = {"abstained": prediction.abstained} if prediction.abstained else {}
        return {
            str(prediction.label_set): {"labels": prediction.labels, "scores": prediction.scores, **reason}
        }

    names = first.names if other.names is None else other.names | (first.names or {})
    return replace(first, label_sets=(first.label_sets or answer(first)) | answer(other), names=names)
