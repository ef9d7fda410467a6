"""Make a new model from a trained one, with more languages, labels or documents."""

from pathlib import Path
from typing import Any

from mhan.config.choices import Update
from mhan.config.schema import Config
from mhan.corpus.gathering import gather
from mhan.corpus.label_edits import with_edited_labels
from mhan.corpus.reading import read_corpus
from mhan.errors import MhanError
from mhan.model import TrainedModel
from mhan.operations.apply import apply
from mhan.operations.named_sets import completed
from mhan.operations.plan import make_plan
from mhan.operations.train import working


def extend(
    base: TrainedModel,
    config: Config,
    objects: Any = None,
    *,
    update: Update = Update.NEW,
    replay: Any = None,
    out: Path | None = None,
    resume: bool = False,
) -> TrainedModel:
    """Teach `base` the config's files and `objects`, which are documents in memory. `replay` has old
    documents to learn again, in memory or as a tuple of paths."""
    if replay is not None and not update.moves_heads:
        raise MhanError(
            "`--update new` forgets nothing, so it needs no --replay; for corrections, pass `--update heads`"
        )
    with working(out, resume) as (workspace, spool):
        config, spec = completed(config, base.spec) if objects is None else config, base.learnt.spec
        if update.moves_heads:
            spec = with_edited_labels(spec, config, has_documents=objects is not None or bool(config.files()))
        corpus = gather(read_corpus(config, spool, objects, spec, replay=replay))
        return apply(make_plan(base, corpus, update), workspace)
