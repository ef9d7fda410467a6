"""Fit combiners and stackers on labelled documents that the scorers have not learnt.

Each fit finds the most probable parameters under a normal prior, with SciPy's L-BFGS on torch's gradients.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.optimize import minimize

from mhan.data.label_set import LabelSet
from mhan.data.targets import Targets, values_at
from mhan.decision.combiner import Combiner
from mhan.decision.scores import OVERRIDE, PADDING, UNUSED, Scores, sigmoid, stack
from mhan.decision.stacker import Stacker, input_rows
from mhan.decision.thresholds import USUAL_THRESHOLD, label_thresholds
from mhan.kernels.ragged import Flags, Floats, Ints

if TYPE_CHECKING:
    from torch import Tensor


class Prior(NamedTuple):
    """The standard deviations of a normal prior on how far a fit moves a combiner.

    `scale` is for the log of a factor on all weights, and `ratio` for that of a factor on each weight. `bias`
    is for a shift of all labels' biases, and `label_bias` for a shift of each label's.
    """

    scale: float
    ratio: float
    bias: float
    label_bias: float = 0


# The first prior keeps the joint fit near the default weights, and the second each language near the joint
# fit.
_POOLED, _OF_A_LANGUAGE = Prior(0.6, 0.35, 1.0), Prior(0.65, 0.3, 0.5)
# In the joint fit a language counts as at most this many documents, so that no large one sets all weights.
_POOLED_DOCUMENTS = 100
# No weight is multiplied or divided by more than the exponential of this.
_LARGEST_LOG_FACTOR = 6
_FOLDS = 5
# A few dev documents that are all right prove no certainty. So the targets are smoothed as if this many
# documents had another label (Platt 1999).
_PSEUDO_MISTAKES = 0.1

_STACKER_UNITS, _STACKER_STEPS = 32, 200
# These L2 penalties are added to the summed loss, so with little data only the linear part is left.
# With a lower one, the hidden layer memorises the labels that happen to be common in dev.
_HIDDEN_PENALTY, _LINEAR_PENALTY = 40.0, 1.0
# This one is on the change of an old stacker's weights.
_CHANGE_PENALTY = 200.0
# A stacker learns from all right candidates, and from a sample of about this many wrong ones.
_WRONG_PAIRS = 60_000


@dataclass(frozen=True)
class DevScores:
    """The scores of dev documents, with the `truth` (documents, candidates). There may be no documents.

    `support` (labels,) counts each label's documents, whether or not it was their candidate.
    """

    scores: Scores
    truth: Floats
    support: Floats
    multi_label: bool
    may_be_empty: bool = False

    @classmethod
    def of(cls, scores: Scores, targets: Targets, label_set: LabelSet) -> "DevScores":
        truth = values_at(targets.values, scores.candidates)
        return cls(scores, truth, targets.support, label_set.multi_label, label_set.may_be_empty)

    @classmethod
    def join(cls, parts: "Sequence[DevScores]") -> "DevScores":
        return replace(
            parts[0],
            scores=Scores.join([part.scores for part in parts]),
            truth=stack([part.truth for part in parts], 0),
            support=np.sum([part.support for part in parts], axis=0),
        )

    def __len__(self) -> int:
        return len(self.truth)

    def select(self, documents: Flags | Ints) -> "DevScores":
        return replace(self, scores=self.scores.select(documents), truth=self.truth[documents])


def fit_combiner(start: Combiner, dev: DevScores, prior: Prior) -> Combiner:
    return _fit_together([start], [dev], prior)[0]


def fit_pooled(starts: Sequence[Combiner], devs: Sequence[DevScores], *, keep_mix: bool) -> list[Combiner]:
    """Fit a combiner for each language, from `starts` that all weigh the same signals.

    Dev sets are small, so each fit is drawn towards a joint one. With `keep_mix`, the weights keep their
    ratios.
    """
    pooled, alone = (prior._replace(ratio=0) if keep_mix else prior for prior in (_POOLED, _OF_A_LANGUAGE))
    together = _fit_together(starts, devs, pooled, _POOLED_DOCUMENTS)
    return [fit_combiner(start, dev, alone) for start, dev in zip(together, devs, strict=True)]


def out_of_fold_logits(start: Combiner, dev: DevScores, prior: Prior) -> Floats:
    """Give logits (documents, candidates) by cross-validation, each from a fit that did not see its
    document."""
    folds, logits = np.arange(len(dev)) % _FOLDS, np.empty(dev.truth.shape, np.float32)
    for fold in range(_FOLDS):
        combiner = fit_combiner(start, dev.select(folds != fold), prior)
        logits[folds == fold] = combiner.logits(dev.scores.select(folds == fold))
    return logits


def fit_thresholds(combiner: Combiner, dev: DevScores) -> Floats:
    """Fit a threshold for each label. A single-label set does not use them, and gets the default."""
    if not (dev.multi_label and len(dev)):
        return np.full(len(dev.support), USUAL_THRESHOLD, np.float32)
    probabilities = sigmoid(combiner.logits(dev.scores))
    return label_thresholds(dev.scores.candidates, probabilities, dev.truth, dev.support, dev.may_be_empty)


def calibrated_loss(margins: Floats, truth: Floats, multi_label: bool) -> float:
    """Give the log loss of one scorer's margins (documents, labels), once their scale and bias are fitted."""
    dev = DevScores(Scores.of_all_labels({"margin": margins}), truth, truth.sum(axis=0), multi_label)
    combiner = fit_combiner(
        Combiner({"margin": 1}, np.zeros(truth.shape[1], np.float32)), dev, Prior(7, 0, 10)
    )
    import torch

    return float(_log_loss(combiner, dev)(torch.ones(1), torch.zeros(1)))


