"""NumPy operations on flat arrays that are cut into consecutive segments of given lengths."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from mhan.kernels.compiled import inlined, kernel, prefetch
from mhan.kernels.lanes import VECTOR, load, store

# Float32 and integer arrays. NumPy's stubs lose a dtype in most arithmetic, so these only name the intent.
Floats = NDArray[Any]
Ints = NDArray[Any]
Flags = NDArray[np.bool_]

# Room that is not yet used costs no memory, so arrays grow in large steps.
_GROWTH = 4
# A list of up to this many items is copied without a loop, whose end the processor would mispredict.
_SHORT_LIST = 8
# An item's data is prefetched this many items early, or if it is one number, far earlier.
_AHEAD, _FAR_AHEAD = 16, 256
# Rows are added in strips of so many columns, the widest first.
_WIDE, _NARROW = 4 * VECTOR, 8
# The size of a line of the processor's cache.
LINE_BYTES = 64


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """An empty array that starts at a line of the processor's cache."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.empty(size + LINE_BYTES, np.uint8)
    return room[-room.ctypes.data % LINE_BYTES :][:size].view(dtype).reshape(shape)


class GrowingRows:
    """An array that rows are appended to, at a constant cost a row."""

    def __init__(self, dtype: DTypeLike, *width: int) -> None:
        self._buffer = self.rows = np.empty((0, *width), dtype)

    def __len__(self) -> int:
        return len(self.rows)

    def extend(self, rows: NDArray[Any]) -> None:
        self.grow(len(rows))[:] = rows

    def grow(self, count: int) -> NDArray[Any]:
        """Append `count` rows, and return them for the caller to fill."""
        start, end = len(self), len(self) + count
        if end > len(self._buffer):
            self._buffer = aligned((_GROWTH * end, *self.rows.shape[1:]), self.rows.dtype)
            self._buffer[:start] = self.rows
        self.rows = self._buffer[:end]
        return self.rows[start:]


class GrowingLists:
    """Lists of numbers that are appended in bulk, and read by index. `edges` are their offsets in `items`."""

    def __init__(self, dtype: DTypeLike) -> None:
        self.items, self.edges = GrowingRows(dtype), GrowingRows(np.int64)
        self.edges.extend(np.zeros(1, np.int64))

    @property
    def count(self) -> int:
        return len(self.edges) - 1

    @property
    def nbytes(self) -> int:
        return self.items.rows.nbytes + self.edges.rows.nbytes

    def extend(self, items: Ints, counts: Ints) -> None:
        self.edges.extend(len(self.items) + bounds(counts)[1:])
        self.items.extend(items)

    def __getitem__(self, lists: Ints) -> tuple[Ints, Ints]:
        return take_lists(self.items.rows, self.edges.rows, lists)

    def joined(self, lists: Ints, lengths: Ints) -> tuple[Ints, Ints]:
        """The items of these lists, and how many each segment of lists has, (segments,)."""
        return _take_lists(self.items.rows, self.edges.rows, as_ints(lists), as_ints(lengths))


def take_lists(items: Ints, edges: Ints, lists: Ints) -> tuple[Ints, Ints]:
    """The items of these lists, (items,), and how many each has, (lists,)."""
    return _take_lists(items, edges, as_ints(lists), np.ones(len(lists), np.int64))


def bounds(lengths: Ints | Flags) -> Ints:
    """Where each segment starts, then where the last one ends, (segments + 1,)."""
    edges = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=edges[1:])
    return edges


def owners(lengths: Ints) -> Ints:
    """The segment that each item belongs to, (items,)."""
    return np.repeat(np.arange(len(lengths)), lengths)


def ranges(starts: Ints, lengths: Ints) -> Ints:
    """The concatenation of `range(start, start + length)` for each pair."""
    edges = bounds(lengths)
    return np.arange(edges[-1]) + np.repeat(starts - edges[:-1], lengths)


