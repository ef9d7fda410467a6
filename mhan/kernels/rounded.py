"""A large linear layer in 16-bit integers, which a processor multiplies twice as fast as floats.

An output is off by about a hundred-thousandth of the product of the input's length and its weights' length.
"""

import numpy as np

from mhan.kernels.compiled import kernel
from mhan.kernels.lanes import VECTOR, load, pair_products, store
from mhan.kernels.ragged import Floats, Ints, aligned, as_floats

# Rows are scaled to at most this length, so that every sum of products fits 32 bits.
_LENGTH, _LARGEST = np.float32(46_000), np.float32(2**15 - 1)
_LEAST_STEP = np.float32(1e-30)
# The weights lie in strips of outputs, alike on every processor. So many of those are computed together.
_STRIP, _TOGETHER = 32, 2 * VECTOR


class RoundedLayer:
    """From weight (outputs, inputs) and bias (outputs,)."""

    def __init__(self, weight: Floats, bias: Floats) -> None:
        codes, steps = _round(as_floats(weight), _STRIP)
        strips = codes.view(np.int32).reshape(len(codes) // _STRIP, _STRIP, -1).transpose(0, 2, 1)
        self._strips, self._steps, self._inputs = aligned(strips.shape, np.int32), steps, weight.shape[1]
        self._strips[:] = strips
        self._bias = np.pad(as_floats(bias), (0, len(codes) - len(bias)), constant_values=-np.inf)

    def __call__(self, inputs: Floats) -> Floats:
        """The outputs (rows, outputs), followed by some columns of minus infinity."""
        if inputs.shape[1] != self._inputs:
            raise ValueError("the layer's weights do not fit its input")
        codes, steps = _round(as_floats(inputs), 4)
        return _multiply(codes.view(np.int32), steps, self._strips, self._steps, self._bias)[: len(inputs)]


@kernel
def _round(rows: Floats, multiple: int) -> tuple[Ints, Floats]:
    """Each row as integers and their step. Zeros pad them to an even width and to a `multiple` of rows."""
    count, width = rows.shape
    codes = np.zeros((count + -count % multiple, width + width % 2), np.int16)
    steps, bits = np.zeros(len(codes), np.float32), rows.view(np.int32)
    for row in range(count):
        # Without their signs, floats are in the order of their bits, whose maximum can be vectorised.
        square, highest = np.float32(0), np.int32(0)
        for column in range(width):
            square += rows[row, column] * rows[row, column]
            highest = max(highest, np.int32(bits[row, column] & 0x7FFFFFFF))
        steps[row] = np.maximum(np.sqrt(square) / _LENGTH, np.int32(highest).view(np.float32) / _LARGEST)
        inverse = np.float32(1) / max(steps[row], _LEAST_STEP)
        for column in range(width):
            codes[row, column] = np.int32(np.rint(rows[row, column] * inverse))
    return codes, steps


@kernel
def _multiply(pairs: Ints, steps: Floats, strips: Ints, weight_steps: Floats, bias: Floats) -> Floats:
    """Four rows at a time. A strip stays in the nearest cache for all rows."""
    outputs, zeros = np.empty((len(pairs), len(bias)), np.float32), np.zeros(_TOGETHER, np.int32)
    depth = pairs.shape[1]
    for column in range(0, len(bias), _TOGETHER):
        first = column // _STRIP * _STRIP * depth + column % _STRIP
        for top in range(0, len(pairs), 4):
            a, b, c, d = np.uint64(top), np.uint64(top + 1), np.uint64(top + 2), np.uint64(top + 3)
            w = x = y = z = load(zeros, 0, _TOGETHER)
            for inner in range(depth):
                codes = load(strips, first + inner * _STRIP, _TOGETHER)
                w, x = w + pair_products(codes, pairs[a, inner]), x + pair_products(codes, pairs[b, inner])
                y, z = y + pair_products(codes, pairs[c, inner]), z + pair_products(codes, pairs[d, inner])
            for row, sums in ((top, w), (top + 1, x), (top + 2, y), (top + 3, z)):
                scaled = steps[row] * sums * load(weight_steps, column, _TOGETHER)
                store(outputs, row * len(bias) + column, scaled + load(bias, column, _TOGETHER))
    return outputs
