"""The terms of a document's opening, hashed: whole words, and in scripts without spaces, short n-grams."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from mhan.data.batching import batches
from mhan.data.document import Document
from mhan.decision.statistics import TermStatistics
from mhan.kernels.ragged import Ints, owners
from mhan.scorers.linear.features import hash_words
from mhan.scorers.linear.hashing import SHAPE_BUCKETS, run_buckets
from mhan.text.word_cache import WordCache

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Models store how common each term is, so these constants are part of the format.
TERMS = SHAPE_BUCKETS
OPENING_CHARACTERS = 1000
_RUN_NGRAMS = (2, 3)
# No term is kept that would point to a single document.
_FEWEST_DOCUMENTS = 2


def term_counts(documents: Iterable[Document]) -> Iterator["csr_array"]:
    """For each batch of documents, how often each has each term: (documents, TERMS)."""
    from scipy.sparse import csr_array

    cache = WordCache("")
    for batch in batches(Document(each.text[:OPENING_CHARACTERS], each.title) for each in documents):
        segmented = cache.segment(batch)
        buckets = cache.rows(hash_words)[0][segmented.words].astype(np.int32)
        is_unspaced = buckets == 0
        rows, terms = owners(segmented.word_counts)[~is_unspaced], buckets[~is_unspaced]
        if is_unspaced.any():
            runs, counts, _ = run_buckets([document.full_text for document in batch], _RUN_NGRAMS)
            rows, terms = np.append(rows, owners(counts)), np.append(terms, runs)
        yield csr_array((np.ones(len(terms), np.float32), (rows, terms)), shape=(len(batch), TERMS))


def document_frequencies(documents: Iterable[Document]) -> Ints:
    """(TERMS,): how many of the documents have each term."""
    frequencies = np.zeros(TERMS, np.int32)
    for counts in term_counts(documents):
        np.add.at(frequencies, counts.indices, np.int32(1))
    return frequencies


def term_statistics(sample: Sequence[Document], documents: int) -> TermStatistics:
    """From a `sample` of so many `documents`."""
    frequencies = document_frequencies(map(Document.without_addresses, sample))
    terms = np.flatnonzero(frequencies >= _FEWEST_DOCUMENTS)
    return TermStatistics.of(documents, terms, frequencies[terms] / len(sample), 1 / len(sample))
