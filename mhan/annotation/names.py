"""Rank labels for a document from their names alone, without a transformer."""

from collections.abc import Callable, Sequence

import numpy as np

from mhan.data.document import Document
from mhan.data.label_set import LabelSet
from mhan.embeddings.embedding import Embedding, unit_rows
from mhan.kernels.ragged import Floats
from mhan.runtime.mean_embeddings import read_mean_embeddings
from mhan.scorers.tree.names import index_names
from mhan.scorers.tree.names.matching import match_names

# What a name in the text adds for each `Kind` of match, in standard deviations of a document's cosines.
_MATCHES = np.array([1, 2, 2, 3, 4, 6], np.float32)
_IN_TITLE, _NESTED = 2, 0.5
# A name counts in full if at most this share of the documents have it, and not at all if every one does.
_RARE_SHARE = 0.005


def name_scorer(
    label_set: LabelSet, embedding: Embedding, archive: Sequence[Document]
) -> Callable[[Sequence[Document]], Floats]:
    """Make a function from documents to scores (documents, labels): the cosine of the mean embeddings of a
    document and a label's names, and more where a name stands in the text.

    `archive` is a sample of the documents. What they have in common says nothing of their subjects.
    """
    names = read_mean_embeddings(embedding, label_set.named_documents(), keep_empty=True)
    names, index = unit_rows(names - names.mean(axis=0)), index_names(label_set.spellings())
    centre = read_mean_embeddings(embedding, archive, keep_empty=True).mean(axis=0)
    shares = np.bincount(match_names(index, archive).labels, minlength=len(label_set)) / (len(archive) + 1)
    rarity = np.log(shares.clip(_RARE_SHARE)) / np.log(_RARE_SHARE)

    def scores(documents: Sequence[Document]) -> Floats:
        result = unit_rows(read_mean_embeddings(embedding, documents, keep_empty=True) - centre) @ names.T
        result /= result.std(axis=1, keepdims=True).clip(np.finfo(np.float32).eps)
        found = match_names(index, documents)
        strength = np.where(found.in_title, _IN_TITLE, 1) * np.where(found.nested, _NESTED, 1)
        strength *= rarity[found.labels]
        result[found.documents, found.labels] += (
            _MATCHES[found.kinds] * strength * (1 + np.log(found.counts.clip(1)))
        )
        return result

    return scores
