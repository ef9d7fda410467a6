"""Lightning's view of the data. Each rank takes its own steps, and its own part of dev."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import lightning
import numpy as np

from mhan.config.schema import TrainingSettings
from mhan.network.batch import Batch
from mhan.ragged import Ints, budgeted
from mhan.training.examples import Examples
from mhan.training.schedule import epoch_steps


@dataclass
class Position:
    """How far training has come: `step` of this epoch's `steps` are done, and `total` in all."""

    epoch: int = 0
    step: int = 0
    steps: int = 0
    total: int = 0


@dataclass
class Load:
    """What one step gets. For dev, `chosen` says which documents its one batch holds."""

    batches: list[Batch] = field(default_factory=list)
    chosen: Ints | None = None


@dataclass
class _Loader:
    items: range
    make: Callable[[int], Load]

    def __len__(self) -> int:
        return len(self.items)

    def __iter__(self) -> Iterator[Load]:
        return map(self.make, self.items)


class DataModule(lightning.LightningDataModule):
    def __init__(
        self,
        train: Mapping[str, Examples],
        dev: Mapping[str, Examples],
        settings: TrainingSettings,
        position: Position,
    ) -> None:
        super().__init__()
        self._train, self._dev, self._settings, self._position = train, dev, settings, position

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

        def make(index: int) -> Load:
            generator = np.random.default_rng([settings.seed, epoch, index + 1])
            return Load(
                [self._train[lang].training_batch(docs, settings, generator) for lang, docs in steps[index]]
            )

        return _Loader(range(self._position.step * ranks + rank, len(steps), ranks), make)

    def val_dataloader(self) -> _Loader:
        """Each document once over all ranks.

        A rank with none gets an empty load, so that it joins the others.
        """
        rank, ranks = self._rank
        parts = [
            (examples, usable[part])
            for examples in self._dev.values()
            for usable in [examples.usable]
            for part in budgeted(
                examples.documents.token_counts[usable].tolist(), self._settings.batch_tokens, 256
            )
        ]

        def make(index: int) -> Load:
            if index >= len(parts):
                return Load()
            examples, chosen = parts[index]
            return Load([examples.batch(chosen)], chosen)

        return _Loader(range(rank, max(len(parts), ranks), ranks), make)

    def transfer_batch_to_device(self, batch: Load, device: Any, dataloader_idx: int) -> Load:
        return Load([each.to(device) for each in batch.batches], batch.chosen)
