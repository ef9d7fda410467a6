"""Run Lightning's trainer on the hardware that the config names."""

import importlib.util
import logging
import os
import signal
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import loggers
from lightning.pytorch.strategies import DDPStrategy

from mhan.config.schema import TrainingSettings
from mhan.errors import MhanError
from mhan.system.devices import naming_full_gpu
from mhan.system.progress import progress
from mhan.training import hardware
from mhan.training.checkpoints import Checkpoints, Stopped
from mhan.training.cluster import is_first_process
from mhan.training.data_module import DataModule
from mhan.training.module import TrainingModule
from mhan.training.progress import EpochProgress
from mhan.training.torch_state import borrowing_generator, limit_threads

_LOGGERS: dict[str, Any] = {
    "csv": lambda folder: loggers.CSVLogger(folder, name="csv"),
    "tensorboard": lambda folder: loggers.TensorBoardLogger(folder, name="tensorboard"),
    # MLflow refuses the store of plain files that Lightning would choose.
    "mlflow": lambda folder: loggers.MLFlowLogger(
        "mhan",
        run_name=folder.stem,
        tracking_uri=os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{folder.resolve() / 'mlflow.db'}",
    ),
    "wandb": lambda folder: loggers.WandbLogger(folder.stem, save_dir=folder, project="mhan"),
}
# Each rank reads, tokenises and encodes the documents itself, and one without a cache can be hours behind.
_WAIT_FOR_RANKS = timedelta(days=1)
# The levels of Lightning's loggers. Its tips are for programmers, but its launcher reports a rank that died.
_LOG_LEVELS = {
    "lightning.pytorch": logging.ERROR,
    "lightning.fabric": logging.ERROR,
    "lightning.fabric.strategies.launchers": logging.INFO,
}
_FULL_GPU_ADVICE = "lower training.batch_size and training.batch_tokens, or set training.accelerator to cpu"

logger = logging.getLogger(__name__)


def fit(module: TrainingModule, data: DataModule, checkpoints: Checkpoints, logs: Path, what: str) -> None:
    """Run the epochs that are left. `what` names this work in the log and the progress bar."""
    with _quiet_lightning(), naming_full_gpu(_FULL_GPU_ADVICE), progress(what) as report:
        trainer = _trainer(module, [_ThreadLimit(), EpochProgress(report), checkpoints], logs)
        logger.info("%s on %s", what, _describe_hardware(trainer, module.settings))
        try:
            with borrowing_generator(trainer.strategy.root_device):
                trainer.fit(module, datamodule=data)
        except Stopped as stopped:
            if stopped.number == signal.SIGINT:
                raise KeyboardInterrupt from None
            raise SystemExit(128 + stopped.number) from None
        except RuntimeError as error:
            # Gloo, which connects CPU processes, has no exception class.
            if not isinstance(error, torch.distributed.DistError) and "gloo/transport" not in str(error):
                raise
            raise MhanError(
                f"rank {trainer.global_rank} lost another of the {trainer.world_size} training processes, "
                "which failed, was killed or cannot be reached; mend the cause, and go on with --resume "
                f"({str(error).splitlines()[0]})"
            ) from error
        finally:
            checkpoints.restore_signals()


def _describe_hardware(trainer: lightning.Trainer, settings: TrainingSettings) -> str:
    device = trainer.strategy.root_device
    if device.type == "cpu":
        name = "the CPU" + (" (torch finds no CUDA device)" if settings.accelerator == "auto" else "")
    else:
        name = str(device) + (f" ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else "")
    return name if trainer.world_size == 1 else f"{name}, as one of {trainer.world_size} processes"


def leave_to_first_process() -> None:
    """Of several processes that trained together, only the first returns; the others exit."""
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        first = torch.distributed.get_rank() == 0
        torch.distributed.destroy_process_group()
        if not first:
            raise SystemExit(0)


class _ThreadLimit(lightning.Callback):
    """Keeps torch to this process's share of the cores. Lightning's share ignores a container's limit."""

    def on_fit_start(self, trainer: lightning.Trainer, pl_module: Any) -> None:
        limit_threads(hardware.cores_per_process(pl_module.settings))


def _trainer(module: TrainingModule, callbacks: list[lightning.Callback], logs: Path) -> lightning.Trainer:
    settings = module.settings
    accelerator, (devices, nodes) = hardware.accelerator(settings), hardware.devices_and_nodes(settings)
    on_cuda = accelerator == "cuda" and torch.cuda.is_available()
    fast_bfloat16 = on_cuda and torch.cuda.is_bf16_supported(including_emulation=False)
    precision: Any = (
        settings.precision if settings.precision != "auto" else "bf16-mixed" if fast_bfloat16 else "32-true"
    )
    if precision not in ("32", "32-true", "16", "16-mixed", "bf16", "bf16-mixed"):
        raise MhanError(
            f'training.precision: "{precision}" will not do; choose 32-true, bf16-mixed or 16-mixed'
        )
    # A step leaves the layers of absent languages without a gradient.
    distributed = DDPStrategy(find_unused_parameters=True, timeout=_WAIT_FOR_RANKS)
    try:
        return lightning.Trainer(
            accelerator=accelerator,
            devices=devices,
            num_nodes=nodes,
            precision=precision,
            strategy=distributed if hardware.processes(settings) > 1 else "auto",
            plugins=hardware.environment(),
            use_distributed_sampler=False,
            deterministic="warn" if on_cuda else None,
            max_epochs=settings.max_epochs - module.position.epoch,
            reload_dataloaders_every_n_epochs=1,
            gradient_clip_val=1.0 if settings.optimizer == "sgd" else None,
            num_sanity_val_steps=0,
            logger=_loggers(settings, logs) or False,
            callbacks=callbacks,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
    except (MisconfigurationException, ValueError, TypeError) as error:
        raise MhanError(f"training.accelerator, devices or num_nodes: {error}") from None


def _loggers(settings: TrainingSettings, folder: Path) -> list[loggers.Logger]:
    for name in settings.logger:
        if importlib.util.find_spec(name) is None:
            raise MhanError(f"training.logger: {name} is not installed; run `pip install {name}`")
        folder.mkdir(parents=True, exist_ok=True)
    # Several ranks would race to create MLflow's database.
    return [_LOGGERS[name](folder) for name in settings.logger if is_first_process()]


@contextmanager
def _quiet_lightning() -> Iterator[None]:
    before = {name: logging.getLogger(name).level for name in _LOG_LEVELS}
    for name, level in _LOG_LEVELS.items():
        logging.getLogger(name).setLevel(level)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            yield
    finally:
        for name, level in before.items():
            logging.getLogger(name).setLevel(level)
