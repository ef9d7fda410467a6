"""Fit on dev how the members are weighed, and the multi-label thresholds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from mhan.decision.calibration import PADDING, Calibration, Member, Scores, decide, sigmoid, softmax, stack
from mhan.decision.combiner import Combiner
from mhan.kernels.ragged import Floats

USUAL_WEIGHTS: dict[str, float] = {
    Member.NETWORK: 0.3, Member.LEXICAL: 2.4, Member.TRANSFORMER: 0.2, Member.PROBE: 0.4,
}  # fmt: skip
# The probe serves untrained languages best. Dev is in other languages and cannot show that, so the mix stays.
_UNTRAINED_WEIGHTS: dict[str, float] = {Member.NETWORK: 0.15, Member.TRANSFORMER: 0.05, Member.PROBE: 0.8}
_USUAL_ALONE = 0.8


class _Spread(NamedTuple):
    """A prior's standard deviations: of the logarithm of a factor common to all members, of the logarithm
    of a member's weight against the lexical term's, and of the bias."""

    scale: float
    ratio: float
    bias: float


# How far all languages together may stray from the usual weights, and one language from all.
_POOLED, _OWN, _FREE = _Spread(0.7, 0.5, 1.0), _Spread(0.7, 0.4, 0.5), _Spread(7, 5, 10)
_LOG_BOUNDS, _BIAS_BOUNDS = (-8, 4), (-20, 20)
# One large and noisy language must not set the weights for all, so it counts as at most so many documents.
_POOLED_DOCUMENTS = 100
# A label gets a threshold of its own from this many dev documents.
_OWN_THRESHOLD_SUPPORT = 30
_THRESHOLDS = np.linspace(0.1, 0.7, 25, dtype=np.float32)
USUAL_THRESHOLD = 0.4
# Smoothing the F1 over thresholds finds the middle of a plateau, and passes over a lucky spike.
_SMOOTHING = (1, 2, 3, 2, 1)
_TIE_BREAK = 1e-6


@dataclass(frozen=True)
class DevScores:
    """`truth` is (documents, candidates), and `support` (labels,) counts the true labels, candidates or not.
    There may be no documents. They may only `stand_in` for those of untrained languages."""

    scores: Scores
    truth: Floats
    support: Floats
    multi_label: bool
    may_be_empty: bool = False
    stand_in: bool = False

    @classmethod
    def join(cls, parts: "list[DevScores]") -> "DevScores":
        truth, support = (
            stack([own.truth for own in parts], 0),
            np.sum([own.support for own in parts], axis=0),
        )
        return cls(
            Scores.join([own.scores for own in parts]),
            truth,
            support,
            parts[0].multi_label,
            parts[0].may_be_empty,
        )

    @property
    def has_fixed_mix(self) -> bool:
        return self.stand_in and len(self.scores.members) > 1

    @property
    def kind(self) -> tuple[bool, tuple[str, ...], bool]:
        return self.multi_label, tuple(self.scores.members), self.has_fixed_mix


def fit_calibrations(languages: Sequence[DevScores]) -> list[Calibration]:
    """Dev sets are small, so each language's fit is drawn towards that of all languages of its kind."""
    pooled = {}
    for kind in {dev.kind for dev in languages}:
        _, members, has_fixed_mix = kind
        scale = np.log(USUAL_WEIGHTS[Member.LEXICAL]) if Member.LEXICAL in members else 0
        weights = _UNTRAINED_WEIGHTS if has_fixed_mix else USUAL_WEIGHTS
        usual = np.log([weights[member] for member in members] if members[1:] else [_USUAL_ALONE])
        alike = [dev for dev in languages if dev.kind == kind]
        pooled[kind] = _fit(alike, np.array([scale, *(usual - scale), 0]), _POOLED, _POOLED_DOCUMENTS)
    return [_calibration(dev, _fit([dev], pooled[dev.kind], _OWN)) for dev in languages]


def fit_combiner(languages: Sequence[DevScores], seed: int) -> Combiner:
    dev = DevScores.join(list(languages))
    real = dev.scores.candidates != PADDING
    return Combiner.fit(
        {name: own[real] for name, own in dev.scores.members.items()}, dev.truth[real] > 0, seed
    )


def least_loss(scores: Floats, truth: Floats, multi_label: bool) -> float:
    """The log loss of one member's scores (documents, labels) once they are calibrated."""
    dev = DevScores(Scores.of_all_labels({Member.LEXICAL: scores}), truth, truth.sum(axis=0), multi_label)
    return _loss(dev, _fit([dev], np.zeros(3), _FREE))[0]


