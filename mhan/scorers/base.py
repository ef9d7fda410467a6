"""The one interface of everything that scores labels: the network, a linear model, a label tree and so on.

To add a scorer, subclass `Scorer` with a new `kind`, and put it in a classifier. Prediction, explanations,
calibration, extension and saving then work with it.
"""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from mhan.data.document import Document
from mhan.data.label_set import LabelSet
from mhan.decision.scores import Signals
from mhan.errors import MhanError
from mhan.kernels.ragged import Flags, Floats, Ints
from mhan.system.arrays import Arrays
from mhan.text.word_cache import Segmented

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    from mhan.data.targets import Targets

# The module that defines each kind. It is imported when a model has that kind, since some are slow to load.
_MODULES = {
    "network": "mhan.scorers.network",
    "transformer": "mhan.scorers.transformer.scorer",
    "linear": "mhan.scorers.linear.scorer",
    "openings": "mhan.scorers.linear.scorer",
    "tree": "mhan.scorers.tree.scorer",
    "prototypes": "mhan.scorers.prototypes",
    "concept names": "mhan.scorers.concept_names",
    "indexed tree": "mhan.storage.migrations.neighbours",
}
_CLASSES: dict[str, type["Scorer"]] = {}

Result = TypeVar("Result")


class Batch(Protocol):
    """Documents of one language, and what has been computed for them. All label sets share it."""

    @property
    def documents(self) -> Sequence[Document]: ...

    @property
    def segmented(self) -> Segmented: ...

    def vectors(self, source: str) -> Floats:
        """Give document vectors (documents, width) from the `network`, `transformer`, `probe` or `mean`."""

    def segment(self, rows: Ints) -> Segmented:
        """Split some of the documents into words again, in a word cache that holds the words of no others."""

    def abridged(self, rows: Ints, passages: int) -> Self:
        """Give a batch of some of the documents, of which a transformer reads only so many `passages`: those
        that get most of the network's attention."""

    def once(self, key: Hashable, compute: Callable[[], Result]) -> Result:
        """Give the result of `compute`, which runs only the first time that `key` is asked for."""


class TracedBatch(Batch, Protocol):
    """One document that is being explained.

    `spans` (words, 2) are the offsets of its words, and `places` has the middle of each word of `segmented`.
    """

    spans: Ints
    places: Ints

    def by_word(self, places: Ints, shares: Floats) -> Floats:
        """Sum shares (items, k), which stand at `places` (items,) in the text, for each word: (words, k)."""

    def vector_shares(self, directions: Mapping[str, Floats]) -> Floats:
        """Give each word's share (words, k) of the sum of `vectors(source) @ directions[source]`."""


class Attribution(NamedTuple):
    """How the log-odds of k `labels` of one document depend on the signals of its `candidates`.

    `directions` has the gradients (candidates, k) for each signal that counts. `log_odds` gives the log-odds
    (k,) with some signals replaced, for a scorer whose effect is far from linear.
    """

    labels: Ints
    candidates: Ints
    directions: Mapping[str, Floats]
    log_odds: Callable[[Signals], Floats]


class UsualWeight(NamedTuple):
    """A signal's default weight, before it is fitted on dev: in a trained language, in any other, and for a
    headline."""

    trained: float
    untrained: float
    short: float


class Labelled(NamedTuple):
    documents: Sequence[Document]
    targets: "Targets"

    def select(self, rows: Ints) -> "Labelled":
        return Labelled([self.documents[row] for row in rows.tolist()], self.targets[rows])

    def evenly_sampled(self, most: int) -> "Labelled":
        """Take at most this many documents, at even steps through all of them."""
        count = len(self.targets)
        return self.select(np.linspace(0, count - 1, min(most, count), dtype=int))


