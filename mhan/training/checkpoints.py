"""Save where training stands, at intervals and when told to stop, and go on from there."""

import io
import logging
import re
import shlex
import signal
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import lightning
import torch

from mhan.errors import MhanError
from mhan.system.files import replacing
from mhan.training.module import TrainingModule

logger = logging.getLogger(__name__)


class Stopped(BaseException):
    """Carries a signal past Lightning, which would turn KeyboardInterrupt into a plain exit."""

    def __init__(self, number: int) -> None:
        self.number = number


class Checkpoints(lightning.Callback):
    """`identity` names each setting and each part of the data, with a value that changes when it
    does. Without a `path`, nothing is saved and a signal only stops."""

    def __init__(self, path: Path | None, identity: Mapping[str, str], seconds: float) -> None:
        self._path, self._identity, self._seconds = path, dict(identity), seconds
        self._saved_at = time.monotonic()
        self._signal: int | None = None
        # Lightning wraps these while it runs, so note them now.
        self._handlers: dict[int, Any] = {}
        if threading.current_thread() is threading.main_thread():
            self._handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def resume(self, module: TrainingModule) -> None:
        if self._path is None or not self._path.exists():
            logger.warning("there is no checkpoint at %s, so training starts from the beginning", self._path)
            return
        try:
            saved = torch.load(self._path, map_location="cpu", weights_only=True)
        except Exception:  # torch raises what its zip reader or its unpickler does.
            raise MhanError(f"{self._path} is damaged; delete it, and train without --resume") from None
        before, now = saved["identity"], self._identity
        if changed := [key for key in before | now if before.get(key) != now.get(key)]:
            raise MhanError(
                f"cannot resume from {self._path}, because these have changed: {', '.join(changed[:8])}. "
                f"Restore them{_as_flags(before, changed)}, or train without --resume"
            )
        module.restore(saved)
        logger.info("Resuming after step %d of epoch %d", module.position.step, module.position.epoch + 1)

    def on_train_start(self, trainer: lightning.Trainer, pl_module: Any) -> None:
        for number in self._handlers:
            signal.signal(number, self._note)

    def on_train_batch_end(self, trainer: lightning.Trainer, pl_module: Any, *args: Any) -> None:
        # After an epoch's last step, wait for its dev scores.
        if pl_module.position.step < pl_module.position.steps:
            self._save_if_due(trainer, pl_module)

    def on_train_epoch_end(self, trainer: lightning.Trainer, pl_module: Any) -> None:
        self._save_if_due(
            trainer, pl_module, always=pl_module.position.epoch == pl_module.settings.max_epochs
        )

    def restore_signals(self) -> None:
        while self._handlers:
            number, handler = self._handlers.popitem()
            signal.signal(number, handler or signal.SIG_DFL)

    def _note(self, number: int, frame: Any) -> None:
        """The step under way is finished first, unless the signal comes twice."""
        if self._signal == number == signal.SIGINT:
            raise Stopped(number)
        self._signal = number

    def _save_if_due(
        self, trainer: lightning.Trainer, module: TrainingModule, *, always: bool = False
    ) -> None:
        is_due = trainer.is_global_zero and (always or time.monotonic() - self._saved_at >= self._seconds)
        # A signal may reach the ranks on different steps, or only one of them.
        number, due = _greatest(trainer, self._signal or 0, is_due)
        if self._path and (number or due):
            failure = None
            try:
                if trainer.is_global_zero:
                    self._save(self._path, module)
            except MhanError as error:
                failure = error
            # The others wait, since a launcher kills every rank once one has ended.
            (failed,) = _greatest(trainer, failure is not None)
            if failed:
                raise failure or SystemExit(0)
        if number:
            if not trainer.is_global_zero:
                raise SystemExit(0)
            if self._path:
                logger.warning("stopped; the same command with --resume goes on from here")
            raise Stopped(number)

    def _save(self, path: Path, module: TrainingModule) -> None:
        # torch's own writer hides a full disk behind a RuntimeError.
        content = io.BytesIO()
        torch.save({"identity": self._identity, **module.progress()}, content)
        with replacing(path) as partial:
            partial.write_bytes(content.getbuffer())
        self._saved_at = time.monotonic()


def _greatest(trainer: lightning.Trainer, *numbers: int) -> list[int]:
    """Each number's maximum over the ranks."""
    if trainer.world_size == 1:
        return list(numbers)
    shared = torch.tensor(numbers, dtype=torch.int32, device=trainer.strategy.root_device)
    torch.distributed.all_reduce(shared, torch.distributed.ReduceOp.MAX)
    return shared.tolist()


def _as_flags(before: Mapping[str, str], changed: list[str]) -> str:
    """A default that follows the hardware or the release changes without the user's doing."""
    keys = [key for key in changed if key in before and re.fullmatch(r"(model|training)\.\w+", key)]
    flags = " ".join(f"--set {shlex.quote(f'{key}={before[key]}')}" for key in keys)
    return f" (the checkpoint has {flags})" if flags else ""
