"""Linear models as scorers: one for whole documents, and a small one for headlines."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mhan.data.label_set import LabelSet
from mhan.decision.scores import Signals
from mhan.kernels.checks import check_array, require
from mhan.kernels.ragged import Floats, Ints
from mhan.scorers.base import Attribution, Batch, Scorer, Sizes, State, Task, TracedBatch, UsualWeight
from mhan.scorers.linear.matrix import DenseMatrix, SparseMatrix
from mhan.scorers.linear.model import LinearModel
from mhan.scorers.linear.openings import HEADLINE_SIZE, shortness
from mhan.scorers.linear.space import FeatureSpace

_SPARSE_ARRAYS = ("row_starts", "columns", "values")


@dataclass(frozen=True, eq=False)
class LinearScorer(Scorer):
    """Gives each label's margin. It knows the words of one language."""

    model: LinearModel

    kind = "linear"
    usual_weights = {"linear": UsualWeight(trained=2.4, untrained=2.4, short=1.0)}  # noqa: RUF012
    learns_words = True

    @classmethod
    def fit(cls, task: Task) -> Self:
        # Fitting imports SciPy, which a prediction should not wait for.
        from mhan.scorers.linear.learning import learn_documents

        return cls(learn_documents(task, None))

    def learn(self, task: Task) -> Self:
        from mhan.scorers.linear.learning import learn_documents

        return replace(self, model=learn_documents(task, self.with_labels(task.label_set).model))

    def score(self, batch: Batch, candidates: Ints | None) -> Signals:
        margins = self._margins(batch)
        return {self.kind: margins if candidates is None else np.take_along_axis(margins, candidates, 1)}

    def evidence(self, batch: TracedBatch, attribution: Attribution) -> Floats:
        directions = np.zeros((len(self.model.bias), len(attribution.labels)), np.float32)
        directions[attribution.candidates] = attribution.directions.get(self.kind, 0)
        return batch.by_word(*self.model.evidence(batch.segmented, batch.places, directions))

    def with_labels(self, label_set: LabelSet) -> Self:
        if len(label_set) == len(self.model.bias):
            return self
        from mhan.scorers.linear.fitting import widened

        return replace(self, model=widened(self.model, len(label_set)))

    def state(self) -> State:
        entry, arrays = self.model.space.state()
        names = ("weights",) if isinstance(self.model.matrix, DenseMatrix) else _SPARSE_ARRAYS
        return State(
            entry | {"cost": self.model.cost},
            arrays
            | {"bias": self.model.bias, "mean": self.model.mean}
            | {name: getattr(self.model.matrix, name) for name in names},
        )

    @classmethod
    def from_state(cls, state: State, sizes: Sizes) -> Self:
        return cls(_model_from(state, sizes))

    def parameters(self) -> dict[str, int]:
        return {"lexical": self.model.matrix.size + self.model.bias.size}

    def _margins(self, batch: Batch) -> Floats:
        return self.model.margins(batch.segmented)


@dataclass(frozen=True, eq=False)
class OpeningsScorer(LinearScorer):
    """Learns from the titles and first words of documents, and scores only texts of under `limit` bytes."""

    limit: int = 2 * HEADLINE_SIZE

    kind = "openings"
    usual_weights = {"openings": UsualWeight(trained=0, untrained=0, short=2.0)}  # noqa: RUF012

    @classmethod
    def fit(cls, task: Task) -> Self:
        from mhan.scorers.linear.learning import learn_openings

        return cls(learn_openings(task, None))

    def learn(self, task: Task) -> Self:
        from mhan.scorers.linear.learning import learn_openings

        return replace(self, model=learn_openings(task, self.with_labels(task.label_set).model))

    def state(self) -> State:
        entry, arrays = super().state()
        return State(entry | {"limit": self.limit}, arrays)

    @classmethod
    def from_state(cls, state: State, sizes: Sizes) -> Self:
        require(state.entry["limit"] > HEADLINE_SIZE, "the limit of short texts is too low")
        return cls(_model_from(state, sizes), state.entry["limit"])

    def _margins(self, batch: Batch) -> Floats:
        margins = np.zeros((len(batch.documents), len(self.model.bias)), np.float32)
        if len(rows := np.flatnonzero(shortness(batch, self.limit))):
            margins[rows] = self.model.margins(batch.segment(rows))
        return margins


def _model_from(state: State, sizes: Sizes) -> LinearModel:
    space, arrays, cost = FeatureSpace.from_state(state), state.arrays, state.entry["cost"]
    require(0 < cost < np.inf, "cost: it is not above 0")
    check_array(arrays["bias"], "bias", np.float32, (sizes.labels,))
    check_array(arrays["mean"], "mean", np.float16, space.buckets.shape)
    if "weights" in arrays:
        check_array(arrays["weights"], "weights", shape=(len(space.buckets), sizes.labels))
        return LinearModel(space, DenseMatrix(arrays["weights"]), arrays["bias"], arrays["mean"], cost)
    check_array(arrays["row_starts"], "row_starts", shape=(len(space.buckets) + 1,))
    row_starts, columns, values = (arrays[name] for name in _SPARSE_ARRAYS)
    return LinearModel(
        space, SparseMatrix(row_starts, columns, values, sizes.labels), arrays["bias"], arrays["mean"], cost
    )
