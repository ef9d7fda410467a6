"""Named arrays in safetensors files."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, load_file, save

from mhan.errors import MhanError
from mhan.system.cache import adding_to_cache, mark_used
from mhan.system.files import cache_folder, replacing

Arrays = dict[str, NDArray[Any]]
Bytes = NDArray[np.uint8]


def to_bytes(arrays: Mapping[str, NDArray[Any]]) -> bytes:
    return save({name: np.ascontiguousarray(array) for name, array in arrays.items()})


def from_bytes(data: bytes) -> Arrays:
    """The arrays in the order of their names. Damage raises a ValueError."""
    try:
        return dict(sorted(load(data).items()))
    except (SafetensorError, KeyError) as error:  # A KeyError names a type that NumPy lacks.
        raise ValueError(str(error)) from None


def checksum(data: bytes | Bytes) -> str:
    return xxhash.xxh3_128_hexdigest(data if isinstance(data, bytes) else data.data)


def file_checksum(path: Path) -> str:
    """The `checksum` of a file's content, which is read a little at a time."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def under(prefix: str, arrays: Mapping[str, NDArray[Any]]) -> Arrays:
    """The arrays named `prefix.name`, by `name`."""
    return {
        name.removeprefix(f"{prefix}."): array
        for name, array in arrays.items()
        if name.startswith(f"{prefix}.")
    }


def read_cached(kind: str, name: str) -> Arrays | None:
    """What `write_cached` kept, if a whole copy can be read. A copy is named after its checksum."""
    with suppress(OSError, MhanError):
        for path in cache_folder(kind).glob(f"{name}-*.safetensors"):
            if path.stem.endswith(file_checksum(path)):
                mark_used(path)
                return dict(sorted(load_file(path).items()))
    return None


def write_cached(kind: str, name: str, arrays: Mapping[str, NDArray[Any]]) -> None:
    """Without a cache that can be written, the work is merely repeated next time."""
    data = to_bytes(arrays)
    with (
        suppress(OSError),
        adding_to_cache(kind) as folder,
        replacing(folder / f"{name}-{checksum(data)}.safetensors") as partial,
    ):
        partial.touch(0o600)
        partial.write_bytes(data)
