"""Find the labelled documents whose labels are likeliest to be wrong.

A model repeats the labels that it was trained on, right or wrong. So a training document is judged by a
linear model or a label tree that is fitted afresh on the other folds of the same files.
"""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from mhan.data.batching import batches
from mhan.data.copies import copy_groups, sketch, stacked
from mhan.data.document import Document
from mhan.data.findings import counted
from mhan.data.targets import Targets, values_at
from mhan.decision.fitting import DevScores, fit_pooled, fit_thresholds
from mhan.decision.scores import Scores
from mhan.evaluation.outcomes import known_labels
from mhan.kernels.ragged import Flags, Floats, Ints
from mhan.model import Classifier, Route
from mhan.operations.doubts import Case, opinions
from mhan.runtime.predictor import Group, Predictor
from mhan.runtime.routes import Refusal
from mhan.scorers.base import Labelled, Task
from mhan.scorers.linear.scorer import LinearScorer
from mhan.system.progress import tracked

_FOLDS = 5
# Cross-validation needs the first number of documents, and is reliable from the second.
_FEWEST_DOCUMENTS, _FAIR_DOCUMENTS = 10, 200

logger = logging.getLogger(__name__)


def suspects(
    predictor: Predictor, documents: Sequence[Document], budget: int, label_set: str | None
) -> list[Case]:
    cases: dict[int, Case] = {}
    for group, labels in judged(predictor, documents, label_set):
        group_set = predictor.model.spec.label_sets[group.route.label_set]
        doubts = _suspicion(group, Targets.of(labels, group_set), group_set.multi_label).tolist()
        for position, doubt, opinion, current in zip(
            group.positions, doubts, opinions(group), labels, strict=True
        ):
            case = cases.setdefault(position, Case(documents[position]))
            case.urgency, case.opinions[group.route] = (
                max(case.urgency, doubt),
                opinion._replace(current=current),
            )
    return [
        cases[position]
        for position in sorted(cases, key=lambda place: (-cases[place].urgency, place))[:budget]
    ]


def judged(
    predictor: Predictor, documents: Sequence[Document], label_set: str | None
) -> Iterator[tuple[Group, list[tuple[str, ...]]]]:
    """Predict each document with a model that has not learnt it. Each group comes with its given labels."""
    model, routed = predictor.model, defaultdict[Route, list[int]](list)
    for position, document in enumerate(documents):
        routes = predictor.router.routes(document, label_set)
        for route in () if isinstance(routes, Refusal) else routes:
            routed[route].append(position)
    for route, positions in routed.items():
        found = known_labels(model.spec, [documents[position] for position in positions], route, label_set)
        labels = {
            position: given for position, given in zip(positions, found, strict=True) if given is not None
        }
        on_route, places = [documents[position] for position in labels], np.array(list(labels), int)
        sketches = stacked(map(sketch, on_route))
        learnt, stories = model.statistics.has_learnt(sketches), copy_groups(sketches)
        on_route = [document.without_addresses() for document in on_route]
        learnt = np.ones(len(on_route), bool) if learnt is None else learnt
        learnt &= model.spec.seen(route).documents > 0
        if learnt.any() and len(on_route) < _FAIR_DOCUMENTS:
            message = "%s (%s): the model may have learnt these labels, and %s are few to judge each other by"
            logger.warning(message, *route, counted(len(on_route)))
            learnt &= len(np.unique(stories)) >= _FEWEST_DOCUMENTS
        groups = _by_the_model(predictor, route, on_route, np.flatnonzero(~learnt))
        if learnt.any():
            targets = Targets.of(list(labels.values()), model.spec.label_sets[route.label_set])
            # Copies stay in one fold.
            folds = np.unique(stories, return_inverse=True)[1] % _FOLDS
            groups.append(_out_of_fold(predictor, route, Labelled(on_route, targets), folds, learnt))
        for group in groups:
            group_places = places[group.positions].tolist()
            yield group._replace(positions=group_places), [labels[position] for position in group_places]


def _by_the_model(predictor: Predictor, route: Route, documents: list[Document], rows: Ints) -> list[Group]:
    groups, start = [], 0
    for batch in batches(replace(documents[row], lang=route.lang) for row in rows.tolist()):
        found, _ = predictor.score(batch, route.label_set)
        groups += [group._replace(positions=rows[start:][group.positions].tolist()) for group in found]
        start += len(batch)
    return groups


def _out_of_fold(predictor: Predictor, route: Route, labelled: Labelled, folds: Ints, wanted: Flags) -> Group:
    """Predict the `wanted` documents by cross-validation. The network has seen them, so it is left out."""
    (lang, name), whole, parts, order = route, predictor.model.classifier(route), [], list[int]()
    kind = next(
        (type(scorer) for scorer in whole.scorers if scorer.kind in whole.proposers and scorer.learns_words),
        LinearScorer,
    )
    # As in training, the scorers do not learn the unused concepts, of which there may be very many.
    learnt = whole.label_set.learnt
    taught = labelled._replace(targets=labelled.targets.of_columns(slice(len(learnt))))
    for fold in tracked(np.unique(folds[wanted]).tolist(), f"Cross-checking {lang}"):
        scorer = kind.fit(Task(learnt, lang, taught.select(np.flatnonzero(folds != fold)), noisy=True))
        proposers = (scorer.kind,) if scorer.kind in whole.proposers else ()
        alone = Classifier.unfitted(learnt, (scorer,), proposers, trained=True).with_concepts(
            whole.label_set, whole.concepts
        )
        rows = np.flatnonzero(wanted & (folds == fold)).tolist()
        parts.append(
            predictor.backend.score(lang, [labelled.documents[row] for row in rows], {name: alone}).scores[
                name
            ]
        )
        order += rows
    dev = DevScores.of(Scores.join(parts), labelled.targets[np.array(order)], whole.label_set)
    (combiner,) = fit_pooled([alone.combiner], [dev], keep_mix=False)
    fitted = replace(alone, combiner=combiner, thresholds=fit_thresholds(combiner, dev))
    return Group(route, order, fitted.decide(dev.scores))


def _suspicion(group: Group, targets: Targets, multi_label: bool) -> Floats:
    """Rate from 0 to 1 how wrong each document's labels look. With one label, that is how unlikely it is.
    With several, it is how far the likeliest label that it lacks leads the least likely one that it has."""
    truth = values_at(targets.values, group.decision.candidates) > 0
    worst_given = np.where(truth, group.decision.probabilities, 1).min(axis=1)
    # A label that is not even a candidate has no chance.
    lost = truth.sum(axis=1) < np.diff(targets.values.indptr)
    worst_given[lost | ~(truth.any(axis=1) | multi_label)] = 0
    if not multi_label:
        return 1 - worst_given
    return (1 + np.where(truth, 0, group.decision.probabilities).max(axis=1) - worst_given) / 2
