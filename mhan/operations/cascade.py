"""Fit a cascade for each trained route: a combiner of the fast scorers alone, and the cut below which they
are too unsure to answer.

A small dev set has too few changed answers to count. But every document shows how far the costly scorers move
a margin, and that tells what is lost at any margin by not asking them.
"""

import logging
from dataclasses import replace

import numpy as np
from scipy.special import logit

from mhan.decision.scores import IMPOSSIBLE, Scores
from mhan.kernels.ragged import Floats
from mhan.model import Cascade, Classifier, Route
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
    routes = plan.routes(Action.FIT, Action.UPDATE, Action.TOP_UP)
    if not (transformer and transformer.cascade):
        return fit_combiners(plan, backend, classifiers)
    fitted = fit_combiners(
        plan, backend, classifiers | {route: classifiers[route].without_cascade() for route in routes}
    )
    fast = fit_combiners(
        plan, backend, {route: each.without_costly(each.combiner.fast) for route, each in classifiers.items()}
    )
    for route in routes:
        fitted[route] = _with_cascade(
            plan, backend, route, fitted[route], fast[route], classifiers[route].cascade
        )
    return fitted


def _with_cascade(
    plan: Plan, backend: Backend, route: Route, full: Classifier, fast: Classifier, old: Cascade | None
) -> Classifier:
    """Join the classifier of all scorers, `full`, and that of the `fast` ones into a cascade.

    Where dev is too small to choose a cut, the `old` one stays. Without one, there is no cascade.
    """
    documents = list(plan.dev(route).evenly_sampled(_MOST_DEV_DOCUMENTS))
    # This moves each label's threshold to a logit of 0.
    shift = -logit(full.thresholds) * full.label_set.multi_label
    asking_always = Cascade(fast.combiner.moved({}, shift), -IMPOSSIBLE, _PASSAGES)
    classifier = replace(full, combiner=replace(full.combiner, fast=fast.combiner), cascade=asking_always)
    # A large set may have had enough dev documents for only one of the two stackers.
    if not fast.combiner.weights.keys() <= full.combiner.weights.keys():
        return full
    by_set, readable, _ = backend.score(route.lang, documents, {route.label_set: classifier})
    if np.count_nonzero(readable) < _FEWEST_DEV_DOCUMENTS:
        return replace(classifier, cascade=asking_always._replace(cut=old.cut)) if old else full
    scores = by_set[route.label_set].select(readable)
    gate, informed = (
        full.without_costly(asking_always.gate),
        replace(full, combiner=full.combiner.moved({}, shift)),
    )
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
