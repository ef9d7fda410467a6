"""Recognise a text again: exactly by its fingerprint, and with small changes by its MinHash sketch.

Two texts are near copies if they share most of their shingles, which are runs of eight bytes (Broder 1997).
A sketch has a key for each of 16 bands, and a key is one hash of five minimal shingles. Texts that share
80% of their shingles agree in two or more keys 98 times in 100, and those that share half, 9 times. No key
stands for a word, so a model can keep the keys without giving its documents' words away.
"""

import unicodedata
from collections.abc import Iterable, Iterator

import numpy as np
import xxhash
from numpy.typing import NDArray

from mhan.data.batching import batches
from mhan.data.document import Document
from mhan.kernels.ragged import Flags, Ints, rows_among

# (documents, 1 + bands): the low 32 bits of the fingerprint, and then the keys.
Sketches = NDArray[np.uint32]

_NOISE = bytes(code for code in range(128) if not chr(code).isalnum())
_SMALL = bytes(range(256)).lower()
_TYPOGRAPHY = "\xa0\xad\u200b\ufeff‘’“”„«»–—…"

# Models store keys, so a change to the next four lines would make them forget their documents.
_BANDS, _BAND_SIZE, _SHINGLE_BYTES = 16, 5, 8
_SHORTEST_SKETCHED = 16  # bytes; a shorter text is only recognised exactly
_MULTIPLIERS = np.array([xxhash.xxh32_intdigest(b"", n) | 1 for n in range(_BANDS * _BAND_SIZE)], np.uint32)
_MIXER = np.uint64(0x9E3779B97F4A7C15)

_SHINGLES_AT_ONCE = 4096
# A key that more texts than this have comes from boilerplate, such as a footer.
_MOST_TEXTS_OF_A_RARE_KEY = 5
# Near copies agree in so many rare keys, or in so many keys of any kind.
_RARE_MATCHES, _ANY_MATCHES = 2, 12


def fingerprint(document: Document) -> int:
    """Hash a text to 64 bits, ignoring its case, spacing, punctuation and Unicode form."""
    return xxhash.xxh3_64_intdigest(_letters(document))


def sketch(document: Document) -> bytes:
    """Make a document's row of `Sketches`, as bytes, which take less memory than an array."""
    letters = _letters(document)
    bands = [letters] * _BANDS
    if len(letters) >= _SHORTEST_SKETCHED:
        bands = [band.tobytes() for band in _minima(letters).astype("<u4").reshape(_BANDS, -1)]
    keys = (xxhash.xxh32_intdigest(band, seed) for seed, band in enumerate(bands))
    return np.array([xxhash.xxh3_64_intdigest(letters) % 2**32, *keys], np.uint32).tobytes()


def stacked(sketches: Iterable[bytes]) -> Sketches:
    return np.frombuffer(b"".join(sketches), np.uint32).reshape(-1, 1 + _BANDS)


def copy_pairs(sketches: Sketches) -> Ints:
    """Pair the row of each exact or near copy with an earlier row that it copies: (pairs, 2), sorted."""
    is_rare, pairs = _are_rare(sketches), []
    for column in sketches.T:
        _, first, inverse = np.unique(column, return_index=True, return_inverse=True)
        later = np.flatnonzero(first[inverse] != np.arange(len(column)))
        earlier = first[inverse[later]]
        agree = sketches[later, 1:] == sketches[earlier, 1:]
        pairs.append(np.column_stack([later, earlier])[_are_copies(agree & is_rare[later], agree)])
    return np.unique(np.concatenate(pairs), axis=0)


def copy_groups(sketches: Sketches) -> Ints:
    """For each row, the number of its group, which holds its copies, their copies and so on."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    later, earlier = copy_pairs(sketches).T
    links = coo_array((np.ones(len(later), bool), (later, earlier)), shape=(len(sketches),) * 2)
    return connected_components(links, directed=False)[1]


def with_hashes_of(sketches: Sketches, hashes: Ints | None = None) -> Ints:
    """Add these texts to `hashes`, a sorted set of 32-bit numbers by which a model recognises texts.

    It does not say which numbers belong to one text. Keys from boilerplate have their bits inverted.
    """
    keys = np.where(_are_rare(sketches), sketches[:, 1:], ~sketches[:, 1:])
    new = np.sort(np.concatenate([sketches[:, 0], keys.ravel()]))
    # A stable sort merges two sorted runs in linear time.
    merged = new if hashes is None else np.sort(np.concatenate([hashes, new]), kind="stable")
    return np.delete(merged, np.flatnonzero(merged[1:] == merged[:-1]))


def recognised(sketches: Sketches, hashes: Ints) -> Flags:
    """Which texts are exact or near copies of those that `hashes` were made from."""
    found, is_boilerplate = (
        rows_among(hashes, numbers.ravel()).reshape(numbers.shape) > 0
        for numbers in (sketches, ~sketches[:, 1:])
    )
    return found[:, 0] | _are_copies(found[:, 1:] & ~is_boilerplate, found[:, 1:] | is_boilerplate)


def mark_copies(documents: Iterable[Document], learnt: Ints | None) -> Iterator[tuple[Document, bool, bool]]:
    """Give each document with two flags: it copies a text in `learnt`; it copies an earlier document."""
    earlier = None
    for batch in batches(documents):
        sketches = stacked(map(sketch, batch))
        is_learnt, is_repeated = (
            np.zeros(len(batch), bool) if hashes is None else recognised(sketches, hashes)
            for hashes in (learnt, earlier)
        )
        is_repeated[copy_pairs(sketches)[:, 0]] = True
        earlier = with_hashes_of(sketches, earlier)
        yield from zip(batch, is_learnt.tolist(), is_repeated.tolist(), strict=True)


def _letters(document: Document) -> bytes:
    """The title counts only where there is no text, since a wire story is often given a new headline."""
    text = document.text if document.text.strip() else document.title
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).lower()
        for sign in _TYPOGRAPHY:
            text = text.replace(sign, "")
    data = text.encode(errors="replace")
    return data.translate(_SMALL, _NOISE) or data.strip()


def _minima(letters: bytes) -> NDArray[np.uint32]:
    """Find the least hash of any shingle, under each hash function."""
    shingles: NDArray[np.uint64] = np.ndarray(len(letters) - _SHINGLE_BYTES + 1, "<u8", letters, strides=(1,))
    mixed = shingles * _MIXER
    hashes = ((mixed ^ (mixed >> 32)) * _MIXER >> 32).astype(np.uint32)
    parts = (hashes[start : start + _SHINGLES_AT_ONCE] for start in range(0, len(hashes), _SHINGLES_AT_ONCE))
    return np.min([np.outer(_MULTIPLIERS, part).min(axis=1) for part in parts], axis=0)


def _are_rare(sketches: Sketches) -> Flags:
    """Flag the keys that few texts have: (documents, bands). Exact copies count as one text."""
    distinct = sketches[np.unique(sketches[:, 0], return_index=True)[1], 1:]
    keys, counts = np.unique(distinct, return_counts=True)
    return ~np.isin(sketches[:, 1:], keys[counts > _MOST_TEXTS_OF_A_RARE_KEY])


def _are_copies(rare_matches: Flags, matches: Flags) -> Flags:
    """Boilerplate also makes rare keys agree by chance, so each of its matches cancels a rare one."""
    rare, total = rare_matches.sum(axis=1), matches.sum(axis=1)
    return (rare - (total - rare) >= _RARE_MATCHES) | (total >= _ANY_MATCHES)
