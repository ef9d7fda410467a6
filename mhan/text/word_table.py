"""Number the words of a long text in NumPy. Making a string of each word to look it up takes several
times as long."""

import os

import numpy as np
from numpy.typing import NDArray

from mhan.ragged import Ints, ranges

Keys = NDArray[np.uint64]

_IS_SPACE = np.zeros(2**16, bool)
_IS_SPACE[
    [unit for unit in (*range(0xA1), 0x1680, *range(0x2000, 0x2060), 0x3000) if chr(unit).isspace()]
] = True
_MIXERS = np.array([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9], np.uint64)
# Of a window of four UTF-16 units, the first 0 to 4.
_MASKS = np.array([2 ** (16 * units) - 1 for units in range(5)], np.uint64)


class Runs:
    """The runs without spaces of a text: their `starts` and `lengths` in UTF-16 units, (runs,)."""

    def __init__(self, text: str) -> None:
        self._data = f" {text}    ".encode("utf-16-le")
        self._units = np.frombuffer(self._data, "<u2")
        is_space = _IS_SPACE.take(self._units)
        edges = np.flatnonzero(is_space[1:] != is_space[:-1])
        self.starts, self.lengths = edges[::2] + 1, edges[1::2] - edges[::2]

    def keys(self, seed: np.uint64) -> Keys:
        """64-bit hashes, none of which is 0."""
        windows = np.ndarray(len(self._units) - 3, "<u8", self._data, strides=(2,))
        keys = _mix(seed ^ (windows[self.starts] & _MASKS.take(self.lengths, mode="clip")))
        longer, done = np.flatnonzero(self.lengths > 4), 4
        while len(longer):
            left = self.lengths[longer] - done
            keys[longer] = _mix(
                keys[longer] ^ (windows[self.starts[longer] + done] & _MASKS.take(left, mode="clip"))
            )
            longer, done = longer[left > 4], done + 4
        keys += self.lengths.astype(np.uint64)
        keys <<= 1
        keys |= 1
        return keys

    def words(self, chosen: Ints) -> list[str]:
        return (
            self._units[ranges(self.starts[chosen], self.lengths[chosen] + 1)]
            .tobytes()
            .decode("utf-16-le")
            .split()
        )


class WordTable:
    """A hash table with open addressing. Two words would be confused if their 63-bit hashes were equal."""

    def __init__(self) -> None:
        # Numbers follow first occurrence, so the seed changes no result; it keeps collisions from
        # being planned.
        self._seed = np.frombuffer(os.urandom(8), np.uint64)[0]
        self._keys, self._numbers = np.zeros(0, np.uint64), np.zeros(0, np.int32)
        self.size = 0

    def number(self, runs: Runs) -> tuple[Ints, list[str]]:
        """Each run's number, (runs,), and the words that are new, in the order of theirs."""
        keys = runs.keys(self._seed)
        self._make_room(self.size + len(keys))
        slots = self._place(keys)
        numbers = self._numbers[slots].astype(np.intp)
        new = np.flatnonzero(numbers < 0)
        first = new[np.sort(np.unique(slots[new], return_index=True)[1])]
        self._numbers[slots[first]] = self.size + np.arange(len(first))
        self.size += len(first)
        numbers[new] = self._numbers[slots[new]]
        return numbers, runs.words(first)

    def _place(self, keys: Keys) -> Ints:
        """The slot of each key; one that is not in the table is put there."""
        slots = (keys >> 65 - len(self._keys).bit_length()).view(np.int64)
        pending = np.flatnonzero(self._keys[slots] != keys)
        while len(pending):
            free = pending[self._keys[slots[pending]] == 0]
            self._keys[slots[free]] = keys[free]
            pending = pending[self._keys[slots[pending]] != keys[pending]]
            slots[pending] = (slots[pending] + 1) & (len(self._keys) - 1)
        return slots

    def _make_room(self, words: int) -> None:
        if 2 * words >= len(self._keys):
            used = np.flatnonzero(self._keys)
            keys, numbers, size = self._keys[used], self._numbers[used], 4 << words.bit_length()
            self._keys, self._numbers = np.zeros(size, np.uint64), np.full(size, -1, np.int32)
            self._numbers[self._place(keys)] = numbers


def _mix(keys: Keys) -> Keys:
    keys *= _MIXERS[0]
    keys ^= keys >> 32
    keys *= _MIXERS[1]
    return keys
