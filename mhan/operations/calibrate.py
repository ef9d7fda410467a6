"""Find the thresholds for `--auto`, from labelled documents that the model has not seen."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from numbers import Real
from typing import NamedTuple

import numpy as np
from scipy.sparse import vstack

from mhan.data.batching import batches
from mhan.data.copies import mark_copies
from mhan.data.document import Document
from mhan.data.findings import counted
from mhan.data.label_set import LabelSet
from mhan.data.targets import Targets, values_at
from mhan.decision.abstention import Baseline, Familiarity, Guarantee, Traits
from mhan.decision.bounds import Claims, Ladder, fewest_documents
from mhan.decision.fitting import DevScores, Prior, fit_combiner, out_of_fold_logits
from mhan.decision.scores import Scores, sigmoid, stack
from mhan.decision.thresholds import best_threshold
from mhan.errors import MhanError
from mhan.evaluation.outcomes import known_labels
from mhan.kernels.ragged import Floats, Ints
from mhan.model import Classifier, Exposure, LogitProfile, Route, TrainedModel
from mhan.model.lineage import Generation
from mhan.runtime.predictor import Predictor
from mhan.runtime.terms import OPENING_CHARACTERS, term_counts, term_statistics
from mhan.runtime.watch import typicality
from mhan.storage.identity import model_id
from mhan.system.progress import tracked

# In a language that was not trained on these labels, each label's bias may need to move further.
_TRAINED, _UNTRAINED = Prior(0, 0.7, 1.0, label_bias=0.5), Prior(0, 0.7, 1.0, label_bias=2.0)
# With fewer documents, the probabilities stay as they are.
_FEWEST_TO_REFIT = 30
# Sure labels could make up for doubtful ones in the overall precision. So a label is never given if its own
# chance of being wrong is over this many times the allowed error rate, or if it is as likely wrong as right.
_MOST_RISK_FACTOR, _LEAST_PROBABILITY = 3, 0.501
# A route's threshold is found on about this many documents at most.
_MOST_DOCUMENTS = 20_000
# The report says what share could be labelled at each of these precisions.
_SHOWN_PRECISIONS = (0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 0.99)

logger = logging.getLogger(__name__)


class Sample(NamedTuple):
    """The scores and the true labels of one route's documents. `truth` is (documents, candidates)."""

    scores: Scores
    truth: Floats
    traits: Traits
    labels: list[tuple[str, ...]]
    openings: list[Document]

    def select(self, rows: Ints) -> "Sample":
        labels, openings = [self.labels[row] for row in rows], [self.openings[row] for row in rows]
        return Sample(self.scores.select(rows), self.truth[rows], self.traits.select(rows), labels, openings)


class Certified(NamedTuple):
    """A calibrated classifier, and the `share` of the sample that it answers. If it got no guarantee,
    `needed` estimates how many documents would give one, and is None if no number would. `attainable` has
    each `precision` that the sample can show, with the `share` of it that would get a label."""

    classifier: Classifier
    share: float
    needed: int | None
    attainable: list[dict[str, float]]


def calibrate(
    predictor: Predictor,
    documents: Iterable[Document],
    precision: float,
    confidence: float,
    label_set: str | None = None,
) -> TrainedModel:
    """Calibrate each route that has documents, and describe the results in `metrics["calibration"]`."""
    for name, value in (("precision", precision), ("confidence", confidence)):
        if not (isinstance(value, Real) and 0.5 <= value < 1):
            raise MhanError(
                f"{name} is {value!r}; give at least 0.5 and less than 1, which no sample can show"
            )
    model = predictor.model
    classifiers, learnt = dict(model.classifiers), []
    entries = {
        Route(entry["lang"], entry["label_set"]): entry for entry in model.metrics.get("calibration", ())
    }
    for route, sample in samples(predictor, documents, label_set).items():
        found = certify(model, route, sample, precision, confidence)
        guarantee = found.classifier.guarantee
        if len(sample.labels) >= _FEWEST_TO_REFIT or guarantee or model.classifier(route).guarantee:
            classifiers[route] = _with_baseline(found.classifier, sample, model, route)
        entries[route] = {
            **route._asdict(),
            "documents": len(sample.labels),
            "precision": float(precision),
            "confidence": float(confidence),
            "threshold": guarantee and guarantee.threshold,
            "share": found.share,
            "documents_needed": found.needed,
            "attainable": found.attainable,
        }
        learnt.append(
            {**route._asdict(), "action": "calibrate", "documents": len(sample.labels), "replayed": 0}
        )
        if not guarantee:
            logger.warning(
                "%s (%s): %s",
                *route,
                _shortfall(len(sample.labels), precision, found.needed) + _offer(found.attainable),
            )
    return replace(
        model,
        classifiers=classifiers,
        metrics=model.metrics | {"calibration": [*entries.values()]},
        generations=(*model.generations, Generation.today("calibrate", model_id(model), learnt, {})),
    )


