"""Text as code points, and tables that let a kernel ask about any character."""

import sys
import unicodedata
from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mhan.kernels.compiled import kernel

Codes = NDArray[np.uint32]

_HAN = slice(0x4E00, 0xA000)
_LATER_JAMO = range(0x1160, 0x1200)


def code_points(text: str) -> Codes:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def text_of(codes: Codes) -> str:
    return codes.tobytes().decode("utf-32-le", "surrogatepass")


def stands_alone(character: str) -> bool:
    """Do its Unicode forms and its lower case leave its neighbours alone, and not depend on them?"""
    first = unicodedata.normalize("NFKD", character)[0]
    kind = unicodedata.category(first)[0]
    # Hangul's vowels and finals join the letter before, as do some past the basic plane.
    joins = kind == "M" or ord(first) in _LATER_JAMO or (kind == "L" and first > "\uffff")
    return not joins and first != "Σ"  # which has a form for a word's end


class CharacterTable:
    """A number above 0 for each character, worked out when it is first met. NUL has 0."""

    def __init__(self, describe: Callable[[Codes], Codes]) -> None:
        self._describe = describe
        self._values = np.zeros(sys.maxunicode + 1, np.uint32)

    @classmethod
    def of(cls, describe: Callable[[str], int]) -> Self:
        """`describe` must say the same of all Chinese characters, which are too many to ask about."""
        table = cls(lambda codes: np.fromiter(map(describe, text_of(codes)), np.uint32, len(codes)))
        table._values[_HAN] = describe(chr(_HAN.start))
        return table

    def covering(self, codes: Codes) -> Codes:
        """The whole table, to be read at these `codes` only."""
        if len(new := _missing(read_only(codes), self._values)):
            self._values[new] = self._describe(new)
        return self._values

    def __call__(self, codes: Codes) -> Codes:
        found, is_whole = _look_up(read_only(codes), self._values)
        return found if is_whole else _look_up(read_only(codes), self.covering(codes))[0]


def read_only(codes: Codes) -> Codes:
    """As `code_points` gives them, so that a kernel is compiled once."""
    view = codes.view()
    view.flags.writeable = False
    return view


@kernel
def _missing(codes: Codes, values: Codes) -> Codes:
    """Each character that has no value yet, once."""
    lacking = 0
    for place in range(len(codes)):
        lacking |= codes[place] * (values[codes[place]] == 0)
    if not lacking:
        return np.empty(0, np.uint32)
    missing, seen, count = np.empty(len(codes), np.uint32), np.zeros(len(values) // 64, np.int64), 0
    for place in range(len(codes)):
        code = codes[place]
        # A sum, since two tests would make a branch at every NUL.
        if values[code] + (code == 0) == 0 and not seen[code >> 6] >> (code & 63) & 1:
            seen[code >> 6] |= 1 << (code & 63)
            missing[count], count = code, count + 1
    return missing[:count]


@kernel
def _look_up(codes: Codes, values: Codes) -> tuple[Codes, bool]:
    """The values, and whether all were there."""
    found, lacking = np.empty(len(codes), np.uint32), 0
    for place in range(len(codes)):
        found[place] = values[codes[place]]
    for place in range(len(codes)):
        lacking += (found[place] == 0) & (codes[place] != 0)
    return found, lacking == 0
