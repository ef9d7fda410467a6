"""Keep the cache private, and within one size limit.

An entry is a file or a folder in the folder of its kind, and is named after a hash of what went into it.
"""

import logging
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from mhan.errors import MhanError
from mhan.system.files import OWNER_ONLY, cache_folder, lacks_space, remove_leftovers

# MHAN_CACHE may name a folder that holds other things too, so only such entries are ever deleted.
KINDS = ("models", "multilingual", "states", "tokens", "transformers", "tries")
_ENTRY = re.compile(r"[0-9a-f]{32}(-[\w-]+)?|[^.].*-[0-9a-f]{32}\.safetensors")
_DEFAULT_GIGABYTES = "10"

logger = logging.getLogger(__name__)


@contextmanager
def adding_to_cache(kind: str, keep: str = "") -> Iterator[Path]:
    """Yield the folder for one kind of entry, and then trim the whole cache, but for the entry `keep`.

    An OSError says that the cache cannot be written. If its disk is full, the user has been told.
    """
    assert kind in KINDS, "a kind that is not listed would never be trimmed"
    limit, folder = _limit_in_bytes(), cache_folder(kind)
    try:
        folder.parent.mkdir(OWNER_ONLY, parents=True, exist_ok=True)
        if not os.environ.get("MHAN_CACHE"):
            # Something else may have made it. A folder that the user chose keeps their permissions.
            with suppress(OSError):
                folder.parent.chmod(OWNER_ONLY)
        folder.mkdir(OWNER_ONLY, exist_ok=True)
        yield folder
    except OSError as error:
        if lacks_space(error):
            _warn_of_full_disk(folder.parent)
        raise
    finally:
        _trim(limit, folder / keep)


def mark_used(entry: Path) -> None:
    with suppress(OSError):
        os.utime(entry)


def _limit_in_bytes() -> float:
    with suppress(ValueError):
        if (gigabytes := float(os.environ.get("MHAN_CACHE_GB") or _DEFAULT_GIGABYTES)) >= 0:
            return gigabytes * 1e9
    raise MhanError("MHAN_CACHE_GB is not a size; set it to the cache's limit in gigabytes, such as 10")


@cache
def _warn_of_full_disk(root: Path) -> None:
    logger.warning(
        "the cache in %s is out of space, so each run repeats some work; "
        "free some, or set MHAN_CACHE to another folder",
        root,
    )


def _trim(room: float, keep: Path) -> None:
    """Keep the most recently used entries that fit. A run that has one open goes on reading it."""
    entries = []
    for folder in map(cache_folder, KINDS):
        remove_leftovers(folder)
        for entry in folder.glob("*"):
            with suppress(OSError):  # Another run may be trimming too.
                if _ENTRY.fullmatch(entry.name):
                    size = sum(path.stat().st_size for path in (entry, *entry.rglob("*")) if path.is_file())
                    entries.append((entry == keep, entry.stat().st_mtime_ns, size, entry))
    for is_kept, _, size, entry in sorted(entries, reverse=True):
        if is_kept or size <= room:
            room -= size
        else:
            shutil.rmtree(entry, ignore_errors=True)
            with suppress(OSError):
                entry.unlink()
