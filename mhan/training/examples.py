"""One language's tokenised documents and their labels, and the batches made of them."""

from dataclasses import dataclass

import numpy as np
import torch

from mhan.config.schema import TrainingSettings
from mhan.embeddings.tokenised import Tokenised
from mhan.evaluation.outcomes import indicator
from mhan.network.batch import Batch, BatchMaker
from mhan.ragged import Flags, Ints, bounds, segment_count
from mhan.training.code_switching import CodeSwitcher

# Training a share of the batches without residuals, and code-switched, keeps the network useful to
# other languages.
PLAIN_SHARE, SWITCHED_SHARE = 0.2, 0.4


@dataclass(frozen=True)
class Examples:
    """`labels` are each document's, and `names` those of the label set."""

    documents: Tokenised
    labels: list[tuple[str, ...]]
    names: list[str]
    multi_label: bool
    make_batch: BatchMaker
    switch: CodeSwitcher | None = None
    plain_share: float = PLAIN_SHARE
    scarce: bool = False

    @property
    def usable(self) -> Ints:
        """The documents that have a token."""
        return np.flatnonzero(self.documents.token_counts)

    def truth(self, chosen: Ints) -> Flags:
        return indicator([self.labels[index] for index in chosen], self.names)

    def batch(self, chosen: Ints) -> Batch:
        return self.make_batch(self.documents.select(chosen))

    def training_batch(
        self, chosen: Ints, settings: TrainingSettings, generator: np.random.Generator
    ) -> Batch:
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
        batch.targets = torch.from_numpy(self.truth(chosen).astype(np.float32))
        return batch
