"""Find all pieces of a SentencePiece model in a text, through a double-array trie (Aoe 1989).

A node's child stands at the node's base plus the child's character, modulo the trie's size. No two nodes
have one base, so a slot that holds that character holds that child, and a step needs no branch.
"""

from itertools import compress
from typing import NamedTuple

import numpy as np

from mhan.embeddings.piece_records import PieceRecords
from mhan.kernels.checks import require
from mhan.kernels.compiled import checked_kernel, kernel, prefetch
from mhan.kernels.ragged import Floats, Ints, bounds
from mhan.system.arrays import Arrays, checksum, read_cached, write_cached
from mhan.text.characters import Codes, code_points

UNKNOWN = 0
# Pieces of up to this length are always tried, which is quicker than asking whether there is one.
SHORT = 4

# An unknown character scores this much below the worst piece.
_UNKNOWN_PENALTY = 10
_CHARACTER_BITS = 21
# A slot is two 64-bit numbers. The first holds a node's piece in its upper half, and its character in the
# lower. The second holds a bit for each child's character, modulo 32, which spares most steps that would
# fail, and the node's base.
_HALF, _LOWER = 32, 2**32 - 1
# The cache keeps tries of this many pieces or more. Raise _LAYOUT whenever a trie's bytes change.
_KEPT_PIECES, _LAYOUT = 100_000, 2


class Trie(NamedTuple):
    """slots (size, 2); scores (pieces,), with minus infinity for UNKNOWN."""

    slots: Ints
    scores: Floats
    unknown_score: np.float32
    longest: int


def trie_of(records: PieceRecords) -> Trie:
    if len(records) < _KEPT_PIECES:
        arrays = _build(records)
    else:
        name = f"{_LAYOUT}.{checksum(records.model)}.{checksum(records.edges.astype(np.int32).tobytes())}"
        if not (arrays := read_cached("tries", name) or {}):
            write_cached("tries", name, arrays := _build(records))
    return Trie(arrays["slots"], arrays["scores"], arrays["unknown_score"][0], arrays["longest"].item())


def _build(records: PieceRecords) -> Arrays:
    texts, scores, is_normal = records.read()
    ids, scores = np.flatnonzero(is_normal), scores * is_normal
    require(len(ids), "the tokenizer has no normal piece")
    unknown_score = scores.min(keepdims=True) - np.float32(_UNKNOWN_PENALTY)
    scores[UNKNOWN] = -np.inf

    parents, codes, last_nodes, longest = _nodes(code_points("\0".join([*compress(texts, is_normal), ""])))
    pieces = np.full(len(codes), UNKNOWN)
    pieces[last_nodes] = ids
    return {
        "slots": _slots(parents, codes, pieces),
        "scores": scores,
        "unknown_score": unknown_score,
        "longest": np.array([longest]),
    }


def _nodes(text: Codes) -> tuple[Ints, Ints, Ints, int]:
    """The trie of the pieces in `text`, which each end in NUL. The root is node 0.

    Gives the parent of every other node, each node's character, each piece's last node, and the length of
    the longest piece.
    """
    ends = np.flatnonzero(text == 0)
    lengths = np.diff(ends, prepend=-1) - 1
    reached, levels = np.zeros(len(ends), np.int64), [np.zeros(1, np.int64)]
    for depth in range(lengths.max()):
        longer = np.flatnonzero(lengths > depth)
        steps = reached[longer] << _CHARACTER_BITS | text[ends[longer] - lengths[longer] + depth]
        level, places = np.unique(steps, return_inverse=True)
        reached[longer] = sum(map(len, levels)) + places
        levels.append(level)
    parents, codes = np.divmod(np.concatenate(levels), 1 << _CHARACTER_BITS)
    return parents[1:], codes, reached, len(levels) - 1


