"""Number the words of a long text. Making a string of each word to look it up takes several times as long."""

import os
from typing import Any

import numpy as np

from mhan.kernels.compiled import inlined, kernel, prefetch
from mhan.kernels.ragged import Ints, copy_list
from mhan.text.characters import Codes, read_only
from mhan.text.word_list import Words
from mhan.text.words import LINE_END, MAX_WORD

_AHEAD = 16
# So many characters are always hashed, which spares a loop whose end the processor would mispredict.
_HEAD = 12
# The table starts with this many slots, and grows by a factor when this share of them is taken.
_FIRST_SLOTS, _GROWTH, _FULLEST = 1024, 4, 0.5
# The key of an empty span.
_NO_KEY = 1


class WordTable:
    """A hash table with open addressing. Two words would be confused if their 63-bit hashes were equal."""

    def __init__(self) -> None:
        # Random multipliers keep anyone from crafting collisions. They change no result, since words are
        # numbered in the order in which they first occur.
        self._multipliers = np.frombuffer(os.urandom(8 * MAX_WORD), np.int64)
        # Each slot holds a word's key and its number. A key of 0 marks a free slot.
        self._slots = np.zeros((_FIRST_SLOTS, 2), np.int64)
        self.size = 0

    @property
    def nbytes(self) -> int:
        return self._slots.nbytes

    def number(self, codes: Codes, starts: Ints, ends: Ints) -> tuple[Ints, Words]:
        """The number of each span of `codes`, (spans,), and the new words in order of number.

        An empty span gets LINE_END. No span may be longer than MAX_WORD.
        """
        keys = _hash_spans(read_only(codes), starts, ends, self._multipliers)
        firsts, before, done = np.empty(len(keys), np.int64), self.size, 0
        while True:
            done, self.size = _look_up(self._slots, self.size, keys, done, firsts[self.size - before :])
            if done == len(keys):
                return keys, Words(*_spell(read_only(codes), starts, ends, firsts[: self.size - before]))
            old, self._slots = self._slots, np.zeros((_GROWTH * len(self._slots), 2), np.int64)
            _move(old, self._slots)


@kernel
def _hash_spans(codes: Codes, starts: Ints, ends: Ints, multipliers: Ints) -> Ints:
    keys, of_heads = np.empty(len(starts), np.int64), np.zeros((_HEAD + 1, _HEAD), np.int64)
    for length in range(_HEAD + 1):
        for at in range(length):
            of_heads[length, at] = multipliers[at]
    for span in range(len(starts)):
        start, length, key, done = starts[span], min(ends[span] - starts[span], MAX_WORD), 0, 0
        if start + _HEAD <= len(codes):
            row, done = np.uint64(min(length, _HEAD)), _HEAD
            for at in range(_HEAD):
                key += codes[np.uint64(start + at)] * of_heads[row, at]
        for at in range(done, length):
            key += codes[np.uint64(start + at)] * multipliers[np.uint64(at)]
        keys[span] = key | 1
    return keys


@inlined
def _home(slots: Any, key: int) -> int:
    return key >> 32 & len(slots) - 1


@inlined
def _slot(slots: Any, key: int) -> Any:
    """Where `key` is, or else the free slot for it."""
    slot = _home(slots, key)
    while slots[np.uint64(slot), 0] != key and slots[np.uint64(slot), 0] != 0:
        slot = slot + 1 & len(slots) - 1
    return np.uint64(slot)


@kernel
def _look_up(slots: Any, size: int, keys: Ints, first: int, firsts: Ints) -> tuple[int, int]:
    """Replace each key from `first` on by its word's number, until the table is full.

    The places of new words are written to `firsts`. Returns the place reached, and the table's size.
    """
    before = size
    for span in range(np.uint64(first), np.uint64(len(keys))):
        prefetch(slots, 2 * _home(slots, keys[min(span + np.uint64(_AHEAD), np.uint64(len(keys) - 1))]))
        key = keys[span]
        slot = _slot(slots, key)
        if slots[slot, 0] == 0 and key != _NO_KEY:
            if size >= _FULLEST * len(slots):
                return int(np.int64(span)), size
            slots[slot, 0], slots[slot, 1], firsts[size - before] = key, size, span
            size += 1
        keys[span] = LINE_END if key == _NO_KEY else slots[slot, 1]
    return len(keys), size


@kernel
def _spell(codes: Codes, starts: Ints, ends: Ints, spans: Ints) -> tuple[Codes, Ints]:
    """The `codes` and `edges` of a `Words` that holds these spans."""
    edges = np.zeros(len(spans) + 1, np.int64)
    for word, span in enumerate(spans):
        edges[word + 1] = edges[word] + ends[span] - starts[span] + 1
    spelt = np.empty(edges[-1], np.uint32)
    for word, span in enumerate(spans):
        copy_list(codes, starts[span], ends[span] - starts[span], spelt, edges[word])
        spelt[edges[word + 1] - 1] = 0
    return spelt, edges


@kernel
def _move(old: Any, slots: Any) -> None:
    for row in range(len(old)):
        key, number = old[row, 0], old[row, 1]
        if key != 0:
            slot = _slot(slots, key)
            slots[slot, 0], slots[slot, 1] = key, number
