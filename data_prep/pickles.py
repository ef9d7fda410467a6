"""Reading pickles of lists, strings and NumPy arrays without running anything that they name.

Even NumPy's own constructors can be made to follow a pointer that a pickle supplies. So the names
of arrays resolve to inert records, and the arrays are then made from plain bytes.
"""

import pickle
from io import BufferedIOBase
from typing import Any

import numpy as np


class _Dtype:
    def __init__(self, code: str | bytes, *_flags: object) -> None:
        self.code = as_text(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.byte_order = as_text(state[1])


class _Array:
    def __init__(self, *_placeholders: object) -> None:
        pass

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _version, self.shape, self.dtype, self.fortran_order, self.data = state

    def values(self) -> Any:
        if isinstance(self.data, list):
            return _with_arrays(self.data)
        # frombuffer refuses a dtype that holds objects.
        flat = np.frombuffer(self.data, self.dtype.byte_order + self.dtype.code)
        return flat.reshape(self.shape, order="F" if self.fortran_order else "C")


def _latin1_bytes(text: str, _encoding: object) -> bytes:
    """Rebuild bytes as Python 3 writes them in the pickle protocols that Python 2 reads."""
    return text.encode("latin-1")


_STAND_INS = {
    ("numpy", "dtype"): _Dtype,
    ("numpy", "ndarray"): _Array,
    ("numpy.core.multiarray", "_reconstruct"): _Array,
    ("numpy._core.multiarray", "_reconstruct"): _Array,
    ("_codecs", "encode"): _latin1_bytes,
}


class _RestrictedUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _STAND_INS:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, which is not allowed")
        return _STAND_INS[module, name]


def load(file: BufferedIOBase) -> Any:
    """Read the pickled value. Tuples come back as lists, and Python 2's byte strings as bytes."""
    return _with_arrays(_RestrictedUnpickler(file, encoding="bytes").load())


def as_text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else value


def _with_arrays(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_with_arrays(item) for item in value]
    return value.values() if isinstance(value, _Array) else value
