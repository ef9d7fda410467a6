"""A fitted label tree as plain arrays, and the settings that shape one."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mhan.kernels.checks import check_array, check_offsets, require
from mhan.kernels.ragged import Floats, Ints, bounds, owners

NONE = -1


@dataclass(frozen=True)
class TreeSettings:
    """A leaf holds about `leaf_size` labels, and other nodes about `branching` children at most.

    `cost` is the SVMs' C, and `bias_feature` the constant whose weight moves a bias. A weight smaller than
    `smallest_weight` is dropped, which suits rows of about length 1.
    """

    leaf_size: int = 100
    branching: int = 64
    cost: float = 1.0
    bias_feature: float = 0.3
    epochs: int = 4
    smallest_weight: float = 0.03


class Node(NamedTuple):
    """The classifiers of one node's children.

    Its sorted `features` have `counts` weights each, both (rows,). A weight is its `codes` (weights,) times
    the `scales` (children,) of the child at its `places` (weights,). `biases` is (children,).
    """

    features: Ints
    counts: Ints
    places: Ints
    codes: Ints
    scales: Floats
    biases: Floats


@dataclass(frozen=True)
class LabelTree:
    """Nodes are numbered level by level from the root, and all leaves are on the last level.

    `levels` (depth + 1,) is where each level starts. `children` (nodes, width) holds nodes, or for a leaf
    labels, and then NONE; `scales` and `biases` have its shape. `present` (nodes, features / 64) has a bit
    for each feature that a node weighs. The n-th of all those bits owns `row_starts[n]` up to
    `row_starts[n + 1]` of `places` and `codes`, which are as in `Node`.
    """

    levels: Ints
    children: Ints
    scales: Floats
    biases: Floats
    present: NDArray[np.uint64]
    row_starts: Ints
    places: Ints
    codes: Ints

    def __post_init__(self) -> None:
        sizes = _check_structure(self.levels, self.children)
        check_array(self.scales, "the tree's scales", np.float32, self.children.shape)
        check_array(self.biases, "the tree's biases", np.float32, self.children.shape)
        check_array(self.present, "the tree's features", np.uint64, (len(sizes), None))
        check_array(self.codes, "the tree's weights", np.int8, (None,))
        check_array(self.places, "the children of the tree's weights", np.unsignedinteger, self.codes.shape)
        first_rows = bounds(np.bitwise_count(self.present).sum(axis=1, dtype=np.int64))
        check_array(self.row_starts, "the tree's rows", (np.uint32, np.int64), (int(first_rows[-1]) + 1,))
        check_offsets(self.row_starts, "the tree's rows", len(self.codes))
        for size, (start, end) in zip(sizes, pairwise(self.row_starts[first_rows]), strict=True):
            require(self.places[start:end].max(initial=0) < size, "the tree has a weight for a missing child")

    @classmethod
    def from_nodes(cls, levels: Ints, children: Ints, nodes: Sequence[Node], features: int) -> Self:
        scales, biases = np.zeros((2, *children.shape), np.float32)
        present = np.zeros((len(nodes), -(-features // 64)), np.uint64)
        for number, node in enumerate(nodes):
            scales[number, : len(node.scales)], biases[number, : len(node.biases)] = node.scales, node.biases
            flags = np.zeros(64 * present.shape[1], bool)
            flags[node.features] = True
            present[number] = np.packbits(flags, bitorder="little").view("<u8")
        counts = np.concatenate([np.zeros(1, np.uint8), *(node.counts for node in nodes)])
        places = np.concatenate([node.places for node in nodes])
        row_starts = np.cumsum(counts, dtype=np.uint32 if len(places) < 2**32 else np.int64)
        codes = np.concatenate([node.codes for node in nodes])
        return cls(levels, children, scales, biases, present, row_starts, places, codes)

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Give the arrays from which `LabelTree(**arrays)` rebuilds the tree."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def depth(self) -> int:
        return len(self.levels) - 1

    @property
    def labels(self) -> int:
        return len(self.paths)

    @property
    def features(self) -> int:
        """The most columns that a document's row may have."""
        return 64 * self.present.shape[1]

    @cached_property
    def paths(self) -> Ints:
        """The way to each label, as flat places in `children`, (labels, depth)."""
        return label_paths(self.levels, self.children)

    @cached_property
    def rows_before(self) -> Ints:
        """How many bits are set before each element of `present`, in its shape."""
        before = bounds(np.bitwise_count(self.present).ravel())[:-1]
        return before.astype(np.uint32).reshape(self.present.shape)

    def node(self, number: int) -> Node:
        bits = np.unpackbits(self.present[number].astype("<u8").view(np.uint8), bitorder="little")
        features, first = np.flatnonzero(bits).astype(np.int32), int(self.rows_before[number, 0])
        edges = self.row_starts[first : first + len(features) + 1]
        span, size = slice(edges[0], edges[-1]), np.count_nonzero(self.children[number] != NONE)
        return Node(
            features,
            np.diff(edges),
            self.places[span],
            self.codes[span],
            self.scales[number, :size],
            self.biases[number, :size],
        )


def _check_structure(levels: Ints, children: Ints) -> Ints:
    """Check that one path leads from the root to each node and label, and count each node's children."""
    check_array(children, "the tree's children", (np.int32, np.int64), (None, None))
    check_array(levels, "the tree's levels", (np.int32, np.int64))
    check_offsets(levels, "the tree's levels", len(children))
    require(len(levels) > 1 and levels[1] == 1, "the tree does not have one root")
    is_child = children != NONE
    sizes, listed = is_child.sum(axis=1), children[is_child]
    require(sizes.all() and (is_child[:, :-1] >= is_child[:, 1:]).all(), "a node of the tree lacks children")
    # The root, and the children of all levels before one, make up the nodes to that level's end.
    is_in_order = np.array_equal(1 + bounds(sizes)[levels[:-1]], levels[1:])
    nodes, labels = np.split(listed, [len(children) - 1])
    is_in_order &= np.array_equal(nodes, np.arange(1, len(children)))
    require(is_in_order, "the tree's nodes are not numbered level by level")
    require(np.array_equal(np.sort(labels), np.arange(len(labels))), "the tree does not hold each label once")
    return sizes


def padded(lists: Sequence[Ints]) -> Ints:
    """The lists as the rows of one array, filled up with NONE."""
    lengths = np.array([len(items) for items in lists])
    table = np.full((len(lists), lengths.max()), NONE, np.int32)
    table[np.arange(table.shape[1]) < lengths[:, None]] = np.concatenate(lists)
    return table


def label_paths(levels: Ints, children: Ints) -> Ints:
    """The edges from the root to each label, as flat places in `children`, (labels, depth)."""
    width, flat = children.shape[1], children.ravel()
    edges = np.flatnonzero(flat != NONE)
    to_label = edges >= levels[-2] * width
    # Nodes are numbered in the order of the edges that lead to them.
    to_node = np.append(NONE, edges[~to_label])
    steps = [edges[to_label][np.argsort(flat[edges[to_label]])]]
    for _ in levels[2:]:
        steps.append(to_node[steps[-1] // width])
    return np.stack(steps[::-1], axis=1)


def weight_features(node: Node) -> Ints:
    """The feature of each of a node's weights, (weights,)."""
    return node.features[owners(node.counts.astype(np.intp))]
