"""How a text is written, which tells desks and genres apart. These features are part of the model format.

They are of two kinds. A word's shape is its capitals, digits and punctuation: `“Anti-5G,` has the shape
`“Xx-0X,`. Short words, as written, are mostly function words and abbreviations.
"""

import sys
import unicodedata
from collections.abc import Sequence

import numpy as np

from mhan.kernels.compiled import kernel
from mhan.kernels.ragged import GrowingLists, GrowingRows, Ints, segment_count
from mhan.scorers.linear.hashing import SHAPE_BUCKETS, SHORT_BUCKETS, Codes, checksums, hash_ngrams
from mhan.text.characters import CharacterTable
from mhan.text.word_list import Respelling, Words
from mhan.text.word_table import WordTable

_SPACE = ord(" ")
# Combining marks are dropped, so that composed and decomposed text have one shape.
_DROPPED = sys.maxunicode + 1
_CLASSES = {"Lu": "X", "Lt": "X", "Ll": "x", "Lm": "x", "Lo": "x", "Nd": "0"}
_SMALL, _CAPITAL, _DIGIT = map(ord, "xX0")


def _sign(character: str) -> int:
    """Give the character that stands for this one in a word's shape."""
    category = unicodedata.category(character)
    return _DROPPED if category[0] == "M" else ord(_CLASSES.get(category, character))


_SIGNS = CharacterTable.of(_sign)
_COMPOSED = Respelling(lambda words: (unicodedata.normalize("NFC", word) for word in words))


def shapes_of(words: Sequence[str]) -> Words:
    words = Words.of(words)
    return Words(*_shapes(words.codes, len(words), _SIGNS.covering(words.codes)))


def shape_buckets(shapes: Sequence[str], sizes: tuple[int, ...]) -> tuple[Codes, Ints]:
    """Hash each shape's n-grams. Give the buckets (n-grams,), and their number for each shape (shapes,)."""
    padded = Words.of(f" {shape} " for shape in shapes)
    codes, edges = padded.codes, padded.edges
    buckets, counts, starts = hash_ngrams(padded, codes != 0, sizes)
    # A space by itself is no feature, and the shortest n-gram from a place comes first.
    places = starts + np.repeat(edges[:-1], counts)
    kept = (codes[places] != _SPACE) | (np.diff(places, prepend=-1) == 0) | (1 not in sizes)
    return buckets[kept] >> 3 | SHAPE_BUCKETS, segment_count(kept, counts)


def short_buckets(words: Sequence[str], longest: int) -> Codes:
    """Give each word's hash bucket, or 0 if the word is not short."""
    words = _COMPOSED(Words.of(words))
    short, buckets = np.flatnonzero(words.lengths <= longest), np.zeros(len(words), np.uint32)
    buckets[short] = checksums(words.take(short)) >> 12 | SHORT_BUCKETS
    return buckets


class StyleTable:
    """The style features of the words of a WordCache. Shapes are few, so each is hashed once.

    `shapes` numbers each word's shape, and `short` is as `short_buckets`; both have a row for each word.
    `ngrams` has the buckets of each shape.
    """

    def __init__(self, shape_sizes: tuple[int, ...], short_word: int) -> None:
        self._shape_sizes, self._short_word = shape_sizes, short_word
        self.shapes, self.short = GrowingRows(np.int32), GrowingRows(np.uint32)
        self.ngrams = GrowingLists(np.uint32)
        self._table = WordTable()

    @property
    def nbytes(self) -> int:
        return self.shapes.rows.nbytes + self.short.rows.nbytes + self.ngrams.nbytes + self._table.nbytes

    def add(self, words: Words) -> None:
        if not words:
            return
        edges = (shapes := shapes_of(words)).edges.astype(np.int32)
        numbers, new_shapes = self._table.number(shapes.codes, edges[:-1], edges[1:] - 1)
        self.shapes.extend(numbers)
        self.short.extend(short_buckets(words, self._short_word))
        if new_shapes:
            self.ngrams.extend(*shape_buckets(new_shapes, self._shape_sizes))


@kernel
def _shapes(codes: Codes, words: int, signs: Codes) -> tuple[Codes, Ints]:
    shapes, edges = np.empty(len(codes), np.uint32), np.empty(len(codes) + 1, np.int64)
    edges[0] = previous = size = word = 0
    for place in range(len(codes)):
        sign = signs[codes[place]]
        if sign == _DROPPED:
            if previous:
                continue
            sign = _SMALL  # a shape is never empty
        shapes[np.uint64(size)] = sign
        size += (sign != previous) | ((sign != _SMALL) & (sign != _CAPITAL) & (sign != _DIGIT))
        edges[np.uint64(word + 1)] = size
        previous, word = sign, word + (sign == 0)
    return shapes[:size], edges[: words + 1]
