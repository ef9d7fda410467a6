"""Save checkpoints at intervals and on Ctrl-C or SIGTERM, and resume training from one."""

import io
import logging
import re
import shlex
import signal
import threading
import time
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import lightning
import torch

from mhan.config.schema import Config
from mhan.errors import MhanError
from mhan.storage.migrations.checkpoints import (
    current_identity,
    has_released_vocabulary,
    with_released_defaults,
)
from mhan.system.files import replacing
from mhan.training.module import TrainingModule

logger = logging.getLogger(__name__)


class Stopped(BaseException):
    """Carries a signal past Lightning, which would turn KeyboardInterrupt into a plain exit."""

    def __init__(self, number: int) -> None:
        self.number = number


class Checkpoints(lightning.Callback):
    """Saves a checkpoint at `path` every so many `seconds`, and before a signal stops training.

    `identity` has a fingerprint of each setting and each part of the data, which a resumed run must match.
    Without a `path` nothing is saved, and a signal only stops training."""

    def __init__(self, path: Path | None, identity: Mapping[str, str], seconds: float) -> None:
        self._path, self._identity, self._seconds = path, dict(identity), seconds
        self._saved_at = time.monotonic()
        self._signal: int | None = None
        # Lightning wraps the signal handlers while it runs, so the caller's are noted now.
        self._handlers: dict[int, Any] = {}
        if threading.current_thread() is threading.main_thread():
            self._handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}

    def resume(self, module: TrainingModule) -> None:
        if self._path is None or not self._path.exists():
            logger.warning("there is no checkpoint at %s, so training starts from the beginning", self._path)
            return
        content = self._path.read_bytes()
        with _naming_damage(self._path):
            saved = _load_verified(content)
            before, now = current_identity(saved["identity"], self._identity), self._identity
        changed = [key for key in before | now if before.get(key) != now.get(key)]
        if has_released_vocabulary(saved["identity"], changed):
            raise MhanError(
                f"cannot resume from {self._path}: an earlier release built its vocabulary, which may spell "
                "a single document's words. Finish the run with that release, or train without --resume"
            )
        if changed:
            raise MhanError(
                f"cannot resume from {self._path}, because these have changed: {', '.join(changed[:8])}. "
                f"Restore them{_as_flags(before, changed)}, or train without --resume"
            )
        with _naming_damage(self._path):
            module.restore(saved)
        # An earlier release's identity stays, so that its defaults apply again if this run is stopped too.
        self._identity = saved["identity"]
        logger.info("Resuming after step %d of epoch %d", module.position.step, module.position.epoch + 1)

    def on_train_start(self, trainer: lightning.Trainer, pl_module: Any) -> None:
        for number in self._handlers:
            signal.signal(number, self._note_signal)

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

    def _note_signal(self, number: int, frame: Any) -> None:
        """Stop after the current step, or at once on a second Ctrl-C."""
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


def resumed_config(config: Config, path: Path) -> Config:
    with _naming_damage(path):
        return with_released_defaults(config, _load_verified(path.read_bytes())["identity"])


def _load_verified(content: bytes) -> dict[str, Any]:
    """Load a checkpoint's bytes, and raise an exception if they are damaged.

    A checkpoint is a zip archive, whose checksums torch ignores. `zipfile` verifies each member that it
    reads, so torch is given a new archive of what `zipfile` has read."""
    verified = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as archive, zipfile.ZipFile(verified, "w") as copy:
        for name in archive.namelist():
            copy.writestr(name, archive.read(name))
    verified.seek(0)
    saved = torch.load(verified, map_location="cpu", weights_only=True)
    if not _is_finite(saved):
        raise ValueError("some of its numbers are not finite")
    return saved


def _is_finite(value: Any) -> bool:
    if isinstance(value, Mapping):
        return all(map(_is_finite, value.values()))
    return not isinstance(value, torch.Tensor) or bool(value.isfinite().all())


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The zip reader, the unpickler and torch raise many kinds.
        raise MhanError(f"{path} is damaged; delete it, and train without --resume") from error


def _greatest(trainer: lightning.Trainer, *numbers: int) -> list[int]:
    """Each number's maximum over the ranks."""
    if trainer.world_size == 1:
        return list(numbers)
    shared = torch.tensor(numbers, dtype=torch.int32, device=trainer.strategy.root_device)
    torch.distributed.all_reduce(shared, torch.distributed.ReduceOp.MAX)
    return shared.tolist()


def _as_flags(before: Mapping[str, str], changed: list[str]) -> str:
    """The flags that restore the changed settings, since defaults can follow the hardware or release."""
    keys = [key for key in changed if key in before and re.fullmatch(r"(model|training)\.\w+", key)]
    flags = " ".join(f"--set {shlex.quote(f'{key}={before[key]}')}" for key in keys)
    return f" (the checkpoint has {flags})" if flags else ""
