"""One language's tokenised documents and their targets, and the batches made of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mhan.augmented.batch import BatchMaker, TokenBatch
from mhan.config.schema import TrainingSettings
from mhan.data.targets import Targets
from mhan.embeddings.tokenised import Tokenised
from mhan.kernels.ragged import Floats, Ints, bounds, segment_count
from mhan.training.code_switching import CodeSwitcher

# Training a share of the batches without residuals, and code-switched, keeps the network useful to
# other languages.
PLAIN_SHARE, SWITCHED_SHARE = 0.2, 0.4
_SAMPLED_LABELS = 2048
# A common label's vector is the mean of more documents, and so already lies closer to each. In a large set, a
# label's bias therefore starts at only this power of its share. The loss adds as much again, since training
# documents fit rare labels better than new ones do (logit adjustment, Menon et al. 2021).
PRIOR_POWER = 0.25


class BatchTargets(NamedTuple):
    """A batch's targets for the labels in `columns` (columns,): `values` and which are `known`, each
    (documents, columns). No other label gets a gradient. The loss adds `offsets` (columns,) to the logits,
    which correct for the chance of being among the columns. `weights` (documents, 1) say how much each one
    counts."""

    columns: Tensor
    values: Tensor
    known: Tensor
    offsets: Tensor
    weights: Tensor


class LabelledBatch(NamedTuple):
    """`targets` are by label set."""

    batch: TokenBatch
    targets: dict[str, BatchTargets]

    def map(self, change: Callable[[Tensor], Tensor]) -> "LabelledBatch":
        return LabelledBatch(
            self.batch.map(change),
            {name: BatchTargets(*map(change, targets)) for name, targets in self.targets.items()},
        )


@dataclass(frozen=True)
class Examples:
    """`targets` are by label set. Of a set in `taught`, only those labels learn. Of one in
    `sampled`, a batch teaches its own labels and a random few of the others."""

    documents: Tokenised
    targets: Mapping[str, Targets]
    multi_label: bool
    make_batch: BatchMaker
    taught: Mapping[str, Ints] = field(default_factory=dict)
    sampled: frozenset[str] = frozenset()
    switch: CodeSwitcher | None = None
    plain_share: float = PLAIN_SHARE
    low_resource: bool = False

    @property
    def usable(self) -> Ints:
        """The documents that have a token."""
        return np.flatnonzero(self.documents.token_counts)

    def labelled_batch(
        self, chosen: Ints, settings: TrainingSettings, generator: np.random.Generator
    ) -> LabelledBatch:
        """Dropped sentences and tokens are left out altogether, which also saves their cost."""
        documents = self.documents.select(chosen)
        if settings.word_dropout or settings.sampled_tokens:
            lengths = documents.document_lengths
            chances = np.repeat((settings.sampled_tokens or np.inf) / documents.token_counts, lengths)
            chances[bounds(lengths)[:-1]] = 1
            kept = np.repeat(generator.random(len(chances)) < chances, documents.sentence_lengths)
            kept &= generator.random(len(kept), np.float32) >= settings.word_dropout
            emptied = segment_count(kept, documents.token_counts) == 0
            documents = documents.keep(kept | np.repeat(emptied, documents.token_counts))
        is_plain = generator.random() < self.plain_share
        batch = self.make_batch(self.switch(documents, generator) if is_plain and self.switch else documents)
        if is_plain:
            batch.residual_rows = None
        return LabelledBatch(
            batch, {name: self._batch_targets(name, chosen, generator) for name in self.targets}
        )

    def _batch_targets(self, label_set: str, chosen: Ints, generator: np.random.Generator) -> BatchTargets:
        targets = self.targets[label_set][chosen]
        columns = self.taught.get(label_set, np.arange(targets.values.shape[1]))
        chances = np.ones(len(columns), np.float32)
        if label_set in self.sampled and len(columns) > _SAMPLED_LABELS:
            # A label is drawn, or comes along with any document of the batch.
            drawn = _SAMPLED_LABELS / len(columns)
            columns = np.union1d(
                generator.choice(columns, _SAMPLED_LABELS, replace=False), targets.values.indices
            )
            chances = 1 - (1 - drawn) * (1 - self._shares[label_set][columns]) ** len(chosen)
        offsets = -np.log(chances)
        if label_set in self.sampled:
            offsets += PRIOR_POWER * np.log(
                self._shares[label_set][columns] + 0.5 / len(self.targets[label_set])
            )
        return BatchTargets(
            *map(
                torch.from_numpy,
                (columns, *targets.dense(columns), offsets, targets.weights[:, None]),
            )
        )

    @cached_property
    def _shares(self) -> dict[str, Floats]:
        """The share of the documents that have each label."""
        return {name: self.targets[name].support / len(self.targets[name]) for name in self.sampled}
