"""Find a label that an extension added, in the languages that have no documents of it.

Their other scorers know only the old labels, and are sure of one of those. So the new label has a prototype:
a direction among the mean embeddings of documents. It overrides the others wherever a document lies unusually
far that way, measured against that language's own documents.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from mhan.data.label_set import LabelSet
from mhan.decision.scores import IMPOSSIBLE, OVERRIDE, Signals
from mhan.decision.statistics import EmbeddingStatistics
from mhan.kernels.checks import check_array, check_indices
from mhan.kernels.ragged import Flags, Floats, Ints
from mhan.scorers.base import Attribution, Batch, Scorer, Sizes, State, TracedBatch
from mhan.scorers.heads import Linear


class _Caution(NamedTuple):
    """The `ridge` of the discriminant, in units of the least variance, and the standard `deviations` from
    which a document gets the label."""

    ridge: float
    deviations: float


# Each prototype takes a few documents of other labels, so no more concepts than this get one at a time.
MOST_PROTOTYPES = 20
# A language without statistics borrows another's, so its documents are off centre to begin with.
_OWN_SPREAD, _BORROWED_SPREAD = _Caution(8, 2.75), _Caution(80, 4.5)
_LOGITS_A_DEVIATION = 2
# With many prototypes each must apply more rarely, and documents have heavier tails than a normal
# distribution.
_TAIL_WEIGHT = 4
_LEAST_VARIANCE = 1e-6
# A document that is corrected to lack a label gets at most these log-odds for it.
CORRECTED_LOG_ODDS = -2


@dataclass(frozen=True, eq=False)
class PrototypeScorer(Scorer):
    """The labels in `columns` (prototypes,) have the `directions` (prototypes, width).

    `head` turns a mean embedding into their log-odds. `centre` (width,) is the usual document's.
    """

    columns: Ints
    directions: Floats
    centre: Floats
    head: Linear
    label_count: int

    kind = "prototypes"

    @classmethod
    def of(
        cls,
        columns: Ints,
        directions: Floats,
        label_count: int,
        spread: EmbeddingStatistics,
        *,
        borrowed: bool,
    ) -> Self:
        """Fisher's discriminant between each direction and the documents of `spread`."""
        ridge, deviations = _BORROWED_SPREAD if borrowed else _OWN_SPREAD
        variances = 1 / np.square(spread.axes).sum(axis=1)
        axes = spread.axes * np.sqrt(variances)[:, None]
        # Mean embeddings have length 1, which gives the variance that is left for all other axes.
        left = 1 - spread.mean @ spread.mean - variances.sum()
        least = max(left / (len(spread.mean) - len(axes)), _LEAST_VARIANCE)
        main = directions @ axes.T
        rest = (directions - main @ axes) / (least + ridge * least)
        main /= variances + ridge * least
        spreads = np.sqrt(np.square(main) @ variances + least * np.square(rest).sum(axis=1))
        weight = _LOGITS_A_DEVIATION * (main @ axes + rest) / spreads[:, None].clip(_LEAST_VARIANCE)
        threshold = _LOGITS_A_DEVIATION * np.sqrt(deviations**2 + _TAIL_WEIGHT * np.log(len(columns)))
        head = Linear(weight.astype(np.float32), -(weight @ spread.mean + threshold).astype(np.float32))
        return cls(columns, directions, spread.mean, head, label_count)

    def propose(self, batch: Batch) -> Ints:
        documents, numbers = np.nonzero(self.head(batch.vectors("mean")) > CORRECTED_LOG_ODDS)
        return documents * self.label_count + self.columns[numbers]

    def score(self, batch: Batch, candidates: Ints | None) -> Signals:
        log_odds = np.full((len(batch.documents), self.label_count), IMPOSSIBLE, np.float32)
        log_odds[:, self.columns] = self.head(batch.vectors("mean"))
        return {OVERRIDE: log_odds if candidates is None else np.take_along_axis(log_odds, candidates, 1)}

    def evidence(self, batch: TracedBatch, attribution: Attribution) -> Floats:
        is_prototype = attribution.candidates[:, None] == self.columns
        return batch.vector_shares(
            {"mean": self.head.weight.T @ is_prototype.T @ attribution.directions[OVERRIDE]}
        )

    def with_labels(self, label_set: LabelSet) -> Self:
        return self if len(label_set) == self.label_count else replace(self, label_count=len(label_set))

    def joined(self, other: Self) -> Self:
        parts = zip(
            (self.columns, self.directions, *self.head),
            (other.columns, other.directions, *other.head),
            strict=True,
        )
        columns, directions, *head = map(np.concatenate, parts)
        return replace(other, columns=columns, directions=directions, head=Linear(*head))

    def select(self, kept: Flags | Ints) -> Self:
        head = Linear(*(array[kept] for array in self.head))
        return replace(self, columns=self.columns[kept], directions=self.directions[kept], head=head)

    def corrected(self, means: Floats, wrong: Flags) -> Self:
        """No longer gives the labels that are `wrong` (documents, labels) to documents with these `means`.

        Each step is the smallest that does so (Crammer et al. 2006), and leaves the usual document alone.
        """
        weight, bias = (array.copy() for array in self.head)
        for document, number in np.argwhere(wrong[:, self.columns] & (self.head(means) > 0)):
            away = means[document] - self.centre
            excess = max(weight[number] @ means[document] + bias[number] - CORRECTED_LOG_ODDS, 0)
            step = excess * away / max(away @ away, _LEAST_VARIANCE)
            weight[number], bias[number] = weight[number] - step, bias[number] + step @ self.centre
        return self if np.array_equal(weight, self.head.weight) else replace(self, head=Linear(weight, bias))

    def state(self) -> State:
        arrays = {"columns": self.columns, "directions": self.directions, "centre": self.centre}
        return State({}, arrays | self.head._asdict())

    @classmethod
    def from_state(cls, state: State, sizes: Sizes) -> Self:
        arrays = state.arrays
        count, width = arrays["columns"].size, sizes.widths["mean"]
        check_array(arrays["columns"], "the prototypes' columns", shape=(count,))
        check_indices(arrays["columns"], "the prototypes' columns", sizes.labels)
        shapes = {
            "directions": (count, width),
            "centre": (width,),
            "weight": (count, width),
            "bias": (count,),
        }
        for name, shape in shapes.items():
            check_array(arrays[name], f"the prototypes' {name}", np.floating, shape)
        head = Linear(arrays["weight"], arrays["bias"])
        return cls(arrays["columns"], arrays["directions"], arrays["centre"], head, sizes.labels)
