"""Which devices and processes train, by the config, the launcher and the machine."""

import multiprocessing
import os

import torch
from lightning.fabric.plugins.environments.cluster_environment import ClusterEnvironment
from lightning.fabric.plugins.environments.lightning import LightningEnvironment
from lightning.fabric.plugins.environments.slurm import SLURMEnvironment
from lightning.fabric.plugins.environments.torchelastic import TorchElasticEnvironment

from mhan.config.schema import TrainingSettings
from mhan.errors import MhanError
from mhan.system.cores import usable_cores
from mhan.system.devices import device_type
from mhan.training.cluster import launched, under_slurm, under_torchrun

_MOST_WORKERS = 4


def accelerator(settings: TrainingSettings) -> str:
    return device_type(settings.accelerator)


def devices_and_nodes(settings: TrainingSettings) -> tuple[int | list[int], int]:
    """A node has a process for each device. SLURM's only task on a node may start the others itself."""
    started, nodes = launched() or (None, 1)
    if started == 1 and not under_torchrun():
        started = None
    present = torch.cuda.device_count() if accelerator(settings) == "cuda" else 1
    devices = (started or present) if settings.devices in ("auto", -1) else settings.devices
    assert not isinstance(devices, str)
    if started and _count(devices) != started:
        raise MhanError(
            f"training.devices is {devices}, but the launcher started {started} on each node; set it to auto"
        )
    if launched() and settings.num_nodes not in (None, nodes):
        raise MhanError(
            f"training.num_nodes is {settings.num_nodes}, but the launcher has {nodes}; remove it"
        )
    return devices, settings.num_nodes or nodes


def processes(settings: TrainingSettings) -> int:
    devices, nodes = devices_and_nodes(settings)
    return _count(devices) * nodes


def _count(devices: int | list[int]) -> int:
    return len(devices) if isinstance(devices, list) else devices


def cores_per_process(settings: TrainingSettings) -> int:
    """A node's processes share its cores, unless SLURM has given each task separate ones."""
    sharing = 1 if _is_task_for_each_device() else _count(devices_and_nodes(settings)[0])
    return max(usable_cores() // max(sharing, 1), 1)


def workers(settings: TrainingSettings) -> int:
    """How many processes build batches ahead. On a CPU they would only take cores from the network."""
    # A daemonic process, such as a worker of Celery or Dask, may not have children.
    if multiprocessing.current_process().daemon:
        return 0
    if settings.workers is not None:
        return settings.workers
    return 0 if accelerator(settings) == "cpu" else min(cores_per_process(settings) - 1, _MOST_WORKERS)


def lone_gpu_bytes(settings: TrainingSettings) -> int:
    """The memory of the CUDA device if it trains alone, and otherwise 0."""
    if accelerator(settings) != "cuda" or processes(settings) != 1:
        return 0
    devices, _ = devices_and_nodes(settings)
    index = devices[0] if isinstance(devices, list) else 0
    return torch.cuda.get_device_properties(index).total_memory if index < torch.cuda.device_count() else 0


def environment() -> ClusterEnvironment | None:
    """torchrun comes first, since it may run inside a SLURM job. None leaves the choice to Lightning."""
    if under_torchrun():
        return TorchElasticEnvironment()
    if _is_task_for_each_device():
        return _SlurmTasks()
    if under_slurm():
        return _SlurmNodes() if launched() else LightningEnvironment()
    return None


def _is_task_for_each_device() -> bool:
    return not under_torchrun() and (launched() or (1, 1))[0] > 1


class _SlurmTasks(SLURMEnvironment):
    """srun has started a task for each device."""

    def __init__(self) -> None:
        super().__init__(auto_requeue=False)

    @staticmethod
    def _validate_srun_variables() -> None:
        """Lightning insists on --ntasks-per-node, but `launched` has checked that the nodes are even."""

    def validate_settings(self, num_devices: int, num_nodes: int) -> None:
        """`devices_and_nodes` has done so, by the tasks that were really started."""


class _SlurmNodes(LightningEnvironment):
    """srun has started a task on each node, and Lightning starts a process for each further device."""

    @property
    def main_address(self) -> str:
        return _SlurmTasks().main_address

    @property
    def main_port(self) -> int:
        return _SlurmTasks().main_port

    def node_rank(self) -> int:
        return int(os.environ["SLURM_PROCID"])
