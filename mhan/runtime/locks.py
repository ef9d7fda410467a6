"""Let several threads predict at once. Each holds a numbered lock, which entitles it to that number's
caches."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle

from mhan.system.cores import usable_cores

# More threads would only wait for the interpreter's lock, and split the word caches further.
_MOST_LOCKS = 4
_LOCKS = [threading.Lock() for _ in range(min(usable_cores(), _MOST_LOCKS))]
_TURNS = cycle(range(len(_LOCKS)))


@contextmanager
def numbered_lock(*, first: bool = False) -> Iterator[int]:
    """Hold the lowest free lock, so that a lone thread keeps its caches. `first` waits for lock 0."""
    free = (number for number, lock in enumerate(_LOCKS) if not lock.locked())
    with _LOCKS[number := 0 if first else next(free, next(_TURNS))]:
        yield number


def _acquire_all() -> None:
    for lock in _LOCKS:
        lock.acquire()


def _release_all() -> None:
    for lock in _LOCKS:
        lock.release()


# A fork waits for all locks, so that the child finds none held.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_acquire_all, after_in_parent=_release_all, after_in_child=_release_all)
