"""Documents of one language as tensors, with each distinct token held once."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from mhan.embeddings.tokenised import Tokenised
from mhan.kernels.ragged import Floats, Ints, rows_among
from mhan.model.attention_prior import sentence_prior, token_prior
from mhan.network.han import Batch


@dataclass
class TokenBatch(Batch):
    """`vectors` is (distinct, width), or the distinct tokens' ids where the network learns their vectors.

    `tokens` (tokens,) are positions among the distinct. `residual_rows` (distinct,) is 0 for a token without
    a residual, and None for a batch that uses none. No sentence and no document is empty.
    `token_prior` (distinct,) and `sentence_prior` (sentences,) are for the attention.
    """

    tokens: Tensor
    residual_rows: Tensor | None
    token_prior: Tensor
    sentence_prior: Tensor

    def map(self, change: Callable[[Tensor], Tensor]) -> Self:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        tensors: dict[str, Any] = {
            key: change(value) for key, value in values.items() if isinstance(value, Tensor)
        }
        return replace(self, **tensors)


@dataclass(frozen=True)
class BatchMaker:
    """`lang` owns the layers. `vectors` looks token ids up, and is None where the network learns them.
    `residual_tokens` are the sorted ids that have residuals."""

    lang: str
    label_sets: tuple[str, ...]
    vectors: Callable[[Ints], Floats] | None
    residual_tokens: Ints | None

    def __call__(self, documents: Tokenised, *, merge: bool = True) -> TokenBatch:
        """Without `merge`, every token counts as distinct."""
        ids = documents.ids
        ids, tokens = np.unique(ids, return_inverse=True) if merge else (ids, np.arange(len(ids)))
        rows = None if self.residual_tokens is None else rows_among(self.residual_tokens, ids)
        return TokenBatch(
            self.lang,
            self.label_sets,
            vectors=_long(ids) if self.vectors is None else torch.from_numpy(self.vectors(ids)),
            sentence_lengths=_long(documents.sentence_lengths),
            document_lengths=_long(documents.document_lengths[documents.document_lengths > 0]),
            tokens=_long(tokens),
            residual_rows=None if rows is None else _long(rows),
            token_prior=torch.from_numpy(token_prior(ids)),
            sentence_prior=torch.from_numpy(
                sentence_prior(documents.sentence_lengths, documents.document_lengths)
            ),
        )


def _long(array: Ints) -> Tensor:
    return torch.from_numpy(array.astype(np.int64))
