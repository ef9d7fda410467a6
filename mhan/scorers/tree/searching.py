"""Score labels with a fitted tree.

A label's score is the sum of `log sigmoid(SHARPNESS margin)` over the edges that lead to it, so it is like a
log-probability, and below zero.
"""

import numpy as np
from scipy.sparse import csr_array

from mhan.kernels.compiled import count_bits, kernel, prefetch
from mhan.kernels.ragged import Floats, GrowingRows, Ints, distinct, rows_among
from mhan.scorers.tree.structure import NONE, LabelTree

SHARPNESS = 5.0
_DOCUMENTS_AT_ONCE = 2000


class Walk:
    """Takes documents' `rows` (documents, features) through a tree, and computes each node's margins only
    once."""

    def __init__(self, tree: LabelTree, rows: csr_array) -> None:
        self._tree, self._rows = tree, rows
        # Each visit's place in `_margins`, under the sorted keys `node * documents + document`.
        self._keys, self._places = np.zeros((2, 0), np.int64)
        self._margins = GrowingRows(np.float32, tree.children.shape[1])

    def search(self, *, candidates: int = 50, beam: int = 10) -> tuple[Ints, Floats]:
        """Find each document's best labels by beam search. Give them and their scores, best first, as
        (documents, candidates). Where the beam holds too few labels, a row ends in NONE and minus
        infinity."""
        tree, documents = self._tree, self._rows.shape[0]
        reached, totals = np.zeros((documents, 1), np.int32), np.zeros((documents, 1), np.float32)
        for kept in [beam] * (tree.depth - 1) + [candidates]:
            visits = self._visit(np.arange(documents)[:, None], np.maximum(reached, 0))
            below = np.where(reached[..., None] == NONE, NONE, tree.children[reached])
            onward = np.where(
                below == NONE, -np.inf, totals[..., None] + log_likelihoods(self._margins.rows[visits])
            )
            shape = documents, below.shape[1] * below.shape[2]
            reached, totals = _best(below.reshape(shape), onward.reshape(shape), kept)
        short = (0, 0), (0, candidates - reached.shape[1])
        return np.pad(reached, short, constant_values=NONE), np.pad(totals, short, constant_values=-np.inf)

    def path_margins(self, documents: Ints, labels: Ints) -> Floats:
        """Give the margins (pairs, depth) on the way to the label, for each pair of a document and a
        label."""
        nodes, places = np.divmod(self._tree.paths[labels], self._tree.children.shape[1])
        visits = self._visit(documents[:, None], nodes)
        return self._margins.rows[visits, places]

    def _visit(self, documents: Ints, nodes: Ints) -> Ints:
        """Compute any missing margins for these pairs of a document and a node, and give their rows in
        `_margins`."""
        count = max(self._rows.shape[0], 1)
        keys = nodes.astype(np.int64) * count + documents
        new = distinct(keys)
        new = new[rows_among(self._keys, new) == 0]
        places = np.append(self._places, len(self._margins) + np.arange(len(new)))
        self._margins.extend(_margins(self._tree, self._rows, new % count, new // count))
        order = np.argsort(known := np.append(self._keys, new), kind="stable")
        self._keys, self._places = known[order], places[order]
        return self._places[np.searchsorted(self._keys, keys)]


def search(tree: LabelTree, rows: csr_array, *, candidates: int = 50, beam: int = 10) -> tuple[Ints, Floats]:
    """`Walk.search` for any number of rows."""
    firsts = range(0, max(rows.shape[0], 1), _DOCUMENTS_AT_ONCE)
    parts = [
        Walk(tree, rows[first : first + _DOCUMENTS_AT_ONCE]).search(candidates=candidates, beam=beam)
        for first in firsts
    ]
    labels, scores = zip(*parts, strict=True)
    return np.concatenate(labels), np.concatenate(scores)


def margin_gradient(tree: LabelTree, row: csr_array, label: int) -> Floats:
    """Give the gradient of the sum of the margins on a label's path, by each stored value of `row`."""
    # A row that holds one feature alone reads that feature's weights, without unpacking a whole node.
    parts = np.ones_like(row.data), row.indices, np.arange(row.nnz + 1, dtype=row.indptr.dtype)
    units, gradient = csr_array(parts, shape=(row.nnz, row.shape[1])), np.zeros(row.nnz, np.float32)
    for node, place in zip(*np.divmod(tree.paths[label], tree.children.shape[1]), strict=True):
        margins = _margins(tree, units, np.arange(row.nnz), np.full(row.nnz, node))
        gradient += margins[:, place] - tree.biases[node, place]
    return gradient


def log_likelihoods(margins: Floats) -> Floats:
    sharp = np.float32(SHARPNESS) * margins
    return np.minimum(sharp, 0) - np.log(1 + np.exp(-np.abs(sharp)))


def _best(items: Ints, scores: Floats, count: int) -> tuple[Ints, Floats]:
    count = min(count, scores.shape[1])
    best = np.argpartition(-scores, count - 1, axis=1)[:, :count]
    order = np.argsort(-np.take_along_axis(scores, best, 1), axis=1, kind="stable")
    best = np.take_along_axis(best, order, 1)
    return np.take_along_axis(items, best, 1), np.take_along_axis(scores, best, 1)


def _margins(tree: LabelTree, rows: csr_array, documents: Ints, nodes: Ints) -> Floats:
    """Give the margins (visits, width) of each node's children for its document. Sorted `nodes` are
    faster."""
    if rows.shape[1] > tree.features:
        raise ValueError(f"the rows have {rows.shape[1]} features, which is more than the tree was fitted on")
    sums = np.zeros((len(nodes), tree.children.shape[1]), np.float32)
    _add_codes(
        (rows.indptr, rows.indices, rows.data),
        (tree.present, tree.rows_before, tree.row_starts, tree.places, tree.codes),
        documents.astype(np.int64),
        nodes.astype(np.int64),
        sums,
    )
    return sums * tree.scales[nodes] + tree.biases[nodes]


@kernel
def _add_codes(
    matrix: tuple[Ints, Ints, Floats],
    weights: tuple[Ints, Ints, Ints, Ints, Ints],
    documents: Ints,
    nodes: Ints,
    sums: Floats,
) -> None:
    starts, features, values = matrix
    present, rows_before, row_starts, places, codes = weights
    longest, one = 1, np.uint64(1)
    for document in documents:
        longest = max(longest, starts[document + 1] - starts[document] + 1)
    found, firsts, ends = np.empty((3, longest), np.uint64)
    amounts = np.empty(longest, np.float32)
    for visit in range(len(nodes)):
        node, document, count = np.uint64(nodes[visit]), documents[visit], np.uint64(0)
        # Loops without branches let the processor wait for many reads of memory at once.
        for entry in range(np.uint64(starts[document]), np.uint64(starts[document + 1])):
            block, bit = np.uint64(features[entry] >> 6), np.uint64(features[entry] & 63)
            bits = present[node, block]
            found[count] = rows_before[node, block] + np.uint64(count_bits(bits & ((one << bit) - one)))
            amounts[count] = values[entry]
            count += bits >> bit & one
        for index in range(count):
            prefetch(row_starts, np.int64(found[index]))
        for index in range(count):
            firsts[index], ends[index] = row_starts[found[index]], row_starts[found[index] + one]
            prefetch(places, np.int64(firsts[index]))
            prefetch(codes, np.int64(firsts[index]))
        total = sums[visit]
        for index in range(count):
            amount = amounts[index]
            for weight in range(firsts[index], ends[index]):
                total[places[weight]] += amount * np.float32(codes[weight])
