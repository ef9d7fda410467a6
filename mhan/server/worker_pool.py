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
    """One thread or process, and the function that answers a batch in it."""

    executor: Executor
    task: Callable[[list[Question]], Answers]

    def answer(self, questions: list[Question]) -> asyncio.Future[Answers]:
        """Submit the batch now. By the time that it is awaited, a reload may have removed this worker."""
        try:
            return asyncio.wrap_future(self.executor.submit(self.task, questions))
        except Exception as error:
            (failed := asyncio.get_running_loop().create_future()).set_exception(error)
            return failed


class WorkerPool:
    """Only the event loop may call it. Its thread is always there, so no request waits for a process."""

    def __init__(self, predictor: Predictor, processes: int) -> None:
        self._predictor, self._most_processes = predictor, processes
        self._thread = Worker(ThreadPoolExecutor(1), self._answer_here)
        self._processes: list[Worker] = []
        self._idle = [self._thread]
        self._starting: asyncio.Task[None] | None = None
        self.on_new_worker: Callable[[], None] = lambda: None

    def __len__(self) -> int:
        return 1 + len(self._processes)

    def served(self) -> Predictor:
        """The model that is served now. Any thread may ask."""
        return self._predictor

    def acquire(self) -> Worker | None:
        """An idle worker. If there is none, one more is started for later."""
        if self._idle:
            return self._idle.pop()
        if len(self._processes) < self._most_processes and (self._starting is None or self._starting.done()):
            self._starting = asyncio.create_task(self._add_process())
        return None

    def release(self, worker: Worker) -> None:
        if worker is self._thread:
            # The thread is chosen last, because it shares the interpreter's lock with the event loop.
            self._idle.insert(0, worker)
        elif worker in self._processes:
            self._idle.append(worker)

    def remove(self, worker: Worker) -> None:
        """Stop a worker once it has finished its batch."""
        for workers in (self._processes, self._idle):
            if worker in workers:
                workers.remove(worker)
        worker.executor.shutdown(wait=False)

    def replace(self, predictor: Predictor) -> None:
        """Every batch from now on gets this model."""
        self._predictor = predictor
        for worker in list(self._processes):
            self.remove(worker)

    async def close(self) -> None:
        self._most_processes = 0
        if self._starting:
            await self._starting
        for worker in self._processes:
            await asyncio.to_thread(worker.executor.shutdown)

    def _answer_here(self, questions: list[Question]) -> Answers:
        return answer_all(self._predictor, questions)

    async def _add_process(self) -> None:
        predictor = self._predictor
        try:
            worker = await asyncio.to_thread(_start_process, predictor)
        except Exception as error:  # Memory, processes or a container's semaphores may be lacking.
            logger.warning("another worker could not be started (%r); going on with %d", error, len(self))
            self._most_processes = len(self._processes)
            return
        if predictor is self._predictor:
            self._processes.append(worker)
            self._idle.append(worker)
        else:
            worker.executor.shutdown(wait=False)
        asyncio.get_running_loop().call_soon(self.on_new_worker)


def _start_process(predictor: Predictor) -> Worker:
    # A server has threads, which a fork would not survive.
    worker = Worker(model_executor(predictor, 1, "spawn"), partial(run_task, answer_all))
    worker.executor.submit(run_task, warm_up).result()
    return worker
