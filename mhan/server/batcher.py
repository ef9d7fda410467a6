"""Merge the requests that wait into batches, and hand each to a free worker."""

import asyncio
import logging
from collections import deque
from concurrent.futures import BrokenExecutor
from typing import NamedTuple

from mhan.data.batching import BATCH_CHARACTERS, BATCH_DOCUMENTS
from mhan.server import limits
from mhan.server.answers import Answers, Question
from mhan.server.metrics import Metrics
from mhan.server.problems import busy
from mhan.server.worker_pool import Worker, WorkerPool

logger = logging.getLogger(__name__)


class _Waiting(NamedTuple):
    question: Question
    body: asyncio.Future[bytes]


class Batcher:
    """Nothing waits for a batch to fill: a batch is what arrived while the workers were busy."""

    def __init__(self, pool: WorkerPool, metrics: Metrics) -> None:
        self._pool, self._metrics = pool, metrics
        self._waiting: deque[_Waiting] = deque()
        self._running: set[asyncio.Task[None]] = set()
        pool.on_new_worker = self._dispatch
        metrics.follow_queue(self._waiting.__len__)

    async def answer(self, question: Question) -> bytes:
        if len(self._waiting) >= limits.WAITING_PREDICTIONS:
            raise busy()
        loop = asyncio.get_running_loop()
        self._waiting.append(waiting := _Waiting(question, loop.create_future()))
        # The other requests that arrived with this one join the queue first.
        loop.call_soon(self._dispatch)
        return await waiting.body

    def _dispatch(self) -> None:
        while self._waiting and (worker := self._pool.acquire()):
            batch = self._next_batch()
            answers = worker.answer([waiting.question for waiting in batch])
            task = asyncio.create_task(self._finish(worker, batch, answers))
            self._running.add(task)
            task.add_done_callback(self._running.discard)

    def _next_batch(self) -> list[_Waiting]:
        batch, documents, characters = [], 0, 0
        while self._waiting and documents < BATCH_DOCUMENTS and characters < BATCH_CHARACTERS:
            batch.append(waiting := self._waiting.popleft())
            documents += len(waiting.question.documents)
            characters += sum(len(document["text"] or "") for document in waiting.question.documents)
        return batch

    async def _finish(self, worker: Worker, batch: list[_Waiting], answers: asyncio.Future[Answers]) -> None:
        try:
            bodies, counts = await answers
        except BrokenExecutor:
            logger.warning("a worker process died; its requests go to the others")
            self._pool.remove(worker)
            self._waiting.extendleft(reversed(batch))
            return self._dispatch()
        except Exception as error:
            bodies = [error] * len(batch)
        else:
            self._metrics.count_batch(len(batch), counts)
        self._pool.release(worker)
        self._dispatch()
        for waiting, body in zip(batch, bodies, strict=True):
            if waiting.body.cancelled():
                continue
            if isinstance(body, bytes):
                waiting.body.set_result(body)
            else:
                waiting.body.set_exception(body)
