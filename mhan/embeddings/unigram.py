"""Cut words into the pieces of a SentencePiece unigram model, exactly as its library does.

The library takes half a second to load 250,000 pieces, and three times as long for each word.
Its file is a protocol buffer: a record for each piece, then the settings.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mhan.arrays import Arrays, checksum, read_cached, write_cached
from mhan.compiled import checked_kernel, inlined, kernel, prefetch
from mhan.ragged import Floats, Ints, as_ints
from mhan.text.characters import Codes, text_of
from mhan.text.word_list import Respelling, Words

UNKNOWN = 0
Bytes = NDArray[np.uint8]

_SPACE, _WORD_START = ord(" "), ord("▁")
# An unknown character scores this much below the worst piece.
_UNKNOWN_PENALTY = 10
_NORMALISER_FIELD, _RULES_FIELD = 3, 2
# A piece's record: two tags and two lengths, the piece, then a tag and its score, and its type unless normal.
_HEAD_BYTES, _SCORE_BYTES, _NORMAL = 4, 5, 1
# After the bytes of a model, so that no damaged record is read past their end.
_MARGIN = bytes(300)
# The pieces form a trie, whose nodes are the slots of a hash table. A key is a parent's slot and a character.
# `children` has a bit for each child's character, modulo 32, which spares most searches that would fail.
_NODE = np.dtype([("key", np.int64), ("piece", np.int32), ("children", np.uint32)])
_CHARACTER_BITS, _ROOT, _MIXER = 21, 0, 0x2545F4914F6CDD1D
# The cache keeps tries of so many pieces. Raise the layout's number whenever a trie's bytes change.
_KEPT_PIECES, _TRIE_LAYOUT = 100_000, 1
# The root's children in the basic plane are at their own code. A key has this bit if another had to pass it.
_DIRECT, _PASSED = 1 << 16, 1 << 62
# Words are cut about so many characters at a time, whose tables fit the processor's cache.
_CHARACTERS_AT_ONCE = 1000
# Pieces of up to this length are always tried, which is quicker than asking whether there is one.
_SHORT = 4
_BETWEEN_WORDS = -1
# Added to a score, by whether it counts.
_UNLESS = np.array([-np.inf, 0], np.float32)


class Unigram:
    """`edges` (pieces + 1,) are where the records of `model` start."""

    def __init__(self, model: Bytes, edges: Ints) -> None:
        rules = _field(_field(model[edges[-1] :].tobytes(), _NORMALISER_FIELD), _RULES_FIELD)
        # The size of their trie, the trie, and what each rule puts in, ended by NUL.
        end = 4 + int.from_bytes(rules[:4], "little")
        self._rules = np.frombuffer(rules[4:end] or bytes(4), "<u4")
        self._replacements = np.frombuffer(rules[end:] + _MARGIN, np.uint8)
        self._growth = 2 + int(np.diff(np.flatnonzero(self._replacements == 0), prepend=-1).max())
        arrays = _kept_trie(model, edges)
        self._trie, self._scores = arrays["nodes"].view(_NODE), arrays["scores"]
        self._longest = int(np.diff(edges).max())
        self._normal = Respelling(self._normalise)

    def encode(self, words: Sequence[str]) -> tuple[Ints, Ints]:
        """ids (tokens,), and how many each word has (words,)."""
        normal = self._normal(Words.of(words))
        return _best_cuts(normal.codes, normal.edges, self._trie, self._scores, self._longest)

    def _normalise(self, words: Words) -> Words:
        text = np.frombuffer(text_of(words.codes).encode(), np.uint8)
        return Words(*_normalise(text, len(words), self._rules, self._replacements, self._growth))


def _kept_trie(model: Bytes, edges: Ints) -> Arrays:
    """A large one is ten times as quick to read as to build, so the cache keeps it."""
    if len(edges) < _KEPT_PIECES:
        return _trie(model, edges)
    name = f"{_TRIE_LAYOUT}.{checksum(model)}.{checksum(edges.tobytes())}"
    if (arrays := read_cached("tries", name)) is None:
        write_cached("tries", name, arrays := _trie(model, edges))
    return arrays


def _trie(model: Bytes, edges: Ints) -> Arrays:
    model = np.frombuffer(model.tobytes() + _MARGIN, np.uint8)
    trie, scores = np.zeros(_DIRECT + 4 * len(edges), _NODE), np.zeros(len(edges), np.float32)
    while not _fill_trie(trie, scores.view(np.uint32), model, as_ints(edges)):
        trie = np.zeros(2 * len(trie), _NODE)
    scores[UNKNOWN] = scores.min() - np.float32(_UNKNOWN_PENALTY)
    return {"nodes": trie.view(np.int64), "scores": scores}


def _field(message: bytes, number: int) -> bytes:
    """The bytes of one field of a protocol buffer, whose fields before it are numbers or bytes."""
    place = 0

    def varint() -> int:
        nonlocal place
        start = place
        while message[place] & 0x80:
            place += 1
        place += 1
        return sum((byte & 0x7F) << 7 * at for at, byte in enumerate(message[start:place]))

    while True:
        tag, value = varint(), varint()
        if tag >> 3 == number:
            return message[place : place + value]
        place += value * (tag & 7 == 2)


@inlined
def _decode(data: Bytes, place: int) -> tuple[int, int]:
    """The character at `place` of UTF-8, and where the next starts."""
    code: Any = np.int64(data[place])
    if code < 0x80:
        return code, place + 1
    size = 2 + (code >= 0xE0) + (code >= 0xF0)
    code &= 0x7F >> size
    for later in range(place + 1, place + size):
        code = code << 6 | data[later] & 0x3F
    return code, place + size


@inlined
def _home(trie: Any, key: int) -> int:
    hashed = _DIRECT + ((key * _MIXER >> 32 & 0xFFFFFFFF) * (len(trie) - _DIRECT) >> 32)
    return key if key < _DIRECT else hashed


@inlined
def _next(trie: Any, slot: int) -> int:
    return slot + 1 if slot + 1 < len(trie) else _DIRECT


@checked_kernel
def _fill_trie(trie: Any, score_bits: Ints, model: Bytes, edges: Ints) -> bool:
    """Whether all pieces found room."""
    room = (len(trie) - _DIRECT) * 3 // 4
    for piece in range(len(edges) - 1):
        place = edges[piece] + _HEAD_BYTES
        end = place + model[place - 1]
        if end + _SCORE_BYTES < edges[piece + 1] and model[edges[piece + 1] - 1] != _NORMAL:
            continue
        node = _ROOT
        while place < end:
            code, place = _decode(model, place)
            key = node << _CHARACTER_BITS | code
            if node != _ROOT:
                trie[node].children |= 1 << (code & 31)
            node = _home(trie, key)
            while trie[node].key and trie[node].key & ~_PASSED != key:
                trie[node].key |= _PASSED
                node = _next(trie, node)
            room -= trie[node].key == 0
            trie[node].key |= key
            if room < 0:
                return False
        score_bits[piece] = model[end + 1] | model[end + 2] << 8 | model[end + 3] << 16 | model[end + 4] << 24
        trie[node].piece = piece
    return True


@inlined
def _longest_rule(text: Bytes, place: int, rules: Ints) -> tuple[int, int]:
    """The end of the longest rule that applies at `place`, and the start of its replacement or -1.

    `rules` is a double-array trie in the layout of darts-clone.
    """
    end, replacement, unit = place, -1, np.int64(rules[0])
    node = unit >> 10 << ((unit & 0x200) >> 6)
    while text[place]:
        node ^= text[place]
        unit = np.int64(rules[node]) if node < len(rules) else np.int64(0)
        if unit & 0x800000FF != text[place]:
            break
        node ^= unit >> 10 << ((unit & 0x200) >> 6)
        place += 1
        if unit & 0x100 and node < len(rules):
            end, replacement = place, rules[node] & 0x7FFFFFFF
    return end, replacement


@checked_kernel
def _normalise(text: Bytes, words: int, rules: Ints, replacements: Bytes, growth: int) -> tuple[Ints, Ints]:
    """Words that each end in NUL -> the parts of those Words under the model's rules."""
    codes, edges = np.empty(growth * len(text), np.uint32), np.zeros(words + 1, np.int64)
    place = size = 0
    for word in range(words):
        first, after_space = size, True
        while text[place]:
            end, replacement = _longest_rule(text, place, rules)
            is_kept = replacement < 0
            while is_kept or (replacement >= 0 and replacements[replacement]):
                if is_kept:
                    (code, end), is_kept = _decode(text, place), False
                else:
                    code, replacement = _decode(replacements, replacement)
                if code != _SPACE or not after_space:
                    codes[size] = _WORD_START if code == _SPACE else code
                    size, after_space = size + 1, code == _SPACE
            place = end
        while size > first and codes[size - 1] == _WORD_START:
            size -= 1
        codes[size], edges[word + 1] = 0, size + 1
        size, place = size + 1, place + 1
    return codes[:size], edges


