"""Which device a process computes on. Torch is imported only once something asks for the device's name."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from mhan.errors import MhanError

# A process's number on its machine, as one of mhan's pools, torchrun or Lightning, and SLURM give it.
_WORKER_VARIABLE = "MHAN_WORKER"
_NUMBER_VARIABLES = (_WORKER_VARIABLE, "LOCAL_RANK", "SLURM_LOCALID")
_ACCELERATORS = ("auto", "cpu", "gpu", "cuda", "mps")
# Torch's allocator, CUDA's driver, its libraries and Apple's GPUs raise a RuntimeError with one of these.
_OUT_OF_MEMORY = ("out of memory", "_STATUS_ALLOC_FAILED")


class FullGPUError(MhanError):
    """A GPU ran out of memory, which is no fault of the input."""


@dataclass(frozen=True)
class Device:
    """Where to compute. `Device()` is for prediction, and follows MHAN_DEVICE. An operation that has training
    settings makes `Device(settings.accelerator, settings.devices)`, and passes it to all of its steps."""

    accelerator: str | None = None
    devices: int | Sequence[int] | str = "auto"

    @cached_property
    def name(self) -> str:
        """Torch's name for it, such as `cpu` or `cuda:1`. A machine's processes take its GPUs in turn."""
        if self.accelerator is None and (named := os.environ.get("MHAN_DEVICE")):
            return _checked(named)
        kind = device_type(self.accelerator or "auto")
        return _next_gpu(self.devices) if kind == "cuda" else kind


def device_type(accelerator: str) -> str:
    """`cpu`, `cuda` or `mps`. `auto` leaves Apple's GPUs alone, since mhan has never been run on one."""
    if accelerator not in _ACCELERATORS:
        raise MhanError(f'training.accelerator is "{accelerator}"; choose from {", ".join(_ACCELERATORS)}')
    if accelerator == "cpu":
        return "cpu"
    import torch

    if accelerator != "mps" and torch.cuda.is_available():
        return "cuda"
    if accelerator == "auto":
        return "cpu"
    if accelerator != "cuda" and torch.backends.mps.is_available():
        return "mps"
    raise MhanError(
        f'training.accelerator is "{accelerator}", but torch {torch.__version__} finds no such device; '
        "check the driver and torch's build, or set it to cpu"
    )


def _next_gpu(devices: int | Sequence[int] | str) -> str:
    import torch

    present = torch.cuda.device_count()
    indexes = range(present) if isinstance(devices, str) or devices == -1 else devices
    indexes = range(indexes) if isinstance(indexes, int) else indexes
    if not indexes or not set(indexes) <= set(range(present)):
        raise MhanError(f"training.devices is {devices}, but the GPUs here are {list(range(present))}")
    numbers = (os.environ.get(name, "") for name in _NUMBER_VARIABLES)
    number = next((int(text) for text in numbers if text.isdecimal()), 0)
    return f"cuda:{indexes[number % len(indexes)]}"


def _checked(name: str) -> str:
    """MHAN_DEVICE's value, if torch can use it. `cuda` stands for all GPUs."""
    if name == "cpu":
        return name
    import torch

    if name == "cuda" and torch.cuda.is_available():
        return _next_gpu("auto")
    try:
        with naming_full_gpu():
            torch.empty(1, device=name)
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).partition("\n")[0]
        raise MhanError(f'MHAN_DEVICE is "{name}", which torch cannot use ({reason}); try cpu') from None
    return name


def become_worker(number: int) -> None:
    """Give this process its number in a pool, which chooses its GPU."""
    os.environ[_WORKER_VARIABLE] = str(number)


@contextmanager
def naming_full_gpu(
    advice: str = "free it, use fewer workers, or set MHAN_DEVICE (in training, training.accelerator) to cpu",
) -> Iterator[None]:
    """Turn running out of a GPU's memory into a message."""
    try:
        yield
    except RuntimeError as error:
        if not any(sign in str(error) for sign in _OUT_OF_MEMORY):
            raise
        raise FullGPUError(f"the GPU is out of memory; {advice}") from None
