"""What torchrun, SLURM or Lightning's own launcher has said about this process."""

import os


def _number(*names: str) -> int | None:
    return next((int(os.environ[name]) for name in names if os.environ.get(name, "").isdecimal()), None)


def is_first_process() -> bool:
    """The one that writes the model."""
    if (rank := _number("RANK", "SLURM_PROCID")) is not None and not _number("LOCAL_RANK"):
        return rank == 0
    return not (_number("LOCAL_RANK") or _number("NODE_RANK"))


def launched() -> tuple[int, int] | None:
    """The processes on each node and the nodes, if a launcher has started them."""
    if "TORCHELASTIC_RUN_ID" in os.environ:
        world, nodes = _number("WORLD_SIZE") or 1, _number("GROUP_WORLD_SIZE") or 1
    elif (_number("SLURM_NTASKS") or 1) > 1 and os.environ.get("SLURM_JOB_NAME") not in (
        "bash",
        "interactive",
    ):
        world, nodes = _number("SLURM_NTASKS") or 1, _number("SLURM_NNODES") or 1
    else:
        return None
    return world // nodes, nodes