@kernel
def _matches(text: Codes, trie: Any, scores: Floats, longest: int) -> tuple[Ints, Floats, Ints]:
    """By length and end, each piece in `text` and its score, or minus infinity; and the longest at each end.

    All searches take a step in turn, so that none waits for memory or for a branch.
    """
    shape = max(longest, _SHORT) + 1, len(text) + 1
    pieces, gains, reach = (
        np.empty(shape, np.int32),
        np.empty(shape, np.float32),
        np.zeros(shape[1], np.int32),
    )
    ends, keys = np.arange(1, shape[1]).astype(np.uint32), text.astype(np.int64)
    onward, live = np.empty(len(text), np.int64), len(text)
    for length in range(1, shape[0]):
        if not live and length > _SHORT:
            break
        own_pieces, own_gains = pieces[length], gains[length]
        own_gains.fill(-np.inf)
        for search in range(live):
            key, end = keys[search], ends[search]
            slot = _home(trie, key)
            while trie[np.uint64(slot)].key ^ key > _PASSED:
                slot = _next(trie, slot)
            node, following = trie[np.uint64(slot)], text[np.uint64(min(end, len(text) - 1))]
            is_there = np.int64(node.key & ~_PASSED == key)
            own_pieces[end] = node.piece * is_there
            goes_on = np.int64(node.children >> (following & 31)) & is_there & (following != 0)
            onward[search] = (slot << _CHARACTER_BITS | following) * goes_on
        searches, live = live, 0
        for search in range(searches):
            end, key = ends[search], onward[search]
            # A character by itself is a piece, if only the unknown one.
            is_piece = (own_pieces[end] != UNKNOWN) | (length == 1)
            own_gains[end] = scores[np.uint32(own_pieces[end])] + _UNLESS[np.uint64(is_piece)]
            reach[end] = max(reach[end], length * is_piece)
            prefetch(trie, _home(trie, key))
            keys[np.uint64(live)], ends[np.uint64(live)] = key, end + 1
            live += key != 0
    return pieces, gains, reach


