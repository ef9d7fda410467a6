"""Cut words into the pieces of a SentencePiece unigram model, exactly as its library does.

The library takes half a second to load 250,000 pieces, and three times as long for each word.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from mhan.embeddings.piece_records import PieceRecords
from mhan.embeddings.piece_trie import SHORT, UNKNOWN, Trie, matches, trie_of
from mhan.kernels.checks import check_indices, require
from mhan.kernels.compiled import checked_kernel, inlined, kernel
from mhan.kernels.ragged import Floats, Ints
from mhan.system.arrays import Bytes
from mhan.text.characters import Codes, text_of
from mhan.text.word_list import Respelling, Words

_SPACE, _WORD_START = ord(" "), ord("▁")
_NORMALISER_FIELD, _RULES_FIELD = 3, 2
_LONGEST_REPLACEMENT = 255
# Words are cut about this many characters at a time, so that the tables fit the processor's cache.
_CHARACTERS_AT_ONCE = 1000
_BETWEEN_WORDS = -1


class Unigram:
    """Normalises words by the model's rules, and finds the likeliest way to cut each."""

    def __init__(self, records: PieceRecords) -> None:
        rules, replacements = _read_rules(records.settings)
        longest = int(np.diff(np.flatnonzero(replacements == 0), prepend=-1).max())
        require(longest <= _LONGEST_REPLACEMENT, "a rule of the tokenizer puts in too long a text")
        self._trie = trie_of(records)
        # A method would form a cycle, which keeps the trie of a dropped model in memory.
        self._normal = Respelling(partial(_normalised, rules, replacements, 2 + longest))

    def encode(self, words: Sequence[str]) -> tuple[Ints, Ints]:
        """The ids of all words' pieces, (tokens,), and how many each word has, (words,)."""
        normal = self._normal(Words.of(words))
        return _best_cuts(normal.codes, normal.edges, self._trie)


def _normalised(rules: Ints, replacements: Bytes, growth: int, words: Words) -> Words:
    text = np.frombuffer(text_of(words.codes).encode(), np.uint8)
    return Words(*_normalise(text, len(words), rules, replacements, growth))


def _read_rules(settings: bytes) -> tuple[Ints, Bytes]:
    """The trie of the normalisation rules, and the texts that they put in, each ended by NUL."""
    try:
        rules = _field(_field(settings, _NORMALISER_FIELD), _RULES_FIELD)
    except IndexError:
        raise ValueError("the tokenizer has no normalisation rules") from None
    end = 4 + int.from_bytes(rules[:4], "little")
    trie = np.frombuffer(rules[4:end] or bytes(4), "<u4")
    # Decoding raises a ValueError unless they are UTF-8.
    replacements = np.frombuffer(rules[end:].decode().encode() + b"\0", np.uint8)
    # The bits are as `_longest_rule` reads them.
    nodes = np.flatnonzero(trie & 0x80000100 == 0x100)
    leaves = nodes ^ trie[nodes].astype(np.int64) >> 10 << ((trie[nodes] & 0x200) >> 6)
    check_indices(leaves, "the tokenizer's rules", len(trie))
    check_indices(starts := trie[leaves] & 0x7FFFFFFF, "the tokenizer's rules", len(replacements))
    require((replacements[starts] & 0xC0 != 0x80).all(), "a rule of the tokenizer starts inside a character")
    return trie, replacements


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
        # A rule that ends inside a character is damaged.
        if unit & 0x100 and node < len(rules) and text[place] & 0xC0 != 0x80:
            end, replacement = place, rules[node] & 0x7FFFFFFF
    return end, replacement


@checked_kernel
def _normalise(text: Bytes, words: int, rules: Ints, replacements: Bytes, growth: int) -> tuple[Ints, Ints]:
    """Apply the rules to words in UTF-8 that each end in NUL. Gives the `codes` and `edges` of Words."""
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
def _best_path(text: Codes, pieces: Ints, gains: Floats, reach: Ints) -> Ints:
    """Viterbi's algorithm: the pieces from last to first, with _BETWEEN_WORDS for each NUL."""
    # For each place, the score of the best way there, and the length of its last piece.
    best, lengths = np.zeros(len(text) + 1, np.float32), np.empty(len(text) + 1, np.uint32)
    # The last SHORT scores stay in registers, since each step would otherwise wait for memory.
    recent = best[0], best[0], best[0], best[0]
    for end in range(1, len(text) + 1):
        highest, chosen = -np.float32(np.inf), 1
        for length in range(reach[end], SHORT, -1):
            score = best[np.uint64(end - length)] + gains[np.uint64(length), end]
            chosen, highest = chosen + (length - chosen) * (score > highest), max(highest, score)
        for length in range(SHORT, 0, -1):
            score = recent[length - 1] + gains[length, end]
            chosen, highest = chosen + (length - chosen) * (score > highest), max(highest, score)
        if not text[end - 1]:
            highest, pieces[1, end] = np.float32(0), _BETWEEN_WORDS
        best[end], lengths[end], recent = highest, chosen, (highest, *recent[:-1])
    path, size, place = np.empty(len(text), np.int64), 0, np.uint64(len(text))
    while place:
        path[size], place = pieces[lengths[place], place], place - lengths[place]
        size += 1
    return path[:size]


@kernel
def _best_cuts(codes: Codes, edges: Ints, trie: Trie) -> tuple[Ints, Ints]:
    """Cut each normalised word into its likeliest pieces. Unknown characters in a row become one token."""
    ids, counts = np.empty(len(codes) + 1, np.int64), np.empty(len(edges), np.int64)
    word = size = 0
    while word < len(edges) - 1:
        end = word + 1
        while end < len(edges) - 1 and edges[end] - edges[word] < _CHARACTERS_AT_ONCE:
            end += 1
        text, length = np.empty(2 * (edges[end] - edges[word]), np.uint32), 0
        for other in range(word, end):
            text[length] = _WORD_START
            length += edges[other + 1] - edges[other] > 1
            for place in range(edges[other], edges[other + 1]):
                text[np.uint64(length)] = max(codes[np.uint64(place)], place < edges[other + 1] - 1)
                length += 1
        path = _best_path(text[:length], *matches(text[:length], trie))
        previous, first = _BETWEEN_WORDS, size
        for step in range(len(path) - 1, -1, -1):
            ids[np.uint64(size)] = piece = path[np.uint64(step)]
            size += (piece > UNKNOWN) | ((piece == UNKNOWN) & (previous != UNKNOWN))
            counts[np.uint64(word)] = size - first
            first += (size - first) * (piece == _BETWEEN_WORDS)
            word, previous = word + (piece == _BETWEEN_WORDS), piece
    return ids[:size], counts[:-1]
