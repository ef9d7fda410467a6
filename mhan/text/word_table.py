"""Number the words of a long text. Making a string of each word to look it up takes several times as long."""

import os

import numpy as np

from mhan.kernels.compiled import inlined, kernel, prefetch
from mhan.kernels.lanes import load, total
from mhan.kernels.ragged import Ints, copy_list
from mhan.text.characters import Codes, read_only
from mhan.text.word_list import Words
from mhan.text.words import MAX_WORD

# So many characters are always hashed, which spares a loop whose end the processor would mispredict.
_HEAD = 16
# The table starts with this many slots, and grows by a factor when this share of them is taken.
_FIRST_SLOTS, _GROWTH, _FULLEST = 4096, 4, 0.5
# The key of an empty span.
_NO_KEY = 1
# So many spans are looked up together.
_AT_ONCE = 256


class WordTable:
    """A hash table with open addressing. Two words would be confused if their 63-bit hashes were equal."""

    def __init__(self) -> None:
        # Random multipliers keep anyone from crafting collisions. They change no result, since words are
        # numbered in the order in which they first occur.
        self._multipliers = np.frombuffer(os.urandom(8 * MAX_WORD), np.int64)
        # A slot holds a place in `_keys`, which is a word's number plus 1, or 0 if the slot is free.
        self._slots, self._keys = np.zeros(_FIRST_SLOTS, np.uint32), np.full(_FIRST_SLOTS, _NO_KEY, np.int64)
        self.size = 0

    @property
    def nbytes(self) -> int:
        return self._slots.nbytes + self._keys[: self.size].nbytes

    def number(self, codes: Codes, starts: Ints, ends: Ints) -> tuple[Ints, Words]:
        """The number of each span of `codes`, (spans,), and the new words in order of number.

        An empty span gets -1, which is LINE_END. No span may be longer than MAX_WORD.
        """
        keys = _hash_spans(read_only(codes), starts, ends, self._multipliers)
        firsts, before, done = np.empty(len(keys), np.int64), self.size, 0
        while True:
            table = self._slots, self._keys, self.size
            done, self.size = _look_up(*table, keys, done, firsts[self.size - before :])
            if done == len(keys):
                return keys, Words(*_spell(read_only(codes), starts, ends, firsts[: self.size - before]))
            self._grow()

    def _grow(self) -> None:
        known, self._slots = self._keys[: 1 + self.size], np.zeros(_GROWTH * len(self._slots), np.uint32)
        self._keys = np.empty(1 + int(_FULLEST * len(self._slots)), np.int64)
        self._keys[: len(known)] = known
        _fill(self._slots, known)


@kernel
def _hash_spans(codes: Codes, starts: Ints, ends: Ints, multipliers: Ints) -> Ints:
    keys, of_heads = np.empty(len(starts), np.int64), np.zeros((_HEAD + 1, _HEAD), np.int64)
    for length in range(_HEAD + 1):
        for at in range(length):
            of_heads[length, at] = multipliers[at]
    for span in range(len(starts)):
        start, length, key, done = starts[span], min(ends[span] - starts[span], MAX_WORD), 0, 0
        if start + _HEAD <= len(codes):
            row, done = min(length, _HEAD) * _HEAD, _HEAD
            key = total(load(of_heads, row, _HEAD) * load(codes, start, _HEAD))
        for at in range(done, length):
            key += codes[np.uint64(start + at)] * multipliers[np.uint64(at)]
        keys[span] = key | 1
    return keys


@inlined
def _home(slots: Ints, key: int) -> np.uint64:
    return np.uint64(key >> 32 & len(slots) - 1)


@inlined
def _slot(slots: Ints, known: Ints, key: int) -> np.uint64:
    """Where `key` is, or else the free slot for it."""
    slot = _home(slots, key)
    while slots[slot] and known[slots[slot]] != key:
        slot = slot + np.uint64(1) & np.uint64(len(slots) - 1)
    return slot


@kernel
def _look_up(slots: Ints, known: Ints, size: int, keys: Ints, first: int, firsts: Ints) -> tuple[int, int]:
    """Replace each key from `first` on by its word's number, until the table is full.

    The places of new words are written to `firsts`. Returns the place reached, and the table's size.
    """
    before, entries, missed = size, np.empty(_AT_ONCE, np.uint32), np.empty(_AT_ONCE, np.uint32)
    for start in range(first, len(keys), _AT_ONCE):
        if size + _AT_ONCE > _FULLEST * len(slots):
            return start, size
        # Most words are in their home slot. Loops without branches let many reads of memory overlap.
        block, misses = keys[start : start + _AT_ONCE], np.uint64(0)
        for span in range(len(block)):
            prefetch(slots, _home(slots, keys[np.uint64(min(start + span + _AT_ONCE, len(keys) - 1))]))
            entries[span] = slots[_home(slots, block[span])]
            prefetch(known, entries[span])
        for span in range(len(block)):
            missed[misses], misses = span, misses + np.uint64(known[entries[span]] != block[span])
        for miss in missed[:misses]:
            slot = _slot(slots, known, block[miss])
            if not slots[slot] and block[miss] != _NO_KEY:
                firsts[size - before], size = start + miss, size + 1
                slots[slot], known[size] = size, block[miss]
            entries[miss] = slots[slot]
        for span in range(len(block)):
            block[span] = np.int64(entries[span]) - 1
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
def _fill(slots: Ints, known: Ints) -> None:
    """The earliest words are the commonest, and get their home slots."""
    for entry in range(1, len(known)):
        prefetch(slots, _home(slots, known[min(entry + _AT_ONCE, len(known) - 1)]))
        slot = _home(slots, known[entry])
        while slots[slot]:
            slot = slot + np.uint64(1) & np.uint64(len(slots) - 1)
        slots[slot] = entry
