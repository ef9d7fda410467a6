"""Teach a fitted tree a few new documents, and perhaps new labels."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from mhan.data.targets import Targets
from mhan.kernels.ragged import Flags, Ints
from mhan.scorers.tree.clustering import label_profiles
from mhan.scorers.tree.fitting import Routes
from mhan.scorers.tree.searching import search
from mhan.scorers.tree.solver import fit_node
from mhan.scorers.tree.structure import NONE, LabelTree, TreeSettings, padded

# The nodes on the way to this many of a document's best labels learn from it too, in case they are wrong.
_SUGGESTIONS = 3


def update_tree(
    tree: LabelTree,
    rows: csr_array,
    targets: csr_array,
    settings: TreeSettings | None = None,
    *,
    seed: int,
    suspects: csr_array | None = None,
    partial: Targets | None = None,
    replayed: Flags | None = None,
) -> LabelTree:
    """Refit the nodes that the documents reach, with the old weights as the prior.

    `rows` (documents, features) and `targets` (documents, labels) may have new columns at their ends. A new
    label joins the leaf that best fits its documents. The first documents also reach the labels in
    `suspects`. If `partial` says that a document is not complete, only its true and its rejected labels
    teach. `replayed` flags those of the first documents that the tree has learnt before.
    """
    # A few documents say nothing of how common a label is, so the biases stay.
    settings = replace(settings or TreeSettings(), bias_feature=0.0)
    known = rows[:, : tree.features]
    children = _with_new_labels(tree, label_profiles(known, targets[:, tree.labels :]))
    routes = Routes(tree.levels, children, targets)
    suggested = search(tree, known, candidates=_SUGGESTIONS)[0]
    pairs = np.nonzero(suggested != NONE)[0], suggested[suggested != NONE]
    documents, labels = pairs if suspects is None else map(np.append, pairs, suspects.nonzero())
    visited = tree.paths[labels] // tree.children.shape[1]
    is_complete, rejected = np.ones(rows.shape[0], bool), csr_array(targets.shape, dtype=bool)
    if partial:
        is_complete[: len(partial)], rejected = partial.complete, partial.rejected.copy()
        rejected.resize(targets.shape)
    is_replayed = np.zeros(rows.shape[0], bool)
    if replayed is not None:
        is_replayed[: len(replayed)] = replayed
    nodes, first_leaf = [], (tree.paths[:, -1] // tree.children.shape[1]).min()
    for number in range(len(children)):
        node = tree.node(number)
        reaching, truth = routes.examples(number, documents[(visited == number).any(axis=1)])
        if len(reaching) or truth.shape[1] > len(node.biases):
            teaches = truth | is_complete[reaching, None]
            if number >= first_leaf:
                teaches |= rejected[reaching][:, children[number, : truth.shape[1]]].toarray()
            node = fit_node(
                rows,
                reaching,
                truth,
                settings,
                np.random.default_rng([seed, number]),
                node,
                teaches,
                partial.weights if partial else None,
                is_replayed[reaching],
            )
        nodes.append(node)
    return LabelTree.from_nodes(tree.levels, children, nodes, max(tree.features, rows.shape[1]))


def _with_new_labels(tree: LabelTree, profiles: csr_array) -> Ints:
    nearest = search(tree, profiles, candidates=1)[0][:, 0]
    leaves = tree.paths[nearest, -1] // tree.children.shape[1]
    return padded(
        [
            np.append(children[children != NONE], tree.labels + np.flatnonzero(leaves == number))
            for number, children in enumerate(tree.children)
        ]
    )
