"""One explanation beside its document's true labels, as the pages and the terminal show it."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple

from mhan.report.shading import Layer, evidence_layers
from mhan.report.wording import label_set_text, language_text, setting_text
from mhan.runtime.results import Explanation

_OPENING_CHARACTERS = 120
# Scores have six digits, so one that reads 0 or 1 is only known to be this close to it.
_ROUNDED_AWAY = 5e-7


class Verdict(StrEnum):
    """How a label or a whole document compares with the file. Only a label is ever `MISSED`."""

    RIGHT = "right"
    WRONG = "wrong"
    MISSED = "missed"


class ShownLabel(NamedTuple):
    """A label with what is known of it: its probability, its verdict and its evidence."""

    label: str
    name: str
    score: float | None
    is_given: bool
    verdict: Verdict | None
    layer: Layer | None

    @property
    def log_odds(self) -> float:
        probability = min(max(self.score or 0, _ROUNDED_AWAY), 1 - _ROUNDED_AWAY)
        return math.log(probability / (1 - probability))

    @property
    def unexplained(self) -> float:
        """The part of the log-odds that no word accounts for."""
        return self.log_odds - (self.layer.total if self.layer else 0)

    @property
    def bound(self) -> str:
        """The sign to put before both figures above, where rounding has left only a bound."""
        return "≤" if self.score == 0 else "≥" if self.score == 1 else ""


class Part(NamedTuple):
    """One label set's labels, likeliest first. `truth` has the names of the file's labels, if it says."""

    label_set: str
    labels: list[ShownLabel]
    truth: list[str] | None
    is_foreign: bool

    @property
    def is_checked(self) -> bool:
        return self.truth is not None and not self.is_foreign

    @property
    def given(self) -> list[ShownLabel]:
        return [label for label in self.labels if label.is_given]

    def judged(self, verdict: Verdict | None) -> list[ShownLabel]:
        """Pick the labels with this verdict. None picks those that were given and cannot be checked."""
        return [label for label in self.labels if label.verdict == verdict and (verdict or label.is_given)]


@dataclass(frozen=True)
class Card:
    """`place` names a document that has no id.

    `truth` has the file's labels for each label set that it says anything about, and `names` has their names.
    In the `foreign` sets, the file's labels are of another kind, so they make no prediction right or wrong.
    """

    explanation: Explanation
    place: str = ""
    truth: Mapping[str, Sequence[str]] = field(default_factory=dict)
    names: Mapping[str, str] = field(default_factory=dict)
    foreign: Collection[str] = ()

    @property
    def name(self) -> str:
        return self.explanation.id or self.place

    @property
    def opening(self) -> str:
        return self.explanation.text.strip()[:_OPENING_CHARACTERS].partition("\n")[0]

    @property
    def route(self) -> str:
        """The language, the label set and the setting, as far as they are known."""
        explanation = self.explanation
        only_set = None if explanation.label_sets else explanation.label_set
        facts = [
            explanation.lang and f"language {language_text(explanation.lang)}",
            only_set and f"label set {label_set_text(only_set)}",
            explanation.setting and setting_text(explanation.setting),
        ]
        return " · ".join(filter(None, facts))

    @property
    def verdict(self) -> Verdict | None:
        """A document is wrong if any label is wrong or missed, and has no verdict if nothing was checked."""
        if not any(part.is_checked for part in self.parts):
            return None
        is_wrong = any(part.judged(Verdict.WRONG) or part.judged(Verdict.MISSED) for part in self.parts)
        return Verdict.WRONG if is_wrong else Verdict.RIGHT

    @property
    def first_shown(self) -> ShownLabel | None:
        """The label whose evidence a page opens with: a mistake if there is one, and else the likeliest."""
        explained = [label for part in self.parts for label in part.labels if label.layer]
        order = {Verdict.WRONG: 0, Verdict.MISSED: 1}
        return min(explained, key=lambda label: order.get(label.verdict or Verdict.RIGHT, 2), default=None)

    @cached_property
    def parts(self) -> list[Part]:
        keys = evidence_keys(self.explanation)
        layers = {keys[layer.label or ""]: layer for layer in evidence_layers(self.explanation)}
        names, parts = {**self.names, **(self.explanation.names or {})}, []
        for label_set, answer in answers_of(self.explanation).items():
            truth, scores, given = self.truth.get(label_set), answer["scores"], answer["labels"]
            checked_against = None if label_set in self.foreign else truth
            explained = [label for in_set, label in layers if in_set == label_set]
            labels = [
                ShownLabel(
                    label,
                    names.get(label, label),
                    scores.get(label),
                    label in given,
                    _verdict(label, given, checked_against),
                    layers.get((label_set, label)),
                )
                for label in dict.fromkeys([*scores, *explained, *(checked_against or ())])
            ]
            true_names = None if truth is None else [names.get(label, label) for label in truth]
            parts.append(Part(label_set, labels, true_names, label_set in self.foreign))
        return parts


def _verdict(label: str, given: Collection[str], truth: Collection[str] | None) -> Verdict | None:
    if truth is None:
        return None
    if label in given:
        return Verdict.RIGHT if label in truth else Verdict.WRONG
    return Verdict.MISSED if label in truth else None


def answers_of(explanation: Explanation) -> dict[str, dict[str, Any]]:
    """Get the `labels` and `scores` under each label set. A document that was not classified has none."""
    if explanation.label_set is None:
        return {}
    only = {"labels": explanation.labels, "scores": explanation.scores}
    return explanation.label_sets or {explanation.label_set: only}


def evidence_keys(explanation: Explanation) -> dict[str, tuple[str, str]]:
    """Find the label set and the label behind each key of `evidence`, whose keys come set by set."""
    answers, keys = answers_of(explanation), {}
    sets = list(answers)
    for key in explanation.evidence:
        readings = [(name, key.removeprefix(f"{name}: ")) for name in sets]
        scored = (pair for pair in readings if pair[1] in answers[pair[0]]["scores"])
        keys[key] = next(scored, readings[0])
        sets = sets[sets.index(keys[key][0]) :]
    return keys
