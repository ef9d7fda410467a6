"""Reduce texts to the letters that names are matched on, and keep where each letter came from."""

import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from mhan.kernels.compiled import kernel
from mhan.kernels.ragged import Flags, Ints, bounds
from mhan.text.characters import CharacterTable, Codes, code_points, text_of
from mhan.text.word_list import Words
from mhan.text.words import is_unspaced

SPACE = ord(" ")
# Marks that writers often leave out: accents, Hebrew points, Arabic vowels and stretching, the soft hyphen.
_OPTIONAL = ((0x300, 0x36F), (0x591, 0x5BD), (0x64B, 0x65F), (0x640, 0x640), (0xAD, 0xAD))
# Arabic and Persian keyboards give different forms of yeh and kaf.
_SAME_LETTERS = str.maketrans("يك", "یک")
# In the table of folded characters, this marks one that becomes several letters, or none.
_RESIZED = 1
_SPACED, _UNSPACED = 1, 2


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
    letters = _LETTERS(given)
    used = np.bincount(resized := given[letters == _RESIZED]) > 0
    forms = Words.of(_fold_character(chr(code)) for code in np.flatnonzero(used).tolist())
    edges = bounds(np.array([len(text) + 1 for text in texts], np.intp))
    codes, origins, starts = _expand(letters, edges, (np.cumsum(used) - 1)[resized], forms.codes, forms.edges)
    return Folded(codes, _SPACING(codes) == _UNSPACED, origins, starts)


@kernel
def _expand(
    letters: Codes, edges: Ints, picks: Ints, forms: Codes, form_edges: Ints
) -> tuple[Codes, Ints, Ints]:
    """Give the `codes`, `origins` and `starts` of Folded. The n-th resized letter becomes form `picks[n]`."""
    room = len(letters) + (form_edges[picks + 1] - form_edges[picks]).sum()
    codes, origins, starts = np.empty(room, np.uint32), np.empty(room, np.int32), np.zeros_like(edges)
    size, done, one = np.uint64(0), 0, np.uint64(1)
    for text in range(len(edges) - 1):
        for origin, letter in enumerate(letters[edges[text] : edges[text + 1]]):
            if letter != _RESIZED:
                codes[size], origins[size], size = max(letter, SPACE), origin, size + one
                continue
            for at in range(form_edges[picks[done]], form_edges[picks[done] + 1] - 1):
                codes[size], origins[size], size = forms[at], origin, size + one
            done += 1
        starts[text + 1] = size
    return codes[:size], origins[:size], starts


def _single_letters(codes: Codes) -> Codes:
    forms = map(_fold_character, text_of(codes))
    return np.array([ord(form) if len(form) == 1 else _RESIZED for form in forms], np.uint32)


_LETTERS = CharacterTable(_single_letters)
_SPACING = CharacterTable.of(lambda letter: _UNSPACED if is_unspaced(letter) else _SPACED)


@cache
def _fold_character(character: str) -> str:
    plain = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold())
    return "".join(
        letter if unicodedata.category(letter)[0] in "LNM" or letter in "+#" else " "
        for letter in plain.translate(_SAME_LETTERS)
        if not any(low <= ord(letter) <= high for low, high in _OPTIONAL)
    )
