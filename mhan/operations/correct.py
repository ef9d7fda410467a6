"""Learn a few corrections without forgetting. Their labels are biased, since they are the model's
mistakes."""

import logging
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array, vstack

from mhan.data.targets import Targets
from mhan.kernels.ragged import Flags
from mhan.model import Classifier, Route
from mhan.operations.plan import Plan
from mhan.runtime.backend import Backend
from mhan.scorers.base import Corrections, Scorer, Task
from mhan.scorers.linear.fitting import SILENT_MARGIN
from mhan.scorers.linear.learning import correction_step
from mhan.scorers.linear.scorer import LinearScorer

# Corrections are taken to list only some of their labels if they have under _PARTIAL_SHARE of the expected
# labels beyond each document's first, and at least _FEWEST_FURTHER_LABELS of those were expected.
_FEWEST_FURTHER_LABELS, _PARTIAL_SHARE = 8, 0.25
# An ordinary step overcomes the first lead of the other scorers, and no step overcomes more than the second.
_USUAL_LEAD, _LARGEST_LEAD = 0.25, 2

logger = logging.getLogger(__name__)


def as_corrections(plan: Plan, routes: list[Route], task: Task) -> Task:
    parts = zip(*(_given_now(plan, route) for route in routes), strict=True)
    given, leads = (vstack(of_routes, format="csr") for of_routes in parts)
    targets, fresh = task.train.targets, task.fresh
    if _list_only_some(plan, routes[0].label_set, targets[np.flatnonzero(fresh)]):
        logger.info(
            "These documents have far fewer labels than usual, so the labels that they lack stay open"
        )
        targets = replace(targets, complete=targets.complete & ~fresh)
    rows = np.flatnonzero(~_surplus(targets, given, fresh))
    corrections = Corrections(
        given[rows], leads[rows], min(plan.spec.seen(route).documents for route in routes)
    )
    train = task.train._replace(targets=targets).select(rows)
    return replace(task, train=train, dev=None, replayed=~fresh[rows], corrections=corrections)


def beside_new_scorer(classifier: Classifier, scorer: Scorer, task: Task) -> Classifier:
    """Add a linear model to a classifier that had none. Where it knows no word, it changes no decision.

    The more it has learnt, the less the other scorers count. In a multi-label set they keep their weights,
    which the thresholds depend on.
    """
    combiner, (name, usual) = classifier.combiner, *scorer.usual_weights.items()
    learnt = 0 if task.label_set.multi_label else correction_step(task).margin
    factor = 1 + learnt * (min(classifier.usual_share(), 1) - 1)
    shift = (factor - 1) * combiner.bias - usual.trained * SILENT_MARGIN
    combiner = combiner.moved(dict.fromkeys(combiner.weights, factor), shift).with_weights(
        {name: usual.trained}
    )
    return replace(classifier, scorers=(*classifier.scorers, scorer), combiner=combiner)


def _given_now(plan: Plan, route: Route) -> tuple[csr_array, csr_array]:
    """Predict the route's training documents with the base model: the `given` and `leads` of
    `Corrections`."""
    assert plan.base
    # A corrected document is a close call, which a cascade leaves to all of the scorers.
    classifier, documents = plan.base.classifier(route).without_cascade(), list(plan.train(route))
    backend = Backend(plan.base.spec, plan.base.network, plan.corpus.config.training.device)
    scores = backend.score(route.lang, documents, {route.label_set: classifier}).scores[route.label_set]
    decision, label_set = classifier.decide(scores), plan.spec.label_sets[route.label_set]
    rows, places = np.nonzero(decision.decided)
    columns = label_set.counts_for[decision.candidates[rows, places]]
    pairs, shape = (rows[columns >= 0], columns[columns >= 0]), (len(documents), len(label_set))
    given = csr_array((np.ones(len(pairs[0]), np.float32), pairs), shape=shape)
    if label_set.multi_label or not (weight := classifier.combiner.weights.get(LinearScorer.kind)):
        return given, 0 * given
    records = plan.train(route).records
    # Each part of a merged label is as right as the whole.
    wholes = label_set.counts_for[: len(classifier.label_set)]
    values, known = Targets.of_records(records, route.label_set, label_set).dense(wholes)
    others = classifier.combiner.logits(scores) - classifier.combiner.contributions(scores)[LinearScorer.kind]
    # A label that the base lacks has no rival here, and so needs no more than an ordinary step.
    is_allowed = (values > 0) | ~known
    best_allowed = np.where(is_allowed | ~is_allowed.any(axis=1, keepdims=True), others, -np.inf).max(axis=1)
    leads = ((others - best_allowed[:, None]) / weight - _USUAL_LEAD).clip(0, _LARGEST_LEAD)
    leads[[record.replayed for record in records]] = 0
    return given, csr_array(np.pad(leads, ((0, 0), (0, len(label_set) - leads.shape[1]))))


def _list_only_some(plan: Plan, name: str, targets: Targets) -> bool:
    """Do the documents name one of their several labels each, such as the one that an editor missed?"""
    counts = targets.values.sum(axis=1)[targets.complete]
    expected = np.count_nonzero(counts) * (plan.old.labels_a_document(name) - 1)
    return bool(expected >= _FEWEST_FURTHER_LABELS and (counts - 1).clip(0).sum() < _PARTIAL_SHARE * expected)


def _surplus(targets: Targets, given: csr_array, fresh: Flags) -> Flags:
    """Flag the documents to leave out, because they would only make the commonest label likelier for every
    text.

    Of the documents that have that label and are predicted correctly, only as many stay as there are
    documents without it, and at least one.
    """
    has_commonest = targets.values[:, [targets.support.argmax()]].toarray()[:, 0] > 0
    is_right = (abs(given - targets.values).sum(axis=1) == 0) & has_commonest & fresh
    return is_right & (np.cumsum(is_right) > max(np.count_nonzero(~has_commonest), 1))
