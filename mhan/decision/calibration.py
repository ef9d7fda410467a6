"""From the members' scores to probabilities, and from probabilities to labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from mhan.decision.combiner import Combiner
from mhan.kernels.ragged import Flags, Floats, Ints

# Below this, `exp` would overflow float32.
_LEAST_LOGIT = -80
# Fills the row of a document that has fewer candidates than others.
PADDING = -1
_PADDED_SCORE = -1e4
# Keeps the log-odds of a certain label finite.
_LEAST_DOUBT = 1e-4


class Member(StrEnum):
    """The parts of the ensemble. Each scores a document's labels by itself."""

    NETWORK = "network"
    LEXICAL = "lexical"
    TRANSFORMER = "transformer"
    PROBE = "probe"
    # Under a label tree, what a Combiner makes of the network and of all the lexical evidence.
    COMBINED = "combined"


class Scores(NamedTuple):
    """Each member's score for each document's candidate labels. All are (documents, candidates).
    A label tree's term gives several kinds of evidence, each under its own name."""

    candidates: Ints
    members: Mapping[str, Floats]

    @classmethod
    def of_all_labels(cls, members: Mapping[str, Floats]) -> "Scores":
        shape = next(iter(members.values())).shape
        return cls(np.broadcast_to(np.arange(shape[1]), shape), members)

    @classmethod
    def of_pairs(cls, count: int, documents: Ints, labels: Ints, members: Mapping[str, Floats]) -> "Scores":
        """For `count` documents, from arrays (pairs,) that are sorted by `documents`."""
        lengths = np.bincount(documents, minlength=count)
        real = np.arange(lengths.max(initial=1)) < lengths[:, None]
        scores = {name: _padded(own.astype(np.float32), real, _PADDED_SCORE) for name, own in members.items()}
        return cls(_padded(labels, real, PADDING), scores)

    @classmethod
    def join(cls, parts: "list[Scores]") -> "Scores":
        members = {
            name: stack([own.members[name] for own in parts], _PADDED_SCORE) for name in parts[0].members
        }
        return cls(stack([own.candidates for own in parts], PADDING), members)

    def select(self, documents: Flags | Ints) -> "Scores":
        return Scores(
            self.candidates[documents], {name: own[documents] for name, own in self.members.items()}
        )


@dataclass(frozen=True)
class Calibration:
    """A logit is Σ `weights` × the members' scores + `bias`. `bias` and `thresholds` are (labels,)."""

    weights: Mapping[str, float]
    bias: Floats
    thresholds: Floats
    combiner: Combiner | None = None

    def logits(self, scores: Scores) -> Floats:
        """(documents, candidates)."""
        if Member.COMBINED in self.weights.keys() - scores.members.keys():
            scores = combined(scores, self.combiner)
        logits = self.bias[scores.candidates]
        for member, own in scores.members.items():
            logits += np.float32(self.weights[member]) * own
        return logits

    def slopes(self, member: str, scores: Scores) -> Floats:
        """Under a label tree, how one document's logits rise with a network's, (candidates,)."""
        if self.combiner is None:
            return np.zeros(scores.candidates.shape[1], np.float32)
        slopes = self.combiner.slopes({name: own[0] for name, own in scores.members.items()})
        total = sum(own for name, own in slopes.items() if name.startswith(member))
        return (self.weights[Member.COMBINED] * np.maximum(total, 0)).astype(np.float32)


def combined(scores: Scores, combiner: Combiner | None) -> Scores:
    """One score from a label tree's evidence. Without a combiner, the tree's own probability counts alone."""
    real = scores.candidates != PADDING
    evidence = {name: own[real] for name, own in scores.members.items()}
    logits = (
        combiner(evidence)
        if combiner
        else evidence["tree"] - np.log(_LEAST_DOUBT - np.expm1(evidence["tree"]))
    )
    return Scores(
        scores.candidates, {Member.COMBINED: _padded(logits.astype(np.float32), real, _PADDED_SCORE)}
    )


def stack(tables: Sequence[Floats], padding: float) -> Floats:
    """The rows of all tables, the narrower ones filled up."""
    width = max(own.shape[1] for own in tables)
    wide = (
        np.pad(own, ((0, 0), (0, width - own.shape[1])), constant_values=padding)
        if own.shape[1] < width
        else own
        for own in tables
    )
    return np.concatenate(list(wide))


def _padded(values: Floats, real: Flags, padding: float) -> Floats:
    table = np.full(real.shape, padding, values.dtype)
    table[real] = values
    return table


def softmax(logits: Floats) -> Floats:
    masses = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return masses / masses.sum(axis=-1, keepdims=True)


def sigmoid(logits: Floats) -> Floats:
    return 1 / (1 + np.exp(-np.maximum(logits, _LEAST_LOGIT)))


def decide(
    probabilities: Floats,
    multi_label: bool,
    thresholds: Floats,
    threshold: float | None = None,
    *,
    may_be_empty: bool = False,
) -> Flags:
    """probabilities (documents, candidates) -> which of them each document gets.

    Every document gets its best label, unless its set `may_be_empty` or that is below a given `threshold`.
    """
    best = np.arange(probabilities.shape[1]) == probabilities.argmax(axis=1)[:, None]
    if threshold is None:
        return (best & (not may_be_empty)) | (probabilities >= thresholds) if multi_label else best
    return (probabilities >= threshold) & (best | multi_label)
