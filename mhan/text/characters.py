"""Text as code points, and tables that let a kernel ask about any character."""

import sys
import unicodedata
from collections.abc import Callable
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mhan.kernels.compiled import kernel
from mhan.kernels.ragged import Ints

Codes = NDArray[np.uint32]

_HAN = slice(0x4E00, 0xA000)
_ASCII = np.arange(1, 128, dtype=np.uint32)
_AT_ONCE = 128
_LATER_JAMO = range(0x1160, 0x1200)


def code_points(text: str) -> Codes:
    # NumPy widens text beyond ASCII several times as quickly as the codec does.
    if text.isascii():
        return np.frombuffer(text.encode("utf-32-le"), np.uint32)
    return read_only(np.array([text]).view(np.uint32))


def text_of(codes: Codes) -> str:
    return codes.tobytes().decode("utf-32-le", "surrogatepass")


def stands_alone(character: str) -> bool:
    """Whether normalising or lower-casing this character gives the same result beside any other."""
    first = unicodedata.normalize("NFKD", character)[0]
    kind = unicodedata.category(first)[0]
    # Hangul's vowels and finals combine with the letter before, as do some letters beyond U+FFFF.
    joins = kind == "M" or ord(first) in _LATER_JAMO or (kind == "L" and first > "\uffff")
    # Sigma has a different lower case at the end of a word.
    return not joins and first != "Σ"


class CharacterTable:
    """Maps each character to a positive number, computed when it is first seen. NUL maps to 0."""

    def __init__(self, describe: Callable[[Codes], Codes]) -> None:
        self._describe = describe
        self._values = np.zeros(sys.maxunicode + 1, np.uint32)

    @classmethod
    def of(cls, describe: Callable[[str], int]) -> Self:
        """A table from a function of one character. It is called once for all Chinese characters."""
        table = cls(lambda codes: np.fromiter(map(describe, text_of(codes)), np.uint32, len(codes)))
        table._values[_HAN] = describe(chr(_HAN.start))
        return table

    def covering(self, codes: Codes) -> Codes:
        """The table as an array, in which the entries for `codes` are sure to be filled."""
        if not self._values[_ASCII].all():
            self._values[_ASCII] = self._describe(_ASCII)
        if len(new := _missing(read_only(codes), self._values)):
            self._values[new] = self._describe(new)
        return self._values

    def __call__(self, codes: Codes) -> Codes:
        found, lacking = _look_up(read_only(codes), self._values)
        if len(lacking):
            found[lacking] = self.covering(new := codes[lacking])[new]
        return found


def read_only(codes: Codes) -> Codes:
    """A read-only view. Numba would compile a kernel a second time for a writable array."""
    view = codes.view()
    view.flags.writeable = False
    return view


@kernel
def _missing(codes: Codes, values: Codes) -> Codes:
    """The distinct characters of `codes` that have no value yet. All of ASCII must have one."""
    missing, seen, count = np.empty(len(codes), np.uint32), np.zeros(len(values) // 64, np.int64), 0
    for start in range(0, len(codes), _AT_ONCE):
        block, bits = codes[start : start + _AT_ONCE], np.uint32(0)
        for place in range(len(block)):
            bits = np.uint32(bits | block[place])
        for place in range(len(block) if bits > len(_ASCII) else 0):
            code = block[place]
            # A sum, since two tests would make a branch at every NUL.
            if values[code] + (code == 0) == 0 and not seen[code >> 6] >> (code & 63) & 1:
                seen[code >> 6] |= 1 << (code & 63)
                missing[count], count = code, count + 1
    return missing[:count]


@kernel
def _look_up(codes: Codes, values: Codes) -> tuple[Codes, Ints]:
    """The value of each character, and the places of those that have none yet."""
    found, lacking, count = np.empty(len(codes), np.uint32), np.empty(len(codes), np.int32), 0
    for start in range(0, len(codes), _AT_ONCE):
        block, results, lacks = codes[start : start + _AT_ONCE], found[start : start + _AT_ONCE], False
        for place in range(len(block)):
            results[place] = values[block[place]]
        for place in range(len(block)):
            lacks |= (results[place] == 0) & (block[place] != 0)
        for place in range(len(block) if lacks else 0):
            lacking[count], count = start + place, count + ((results[place] == 0) & (block[place] != 0))
    return found, lacking[:count]
