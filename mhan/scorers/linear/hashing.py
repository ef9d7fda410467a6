"""Hash the character n-grams of many words at once. The hashes are part of the model format."""

import re
import unicodedata
import zlib
from collections.abc import Sequence

import numpy as np

from mhan.kernels.compiled import inlined, kernel, part
from mhan.kernels.ragged import Flags, Ints, bounds, copy_list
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
# So many places are hashed together.
_AT_ONCE = 1024

_HALF_WIDTH_KANA = re.compile("[\uff66-\uff9f]")


def _kind(character: str) -> int:
    is_composed = stands_alone(character) and unicodedata.is_normalized("NFC", character)
    kind = _UNSPACED if is_unspaced(character) else _EDGE if character in _PUNCTUATION else _OTHER
    return kind if is_composed and not _HALF_WIDTH_KANA.match(character) else kind | _MAY_COMPOSE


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
    padded, usable, edges, wholes = _pad_words(folded.codes, folded.edges, kinds, _CRC_TABLE)
    ngrams, counts, _ = hash_ngrams(Words(padded, edges), usable, sizes, located=False)
    return _append_wholes(ngrams, counts, wholes), counts + (wholes > 0), wholes == 0


def word_hashes(buckets: Codes, counts: Ints, unspaced: Flags) -> Codes:
    """Pick each whole word's bucket from the result of `word_buckets`, or 0 for a script without spaces."""
    hashes = np.zeros(len(counts), np.uint32)
    hashes[~unspaced] = buckets[bounds(counts)[1:][~unspaced] - 1]
    return hashes


def run_buckets(
    texts: Sequence[str], sizes: tuple[int, ...], cuts: Sequence[int] = ()
) -> tuple[Codes, Ints, Ints]:
    """Hash the n-grams of scripts without spaces. Give their buckets (n-grams,), their number for each text
    (texts,), and their starts in the texts.

    With `cuts` (texts,), give no starts, and the numbers before and after each text's cut (2 * texts,).
    """
    joined = Words.of(texts)
    kinds = _KINDS(joined.codes)
    doubtful = joined.holding(np.flatnonzero(kinds >= _MAY_COMPOSE)).tolist()
    composed = {row: form for row in doubtful if (form := _compose(texts[row])) is not texts[row]}
    if composed:
        joined = Words.of(composed.get(row, text) for row, text in enumerate(texts))
        kinds = _KINDS(joined.codes)
    if cuts:
        edges = np.repeat(joined.edges, 2)[:-1]
        edges[1::2] += [
            len(unicodedata.normalize("NFKC", texts[row][:cut])) if row in composed else cut
            for row, cut in enumerate(cuts)
        ]
        return hash_ngrams(Words(joined.codes, edges), kinds & _UNSPACED != 0, sizes, located=False)
    buckets, counts, starts = hash_ngrams(joined, kinds & _UNSPACED != 0, sizes)
    edges = bounds(counts)
    for row in composed:
        span = slice(edges[row], edges[row + 1])
        starts[span] = _places_before_composing(texts[row], starts[span])
    return buckets, counts, starts


def hash_ngrams(
    texts: Words, usable: Flags, sizes: tuple[int, ...], *, located: bool = True
) -> tuple[Codes, Ints, Ints]:
    """Hash the n-grams of `usable` characters, with results as in `run_buckets`. NUL must not be usable."""
    buckets, firsts, places = _hash_texts(texts.codes, usable, texts.edges, _as_flags(sizes), located)
    if located:
        places -= np.repeat(texts.edges[:-1], np.diff(firsts))
    return buckets, np.diff(firsts), places


def checksums(words: Words) -> Ints:
    """Compute `zlib.crc32` of each word in UTF-8."""
    return _checksums(words.codes, words.edges, _CRC_TABLE)


def _as_flags(sizes: tuple[int, ...]) -> tuple[int, ...]:
    """Flag the wanted lengths from 1 up, in a tuple. Numba compiles for a tuple's length, and unrolls the
    loop."""
    return tuple(int(size in sizes) for size in range(1, max(sizes, default=1) + 1))


def _compose(text: str) -> str:
    """Normalise decomposed and half-width kana. Most text is returned as it is."""
    if unicodedata.is_normalized("NFC", text) and not _HALF_WIDTH_KANA.search(text):
        return text
    return unicodedata.normalize("NFKC", text)


def _places_before_composing(text: str, places: Ints) -> Ints:
    forms = (unicodedata.normalize("NFKC", character) for character in text)
    ends = np.cumsum([0 if unicodedata.combining(form[0]) else len(form) for form in forms])
    return np.minimum(np.searchsorted(ends, places, "right"), len(text) - 1)


