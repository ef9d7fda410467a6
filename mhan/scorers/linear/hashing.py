"""Hash the character n-grams of many words at once. The hashes are part of the model format."""

import unicodedata
import zlib
from collections.abc import Sequence

import numpy as np

from mhan.kernels.compiled import inlined, kernel
from mhan.kernels.ragged import Flags, Ints, bounds
from mhan.text.characters import CharacterTable, stands_alone
from mhan.text.characters import Codes as Codes
from mhan.text.word_list import Respelling, Words
from mhan.text.words import CLOSERS, is_unspaced

# N-grams take the lowest buckets. Those of whole words, shapes' n-grams, short words and pairs start here.
WORD_BUCKETS, SHAPE_BUCKETS, SHORT_BUCKETS, PAIR_BUCKETS = (millions << 20 for millions in (8, 16, 17, 18))
BUCKETS = 20 << 20

# A 32-bit hash loses this many bits to become one of the 2²³ buckets of n-grams, or of words.
_DROPPED_BITS = 9
_MULTIPLIER, _ALL_BITS = 0x9E3779B1, 0xFFFFFFFF
_PUNCTUATION = CLOSERS + ".,;:!?([„‘‹¿¡…،؛؟।۔።፣-–—"
_SPACE = ord(" ")

_HALF_WIDTH_KANA = frozenset(map(chr, range(0xFF66, 0xFFA0)))


def _kind(character: str) -> int:
    is_composed = stands_alone(character) and unicodedata.is_normalized("NFC", character)
    kind = _UNSPACED if is_unspaced(character) else _EDGE if character in _PUNCTUATION else _OTHER
    return kind if is_composed and character not in _HALF_WIDTH_KANA else kind | _MAY_COMPOSE


_OTHER, _EDGE, _UNSPACED, _MAY_COMPOSE = 1, 2, 4, 8
_KINDS = CharacterTable.of(_kind)
_FOLDED = Respelling(lambda words: (unicodedata.normalize("NFKC", word).lower() for word in words))
_CRC_TABLE = np.array([zlib.crc32(bytes([byte]), _ALL_BITS) ^ _ALL_BITS for byte in range(256)])


def word_buckets(words: Sequence[str], sizes: tuple[int, ...]) -> tuple[Codes, Ints, Flags]:
    """Hash each word's n-grams and the word itself. Case and punctuation at its edges are ignored.

    This gives the buckets (features,), their number for each word (words,), and flags for the words that hold
    a script without spaces. Such scripts are left to `run_buckets`.
    """
    folded = _FOLDED(Words.of(words))
    kinds = _KINDS.covering(folded.codes)
    return _hash_words(folded.codes, folded.edges, kinds, _as_flags(sizes), _CRC_TABLE)


def word_hashes(buckets: Codes, counts: Ints, unspaced: Flags) -> Codes:
    """Pick each whole word's bucket from the result of `word_buckets`, or 0 for a script without spaces."""
    hashes = np.zeros(len(counts), np.uint32)
    hashes[~unspaced] = buckets[bounds(counts)[1:][~unspaced] - 1]
    return hashes


def run_buckets(texts: Sequence[str], sizes: tuple[int, ...]) -> tuple[Codes, Ints, Ints]:
    """Hash the n-grams of scripts without spaces. Give their buckets (n-grams,), their number for each text
    (texts,), and their starts in the texts."""
    joined = Words.of(texts)
    kinds = _KINDS(joined.codes)
    doubtful = joined.holding(np.flatnonzero(kinds >= _MAY_COMPOSE)).tolist()
    composed = {row: form for row in doubtful if (form := _compose(texts[row])) is not texts[row]}
    if composed:
        joined = Words.of(composed.get(row, text) for row, text in enumerate(texts))
        kinds = _KINDS(joined.codes)
    buckets, counts, starts = hash_ngrams(joined, kinds & _UNSPACED != 0, sizes)
    edges = bounds(counts)
    for row in composed:
        span = slice(edges[row], edges[row + 1])
        starts[span] = _places_before_composing(texts[row], starts[span])
    return buckets, counts, starts


def hash_ngrams(texts: Words, usable: Flags, sizes: tuple[int, ...]) -> tuple[Codes, Ints, Ints]:
    """Hash the n-grams of `usable` characters, with results as in `run_buckets`. NUL must not be usable."""
    return _hash_texts(texts.codes, usable, texts.edges, _as_flags(sizes))


def checksums(words: Words) -> Ints:
    """Compute `zlib.crc32` of each word in UTF-8."""
    return _checksums(words.codes, words.edges, _CRC_TABLE)