def rows_among(known: Ints, wanted: Ints) -> Ints:
    """The place of each of `wanted` in the sorted `known`, counted from 1; 0 for one that is not there."""
    if not len(known):
        return np.zeros(len(wanted), np.intp)
    places = np.minimum(np.searchsorted(known, wanted), len(known) - 1)
    return np.where(known[places] == wanted, places + 1, 0)


def with_ancestors(pairs: Ints, ancestors: GrowingLists | None) -> Ints:
    """Add each label's ancestors to pairs coded as `document * labels + label`. Gives a sorted set."""
    if ancestors:
        labels = pairs % ancestors.count
        above, counts = ancestors[labels]
        pairs = np.append(pairs, np.repeat(pairs - labels, counts) + above)
    return distinct(pairs)


def distinct(numbers: Ints) -> Ints:
    """The distinct numbers in order. None may be negative. `np.unique` is several times slower."""
    numbers = np.sort(numbers, axis=None)
    return numbers[np.diff(numbers, prepend=-1) > 0]


def budgeted(sizes: Iterable[int], budget: int, most: int) -> Iterator[slice]:
    """Consecutive runs of at most `most` items whose sizes fit `budget`; a larger item stands alone."""
    start = end = total = 0
    for size in sizes:
        if end > start and (total + size > budget or end - start == most):
            yield slice(start, end)
            start, total = end, 0
        end, total = end + 1, total + size
    if end > start:
        yield slice(start, end)


def segment_count(values: Ints | Flags, lengths: Ints) -> Ints:
    """The sum of whole numbers or flags in each segment, (segments,)."""
    return _count(values if values.dtype == bool else as_ints(values), as_ints(lengths))


def segment_max(values: Floats, lengths: Ints) -> Floats:
    """The highest value in each segment, (segments,); zero for an empty one."""
    highest, filled = np.zeros(len(lengths), values.dtype), lengths > 0
    highest[filled] = np.maximum.reduceat(values, bounds(lengths)[:-1][filled])
    return highest


def segment_sum(
    rows: Floats, lengths: Ints, picks: Ints | None = None, weights: Floats | None = None
) -> Floats:
    """Sum `weights[i] * rows[picks[i]]` over each segment: rows (rows, width) -> (segments, width)."""
    picks = np.arange(len(rows)) if picks is None else as_ints(picks)
    weights = np.empty(0, np.float32) if weights is None else as_floats(weights)
    return _sum_rows(as_floats(rows), as_ints(lengths), picks, weights)


def tally(
    terms: Ints, lengths: Ints, counts: Floats | None = None, heads: Ints | None = None, head_count: int = 1
) -> tuple[Ints, Floats, Ints]:
    """Count the terms of each segment. Terms are numbers from 0 up, and `counts` are positive weights.
    Without them, each segment's first `heads` (segments,) terms count `head_count` times, and others once.

    Gives each segment's distinct terms as they first occur, their totals, and how many each segment has.
    """
    counts = np.empty(0, np.float32) if counts is None else as_floats(counts)
    heads, sums = lengths if heads is None else heads, np.empty(terms.max(initial=0) + 1, np.float32)
    return _tally(
        np.ascontiguousarray(terms, np.int32),
        counts,
        as_ints(lengths),
        as_ints(heads),
        np.float32(head_count),
        sums,
    )


def tally_lists(
    lists: GrowingLists, picks: Ints, counts: Floats, lengths: Ints, limit: int
) -> tuple[Ints, Floats, Ints]:
    """Count as `tally` does, but each of `picks` stands for a list of terms. All are below `limit`."""
    arrays = as_ints(picks), as_floats(counts), as_ints(lengths), np.zeros(limit, np.float32)
    return _tally_lists(lists.items.rows, lists.edges.rows, *arrays)


