"""Refit a trained calibration on a user's own labelled documents."""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from mhan.decision.calibration import Calibration, sigmoid, softmax
from mhan.decision.fitting import DevScores, best_threshold
from mhan.kernels.ragged import Floats

# A prior's standard deviations: of the logarithm of each member's factor, and of a bias for all labels.
_FACTOR_SPREAD, _COMMON_SPREAD = 0.7, 1.0
_LOG_BOUNDS = (-6, 3)
_FOLDS = 5


def refit(old: Calibration, dev: DevScores, label_spread: float) -> tuple[Calibration, Floats]:
    """The new calibration, and logits (documents, candidates) from fits that did not see their documents.

    `dev` has the scores of the members that `old` weighs. Each label's bias moves by about `label_spread`.
    """
    folds = np.arange(len(dev.truth)) % _FOLDS
    logits = np.empty(dev.truth.shape, np.float32)
    for fold in range(_FOLDS):
        others = replace(dev, scores=dev.scores.select(folds != fold), truth=dev.truth[folds != fold])
        logits[folds == fold] = fit_near(old, others, label_spread).logits(dev.scores.select(folds == fold))
    new = fit_near(old, dev, label_spread)
    if dev.multi_label:
        threshold, _ = best_threshold(sigmoid(logits), dev.truth, dev.support.sum(), dev.may_be_empty)
        new = replace(new, thresholds=np.full_like(old.thresholds, threshold))
    return new, logits


def fit_near(old: Calibration, dev: DevScores, label_spread: float) -> Calibration:
    """The most probable calibration, with `old` for its prior."""
    # The parameters are each member's factor, the common bias and each label's, in units of the prior.
    # A softmax has nothing to say of a document whose label is no candidate.
    known = dev.truth.any(axis=1) | dev.multi_label
    truth, candidates, labels = dev.truth[known], dev.scores.candidates[known], len(old.bias)
    truth = truth if dev.multi_label else truth / truth.sum(axis=1, keepdims=True)
    parts = np.array([old.weights[name] * own[known] for name, own in dev.scores.members.items()], float)
    count, columns = len(parts), (candidates % labels).ravel()
    own_biases = labels if label_spread else 0
    spreads = np.repeat([_FACTOR_SPREAD, _COMMON_SPREAD, label_spread], [count, 1, own_biases])

    def unpacked(parameters: Floats) -> tuple[Floats, Floats]:
        moves = parameters * spreads
        return np.exp(moves[:count]), old.bias + moves[count] + (moves[count + 1 :] if own_biases else 0)

    def objective(parameters: Floats) -> tuple[float, Floats]:
        factors, bias = unpacked(parameters)
        logits = np.tensordot(factors, parts, 1) + bias[candidates]
        totals = np.logaddexp(0, logits) if dev.multi_label else np.logaddexp.reduce(logits, axis=1)
        errors = (sigmoid if dev.multi_label else softmax)(logits) - truth
        by_label = np.bincount(columns, errors.ravel(), labels)[:own_biases]
        slopes = np.concatenate([factors * np.tensordot(parts, errors), [errors.sum()], by_label])
        loss = totals.sum() - (truth * logits).sum() + parameters @ parameters / 2
        return float(loss), slopes * spreads + parameters

    limits = [_LOG_BOUNDS] * count + [(None, None)] * (1 + own_biases)
    fitted = minimize(objective, np.zeros(len(spreads)), jac=True, method="L-BFGS-B", bounds=limits).x
    factors, bias = unpacked(fitted)
    moved = {
        name: old.weights[name] * own for name, own in zip(dev.scores.members, factors.tolist(), strict=True)
    }
    return replace(old, weights={**old.weights, **moved}, bias=bias.astype(np.float32))
