"""Passages' states on disk, so that training runs a frozen transformer over a text only once."""

import errno
import os
import shutil
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar

import numpy as np
import xxhash
from numpy.typing import NDArray

from mhan.kernels.ragged import Ints
from mhan.system.cache import adding_to_cache, mark_used
from mhan.system.files import OWNER_ONLY

States = NDArray[np.float16]
# Each state under the digest of its passage.
KnownStates = dict[bytes, States]

_IS_CACHING = ContextVar("is_caching", default=False)
_WAIT_SECONDS = 60


@contextmanager
def caching_states() -> Iterator[None]:
    """Cache states within this block. Outside it nothing is kept, so prediction leaves no trace of its
    texts."""
    token = _IS_CACHING.set(True)
    try:
        yield
    finally:
        _IS_CACHING.reset(token)


def cached(
    name: str,
    passages: Sequence[Ints],
    compute: Callable[[list[Ints]], States],
    known: KnownStates | None = None,
) -> list[States]:
    """Give each passage's state (width,), from those already `known`, the cache or else `compute`. `name`
    identifies the encoder. The states are added to `known`.

    If the cache cannot be used, the work is merely repeated.
    """
    keys = [xxhash.xxh3_128_digest(passage.astype("<i4").tobytes()) for passage in passages]
    known = {} if known is None else known
    if _IS_CACHING.get():
        with suppress(OSError, sqlite3.Error), _open(name) as database:
            for key in keys:
                if row := database.execute("SELECT state FROM states WHERE key = ?", (key,)).fetchone():
                    known[key] = np.frombuffer(row[0], "<f2")
    if missing := {key: passage for key, passage in zip(keys, passages, strict=True) if key not in known}:
        known.update(zip(missing, compute(list(missing.values())), strict=True))
        if _IS_CACHING.get():
            with suppress(OSError, sqlite3.Error), _open(name) as database:
                rows = ((key, known[key].astype("<f2").tobytes()) for key in missing)
                database.executemany("INSERT OR IGNORE INTO states VALUES (?, ?)", rows)
    return [known[key] for key in keys]


@contextmanager
def _open(name: str) -> Iterator[sqlite3.Connection]:
    with adding_to_cache("states") as folder:
        entry = folder / xxhash.xxh3_128_hexdigest(name.encode())
        entry.mkdir(OWNER_ONLY, exist_ok=True)
        mark_used(entry)
        try:
            with closing(sqlite3.connect(entry / "states.sqlite", _WAIT_SECONDS)) as database, database:
                database.execute("CREATE TABLE IF NOT EXISTS states (key BLOB PRIMARY KEY, state BLOB)")
                yield database
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorname in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
                shutil.rmtree(entry, ignore_errors=True)
            if error.sqlite_errorname in ("SQLITE_FULL", "SQLITE_IOERR_WRITE"):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from error
            raise
