"""Training borrows torch's global generators, threads and flags, and gives them back as they were."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from mhan.system.cores import usable_cores


@contextmanager
def borrowing_torch() -> Iterator[None]:
    threads, benchmark = torch.get_num_threads(), torch.backends.cudnn.benchmark
    deterministic = _deterministic()
    try:
        # torch counts the machine's cores, whatever a container's limit.
        limit_threads(usable_cores())
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        torch.backends.cudnn.benchmark = benchmark
        if torch.get_num_threads() != threads:
            torch.set_num_threads(threads)
        # Setting it imports torch's compiler, which takes seconds.
        if _deterministic() != deterministic:
            torch.use_deterministic_algorithms(deterministic[0], warn_only=deterministic[1])


def _deterministic() -> tuple[bool, bool]:
    return torch.are_deterministic_algorithms_enabled(), torch.is_deterministic_algorithms_warn_only_enabled()


@contextmanager
def borrowing_generator(device: torch.device) -> Iterator[None]:
    """A GPU has a generator of its own."""
    if device.type == "cpu":
        yield
        return
    with torch.random.fork_rng([device], device_type=device.type):
        yield


def limit_threads(most: int) -> None:
    if torch.get_num_threads() > most:
        torch.set_num_threads(most)


def seed(number: int, device: torch.device) -> None:
    """`torch.manual_seed` would also reseed the GPUs that training does not use."""
    torch.default_generator.manual_seed(number)
    if device.type != "cpu":
        torch.get_device_module(device).manual_seed(number)
