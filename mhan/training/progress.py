"""Training's progress on standard error, and a line for each epoch."""

import logging
from typing import Any

import lightning

from mhan.system.progress import Report

logger = logging.getLogger(__name__)


class EpochProgress(lightning.Callback):
    def __init__(self, report: Report) -> None:
        self._report = report
        self._done_before: float | None = None

    def on_train_batch_end(self, trainer: lightning.Trainer, pl_module: Any, *args: Any) -> None:
        position = pl_module.position
        done = (position.epoch + (position.step - 1) / position.steps) / pl_module.settings.max_epochs
        # The time left follows from this run's own pace, also where it resumes another.
        self._done_before = done if self._done_before is None else self._done_before
        if trainer.is_global_zero:
            self._report((done - self._done_before) / (1 - self._done_before))

    def on_train_epoch_end(self, trainer: lightning.Trainer, pl_module: Any) -> None:
        last = pl_module.history[-1]
        dev = "" if last["mean"] is None else f", the network alone scores {100 * last['mean']:.1f} on dev"
        logger.info(
            "Epoch %d/%d: loss %.3f%s", last["epoch"], pl_module.settings.max_epochs, last["loss"], dev
        )