def samples(
    predictor: Predictor, documents: Iterable[Document], label_set: str | None
) -> dict[Route, Sample]:
    model, left_out = predictor.model, Counter[str]()
    parts: defaultdict[Route, list[Sample]] = defaultdict(list)
    for batch in batches(_unseen(model, tracked(documents, "Scoring"), left_out)):
        reads, refusals = predictor.read(batch, label_set, traits=True)
        left_out.update(refusal.error for refusal in refusals.values())
        for route, positions, scores, traits in reads:
            labels = known_labels(model.spec, [batch[position] for position in positions], route, label_set)
            rows = np.flatnonzero([given is not None for given in labels])
            left_out[f'no label in the set "{route.label_set}"'] += len(labels) - len(rows)
            if len(rows) and sum(len(part.labels) for part in parts[route]) < _MOST_DOCUMENTS:
                targets = Targets.of(labels, model.spec.label_sets[route.label_set])
                truth = values_at(targets.values, scores.candidates)
                openings = [_opening(batch[position]) for position in positions]
                sample = Sample(scores, truth, traits, [given or () for given in labels], openings)
                parts[route].append(sample.select(rows))
    notes = [f"{counted(count)} left out: {why}" for why, count in left_out.items() if count]
    if not parts:
        raise MhanError("no document is left to calibrate on" + "".join(f"; {note}" for note in notes))
    for note in notes:
        logger.warning("%s", note)
    return {route: _joined(route_parts) for route, route_parts in parts.items()}


def certify(
    model: TrainedModel, route: Route, sample: Sample, precision: float, confidence: float
) -> Certified:
    classifier = replace(model.classifier(route), guarantee=None, profile=LogitProfile())
    label_set, logits = classifier.label_set, classifier.combiner.logits(sample.scores)
    if len(logits) >= _FEWEST_TO_REFIT:
        prior = _TRAINED if model.spec.exposure(route) is Exposure.SUPERVISED else _UNTRAINED
        classifier, logits = _refitted(classifier, sample, prior)
    familiarity = Familiarity.of(sample.traits, logits, label_set.multi_label)
    rows = np.flatnonzero(familiarity.may_be_labelled(sample.traits, logits))
    probabilities = classifier.probabilities(logits, sample.scores.candidates)
    attainable = []
    for goal in sorted({*_SHOWN_PRECISIONS, float(precision)}):
        if cut := _ladder(probabilities[rows], sample.truth[rows], goal).threshold(goal, confidence):
            labelled = int((probabilities[rows].max(axis=1) >= cut).sum())
            attainable.append({"precision": goal, "share": labelled / len(logits)})
    ladder = _ladder(probabilities[rows], sample.truth[rows], precision)
    threshold = ladder.threshold(precision, confidence)
    if threshold is None:
        growth, fewest = ladder.growth_needed(precision, confidence), fewest_documents(precision, confidence)
        needed = growth and math.ceil(growth * len(logits))
        return Certified(classifier, 0.0, needed or (fewest if len(logits) < fewest else None), attainable)
    empty_below = _empty_below(label_set, sample.select(rows), probabilities[rows], precision, confidence)
    guarantee = Guarantee(float(precision), float(confidence), threshold, familiarity, empty_below)
    classifier = replace(classifier, guarantee=guarantee)
    reasons = classifier.vouch(sample.scores, sample.traits, logits).abstained or []
    return Certified(classifier, reasons.count(None) / len(reasons), None, attainable)


def _least_probability(precision: float) -> float:
    return max(1 - _MOST_RISK_FACTOR * (1 - precision), _LEAST_PROBABILITY)


def _ladder(probabilities: Floats, truth: Floats, precision: float) -> Ladder:
    places = np.nonzero(probabilities >= _least_probability(precision))
    return Ladder(Claims(places[0], probabilities[places], truth[places] > 0))


def _opening(document: Document) -> Document:
    plain = document.without_addresses()
    return Document(plain.text[:OPENING_CHARACTERS], plain.title)


