"""Pairs of neighbouring words, such as `not good`. Their hashes are part of the model format."""

import numpy as np

from mhan.kernels.ragged import Ints, bounds
from mhan.scorers.linear.hashing import PAIR_BUCKETS, Codes

# This bucket stands where no pair ends, and is never a feature.
NO_PAIR = PAIR_BUCKETS
_MULTIPLIERS = np.uint32(0x9E3779B1), np.uint32(0x85EBCA6B)
# A 32-bit hash loses this many bits to become one of the 2²¹ buckets of pairs.
_DROPPED_BITS = 11


def pair_buckets(hashes: Codes, lengths: Ints) -> Codes:
    """Hash each word together with the one before it in its document, (words,).

    `hashes` (words,) are those of `word_hashes`, and `lengths` (documents,) count the documents' words.
    Scripts without spaces form no pairs, since their n-grams already cross words.
    """
    before = np.roll(hashes, 1)
    before[bounds(lengths)[:-1][lengths > 0]] = 0
    mixed = (before * _MULTIPLIERS[0] ^ hashes) * _MULTIPLIERS[1] >> _DROPPED_BITS
    return mixed * (np.minimum(before, hashes) > 0) | np.uint32(PAIR_BUCKETS)
