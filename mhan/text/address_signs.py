"""Rule out web addresses in many texts at once, ten times as quickly as Python's searches do."""

from collections.abc import Sequence

import numpy as np

from mhan.kernels.compiled import kernel
from mhan.kernels.ragged import Flags, Ints
from mhan.text.characters import Codes
from mhan.text.word_list import Words

_SLASH, _POINT, _COLON, _SMALL_W = map(ord, "/.:w")
_SMALL = ord("a") - ord("A")
# A sign reaches so many characters back.
_REACH = 5


def may_have_addresses(texts: Sequence[str]) -> Flags:
    """Flag at least the texts that `without_addresses` would change."""
    joined = Words.of([" " * _REACH, *texts])
    return _have_signs(joined.codes, joined.edges[1:])


@kernel
def _have_signs(data: Codes, edges: Ints) -> Flags:
    flags = np.empty(len(edges) - 1, np.bool_)
    for number in range(len(flags)):
        text, found = data[edges[number] - _REACH : edges[number + 1]], False
        for at in range(len(text) - _REACH):
            is_www = (text[at + 3] | _SMALL == _SMALL_W) & (text[at + 4] | _SMALL == _SMALL_W)
            is_domain = (text[at] == _POINT) | (text[at + 1] == _POINT) | (text[at + 2] == _POINT)
            last, is_scheme = text[at + _REACH], text[at + 4] == _COLON
            found |= is_www & (last == _POINT) | (is_domain | is_scheme) & (last == _SLASH)
        flags[number] = found
    return flags
