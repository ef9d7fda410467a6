"""Sparse rows that keep only their largest values. No value is negative.

Leaving a long document's light features out makes it several times cheaper, and scores no worse.
"""

import numpy as np
from scipy.sparse import csr_array

from mhan.kernels.checks import require
from mhan.kernels.compiled import kernel, part, prefetch
from mhan.kernels.ragged import Floats, Ints, segment_sum
from mhan.scorers.linear.features import Bag

Parts = tuple[Ints, Ints, Floats]
KEPT_FEATURES = 300
_LAST_COLUMN = 2**31 - 1


def heaviest_rows(terms: csr_array, features: csr_array, kept: int = KEPT_FEATURES) -> csr_array:
    """Keep the largest values in each row of `terms @ features`, and scale the row to length 1."""
    return at_length_one(largest_of_product(terms, features, kept))


def heaviest_of_bags(first: Bag, second: Bag, scales: Floats, columns: Ints) -> csr_array:
    """As `heaviest_rows`, for the sum of two bags. Each feature has a scale and a column."""
    return at_length_one(_matrix(_add_bags(first, second, scales, columns, KEPT_FEATURES), len(columns)))


def term_shares(terms: csr_array, features: csr_array, row: csr_array, gradient: Floats) -> Floats:
    """Split `gradient` times `row` among the terms that made the row: a share for each stored value of
    `terms` (1, terms). `gradient` has one for each of the row's."""
    kept = features[terms.indices][:, row.indices]
    return terms.data * (kept @ (gradient * row.data / (terms.data @ kept)))


def largest_of_product(left: csr_array, right: csr_array, kept: int) -> csr_array:
    """Compute `largest(left @ right, kept)` without forming the product."""
    require(left.shape[1] <= right.shape[0], "the sparse matrices do not fit each other")
    return _matrix(_multiply(_parts(left), _parts(right), right.shape[1], kept), right.shape[1])


def largest(rows: csr_array, kept: int) -> csr_array:
    return _matrix(_select(_parts(rows), kept), rows.shape[1])


def at_length_one(rows: csr_array) -> csr_array:
    sizes = np.diff(rows.indptr)
    lengths = np.sqrt(segment_sum(rows.data[:, None] ** 2, sizes)[:, 0])
    return csr_array((rows.data / np.repeat(lengths, sizes), rows.indices, rows.indptr), shape=rows.shape)


def _parts(matrix: csr_array) -> Parts:
    """Give a matrix's arrays in fixed types, so that each kernel is compiled only once."""
    return (
        matrix.indptr.astype(np.int32, copy=False),
        matrix.indices.astype(np.int32, copy=False),
        matrix.data.astype(np.float32, copy=False),
    )


def _matrix(parts: Parts, width: int) -> csr_array:
    return csr_array(parts[::-1], shape=(len(parts[0]) - 1, width))


@part
def _cut_off(keys: Ints, kept: int) -> np.int32:
    """A number that at least `kept` of these 32-bit keys reach, and fewer exceed. It is found by bisection,
    since counting can be vectorised. No key may be negative."""
    low, high = np.int64(0), np.int64(0)
    for at in range(len(keys)):
        high = max(high, keys[at])
    while low < high:
        middle, count = np.int32((low + high + 1) >> 1), np.int32(0)
        for at in range(len(keys)):
            count = np.int32(count + (keys[at] >= middle))
        if count == kept:
            return middle
        low, high = (np.int64(middle), high) if count > kept else (low, np.int64(middle) - 1)
    return np.int32(low)


@part
def _append_largest(columns: Ints, values: Floats, kept: int, result: Parts, row: int) -> None:
    starts, all_columns, all_values = result
    # Positive floats rank as their bits do. Ties go to the lower column, whatever the order.
    keys, least, last_tied = values.view(np.int32), np.int32(0), _LAST_COLUMN
    if len(values) > kept:
        least = _cut_off(keys, kept)
        tied, ties, above = np.empty(len(keys), np.int32), 0, 0
        for at in range(len(keys)):
            tied[np.uint64(ties)] = _LAST_COLUMN - columns[at]
            ties, above = ties + (keys[at] == least), above + (keys[at] > least)
        if above + ties > kept:
            last_tied = _LAST_COLUMN - int(_cut_off(tied[:ties], kept - above))
    size, end = np.uint64(starts[row]), np.uint64(starts[row] + min(len(values), kept))
    for at in range(len(values)):
        if size == end:
            break
        all_columns[size], all_values[size] = columns[at], values[at]
        size += np.uint64((keys[at] > least) | (keys[at] == least) & (columns[at] <= last_tied))
    starts[row + 1] = size


