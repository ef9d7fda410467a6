"""Choose a few labels for each document, and gather the evidence that a Combiner weighs.

A label's evidence does not depend on the other documents of the batch, nor on which labels were asked for.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from mhan.kernels.ragged import (
    Floats,
    GrowingLists,
    Ints,
    bounds,
    owners,
    ranges,
    rows_among,
    segment_max,
    with_ancestors,
)
from mhan.scorers.tree.names.matching import Matches, match_names
from mhan.scorers.tree.neighbours import neighbours
from mhan.scorers.tree.ranker import Ranker
from mhan.scorers.tree.rows import largest
from mhan.scorers.tree.searching import Walk, log_likelihoods
from mhan.scorers.tree.structure import NONE
from mhan.text.word_cache import Titled

_FROM_TREE, _FROM_NAMES, _FROM_NEIGHBOURS = 30, 10, 10
# A beam of 10 finds a few more labels, and is much slower.
_BEAM = 4
# A label with a lower chance from its name, or share of the votes, is not worth a walk down the tree.
_LEAST_CHANCE = 0.03
# So many of the tree's best labels speak for their companions.
_LEADERS = 5
# The power of a neighbour's similarity that its vote weighs.
_VOTE_POWER = 3
_TINY = 1e-3


class Candidates(NamedTuple):
    """Pairs of `documents` and `labels`, sorted by both; they and each kind of `evidence` are (pairs,).
    `matches` says where names stand in the texts."""

    documents: Ints
    labels: Ints
    evidence: dict[str, Floats]
    matches: Matches


def find_candidates(
    ranker: Ranker,
    rows: csr_array,
    documents: Sequence[Titled],
    wanted: Ints | None = None,
    ancestors: GrowingLists | None = None,
) -> Candidates:
    """For a batch of documents and their `heaviest_rows`. The labels in `wanted` (documents, k), in which
    NONE is padding, are candidates too, and so are every candidate's `ancestors`."""
    shape = len(documents), ranker.targets.shape[1]
    walk = Walk(ranker.tree, rows)
    best, best_scores = walk.search(candidates=_FROM_TREE, beam=_BEAM)
    matches = match_names(ranker.names, documents)
    chances = ranker.name_reliabilities[matches.labels, matches.in_title.astype(np.intp), matches.kinds]
    named = csr_array((chances, (matches.documents, matches.labels)), shape=shape)
    near = neighbours(ranker.index, rows)
    votes, closest = _votes(near, ranker.targets)

    listed = best if wanted is None else np.hstack([best, wanted])
    keys = [(np.arange(shape[0])[:, None] * shape[1] + listed)[listed != NONE]]
    keys += [_likeliest(named, _FROM_NAMES), _likeliest(votes, _FROM_NEIGHBOURS)]
    pairs = with_ancestors(np.concatenate(keys), ancestors)
    owner, labels = np.divmod(pairs, shape[1])

    def at(matrix: csr_array) -> Floats:
        return matrix[owner, labels] if len(pairs) else np.zeros(0)

    margins = walk.path_margins(owner, labels)
    scores = log_likelihoods(margins).sum(axis=1)
    leaders = np.exp(best_scores[:, :_LEADERS]).ravel(), np.maximum(best[:, :_LEADERS], 0).ravel()
    leading = csr_array((*leaders, np.arange(shape[0] + 1) * _LEADERS), shape=shape)
    match = rows_among(matches.documents.astype(np.int64) * shape[1] + matches.labels, pairs)
    of_match = {
        "name_chance": np.log1p(chances / _TINY),
        "name_kind": matches.kinds + 1,
        "name_in_title": matches.in_title,
        "name_early": 1 / np.log(3 + matches.starts),
        "name_nested": matches.nested,
        "name_count": np.log1p(matches.counts),
        "name_coverage": matches.coverage,
        "name_length": np.log1p(matches.ends - matches.starts),
        "name_found": np.log1p(ranker.names_found[matches.labels]),
    }
    evidence = {
        "tree": scores,
        "tree_leaf": margins[:, -1],
        "tree_best": best_scores[owner, 0],
        "tree_rank": np.log1p((best_scores[owner] > scores[:, None] + _TINY).sum(axis=1)),
        "support": np.log1p(ranker.support[labels]),
        "trend": ranker.trend[labels],
        "companions": np.sqrt(at(leading @ ranker.companions)),
        "votes": np.sqrt(at(votes)),
        "neighbour": at(closest),
        "best_neighbour": segment_max(near.data, np.diff(near.indptr))[owner],
        "expected_labels": np.log1p(votes.sum(axis=1))[owner],
        "expected_names": np.log1p(named.sum(axis=1))[owner],
        "length": np.log1p([len(document.full_text) for document in documents])[owner],
        **{name: np.append(0, values)[match] for name, values in of_match.items()},
    }
    return Candidates(
        owner, labels, {name: own.astype(np.float32) for name, own in evidence.items()}, matches
    )


def _votes(near: csr_array, targets: csr_array) -> tuple[csr_array, csr_array]:
    """Each label's weighted share of the neighbours, and the similarity of the nearest that has it; both
    (documents, labels)."""
    owner, weights = owners(np.diff(near.indptr)), near.data.astype(np.float64) ** _VOTE_POWER
    weights /= np.bincount(owner, weights)[owner]
    starts = targets.indptr[near.indices]
    counts = targets.indptr[near.indices + 1] - starts
    keys = np.repeat(owner, counts) * targets.shape[1] + targets.indices[ranges(starts, counts)]
    pairs, which = np.unique(keys, return_inverse=True)
    closest = np.zeros(len(pairs), np.float32)
    np.maximum.at(closest, which, np.repeat(near.data, counts))
    documents, labels = np.divmod(pairs, targets.shape[1])
    places = labels, bounds(np.bincount(documents, minlength=near.shape[0]))
    shape = near.shape[0], targets.shape[1]
    shares = np.bincount(which, np.repeat(weights, counts))
    return csr_array((shares, *places), shape=shape), csr_array((closest, *places), shape=shape)


def _likeliest(chances: csr_array, count: int) -> Ints:
    """Flat places in `chances` (documents, labels)."""
    best = largest(chances, count)
    return (owners(np.diff(best.indptr)) * best.shape[1] + best.indices)[best.data >= _LEAST_CHANCE]
