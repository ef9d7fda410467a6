"""Documents to probabilities and predictions."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from mhan.data.document import Document
from mhan.data.label_set import LabelSet
from mhan.decision.abstention import Abstention, Traits
from mhan.decision.calibration import PADDING, Calibration, Scores, decide, sigmoid, softmax
from mhan.decision.hierarchy import Hierarchy
from mhan.errors import MhanError
from mhan.kernels.ragged import Flags, Floats, Ints
from mhan.model import Route, TrainedModel
from mhan.runtime.backend import Backend
from mhan.runtime.results import Prediction
from mhan.runtime.routes import Refusal, Router

TOP_K = 5
_DIGITS = 6
# A server's clients can name any number of languages.
_MOST_WARNINGS, _GATED_ROUTES = 20, 256

logger = logging.getLogger(__name__)


class Read(NamedTuple):
    """The members' scores for the documents at `positions` of a batch, on one route."""

    route: Route
    positions: list[int]
    scores: Scores
    traits: Traits | None


class Group(NamedTuple):
    """The documents at `positions` of a batch, on one route. The arrays are (documents, candidates).
    Under `auto`, `abstained` says for each why it has no answer."""

    route: Route
    positions: list[int]
    candidates: Ints
    probabilities: Floats
    decided: Flags
    abstained: list[str | None] | None = None


class Predictor:
    def __init__(self, model: TrainedModel) -> None:
        self.model = model
        self.router = Router(model.spec)
        self.backend = Backend(model.spec, model.network)
        self._gates = lru_cache(_GATED_ROUTES)(model.gates)
        self._told_of_limits = False
        self._told_uncalibrated: set[Route] = set()

    def read(
        self, documents: Sequence[Document], label_set: str | None = None, *, gists: bool = False
    ) -> tuple[list[Read], dict[int, Refusal]]:
        """Each position in `documents` is refused, or read once for each of its label sets, in order."""
        self.router.check_label_set(label_set)
        documents = [document.without_addresses() for document in documents]
        routed: defaultdict[tuple[Route, ...], list[int]] = defaultdict(list)
        reads, refusals = [], {}
        for position, routes in enumerate(self.router.route_all(documents, label_set)):
            if isinstance(routes, Refusal):
                refusals[position] = routes
            else:
                routed[routes].append(position)
        for routes, positions in routed.items():
            lang, members = routes[0].lang, [documents[place] for place in positions]
            terms = {own.label_set: self.model.classifier(own).lexical for own in routes}
            needs_gists = gists or any(map(self._gates, routes))
            scores, readable, characters, found = self.backend.logits(lang, members, terms, gists=needs_gists)
            scores = {
                own.label_set: self._for_length(own, members, characters, scores[own.label_set])
                for own in routes
            }
            for position in np.array(positions)[~readable].tolist():
                refusals[position] = Refusal(lang, "none of its words is in the model's vocabulary")
            kept = np.array(positions)[readable].tolist()
            traits = None if found is None else Traits(found, _sizes(members)).select(readable)
            reads += [Read(own, kept, scores[own.label_set].select(readable), traits) for own in routes]
        return reads, refusals

    def _for_length(
        self, route: Route, documents: Sequence[Document], characters: Ints, scores: Scores
    ) -> Scores:
        short = self.model.classifier(route).short
        if short is None or not (shortness := short.shortness(documents, characters)).any():
            return scores
        chosen = [documents[row] for row in np.flatnonzero(shortness).tolist()]
        return short.adjusted(scores, shortness, lambda term: self.backend.margins(chosen, term))

    def score(
        self,
        documents: Sequence[Document],
        label_set: str | None = None,
        threshold: float | None = None,
        auto: bool = False,
    ) -> tuple[list[Group], dict[int, Refusal]]:
        """As `read`, with probabilities and decisions."""
        check_deciding(threshold, auto)
        reads, refusals = self.read(documents, label_set, gists=auto)
        return [self._vouch(own) if auto else self.decide(own, threshold) for own in reads], refusals

    def decide(
        self, read: Read, threshold: float | None = None, calibration: Calibration | None = None
    ) -> Group:
        route, positions, scores, traits = read
        label_set = self.model.spec.label_sets[route.label_set]
        calibration = calibration or self.model.classifier(route).calibration
        logits = calibration.logits(scores)
        if traits and (gates := self._gates(route)):
            logits = gates.raised(logits, traits.gists, label_set.multi_label)
        probabilities, hierarchy = probabilities_of(label_set, logits, scores.candidates)
        thresholds = calibration.thresholds[scores.candidates]
        decided = decide(
            probabilities, label_set.multi_label, thresholds, threshold, may_be_empty=label_set.may_be_empty
        )
        decided &= scores.candidates != PADDING
        decided = hierarchy.closed(decided) if hierarchy else decided
        return Group(route, positions, scores.candidates, probabilities, decided)

    def _vouch(self, read: Read) -> Group:
        """Only the labels that the route's guarantee covers. No label is likelier than its ancestors, so
        one threshold for all keeps them with it."""
        route, positions, scores, traits = read
        classifier, label_set = self.model.classifier(route), self.model.spec.label_sets[route.label_set]
        logits = classifier.calibration.logits(scores)
        probabilities, _ = probabilities_of(label_set, logits, scores.candidates)
        reasons: list[str | None]
        if classifier.guarantee and traits is not None:
            given, reasons = classifier.guarantee.decide(probabilities, logits, traits)
            # No guarantee covers a lent label.
            for row in (
                np.flatnonzero(gates(traits.gists).max(axis=1) > 0) if (gates := self._gates(route)) else ()
            ):
                given[row], reasons[row] = False, reasons[row] or Abstention.UNCERTAIN.value
        else:
            given, reasons = np.zeros(logits.shape, bool), [Abstention.UNCALIBRATED.value] * len(positions)
            if route not in self._told_uncalibrated and len(self._told_uncalibrated) < _MOST_WARNINGS:
                self._told_uncalibrated.add(route)
                logger.warning(
                    "%s (%s) gets no automatic labels until `mhan calibrate` finds its threshold", *route
                )
        return Group(route, positions, scores.candidates, probabilities, given, reasons)

    def predict(
        self,
        documents: Sequence[Document],
        label_set: str | None = None,
        top_k: int = TOP_K,
        threshold: float | None = None,
        auto: bool = False,
    ) -> list[Prediction]:
        return [Prediction(**own) for own in self.answer(documents, label_set, top_k, threshold, auto)]

    def answer(
        self,
        documents: Sequence[Document],
        label_set: str | None,
        top_k: int,
        threshold: float | None,
        auto: bool,
    ) -> list[dict[str, Any]]:
        """The predictions in their JSON form."""
        if not isinstance(top_k, Integral) or top_k < 1:
            raise MhanError(f"top_k is {top_k!r}; give 1 or more")
        self._tell_of_limits()
        groups, refusals = self.score(documents, label_set, threshold, auto)
        predictions = {
            position: Prediction(
                documents[position].id, refusal.lang, None, None, [], {}, refusal.error
            ).to_dict()
            for position, refusal in refusals.items()
        }
        for group in groups:
            (lang, name), spec = group.route, self.model.spec
            exposure, own = spec.exposure(group.route).value, spec.label_sets[name]
            answers, reasons = self._answers(group, top_k), group.abstained or [None] * len(group.positions)
            for position, (labels, scores), reason in zip(group.positions, answers, reasons, strict=True):
                prediction: dict[str, Any] = {
                    "id": documents[position].id,
                    "lang": lang,
                    "label_set": name,
                    "setting": exposure,
                    "labels": labels,
                    "scores": scores,
                }
                if own.vocabulary:
                    prediction["names"] = own.names(scores, lang)
                if reason:
                    prediction["abstained"] = reason
                if position in predictions:
                    prediction = _joined(
                        Prediction(**predictions[position]), Prediction(**prediction)
                    ).to_dict()
                predictions[position] = prediction
        return [predictions[position] for position in range(len(documents))]

    def _answers(self, group: Group, top_k: int) -> list[tuple[list[str], dict[str, float]]]:
        """Each document's decided labels, and its best scores, highest first."""
        names, probabilities = self.model.spec.label_sets[group.route.label_set].labels, group.probabilities
        if np.isnan(probabilities).any():
            raise MhanError("the model's scores are not numbers, so its weights are damaged; train it again")
        # Per-label thresholds can decide on a label that is not among the best.
        shown = group.decided.copy()
        best = np.argpartition(-probabilities, min(top_k, shown.shape[1]) - 1, axis=1)[:, :top_k]
        np.put_along_axis(shown, best, True, axis=1)
        rows, columns = np.nonzero(shown & (group.candidates != PADDING))
        order = np.lexsort((-probabilities[rows, columns], rows))
        places = rows[order], columns[order]
        rounded = probabilities[places].astype(np.float64).round(_DIGITS)
        answers: list[tuple[list[str], dict[str, float]]] = [([], {}) for _ in group.positions]
        parts = places[0], group.candidates[places], rounded, group.decided[places]
        for row, label, score, chosen in zip(*(part.tolist() for part in parts), strict=True):
            answers[row][1][names[label]] = score
            if chosen:
                answers[row][0].append(names[label])
        return answers

    def _tell_of_limits(self) -> None:
        reading = self.model.spec.config.model.reading
        limits = [f"{key} {value}" for key, value in reading.items() if value and key != "flat"]
        if limits and not self._told_of_limits:
            logger.warning("text past this model's limits is not read: %s", ", ".join(limits))
        self._told_of_limits = True