def padded_rows(rows: Floats, multiple: int = _NARROW) -> Floats:
    """A float32 copy whose last axis is padded with zeros to a `multiple` of columns."""
    *others, columns = rows.shape
    padded = aligned((*others, -(-columns // multiple) * multiple), np.float32)
    padded[..., :columns], padded[..., columns:] = rows, 0
    return padded


def as_ints(values: Ints) -> Ints:
    """The values as contiguous int64, which is what kernels are compiled for."""
    return np.ascontiguousarray(values, np.int64)


def as_floats(values: Floats) -> Floats:
    return np.ascontiguousarray(values, np.float32)


@inlined
def look_ahead(table: NDArray[Any], picks: Ints, item: int) -> None:
    """In a loop that reads `table[picks[item]]`, start loading what a much later item will read.

    The processor alone does not look far enough ahead, and such a loop then takes four times as long.
    """
    prefetch(table, picks[min(np.uint64(item) + np.uint64(_FAR_AHEAD), np.uint64(len(picks) - 1))])


@kernel
def _count(values: Ints, lengths: Ints) -> Ints:
    counts, end = np.empty_like(lengths), 0
    for segment, length in enumerate(lengths):
        items, total, end = values[end : end + length], 0, end + length
        for item in range(len(items)):
            total += items[item]
        counts[segment] = total
    return counts


@kernel
def _locate_lists(edges: Ints, lists: Ints) -> tuple[Ints, Ints, int]:
    """Where each of these lists starts, how long it is, and how long all are."""
    starts, counts, size = np.empty_like(lists), np.empty_like(lists), 0
    for place in range(len(lists)):
        look_ahead(edges, lists, place)
        number = np.uint64(lists[place])
        if number >= np.uint64(len(edges) - 1):
            raise IndexError("there is no such list")
        starts[place], counts[place] = edges[number], edges[number + np.uint64(1)] - edges[number]
        size += counts[place]
    return starts, counts, size


@inlined
def copy_list(items: Ints, start: int, count: int, target: Ints, place: int) -> None:
    """What follows the copy in `target` may be overwritten."""
    if (start + count + _SHORT_LIST <= len(items)) & (place + count + _SHORT_LIST <= len(target)):
        store(target, place, load(items, start, _SHORT_LIST))
        for offset in range(_SHORT_LIST, count, _SHORT_LIST):
            store(target, place + offset, load(items, start + offset, _SHORT_LIST))
    else:
        for offset in range(count):
            target[np.uint64(place + offset)] = items[np.uint64(start + offset)]


@kernel
def _take_lists(items: Ints, edges: Ints, lists: Ints, lengths: Ints) -> tuple[Ints, Ints]:
    starts, places = np.empty_like(lists), np.empty(len(lists) + 1, np.int64)
    places[0] = size = 0
    for pick in range(len(lists)):
        look_ahead(edges, lists, pick)
        number = np.uint64(lists[pick])
        if number >= np.uint64(len(edges) - 1):
            raise IndexError("there is no such list")
        starts[pick], size = edges[number], size + edges[number + np.uint64(1)] - edges[number]
        places[pick + 1] = size
    taken, counts, end = np.empty(size, items.dtype), np.empty_like(lengths), 0
    for pick in range(len(lists)):
        look_ahead(items, starts, pick)
        copy_list(items, starts[pick], places[pick + 1] - places[pick], taken, places[pick])
    for segment, length in enumerate(lengths):
        start, end = end, min(end + length, len(lists))
        counts[segment] = places[end] - places[start]
    return taken, counts


@kernel
def _tally(
    terms: Ints, counts: Floats, lengths: Ints, heads: Ints, head_count: np.float32, sums: Floats
) -> tuple[Ints, Floats, Ints]:
    """`sums` is scratch space with a place for each term."""
    found, totals, sizes = np.empty_like(terms), np.empty(len(terms), np.float32), np.empty_like(lengths)
    end, size = 0, np.uint64(0)
    for segment, length in enumerate(lengths):
        first, start, end = size, end, min(end + length, len(terms))
        for item in range(np.uint64(start), np.uint64(end)):
            look_ahead(sums, terms, item)
            sums[np.uint32(terms[item])] = 0
        body = np.uint64(start + heads[segment])
        for item in range(np.uint64(start), np.uint64(end)):
            # Without a branch on whether the term is new, which no processor can foresee.
            found[size] = term = np.uint32(terms[item])
            before, count = sums[term], head_count if item < body else np.float32(1)
            sums[term], size = (
                before + (counts[item] if len(counts) else count),
                size + np.uint64(before == 0),
            )
        for place in range(first, size):
            totals[place] = sums[np.uint32(found[place])]
        sizes[segment] = size - first
    return found[:size], totals[:size], sizes


@kernel
def _tally_lists(
    items: Ints, edges: Ints, lists: Ints, counts: Floats, lengths: Ints, sums: Floats
) -> tuple[Ints, Floats, Ints]:
    """`sums` is scratch space that holds a zero for each term."""
    starts, sizes, room = _locate_lists(edges, lists)
    found, totals, distinct = np.empty(room, items.dtype), np.empty(room, np.float32), np.empty_like(lengths)
    end, size = 0, np.uint64(0)
    for segment, length in enumerate(lengths):
        first, start, end = size, end, min(end + length, len(lists))
        for pick in range(start, end):
            soon = np.uint64(min(pick + 2 * _AHEAD, len(lists) - 1))
            prefetch(items, starts[soon])
            prefetch(items, starts[soon] + sizes[soon] - 1)
            count = counts[pick]
            for item in range(np.uint64(starts[pick]), np.uint64(starts[pick] + sizes[pick])):
                found[size] = term = np.uint32(items[item])
                before = sums[term]
                sums[term], size = before + count, size + np.uint64(before == 0)
        for place in range(first, size):
            totals[place], sums[np.uint32(found[place])] = sums[np.uint32(found[place])], 0
        distinct[segment] = size - first
    return found[:size], totals[:size], distinct


@inlined
def _add_strip(
    sums: Floats,
    place: int,
    rows: Floats,
    column: int,
    picks: Ints,
    weights: Floats,
    start: int,
    end: int,
    columns: int,
) -> None:
    """Add so many columns, from `column` on, to the sums at `place`. `columns` must be a constant."""
    total, width, last = load(sums, place, columns), rows.shape[1], np.uint64(len(picks) - 1)
    for item in range(np.uint64(start), np.uint64(end)):
        soon = (
            picks[min(item + np.uint64(_FAR_AHEAD * _NARROW // max(columns, _NARROW)), last)] * width + column
        )
        for line in range(0, columns, LINE_BYTES // 4):
            prefetch(rows, soon + line)
        weight = weights[item] if len(weights) else np.float32(1)
        total = total + weight * load(rows, picks[item] * width + column, columns)
    store(sums, place, total)


@inlined
def add_rows(
    sums: Floats, row: int, rows: Floats, picks: Ints, weights: Floats, start: int, end: int
) -> None:
    """Add `weights[i] * rows[picks[i]]` to `sums[row]` for each i from `start` to `end`. Without `weights`,
    each is 1. It is quickest if the width is a multiple of _NARROW."""
    width = sums.shape[1]
    for column in range(0, width - _WIDE + 1, _WIDE):
        _add_strip(sums, row * width + column, rows, column, picks, weights, start, end, _WIDE)
    for column in range(width - width % _WIDE, width - _NARROW + 1, _NARROW):
        _add_strip(sums, row * width + column, rows, column, picks, weights, start, end, _NARROW)
    for column in range(width - width % _NARROW, width):
        _add_strip(sums, row * width + column, rows, column, picks, weights, start, end, 1)


@kernel
def _sum_rows(rows: Floats, lengths: Ints, picks: Ints, weights: Floats) -> Floats:
    sums, end, outside = np.zeros((len(lengths), rows.shape[1]), np.float32), 0, False
    for item in range(len(picks)):
        outside |= bool(np.uint64(picks[item]) >= np.uint64(len(rows)))
    if outside:
        raise IndexError("a pick is no row")
    for segment, length in enumerate(lengths):
        start, end = end, min(end + length, len(picks))
        add_rows(sums, segment, rows, picks, weights, start, end)
    return sums
