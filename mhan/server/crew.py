"""The workers that predict: a thread of this process, and under load a process for each further core."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from mhan.batch.pools import model_executor, run_task
from mhan.runtime.predictor import Predictor
from mhan.server.answers import Answers, Question, answer_all, warm_up

logger = logging.getLogger(__name__)


class Worker(NamedTuple):
    executor: Executor
    task: Callable[[list[Question]], Answers]

    def answer(self, questions: list[Question]) -> asyncio.Future[Answers]:
        """Handed over at once, and not when it is awaited, since a reload may dismiss the worker by then."""
        try:
            return asyncio.wrap_future(self.executor.submit(self.task, questions))
        except Exception as error:
            (failed := asyncio.get_running_loop().create_future()).set_exception(error)
            return failed


class Crew:
    """For the event loop alone. The thread is always there, so no request waits for a process to start."""

    def __init__(self, predictor: Predictor, processes: int) -> None:
        self._predictor, self._most = predictor, processes
        self._thread = Worker(ThreadPoolExecutor(1), self._answer_here)
        self._processes: list[Worker] = []
        self._idle = [self._thread]
        self._hiring: asyncio.Task[None] | None = None
        self.on_hired: Callable[[], None] = lambda: None

    def __len__(self) -> int:
        return 1 + len(self._processes)

    def take(self) -> Worker | None:
        """An idle worker. If there is none, one more is started for later."""
        if self._idle:
            return self._idle.pop()
        if len(self._processes) < self._most and (self._hiring is None or self._hiring.done()):
            self._hiring = asyncio.create_task(self._hire())
        return None

    def give_back(self, worker: Worker) -> None:
        if worker is self._thread:
            # The last choice, because it shares the interpreter's lock with the event loop.
            self._idle.insert(0, worker)
        elif worker in self._processes:
            self._idle.append(worker)

    def dismiss(self, worker: Worker) -> None:
        """It finishes the batch that it has."""
        for workers in (self._processes, self._idle):
            if worker in workers:
                workers.remove(worker)
        worker.executor.shutdown(wait=False)

    def replace(self, predictor: Predictor) -> None:
        """Every batch from now on gets this model."""
        self._predictor = predictor
        for worker in list(self._processes):
            self.dismiss(worker)

    async def close(self) -> None:
        self._most = 0
        if self._hiring:
            await self._hiring
        for worker in self._processes:
            await asyncio.to_thread(worker.executor.shutdown)

    def _answer_here(self, questions: list[Question]) -> Answers:
        return answer_all(self._predictor, questions)

    async def _hire(self) -> None:
        predictor = self._predictor
        try:
            worker = await asyncio.to_thread(_start_process, predictor)
        except Exception as error:  # out of memory or of processes, or a container without semaphores
            logger.warning("another worker could not be started (%r); going on with %d", error, len(self))
            self._most = len(self._processes)
            return
        if predictor is self._predictor:
            self._processes.append(worker)
            self._idle.append(worker)
        else:
            worker.executor.shutdown(wait=False)
        asyncio.get_running_loop().call_soon(self.on_hired)


def _start_process(predictor: Predictor) -> Worker:
    # A server has threads, which a fork would not survive.
    worker = Worker(model_executor(predictor, 1, "spawn"), partial(run_task, answer_all))
    worker.executor.submit(run_task, warm_up).result()
    return worker