@kernel
def _add_bags(first: Bag, second: Bag, scales: Floats, columns: Ints, kept: int) -> Parts:
    sizes = first.lengths + second.lengths
    room, longest = np.minimum(sizes, kept).sum(), sizes.max() if len(sizes) else 0
    result = np.zeros(len(sizes) + 1, np.int32), np.empty(room, np.int32), np.empty(room, np.float32)
    touched, values = np.empty(longest + 1, np.int32), np.empty(longest + 1, np.float32)
    # A bit for each feature of the row's first bag, and its place there. The bits fit the processor's cache.
    marks, places = np.zeros(len(scales) // 64 + 1, np.int64), np.empty(len(scales), np.int32)
    first_end = second_end = 0
    for row in range(len(sizes)):
        count, others = first.lengths[row], second.lengths[row]
        for at in range(count):
            touched[at], values[at] = (
                first.terms[np.uint64(first_end + at)],
                first.weights[np.uint64(first_end + at)],
            )
            prefetch(scales, touched[at])
        for at in range(count if others else 0):
            marks[touched[at] >> 6] |= 1 << (touched[at] & 63)
            places[touched[at]] = at
        for entry in range(np.uint64(second_end), np.uint64(second_end + others)):
            feature = second.terms[entry]
            prefetch(scales, feature)
            if marks[np.uint64(feature >> 6)] >> (feature & 63) & 1:
                values[places[feature]] += second.weights[entry]
            else:
                touched[np.uint64(count)], values[np.uint64(count)], count = (
                    feature,
                    second.weights[entry],
                    count + 1,
                )
        for at in range(first.lengths[row] if others else 0):
            marks[touched[at] >> 6] = 0
        first_end, second_end = first_end + first.lengths[row], second_end + others
        for at in range(count):
            values[at] *= scales[np.uint32(touched[at])]
        # Only the features that may be kept need their columns.
        keys, heavy = values.view(np.int32), np.uint64(0)
        least = _cut_off(keys[:count], kept) if count > kept else np.int32(0)
        for at in range(count):
            touched[heavy], keys[heavy], heavy = touched[at], keys[at], heavy + np.uint64(keys[at] >= least)
        for at in range(heavy):
            prefetch(columns, touched[at])
        for at in range(heavy):
            touched[at] = columns[np.uint32(touched[at])]
        _append_largest(touched[:heavy], values[:heavy], kept, result, row)
    return result[0], result[1][: result[0][-1]], result[2][: result[0][-1]]


@kernel
def _select(matrix: Parts, kept: int) -> Parts:
    starts, columns, values = matrix
    room = np.minimum(starts[1:] - starts[:-1], kept).sum()
    result = np.zeros(len(starts), np.int32), np.empty(room, np.int32), np.empty(room, np.float32)
    for row in range(len(starts) - 1):
        span = slice(starts[row], starts[row + 1])
        _append_largest(columns[span], values[span], kept, result, row)
    return result


@kernel
def _multiply(left: Parts, right: Parts, width: int, kept: int) -> Parts:
    starts, terms, weights = left
    term_starts, columns, scales = right
    room = 0
    for row in range(len(starts) - 1):
        size = 0
        for term in terms[starts[row] : starts[row + 1]]:
            size += term_starts[term + 1] - term_starts[term]
        room += min(size, kept)
    result = np.zeros(len(starts), np.int32), np.empty(room, np.int32), np.empty(room, np.float32)
    sums, touched = np.zeros(width, np.float32), np.empty(width + 1, np.int32)
    for row in range(len(starts) - 1):
        count = 0
        for term in terms[starts[row] : starts[row + 1]]:
            prefetch(columns, np.int64(term_starts[term]))
            prefetch(scales, np.int64(term_starts[term]))
        for entry in range(starts[row], starts[row + 1]):
            for at in range(np.uint64(term_starts[terms[entry]]), np.uint64(term_starts[terms[entry] + 1])):
                column, amount = np.uint32(columns[at]), weights[entry] * scales[at]
                touched[np.uint64(count)] = column
                count += (sums[column] == 0) & (amount > 0)
                # A sum that fell back to zero would list its column twice.
                sums[column] += amount if amount > 0 else np.float32(0)
        _append_largest(touched[:count], sums[touched[:count]], kept, result, row)
        for column in touched[:count]:
            sums[column] = 0
    return result[0], result[1][: result[0][-1]], result[2][: result[0][-1]]
