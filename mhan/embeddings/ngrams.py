"""fastText's character n-grams: how they are hashed into buckets, and the vectors they give a word."""

from dataclasses import dataclass

import numpy as np

from mhan.embeddings.embedding import Table, unit_rows
from mhan.kernels.checks import check_array, check_indices, require
from mhan.kernels.ragged import Floats, Ints, owners, segment_sum

_FNV_START = np.uint32(2166136261)
_FNV_PRIME = np.uint32(16777619)
_WORDS_AT_ONCE = 2048


@dataclass(frozen=True)
class NgramHasher:
    """Hashes the n-grams of `<word>`, from `shortest` to `longest` characters, into `buckets` buckets."""

    shortest: int
    longest: int
    buckets: int
    lowercase: bool = False

    def __post_init__(self) -> None:
        require(0 < self.buckets < 2**32, "the number of n-gram buckets is out of range")

    def __call__(self, words: list[str]) -> tuple[Ints, Ints]:
        """The bucket of each n-gram and the index of its word, both (n-grams,), in no particular order."""
        marked = [f"<{word.lower() if self.lowercase else word}>" for word in words]
        lengths = np.array([len(word) for word in marked], np.int64)
        # fastText hashes signed bytes, so those above 127 are sign-extended.
        signed = np.frombuffer("".join(marked).encode(errors="replace"), np.int8)
        codes = signed.astype(np.uint32)
        starts = np.flatnonzero(signed >= -64)
        sizes = np.diff(starts, append=len(signed))
        word = owners(lengths)
        left = np.cumsum(lengths)[word] - np.arange(len(word))

        first = np.arange(len(word))
        hashes = np.full(len(word), _FNV_START)
        buckets: list[Ints] = [np.empty(0, np.uint32)]
        sources: list[Ints] = [np.empty(0, np.int64)]
        for n in range(1, min(self.longest, lengths.max(initial=0)) + 1):
            fits = left[first] >= n
            first, hashes = first[fits], hashes[fits]
            last = first + n - 1
            for byte in range(sizes.max()):
                more = sizes[last] > byte
                hashes[more] = (hashes[more] ^ codes[starts[last[more]] + byte]) * _FNV_PRIME
            if n >= self.shortest:
                # "<" or ">" alone is no n-gram.
                real = (left > 1) & (left < lengths[word]) if n == 1 else slice(None)
                buckets.append(hashes[real] % np.uint32(self.buckets))
                sources.append(word[first[real]])
        return np.concatenate(buckets).astype(np.int64), np.concatenate(sources)


@dataclass(frozen=True)
class NgramVectors:
    """`table` has a vector for each of the ascending buckets `ids`. Any other bucket's vector is zero."""

    hasher: NgramHasher
    ids: Ints
    table: Table

    def __post_init__(self) -> None:
        check_array(self.ids, "the n-gram buckets", shape=(len(self.table),))
        check_indices(self.ids, "the n-gram buckets", self.hasher.buckets)
        require(len(self.ids) and (self.ids[1:] > self.ids[:-1]).all(), "the n-gram buckets do not ascend")

    def compose(self, words: list[str]) -> Floats:
        """The sum of each word's n-gram vectors at length 1, (words, width); zero if none is stored."""
        vectors = np.empty((len(words), self.table.width), np.float32)
        for start in range(0, len(words), _WORDS_AT_ONCE):
            some = words[start : start + _WORDS_AT_ONCE]
            buckets, word = self.hasher(some)
            rows = np.searchsorted(self.ids, buckets).clip(max=len(self.ids) - 1)
            kept = self.ids[rows] == buckets
            rows, word = rows[kept], word[kept]
            distinct, picks = np.unique(rows[np.argsort(word, kind="stable")], return_inverse=True)
            sums = segment_sum(self.table[distinct], np.bincount(word, minlength=len(some)), picks)
            vectors[start : start + len(some)] = unit_rows(sums)
        return vectors
