"""What the networks have in common as scorers: each is a linear head on a document vector."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple, Self

import numpy as np

from mhan.data.label_set import LabelSet
from mhan.decision.scores import Signals, candidate_pairs, signal_of_pairs
from mhan.embeddings.embedding import unit_rows
from mhan.kernels.checks import check_array
from mhan.kernels.compiled import kernel
from mhan.kernels.ragged import Floats, Ints, as_floats, as_ints
from mhan.kernels.rounded import RoundedLayer
from mhan.kernels.selection import highest
from mhan.scorers.base import Attribution, Batch, Scorer, Sizes, State, TracedBatch

# The heads propose this many labels of a large set, and find them for so many documents at a time.
_PROPOSED, _DOCUMENTS_AT_ONCE = 30, 128
COSINE_SCALE = 18
# The mean of a label's documents is drawn towards zero as if by this many more, so a rare label goes by its
# name.
_PRIOR_DOCUMENTS = 3
# Names count this many times as much as they agree with their labels' documents, and at least the second.
_NAME_WEIGHT, _LEAST_NAME_WEIGHT = 2.5, 0.02


class Linear(NamedTuple):
    """weight (outputs, inputs), bias (outputs,)."""

    weight: Floats
    bias: Floats

    def __call__(self, inputs: Floats) -> Floats:
        outputs = inputs @ self.weight.T
        outputs += self.bias
        return outputs

    def widened(self, outputs: int) -> "Linear":
        """With more outputs, which never exceed all of the old ones."""
        new = 0, outputs - len(self.bias)
        return Linear(np.pad(self.weight, (new, (0, 0)), "mean"), np.pad(self.bias, new, "minimum"))


def label_vectors(names: Floats, sums: Floats, counts: Floats, most_name_weight: float = 1) -> Floats:
    """Rows (labels, width) for a head, from centred vectors of length 1.

    They are those of the labels' `names` (labels, width), and the `sums` of those of their documents, of
    which there are `counts` (labels,). Vague names and codes, which documents do not bear out, count little.
    """
    means = sums / (counts[:, None] + _PRIOR_DOCUMENTS)
    agreement = (names * sums).sum() / max(counts @ np.square(names).sum(axis=1), 1)
    weight = np.clip(_NAME_WEIGHT * agreement, _LEAST_NAME_WEIGHT, most_name_weight)
    return longest_row(names.shape[1]) * unit_rows(weight * names + means).astype(np.float32)


def longest_row(width: int) -> float:
    """A normalised document vector has the length √width, so with such a row a logit is a scaled cosine."""
    return COSINE_SCALE / width**0.5


@dataclass(frozen=True, eq=False)
class HeadScorer(Scorer):
    """`heads` are by the source of their vectors, which also names their signals.

    Among candidates, a signal is the log-probability under a softmax over all labels, as the head learnt it.
    The logit itself is then the signal `SOURCE_logit`.
    """

    heads: Mapping[str, Linear]
    multilingual = True

    @property
    def label_count(self) -> int:
        return len(next(iter(self.heads.values())).bias)

    def propose(self, batch: Batch) -> Ints:
        best, _ = self._search(batch)
        return (np.arange(len(best))[:, None] * self.label_count + best).ravel()

    def score(self, batch: Batch, candidates: Ints | None) -> Signals:
        if candidates is None:
            return {source: head(batch.vectors(source)) for source, head in self.heads.items()}
        (documents, labels), (_, log_totals), signals = candidate_pairs(candidates), self._search(batch), {}
        for source, (weight, bias) in self.heads.items():
            logits = (
                _products(as_floats(weight), labels, as_floats(batch.vectors(source)), as_ints(documents))
                + bias[labels]
            )
            signals[source] = signal_of_pairs(logits - log_totals[source][documents], candidates)
            signals[f"{source}_logit"] = signal_of_pairs(logits, candidates)
        return signals

    def evidence(self, batch: TracedBatch, attribution: Attribution) -> Floats:
        nothing, by_source = np.zeros((len(attribution.candidates), len(attribution.labels)), np.float32), {}
        for source, head in self.heads.items():
            directions = sum(
                attribution.directions.get(name, nothing) for name in (source, f"{source}_logit")
            )
            by_source[source] = head.weight[attribution.candidates].T @ directions
        return batch.vector_shares(by_source)

    def with_labels(self, label_set: LabelSet) -> Self:
        if len(label_set) == self.label_count:
            return self
        return type(self)({source: head.widened(len(label_set)) for source, head in self.heads.items()})

    def state(self) -> State:
        heads = self.heads.items()
        return State(
            {}, {f"{name}.{part}": array for name, head in heads for part, array in head._asdict().items()}
        )

    @classmethod
    def from_state(cls, state: State, sizes: Sizes) -> Self:
        heads = {}
        for source in cls.usual_weights:
            heads[source] = head = Linear(*(state.arrays[f"{source}.{part}"] for part in Linear._fields))
            check_array(head.weight, f"{source}.weight", np.float32, (sizes.labels, sizes.widths[source]))
            check_array(head.bias, f"{source}.bias", np.float32, (sizes.labels,))
        return cls(heads)

    def parameters(self) -> dict[str, int]:
        return {"heads": sum(array.size for head in self.heads.values() for array in head)}

    @cached_property
    def _rounded(self) -> dict[str, RoundedLayer]:
        return {source: RoundedLayer(*head) for source, head in self.heads.items()}

    def _search(self, batch: Batch) -> tuple[Ints, dict[str, Floats]]:
        """The best labels (documents, proposed), and the logarithm of each softmax's sum (documents,)."""

        def search() -> tuple[Ints, dict[str, Floats]]:
            count, kept = len(batch.documents), min(_PROPOSED, self.label_count)
            best = np.empty((count, kept), np.intp)
            log_totals = {source: np.empty(count, np.float32) for source in self.heads}
            for first in range(0, count, _DOCUMENTS_AT_ONCE):
                block = slice(first, first + _DOCUMENTS_AT_ONCE)
                logits = {
                    source: head(batch.vectors(source)[block]) for source, head in self._rounded.items()
                }
                best[block] = highest(reduce(np.add, logits.values()), kept)
                for source, table in logits.items():
                    table -= (peaks := table.max(axis=1, keepdims=True))
                    log_totals[source][block] = peaks[:, 0] + np.log(np.exp(table, out=table).sum(axis=1))
            return best, log_totals

        return batch.once(self, search)


@kernel
def _products(left: Floats, left_rows: Ints, right: Floats, right_rows: Ints) -> Floats:
    """The dot products of these pairs of rows, (pairs,)."""
    products = np.empty(len(left_rows), np.float32)
    for pair in range(len(products)):
        first, second, total = np.uint64(left_rows[pair]), np.uint64(right_rows[pair]), np.float32(0)
        if first >= len(left) or left.shape[1] != right.shape[1]:
            raise IndexError("a label has no row in the head")
        for column in range(left.shape[1]):
            total += left[first, column] * right[second, column]
        products[pair] = total
    return products
