"""Named arrays in safetensors files."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray
from safetensors.numpy import save

from mhan.errors import MhanError
from mhan.system.files import cache_folder, replacing

Arrays = dict[str, NDArray[Any]]
Bytes = NDArray[np.uint8]

# A file starts with the size of its header, in so many bytes.
_SIZE_BYTES = 8
_TYPES = {"BOOL": "?"} | {
    f"{kind.upper()}{8 * size}": f"<{kind}{size}" for kind in "fiu" for size in (1, 2, 4, 8)
}


def to_bytes(arrays: Mapping[str, NDArray[Any]]) -> bytes:
    return save({name: np.ascontiguousarray(array) for name, array in arrays.items()})


def read_bytes(path: Path) -> Bytes:
    """NumPy asks for large pages of memory, which are quicker to fill and to look things up in."""
    with path.open("rb") as file:
        data = np.empty(os.fstat(file.fileno()).st_size, np.uint8)
        return data[: file.readinto(data.data)]


def from_bytes(data: Bytes) -> Arrays:
    """Views of `data`, where the library would copy. Damage raises a ValueError, TypeError or LookupError."""
    end = _SIZE_BYTES + int.from_bytes(data[:_SIZE_BYTES].tobytes(), "little")
    header, body = json.loads(data[_SIZE_BYTES:end].tobytes()), data[end:]
    return {
        name: np.require(
            body[slice(*own["data_offsets"])].view(_TYPES[own["dtype"]]).reshape(own["shape"]),
            None,
            ["C", "A", "W"],
        )
        for name, own in header.items()
        if name != "__metadata__"
    }


def checksum(data: bytes | Bytes) -> str:
    return xxhash.xxh3_128_hexdigest(data if isinstance(data, bytes) else data.data)


def under(prefix: str, arrays: Mapping[str, NDArray[Any]]) -> Arrays:
    """The arrays named `prefix.name`, by `name`."""
    return {
        name.removeprefix(f"{prefix}."): array
        for name, array in arrays.items()
        if name.startswith(f"{prefix}.")
    }


def read_cached(folder: str, name: str) -> Arrays | None:
    """What `write_cached` kept, if a whole copy can be read. A copy is named after its checksum."""
    with suppress(OSError, MhanError):
        for path in cache_folder(folder).glob(f"{name}-*.safetensors"):
            if path.stem.endswith(checksum(data := read_bytes(path))):
                return from_bytes(data)
    return None


def write_cached(folder: str, name: str, arrays: Mapping[str, NDArray[Any]]) -> None:
    """Without a cache that can be written, the work is merely repeated next time."""
    data = to_bytes(arrays)
    with (
        suppress(OSError, MhanError),
        replacing(cache_folder(folder) / f"{name}-{checksum(data)}.safetensors") as partial,
    ):
        partial.write_bytes(data)
