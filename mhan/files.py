"""Where caches live, and how a file is written so that it is whole or absent."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mhan.errors import MhanError


def cache_folder(name: str) -> Path:
    """A folder of the cache, under MHAN_CACHE or the user's cache folder. It may not exist yet."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mhan"
    return Path(os.environ.get("MHAN_CACHE") or default) / name


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden path beside `path`, which takes its place if the block ends well."""
    if path.is_dir():
        raise MhanError(f"{path} is a folder; give the name of a file")
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
