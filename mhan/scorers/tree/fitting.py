"""Fit a label tree, one node at a time."""

from collections.abc import Callable, MutableMapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, csr_array

from mhan.kernels.ragged import Flags, Floats, Ints, owners
from mhan.scorers.tree.clustering import cluster_labels
from mhan.scorers.tree.solver import fit_node
from mhan.scorers.tree.structure import NONE, LabelTree, Node, TreeSettings, label_paths

Parts = MutableMapping[str, dict[str, NDArray[Any]]]


def fit_tree(
    rows: csr_array,
    targets: csr_array,
    settings: TreeSettings | None = None,
    *,
    seed: int,
    parts: Parts | None = None,
    progress: Callable[[float], None] | None = None,
    weights: Floats | None = None,
) -> LabelTree:
    """Fit a tree to `rows` (documents, features) of about length 1, and sparse `targets` (documents, labels).

    Each finished part is put in `parts`, and one that is there is not fitted again. So with a mapping on
    disk, an interrupted call resumes with the same result. `progress` is told the share of the work done.
    """
    settings, parts = settings or TreeSettings(), {} if parts is None else parts
    if "clusters" not in parts:
        levels, children = cluster_labels(rows, targets, settings, seed)
        parts["clusters"] = {"levels": levels, "children": children}
    levels, children = parts["clusters"]["levels"], parts["clusters"]["children"]
    routes, width = Routes(levels, children, targets), children.shape[1]
    work = np.cumsum(1 + np.diff(routes.by_edge.indptr[::width]))
    nodes = []
    for number in range(len(children)):
        key = f"node-{number}"
        if key not in parts:
            random = np.random.default_rng([seed, number])
            parts[key] = fit_node(
                rows, *routes.examples(number), settings, random, row_weights=weights
            )._asdict()
        nodes.append(Node(**parts[key]))
        if progress is not None:
            progress(float(work[number] / work[-1]))
    return LabelTree.from_nodes(levels, children, nodes, rows.shape[1])


class Routes:
    """Which documents go down each edge of a tree to reach their labels."""

    def __init__(self, levels: Ints, children: Ints, targets: csr_array) -> None:
        self._children, self._documents = children, targets.shape[0]
        edges = label_paths(levels, children)[targets.indices]
        documents = np.repeat(owners(np.diff(targets.indptr)), edges.shape[1])
        self.by_edge = csc_array(
            (np.ones(edges.size, bool), (documents, edges.ravel())), shape=(self._documents, children.size)
        )

    def examples(self, node: int, others: Ints | None = None) -> tuple[Ints, Flags]:
        """Give the documents that reach a node, together with `others`, and flag the children that each goes
        on to (documents, children). All documents reach the root."""
        first = node * self._children.shape[1]
        edges = self.by_edge[:, first : first + np.count_nonzero(self._children[node] != NONE)].tocoo()
        reaching = edges.row if node else np.arange(self._documents)
        documents = np.unique(reaching if others is None else np.append(reaching, others)).astype(np.int64)
        truth = np.zeros((len(documents), edges.shape[1]), bool)
        truth[np.searchsorted(documents, edges.row), edges.col] = True
        return documents, truth
