"""Compile inner loops to machine code, with Numba.

A kernel is compiled for each combination of types that it meets, so callers keep to int64 and float32.
"""

from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

from mhan.kernels.cache import keep_on_disk, note_source

note_source(__name__)

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc"},
    "no_cfunc_wrapper": True,
}


def kernel(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Machine code that releases the GIL, and is kept on disk if there is a folder to write to."""
    return keep_on_disk(_compiled(function, nogil=True))


def checked_kernel(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """A kernel that raises IndexError for an index out of bounds."""
    return keep_on_disk(_compiled(function, nogil=True, boundscheck=True))


def part(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """A function that only kernels call."""
    return _compiled(function, no_cpython_wrapper=True)


def inlined(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """A function that is copied into the kernels that call it."""
    return _compiled(function, no_cpython_wrapper=True, forceinline=True)


def _compiled(function: Callable[..., Any], **options: Any) -> Any:
    note_source(function.__module__, function.__code__)
    return njit(**_OPTIONS, **options)(function)


@intrinsic
def _prefetch(_: Any, array: Any, place: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(8).as_pointer())
        # The flags ask to read, into every level of cache, as data.
        flags = [ir.IntType(32)(flag) for flag in (0, 3, 1)]
        kind = ir.FunctionType(ir.VoidType(), [address.type, *(flag.type for flag in flags)])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, *flags])

    return types.void(array, types.intp), emit


@intrinsic
def _count_bits(_: Any, number: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, _, arguments: builder.ctpop(arguments[0])


# In a kernel, `count_bits(number)` counts the bits that are set in 64.
count_bits: Any = _count_bits
# In a kernel, `prefetch(array, place)` starts loading `array.flat[place]`, which will be needed soon.
prefetch: Any = _prefetch
