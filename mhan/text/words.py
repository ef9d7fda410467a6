"""Cut text into words: runs without spaces, as written. A script without spaces is cut into clauses."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from mhan.kernels.compiled import inlined, kernel
from mhan.kernels.ragged import Ints, bounds
from mhan.text.characters import CharacterTable, Codes, code_points
from mhan.text.stops import UNSPACED_STOPS

MAX_WORD = 128
# Stands for a line break among the numbers of words.
LINE_END = -1

# Thai and Lao, Tibetan and Myanmar, Khmer, kana, and Han.
UNSPACED_RANGES = (
    (0x0E00, 0x109F), (0x1780, 0x17FF), (0x3040, 0x30FF), (0x3400, 0x9FFF),
    (0xF900, 0xFAFF), (0xFF66, 0xFF9F), (0x20000, 0x323AF),
)  # fmt: skip
CLOSERS = "\"'”’“»«›)]」』）》】"
_UNSPACED_MARKS = "。，、；：！？｡።፡"
CLAUSE_MARKS = "".join(sorted({*_UNSPACED_MARKS, *UNSPACED_STOPS}))

# The kinds of characters. The first five never end a word, and those from _MARK up need a closer look.
_LETTER, _SIGN, _CLOSER, _WIDE_CLOSER, _ROUND_CLOSER, _SPACE, _BREAK, _MARK, _WIDE_MARK = range(1, 10)
_KIND_OF = {
    character: kind
    for characters, kind in (
        ("_", _LETTER), ("”’", _CLOSER), ("」』）》】", _WIDE_CLOSER), (")", _ROUND_CLOSER),
        (CLAUSE_MARKS, _MARK), (_UNSPACED_MARKS, _WIDE_MARK), ("\r\n\u2029", _BREAK),
    )
    for character in characters
}  # fmt: skip
_KINDS = CharacterTable.of(
    lambda character: (
        _KIND_OF.get(character)
        or (_SPACE if character.isspace() else _LETTER if character.isalnum() else _SIGN)
    )
)
_CHARACTERS_AT_ONCE = 2048
_RETURN, _NEW_LINE, _NEW_PARAGRAPH = map(ord, "\r\n\u2029")


def has_content(text: str) -> bool:
    """Is there a letter, digit or symbol outside markup?"""
    if text[:1].isalnum():
        return True
    bare = re.sub(r"<[/!?a-zA-Z][^<>]*>|&#?\w+;", "", text)
    return any(unicodedata.category(character)[0] in "LNS" for character in bare)


def find_words(texts: Sequence[str]) -> tuple[Codes, Ints, Ints, Ints]:
    """The texts' joined code points, each word's start and end in them, and each text's number of spans.

    A word ends at a space, after a clause mark, or at MAX_WORD characters. A line break is an empty span.
    """
    codes = code_points(" ".join([*texts, ""]))
    edges = bounds(np.fromiter(map(len, texts), np.int64, len(texts)) + 1)
    return codes, *_find_words(codes, edges, _KINDS.covering(codes))


def word_spans(text: str) -> Iterator[tuple[int, int]]:
    """Where each word stands in `text`."""
    _, starts, ends, _ = find_words([text])
    return zip(starts[starts < ends].tolist(), ends[starts < ends].tolist(), strict=True)


def split_words(text: str) -> list[str]:
    return [text[start:end] for start, end in word_spans(text)]


def is_unspaced(word: str) -> bool:
    """Does it hold a character of a script that is written without spaces?"""
    return not word.isascii() and _unspaced().search(word) is not None


@cache
def _unspaced() -> re.Pattern[str]:
    return re.compile("[" + "".join(f"{chr(low)}-{chr(high)}" for low, high in UNSPACED_RANGES) + "]")


@inlined
def _clause_end(codes: Codes, kinds: Codes, place: int) -> int:
    """Where the clause ends that has a mark at `place`.

    A closing quotation mark stays with the clause. A straight one does not, since it may open the next.
    """
    is_wide = kinds[codes[place]] == _WIDE_MARK
    while kinds[codes[place]] >= _MARK:
        place += 1
    if not is_wide:
        after = place
        while _SIGN <= kinds[codes[after]] < _SPACE or kinds[codes[after]] >= _MARK:
            after += 1
        if kinds[codes[after]] != _LETTER:
            return after
    closer = _WIDE_CLOSER if is_wide else _ROUND_CLOSER
    while kinds[codes[place]] == _CLOSER or kinds[codes[place]] == closer:
        place += 1
    return place


@kernel
def _find_words(codes: Codes, edges: Ints, kinds: Codes) -> tuple[Ints, Ints, Ints]:
    """The spans and counts of `find_words`. Each text in `codes` must end in a space."""
    starts, ends = np.empty(2 * len(codes), np.int32), np.empty(2 * len(codes), np.int32)
    counts, size = np.empty(len(edges) - 1, np.int64), np.uint64(0)
    stops = np.empty(_CHARACTERS_AT_ONCE, np.int64)
    for text in range(len(counts)):
        first, start, clause_end = size, edges[text], -1
        for block in range(start, edges[text + 1], _CHARACTERS_AT_ONCE):
            found = np.uint64(0)
            for at in range(np.uint64(block), np.uint64(min(block + _CHARACTERS_AT_ONCE, edges[text + 1]))):
                # This avoids a branch at the end of each word, which the processor would mispredict.
                stops[found] = at
                found += np.uint64(np.uint32(kinds[codes[at]] - _LETTER) >= np.uint32(_SPACE - _LETTER))
            for stop in range(found):
                place = stops[stop]
                code = codes[np.uint64(place)]
                kind = kinds[code]
                if (kind != _SPACE) | (clause_end > start) | (place - start > MAX_WORD):
                    while place - start >= MAX_WORD or start < clause_end <= place:
                        cut = clause_end if start < clause_end < start + MAX_WORD else start + MAX_WORD
                        starts[size], ends[size], size, start = start, cut, size + np.uint64(1), cut
                    if kind >= _MARK:
                        clause_end = clause_end if place < clause_end else _clause_end(codes, kinds, place)
                        continue
                    if kind == _BREAK:
                        starts[size], ends[size] = start, place
                        size, start = size + np.uint64(place > start), place
                        is_half = code == _RETURN and codes[place + 1] == _NEW_LINE
                        for _ in range(0 if is_half else 2 if code == _NEW_PARAGRAPH else 1):
                            starts[size], ends[size], size = place, place, size + np.uint64(1)
                starts[size], ends[size] = start, place
                size, start = size + np.uint64(place > start), place + 1
        counts[text] = size - first
    return starts[:size], ends[:size], counts
