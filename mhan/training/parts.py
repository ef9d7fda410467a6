"""Keep the finished parts of the lexical fit beside the checkpoint, so that `--resume` skips them."""

from collections.abc import Iterator, MutableMapping
from pathlib import Path

from safetensors import SafetensorError
from safetensors.numpy import load_file

from mhan.system.arrays import Arrays, to_bytes
from mhan.system.files import replacing


class PartsOnDisk(MutableMapping[str, Arrays]):
    """A file for each key. The folder is named after all that went into the parts."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def __getitem__(self, key: str) -> Arrays:
        try:
            return load_file(self._folder / key)
        except (OSError, SafetensorError):
            raise KeyError(key) from None

    def __setitem__(self, key: str, arrays: Arrays) -> None:
        with replacing(self._folder / key) as partial:
            partial.write_bytes(to_bytes(arrays))

    def __delitem__(self, key: str) -> None:
        (self._folder / key).unlink()

    def __iter__(self) -> Iterator[str]:
        return (path.name for path in self._folder.glob("[!.]*"))

    def __len__(self) -> int:
        return len(list(iter(self)))
