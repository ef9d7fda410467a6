"""A linear model's weights (features, labels) in 16 bits, stored dense or sparse."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mhan.kernels.checks import check_array, check_indices, check_offsets, require
from mhan.kernels.compiled import inlined, kernel, prefetch
from mhan.kernels.ragged import LINE_BYTES, Floats, Ints, aligned, as_floats, as_ints, segment_sum
from mhan.scorers.linear.features import Bag

# A row with weights for this share of the labels is quicker to add as a dense one. Their total size is
# capped.
_DENSE_ROW_SHARE, _DENSE_ROW_BYTES = 1 / 16, 2**25
# Dense rows are added in panels of this many columns, so that the most used stay in the processor's cache.
_PANEL = 64
_AHEAD = 4
# Numba has no half floats. Moved into a float32's fields, their bits give their value divided by this.
_HALF_SCALE = np.float32(2.0**112)


@dataclass(frozen=True, eq=False)
class DenseMatrix:
    weights: Floats

    def __post_init__(self) -> None:
        check_array(self.weights, "the linear model's weights", np.float16, (None, None))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.weights.shape

    @property
    def size(self) -> int:
        return self.weights.size

    @cached_property
    def floats(self) -> Floats:
        return self.weights.astype(np.float32)

    def sums(self, features: Ints, lengths: Ints, weights: Floats | None = None) -> Floats:
        """The weighted sum of the features' rows in each segment, (segments, labels)."""
        return segment_sum(self.floats, lengths, features, weights)


