"""Train a model from nothing."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mhan.config.schema import Config
from mhan.corpus.gathering import gather
from mhan.corpus.reading import read_corpus
from mhan.data.spool import Spool
from mhan.model import ModelSpec, TrainedModel
from mhan.operations.apply import apply
from mhan.operations.named_sets import completed
from mhan.operations.plan import make_plan
from mhan.scorers.transformer.cache import caching_states
from mhan.system.cores import sharing_cores
from mhan.system.files import temporary_folder
from mhan.training.job import Workspace, checkpoint_path


def train(
    config: Config, objects: Any = None, *, out: Path | None = None, resume: bool = False
) -> TrainedModel:
    """Train on the config's files and the documents in `objects`. Checkpoints and logs go beside `out`."""
    with working(out, resume) as (workspace, spool):
        config = completed(config, None) if objects is None else config
        corpus = gather(read_corpus(config, spool, objects, ModelSpec(config)))
        return apply(make_plan(None, corpus), workspace)


@contextmanager
def working(out: Path | None, resume: bool) -> Iterator[tuple[Workspace, Spool]]:
    """Set up one run's temporary folders, and the spool file that holds its documents."""
    with (
        sharing_cores(),
        temporary_folder() as scratch,
        (scratch / "documents").open("w+b") as file,
        caching_states(),
    ):
        yield (
            Workspace(scratch, Path(f"{out or 'mhan'}.logs"), out and checkpoint_path(out), resume),
            Spool(file),
        )
