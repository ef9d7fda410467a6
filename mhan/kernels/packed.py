"""Rows of numbers in 16 bits with a scale each, packed so that they are quick to add up.

A 32-bit code holds a number of the row's first half in its upper bits, and one of the second half in its
lower bits. The upper one is rounded so that the whole code stands for it, and so needs no unpacking.
"""

import numpy as np

from mhan.kernels.compiled import inlined, prefetch
from mhan.kernels.ragged import LINE_BYTES, Floats, Ints, weighted_pick

_BITS = 16
_STEP = np.float32(2**_BITS)
_LARGEST_CODE = np.float32(2 ** (_BITS - 1) - 2)
_LEAST_SIZE = np.float32(1e-10)
_AHEAD = 12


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
def _lower(code: np.int32) -> np.float32:
    return np.float32(np.int32(code << _BITS))


@inlined
def add_packed(
    sums: Floats, row: int, codes: Ints, picks: Ints, weights: Floats, start: int, end: int
) -> None:
    """As `add_rows`, for `codes` (rows, half) and `sums` (sums, 2 * half). `weights` include the scales."""
    half, target = codes.shape[1], np.uint64(row)
    for item in range(start, end, 4):
        for later in range(item + _AHEAD, item + _AHEAD + 4):
            soon = picks[np.uint64(min(later, len(picks) - 1))] * half
            for line in range(0, half, LINE_BYTES // 4):
                prefetch(codes, soon + line)
        a, p = weighted_pick(picks, weights, item, end)
        b, q = weighted_pick(picks, weights, item + 1, end)
        c, r = weighted_pick(picks, weights, item + 2, end)
        d, s = weighted_pick(picks, weights, item + 3, end)
        for column in range(half):
            w, x, y, z = codes[a, column], codes[b, column], codes[c, column], codes[d, column]
            upper = p * np.float32(w) + q * np.float32(x) + r * np.float32(y) + s * np.float32(z)
            lower = p * _lower(w) + q * _lower(x) + r * _lower(y) + s * _lower(z)
            sums[target, column] += upper
            sums[target, np.uint64(half + column)] += lower
