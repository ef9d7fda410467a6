"""Let as many threads predict at once as there are cores, each in a numbered seat."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle

from mhan.system.cores import usable_cores

# More threads would only wait for the interpreter's lock, and split the word caches further.
_MOST_SEATS = 4
_SEATS = [threading.Lock() for _ in range(min(usable_cores(), _MOST_SEATS))]
_QUEUES = cycle(range(len(_SEATS)))


@contextmanager
def seat(*, first: bool = False) -> Iterator[int]:
    """The lowest free one, so that a single thread always has the same. `first` waits for seat 0."""
    free = (number for number, own in enumerate(_SEATS) if not own.locked())
    with _SEATS[number := 0 if first else next(free, next(_QUEUES))]:
        yield number


def _take_all() -> None:
    for own in _SEATS:
        own.acquire()


def _leave_all() -> None:
    for own in _SEATS:
        own.release()


# A fork waits for all seats, so that the child finds no lock held.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_take_all, after_in_parent=_leave_all, after_in_child=_leave_all)
