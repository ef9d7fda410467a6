"""A small network that turns a large label set's many signals into one, as in stacked generalisation.

It is a logistic regression with one hidden layer beside it, which lets the worth of one signal depend on
another.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mhan.decision.scores import PADDING, Scores, Signals, signal_of_pairs
from mhan.kernels.checks import check_array
from mhan.kernels.ragged import Floats, Ints

# The name of the signal that a stacker gives.
STACKED = "stacked"
# A head's logits mean little by themselves, so they are compared with those of the leaders: the first so many
# labels by the signal `rank`.
_LEADERS, _LOGIT, _GAP, _RANK = 10, "_logit", "_gap", "rank"


@dataclass(frozen=True, eq=False)
class Stacker:
    """Reads the signals that `inputs` names, clips them to `limits` (2, inputs), and appends a 1.

    Its result is the sum of a hidden layer, with the weights `hidden` (inputs + 1, units) and `output`
    (units,), and of a linear model with the weights `linear` (inputs + 1,).
    """

    inputs: Sequence[str]
    limits: Floats
    hidden: Floats
    output: Floats
    linear: Floats

    def __post_init__(self) -> None:
        count, units = len(self.inputs), self.output.size
        shapes = {
            "limits": (2, count),
            "hidden": (count + 1, units),
            "output": (units,),
            "linear": (count + 1,),
        }
        for name, shape in shapes.items():
            check_array(getattr(self, name), f"the stacker's {name}", np.floating, shape)

    def __call__(self, scores: Scores) -> Floats:
        """Give log-odds (documents, candidates)."""
        rows = self._rows(scores)
        log_odds = np.maximum(rows @ self.hidden, 0) @ self.output + rows @ self.linear
        return signal_of_pairs(log_odds, scores.candidates)

    def slopes(self, scores: Scores) -> dict[str, Floats]:
        """Give the derivative of the log-odds by each input signal, as (documents, candidates)."""
        by_input = ((self._rows(scores) @ self.hidden > 0) * self.output) @ self.hidden.T + self.linear
        slopes: dict[str, Floats] = {}
        for name, slope in zip(self.inputs, by_input.T, strict=False):
            signal = name.replace(_GAP, _LOGIT)
            slopes[signal] = slopes.get(signal, 0) + signal_of_pairs(slope, scores.candidates)
        return slopes

    def with_inputs(self, inputs: Sequence[str], limits: Floats) -> "Stacker":
        """Read these `inputs`, which include the old ones, over at least these `limits` (2, inputs). A new
        input has no effect yet."""
        places = [*map(inputs.index, self.inputs), len(inputs)]
        hidden = np.zeros((len(inputs) + 1, self.output.size), np.float32)
        linear, (low, high) = np.zeros(len(inputs) + 1, np.float32), limits.copy()
        hidden[places], linear[places] = self.hidden, self.linear
        np.minimum.at(low, places[:-1], self.limits[0])
        np.maximum.at(high, places[:-1], self.limits[1])
        return Stacker(inputs, np.stack([low, high]), hidden, self.output, linear)

    def _rows(self, scores: Scores) -> Floats:
        rows = input_rows(scores, self.inputs)
        for signal, low, high in zip(rows.T, *self.limits, strict=False):
            signal.clip(low, high, out=signal)
        return rows


def gaps(signals: Signals, candidates: Ints) -> dict[str, Floats]:
    """Derive `NAME_gap` from each signal `NAME_logit`: its difference from the highest among the leaders."""
    leads = (candidates != PADDING) & (signals.get(_RANK, np.zeros(1)) < np.log1p(_LEADERS - 0.5))
    return {
        name.replace(_LOGIT, _GAP): values
        - np.where(leads, values, values.min(initial=0)).max(axis=1, keepdims=True)
        for name, values in signals.items()
        if name.endswith(_LOGIT)
    }


def input_rows(scores: Scores, names: Sequence[str]) -> Floats:
    """Give each candidate that is not padding a row of these signals and a 1: (pairs, names + 1)."""
    real = np.flatnonzero(scores.candidates != PADDING)
    signals = np.ones((len(names) + 1, len(real)), np.float32)
    for signal, name in zip(signals, names, strict=False):
        signal[:] = scores.signals[name].take(real)
    return signals.T
