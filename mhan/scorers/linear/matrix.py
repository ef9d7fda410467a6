"""A linear model's weights (features, labels) in 16 bits, stored dense or sparse."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mhan.kernels.checks import check_array, check_indices, check_offsets, require
from mhan.kernels.compiled import inlined, kernel, prefetch
from mhan.kernels.packed import add_packed, codes_for, pack_row
from mhan.kernels.ragged import (
    Floats,
    Ints,
    aligned,
    as_floats,
    as_ints,
    look_ahead,
    padded_rows,
    segment_sum,
)
from mhan.scorers.linear.features import Bag

# A row with weights for this share of the labels is quicker to add as a dense one. Their total size is
# capped.
_DENSE_ROW_SHARE, _DENSE_ROW_BYTES = 1 / 16, 2**25
# So many dense rows stay in the processor's cache while all long segments take what they need of them.
_ROWS_AT_ONCE, _LONG_SEGMENT = 512, 500
_AHEAD = 32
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
        return segment_sum(self._padded, lengths, features, weights)[:, : self.shape[1]]

    @cached_property
    def _padded(self) -> Floats:
        return padded_rows(self.weights)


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
        bag = Bag(np.ascontiguousarray(features, np.int32), weights, as_ints(lengths))
        sums, rest = _sum_dense(codes, scales, row_of, bag)
        _add_sparse(sums, rest, sparse)
        return sums[:, : self.labels]

    @cached_property
    def _parts(self) -> tuple[Ints, Floats, Ints, tuple[Ints, Ints, Ints]]:
        """Give the fullest rows packed, their scales, each feature's row among them or -1, and the sparse
        arrays of all rows."""
        starts, columns, values = as_ints(self.row_starts), self.columns, self.values.view(np.int16)
        sizes, half = np.diff(starts), codes_for(self.labels)
        fullest = np.flatnonzero(sizes > _DENSE_ROW_SHARE * self.labels)
        fullest = fullest[np.argsort(-sizes[fullest], kind="stable")[: _DENSE_ROW_BYTES // (4 * half)]]
        row_of = np.full(len(sizes), -1, np.int32)
        row_of[fullest] = np.arange(len(fullest))
        codes = aligned((len(fullest), half), np.int32)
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


@inlined
def _widen(half: np.int16) -> np.float32:
    """Read these bits as a half float, divided by _HALF_SCALE."""
    return np.uint32(half << 13 & 0x8FFFE000).view(np.float32)


@kernel
def _sum_dense(codes: Ints, scales: Floats, row_of: Ints, bag: Bag) -> tuple[Floats, Bag]:
    """Add up the features that have a dense row, and give the others."""
    (features, weights, lengths), segments = bag, len(bag.lengths)
    # A counting sort into groups: each segment's other features, the rows of each short segment, and then
    # each long segment's rows in each block.
    long, blocks = np.flatnonzero(lengths >= _LONG_SEGMENT), len(codes) // _ROWS_AT_ONCE + 1
    groups, places = (
        np.empty(len(features), np.uint32),
        np.zeros(2 * segments + blocks * len(long), np.uint32),
    )
    targets, end, longs_before = np.empty(len(features), np.uint32), 0, 0
    for segment, length in enumerate(lengths):
        is_long = length >= _LONG_SEGMENT
        first, step = (2 * segments + longs_before, len(long)) if is_long else (segments + segment, 0)
        start, end, longs_before = end, end + length, longs_before + is_long
        for item in range(np.uint64(start), np.uint64(end)):
            feature = np.uint32(features[item])
            if feature >= len(row_of):
                raise IndexError("a feature has no row")
            look_ahead(row_of, features, item)
            targets[item] = row_of[feature]
        for item in range(np.uint64(start), np.uint64(end)):
            row, feature = np.int32(targets[item]), features[item]
            groups[item] = segment if row < 0 else first + row // _ROWS_AT_ONCE * step
            targets[item] = feature if row < 0 else row
    for item in range(end):
        places[groups[item]] += 1
    counts, size = places.astype(np.int64), 0
    for group in range(len(counts)):
        places[group], size = size, size + counts[group]
    picks, amounts = np.empty(end, np.uint32), np.empty(end, np.float32)
    for item in range(end):
        place = places[groups[item]]
        prefetch(picks, place + _AHEAD)
        prefetch(amounts, place + _AHEAD)
        picks[place], amounts[place], places[groups[item]] = targets[item], weights[item], place + 1
    sums, others = np.zeros((segments, 2 * codes.shape[1]), np.float32), counts[:segments].sum()
    for item in range(np.uint64(others), np.uint64(end)):
        amounts[item] *= scales[picks[item]]
    for group in range(segments, len(counts)):
        if counts[group]:
            owner = group - segments if group < 2 * segments else long[(group - 2 * segments) % len(long)]
            add_packed(sums, owner, codes, picks, amounts, places[group] - counts[group], places[group])
    return sums, Bag(picks[:others], amounts[:others], counts[:segments])


@kernel
def _add_sparse(sums: Floats, bag: Bag, sparse: tuple[Ints, Ints, Ints]) -> None:
    (features, weights, lengths), (starts, columns, values), end = bag, sparse, 0
    for segment, length in enumerate(lengths):
        end += length
        for item in range(end - length, end):
            look_ahead(starts, features, item)
            first = starts[features[np.uint64(min(item + _AHEAD, len(features) - 1))]]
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
