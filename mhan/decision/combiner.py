"""Turn the evidence for a document's candidate labels into log-odds.

It is a logistic regression with one small hidden layer beside it, which lets the worth of one kind of
evidence depend on another.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from mhan.kernels.ragged import Flags, Floats

Evidence = Mapping[str, Floats]

_HIDDEN = 32
_STEPS, _PAIRS_PER_STEP, _LEARNING_RATE = 3000, 512, 0.01
# Adam's rates for the mean of the gradients, and of their squares.
_MEAN_RATE, _SQUARE_RATE = 0.1, 0.01
# Against the sum of the losses, so with few pairs the hidden layer fades and a linear model is left.
_HIDDEN_PENALTY, _LINEAR_PENALTY = 10.0, 1.0
# A right pair is drawn this many times as often as a wrong one, and weighs that much less.
_RIGHT_DRAWS = 4


@dataclass(frozen=True)
class Combiner:
    """The kinds of evidence are taken in the order of their names, and held within `limits` (2, kinds).

    With a 1 after them, they go through `hidden` (kinds + 1, units) and `output` (units,), and beside that
    through `linear` (kinds + 1,).
    """

    limits: Floats
    hidden: Floats
    output: Floats
    linear: Floats

    def __call__(self, evidence: Evidence) -> Floats:
        """Evidence (pairs,) -> log-odds (pairs,)."""
        inputs = self._inputs(evidence)
        return np.maximum(inputs @ self.hidden, 0) @ self.output + inputs @ self.linear

    def slopes(self, evidence: Evidence) -> dict[str, Floats]:
        """How the log-odds change with each kind of evidence, (pairs,) each."""
        slopes = ((self._inputs(evidence) @ self.hidden > 0) * self.output) @ self.hidden.T + self.linear
        return dict(zip(sorted(evidence), slopes.T[:-1], strict=True))

    @classmethod
    def fit(cls, evidence: Evidence, truth: Flags, seed: int = 0) -> Self:
        """Finite evidence and truth, all (pairs,), from documents that the members have not learnt from."""
        table = _table(evidence)
        limits = np.stack([table.min(axis=0), table.max(axis=0)])[:, :-1]
        means, spreads = table.mean(axis=0, dtype=np.float64), table.std(axis=0, dtype=np.float64)
        # A constant stays at 0, apart from the 1 at the end.
        gains = 1 / np.where(spreads > 0, spreads, np.inf)
        means[-1], gains[-1] = 0, 1
        table -= means
        table *= gains
        hidden, output, linear = _descend(table, truth, np.random.default_rng(seed))
        standardise = np.diag(gains)
        standardise[-1] -= means * gains
        return cls(limits, standardise @ hidden, output, standardise @ linear)

    def _inputs(self, evidence: Evidence) -> Floats:
        table = _table(evidence)
        table[:, :-1] = np.clip(table[:, :-1], *self.limits)
        return table


def _table(evidence: Evidence) -> Floats:
    columns = [evidence[name] for name in sorted(evidence)]
    return np.stack([*columns, np.ones(len(columns[0]))], axis=1, dtype=np.float32)


def _descend(table: Floats, truth: Flags, random: np.random.Generator) -> tuple[Floats, Floats, Floats]:
    """`hidden`, `output` and `linear` for standardised inputs, by Adam with a rate that falls to 0."""
    width = table.shape[1]
    weights = np.zeros(width * _HIDDEN + _HIDDEN + width, np.float32)
    hidden, output, linear = (
        weights[: width * _HIDDEN].reshape(width, -1),
        weights[width * _HIDDEN : -width],
        weights[-width:],
    )
    hidden[:], output[:] = random.normal(0, width**-0.5, hidden.shape), random.normal(0, 0.1, _HIDDEN)
    linear[-1] = np.log((truth.sum() + 1) / ((~truth).sum() + 1))
    pool = np.repeat(np.arange(len(truth)), np.where(truth, _RIGHT_DRAWS, 1))
    penalties = np.repeat([_HIDDEN_PENALTY, _LINEAR_PENALTY, 0], [len(weights) - width, width - 1, 1]) / len(
        pool
    )
    importance = np.where(truth, np.float32(1 / _RIGHT_DRAWS), np.float32(1)) / _PAIRS_PER_STEP
    mean, square = np.zeros((2, len(weights)))
    for step in range(_STEPS):
        drawn = pool[random.integers(len(pool), size=_PAIRS_PER_STEP)]
        inputs = table[drawn]
        units = np.maximum(inputs @ hidden, 0)
        errors = (0.5 + 0.5 * np.tanh((units @ output + inputs @ linear) / 2) - truth[drawn]) * importance[
            drawn
        ]
        into_hidden = inputs.T @ ((units > 0) * errors[:, None] * output)
        gradient = (
            np.concatenate([into_hidden.ravel(), errors @ units, errors @ inputs]) + penalties * weights
        )
        mean += _MEAN_RATE * (gradient - mean)
        square += _SQUARE_RATE * (gradient**2 - square)
        size = np.sqrt(square / (1 - (1 - _SQUARE_RATE) ** (step + 1))) + 1e-8
        weights -= _LEARNING_RATE * (1 - step / _STEPS) * mean / size
        # The processor is slow on numbers that have all but vanished.
        weights[np.abs(weights) < 1e-12] = 0
    return hidden, output, linear