def _as_flags(sizes: tuple[int, ...]) -> tuple[int, ...]:
    """Flag the wanted lengths from 1 up, in a tuple. Numba compiles for a tuple's length, and unrolls the
    loop."""
    return tuple(int(size in sizes) for size in range(1, max(sizes, default=1) + 1))


def _compose(text: str) -> str:
    """Normalise decomposed and half-width kana. Most text is returned as it is."""
    if unicodedata.is_normalized("NFC", text) and _HALF_WIDTH_KANA.isdisjoint(text):
        return text
    return unicodedata.normalize("NFKC", text)


def _places_before_composing(text: str, places: Ints) -> Ints:
    forms = (unicodedata.normalize("NFKC", character) for character in text)
    ends = np.cumsum([0 if unicodedata.combining(form[0]) else len(form) for form in forms])
    return np.minimum(np.searchsorted(ends, places, "right"), len(text) - 1)


@inlined
def _add_ngrams(
    codes: Codes, usable: Flags, start: int, wanted: tuple[int, ...], out: Codes, count: int
) -> int:
    """Write the buckets of the n-grams from `start` at `out[count]`, and give the new count."""
    value, is_whole = 0, 1
    for size in range(len(wanted)):
        place = np.uint64(min(start + size, len(codes) - 1))
        value = ((value ^ value >> 15) + codes[place]) * _MULTIPLIER & _ALL_BITS
        out[np.uint64(count)] = value >> _DROPPED_BITS
        is_whole &= usable[place]
        count += is_whole & wanted[size]
    return count


@kernel
def _hash_texts(
    codes: Codes, usable: Flags, edges: Ints, wanted: tuple[int, ...]
) -> tuple[Codes, Ints, Ints]:
    room = len(wanted) * (len(codes) + 1)
    buckets, starts = np.empty(room, np.uint32), np.empty(room, np.int32)
    counts, count = np.empty(len(edges) - 1, np.int64), 0
    for text in range(len(counts)):
        first, start = count, edges[text]
        for place in range(start, edges[text + 1]):
            for offset in range(len(wanted)):
                starts[np.uint64(count + offset)] = place - start
            count = _add_ngrams(codes, usable, place, wanted, buckets, count)
        counts[text] = count - first
    return buckets[:count], counts, starts[:count]


@inlined
def _crc32(codes: Codes, start: int, end: int, table: Ints) -> int:
    """Compute `zlib.crc32` of these characters in UTF-8."""
    crc = _ALL_BITS
    for place in range(start, end):
        code = int(codes[np.uint64(place)])
        later = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
        byte = code >> 6 * later | (0xFF80 >> later & 0xFF if later else 0)
        for left in range(later, -1, -1):
            crc = table[np.uint8(crc ^ byte)] ^ crc >> 8
            byte = 0x80 | code >> 6 * max(left - 1, 0) & 0x3F
    return crc ^ _ALL_BITS


@kernel
def _checksums(codes: Codes, edges: Ints, table: Ints) -> Ints:
    sums = np.empty(len(edges) - 1, np.int64)
    for word in range(len(sums)):
        sums[word] = _crc32(codes, edges[word], edges[word + 1] - 1, table)
    return sums


@kernel
def _hash_words(
    codes: Codes, edges: Ints, kinds: Codes, wanted: tuple[int, ...], table: Ints
) -> tuple[Codes, Ints, Flags]:
    words, count = len(edges) - 1, 0
    buckets = np.empty((len(wanted) + 1) * (len(codes) + words), np.uint32)
    counts, has_run = np.empty(words, np.int64), np.empty(words, np.bool_)
    padded, usable = np.empty(len(codes) + 2, np.uint32), np.empty(len(codes) + 2, np.bool_)
    for word in range(words):
        start, stop = edges[word], edges[word + 1] - 1
        while start < stop and kinds[codes[start]] & _EDGE:
            start += 1
        while start < stop and kinds[codes[stop - 1]] & _EDGE:
            stop -= 1
        if start == stop:
            start, stop = edges[word], edges[word + 1] - 1
        # The word stands between spaces.
        length, first, spaced = stop - start + 2, count, 0
        padded[0] = padded[length - 1] = _SPACE
        usable[0], usable[length - 1], usable[length] = True, True, False
        for at in range(1, length - 1):
            padded[at] = code = codes[np.uint64(start + at - 1)]
            usable[at] = kinds[code] & _UNSPACED == 0
            spaced += usable[at]
        for at in range(length):
            if usable[at]:
                count = _add_ngrams(padded, usable, at, wanted, buckets, count)
        has_run[word] = spaced < stop - start
        if not has_run[word]:
            buckets[count] = _crc32(codes, start, stop, table) >> _DROPPED_BITS | WORD_BUCKETS
            count += 1
        counts[word] = count - first
    return buckets[:count], counts, has_run