def fit_stacker(dev: DevScores, seed: int, old: Stacker | None = None) -> Stacker:
    """Fit a new stacker, or move an `old` one as far as these documents call for."""
    import torch
    from torch.nn.functional import binary_cross_entropy_with_logits

    names, random = sorted(dev.scores.signals.keys() - {OVERRIDE}), np.random.default_rng(seed)
    rows, truth = input_rows(dev.scores, names), dev.truth[dev.scores.candidates != PADDING]
    limits = np.stack([rows.min(axis=0), rows.max(axis=0)])[:, :-1]
    # The fit is on standardised inputs. A constant stays at 0, apart from the 1 at the end.
    means, gains = rows.mean(axis=0, dtype=np.float64), rows.std(axis=0, dtype=np.float64)
    gains = 1 / np.where(np.append(limits[0] < limits[1], False), gains, np.inf)
    means[-1], gains[-1] = 0, 1
    standardise = np.diag(gains)
    standardise[-1] -= means * gains

    chances = np.where(truth > 0, 1, min(_WRONG_PAIRS / len(truth), 1))
    kept = random.random(len(truth)) < chances
    inputs, targets, importance = (
        torch.tensor(array, dtype=torch.float32)
        for array in (rows[kept] @ standardise, truth[kept], 1 / chances[kept])
    )
    width, units = rows.shape[1], old.output.size if old else _STACKER_UNITS
    edges = [width * units, (width + 1) * units]
    if old:
        old, start = old.with_inputs(names, limits), np.zeros(edges[1] + width)
        hidden_penalty = linear_penalty = _CHANGE_PENALTY
    else:
        base_rate = np.log((truth.sum() + 1) / ((1 - truth).sum() + 1))
        start = np.concatenate([random.normal(0, width**-0.5, edges[1]), np.zeros(width - 1), [base_rate]])
        old = Stacker(names, limits, np.zeros((width, units)), np.zeros(units), np.zeros(width))
        hidden_penalty, linear_penalty = _HIDDEN_PENALTY, _LINEAR_PENALTY
    old_units, old_output, old_linear = (
        torch.tensor(array, dtype=torch.float32)
        for array in (rows[kept] @ old.hidden, old.output, rows[kept] @ old.linear)
    )

    def loss(changes: "Tensor") -> "Tensor":
        hidden, output, linear = changes.float().tensor_split(edges)
        states = old_units.addmm(inputs, hidden.view(width, -1)).relu()
        log_odds = states @ (old_output + output) + old_linear + inputs @ linear
        penalty = hidden_penalty * changes[: edges[1]].square().sum()
        penalty += linear_penalty * linear[:-1].square().sum()
        return binary_cross_entropy_with_logits(log_odds, targets, importance, reduction="sum") + penalty / 2

    hidden, output, linear = np.split(_minimise(loss, start, steps=_STACKER_STEPS), edges)
    arrays = (
        old.hidden + standardise @ hidden.reshape(width, -1),
        old.output + output,
        old.linear + standardise @ linear,
    )
    # Rounding removes subnormal numbers, on which the processor is slow.
    return Stacker(names, old.limits, *(array.round(12).astype(np.float32) for array in arrays))


