"""Keep the finished parts of a linear model or a tree beside the checkpoint, for `--resume` to skip."""

import logging
from collections.abc import Iterator, MutableMapping
from pathlib import Path

from safetensors.numpy import load

from mhan.system.arrays import Arrays, checksum, to_bytes
from mhan.system.files import replacing

logger = logging.getLogger(__name__)


class PartsOnDisk(MutableMapping[str, Arrays]):
    """Stores each key's arrays in a file that starts with their checksum. A damaged file counts as absent.

    The caller names the folder after a digest of the fit's inputs, so that no other fit finds its parts.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def __getitem__(self, key: str) -> Arrays:
        path = self._folder / key
        try:
            expected, _, content = path.read_bytes().partition(b"\n")
        except OSError:
            raise KeyError(key) from None
        if checksum(content).encode() != expected:
            logger.warning("%s is damaged or from another release, so that part is fitted again", path)
            raise KeyError(key)
        return load(content)

    def __setitem__(self, key: str, arrays: Arrays) -> None:
        content = to_bytes(arrays)
        with replacing(self._folder / key) as partial, partial.open("wb") as file:
            file.writelines([checksum(content).encode(), b"\n", content])

    def __delitem__(self, key: str) -> None:
        (self._folder / key).unlink()

    def __iter__(self) -> Iterator[str]:
        return (path.name for path in self._folder.glob("[!.]*"))

    def __len__(self) -> int:
        return len(list(iter(self)))