@kernel
def _best_path(text: Codes, pieces: Ints, gains: Floats, reach: Ints) -> Ints:
    """Viterbi's algorithm: the pieces from last to first, with _BETWEEN_WORDS for each NUL."""
    # For each place, the score of the best way there, after a margin, and the length of its last piece.
    best, lengths = np.zeros(_SHORT + len(text) + 1, np.float32), np.empty(len(text) + 1, np.uint32)
    for end in range(1, len(text) + 1):
        highest, chosen = -np.float32(np.inf), 1
        for length in range(reach[end], _SHORT, -1):
            score = best[np.uint64(_SHORT + end - length)] + gains[np.uint64(length), end]
            chosen, highest = chosen + (length - chosen) * (score > highest), max(highest, score)
        for length in range(_SHORT, 0, -1):
            score = best[np.uint64(_SHORT + end - length)] + gains[length, end]
            chosen, highest = chosen + (length - chosen) * (score > highest), max(highest, score)
        best[_SHORT + end], lengths[end] = highest, chosen
        if not text[end - 1]:
            best[_SHORT + end], pieces[1, end] = 0, _BETWEEN_WORDS
    path, size, place = np.empty(len(text), np.int64), 0, np.uint64(len(text))
    while place:
        path[size], place = pieces[lengths[place], place], place - lengths[place]
        size += 1
    return path[:size]


@kernel
def _best_cuts(codes: Codes, edges: Ints, trie: Any, scores: Floats, longest: int) -> tuple[Ints, Ints]:
    """Unknown characters in a row become one token."""
    ids, counts = np.empty(len(codes) + 1, np.int64), np.empty(len(edges), np.int64)
    word = size = 0
    while word < len(edges) - 1:
        end = word + 1
        while end < len(edges) - 1 and edges[end] - edges[word] < _CHARACTERS_AT_ONCE:
            end += 1
        text, length = np.empty(2 * (edges[end] - edges[word]), np.uint32), 0
        for own in range(word, end):
            text[length] = _WORD_START
            length += edges[own + 1] - edges[own] > 1
            for place in range(edges[own], edges[own + 1]):
                text[np.uint64(length)] = max(codes[np.uint64(place)], place < edges[own + 1] - 1)
                length += 1
        path = _best_path(text[:length], *_matches(text[:length], trie, scores, longest))
        previous, first = _BETWEEN_WORDS, size
        for step in range(len(path) - 1, -1, -1):
            ids[size] = piece = path[step]
            size += (piece > UNKNOWN) | ((piece == UNKNOWN) & (previous != UNKNOWN))
            counts[word] = size - first
            first += (size - first) * (piece == _BETWEEN_WORDS)
            word, previous = word + (piece == _BETWEEN_WORDS), piece
    return ids[:size], counts[:-1]
