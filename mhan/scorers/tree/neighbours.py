"""Find the training documents that are most like a new one, through an inverted index."""

import numpy as np
from scipy.sparse import csr_array, vstack

from mhan.scorers.tree.rows import at_length_one, largest, largest_of_product

_FEATURES_PER_DOCUMENT, _DOCUMENTS_PER_FEATURE = 100, 100
# The index's rough size in entries, and the fewest features that a document keeps to stay within it.
_ENTRIES, _FEWEST_FEATURES = 10_000_000, 20
_QUERY_FEATURES, _NEIGHBOURS = 50, 30


def index_documents(rows: csr_array, prior: csr_array | None = None) -> csr_array:
    """The documents in which each feature is heaviest, (features, documents). Those of `prior` come first."""
    documents = rows.shape[0] + (0 if prior is None else prior.shape[1])
    kept = int(np.clip(_ENTRIES // documents, _FEWEST_FEATURES, _FEATURES_PER_DOCUMENT))
    rows = at_length_one(largest(rows, kept))
    if prior is not None:
        old = prior.T.tocsr()
        old.resize((old.shape[0], rows.shape[1]))
        rows = vstack([old, rows], format="csr")
    return largest(rows.T.tocsr(), _DOCUMENTS_PER_FEATURE)


def neighbours(index: csr_array, rows: csr_array) -> csr_array:
    """The similarity of each row to its nearest documents, (rows, documents)."""
    return largest_of_product(at_length_one(largest(rows, _QUERY_FEATURES)), index, _NEIGHBOURS)
