"""The workers of a Dask cluster, as a pool."""

import logging
import uuid
from collections.abc import Callable, Iterable, Iterator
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
from mhan.system.devices import become_worker

logger = logging.getLogger(__name__)

_LOOPBACK = "127.0.0.1"


class _ModelPlugin(WorkerPlugin):
    """Carries the model to each worker once, also to any that joins or restarts later."""

    def __init__(self, model: TrainedModel, addresses: Iterable[str], *, is_local: bool) -> None:
        self._model, self._is_local = model, is_local
        # Sorting numbers a machine's workers in a row, so that they take its GPUs in turn.
        self._numbers = {address: number for number, address in enumerate(sorted(addresses))}

    def setup(self, worker: Worker) -> None:
        # A worker that joins later goes by its port, which is as good as a random choice.
        become_worker(self._numbers.get(worker.address, worker.port or 0))
        if self._is_local:
            prepare_process()
        self.predictor = Predictor(self._model)


@contextmanager
def dask_pool(predictor: Predictor, address: str, local_workers: int | None) -> Iterator[Pool]:
    """Connect to the scheduler at `address`. `local` starts a cluster here, which ends with the block."""
    with ExitStack() as stack:
        cluster = stack.enter_context(local_cluster(local_workers)) if address == "local" else address
        try:
            client = stack.enter_context(Client(cluster, set_as_default=False))
        except (OSError, ValueError) as error:
            raise MhanError(
                f"no Dask scheduler answers at {address} ({error}); "
                "give its address, as in tcp://HOST:8786, or `local`"
            ) from None
        if not client.nthreads():
            logger.info("Waiting for a worker to join %s", address)
            client.wait_for_workers(1)
        plugin = _ModelPlugin(predictor.model, client.nthreads(), is_local=address == "local")
        name = f"mhan-{uuid.uuid4().hex}"
        stack.callback(_forget_model, client, name)
        try:
            client.register_plugin(plugin, name=name)
        except (ImportError, AttributeError) as error:
            raise MhanError(
                f"the workers of {address} cannot load the model ({error}); "
                "install the same version of mhan on each"
            ) from None
        # The readers' warnings belong to whoever started the job.
        client.forward_logging("mhan", logging.WARNING)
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
