"""Workers that each hold the model, and run tasks with it, as processes on this machine."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

from mhan.batch.process import prepare_process
from mhan.errors import MhanError
from mhan.model import TrainedModel
from mhan.runtime.folded import can_fold
from mhan.runtime.predictor import Predictor
from mhan.system.devices import become_worker

if TYPE_CHECKING:
    from concurrent.futures import ProcessPoolExecutor


class Pool(NamedTuple):
    """`submit(task, *arguments)` runs `task(predictor, *arguments)` on one of `size` workers.

    `task_losses` are the errors which say that one task was given up, while the pool goes on.
    """

    submit: Callable[..., Future[Any]]
    size: int
    task_losses: tuple[type[Exception], ...] = ()


@contextmanager
def process_pool(predictor: Predictor, size: int, *, long_tasks: bool = False) -> Iterator[Pool]:
    """Start `size` processes. If the block fails, they finish their tasks, unless those are `long_tasks`."""
    import multiprocessing
    from concurrent.futures.process import BrokenProcessPool

    others = set(multiprocessing.active_children())
    # Forked workers share the model's memory, but torch's threads and CUDA do not survive a fork.
    forks = sys.platform == "linux" and can_fold(predictor.model.spec.config.model)
    executor = model_executor(predictor, size, "fork" if forks else "spawn")
    try:
        # Fork now, before reading starts any thread.
        executor.submit(int).result()
        yield Pool(lambda task, *arguments: executor.submit(run_task, task, *arguments), size)
        executor.shutdown()
    except BrokenProcessPool:
        raise MhanError(
            "a worker process died, perhaps for lack of memory; run again with fewer --workers"
        ) from None
    finally:
        for worker in set(multiprocessing.active_children()) - others if long_tasks else ():
            worker.kill()
        # Without waiting, Python's exit may write to a pipe that the executor is just closing.
        executor.shutdown(cancel_futures=True)


def model_executor(predictor: Predictor, size: int, start_method: str) -> "ProcessPoolExecutor":
    """Processes in which `run_task` has the model. They end when this one does."""
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    context = multiprocessing.get_context(start_method)
    return ProcessPoolExecutor(size, context, _start_worker, (predictor.model, context.Value("i")))


_predictor: Predictor


def run_task(task: Callable[..., Any], *arguments: Any) -> Any:
    return task(_predictor, *arguments)


def _start_worker(model: TrainedModel, started: Any) -> None:
    """Load the model in a new worker. `started` is a shared count of the pool's workers."""
    import multiprocessing

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    global _predictor
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    with started.get_lock():
        become_worker(started.value)
        started.value += 1
    prepare_process()
    _predictor = Predictor(model)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # The parent tidies up. An exception would only end the task, and the worker would take the next.
    signal.signal(signal.SIGTERM, lambda *_: os._exit(1))
    threading.Thread(target=end_with_parent, daemon=True).start()
