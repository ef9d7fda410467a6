"""A linear model's weights (features, labels) in 16 bits, stored dense or sparse."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mhan.kernels.checks import check_array, check_indices, check_offsets, require
from mhan.kernels.compiled import inlined, kernel, prefetch
from mhan.kernels.packed import add_packed, pack_row
from mhan.kernels.ragged import Floats, Ints, aligned, as_floats, as_ints, segment_sum
from mhan.scorers.linear.features import Bag

# A row with weights for this share of the labels is quicker to add as a dense one. Their total size is
# capped.
_DENSE_ROW_SHARE, _DENSE_ROW_BYTES = 1 / 16, 2**25
# Dense rows are padded to a multiple of this many columns, which the processor adds at once.
_LANES = 32
# So many dense rows stay in the processor's cache while all long segments take what they need of them.
_ROWS_AT_ONCE, _LONG_SEGMENT = 256, 500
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
        codes, scales, row_of, sparse = self._parts
        weights = np.ones(len(features), np.float32) if weights is None else as_floats(weights)
        full, rest = _sort_out(Bag(as_ints(features), weights, as_ints(lengths)), row_of)
        sums = _sum_dense(codes, scales, full)
        _add_sparse(sums, rest, sparse)
        return sums[:, : self.labels]

    @cached_property
    def _parts(self) -> tuple[Ints, Floats, Ints, tuple[Ints, Ints, Ints]]:
        """Give the fullest rows packed, their scales, each feature's row among them or -1, and the sparse
        arrays of all rows."""
        starts, columns, values = as_ints(self.row_starts), self.columns, self.values.view(np.int16)
        sizes, width = np.diff(starts), -(-self.labels // _LANES) * _LANES
        fullest = np.flatnonzero(sizes > _DENSE_ROW_SHARE * self.labels)
        fullest = fullest[np.argsort(-sizes[fullest], kind="stable")[: _DENSE_ROW_BYTES // (2 * width)]]
        row_of = np.full(len(sizes), -1, np.int32)
        row_of[fullest] = np.arange(len(fullest))
        codes = aligned((len(fullest), width // 2), np.int32)
        return codes, _spread(codes, fullest, starts, columns, values), row_of, (starts, columns, values)


@kernel
def _spread(codes: Ints, features: Ints, starts: Ints, columns: Ints, values: Ints) -> Floats:
    """Pack these features' rows into `codes`, and give their scales."""
    scales, dense = np.empty(len(codes), np.float32), np.empty(2 * codes.shape[1], np.float32)
    for row, feature in enumerate(features):
        dense[:] = 0
        for entry in range(np.uint64(starts[feature]), np.uint64(starts[feature + 1])):
            dense[columns[entry]] = _widen(values[entry]) * _HALF_SCALE
        scales[row] = pack_row(dense, codes[row])
    return scales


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


@kernel
def _sum_dense(codes: Ints, scales: Floats, bag: Bag) -> Floats:
    (rows, weights, lengths), end = bag, 0
    blocks, firsts = np.empty(len(rows), np.uint32), np.zeros(len(codes) // _ROWS_AT_ONCE + 2, np.uint64)
    for length in lengths:
        end += length
        for item in range(np.uint64(end - length), np.uint64(end)):
            blocks[item] = block = np.uint32(rows[item] // _ROWS_AT_ONCE * (length >= _LONG_SEGMENT))
            firsts[block + 1] += 1
    # A counting sort by block, in which the segments keep their order.
    places, end = np.cumsum(firsts), 0
    picks, owners, amounts = np.empty_like(rows), np.empty_like(rows), np.empty_like(weights)
    for segment, length in enumerate(lengths):
        end += length
        for item in range(np.uint64(end - length), np.uint64(end)):
            place = places[blocks[item]]
            picks[place], owners[place], amounts[place] = (
                rows[item],
                segment,
                weights[item] * scales[rows[item]],
            )
            places[blocks[item]] = place + np.uint64(1)
    sums, start = np.zeros((len(lengths), 2 * codes.shape[1]), np.float32), 0
    for last in places:
        while start < np.int64(last):
            end = start + 1
            while end < np.int64(last) and owners[np.uint64(end)] == owners[np.uint64(start)]:
                end += 1
            add_packed(sums, owners[start], codes, picks, amounts, start, end)
            start = end
    return sums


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
