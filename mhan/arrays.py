"""Named arrays in safetensors files."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]

_TYPES = {"F32": "<f4", "F16": "<f2", "I64": "<i8", "I32": "<i4", "I16": "<i2", "I8": "i1",
          "U64": "<u8", "U32": "<u4", "U16": "<u2", "U8": "u1", "F64": "<f8", "BOOL": "?"}  # fmt: skip


def to_bytes(arrays: Mapping[str, NDArray[Any]]) -> bytes:
    from safetensors.numpy import save

    return save({name: np.ascontiguousarray(array) for name, array in arrays.items()})


def from_bytes(data: bytes | NDArray[np.uint8]) -> Arrays:
    """Read-only views into `data`. The library would copy them, which doubles a model's loading time."""
    view = memoryview(data).toreadonly()  # type: ignore[arg-type]
    start = 8 + int.from_bytes(view[:8], "little")
    return {
        name: np.frombuffer(
            view, _TYPES[entry["dtype"]], math.prod(entry["shape"]), start + entry["data_offsets"][0]
        ).reshape(entry["shape"])
        for name, entry in json.loads(bytes(view[8:start])).items()
    }


def checksum(data: bytes | NDArray[np.uint8]) -> str:
    return xxhash.xxh3_128_hexdigest(data)  # type: ignore[arg-type]


def under(prefix: str, arrays: Mapping[str, NDArray[Any]]) -> Arrays:
    """The arrays named `prefix.name`, by `name`."""
    return {
        name.removeprefix(f"{prefix}."): array
        for name, array in arrays.items()
        if name.startswith(f"{prefix}.")
    }
