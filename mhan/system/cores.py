"""How many cores this process may keep busy."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")
# Each gives a quota and its period, in version 2 and version 1 of cgroups.
_QUOTA_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])


def usable_cores() -> int:
    """The number of cores that this process may run on, or fewer under a container's CPU limit."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join((_CGROUP / name).read_text() for name in names).split())
            if quota > 0:
                return min(cores, math.ceil(quota / period))
    return cores


@contextmanager
def sharing_cores() -> Iterator[None]:
    """Keep idle threads from spinning.

    Where cores are shared, a spinning thread keeps a core from the thread that it waits for, and so each
    small operation takes milliseconds.
    OpenMP reads its policy once, when torch is imported. OpenBLAS is loaded by now, so it gets one thread.
    """
    from threadpoolctl import threadpool_limits

    was_unset = "OMP_WAIT_POLICY" not in os.environ
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    try:
        with threadpool_limits(None if "OPENBLAS_NUM_THREADS" in os.environ else 1, "blas"):
            yield
    finally:
        if was_unset:
            os.environ.pop("OMP_WAIT_POLICY", None)
