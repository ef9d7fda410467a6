"""The whole words of a text, as a reader sees them."""

import regex
from icu4py.breakers import WordBreaker

from mhan.text.words import CLAUSE_MARKS, is_unspaced

_RUN = regex.compile(f"[^\\s\x1c-\x1f{CLAUSE_MARKS}]+[{CLAUSE_MARKS}]*|[{CLAUSE_MARKS}]+")
_WORD_CHARACTER = r"[\p{L}\p{N}\p{M}\p{S}]"
_FIRST, _LAST = regex.compile(_WORD_CHARACTER), regex.compile(f"(?r){_WORD_CHARACTER}")


def whole_words(text: str, lang: str) -> list[tuple[int, int]]:
    """The start and end of each word, in order and without the punctuation around it.

    Punctuation that stands alone is a word.
    """
    spans = []
    for match in _RUN.finditer(text):
        found, start = [], match.start()
        # ICU counts UTF-16 units, so add up the lengths of the pieces.
        for piece in WordBreaker(match[0], lang) if is_unspaced(match[0]) else [match[0]]:
            if (first := _FIRST.search(piece)) and (last := _LAST.search(piece)):
                found.append((start + first.start(), start + last.end()))
            start += len(piece)
        spans += found or [match.span()]
    return spans
