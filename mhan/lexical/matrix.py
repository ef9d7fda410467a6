"""What each feature adds to each label's margin, (features, labels), in 16 bits: dense or sparse."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mhan.compiled import kernel, prefetch
from mhan.errors import MhanError
from mhan.lanes import LANES, floats, load, store
from mhan.lexical.features import Bag
from mhan.ragged import (
    Floats,
    GrowingLists,
    Ints,
    aligned,
    as_addends,
    as_floats,
    as_ints,
    copy_list,
    locate_lists,
    segment_count,
    segment_sum,
    tally,
)

# A sparse matrix's fullest rows are quicker to add dense: those with this share of the labels, up to a size.
_DENSE_ROW_SHARE, _DENSE_ROW_BYTES = 1 / 16, 2**25
# The dense rows are added a block at a time, which stays in the processor's cache for all documents.
_BLOCK_BYTES = 2**19
_AHEAD = 4
# The value of each half float, by its bits.
_HALF_FLOATS = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)


@dataclass(frozen=True, eq=False)
class DenseMatrix:
    weights: Floats

    @property
    def size(self) -> int:
        return self.weights.size

    @cached_property
    def floats(self) -> Floats:
        return self.weights.astype(np.float32)

    def sums(self, features: Ints, lengths: Ints, weights: Floats | None = None) -> Floats:
        """The weighted sum of the features' rows in each segment, (segments, labels)."""
        return segment_sum(self._addends, lengths, features, weights)

    def sums_of_lists(self, lists: GrowingLists, bag: Bag) -> Floats:
        """As `sums`, where each term stands for the features in that list."""
        features, counts = lists[bag.terms]
        features, weights, lengths = tally(
            features, segment_count(counts, bag.lengths), np.repeat(bag.weights, counts)
        )
        return self.sums(features, lengths, weights)

    @cached_property
    def _addends(self) -> Floats:
        return as_addends(self.weights)


