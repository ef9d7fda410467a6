"""Fit a cascade for each trained route: a combiner of the fast scorers alone, and the cut below which they
are too unsure to answer.

A small dev set has too few changed answers to count. But every document shows how far the costly scorers move
a margin, and that tells what is lost at any margin by not asking them.
"""

import logging
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import logit

from mhan.decision.scores import IMPOSSIBLE, Scores
from mhan.kernels.ragged import Floats
from mhan.model import Cascade, Classifier, Route
from mhan.network.sharing import ALL_LANGUAGES
from mhan.operations.combiners import fit_combiners
from mhan.operations.plan import Action, Plan
from mhan.operations.scorers import Classifiers
from mhan.runtime.backend import Backend

# The skipped documents may lower the expected accuracy or micro-F1 by this much.
_TOLERATED_LOSS = 0.0005
# The transformer reads this many passages of an unsure document.
_PASSAGES = 3
_FEWEST_DEV_DOCUMENTS, _MOST_DEV_DOCUMENTS = 20, 1000

logger = logging.getLogger(__name__)


def fit_with_cascades(plan: Plan, backend: Backend, classifiers: Classifiers) -> Classifiers:
    """Fit the combiners as `fit_combiners` does, and add cascades if the config asks for them."""
    transformer = plan.spec.config.model.transformer
    # A top-up changes the thresholds, from which the gate measures its margins.
    routes = (
        plan.routes(Action.FIT, Action.UPDATE, Action.TOP_UP) if transformer and transformer.cascade else []
    )
    fitted = fit_full_and_fast(partial(fit_combiners, plan, backend), classifiers, routes)
    return fitted | {route: _with_cascade(plan, backend, route, fitted[route]) for route in routes}


def fit_full_and_fast(
    fit: Callable[[Classifiers], Classifiers], classifiers: Classifiers, routes: Collection[Route]
) -> Classifiers:
    """Apply `fit` to the classifiers with all their scorers, and for these `routes` also with the fast ones
    alone, which gives their fast combiners. Their gates and cuts stay as they were."""
    fitted = fit(classifiers | {route: classifiers[route].without_cascade() for route in routes})
    if not routes:
        return fitted
    # A fallback has no cascade, but `fit` may need it beside the routes of its label set.
    needed = (route for route in classifiers if route in routes or route.lang == ALL_LANGUAGES)
    fast = fit(
        {route: classifiers[route].without_costly(classifiers[route].combiner.fast) for route in needed}
    )
    for route in routes:
        combiner = replace(fitted[route].combiner, fast=fast[route].combiner)
        fitted[route] = replace(fitted[route], combiner=combiner, cascade=classifiers[route].cascade)
    return fitted


def _with_cascade(plan: Plan, backend: Backend, route: Route, classifier: Classifier) -> Classifier:
    """Give a classifier that has a fast combiner its gate and its cut.

    Where dev is too small to choose a cut, the old one stays. Without one, there is no cascade.
    """
    full, fast, old = classifier.without_cascade(), classifier.combiner.fast, classifier.cascade
    assert fast
    # A large set may have had enough dev documents for only one of the two stackers.
    if not fast.weights.keys() <= full.combiner.weights.keys():
        return full
    # This moves each label's threshold to a logit of 0.
    shift = -logit(full.thresholds) * full.label_set.multi_label
    asking_always = Cascade(fast.moved({}, shift), -IMPOSSIBLE, _PASSAGES)
    classifier = replace(classifier, cascade=asking_always)
    documents = list(plan.dev(route).evenly_sampled(_MOST_DEV_DOCUMENTS))
    by_set, readable, _ = backend.score(route.lang, documents, {route.label_set: classifier})
    if np.count_nonzero(readable) < _FEWEST_DEV_DOCUMENTS:
        return replace(classifier, cascade=asking_always._replace(cut=old.cut)) if old else full
    scores = by_set[route.label_set].select(readable)
    gate = full.without_costly(asking_always.gate)
    informed = replace(full, combiner=full.combiner.moved({}, shift))
    margins, moves = _closest_calls(gate, informed, scores)
    cut = choose_cut(margins, moves, _TOLERATED_LOSS * max(plan.spec.labels_a_document(route.label_set), 1))
    logger.info("%s (%s): the transformer is asked about %.0f%% of dev", *route, 100 * np.mean(margins < cut))
    return replace(classifier, cascade=asking_always._replace(cut=cut))


def _closest_calls(gate: Classifier, informed: Classifier, scores: Scores) -> tuple[Floats, Floats]:
    """Give each document's least margin under the `gate`, and how much of it the `informed` classifier takes
    away. Both are (documents,)."""
    margins, logits = gate.margins(scores), gate.logits(scores)
    change, rows = informed.logits(scores) - logits, np.arange(len(logits))
    closest = rows, margins.argmin(axis=1)
    if gate.label_set.multi_label:
        return margins[closest], -np.sign(logits[closest]) * change[closest]
    return margins[closest], change[closest] - change[rows, logits.argmax(axis=1)]


def choose_cut(margins: Floats, moves: Floats, tolerated_loss: float) -> float:
    """Find the lowest cut at which the skipped documents' expected mistakes are tolerated, as a share of all.

    A call of any margin may move as the closer half of dev does. If that overturns it by x in log-odds, the
    new answer is likelier than the old by tanh(x / 2).
    """
    moves, margins = moves[margins <= np.median(margins)], np.sort(margins)
    losses = np.tanh((moves - margins[:, None]).clip(0) / 2).mean(axis=1) / len(margins)
    asked = np.count_nonzero(np.cumsum(losses[::-1]) > tolerated_loss)
    # The cut lies halfway between two documents, so that rounding takes none across it.
    return float(np.append(margins, margins[-1] + 1)[asked - 1 : asked + 1].mean()) if asked else 0.0
