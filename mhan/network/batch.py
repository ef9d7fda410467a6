"""Documents of one language, as the network takes them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from mhan.embeddings.tokenised import Tokenised
from mhan.ragged import Floats, Ints, rows_among


@dataclass
class Batch:
    """Ragged, never padded. Each distinct token is held once.

    ids, residual_rows (distinct,); vectors (distinct, width), or None where the network learns them;
    tokens (tokens,), positions among the distinct; sentence_lengths (sentences,); document_lengths
    (documents,). Row 0 of the residuals is zero. Every sentence and document holds something.
    """

    lang: str
    label_set: str
    ids: Tensor
    vectors: Tensor | None
    residual_rows: Tensor | None
    tokens: Tensor
    sentence_lengths: Tensor
    document_lengths: Tensor
    targets: Tensor | None = None

    def to(self, device: torch.device | str) -> "Batch":
        moved = {name: value.to(device) for name, value in vars(self).items() if isinstance(value, Tensor)}
        return replace(self, **moved)  # type: ignore[arg-type]


@dataclass(frozen=True)
class BatchMaker:
    """`vectors` looks token ids up. `residual_tokens` are the sorted ids that have residuals."""

    lang: str
    label_set: str
    vectors: Callable[[Ints], Floats] | None
    residual_tokens: Ints | None

    def __call__(self, documents: Tokenised, *, merge: bool = True) -> Batch:
        """Without `merge`, every token counts as distinct."""
        ids = documents.ids
        ids, tokens = np.unique(ids, return_inverse=True) if merge else (ids, np.arange(len(ids)))
        rows = None if self.residual_tokens is None else rows_among(self.residual_tokens, ids)
        return Batch(
            self.lang,
            self.label_set,
            ids=_long(ids),
            vectors=None if self.vectors is None else torch.from_numpy(self.vectors(ids)),
            residual_rows=None if rows is None else _long(rows),
            tokens=_long(tokens),
            sentence_lengths=_long(documents.sentence_lengths),
            document_lengths=_long(documents.document_lengths[documents.document_lengths > 0]),
        )


def _long(array: Ints) -> Tensor:
    return torch.from_numpy(array.astype(np.int64))
