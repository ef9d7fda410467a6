"""A document's mean embedding: the mean of its tokens' vectors, at length 1."""

from collections.abc import Iterable

import numpy as np

from mhan.data.batching import batches
from mhan.data.document import Document
from mhan.embeddings.embedding import Embedding, unit_rows
from mhan.kernels.ragged import Floats, GrowingLists, segment_count, segment_sum
from mhan.text.word_cache import Segmented, WordCache
from mhan.text.word_list import Words


class _WordTokens:
    """Holds the token ids of each word of a WordCache."""

    def __init__(self, embedding: Embedding) -> None:
        self._embedding, self.rows = embedding, GrowingLists(np.int32)

    @property
    def nbytes(self) -> int:
        return self.rows.nbytes

    def add(self, words: Words) -> None:
        tokens = self._embedding.encode(words)
        inside = tokens.ids < len(self._embedding.table)
        self.rows.extend(tokens.ids[inside], segment_count(inside, tokens.counts))


def mean_embeddings(embedding: Embedding, segmented: Segmented) -> Floats:
    """Give the documents' mean embeddings (documents, width). One without tokens gets zeros."""
    ids, counts = segmented.cache.table(_WordTokens, embedding).rows[segmented.words]
    used = np.flatnonzero(np.bincount(ids))
    places = np.empty(len(embedding.table), np.intp)
    places[used] = np.arange(len(used))
    lengths = segment_count(counts, segmented.word_counts)
    return unit_rows(segment_sum(embedding.table[used], lengths, places[ids]))


def read_mean_embeddings(
    embedding: Embedding, documents: Iterable[Document], *, keep_empty: bool = False
) -> Floats:
    """Compute mean embeddings from raw documents. Those without tokens are left out, unless `keep_empty`."""
    cache, none = WordCache(""), np.zeros((0, embedding.table.width), np.float32)
    means = np.concatenate(
        [none, *(mean_embeddings(embedding, cache.segment(batch)) for batch in batches(documents))]
    )
    return means[means.any(axis=1) | keep_empty]