@dataclass(frozen=True, eq=False)
class SparseMatrix:
    """Compressed sparse rows."""

    row_starts: Ints
    columns: Ints
    values: Floats
    labels: int

    def __post_init__(self) -> None:
        require(self.labels > 0, "the linear model has no labels")
        check_array(self.values, "the linear model's weights", np.float16, (None,))
        check_array(self.columns, "the linear model's labels", (np.uint16, np.int32), self.values.shape)
        check_indices(self.columns, "the linear model's labels", self.labels)
        check_offsets(self.row_starts, "the linear model's rows", len(self.values))

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.row_starts) - 1, self.labels

    @property
    def size(self) -> int:
        return self.values.size

    @cached_property
    def floats(self) -> Any:
        from scipy.sparse import csr_array

        parts = self.values.astype(np.float32), self.columns, self.row_starts
        return csr_array(parts, shape=self.shape)

    def sums(self, features: Ints, lengths: Ints, weights: Floats | None = None) -> Floats:
        panels, row_of, sparse = self._parts
        weights = np.ones(len(features), np.float32) if weights is None else as_floats(weights)
        full, rest = _sort_out(Bag(as_ints(features), weights, as_ints(lengths)), row_of)
        sums = aligned((len(lengths), len(panels) * _PANEL), np.float32)
        _sum_dense(sums, panels, full)
        _add_sparse(sums, rest, sparse)
        return sums[:, : self.labels]

    @cached_property
    def _parts(self) -> tuple[Floats, Ints, tuple[Ints, Ints, Ints]]:
        """Give the fullest rows as dense panels (panels, rows, _PANEL), each feature's row in them or -1, and
        the sparse arrays of all rows."""
        starts, columns, values = as_ints(self.row_starts), self.columns, self.values.view(np.int16)
        sizes = np.diff(starts)
        count = -(-self.labels // _PANEL)
        fullest = np.flatnonzero(sizes > _DENSE_ROW_SHARE * self.labels)
        fullest = fullest[
            np.argsort(-sizes[fullest], kind="stable")[: _DENSE_ROW_BYTES // (2 * count * _PANEL)]
        ]
        row_of = np.full(len(sizes), -1, np.int32)
        row_of[fullest] = np.arange(len(fullest))
        panels = aligned((count, len(fullest), _PANEL), np.int16)
        panels.fill(0)
        _spread(panels, fullest, starts, columns, values)
        return panels, row_of, (starts, columns, values)


@kernel
def _spread(panels: Ints, features: Ints, starts: Ints, columns: Ints, values: Ints) -> None:
    for row, feature in enumerate(features):
        for entry in range(np.uint64(starts[feature]), np.uint64(starts[feature + 1])):
            panels[columns[entry] // _PANEL, row, columns[entry] % _PANEL] = values[entry]


@kernel
def _sort_out(bag: Bag, row_of: Ints) -> tuple[Bag, Bag]:
    """Divide each segment's features into those that have a dense row and the others."""
    features, weights, lengths = bag
    rows, row_weights = np.empty(len(features), np.uint32), np.empty_like(weights)
    rest, rest_weights, counts = np.empty_like(rows), np.empty_like(weights), np.empty_like(lengths)
    for item in range(len(features)):
        if np.uint64(features[item]) >= np.uint64(len(row_of)):
            raise IndexError("a feature has no row")
        rows[item] = row_of[np.uint64(features[item])]
    end, size = 0, np.uint64(0)
    for segment, length in enumerate(lengths):
        first, end = size, end + length
        for item in range(np.uint64(end - length), np.uint64(end)):
            feature, weight, row = features[item], weights[item], np.int32(rows[item])
            rows[size], row_weights[size] = row, weight
            rest[item - size], rest_weights[item - size] = feature, weight
            size += np.uint64(row >= 0)
        counts[segment] = size - first
    return Bag(rows[:size], row_weights, counts), Bag(
        rest[: end - np.int64(size)], rest_weights, lengths - counts
    )


@inlined
def _widen(half: np.int16) -> np.float32:
    """Read these bits as a half float, divided by _HALF_SCALE."""
    return np.uint32(half << 13 & 0x8FFFE000).view(np.float32)


@inlined
def _dense_row(panel: Ints, rows: Ints, weights: Floats, item: int, end: int) -> tuple[int, np.float32]:
    """Give an item's row and its weight, which is zero from `end` on. A later item's row is prefetched."""
    for line in range(0, _PANEL, LINE_BYTES // 2):
        prefetch(panel, rows[np.uint64(min(item + 8 * _AHEAD, len(rows) - 1))] * _PANEL + line)
    place = np.uint64(min(item, end - 1))
    return rows[place], weights[place] * _HALF_SCALE * np.float32(item < end)


@kernel
def _sum_dense(sums: Floats, panels: Ints, bag: Bag) -> None:
    rows, weights, lengths = bag
    total = np.empty(_PANEL, np.float32)
    for number in range(len(panels)):
        panel, end = panels[number], 0
        for segment, length in enumerate(lengths):
            total[:], end = 0, end + length
            # Four rows at a time spare most loads and stores of the total.
            for item in range(end - length, end, 4):
                a, weight_a = _dense_row(panel, rows, weights, item, end)
                b, weight_b = _dense_row(panel, rows, weights, item + 1, end)
                c, weight_c = _dense_row(panel, rows, weights, item + 2, end)
                d, weight_d = _dense_row(panel, rows, weights, item + 3, end)
                for column in range(_PANEL):
                    first = weight_a * _widen(panel[a, column]) + weight_b * _widen(panel[b, column])
                    second = weight_c * _widen(panel[c, column]) + weight_d * _widen(panel[d, column])
                    total[column] += first + second
            for column in range(_PANEL):
                sums[segment, number * _PANEL + column] = total[column]


@kernel
def _add_sparse(sums: Floats, bag: Bag, sparse: tuple[Ints, Ints, Ints]) -> None:
    (features, weights, lengths), (starts, columns, values), end = bag, sparse, 0
    for segment, length in enumerate(lengths):
        end += length
        for item in range(end - length, end):
            prefetch(starts, features[min(item + 4 * _AHEAD, len(features) - 1)])
            first = starts[features[min(item + 2 * _AHEAD, len(features) - 1)]]
            prefetch(columns, first)
            prefetch(values, first)
            row, weight = features[item], weights[item] * _HALF_SCALE
            for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                sums[segment, columns[entry]] += weight * _widen(values[entry])


def pack(matrix: Any) -> DenseMatrix | SparseMatrix:
    """Store a SciPy CSR array dense or sparse, whichever is smaller."""
    features, labels = matrix.shape
    if 2 * matrix.nnz >= features * labels:
        return DenseMatrix(matrix.toarray().astype(np.float16))
    columns = matrix.indices.astype(np.uint16 if labels < 2**16 else np.int32)
    return SparseMatrix(matrix.indptr.astype(np.int32), columns, matrix.data.astype(np.float16), labels)