def _slots(parents: Ints, codes: Ints, pieces: Ints) -> Ints:
    counts = np.bincount(parents, minlength=len(codes))
    # The root and the other large families go first, while there is most room.
    order = np.append(0, np.argsort(-counts[1:], kind="stable") + 1)[: np.count_nonzero(counts)]
    # The last slot's number is no node's character, and stands for all that are higher.
    size, bases = max(2 * len(codes), int(codes.max()) + 2), np.zeros_like(codes)
    while not _place(bases, order, bounds(counts) + 1, codes, size):
        size *= 2
    children = np.zeros_like(codes)
    np.bitwise_or.at(children, parents, 1 << codes[1:] % _HALF)
    slots, nodes = np.zeros((size, 2), np.int64), [pieces << _HALF | codes, children << _HALF | bases]
    slots[(bases[parents] + codes[1:]) % size] = np.column_stack(nodes)[1:]
    return slots


@checked_kernel
def _place(bases: Ints, order: Ints, families: Ints, codes: Ints, size: int) -> bool:
    """Give the nodes in `order` their bases, the root 0, and say whether all found room. A node's children
    are the nodes from `families[node]` to `families[node + 1]`."""
    is_filled, is_base, slot = np.zeros(size, np.bool_), np.zeros(size, np.bool_), codes[1]
    for node in order:
        first, end = families[node], families[node + 1]
        for _ in range(size):
            base, slot, child = (slot - codes[first]) % size, slot + 1, first
            while child < end and not is_filled[(base + codes[child]) % size]:
                child += 1
            if child == end and not is_base[base]:
                break
        else:
            return False
        bases[node], is_base[base] = base, True
        for child in range(first, end):
            is_filled[(base + codes[child]) % size] = True
    return True


@kernel
def matches(text: Codes, trie: Trie) -> tuple[Ints, Floats, Ints]:
    """Find every piece in `text`. Gives two tables (length, end), of the piece and of its score, which is
    minus infinity where there is none; and for each end the length of its longest piece, if over SHORT.

    `text` ends in NUL. All searches take a step in turn, so that none waits for memory.
    """
    slots, scores, unknown_score, longest = trie
    shape, size = (max(longest, SHORT) + 1, len(text) + 1), len(slots)
    pieces, gains = np.empty(shape, np.int32), np.empty(shape, np.float32)
    reach, padded = np.zeros(shape[1], np.int32), np.zeros(shape[1], np.uint32)
    ends, places, live = np.empty(len(text), np.uint32), np.empty(len(text), np.uint32), np.uint64(len(text))
    goes_on = np.empty(len(text), np.uint8)
    for place in range(len(text)):
        padded[place] = places[place] = min(text[place], size - 1)
        ends[place] = place + 1
        prefetch(slots, 2 * places[place])
    for length in range(1, shape[0]):
        if not live and length > SHORT:
            break
        found, found_gains = pieces[length], gains[length]
        found_gains.fill(-np.inf)
        for search in range(live):
            place, end = places[search], ends[search]
            label, family, following = slots[place, 0], slots[place, 1], padded[end]
            is_there = np.int64(label & _LOWER == padded[np.uint32(end - 1)])
            found[end] = piece = np.uint32((label >> _HALF) * is_there)
            prefetch(scores, piece)
            onward = (family & _LOWER) + following
            places[search] = onward - size * (onward >= size)
            goes_on[search] = family >> _HALF + following % _HALF & is_there
        for end in ends[:live]:
            found_gains[end] = scores[np.uint32(found[end])]
        for end in ends[: live if length > SHORT else np.uint64(0)]:
            reach[end] = max(reach[end], length * (found[end] != UNKNOWN))
        searches, live = live, np.uint64(0)
        for search in range(searches):
            place, is_kept = places[search], goes_on[search]
            prefetch(slots, 2 * place * is_kept)
            places[live], ends[live] = place, ends[search] + 1
            live += is_kept
    # A character by itself is a piece, if only the unknown one.
    for end in range(1, shape[1]):
        gains[1, end] = max(gains[1, end], unknown_score)
    return pieces, gains, reach
