"""The workers of a Dask cluster, as a pool."""

import logging
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

from distributed import Client, KilledWorker, LocalCluster, Worker, WorkerPlugin, get_worker

from mhan.batch.pools import Pool
from mhan.batch.process import prepare_process
from mhan.errors import MhanError
from mhan.model import TrainedModel
from mhan.runtime.predictor import Predictor
from mhan.system.cores import usable_cores

logger = logging.getLogger(__name__)

_LOOPBACK = "127.0.0.1"


class _ModelPlugin(WorkerPlugin):
    """The scheduler gives it to each worker once, and to any that joins or restarts later."""

    def __init__(self, model: TrainedModel, owns_workers: bool) -> None:
        self._model, self._owns_workers = model, owns_workers

    def setup(self, worker: Worker) -> None:
        if self._owns_workers:
            prepare_process()
        self.predictor = Predictor(self._model)


@contextmanager
def dask_pool(predictor: Predictor, address: str, local_workers: int | None) -> Iterator[Pool]:
    """`address` is a scheduler's, or `local` for a cluster on this machine that ends with the block."""
    with ExitStack() as stack:
        cluster = stack.enter_context(local_cluster(local_workers)) if address == "local" else address
        try:
            client = stack.enter_context(Client(cluster, set_as_default=False))
        except (OSError, ValueError) as error:
            raise MhanError(
                f"no Dask scheduler answers at {address} ({error}); "
                "give its address, as in tcp://HOST:8786, or `local`"
            ) from None
        name = f"mhan-{uuid.uuid4().hex}"
        stack.callback(_forget_model, client, name)
        try:
            client.register_plugin(_ModelPlugin(predictor.model, address == "local"), name=name)
        except (ImportError, AttributeError) as error:
            raise MhanError(
                f"the workers of {address} cannot load the model ({error}); "
                "install the same version of mhan on each"
            ) from None
        # The readers' warnings belong to whoever started the job.
        client.forward_logging("mhan", logging.WARNING)
        if not client.nthreads():
            logger.info("Waiting for a worker to join %s", address)
            client.wait_for_workers(1)
        executor = client.get_executor(pure=False)
        size = max(1, sum(client.nthreads().values()))
        try:
            yield Pool(partial(executor.submit, _run_task, name), size, (KilledWorker,))
        except KilledWorker:
            raise MhanError("Dask's workers keep dying on this input, perhaps for lack of memory") from None
        except CancelledError:
            raise MhanError(f"the Dask scheduler at {address} is gone, or cancelled the job") from None


def local_cluster(workers: int | None) -> LocalCluster:
    return LocalCluster(
        n_workers=workers or usable_cores(),
        threads_per_worker=1,
        host=_LOOPBACK,
        # Even without a dashboard, the scheduler opens an HTTP port, by default on every interface.
        dashboard_address=f"{_LOOPBACK}:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
    )


def _forget_model(client: Client, name: str) -> None:
    if client.status == "running":
        with suppress(OSError, ValueError):
            client.unregister_worker_plugin(name)


def _run_task(name: str, task: Callable[..., Any], *arguments: Any) -> Any:
    plugin: Any = get_worker().plugins[name]
    return task(plugin.predictor, *arguments)
