"""How a linear model learns a task: with which settings, and how far it moves for corrections."""

import logging
from dataclasses import replace

import numpy as np

from mhan.scorers.base import Task
from mhan.scorers.linear.design import Selection
from mhan.scorers.linear.fitting import CorrectionStep, Recipe, fit_linear
from mhan.scorers.linear.model import LinearModel
from mhan.scorers.linear.openings import labelled_openings

# A low cost of an error keeps wrong labels from being learnt.
_NOISY_COST = 0.5

_OPENINGS_RECIPE, _OPENINGS_PER_DOCUMENT = Recipe(selection=Selection(features=50_000), cost=1.0), 3
# A model of headlines learns from at most this many openings, and this many pairs of an opening and a label.
_MOST_OPENINGS, _MOST_PAIRS = 30_000, 1_000_000

# An SVM stops as soon as a correction clears its margin, which does little for the documents like it. With
# enough old documents to hold the rest in place, a longer step gains more and loses nothing.
_LONG_STRIDE, _FEWEST_TO_HOLD = 1.5, 200
# Without replayed documents, many multi-label corrections add up to too large a change. So as their number
# rises across the first range, the stride falls across the second.
_SHORTER_STRIDES = (10, 100), (1, 0.6)
# A true label must reach its full margin once this many documents have other labels than the commonest.
_FULL_MARGIN_FROM = 50
# A model of fewer documents cannot tell common words from telling ones, so a full step would move every text.
FULL_STRIDE_FROM = 50

logger = logging.getLogger(__name__)


def learn_documents(task: Task, prior: LinearModel | None) -> LinearModel:
    recipe = Recipe(cost=_NOISY_COST) if task.noisy else Recipe(try_style=task.style, try_pairs=True)
    if task.corrections:
        step, share = correction_step(task), min(task.corrections.documents_seen / FULL_STRIDE_FROM, 1)
        recipe = Recipe(correction=step._replace(stride=share * step.stride, leads=task.corrections.leads))
    elif prior:
        recipe = replace(recipe, cost=prior.cost, replayed=task.replayed)
    model = fit_linear(task.train, task.label_set.named_documents(task.lang), recipe, task.dev, prior)
    model = replace(model, cost=prior.cost) if prior and task.corrections else model
    if model.space.spec.style and not (prior and prior.space.spec.style):
        logger.info("%s also goes by capitals and punctuation; `model.style: false` ignores them", task.lang)
    return model


def learn_openings(task: Task, prior: LinearModel | None) -> LinearModel:
    most = min(_MOST_OPENINGS, _MOST_PAIRS // len(task.label_set))
    documents = task.train.evenly_sampled(most)
    train = labelled_openings(documents, min(most // len(documents.targets), _OPENINGS_PER_DOCUMENT))
    recipe = replace(
        _OPENINGS_RECIPE, correction=task.corrections and correction_step(task)._replace(stride=1)
    )
    return fit_linear(train, task.label_set.named_documents(task.lang), recipe, prior=prior)


def correction_step(task: Task) -> CorrectionStep:
    """Choose how far corrections move the model. Alone, they say nothing of how common a label is.

    In a single-label set the true label is raised only until it wins, unless there are documents of other
    labels to hold it back.
    """
    fresh, multi_label = int(task.fresh.sum()), task.label_set.multi_label
    if len(task.fresh) - fresh >= max(fresh, _FEWEST_TO_HOLD):
        return CorrectionStep(stride=1 if multi_label else _LONG_STRIDE)
    if multi_label:
        return CorrectionStep(stride=float(np.interp(fresh, *_SHORTER_STRIDES)), moves_bias=False)
    support = task.train.targets.support
    others = float(support.sum() - support.max())
    return CorrectionStep(margin=min(others / _FULL_MARGIN_FROM, 1), moves_bias=False)
