"""Training's progress on standard error: a bar on a terminal, and a line for each epoch."""

import logging
from typing import Any

import lightning
from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

logger = logging.getLogger(__name__)


class ProgressBar(lightning.Callback):
    def __init__(self) -> None:
        console = Console(stderr=True)
        self._bar = Progress(
            *Progress.get_default_columns(),
            TimeElapsedColumn(),
            console=console,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=2,
            disable=not (console.is_terminal or console.is_jupyter),
        )
        self._task = self._bar.add_task("Training", total=1)

    def on_train_start(self, trainer: lightning.Trainer, pl_module: Any) -> None:
        if trainer.is_global_zero:
            self._bar.start()

    def on_train_batch_end(self, trainer: lightning.Trainer, pl_module: Any, *args: Any) -> None:
        position, epochs = pl_module.position, pl_module.settings.max_epochs
        done = (position.epoch + position.step / position.steps) / epochs
        self._bar.update(self._task, completed=done, description=f"Epoch {position.epoch + 1}/{epochs}")

    def on_train_epoch_end(self, trainer: lightning.Trainer, pl_module: Any) -> None:
        last = pl_module.history[-1]
        dev = "" if last["mean"] is None else f", the network alone scores {100 * last['mean']:.1f} on dev"
        logger.info(
            "Epoch %d/%d: loss %.3f%s", last["epoch"], pl_module.settings.max_epochs, last["loss"], dev
        )

    def close(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()
