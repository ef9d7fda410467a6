"""Lend a new label to the languages that have no documents of it.

Their classifiers know only the old labels, and are sure of one of those. So the new label wins wherever a
document's gist lies unusually far in the label's direction, measured against that language's own documents.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from mhan.decision.memory import Spread
from mhan.kernels.ragged import Floats, Ints


class _Caution(NamedTuple):
    """The `ridge` of the discriminant, in units of the least variance, and the standard `deviations` at
    which a gate opens."""

    ridge: float
    deviations: float


# A language without statistics borrows another's, so its gists are off centre to begin with.
_OWN_SPREAD, _BORROWED_SPREAD = _Caution(8, 2.75), _Caution(80, 4.5)
_LOGITS_A_DEVIATION = 2
# With many gates each must open more rarely, and gists have heavier tails than a normal distribution.
_TAIL_WEIGHT = 4
_LEAST_VARIANCE = 1e-6


class Loan(NamedTuple):
    """The label in `column` of a set is found along `direction` (width,), among the vectors of `lang`.
    It is not lent to the languages in `exempt`."""

    label_set: str
    column: int
    lang: str
    exempt: list[str]
    direction: Floats


class Gates(NamedTuple):
    """For one route: `columns` (loans,), `weight` (loans, width) and `bias` (loans,)."""

    columns: Ints
    weight: Floats
    bias: Floats

    @classmethod
    def of(cls, loans: Sequence[Loan], spread: Spread, *, borrowed: bool) -> Self:
        """Fisher's discriminant between each direction and the documents of `spread`."""
        ridge, deviations = _BORROWED_SPREAD if borrowed else _OWN_SPREAD
        variances = 1 / np.square(spread.axes).sum(axis=1)
        axes = spread.axes * np.sqrt(variances)[:, None]
        # Gists have length 1, which gives the variance that is left for all other axes.
        left = 1 - spread.mean @ spread.mean - variances.sum()
        least = max(left / (len(spread.mean) - len(axes)), _LEAST_VARIANCE)
        directions = np.array([own.direction for own in loans])
        main = directions @ axes.T
        rest = (directions - main @ axes) / (least + ridge * least)
        main /= variances + ridge * least
        spreads = np.sqrt(np.square(main) @ variances + least * np.square(rest).sum(axis=1))
        weight = _LOGITS_A_DEVIATION * (main @ axes + rest) / spreads[:, None].clip(_LEAST_VARIANCE)
        opening = _LOGITS_A_DEVIATION * np.sqrt(deviations**2 + _TAIL_WEIGHT * np.log(len(loans)))
        bias = -(weight @ spread.mean + opening)
        return cls(
            np.array([own.column for own in loans]), weight.astype(np.float32), bias.astype(np.float32)
        )

    def __call__(self, gists: Floats) -> Floats:
        """(documents, width) -> each lent label's log-odds (documents, loans)."""
        return gists @ self.weight.T + self.bias

    def raised(self, logits: Floats, gists: Floats, multi_label: bool) -> Floats:
        """`logits` (documents, labels), with those of the lent labels as high as their gates say."""
        rival = 0 if multi_label else np.delete(logits, self.columns, axis=1).max(axis=1, keepdims=True)
        logits = logits.copy()
        logits[:, self.columns] = np.maximum(logits[:, self.columns], rival + self(gists))
        return logits
