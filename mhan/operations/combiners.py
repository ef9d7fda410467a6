"""Fit the combiners and thresholds of the routes that the network has learnt, on their dev documents."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from mhan.data.label_set import LabelSet
from mhan.data.targets import Targets
from mhan.decision.combiner import Combiner, ShortTexts
from mhan.decision.fitting import DevScores, Prior, fit_combiner, fit_pooled, fit_stacker, fit_thresholds
from mhan.decision.stacker import STACKED
from mhan.kernels.ragged import Floats
from mhan.model import Classifier, Route, TrainedModel
from mhan.network.sharing import ALL_LANGUAGES
from mhan.operations.adapt import logit_profile
from mhan.operations.plan import Action, Plan
from mhan.operations.scorers import Classifiers, starts_anew, task_of
from mhan.operations.scoring import scorable
from mhan.runtime.backend import Backend
from mhan.scorers.base import Labelled
from mhan.scorers.linear.openings import HEADLINE_SIZE, labelled_openings
from mhan.scorers.linear.scorer import OpeningsScorer
from mhan.system.progress import tracked

# A combiner needs no more dev documents than this.
_MOST_DEV_DOCUMENTS = 5000
# In an extension, an old combiner counts about as much as this many new dev documents.
_OLD_FIT_DOCUMENTS, _NEAR_THE_OLD = 100, Prior(0.2, 0.15, 0.2)
# A stacker is fitted, or moved, on no fewer documents than this.
_FEWEST_STACKER_DOCUMENTS = 50
# A month of news covers about half as much of the label set as old documents do, and one subject far less.
_LEAST_COVERAGE = 1 / 3

# A stacker is fitted in trained languages. In any other the tree knows less, so these signals get more say.
_UNTRAINED_EXTRA = {"network": 0.5, "probe": 3.0}
# In an untrained language, a document gets at least this share of the usual number of labels.
_SHARE_OF_USUAL = 0.9

# A text is short below a limit, which is this share of the training documents' median size, with a cap.
_SHORT_SHARE, _LARGEST_LIMIT = 0.25, 500
# Each dev document gives two openings, so that the weights suit snippets as well as titles.
_MOST_OPENED_DOCUMENTS, _DEV_OPENINGS = 500, 2
_FOR_SHORT_TEXTS = Prior(0, 0.7, 1.0, 0.2)
# Where no linear model helps, the largest weight for short texts starts at this.
_SHORT_WEIGHT_ALONE = 0.3


def fit_combiners(plan: Plan, backend: Backend, classifiers: Classifiers) -> Classifiers:
    """Fit each route that the network has learnt, and the fallback of each label set that has a new head.

    An old combiner moves only a little. New ones that weigh the same signals are fitted together.
    """
    routes = plan.routes(Action.FIT, Action.UPDATE)
    new = {route for route in routes if starts_anew(plan, route, classifiers[route])}
    for name in filter(plan.taught, plan.learning_heads):
        routes.append(Route(ALL_LANGUAGES, name))
        new.update(routes[-1:] if name not in plan.old.label_sets else ())
    dev = {
        route: _dev_scores(plan, backend, route, classifiers[route])
        for route in tracked(routes, "Calibrating")
    }

    classifiers = classifiers | _with_stackers(plan, classifiers, dev)
    alike: defaultdict[tuple[object, ...], list[Route]] = defaultdict(list)
    for route in routes:
        classifier = classifiers[route]
        if route in new:
            alike[
                route.lang == ALL_LANGUAGES, classifier.label_set.multi_label, *classifier.combiner.weights
            ].append(route)
        else:
            classifiers[route] = _near_the_old(replace(classifier, fewest_labels=1), dev[route])
    for (is_fallback, *_), group in alike.items():
        starts, devs = [classifiers[route].combiner for route in group], [dev[route] for route in group]
        # Dev has only trained languages, so it cannot tell which scorer carries over to others best.
        for route, combiner in zip(group, fit_pooled(starts, devs, keep_mix=bool(is_fallback)), strict=True):
            fitted = replace(
                classifiers[route], combiner=combiner, thresholds=fit_thresholds(combiner, dev[route])
            )
            classifiers[route] = _with_short_texts(plan, backend, route, fitted)
    for route in (route for route in routes if route.lang == ALL_LANGUAGES):
        classifiers[route] = _as_fallback(plan, classifiers[route], route.label_set, dev[route])
    # A label's own threshold made up for what its scorers had not learnt, and now they have.
    for route in plan.routes(Action.TOP_UP):
        classifiers[route] = replace(classifiers[route], thresholds=_shared(classifiers[route].thresholds))
    return classifiers


def recalibrated(plan: Plan, base: TrainedModel, backend: Backend, classifiers: Classifiers) -> Classifiers:
    """Move the combiners and thresholds of `base` by its scores on these routes' new documents.

    Those scores show how much a label's recent use says of the next documents. The answers to a review queue
    are left out, since they are mostly the model's mistakes. So is a batch on only a few subjects, which
    would teach that all other labels are out of use.
    """
    dev = {}
    for route, classifier in classifiers.items():
        new = plan.train(route)
        new = scorable(base, replace(new, records=[record for record in new.records if not record.reviewed]))
        targets = Targets.of_records(new.records, route.label_set, classifier.label_set)
        coverage = _coverage(classifier.label_set, base.spec.documents_of(route.label_set), targets)
        if coverage > _LEAST_COVERAGE:
            dev[route] = _scored(backend, route, classifier, Labelled(list(new), targets), residuals=True)
    classifiers = classifiers | _with_stackers(plan, classifiers, dev)
    for route, scores in dev.items():
        old, moved = classifiers[route].thresholds, _near_the_old(classifiers[route], scores)
        # The scorers are about to learn which labels have risen, so no label's threshold moves by itself.
        shift = logit(_shared(moved.thresholds)) - logit(_shared(old))
        classifiers[route] = replace(moved, thresholds=expit(logit(old) + shift))
    return classifiers


def _coverage(label_set: LabelSet, learnt_documents: int, new: Targets) -> float:
    """Give the share of the labels that the `new` documents use, each weighed by how common it is, relative
    to a random sample of as many training documents."""
    # No document has a merged or retired label's column.
    counts = np.array(label_set.counts) * (label_set.counts_for == np.arange(len(label_set)))
    expected = counts @ (1 - (1 - counts / learnt_documents).clip(0) ** len(new))
    return float(counts @ (new.support > 0) / max(expected, 1))


def _shared(thresholds: Floats) -> Floats:
    """Give every label the threshold that most have."""
    return np.full_like(thresholds, np.median(thresholds))


def _as_fallback(plan: Plan, classifier: Classifier, name: str, dev: DevScores) -> Classifier:
    """Add what only untrained languages need: the profile for adaptation, and the fewest labels to give."""
    old = plan.old.label_sets.get(name)
    # A small dev set does not replace an old profile, unless that lacks some labels.
    needed_documents = 0 if not old else _OLD_FIT_DOCUMENTS if len(old) == len(classifier.label_set) else 1
    if len(dev) >= needed_documents:
        classifier = replace(classifier, profile=logit_profile(classifier, dev))
    return replace(
        classifier, fewest_labels=max(round(_SHARE_OF_USUAL * plan.spec.labels_a_document(name)), 1)
    )


def _standing_for(plan: Plan, route: Route) -> list[Route]:
    """The routes whose documents fit a route. All trained languages stand in for an untrained one."""
    return plan.taught(route.label_set) if route.lang == ALL_LANGUAGES else [route]


def _dev_scores(
    plan: Plan, backend: Backend, route: Route, classifier: Classifier, *, short: bool = False
) -> DevScores:
    """Score the dev documents, or if `short` their openings. An untrained language has no residuals."""
    name, routes, parts = route.label_set, _standing_for(plan, route), []
    for source in routes:
        documents = plan.dev(source).evenly_sampled(
            _MOST_OPENED_DOCUMENTS if short else 1 + _MOST_DEV_DOCUMENTS // len(routes)
        )
        dev = Labelled(
            list(documents), Targets.of_records(documents.records, name, classifier.label_set, soft=not short)
        )
        dev = labelled_openings(dev, _DEV_OPENINGS) if short else dev
        parts.append(_scored(backend, source, classifier, dev, residuals=source == route))
    return DevScores.join(parts)


def _scored(
    backend: Backend, route: Route, classifier: Classifier, dev: Labelled, *, residuals: bool
) -> DevScores:
    lang, name = route
    scores, readable, _ = backend.score(lang, dev.documents, {name: classifier}, residuals=residuals)
    return DevScores.of(
        scores[name].select(readable), dev.targets[np.flatnonzero(readable)], classifier.label_set
    )


def _with_stackers(plan: Plan, classifiers: Classifiers, dev: dict[Route, DevScores]) -> Classifiers:
    """Candidates come with many signals, which a stacker weighs. Routes with the same scorers share one."""
    sharing: defaultdict[tuple[object, ...], list[Route]] = defaultdict(list)
    for route in (route for route in dev if classifiers[route].proposers):
        sharing[route.lang == ALL_LANGUAGES, *classifiers[route].scorers].append(route)
    stacked: Classifiers = {}
    for routes in sharing.values():
        joined, old = DevScores.join([dev[route] for route in routes]), classifiers[routes[0]].combiner
        if len(joined) >= _FEWEST_STACKER_DOCUMENTS:
            stacker = fit_stacker(joined, plan.spec.config.training.seed, old.stacker)
            extra = joined.scores.signals if routes[0].lang == ALL_LANGUAGES else ()
            weights = {STACKED: 1.0} | {
                name: more for name, more in _UNTRAINED_EXTRA.items() if name in extra
            }
            first = Combiner(weights, np.zeros_like(old.bias))
            for route in routes:
                combiner = classifiers[route].combiner
                combiner = replace(combiner if combiner.stacker else first, stacker=stacker)
                stacked[route] = replace(classifiers[route], combiner=combiner)
    return stacked


def _near_the_old(classifier: Classifier, dev: DevScores) -> Classifier:
    """Move a fitted combiner and its thresholds towards dev, further the more documents it has."""
    combiner, old = fit_combiner(classifier.combiner, dev, _NEAR_THE_OLD), classifier.thresholds
    # Dev says nothing of a flat set's labels that it lacks. Under a stacker, all labels score alike.
    shares = np.float32(len(dev) / (len(dev) + _OLD_FIT_DOCUMENTS)) * (
        (dev.support > 0) | bool(combiner.stacker)
    )
    return replace(
        classifier, combiner=combiner, thresholds=old + shares * (fit_thresholds(combiner, dev) - old)
    )


def _with_short_texts(plan: Plan, backend: Backend, route: Route, classifier: Classifier) -> Classifier:
    """Teach a classifier of long documents how to treat short ones, from its documents' openings.

    A stacker knows a text's length by itself, and the papers' presets, which have no linear model, stay
    plain.
    """
    sizes = [record.size for source in _standing_for(plan, route) for record in plan.train(source).records]
    limit, usual = min(int(_SHORT_SHARE * np.median(sizes)), _LARGEST_LIMIT), classifier.combiner
    if limit < 2 * HEADLINE_SIZE or classifier.proposers or not plan.spec.config.model.lexical:
        return classifier
    if route.lang == ALL_LANGUAGES:
        scale, prior = (
            _SHORT_WEIGHT_ALONE / max(usual.weights.values()),
            _FOR_SHORT_TEXTS._replace(label_bias=0),
        )
        start = {name: scale * weight for name, weight in usual.weights.items()}
    else:
        scorers = (*classifier.scorers, replace(OpeningsScorer.fit(task_of(plan, [route])), limit=limit))
        classifier, prior = replace(classifier, scorers=scorers), _FOR_SHORT_TEXTS
        start = {name: weight.short for scorer in scorers for name, weight in scorer.usual_weights.items()}
    fitted = fit_combiner(
        Combiner(start, usual.bias), _dev_scores(plan, backend, route, classifier, short=True), prior
    )
    short = ShortTexts(limit, fitted.weights, fitted.bias - usual.bias)
    return replace(
        classifier,
        combiner=Combiner(dict.fromkeys(start, 0.0) | dict(usual.weights), usual.bias, short=short),
    )
