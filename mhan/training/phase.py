"""One run of Lightning over one network."""

import logging
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from mhan.augmented.batch import BatchMaker
from mhan.augmented.network import AugmentedMHAN
from mhan.config.schema import TrainingSettings
from mhan.data.spool import Documents
from mhan.embeddings.embedding import Table
from mhan.embeddings.tokenised import Tokenised
from mhan.model.weights import NetworkWeights
from mhan.network.attention import Attention
from mhan.training.checkpoints import Checkpoints
from mhan.training.data_module import DataModule
from mhan.training.examples import PRIOR_POWER, Examples
from mhan.training.identity import identity
from mhan.training.job import Job
from mhan.training.label_vectors import start_at_label_vectors
from mhan.training.low_resource import low_resource_languages
from mhan.training.module import TrainingModule
from mhan.training.trainer import fit
from mhan.training.transplant import transplant

# So many dev documents of a language are enough to choose an epoch.
DEV_DOCUMENTS = 3000

logger = logging.getLogger(__name__)


@dataclass
class Phase:
    """`what` is shown with its progress. `digests` stand for its inputs, by their names. A phase after the
    first has a `name` for its checkpoint and its logs. The rest is by language; `tables` are the frozen."""

    what: str
    settings: TrainingSettings
    digests: dict[str, str]
    name: str | None = None
    train: dict[str, Examples] = field(default_factory=dict)
    dev: dict[str, Examples] = field(default_factory=dict)
    tables: dict[str, Table] = field(default_factory=dict)

    def run(self, job: Job, network: AugmentedMHAN, old: NetworkWeights | None = None) -> dict[str, Any]:
        """Starts from the `old` weights, leaves the best on dev in `network`, and gives the curves."""
        _silence_named_sets(network)
        weights = {lang: job.languages[lang].settings.weight for lang in self.train}
        module, space = TrainingModule(network, self.settings, weights, self.dev), job.workspace
        train = transplant(network, old, job, self.train) if old else self.train
        if network.settings.label_vectors:
            start_at_label_vectors(network, job, train)
        if train:
            path = space.parts / self.name if space.parts and self.name else space.checkpoint
            checkpoints = Checkpoints(path, identity(job, self.digests), self.settings.checkpoint_seconds)
            if space.resume and (not self.name or (path and path.exists())):
                checkpoints.resume(module)
            data = DataModule(train, self.dev, self.tables, self.settings, module.position)
            fit(module, data, checkpoints, space.logs / (self.name or ""), self.what)
            network.load_state_dict(module.best["weights"], strict=False)
        return {"history": module.history, "best_epoch": module.best.get("epoch")}


def examples_of(job: Job, documents: Documents, tokens: Tokenised, maker: BatchMaker) -> Examples:
    if unusable := np.count_nonzero(tokens.token_counts == 0):
        logger.warning("%s: %d skipped, since the embeddings know none of their words", maker.lang, unusable)
    targets = {name: job.targets(documents, name, soft=True) for name in maker.label_sets}
    label_sets = {name: job.spec.label_sets[name] for name in targets}
    multi_label = any(label_set.loss == "sigmoid" for label_set in label_sets.values())
    return Examples(
        tokens,
        targets,
        multi_label,
        maker,
        sampled=frozenset(name for name in label_sets if label_sets[name].is_large),
    )


@torch.no_grad()
def _silence_named_sets(network: AugmentedMHAN) -> None:
    """A head that nothing teaches says nothing, and an attention that nothing teaches is even."""
    for name, label_set in network.spec.label_sets.items():
        for parameter in network.heads[name].parameters() if label_set.is_named_only else ():
            parameter.zero_()
    for module in () if network.spec.trained_languages else network.modules():
        if isinstance(module, Attention):
            module.context.weight.zero_()


@torch.no_grad()
def start_at_priors(network: AugmentedMHAN) -> None:
    spec = network.spec
    for name, label_set in spec.label_sets.items():
        documents = spec.documents_of(name)
        shares = (torch.tensor(label_set.counts) + 0.5) / (documents + 1)
        has_rare_vectors = network.settings.label_vectors and label_set.is_large
        power = PRIOR_POWER if has_rare_vectors else 1
        network.heads[name].bias.copy_(
            shares.logit() if label_set.loss == "sigmoid" else power * shares.log()
        )
        # Few documents would never undo random weights.
        if label_set.anchor in low_resource_languages(spec):
            network.heads[name].weight.zero_()
