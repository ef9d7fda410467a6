"""A worker thread with a bounded queue."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from mhan.server.problems import busy

Result = TypeVar("Result")


class BoundedExecutor:
    """Runs jobs in turn, off the event loop, and refuses any beyond `capacity`."""

    def __init__(self, capacity: int) -> None:
        self._slots = asyncio.Semaphore(capacity)
        self._thread = ThreadPoolExecutor(1)

    async def run(self, job: Callable[[], Result]) -> Result:
        if self._slots.locked():
            raise busy()
        async with self._slots:
            return await asyncio.wrap_future(self._thread.submit(job))
