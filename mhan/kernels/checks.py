"""Checks of the arrays that a stored model holds.

Kernels do not check their indices, and a model may come from anywhere. So every class that is made from a
model's arrays checks them when it is built. Each check raises ValueError, and `what` names the array.
"""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_HALF_FLOAT_EXPONENT = 0x7C00
# A large array is checked in blocks, which need little memory and stay in the processor's cache.
_BLOCK = 1 << 16


def require(condition: object, what: str) -> None:
    """`what` says what is wrong when the condition does not hold."""
    if not condition:
        raise ValueError(what)


def check_array(
    array: NDArray[Any],
    what: str,
    dtype: DTypeLike | tuple[DTypeLike, ...] | None = None,
    shape: tuple[int | None, ...] | None = None,
) -> None:
    """Checks the type and the shape, and that floats are finite.

    `dtype` is a type, a kind such as `np.integer`, or a tuple of those. None in `shape` allows any size.
    """
    require(isinstance(array, np.ndarray), f"{what}: not an array")
    if dtype is not None:
        allowed = dtype if isinstance(dtype, tuple) else (dtype,)
        fits = any(np.issubdtype(array.dtype, kind) for kind in allowed)
        require(fits, f"{what}: the type {array.dtype} is wrong")
    if shape is not None:
        fits = array.ndim == len(shape) and all(
            wanted in (None, size) for wanted, size in zip(shape, array.shape, strict=True)
        )
        require(fits, f"{what}: the shape is {array.shape}, not {str(shape).replace('None', 'any')}")
    if array.dtype.kind == "f":
        require(_is_finite(array), f"{what}: a number is not finite")


def check_indices(array: NDArray[Any], what: str, limit: int, lowest: int = 0) -> None:
    """Checks for whole numbers from `lowest` up to, but not including, `limit`."""
    check_array(array, what, np.integer)
    inside = not array.size or (int(array.min()) >= lowest and int(array.max()) < limit)
    require(inside, f"{what}: an index is outside {lowest} to {limit - 1}")


def check_offsets(starts: NDArray[Any], what: str, total: int) -> None:
    """Checks where each segment starts, then where the last ends: from 0 to `total`, and never falling."""
    check_array(starts, what, np.integer, (None,))
    spans = len(starts) and starts[0] == 0 and starts[-1] == total
    require(spans and (starts[1:] >= starts[:-1]).all(), f"{what}: the offsets do not rise from 0 to {total}")


def _is_finite(array: NDArray[Any]) -> bool:
    numbers = array.ravel(order="K")
    blocks = (numbers[start : start + _BLOCK] for start in range(0, len(numbers), _BLOCK))
    if array.dtype == np.float16:
        # NumPy's `isfinite` is several times slower on half floats than a look at their exponents.
        exponents = (block.view(np.uint16) & _HALF_FLOAT_EXPONENT for block in blocks)
        return all(block.max() < _HALF_FLOAT_EXPONENT for block in exponents)
    return all(np.isfinite(block).all() for block in blocks)
