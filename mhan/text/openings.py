"""The first words of a text that are language, by which its language is judged."""

import re
from collections.abc import Iterable

import numpy as np

from mhan.kernels.compiled import inlined, kernel
from mhan.kernels.ragged import Flags, Ints
from mhan.text.characters import Codes, text_of
from mhan.text.word_list import Words

_JUDGED_CHARACTERS, _SEARCHED_CHARACTERS = 400, 20_000
# Addresses, handles, file names, shortcodes, styles and encoded data all look like English.
_STYLE = re.compile(r"\{[ -z\s]*+\}")
_SHORTCODE = re.compile(r"\[/?[a-z_]++(?:\s++[\w-]++=[^\[\]]*+)?\]")
_SPACE, _FIRST_ASCII, _LAST_ASCII, _LAST_SPACE = map(ord, " !~\u3000")
_CHARACTERS = np.arange(_LAST_SPACE + 1, dtype=np.uint32).view("U1")
_IS_SPACE, _IS_ALPHANUMERIC = (
    np.strings.isspace(_CHARACTERS),
    np.strings.isalnum(_CHARACTERS[: _LAST_ASCII + 1]),
)


def _patterns(signs: str) -> Ints:
    """For each sign, a mask for so many bytes and the bytes."""
    return np.array([(256 ** len(own) - 1, int.from_bytes(own)) for own in signs.encode().split()], np.int64)


# A run of ASCII is code if it holds a sign, or an ending that no letter or digit follows.
_SIGNS = _patterns(":// www. @ = _ { } \\")
_ENDINGS = _patterns(".jpg .jpeg .png .gif .htm .html .com .org .net")


def openings_of(texts: Iterable[str]) -> list[str]:
    """Without code, and with single spaces between the words."""
    joined = Words.of(map(_start, texts))
    return text_of(_without_code(joined.codes, joined.edges, _IS_SPACE)).split("\0")[:-1]


def _start(text: str) -> str:
    text = text.lstrip()[:_SEARCHED_CHARACTERS]
    text = _SHORTCODE.sub(" ", text) if "[" in text else text
    return _STYLE.sub(" ", text) if "{" in text else text


@inlined
def _ends_in(recent: int, patterns: Ints) -> bool:
    found = False
    for row in range(len(patterns)):
        found |= recent & patterns[row, 0] == patterns[row, 1]
    return found


@inlined
def _ascii_run(codes: Codes, place: int) -> tuple[int, bool]:
    """Where the run from `place` ends, and whether it is code."""
    recent, is_code, code = 0, False, codes[np.uint64(place)]
    while code >= _FIRST_ASCII and code <= _LAST_ASCII:
        if not _IS_ALPHANUMERIC[code]:
            is_code |= _ends_in(recent, _ENDINGS) | _ends_in(recent << 8 | code, _SIGNS)
        recent, place, code = recent << 8 | code, place + 1, codes[np.uint64(place + 1)]
    return place, is_code | _ends_in(recent, _ENDINGS)


@kernel
def _without_code(codes: Codes, edges: Ints, is_space: Flags) -> Codes:
    """The openings of these Words, each ended by NUL."""
    kept, size = np.empty((len(edges) - 1) * (_JUDGED_CHARACTERS + 1), np.uint32), 0
    for text in range(len(edges) - 1):
        place, first, limit = edges[text], size, size + _JUDGED_CHARACTERS
        while place < edges[text + 1] - 1 and size < limit:
            end, is_gap = _ascii_run(codes, place)
            if end == place:
                code = codes[place]
                end, is_gap = place + 1, code == 0 or (code <= _LAST_SPACE and is_space[code])
            if not is_gap:
                for own in range(place, min(end, place + limit - size)):
                    kept[size], size = codes[np.uint64(own)], size + 1
            elif size > first and kept[size - 1] != _SPACE:
                kept[size], size = _SPACE, size + 1
            place = end
        size -= size > first and kept[size - 1] == _SPACE
        kept[size], size = 0, size + 1
    return kept[:size]