def _fit_together(
    starts: Sequence[Combiner], devs: Sequence[DevScores], prior: Prior, most_documents: float = np.inf
) -> list[Combiner]:
    """Fit one change and apply it to all `starts`. Each dev set counts as at most `most_documents`."""
    if not any(map(len, devs)):
        return list(starts)
    import torch

    names = list(starts[0].weights)
    losses = [
        (min(1, most_documents / len(dev)), _log_loss(start, dev))
        for start, dev in zip(starts, devs, strict=True)
        if len(dev)
    ]
    # The parameters are in units of the prior, in its order.
    counts = [1, len(names), 1, len(starts[0].bias) if prior.label_bias else 1]
    deviations = torch.tensor(np.repeat(prior, counts), dtype=torch.float64)

    def moves(parameters: "Tensor") -> tuple["Tensor", "Tensor"]:
        scale, ratios, bias, label_biases = (parameters * deviations).split(counts)
        return (scale + ratios).clamp(-_LARGEST_LOG_FACTOR, _LARGEST_LOG_FACTOR).exp(), bias + label_biases

    def loss(parameters: "Tensor") -> "Tensor":
        move = moves(parameters)
        return parameters @ parameters / 2 + sum(share * log_loss(*move) for share, log_loss in losses)

    factors, shift = moves(torch.from_numpy(_minimise(loss, np.zeros(len(deviations)))))
    return [start.moved(dict(zip(names, factors.tolist(), strict=True)), shift.numpy()) for start in starts]


def _log_loss(combiner: Combiner, dev: DevScores) -> Callable[["Tensor", "Tensor"], "Tensor"]:
    """Make the function from a factor for each weight, and a shift (1 or labels,), to the summed log loss."""
    import torch

    # The combiner has no say in a vocabulary's unused concepts.
    known = np.where(dev.scores.signals.get(UNUSED, 0), PADDING, dev.scores.candidates)
    dev = replace(dev, scores=dev.scores._replace(candidates=known), truth=dev.truth * (known != PADDING))
    # A softmax has nothing to say of a document whose label is no candidate.
    dev = dev.select(np.flatnonzero(dev.truth.any(axis=1) | dev.multi_label))
    by_name, silent = combiner.contributions(dev.scores), np.zeros(dev.truth.shape)
    weighted = torch.tensor(
        np.stack([by_name.get(name, silent) for name in combiner.weights], -1, dtype=float)
    )
    real, smoothing = dev.scores.candidates != PADDING, _PSEUDO_MISTAKES / (len(dev) + 1)
    smoothed = (1 - smoothing) * dev.truth + smoothing * real / real.sum(axis=1, keepdims=True).clip(1)
    offsets, truth, candidates = map(
        torch.tensor, (combiner.offsets(dev.scores), smoothed, dev.scores.candidates)
    )

    def log_loss(factors: "Tensor", shift: "Tensor") -> "Tensor":
        logits = weighted @ factors.double() + offsets + (shift[candidates] if len(shift) > 1 else shift)
        if dev.multi_label:
            return (torch.nn.functional.softplus(logits) - truth * logits).sum()
        return -(truth / truth.sum(1, keepdim=True) * logits.log_softmax(1)).sum()

    return log_loss


def _minimise(loss: Callable[["Tensor"], "Tensor"], start: Floats, steps: int = 500) -> Floats:
    import torch

    @torch.enable_grad()
    def with_gradient(point: Floats) -> tuple[float, Floats]:
        value = loss(parameters := torch.tensor(point, requires_grad=True))
        return value.item(), torch.autograd.grad(value, parameters)[0].numpy()

    return minimize(with_gradient, start, jac=True, method="L-BFGS-B", options={"maxiter": steps}).x
