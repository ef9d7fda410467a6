"""A worker thread with a bounded queue."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from starlette.exceptions import HTTPException
from starlette.responses import Response


class Lane:
    """Runs jobs in turn, off the event loop. One thread will do: a model scores one batch at a time."""

    def __init__(self, places: int) -> None:
        self._places = asyncio.Semaphore(places)
        self._thread = ThreadPoolExecutor(1)

    async def run(self, job: Callable[[], Response]) -> Response:
        if self._places.locked():
            raise HTTPException(503, "the server is busy; try again shortly", {"Retry-After": "1"})
        async with self._places:
            return await asyncio.wrap_future(self._thread.submit(job))
