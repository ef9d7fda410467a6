"""Fit what a tree scorer holds, or teach it more documents and labels.

Each label's names and description count as one more of its documents, which is most of what a rare label has.
"""

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, eye_array, vstack

from mhan.data.batching import batches
from mhan.data.dates import parse_dates
from mhan.data.document import Document
from mhan.data.label_set import LabelSet
from mhan.data.targets import Targets
from mhan.errors import MhanError
from mhan.kernels.ragged import Flags, Ints
from mhan.scorers.base import Labelled, Task
from mhan.scorers.linear.design import Selection, count
from mhan.scorers.linear.features import FeatureSpec
from mhan.scorers.linear.space import FeatureSpace
from mhan.scorers.tree.fitting import fit_tree
from mhan.scorers.tree.label_counts import LabelCounts
from mhan.scorers.tree.names import NameIndex, index_names
from mhan.scorers.tree.names.matching import match_names
from mhan.scorers.tree.names.reliability import learn_reliability
from mhan.scorers.tree.rows import heaviest_rows
from mhan.scorers.tree.structure import LabelTree
from mhan.scorers.tree.updating import update_tree
from mhan.system.progress import progress, tracked

# Thousands of labels need more and longer features than a few, and are more often settled by the title.
_FEATURES, _SELECTION = FeatureSpec(word_ngrams=(4, 5), title_count=16), Selection(features=500_000)
# A tree that has its fill of features only gains those that are common in the new documents.
_SELECTION_WHEN_FULL = Selection(features=50_000)


class TreeParts(NamedTuple):
    """All that a tree scorer holds. `columns` (features,) gives each feature's number in the tree, where
    those that an extension added come last."""

    space: FeatureSpace
    columns: Ints
    tree: LabelTree
    names: NameIndex
    counts: LabelCounts


def fit_parts(task: Task) -> TreeParts:
    labels, truth = task.label_set, task.train.targets.values
    space, columns, rows = _feature_rows(task.train.documents, labels.named_documents(), truth, None)
    with_names = vstack([truth, eye_array(len(labels))], format="csr")
    with progress("Fitting the label tree") as report:
        tree = fit_tree(
            rows,
            with_names,
            seed=task.seed,
            parts=task.finished,
            progress=report,
            weights=task.train.targets.weights,
        )
    parts = TreeParts(space, columns, tree, index_names(labels.spellings()), LabelCounts.empty(len(labels)))
    return _with_counts(parts, task, task.fresh)


def update_parts(old: TreeParts, task: Task) -> TreeParts:
    """Teach a tree more documents. A new label joins the leaf that best fits its documents and its name."""
    labels, targets, known = task.label_set, task.train.targets, old.tree.labels
    truth, suspects = targets.values, targets.rejected + task.corrections.given if task.corrections else None
    space, columns, rows = _feature_rows(task.train.documents, labels.named_documents()[known:], truth, old)
    with_names = vstack([truth, eye_array(len(labels), format="csr")[known:]], format="csr")
    tree = update_tree(
        old.tree, rows, with_names, seed=task.seed, suspects=suspects, partial=targets, replayed=task.replayed
    )
    names, counts = index_names(labels.spellings(), old.names), old.counts.widened(len(labels))
    return _with_counts(TreeParts(space, columns, tree, names, counts), task, task.fresh & targets.complete)


def with_labels(old: TreeParts, label_set: LabelSet) -> TreeParts:
    """Add new labels and names to a tree. If there are none, give `old` itself."""
    if old.tree.labels < len(label_set):
        return update_parts(old, Task(label_set, label_set.anchor, Labelled([], Targets.of([], label_set))))
    names = index_names(label_set.spellings(), old.names)
    is_same = all(map(np.array_equal, names.arrays().values(), old.names.arrays().values()))
    return old if is_same else old._replace(names=names)


def _feature_rows(
    documents: Sequence[Document], names: Sequence[Document], truth: csr_array, old: TreeParts | None
) -> tuple[FeatureSpace, Ints, csr_array]:
    """Give the features, their columns, and a row for each document and then each label's name. Old features
    keep their columns."""
    texts = tracked(chain(documents, names), "Counting words", len(documents) + len(names))
    counts = count(old.space.spec if old else _FEATURES, texts)
    is_full = old and len(old.columns) >= _SELECTION.features
    space = counts.choose(truth, _SELECTION_WHEN_FULL if is_full else _SELECTION, old and old.space)
    columns = np.full(len(space.buckets), -1, np.int32)
    if old:
        columns[np.searchsorted(space.buckets, old.space.buckets)] = old.columns
    is_new = columns < 0
    columns[is_new] = np.arange(np.count_nonzero(~is_new), len(columns))
    terms, features = counts.design(space)
    del counts
    features = csr_array((features.data, columns[features.indices], features.indptr), shape=features.shape)
    return space, columns, heaviest_rows(terms, features)


def _with_counts(parts: TreeParts, task: Task, counted: Flags) -> TreeParts:
    """Count these documents' labels, and how often a name in their text was right."""
    rows, names, dates = np.flatnonzero(counted), parts.names, list[tuple[str | None, str]]()
    truth = task.train.targets.values[rows]
    for batch in batches(
        task.train.documents[row] for row in tracked(rows.tolist(), "Finding labels' names")
    ):
        names = learn_reliability(
            names, match_names(names, batch), truth[len(dates) : len(dates) + len(batch)]
        )
        dates += [(document.date, document.place) for document in batch]
    oldest_first = None
    # Without dates, the order of the files must not count.
    with suppress(MhanError):
        oldest_first = np.argsort(parse_dates(dates), kind="stable")
    return parts._replace(names=names, counts=parts.counts.with_documents(truth, oldest_first))
