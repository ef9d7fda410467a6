"""Fit a ranker, or teach it more documents and labels.

`rows` (documents + labels, features) come from `heaviest_rows`: the documents, oldest first, and then each
label's name as one more document. `targets` (documents, labels) is stored where true. `names` holds each
label's names, in any languages.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.sparse import csr_array, eye_array, vstack

from mhan.data.document import Document
from mhan.scorers.tree import TreeSettings
from mhan.scorers.tree.fitting import Parts, fit_tree
from mhan.scorers.tree.names import NameIndex, index_names
from mhan.scorers.tree.names.matching import match_names
from mhan.scorers.tree.names.reliability import learn_reliability
from mhan.scorers.tree.neighbours import index_documents
from mhan.scorers.tree.ranker import Ranker
from mhan.scorers.tree.updating import update_tree

_DOCUMENTS_AT_ONCE = 5000
# About this share of the work is the tree's, and the rest the names'.
_TREE_SHARE = 0.7


def fit_ranker(
    rows: csr_array,
    documents: Sequence[Document],
    targets: csr_array,
    names: Sequence[Sequence[str]],
    settings: TreeSettings | None = None,
    *,
    seed: int,
    parts: Parts | None = None,
    progress: Callable[[float], None] = lambda share: None,
) -> Ranker:
    """`parts` and `progress` are as in `fit_tree`."""
    parts, targets = {} if parts is None else parts, targets.astype(np.float32)
    with_names = vstack([targets, eye_array(len(names))], format="csr")
    tree = fit_tree(
        rows,
        with_names,
        settings,
        seed=seed,
        parts=parts,
        progress=lambda share: progress(_TREE_SHARE * share),
    )
    if "names" not in parts:
        parts["names"] = _learn_names(
            index_names(names),
            documents,
            targets,
            lambda share: progress(1 - (1 - _TREE_SHARE) * (1 - share)),
        ).arrays()
    progress(1.0)
    return Ranker(tree, NameIndex(**parts["names"]), index_documents(_first(rows, len(documents))), targets)


def update_ranker(
    ranker: Ranker,
    rows: csr_array,
    documents: Sequence[Document],
    targets: csr_array,
    names: Sequence[Sequence[str]],
    settings: TreeSettings | None = None,
    *,
    seed: int,
) -> Ranker:
    """The new documents alone, and all labels. New labels and features come after the old ones."""
    known, targets = ranker.targets.shape[1], targets.astype(np.float32)
    taught = np.r_[: len(documents), len(documents) + known : rows.shape[0]]
    with_names = vstack([targets, eye_array(len(names))], format="csr")
    old = ranker.targets.copy()
    old.resize((old.shape[0], len(names)))
    return Ranker(
        update_tree(ranker.tree, rows[taught], with_names[taught], settings, seed=seed),
        _learn_names(index_names(names, ranker.names), documents, targets, lambda share: None),
        index_documents(_first(rows, len(documents)), ranker.index),
        vstack([old, targets], format="csr"),
    )


def _learn_names(
    index: NameIndex, documents: Sequence[Document], targets: csr_array, progress: Callable[[float], None]
) -> NameIndex:
    for first in range(0, len(documents), _DOCUMENTS_AT_ONCE):
        progress(first / len(documents))
        block = slice(first, first + _DOCUMENTS_AT_ONCE)
        index = learn_reliability(index, match_names(index, documents[block]), targets[block])
    return index


def _first(rows: csr_array, count: int) -> csr_array:
    """`rows[:count]` without a copy."""
    end = rows.indptr[count]
    return csr_array(
        (rows.data[:end], rows.indices[:end], rows.indptr[: count + 1]), shape=(count, rows.shape[1])
    )
