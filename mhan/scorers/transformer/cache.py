"""Passages' states on disk, so that training runs a frozen transformer over a text only once."""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

import numpy as np
import xxhash
from numpy.typing import NDArray

from mhan.kernels.ragged import Ints

States = NDArray[np.float16]

_FOLDER: ContextVar[Path | None] = ContextVar("folder", default=None)
_WAIT_SECONDS = 60


@contextmanager
def caching_states(folder: Path) -> Iterator[None]:
    """Outside this block nothing is kept, so prediction leaves no trace of its documents."""
    token = _FOLDER.set(folder)
    try:
        yield
    finally:
        _FOLDER.reset(token)


def cached(name: str, passages: Sequence[Ints], compute: Callable[[list[Ints]], States]) -> list[States]:
    """Each passage's state (width,). `name` stands for the encoder. If the cache cannot be used, the work
    is merely repeated."""
    keys = [xxhash.xxh3_128_digest(own.astype("<i4").tobytes()) for own in passages]
    known: dict[bytes, States] = {}
    if folder := _FOLDER.get():
        with suppress(OSError, sqlite3.Error), _open(folder / name) as database:
            for key in keys:
                if row := database.execute("SELECT state FROM states WHERE key = ?", (key,)).fetchone():
                    known[key] = np.frombuffer(row[0], "<f2")
    if missing := {key: own for key, own in zip(keys, passages, strict=True) if key not in known}:
        known.update(zip(missing, compute(list(missing.values())), strict=True))
        if folder:
            with suppress(OSError, sqlite3.Error), _open(folder / name) as database:
                rows = ((key, known[key].astype("<f2").tobytes()) for key in missing)
                database.executemany("INSERT OR IGNORE INTO states VALUES (?, ?)", rows)
    return [known[key] for key in keys]


@contextmanager
def _open(entry: Path) -> Iterator[sqlite3.Connection]:
    entry.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(entry / "states.sqlite", _WAIT_SECONDS)) as database, database:
        database.execute("CREATE TABLE IF NOT EXISTS states (key BLOB PRIMARY KEY, state BLOB)")
        yield database
