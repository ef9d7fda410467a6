"""Compile inner loops to machine code, with Numba.

A kernel is compiled for each combination of types that it meets, so callers keep to int64 and float32.
"""

import inspect
import logging
import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, ParamSpec, TypeVar

from llvmlite import ir
from numba import njit
from numba.core import caching, cgutils, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic
from numba.core.runtime.nrt import rtsys
from numba.extending import intrinsic

logger = logging.getLogger(__name__)

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc"},
    "no_cfunc_wrapper": True,
}

# A child that was forked while another thread loaded a kernel would wait for that thread for ever.
if hasattr(os, "register_at_fork"):
    _release = global_compiler_lock.release
    os.register_at_fork(
        before=global_compiler_lock.acquire, after_in_parent=_release, after_in_child=_release
    )


def kernel(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Machine code that releases the GIL, and is kept on disk if there is a folder to write to."""
    return _kept(njit(nogil=True, **_OPTIONS)(function))


def checked_kernel(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """A kernel that checks its indices, since they come from a model's files."""
    return _kept(njit(nogil=True, boundscheck=True, **_OPTIONS)(function))


def part(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """A part of kernels that makes arrays."""
    options: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
    return njit(**options)(function)


def inlined(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """A part of kernels. It may make no array, and in return counts no references to those it is given."""
    options: dict[str, Any] = _OPTIONS | {"_nrt": False, "no_cpython_wrapper": True}
    return njit(forceinline=True, **options)(function)


def _kept(compiled: Any) -> Any:
    try:
        compiled._cache = _Cache(compiled.py_func)
    except (RuntimeError, OSError):
        compiled._cache = _NoFolder()
    return compiled


@cache
def _tell_once(message: str) -> None:
    logger.info(message)


class _NoFolder(caching.NullCache):
    def load_overload(self, sig: Any, target_context: Any) -> None:
        _tell_once("Compiling; to do that only once, set NUMBA_CACHE_DIR to a folder that can be written")


class _CodeAlone(caching.CompileResultCacheImpl):
    """Leaves out the Python environments of the functions that a kernel calls. No kernel reads them, and
    loading them imports their modules, SciPy's linear algebra among them."""

    def reduce(self, cres: Any) -> Any:
        return (*super().reduce(cres)[:-1], ())


def _sources(module: dict[str, Any], found: dict[str, int]) -> dict[str, int]:
    """Checksums of a module, given its globals, and of all whose compiled functions it has imported."""
    found[module["__name__"]] = _checksum(module["__loader__"], module["__file__"])
    for value in module.values():
        if isinstance(value, Dispatcher | _Intrinsic) and value.__module__ not in found:
            _sources(inspect.unwrap(value).__globals__, found)
    return found


@cache
def _checksum(loader: Any, path: str) -> int:
    return zlib.crc32(loader.get_data(path))


class _Cache(caching.FunctionCache):
    """Numba's own, but loading does not first set up the compiler, which takes a third of a second."""

    _impl_class = _CodeAlone

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        # Numba watches only the kernel's own file, and would keep old code of the functions that it calls.
        stamp = tuple(sorted(_sources(function.__globals__, {}).items()))
        self._cache_file = caching.IndexDataCacheFile(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with suppress(OSError):
            if found := self._load_overload(sig, target_context):
                return found
        _tell_once("Compiling for this machine; it takes a few seconds, and later runs reuse the code")
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk only means compiling again
            super().save_overload(sig, data)


@intrinsic
def _prefetch(_: Any, array: Any, place: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        # To read, into every level of cache, as data.
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])

    return types.void(array, types.intp), emit


@intrinsic
def _count_bits(_: Any, number: Any) -> Any:
    return types.int64(types.uint64), lambda context, builder, signature, arguments: builder.ctpop(
        arguments[0]
    )


# In a kernel, `count_bits(number)` counts the bits that are set in 64.
count_bits: Any = _count_bits
# In a kernel, `prefetch(array, place)` starts loading `array.flat[place]`, which will be needed soon.
prefetch: Any = _prefetch
