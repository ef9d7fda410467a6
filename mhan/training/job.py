"""All that the network's training is given."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mhan.config.choices import Update
from mhan.config.schema import TrainingSettings
from mhan.corpus.gathering import LanguageData
from mhan.data.spool import Documents
from mhan.data.targets import Targets
from mhan.model import ModelSpec, Route, TrainedModel


def checkpoint_path(out: Path) -> Path:
    return out.with_name(f"{out.name}.checkpoint")


def parts_path(checkpoint: Path) -> Path:
    return checkpoint.with_name(f"{checkpoint.name}-parts")


@dataclass(frozen=True)
class Workspace:
    """Where a run may write. Without a `checkpoint` it cannot be resumed."""

    scratch: Path
    logs: Path
    checkpoint: Path | None
    resume: bool

    @property
    def parts(self) -> Path | None:
        """The folder for the scorers that are finished, and for the checkpoints of later phases."""
        return self.checkpoint and parts_path(self.checkpoint)


@dataclass(frozen=True)
class Job:
    """The network learns the `routes` from the documents of `languages`, starting from any `base` model.

    Only the label sets in `learning_heads` get new heads. A job that `follows` an archive is a small update.
    """

    spec: ModelSpec
    base: TrainedModel | None
    update: Update
    languages: Mapping[str, LanguageData]
    routes: Sequence[Route]
    learning_heads: Collection[str]
    workspace: Workspace
    follows: bool

    @property
    def settings(self) -> TrainingSettings:
        """A small update is not repeated to fill an epoch, or it would count far more than old documents."""
        settings = self.spec.config.training
        return settings.model_copy(update={"min_epoch_steps": 1}) if self.follows else settings

    def label_sets_taught(self, lang: str) -> tuple[str, ...]:
        return tuple(route.label_set for route in self.routes if route.lang == lang)

    def targets(self, documents: Documents, name: str, *, soft: bool = False) -> Targets:
        return Targets.of_records(documents.records, name, self.spec.label_sets[name], soft=soft)
