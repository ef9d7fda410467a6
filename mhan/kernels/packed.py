"""Rows of numbers in 16 bits with a scale each, packed so that they are quick to add up.

A 32-bit code holds a number of the row's first half in its upper bits, and one of the second half in its
lower bits. The upper one is rounded so that the whole code stands for it, and so needs no unpacking.
"""

import numpy as np

from mhan.kernels.compiled import inlined, prefetch
from mhan.kernels.lanes import SUMS, VECTOR, load, store
from mhan.kernels.ragged import LINE_BYTES, Floats, Ints

_BITS = 16
_STEP = np.float32(2**_BITS)
_LARGEST_CODE = np.float32(2 ** (_BITS - 1) - 2)
_LEAST_SIZE = np.float32(1e-10)
_AHEAD = 24
# A row is added in wide strips of codes, whose sums fill the registers, and then a line of cache at a time.
_STRIP, _LINE = SUMS // 2 * VECTOR, LINE_BYTES // 4


def codes_for(numbers: int) -> int:
    """How many codes a row of so many numbers has."""
    return -(-numbers // (2 * _LINE)) * _LINE


@inlined
def pack_row(values: Floats, codes: Ints) -> np.float32:
    """Set `codes` (half,) from `values` (2 * half,), and give the row's scale."""
    # Without their signs, floats are in the order of their bits, whose maximum can be vectorised.
    bits, highest, half = values.view(np.int32), np.int32(0), len(codes)
    for column in range(len(bits)):
        highest = max(highest, np.int32(bits[column] & 0x7FFFFFFF))
    scale = max(np.int32(highest).view(np.float32), _LEAST_SIZE) / _LARGEST_CODE
    inverse = np.float32(1) / scale
    for column in range(half):
        lower = np.rint(values[np.uint64(half + column)] * inverse)
        upper = np.rint(values[column] * inverse - lower / _STEP)
        codes[column] = (np.int32(upper) << _BITS) + np.int32(lower)
    return scale / _STEP


@inlined
def _add_strip(
    sums: Floats,
    place: int,
    codes: Ints,
    column: int,
    picks: Ints,
    weights: Floats,
    start: int,
    end: int,
    width: int,
) -> None:
    """Add so many columns, from `column` on, to the sums at `place`. `width` must be a constant."""
    half, last = codes.shape[1], np.uint64(len(picks) - 1)
    upper, lower = load(sums, place, width), load(sums, place + half, width)
    for item in range(np.uint64(start), np.uint64(end)):
        soon = picks[min(item + np.uint64(_AHEAD), last)] * half + column
        for line in range(0, width, _LINE):
            prefetch(codes, soon + line)
        strip = load(codes, picks[item] * half + column, width)
        upper, lower = upper + weights[item] * strip, lower + weights[item] * (strip << _BITS)
    store(sums, place, upper)
    store(sums, place + half, lower)


@inlined
def add_packed(
    sums: Floats, row: int, codes: Ints, picks: Ints, weights: Floats, start: int, end: int
) -> None:
    """As `add_rows`, for `codes` (rows, half) and `sums` (sums, 2 * half). `weights` include the scales."""
    half = codes.shape[1]
    for column in range(0, half - _STRIP + 1, _STRIP):
        _add_strip(sums, 2 * half * row + column, codes, column, picks, weights, start, end, _STRIP)
    for column in range(half - half % _STRIP, half, _LINE):
        _add_strip(sums, 2 * half * row + column, codes, column, picks, weights, start, end, _LINE)
