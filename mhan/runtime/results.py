"""What a model says about a document."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

_OPTIONAL = ("error", "label_sets", "names", "abstained", "model")


@dataclass(frozen=True)
class Prediction:
    """`labels` is the decision, and `scores` the best probabilities, highest first.

    `setting` is `supervised`, `cross_label_set`, `adapted` or `zero_shot`. A document that could not be
    classified has no labels, and an `error` that says why.

    Where the document's language has several label sets, these fields describe the first, and `label_sets`
    has the `labels` and `scores` of each. Where labels are a vocabulary's ids, `names` has the names.

    Under `auto`, `abstained` says why there is no answer: `uncertain`, `unfamiliar`, `drifted` or
    `uncalibrated`.

    `model` is the id of the model that answered. Two models' predictions are equal if their answers are.
    """

    id: str | None
    lang: str | None
    label_set: str | None
    setting: str | None
    labels: list[str]
    scores: dict[str, float]
    error: str | None = None
    label_sets: dict[str, dict[str, Any]] | None = None
    names: dict[str, str] | None = None
    abstained: str | None = None
    model: str | None = field(default=None, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """Give the prediction as it is written in JSON, without the optional fields that are empty."""
        return {
            name: value for name, value in vars(self).items() if name not in _OPTIONAL or value is not None
        }


class Word(NamedTuple):
    """A word's share of its sentence's attention."""

    start: int
    end: int
    weight: float


class Sentence(NamedTuple):
    """A sentence's share of the document's attention."""

    start: int
    end: int
    weight: float
    words: list[Word]


class Evidence(NamedTuple):
    """What a word adds to a label's log-odds; a negative score speaks against the label."""

    start: int
    end: int
    score: float


@dataclass(frozen=True, kw_only=True)
class Explanation(Prediction):
    """A prediction with its attention, and for each label every word's evidence, highest first.

    Offsets count characters in `text`. The evidence for a label that an earlier label set also shows stands
    under "set: label".
    """

    text: str
    sentences: list[Sentence]
    evidence: dict[str, list[Evidence]]

    def to_dict(self) -> dict[str, Any]:
        fields = {name: value for name, value in super().to_dict().items() if name != "text"}
        return fields | {
            "sentences": [
                {**sentence._asdict(), "words": [word._asdict() for word in sentence.words]}
                for sentence in self.sentences
            ],
            "evidence": {label: [word._asdict() for word in words] for label, words in self.evidence.items()},
        }
