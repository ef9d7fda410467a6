"""Combine the scorers' signals into one logit for each candidate label."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from mhan.decision.scores import IMPOSSIBLE, PADDING, SKIPPED, UNUSED, Scores, Signals
from mhan.decision.stacker import STACKED, Stacker
from mhan.kernels.ragged import Floats, Ints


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

    A `stacker` first makes one more signal out of all the others. In a cascade, the `fast` combiner serves
    the documents that the costly scorers skipped. It weighs some of the same signals, and changes alike.
    """

    weights: Mapping[str, float]
    bias: Floats
    stacker: Stacker | None = None
    short: ShortTexts | None = None
    fast: "Combiner | None" = None

    @property
    def inputs(self) -> set[str]:
        """The names of the scorers' signals that it reads."""
        return {*self.weights, *(self.stacker.inputs if self.stacker else ())} - {STACKED}

    def logits(self, scores: Scores) -> Floats:
        """Combine the signals into logits (documents, candidates)."""
        logits = self.offsets(scores)
        for contribution in self.contributions(scores).values():
            logits += contribution
        return logits

    def contributions(self, scores: Scores) -> dict[str, Floats]:
        """Give what each weighted signal adds to the logits, as (documents, candidates)."""
        signals = {**scores.signals, STACKED: self.stacker(scores)} if self.stacker else scores.signals
        weighted = {name: weight * signals[name] for name, weight in self._weights_for(scores).items()}
        return _where_skipped(scores, self.fast.contributions(scores), weighted) if self.fast else weighted

    def offsets(self, scores: Scores) -> Floats:
        """Give the logits (documents, candidates) before any signal is added. Padding and unused concepts
        are impossible."""
        offsets = self.bias.take(scores.candidates, mode="clip")
        if self.short and scores.shortness.any():
            offsets += scores.shortness[:, None] * self.short.shift.take(scores.candidates, mode="clip")
        offsets[(scores.candidates == PADDING) | (scores.signals.get(UNUSED, 0) > 0)] = IMPOSSIBLE
        return np.where(scores.signals[SKIPPED], self.fast.offsets(scores), offsets) if self.fast else offsets

    def slopes(self, scores: Scores) -> dict[str, Floats]:
        """Give the derivative of the logits by each signal, as (documents, candidates)."""
        ones = np.ones(scores.candidates.shape, np.float32)
        slopes = {name: weight * ones for name, weight in self._weights_for(scores).items()}
        for name, slope in self.stacker.slopes(scores).items() if self.stacker else ():
            slopes[name] = slopes.get(name, 0) + self.weights[STACKED] * slope
        return _where_skipped(scores, self.fast.slopes(scores), slopes) if self.fast else slopes

    def moved(self, factors: Mapping[str, float], shift: Floats | float) -> "Combiner":
        """Multiply the weights by `factors` and add `shift` to the bias, for short and long texts alike."""

        def scaled(weights: Mapping[str, float]) -> dict[str, float]:
            return {name: weight * factors.get(name, 1) for name, weight in weights.items()}

        short = self.short and replace(self.short, weights=scaled(self.short.weights))
        bias, fast = (self.bias + shift).astype(np.float32), self.fast and self.fast.moved(factors, shift)
        return Combiner(scaled(self.weights), bias, self.stacker, short, fast)

    def with_weights(self, weights: Mapping[str, float]) -> "Combiner":
        """Add weights for more signals, which count alike in short and long texts."""
        fast = self.fast and self.fast.with_weights(weights)
        return replace(self, weights={**self.weights, **weights}, fast=fast)

    def with_labels(self, count: int) -> "Combiner":
        """Widen the combiner to `count` labels. A new label gets the median bias of the old ones."""
        if count == len(self.bias):
            return self
        short = self.short and replace(self.short, shift=padded_with_median(self.short.shift, count))
        fast = self.fast and self.fast.with_labels(count)
        return replace(self, bias=padded_with_median(self.bias, count), short=short, fast=fast)

    def merged(self, parts: Ints, wholes: Ints) -> "Combiner":
        """Merge each label of `parts` into the one beside it in `wholes`. They get their highest bias."""
        bias = self.bias.copy()
        np.maximum.at(bias, wholes, bias[parts])
        bias[parts] = bias[wholes]
        return replace(self, bias=bias, fast=self.fast and self.fast.merged(parts, wholes))

    def _weights_for(self, scores: Scores) -> Mapping[str, Floats | float]:
        """Give each signal's weight: one number, or (documents, 1) if some documents are short."""
        if not (self.short and scores.shortness.any()):
            return {name: weight for name, weight in self.weights.items() if weight}
        shortness = scores.shortness[:, None]
        return {
            name: weight + shortness * (self.short.weights.get(name, weight) - weight)
            for name, weight in self.weights.items()
        }


def _where_skipped(scores: Scores, fast: Signals, full: Signals) -> dict[str, Floats]:
    """Take each array's rows from `fast` for the skipped documents, and from `full` for the rest."""
    skipped = scores.signals[SKIPPED]
    return {name: np.where(skipped, fast.get(name, 0), full.get(name, 0)) for name in {**full, **fast}}


def padded_with_median(values: Floats, count: int) -> Floats:
    return np.pad(values, (0, count - len(values)), "median")
