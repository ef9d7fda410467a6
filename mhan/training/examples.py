"""One language's tokenised documents and their labels, and the batches made of them."""

from dataclasses import dataclass

import numpy as np
import torch

from mhan.embeddings.tokenised import Tokenised
from mhan.evaluation.outcomes import indicator
from mhan.network.batch import Batch, BatchMaker
from mhan.ragged import Flags, Ints, owners, segment_count

# Training this share of the documents without residuals keeps the network useful to other languages.
PLAIN_SHARE = 0.25


@dataclass(frozen=True)
class Examples:
    """`labels` are each document's, and `names` those of the label set."""

    documents: Tokenised
    labels: list[tuple[str, ...]]
    names: list[str]
    multi_label: bool
    make_batch: BatchMaker

    @property
    def usable(self) -> Ints:
        """The documents that have a token."""
        return np.flatnonzero(self.documents.token_counts)

    def truth(self, chosen: Ints) -> Flags:
        return indicator([self.labels[index] for index in chosen], self.names)

    def batch(self, chosen: Ints) -> Batch:
        return self.make_batch(self.documents.select(chosen))

    def training_batch(self, chosen: Ints, word_dropout: float, generator: np.random.Generator) -> Batch:
        """Dropped tokens are left out altogether, which also saves their cost."""
        documents = self.documents.select(chosen)
        if word_dropout:
            kept = generator.random(len(documents.ids), np.float32) >= word_dropout
            emptied = segment_count(kept, documents.token_counts) == 0
            documents = documents.keep(kept | np.repeat(emptied, documents.token_counts))
        plain = None
        if self.make_batch.residual_tokens is not None:
            plain = (generator.random(len(chosen)) < PLAIN_SHARE)[owners(documents.token_counts)]
        batch = self.make_batch(documents, plain)
        batch.targets = torch.from_numpy(self.truth(chosen).astype(np.float32))
        return batch
