"""Combine the scorers' signals into one logit for each candidate label."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from mhan.decision.scores import IMPOSSIBLE, PADDING, Scores
from mhan.decision.stacker import STACKED, Stacker
from mhan.kernels.ragged import Floats


@dataclass(frozen=True, eq=False)
class ShortTexts:
    """How a combiner treats a headline: with these `weights`, and with `shift` (labels,) added to its bias.

    A few words move a linear model's margins so little that its bias decides, and they move a network's
    logits so far that it is too sure. The change fades with a text's size, and ends at `limit` bytes.
    """

    limit: int
    weights: Mapping[str, float]
    shift: Floats


@dataclass(frozen=True, eq=False)
class Combiner:
    """A logit is the sum of the signals times their `weights`, plus the label's `bias` (labels,).

    A `stacker` first makes one more signal out of all the others.
    """

    weights: Mapping[str, float]
    bias: Floats
    stacker: Stacker | None = None
    short: ShortTexts | None = None

    def logits(self, scores: Scores) -> Floats:
        """Combine the signals into logits (documents, candidates)."""
        logits = self.offsets(scores)
        for contribution in self.contributions(scores).values():
            logits += contribution
        return logits

    def contributions(self, scores: Scores) -> dict[str, Floats]:
        """Give what each weighted signal adds to the logits, as (documents, candidates)."""
        signals = {**scores.signals, STACKED: self.stacker(scores)} if self.stacker else scores.signals
        return {name: weight * signals[name] for name, weight in self._weights_for(scores).items()}

    def offsets(self, scores: Scores) -> Floats:
        """Give the logits (documents, candidates) before any signal is added. A label without a bias is
        impossible."""
        offsets = self.bias.take(scores.candidates, mode="clip")
        if self.short and scores.shortness.any():
            offsets += scores.shortness[:, None] * self.short.shift.take(scores.candidates, mode="clip")
        offsets[(scores.candidates == PADDING) | (scores.candidates >= len(self.bias))] = IMPOSSIBLE
        return offsets

    def slopes(self, scores: Scores) -> dict[str, Floats]:
        """Give the derivative of the logits by each signal, as (documents, candidates)."""
        ones = np.ones(scores.candidates.shape, np.float32)
        slopes = {name: weight * ones for name, weight in self._weights_for(scores).items()}
        for name, slope in self.stacker.slopes(scores).items() if self.stacker else ():
            slopes[name] = slopes.get(name, 0) + self.weights[STACKED] * slope
        return slopes

    def moved(self, factors: Mapping[str, float], shift: Floats | float) -> "Combiner":
        """Multiply the weights by `factors` and add `shift` to the bias, for short and long texts alike."""

        def scaled(weights: Mapping[str, float]) -> dict[str, float]:
            return {name: weight * factors.get(name, 1) for name, weight in weights.items()}

        short = self.short and replace(self.short, weights=scaled(self.short.weights))
        return Combiner(scaled(self.weights), (self.bias + shift).astype(np.float32), self.stacker, short)

    def with_weights(self, weights: Mapping[str, float]) -> "Combiner":
        """Add weights for more signals, which count alike in short and long texts."""
        return replace(self, weights={**self.weights, **weights})

    def with_labels(self, count: int) -> "Combiner":
        """Widen the combiner to `count` labels. A new label gets the median bias of the old ones."""
        if count == len(self.bias):
            return self
        short = self.short and replace(self.short, shift=padded_with_median(self.short.shift, count))
        return replace(self, bias=padded_with_median(self.bias, count), short=short)

    def _weights_for(self, scores: Scores) -> Mapping[str, Floats | float]:
        """Give each signal's weight: one number, or (documents, 1) if some documents are short."""
        if not (self.short and scores.shortness.any()):
            return {name: weight for name, weight in self.weights.items() if weight}
        shortness = scores.shortness[:, None]
        return {
            name: weight + shortness * (self.short.weights.get(name, weight) - weight)
            for name, weight in self.weights.items()
        }


def padded_with_median(values: Floats, count: int) -> Floats:
    return np.pad(values, (0, count - len(values)), "median")
