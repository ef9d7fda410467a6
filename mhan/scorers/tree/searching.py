"""Score labels with a fitted tree.

A label's score is the sum of `log sigmoid(SHARPNESS margin)` over the edges that lead to it, so it is like a
log-probability, and below zero.
"""

import numpy as np
from scipy.sparse import csr_array

from mhan.kernels.compiled import count_bits, kernel, prefetch
from mhan.kernels.lanes import load, store
from mhan.kernels.ragged import Floats, Ints, as_ints
from mhan.kernels.selection import highest
from mhan.scorers.tree.structure import NONE, LabelTree

SHARPNESS = 5.0
_DOCUMENTS_AT_ONCE = 2000
# So many of a feature's weights are read at once.
_LANES = 16
_ENTRIES_AT_ONCE, _AHEAD = 4096, 64
_WANTED = -1
# These split a feature into its element of `present`, and its bit there.
_BLOCK_BITS, _IN_BLOCK = np.uint64(6), np.uint64(63)


class Walk:
    """Takes documents' `rows` (documents, features) through a tree, and computes each node's margins only
    once."""

    def __init__(self, tree: LabelTree, rows: csr_array) -> None:
        self._tree, self._rows = tree, rows
        # Each visit's row in `_margins`, counted from 1.
        self._visits = np.zeros((len(tree.children), rows.shape[0]), np.int32)
        self._margins = np.empty((0, tree.children.shape[1]), np.float32)

    def search(self, *, candidates: int = 50, beam: int = 10) -> tuple[Ints, Floats]:
        """Find each document's best labels by beam search. Give them and their scores, best first, as
        (documents, candidates). Where the beam holds too few labels, a row ends in NONE and minus
        infinity."""
        tree, documents = self._tree, self._rows.shape[0]
        reached, totals = np.zeros((documents, 1), np.int32), np.zeros((documents, 1), np.float32)
        for kept in [beam] * (tree.depth - 1) + [candidates]:
            visits = self._visit(np.arange(documents)[:, None], np.maximum(reached, 0))
            below, onward = tree.children[reached], totals[..., None] + log_likelihoods(self._margins[visits])
            below[reached == NONE] = NONE
            onward[below == NONE] = -np.inf
            shape = documents, below.shape[1] * below.shape[2]
            reached, totals = _best(below.reshape(shape), onward.reshape(shape), kept)
        short = (0, 0), (0, candidates - reached.shape[1])
        return np.pad(reached, short, constant_values=NONE), np.pad(totals, short, constant_values=-np.inf)

    def path_margins(self, documents: Ints, labels: Ints) -> Floats:
        """Give the margins (pairs, depth) on the way to the label, for each pair of a document and a
        label."""
        width = self._tree.children.shape[1]
        nodes = (paths := self._tree.paths.T.take(labels, axis=1)) // width
        visits = self._visit(documents, nodes)
        return self._margins.take(paths + (visits - nodes) * width).T

    def _visit(self, documents: Ints, nodes: Ints) -> Ints:
        """Compute any missing margins for these pairs of a document and a node, and give their rows in
        `_margins`."""
        visits, count = self._visits.reshape(-1), max(self._rows.shape[0], 1)
        keys = nodes.astype(np.int64) * count + documents
        visits[keys[visits.take(keys) == 0]] = _WANTED
        new, old = np.flatnonzero(visits == _WANTED), self._margins
        visits[new] = 1 + len(old) + np.arange(len(new))
        self._margins = np.empty((len(old) + len(new), old.shape[1]), np.float32)
        self._margins[: len(old)] = old
        _set_margins(self._tree, self._rows, new % count, new // count, self._margins[len(old) :])
        return visits.take(keys) - 1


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
    margins = np.empty((row.nnz, tree.children.shape[1]), np.float32)
    for node, place in zip(*np.divmod(tree.paths[label], tree.children.shape[1]), strict=True):
        _set_margins(tree, units, np.arange(row.nnz), np.full(row.nnz, node), margins)
        gradient += margins[:, place] - tree.biases[node, place]
    return gradient


def log_likelihoods(margins: Floats) -> Floats:
    sharp = np.float32(SHARPNESS) * margins
    return np.minimum(sharp, 0) - np.log(1 + np.exp(-np.abs(sharp)))


def _best(items: Ints, scores: Floats, count: int) -> tuple[Ints, Floats]:
    best = highest(scores, count)
    return np.take_along_axis(items, best, 1), np.take_along_axis(scores, best, 1)


def _set_margins(tree: LabelTree, rows: csr_array, documents: Ints, nodes: Ints, margins: Floats) -> None:
    """Set the `margins` (visits, width) of each node's children for its document. `nodes` are sorted."""
    if rows.shape[1] > tree.features:
        raise ValueError(f"the rows have {rows.shape[1]} features, which is more than the tree was fitted on")
    weights = tree.present, tree.rows_before, tree.row_starts, tree.places, tree.codes
    matrix, visits = (rows.indptr, rows.indices, rows.data), (as_ints(documents), as_ints(nodes))
    _weigh(matrix, weights, tree.scales, tree.biases, *visits, margins)


@kernel
def _weigh(
    matrix: tuple[Ints, Ints, Floats],
    weights: tuple[Ints, Ints, Ints, Ints, Ints],
    scales: Floats,
    biases: Floats,
    documents: Ints,
    nodes: Ints,
    margins: Floats,
) -> None:
    starts, features, values = matrix
    present, rows_before, row_starts, places, codes = weights
    sizes, one, width = starts[documents + 1] - starts[documents], np.uint64(1), margins.shape[1]
    longest = sizes.max() if len(sizes) else 0
    rows, counts = np.empty(_ENTRIES_AT_ONCE + longest + 1, np.uint32), np.empty(len(nodes), np.int64)
    amounts, (firsts, ends) = np.empty(len(rows), np.float32), np.empty((2, len(rows)), np.int64)
    terms, sums = np.empty(longest * width + _LANES, np.float32), np.empty(width, np.float32)
    targets, done = np.empty(len(terms), places.dtype), 0
    while done < len(nodes):
        # Each step is taken for many visits in turn, so that what it reads can be fetched well ahead.
        begun, count = done, np.uint64(0)
        while done < len(nodes) and count < _ENTRIES_AT_ONCE:
            node, document = np.uint64(nodes[done]), documents[done]
            before, origin, following = count, np.uint64(starts[document]), documents[(done + 1) % len(nodes)]
            for entry in range(starts[following], starts[following + 1], _LANES):
                prefetch(features, entry)
                prefetch(values, entry)
            for entry in range(origin, np.uint64(starts[document + 1])):
                feature, rows[count] = np.uint32(features[entry]), entry - origin
                count += present[node, feature >> _BLOCK_BITS] >> (feature & _IN_BLOCK) & one
            for index in range(before, count):
                feature, amounts[index] = (
                    np.uint32(features[origin + rows[index]]),
                    values[origin + rows[index]],
                )
                earlier = present[node, feature >> _BLOCK_BITS] & (one << (feature & _IN_BLOCK)) - one
                rows[index] = row = rows_before[node, feature >> _BLOCK_BITS] + count_bits(earlier)
                prefetch(row_starts, row)
            counts[done], done = count, done + 1
        for index in range(count):
            firsts[index], ends[index] = row_starts[rows[index]], row_starts[rows[index] + one]
        last = 0
        for visit in range(begun, done):
            # The weights are lined up first, since the processor would mispredict where each list ends.
            sums[:], size, start, last = 0, 0, last, counts[visit]
            for index in range(np.uint64(start), np.uint64(last)):
                soon = firsts[min(index + np.uint64(_AHEAD), count - one)]
                for weight in (soon, soon + 2 * _LANES):
                    prefetch(places, weight)
                    prefetch(codes, weight)
                first, length, amount = firsts[index], ends[index] - firsts[index], amounts[index]
                if first + length + _LANES > len(codes) or length > width:
                    for weight in range(first, first + length):
                        sums[places[weight]] += amount * np.float32(codes[weight])
                    continue
                offset = 0
                while offset == 0 or offset < length:
                    store(terms, size + offset, amount * load(codes, first + offset, _LANES))
                    store(targets, size + offset, load(places, first + offset, _LANES))
                    offset += _LANES
                size += length
            for term in range(size):
                sums[targets[term]] += terms[term]
            node = np.uint64(nodes[visit])
            for child in range(width):
                margins[visit, child] = sums[child] * scales[node, child] + biases[node, child]
