"""Settings for a process that does nothing but predict. The Python API leaves them alone."""

import ctypes
import gc
import importlib
import os
import platform
import sys
from contextlib import suppress
from functools import cache

# glibc's settings: blocks of up to 32 MB come from the heap, which keeps what is freed.
_MMAP_THRESHOLD, _TRIM_THRESHOLD = -3, -1
_LARGEST_BLOCK, _KEPT_BYTES = 2**25, 2**30
# A batch makes fewer objects than this, and frees them without the garbage collector.
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
_BLAS = "scipy.linalg.cython_blas"


@cache
def prepare_process() -> None:
    # The matrices are small: threads would only delay the start and crowd the workers.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # The garbage collector need never look at what the imports make.
    gc.disable()
    importlib.import_module("mhan.runtime.predictor")
    _import_without_blas("numba.np.arraymath")
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    gc.enable()
    if platform.libc_ver()[0] == "glibc":
        _keep_freed_memory()


def _import_without_blas(module: str) -> None:
    """Numba would import all of `scipy.linalg` to see whether it is there, though no kernel calls it."""
    if sys.modules.setdefault(_BLAS, None) is None:  # type: ignore[arg-type]
        with suppress(ImportError):
            importlib.import_module(module)
        del sys.modules[_BLAS]


def _keep_freed_memory() -> None:
    """Make malloc keep freed memory, so that each batch does not pay for its pages anew."""
    import numpy as np

    library = ctypes.CDLL(None)
    library.mallopt(_MMAP_THRESHOLD, _LARGEST_BLOCK)
    library.mallopt(_TRIM_THRESHOLD, _KEPT_BYTES)
    # NumPy asks for large pages under a large array, and the heap keeps them. Unused, they cost nothing.
    [np.empty(_LARGEST_BLOCK // 2, np.uint8) for _ in range(_KEPT_BYTES // _LARGEST_BLOCK)]
