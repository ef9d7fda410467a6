"""Fit the lexical term of a large label set from documents, or teach it more."""

from itertools import chain

import numpy as np
from scipy.sparse import csr_array

from mhan.data.label_set import LabelSet
from mhan.kernels.ragged import Ints
from mhan.scorers.linear.design import Selection, count
from mhan.scorers.linear.features import FeatureSpec
from mhan.scorers.linear.fitting import Labelled
from mhan.scorers.linear.hashing import Codes
from mhan.scorers.tree.fitting import Parts
from mhan.scorers.tree.ranker_fitting import fit_ranker, update_ranker
from mhan.scorers.tree.rows import heaviest_rows
from mhan.scorers.tree.tree_term import TreeTerm
from mhan.system.progress import progress, tracked

# Thousands of labels need more and longer features than a few, and are more often settled by the title.
_FEATURES, _SELECTION = FeatureSpec(word_ngrams=(4, 5), title_count=16), Selection(features=500_000)


def fit_tree_term(
    train: Labelled, label_set: LabelSet, seed: int, parts: Parts, prior: TreeTerm | None = None
) -> TreeTerm:
    """The documents come oldest first. Finished `parts` are not fitted again."""
    documents, truth, names = train.documents, train.targets.values, label_set.spellings()
    texts = tracked(
        chain(documents, label_set.named_documents()), "Counting words", len(documents) + len(names)
    )
    counts = count(prior.space.spec if prior else _FEATURES, texts)
    space = counts.choose(truth, _SELECTION, prior.space if prior else None)
    columns = _columns(space.buckets, prior)
    terms, features = counts.design(space)
    del counts
    rows = heaviest_rows(
        terms, csr_array((features.data, columns[features.indices], features.indptr), shape=features.shape)
    )
    del terms, features
    if prior:
        return TreeTerm(space, columns, update_ranker(prior.ranker, rows, documents, truth, names, seed=seed))
    with progress("Fitting the label tree") as report:
        ranker = fit_ranker(rows, documents, truth, names, seed=seed, parts=parts, progress=report)
    return TreeTerm(space, columns, ranker)


def _columns(buckets: Codes, prior: TreeTerm | None) -> Ints:
    """The old features keep their numbers."""
    columns = np.full(len(buckets), -1, np.int32)
    if prior:
        columns[np.searchsorted(buckets, prior.space.buckets)] = prior.columns
    is_new = columns < 0
    columns[is_new] = np.arange(np.count_nonzero(~is_new), len(columns))
    return columns