def _with_baseline(classifier: Classifier, sample: Sample, model: TrainedModel, route: Route) -> Classifier:
    if (guarantee := classifier.guarantee) is None:
        return classifier
    logits, training = classifier.combiner.logits(sample.scores), model.statistics.terms.get(route.lang)
    evidence = guarantee.familiarity.evidence(sample.traits, logits)
    is_labelled = classifier.vouch(sample.scores, sample.traits, logits).decided.any(axis=1)
    baseline = Baseline.of(
        typicality(evidence, vstack(list(term_counts(sample.openings)), format="csr"), training),
        sample.scores.candidates[np.arange(len(logits)), logits.argmax(axis=1)],
        len(classifier.label_set),
        float(np.median(evidence[is_labelled]) if is_labelled.any() else evidence.max()),
        term_statistics(sample.openings, len(logits)),
    )
    return replace(classifier, guarantee=replace(guarantee, baseline=baseline))


def _refitted(classifier: Classifier, sample: Sample, prior: Prior) -> tuple[Classifier, Floats]:
    """Refit the combiner to the sample. Also give the sample's logits by cross-validation."""
    dev = DevScores.of(sample.scores, Targets.of(sample.labels, classifier.label_set), classifier.label_set)
    # Most labels of a large set are no candidate of any document here.
    prior, thresholds = prior._replace(label_bias=0) if classifier.proposers else prior, classifier.thresholds
    logits = out_of_fold_logits(classifier.combiner, dev, prior)
    if dev.multi_label:
        best, _ = best_threshold(sigmoid(logits), dev.truth, dev.support.sum(), dev.may_be_empty)
        thresholds = np.full_like(thresholds, best)
    return replace(
        classifier,
        combiner=fit_combiner(classifier.combiner, dev, prior),
        thresholds=thresholds,
        fewest_labels=1,
    ), logits


def _empty_below(
    label_set: LabelSet,
    sample: Sample,
    probabilities: Floats,
    precision: float,
    confidence: float,
) -> float | None:
    if not label_set.may_be_empty:
        return None
    chances, is_empty = 1 - probabilities.max(axis=1), np.array([not labels for labels in sample.labels])
    rows = np.flatnonzero(chances >= _least_probability(precision))
    threshold = Ladder(Claims(rows, chances[rows], is_empty[rows])).threshold(precision, confidence)
    return None if threshold is None else 1 - threshold


def _unseen(model: TrainedModel, documents: Iterable[Document], left_out: Counter[str]) -> Iterator[Document]:
    """Leave out learnt and repeated documents, since the bound assumes that each is an independent draw."""
    if model.statistics.hashes is None:
        logger.warning("this model cannot recognise its training documents, so see that none is among these")
    for document, is_learnt, is_repeated in mark_copies(
        _from_people(documents, left_out), model.statistics.hashes
    ):
        if document.selected:
            left_out["queued for what the model made of it; `mhan review --random` draws a sample"] += 1
        elif is_learnt:
            left_out["the model was trained on the same text, or nearly, which would flatter it"] += 1
        elif is_repeated:
            left_out["a copy or near copy of an earlier one"] += 1
        else:
            yield document


def _from_people(documents: Iterable[Document], left_out: Counter[str]) -> Iterator[Document]:
    for document in documents:
        if document.source:
            left_out["a language model labelled it, and a guarantee needs people's labels"] += 1
        else:
            yield document


def _joined(parts: list[Sample]) -> Sample:
    return Sample(
        Scores.join([part.scores for part in parts]),
        stack([part.truth for part in parts], 0),
        Traits(*map(np.concatenate, zip(*(part.traits for part in parts), strict=True))),
        [labels for part in parts for labels in part.labels],
        [opening for part in parts for opening in part.openings],
    )


def _offer(attainable: list[dict[str, float]]) -> str:
    if not attainable:
        return ""
    return ". They can show --precision {precision:g}, which labels {share:.0%} of them".format_map(
        attainable[-1]
    )


def _shortfall(count: int, precision: float, needed: int | None) -> str:
    goal = f"a precision of {100 * precision:g}%"
    if needed is None:
        return (
            f"even the surest labels of these {counted(count)} fall short of {goal}, so `--auto` gives none; "
            "check their labels with `mhan review`, teach the model more, or ask for a lower --precision"
        )
    return (
        f"{counted(count)} cannot show {goal}, so `--auto` gives no labels; "
        f"that takes about {needed:,} or more, or a lower --precision"
    )
