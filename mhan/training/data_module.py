"""Lightning's view of the data. Each rank takes its own steps, and its own part of dev."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace

import lightning
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from mhan.config.schema import TrainingSettings
from mhan.embeddings.embedding import Table
from mhan.kernels.ragged import Ints, budgeted
from mhan.training import hardware
from mhan.training.examples import Examples, LabelledBatch
from mhan.training.packing import DeviceTables, Packed
from mhan.training.schedule import epoch_steps

_DEV_DOCUMENTS = 256


@dataclass
class Position:
    """How far training has come: `step` of this epoch's `steps` are done, and `total` in all."""

    epoch: int = 0
    step: int = 0
    steps: int = 0
    total: int = 0


@dataclass
class StepBatches:
    """What one step gets. For dev, `chosen` says which documents its one batch holds."""

    batches: list[LabelledBatch] = field(default_factory=list)
    chosen: Ints | None = None


@dataclass
class _Loader(Dataset[Packed]):
    """Steps are packed to leave a worker or to reach a GPU, and pinned for a copy that does not block."""

    items: range
    make: Callable[[int], StepBatches]
    packs: bool
    pins: bool
    workers: int = 0

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: int) -> Packed:
        step = self.make(self.items[index])
        return Packed.of(step.batches, step.chosen)

    def __iter__(self) -> Iterator[StepBatches | Packed]:
        """A generator, because Lightning also asks for iterators that it never reads."""
        if not self.packs:
            yield from map(self.make, self.items)
            return
        loader = DataLoader(
            self,
            batch_size=None,
            num_workers=self.workers,
            pin_memory=self.pins,
            worker_init_fn=_leave_signals_to_parent,
            multiprocessing_context="fork" if self.workers else None,
        )
        with _blocking_sigterm() if self.workers else nullcontext():
            steps = iter(loader)
        yield from steps


@contextmanager
def _blocking_sigterm() -> Iterator[None]:
    """A worker inherits this, and so do the threads that libraries start in it as soon as it is forked."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _leave_signals_to_parent(worker: int) -> None:
    """Ctrl-C and a scheduler's SIGTERM reach the workers too, but one that died of them would end training
    before its checkpoint. So a worker obeys only its parent."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def wait() -> None:
        while signal.sigwaitinfo([signal.SIGTERM]).si_pid != os.getppid():
            pass
        os._exit(0)

    threading.Thread(target=wait, daemon=True).start()


class DataModule(lightning.LightningDataModule):
    """`tables` are those of the languages whose vectors are frozen."""

    def __init__(
        self,
        train: Mapping[str, Examples],
        dev: Mapping[str, Examples],
        tables: Mapping[str, Table],
        settings: TrainingSettings,
        position: Position,
    ) -> None:
        super().__init__()
        self._tables, self._settings, self._position = tables, settings, position
        # Forked workers share the corpus. Where forking is not safe, each would need a copy.
        self._workers = hardware.workers(settings) if sys.platform == "linux" else 0
        self._packs = self._workers > 0 or hardware.accelerator(settings) != "cpu"
        self._pins = hardware.accelerator(settings) == "cuda"
        self._train, self._dev = (_giving_ids(split) if self._packs else split for split in (train, dev))
        self._device_tables: DeviceTables | None = None

    @property
    def _rank(self) -> tuple[int, int]:
        return (self.trainer.global_rank, self.trainer.world_size) if self.trainer else (0, 1)

    def train_dataloader(self) -> _Loader:
        """What is left of the current epoch. A step's batches do not depend on the steps before it."""
        settings, epoch, (rank, ranks) = self._settings, self._position.epoch, self._rank
        steps = epoch_steps(self._train, settings, epoch, ranks)
        position, count = self._position, len(steps) // ranks
        # A run that is resumed on other ranks goes on from the same share of the epoch.
        position.step, position.steps = position.step * count // max(position.steps, 1), count

        def make(index: int) -> StepBatches:
            generator = np.random.default_rng([settings.seed, epoch, index + 1])
            return StepBatches(
                [self._train[lang].labelled_batch(docs, settings, generator) for lang, docs in steps[index]]
            )

        items = range(position.step * ranks + rank, len(steps), ranks)
        return _Loader(items, make, self._packs, self._pins, self._workers)

    def val_dataloader(self) -> _Loader:
        """Each document once over all ranks. A rank with none gets an empty step, and so joins the others."""
        (rank, ranks), parts = self._rank, []
        for examples in self._dev.values():
            usable = examples.usable
            sizes = examples.documents.token_counts[usable].tolist()
            parts += [
                (examples, usable[part])
                for part in budgeted(sizes, self._settings.batch_tokens, _DEV_DOCUMENTS)
            ]

        def make(index: int) -> StepBatches:
            if index >= len(parts):
                return StepBatches()
            examples, chosen = parts[index]
            return StepBatches(
                [LabelledBatch(examples.make_batch(examples.documents.select(chosen)), {})], chosen
            )

        return _Loader(range(rank, max(len(parts), ranks), ranks), make, self._packs, self._pins)

    def transfer_batch_to_device(
        self, batch: StepBatches | Packed, device: torch.device, dataloader_idx: int
    ) -> StepBatches:
        if isinstance(batch, StepBatches):
            return batch
        self._device_tables = self._device_tables or DeviceTables(self._tables, device)
        return StepBatches([*map(self._device_tables.look_up, batch.batches_on(device))], batch.chosen)


def _giving_ids(languages: Mapping[str, Examples]) -> dict[str, Examples]:
    return {
        lang: replace(examples, make_batch=replace(examples.make_batch, vectors=None))
        for lang, examples in languages.items()
    }