@dataclass(frozen=True, eq=False)
class SparseMatrix:
    """Compressed sparse rows."""

    row_starts: Ints
    columns: Ints
    values: Floats
    labels: int

    @property
    def size(self) -> int:
        return self.values.size

    @cached_property
    def floats(self) -> Any:
        from scipy.sparse import csr_array

        parts = self.values.astype(np.float32), self.columns, self.row_starts
        return csr_array(parts, shape=(len(self.row_starts) - 1, self.labels))

    def sums(self, features: Ints, lengths: Ints, weights: Floats | None = None) -> Floats:
        dense, row_of, sparse = self._parts
        weights = np.ones(len(features), np.float32) if weights is None else as_floats(weights)
        is_dense = (rows := row_of.take(features)) < len(dense) - 1
        counts = segment_count(is_dense, lengths)
        sums = segment_sum(dense, counts, rows.compress(is_dense), weights.compress(is_dense))
        rest = features.compress(~is_dense).astype(np.uint32), weights.compress(~is_dense), lengths - counts
        _add_sparse(sums, Bag(*rest), sparse, _HALF_FLOATS)
        return sums[:, : self.labels]

    def sums_of_lists(self, lists: GrowingLists, bag: Bag) -> Floats:
        dense, row_of, sparse = self._parts
        starts, sizes, _ = locate_lists(lists.edges.rows, as_ints(bag.terms))
        arrays = lists.items.rows, starts, sizes, as_floats(bag.weights), as_ints(bag.lengths)
        full, rest = _sort_out(*arrays, row_of, len(dense))
        sums = aligned((len(bag.lengths), dense.shape[1]), np.float32)
        sums.fill(0)
        _add_dense(sums, dense, *full)
        _add_sparse(sums, rest, sparse, _HALF_FLOATS)
        return sums[:, : self.labels]

    @cached_property
    def _parts(self) -> tuple[Floats, Ints, tuple[Ints, Ints, Ints]]:
        """The fullest rows and a spare one of zeros, each feature's place among them, and the sparse rows."""
        starts, columns = as_ints(self.row_starts), self.columns
        values = self.values.astype(np.float16, copy=False).view(np.uint16)
        sizes = np.diff(starts)
        is_in_order = (
            starts[0] == 0 and sizes.min(initial=0) == 0 and starts[-1] == len(columns) == len(values)
        )
        if not is_in_order or not 0 <= columns.min(initial=0) <= columns.max(initial=0) < self.labels:
            raise MhanError(
                "the model's lexical weights are damaged; copy it again from where it was trained"
            )
        width = -(-self.labels // LANES) * LANES
        fullest = np.flatnonzero(sizes > _DENSE_ROW_SHARE * self.labels)
        fullest = fullest[np.argsort(-sizes[fullest], kind="stable")[: _DENSE_ROW_BYTES // (2 * width)]]
        row_of = np.full(len(sizes), len(fullest), np.uint32)
        dense = aligned((len(fullest) + 1, width), np.float16)
        dense.view(np.uint16).fill(0)
        row_of[fullest] = np.arange(len(fullest))
        _spread(dense.view(np.uint16), fullest, starts, columns, values)
        return as_addends(dense), row_of, (starts, columns, values)


@kernel
def _spread(dense: Ints, features: Ints, starts: Ints, columns: Ints, values: Ints) -> None:
    for row, feature in enumerate(features):
        for entry in range(np.uint64(starts[feature]), np.uint64(starts[feature + 1])):
            dense[row, columns[entry]] = values[entry]


@kernel
def _sort_out(
    items: Ints, starts: Ints, sizes: Ints, weights: Floats, lengths: Ints, row_of: Ints, rows: int
) -> tuple[Bag, Bag]:
    """Weighted lists of features -> each segment's dense rows, merged and in order, and its others."""
    room, spare, totals = sizes.sum() + 1, np.uint32(rows - 1), np.zeros(rows, np.float32)
    found, sums, counts = np.empty(room, np.uint32), np.empty(room, np.float32), np.empty_like(lengths)
    rest, rest_weights, rest_counts = np.empty_like(found), np.empty_like(sums), np.empty_like(lengths)
    features, repeated = np.empty(room + LANES, items.dtype), np.empty(room + LANES, np.float32)
    end, size, rest_size = 0, np.uint64(0), np.uint64(0)
    for segment, length in enumerate(lengths):
        filled, first, rest_first, end = 0, size, rest_size, end + length
        for own in range(end - length, end):
            prefetch(items, starts[min(own + 2 * _AHEAD, len(starts) - 1)])
            copy_list(items, starts[own], sizes[own], features, filled)
            for place in range(filled, filled + sizes[own], LANES):
                for offset in range(LANES):
                    repeated[np.uint64(place + offset)] = weights[np.uint64(own)]
            filled += sizes[own]
        own_rows = found[size:]
        for item in range(filled):
            if np.uint64(features[item]) >= np.uint64(len(row_of)):
                raise IndexError("a feature has no row")
            own_rows[item] = row_of[np.uint64(features[item])]
        for item in range(filled):
            totals[own_rows[item]] += repeated[item]
        for item in range(filled):
            rest[rest_size], rest_weights[rest_size] = features[item], repeated[item]
            rest_size += np.uint64(own_rows[item] == spare)
        for row in range(spare):
            found[size] = row
            size += np.uint64(totals[row] != 0)
        for merged in range(first, size):
            sums[merged], totals[found[merged]] = totals[found[merged]], 0
        counts[segment], rest_counts[segment] = size - first, rest_size - rest_first
    return Bag(found, sums, counts), Bag(rest[:rest_size], rest_weights[:rest_size], rest_counts)


@kernel
def _add_dense(sums: Floats, dense: Floats, rows: Ints, weights: Floats, lengths: Ints) -> None:
    """Each segment's `rows` are in order. Four are added at once, with a weight of 0 for any too many."""
    width, ends = dense.shape[1], np.cumsum(lengths)
    block, places = max(_BLOCK_BYTES // (width * dense.itemsize), 1), ends - lengths
    for limit in range(block, len(dense) + block, block):
        for segment in range(len(lengths)):
            place, last = places[segment], ends[segment] - 1
            while place <= last and rows[place] < limit:
                a, b, c, d = place, min(place + 1, last), min(place + 2, last), min(place + 3, last)
                for column in range(0, width, LANES):
                    total = load(sums, segment * width + column, LANES)
                    total = total + floats(load(dense, rows[a] * width + column, LANES)) * weights[a]
                    total = total + floats(load(dense, rows[b] * width + column, LANES)) * (
                        weights[b] * (a < b)
                    )
                    total = total + floats(load(dense, rows[c] * width + column, LANES)) * (
                        weights[c] * (b < c)
                    )
                    total = total + floats(load(dense, rows[d] * width + column, LANES)) * (
                        weights[d] * (c < d)
                    )
                    store(sums, segment * width + column, total)
                place += 4
            places[segment] = place


@kernel
def _add_sparse(sums: Floats, bag: Bag, sparse: tuple[Ints, Ints, Ints], halves: Floats) -> None:
    (features, weights, lengths), (starts, columns, values), end = bag, sparse, 0
    for segment, length in enumerate(lengths):
        end += length
        for item in range(end - length, end):
            prefetch(starts, features[min(item + 4 * _AHEAD, len(features) - 1)])
            first = starts[features[min(item + 2 * _AHEAD, len(features) - 1)]]
            prefetch(columns, first)
            prefetch(values, first)
            row, weight = features[item], weights[item]
            for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                sums[segment, columns[entry]] += weight * halves[values[entry]]


def pack(matrix: Any) -> DenseMatrix | SparseMatrix:
    """A SciPy CSR array in whichever form is smaller."""
    features, labels = matrix.shape
    if 2 * matrix.nnz >= features * labels:
        return DenseMatrix(matrix.toarray().astype(np.float16))
    columns = matrix.indices.astype(np.uint16 if labels < 2**16 else np.int32)
    return SparseMatrix(matrix.indptr.astype(np.int32), columns, matrix.data.astype(np.float16), labels)