def _sizes(documents: Sequence[Document]) -> Floats:
    """Spaces do not count, since markup has become spaces."""
    return np.log1p([len(text) - text.count(" ") for text in (own.full_text for own in documents)])


def check_deciding(threshold: float | None, auto: bool) -> None:
    if threshold is not None and not (isinstance(threshold, Real) and 0 <= threshold <= 1):
        raise MhanError(f"threshold is {threshold!r}; give a probability between 0 and 1")
    if auto and threshold is not None:
        raise MhanError("`auto` uses the thresholds that `mhan calibrate` stored; leave `threshold` out")


def probabilities_of(
    label_set: LabelSet, logits: Floats, candidates: Ints
) -> tuple[Floats, Hierarchy | None]:
    """(documents, candidates), and where a vocabulary has parents, how the candidates stand in it."""
    probabilities = (sigmoid if label_set.multi_label else softmax)(logits)
    hierarchy = Hierarchy(label_set.ancestors, candidates) if label_set.ancestors else None
    return hierarchy.capped(probabilities, label_set.late_parents) if hierarchy else probabilities, hierarchy


def _joined(first: Prediction, other: Prediction) -> Prediction:
    """A document's prediction with that under one more label set."""

    def answer(own: Prediction) -> dict[str, dict[str, Any]]:
        reason = {"abstained": own.abstained} if own.abstained else {}
        return {str(own.label_set): {"labels": own.labels, "scores": own.scores, **reason}}

    names = first.names if other.names is None else other.names | (first.names or {})
    return replace(first, label_sets=(first.label_sets or answer(first)) | answer(other), names=names)
