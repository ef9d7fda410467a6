"""Reduce texts to the letters that names are matched on, and keep where each letter came from."""

import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from mhan.kernels.ragged import Flags, Ints, bounds, owners, ranges
from mhan.text.characters import code_points
from mhan.text.words import is_unspaced

SPACE = ord(" ")
# Marks that writers often leave out: accents, Hebrew points, Arabic vowels and stretching, the soft hyphen.
_OPTIONAL = ((0x300, 0x36F), (0x591, 0x5BD), (0x64B, 0x65F), (0x640, 0x640), (0xAD, 0xAD))
# Arabic and Persian keyboards give different forms of yeh and kaf.
_SAME_LETTERS = str.maketrans("يك", "یک")


class Folded(NamedTuple):
    """Texts as normalised letters. Each letter has its code point in `codes`, an `unspaced` flag for scripts
    without spaces, and its place in its text in `origins`.

    `starts` (texts + 1,) is where each text begins. Every text ends in a space.
    """

    codes: Ints
    unspaced: Flags
    origins: Ints
    starts: Ints


def fold(text: str) -> str:
    """Remove case, accents and variant forms, and turn all but letters, digits, + and # into spaces."""
    return "".join(map(_fold_character, text))


def fold_texts(texts: Sequence[str]) -> Folded:
    given = code_points(" ".join([*texts, ""]))
    used = np.bincount(given) > 0
    forms = [_fold_character(chr(code)) for code in np.flatnonzero(used).tolist()]
    sizes = np.array([len(form) for form in forms], np.intp)
    kinds = (np.cumsum(used) - 1)[given]
    counts, letters = sizes[kinds], "".join(forms)
    picks = ranges(bounds(sizes)[kinds], counts)
    edges = bounds(np.array([len(text) + 1 for text in texts], np.intp))
    starts = bounds(counts)[edges]
    return Folded(
        code_points(letters)[picks],
        np.array([is_unspaced(letter) for letter in letters], bool)[picks],
        owners(counts) - np.repeat(edges[:-1], np.diff(starts)),
        starts,
    )


@cache
def _fold_character(character: str) -> str:
    plain = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold())
    return "".join(
        letter if unicodedata.category(letter)[0] in "LNM" or letter in "+#" else " "
        for letter in plain.translate(_SAME_LETTERS)
        if not any(low <= ord(letter) <= high for low, high in _OPTIONAL)
    )