class Corrections(NamedTuple):
    """Says that the documents are a few corrections, and no fair sample of their labels.

    `given` (documents, labels) are the labels that the classifier gives them now. `documents_seen` counts the
    labelled documents that it has had in their language, with these. `leads` (documents, labels) say by how
    much the other scorers favour a wrong label, in units of a linear model's margin.
    """

    given: "csr_array"
    leads: "csr_array"
    documents_seen: int


@dataclass(frozen=True)
class Task:
    """What a scorer learns from.

    `replayed` (documents,) flags those of `train` that it has learnt before. Labels that are `noisy` call
    for more regularisation, and `style` allows style features. What a scorer puts in `finished` survives an
    interruption, so that `--resume` can skip that work.
    """

    label_set: LabelSet
    lang: str
    train: Labelled
    dev: Labelled | None = None
    replayed: Flags | None = None
    corrections: Corrections | None = None
    seed: int = 0
    style: bool = False
    noisy: bool = False
    finished: MutableMapping[str, Arrays] = field(default_factory=dict)

    @property
    def fresh(self) -> Flags:
        """Which training documents are not replayed, (documents,)."""
        return np.ones(len(self.train.targets), bool) if self.replayed is None else ~self.replayed


class State(NamedTuple):
    """A scorer as JSON and arrays."""

    entry: dict[str, Any]
    arrays: Arrays


class Sizes(NamedTuple):
    """What a stored scorer must fit: the number of labels, and the width of each source of vectors."""

    labels: int
    widths: Mapping[str, int | None]


class Scorer(ABC):
    """Gives named signals for the labels of one label set. It never changes, and languages may share it."""

    kind: ClassVar[str]
    # The signals that a combiner weighs. Any others only feed a stacker.
    usual_weights: ClassVar[Mapping[str, UsualWeight]] = {}
    # Does it work in languages that it has not learnt?
    multilingual: ClassVar[bool] = False
    # Does `learn` teach it the words of documents? The networks learn in a training run instead.
    learns_words: ClassVar[bool] = False
    # Is it so slow that a cascade asks it only about the documents that the others are unsure of?
    costly: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            _CLASSES[cls.kind] = cls

    def propose(self, batch: Batch) -> Ints:
        """List the likely labels of a large set, as pairs `document * labels + label` in any order."""
        return np.zeros(0, np.int64)

    @abstractmethod
    def score(self, batch: Batch, candidates: Ints | None) -> Signals:
        """Give signals (documents, candidates), for all labels if `candidates` is None. Padding may get any
        value."""

    @abstractmethod
    def evidence(self, batch: TracedBatch, attribution: Attribution) -> Floats:
        """Give what each word adds, through this scorer, to the log-odds of each label: (words, k)."""

    @abstractmethod
    def with_labels(self, label_set: LabelSet) -> Self:
        """Give the scorer for the same set with labels appended or renamed, or itself if nothing changes."""

    @classmethod
    def fit(cls, task: Task) -> Self:
        """Make a new scorer that has learnt only these documents. One that `learns_words` must implement
        this."""
        raise NotImplementedError

    def learn(self, task: Task) -> Self:
        """Give a scorer that has also learnt these documents, whose label set may have changed."""
        return self.with_labels(task.label_set)

    @abstractmethod
    def state(self) -> State: ...

    @classmethod
    @abstractmethod
    def from_state(cls, state: State, sizes: Sizes) -> Self:
        """Rebuild a stored scorer. Raise ValueError if its arrays do not fit, since a model may come from
        anywhere."""

    def parameters(self) -> dict[str, int]:
        """Count its parameters, under the names that `mhan info` shows."""
        return {self.kind: sum(array.size for array in self.state().arrays.values())}


def scorer_class(kind: str) -> type[Scorer]:
    if kind in _MODULES:
        importlib.import_module(_MODULES[kind])
    if kind not in _CLASSES:
        raise MhanError(f'the model has a scorer of the unknown kind "{kind}"; upgrade mhan')
    return _CLASSES[kind]
