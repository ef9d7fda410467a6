"""Many words in one array, which kernels read without a Python string being made of each."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, overload

import numpy as np

from mhan.kernels.ragged import Ints, bounds, distinct, take_lists
from mhan.text.characters import CharacterTable, Codes, code_points, read_only, stands_alone, text_of

_NEEDS_ITS_WORD = np.uint32(2**32 - 1)
_ALONE, _JOINING = 1, 2
_CONTEXT_NEEDED = CharacterTable.of(lambda character: _ALONE if stands_alone(character) else _JOINING)


class Words(Sequence[str]):
    """In `codes` each word is followed by NUL. `edges` (words + 1,) are where they start, from 0."""

    def __init__(self, codes: Codes, edges: Ints) -> None:
        self.codes, self.edges = read_only(codes), edges

    @staticmethod
    def of(words: Iterable[str]) -> "Words":
        if isinstance(words, Words):
            return words
        listed = list(words)
        sizes = np.fromiter(map(len, listed), np.int64, len(listed)) + 1
        return Words(code_points("\0".join([*listed, ""])), bounds(sizes))

    @property
    def lengths(self) -> Ints:
        return np.diff(self.edges) - 1

    def __len__(self) -> int:
        return len(self.edges) - 1

    def __iter__(self) -> Iterator[str]:
        return iter(text_of(self.codes).split("\0")[:-1])

    @overload
    def __getitem__(self, place: int) -> str: ...
    @overload
    def __getitem__(self, place: slice) -> "Words": ...
    def __getitem__(self, place: Any) -> Any:
        if isinstance(chosen := range(len(self))[place], int):
            return text_of(self.codes[self.edges[chosen] : self.edges[chosen + 1] - 1])
        if chosen.step != 1 or not chosen:
            return self.take(np.array(chosen, np.int64))
        edges = self.edges[chosen.start : chosen.stop + 1]
        return Words(self.codes[edges[0] : edges[-1]], edges - edges[0])

    def __add__(self, other: "Words") -> "Words":
        edges = np.append(self.edges, other.edges[1:] + len(self.codes))
        return Words(np.append(self.codes, other.codes), edges)

    def take(self, places: Ints) -> "Words":
        codes, sizes = take_lists(self.codes, self.edges, places)
        return Words(codes, bounds(sizes))

    def holding(self, places: Ints) -> Ints:
        """The words that have a character at one of these `places` of `codes`."""
        return distinct(np.searchsorted(self.edges, places, "right") - 1)


class Respelling:
    """Changes the case or Unicode form of many words at once.

    Most characters always become the same single character, and are looked up in a table. `respell` is
    called only on the words that hold any other character.
    """

    def __init__(self, respell: Callable[[Words], Iterable[str]]) -> None:
        self._respell = respell
        self._table = CharacterTable(self._describe)

    def __call__(self, words: Words) -> Words:
        respelt = Words(self._table(words.codes), words.edges)
        if not len(places := np.flatnonzero(respelt.codes == _NEEDS_ITS_WORD)):
            return respelt
        hard, order = words.holding(places), np.arange(len(words))
        order[hard] = len(words) + np.arange(len(hard))
        return (respelt + Words.of(self._respell(words.take(hard)))).take(order)

    def _describe(self, codes: Codes) -> Codes:
        # A rule may drop at a word's edge what it keeps inside, such as the space that ¨ becomes.
        respelt, doubled = (Words.of(self._respell(_repeated(codes, times))) for times in (1, 2))
        is_simple = (respelt.lengths == 1) & (doubled.lengths == 2)
        is_simple &= _CONTEXT_NEEDED(codes) == _ALONE
        return np.where(is_simple, respelt.codes[respelt.edges[:-1]], _NEEDS_ITS_WORD)


def _repeated(codes: Codes, times: int) -> Words:
    """A word for each character, which is that character repeated."""
    letters = np.column_stack([*[codes] * times, np.zeros_like(codes)])
    return Words(letters.ravel(), np.arange(len(codes) + 1) * (times + 1))