@part
def _hash_block(codes: Codes, usable: Flags, buckets: Codes, is_whole: Flags) -> None:
    """Set the bucket of the n-gram of each length from each place, and whether all its characters are usable.

    Both results are (lengths, places). Past the end of `codes` nothing is usable.
    """
    places = min(len(codes), buckets.shape[1])
    values, so_far = np.zeros(places, np.uint32), np.ones(places, np.bool_)
    for size in range(len(buckets)):
        later, flags = codes[size:], usable[size:]
        for place in range(len(later), places):
            so_far[place] = False
        for place in range(min(len(later), places)):
            value = np.uint32(values[place] ^ values[place] >> np.uint32(15))
            values[place] = np.uint32(np.uint32(value + later[place]) * _MULTIPLIER)
            so_far[place] &= flags[place]
        for place in range(places):
            buckets[size, place], is_whole[size, place] = values[place] >> _DROPPED_BITS, so_far[place]


@kernel
def _hash_texts(
    codes: Codes, usable: Flags, edges: Ints, wanted: tuple[int, ...], located: bool
) -> tuple[Codes, Ints, Ints]:
    """Give the buckets, where each text's begin among them, and if `located` their places in `codes`."""
    room, shape = len(wanted) * len(codes) + 1, (len(wanted), _AT_ONCE)
    buckets, starts = np.empty(room, np.uint32), np.empty(room * located, np.int32)
    hashed, is_whole = np.empty(shape, np.uint32), np.empty(shape, np.bool_)
    firsts, before, text, count = np.zeros_like(edges), np.empty(_AT_ONCE + 1, np.int64), 1, 0
    for block in range(0, len(codes), _AT_ONCE):
        _hash_block(codes[block:], usable[block:], hashed, is_whole)
        places = min(_AT_ONCE, len(codes) - block)
        for place in range(places):
            before[place] = count
            for size in range(len(wanted)):
                if wanted[size]:
                    buckets[np.uint64(count)], count = hashed[size, place], count + is_whole[size, place]
        before[places] = count
        for place in range(places if located else 0):
            for ngram in range(before[place], before[place + 1]):
                starts[ngram] = block + place
        while text < len(edges) and edges[text] <= block + places:
            firsts[text], text = before[edges[text] - block], text + 1
    return buckets[:count], firsts, starts[:count]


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
def _pad_words(codes: Codes, edges: Ints, kinds: Codes, table: Ints) -> tuple[Codes, Flags, Ints, Codes]:
    """Put each word between spaces, without the punctuation at its edges. Give the `codes` of these Words,
    which of them are usable, their `edges`, and each word's own bucket, or 0 in a script without spaces."""
    words, size = len(edges) - 1, 0
    padded, usable = np.empty(len(codes) + 2 * words, np.uint32), np.empty(len(codes) + 2 * words, np.bool_)
    new_edges, wholes = np.zeros_like(edges), np.zeros(words, np.uint32)
    for word in range(words):
        start, stop = edges[word], edges[word + 1] - 1
        while start < stop and kinds[codes[start]] & _EDGE:
            start += 1
        while start < stop and kinds[codes[stop - 1]] & _EDGE:
            stop -= 1
        if start == stop:
            start, stop = edges[word], edges[word + 1] - 1
        padded[size], usable[size], size, is_spaced, was_usable = _SPACE, True, size + 1, True, True
        for at in range(np.uint64(start), np.uint64(stop)):
            padded[np.uint64(size)], is_usable = codes[at], kinds[codes[at]] & _UNSPACED == 0
            usable[np.uint64(size)], is_spaced = is_usable, is_spaced & is_usable
            # One character of an unusable run is enough to keep the n-grams apart.
            size, was_usable = size + (is_usable | was_usable), is_usable
        padded[size], usable[size], padded[size + 1], usable[size + 1] = _SPACE, True, 0, False
        new_edges[word + 1] = size = size + 2
        if is_spaced:
            wholes[word] = _crc32(codes, start, stop, table) >> _DROPPED_BITS | WORD_BUCKETS
    return padded[:size], usable[:size], new_edges, wholes


@kernel
def _append_wholes(ngrams: Codes, counts: Ints, wholes: Codes) -> Codes:
    """Put each word's own bucket, if it has one, after those of its n-grams."""
    buckets, start, size = np.empty(len(ngrams) + len(wholes), np.uint32), 0, 0
    for word, count in enumerate(counts):
        copy_list(ngrams, start, count, buckets, size)
        buckets[size + count] = wholes[word]
        start, size = start + count, size + count + (wholes[word] > 0)
    return buckets[:size]