def best_threshold(
    probabilities: Floats, truth: Floats, true_labels: float, may_be_empty: bool = False
) -> tuple[float, float]:
    """The one threshold for all labels with the best micro-F1, and that F1.

    The arrays are (documents, candidates); `true_labels` also counts those that are no candidates.
    """
    decisions = (
        decide(probabilities, True, threshold, may_be_empty=may_be_empty) for threshold in _THRESHOLDS
    )
    f1 = np.array([2 * truth[own].sum() / max(own.sum() + true_labels, 1) for own in decisions])
    smooth = np.convolve(np.pad(f1, len(_SMOOTHING) // 2, "edge"), _SMOOTHING, "valid")
    best = np.argmax(smooth - _TIE_BREAK * np.abs(_THRESHOLDS - USUAL_THRESHOLD))
    return float(_THRESHOLDS[best]), float(f1[best])


def _weights(parameters: Floats) -> Floats:
    """The parameters are the common factor and each member's ratio, as logarithms, and the bias."""
    return np.exp(parameters[0] + parameters[1:-1])


def _loss(dev: DevScores, parameters: Floats) -> tuple[float, Floats]:
    """The log loss summed over documents, and its gradient."""
    known = dev.truth.any(axis=1) | dev.multi_label
    parts = [
        own[known] * weight
        for own, weight in zip(dev.scores.members.values(), _weights(parameters), strict=True)
    ]
    truth, logits = dev.truth[known], np.sum(parts, axis=0) + parameters[-1]
    if dev.multi_label:
        loss, errors = (np.logaddexp(0, logits) - truth * logits).sum(), sigmoid(logits) - truth
    else:
        truth = truth / truth.sum(axis=1, keepdims=True)
        loss = np.logaddexp.reduce(logits, axis=1).sum() - (logits * truth).sum()
        errors = softmax(logits) - truth
    slopes = [(errors * part).sum() for part in parts]
    return float(loss), np.array([sum(slopes), *slopes, errors.sum()])


def _fit(languages: Sequence[DevScores], prior: Floats, spread: _Spread, most: float = np.inf) -> Floats:
    """The most probable parameters. A language counts as at `most` so many documents."""
    members = languages[0].scores.members
    deviations = np.array([spread.scale, *[spread.ratio] * len(members), spread.bias])

    def objective(parameters: Floats) -> tuple[float, Floats]:
        gradient = (parameters - prior) / deviations**2
        total = float(gradient @ (parameters - prior) / 2)
        for dev in languages:
            weight, (loss, slope) = min(1, most / max(len(dev.truth), 1)), _loss(dev, parameters)
            total, gradient = total + weight * loss, gradient + weight * slope
        return total, gradient

    ratios = [
        (usual, usual) if member == Member.LEXICAL or languages[0].has_fixed_mix else _LOG_BOUNDS
        for member, usual in zip(members, prior[1:-1], strict=True)
    ]
    return minimize(
        objective, prior, jac=True, method="L-BFGS-B", bounds=[_LOG_BOUNDS, *ratios, _BIAS_BOUNDS]
    ).x


def _calibration(dev: DevScores, parameters: Floats) -> Calibration:
    weights = dict(zip(dev.scores.members, _weights(parameters).astype(np.float32).tolist(), strict=True))
    bias = np.full(len(dev.support), parameters[-1] * dev.multi_label, np.float32)
    thresholds = np.full(len(dev.support), USUAL_THRESHOLD, np.float32)
    calibration = Calibration(weights, bias, thresholds)
    if dev.multi_label and len(dev.truth):
        probabilities = sigmoid(calibration.logits(dev.scores))
        common, f1 = best_threshold(probabilities, dev.truth, dev.support.sum(), dev.may_be_empty)
        thresholds[:] = common
        likely = probabilities >= _THRESHOLDS[0]
        labels, chances, truth = dev.scores.candidates[likely], probabilities[likely], dev.truth[likely]
        for label in np.flatnonzero(dev.support >= _OWN_THRESHOLD_SUPPORT):
            # Giving a label raises micro-F1 when its chance of being right is above half of that F1.
            gains = (truth[labels == label] - f1 / 2) @ (chances[labels == label, None] >= _THRESHOLDS)
            own = _THRESHOLDS[np.argmax(gains - _TIE_BREAK * np.abs(_THRESHOLDS - common))]
            thresholds[label] = (own + common) / 2
    return calibration
