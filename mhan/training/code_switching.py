"""Make a training document look foreign, so that the network learns what holds in every language.

A token's neighbours in the multilingual table are mostly its translations, so swapping them in code-switches
without a dictionary. A few random common tokens, repeated, then stand for an unknown language's function
words.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch

from mhan.embeddings.embedding import Table
from mhan.embeddings.tokenised import Tokenised
from mhan.kernels.ragged import Ints, owners, rows_among

# Each token costs one pass over the table, so all languages together get this many.
_SWITCHED_TOKENS = 2000
_FEWEST_OCCURRENCES = 5
_NEIGHBOURS = 24
_SWITCH_SHARE, _NOISE_SHARE = 0.9, 0.35
# The table's ids run from common to rare. These are the ranks of function words.
_NOISE_LOG_RANKS, _NOISE_TOKENS = np.log([30, 30_000]), 20
# A document draws so many choices of neighbour, which its tokens share by their ids.
_CHOICES = 97
_ROWS_AT_ONCE = 10_000


@dataclass(frozen=True)
class CodeSwitcher:
    """`tokens` (switched,) are sorted. `neighbours` is (1 + switched, neighbours); row 0 is for no token."""

    tokens: Ints
    neighbours: Ints
    vocabulary: int

    @classmethod
    def of(cls, table: Table, counts: Sequence[Ints]) -> Self:
        """`counts` gives how often each language uses each token, (vocabulary,)."""
        shares = sum(
            language_counts / language_counts.sum() * (language_counts >= _FEWEST_OCCURRENCES)
            for language_counts in counts
        )
        tokens = np.sort(
            np.argsort(-shares, kind="stable")[: min(_SWITCHED_TOKENS, np.count_nonzero(shares))]
        )
        queries = torch.from_numpy(table[tokens])
        cosines, ids = [], []
        for start in range(0, len(table), _ROWS_AT_ONCE):
            rows = torch.from_numpy(table[start : start + _ROWS_AT_ONCE])
            best = (queries @ rows.T).topk(min(_NEIGHBOURS, len(rows)))
            cosines.append(best.values)
            ids.append(best.indices + start)
        neighbours = torch.cat(ids, 1).gather(1, torch.cat(cosines, 1).topk(_NEIGHBOURS).indices).numpy()
        return cls(tokens, np.pad(neighbours, ((1, 0), (0, 0))), len(table))

    def __call__(self, documents: Tokenised, generator: np.random.Generator) -> Tokenised:
        ids, owner = documents.ids, owners(documents.token_counts)
        count, rows = len(documents.document_lengths), rows_among(self.tokens, ids)
        # Within a document, a token keeps one translation.
        choices = generator.integers(0, _NEIGHBOURS, (count, _CHOICES))[owner, ids % _CHOICES]
        ids = np.where(
            (rows > 0) & (generator.random(len(ids)) < _SWITCH_SHARE), self.neighbours[rows, choices], ids
        )
        log_ranks = generator.uniform(_NOISE_LOG_RANKS[0], _NOISE_LOG_RANKS[1], (count, _NOISE_TOKENS))
        noise = np.exp(log_ranks).astype(int) % self.vocabulary
        noise = noise[owner, generator.integers(0, _NOISE_TOKENS, len(ids))]
        return replace(documents, ids=np.where(generator.random(len(ids)) < _NOISE_SHARE, noise, ids))
