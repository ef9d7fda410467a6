"""The features that a linear model has kept, and how to find them in words and documents."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from mhan.kernels.checks import check_array, check_indices, require
from mhan.kernels.compiled import checked_kernel, count_bits, kernel, prefetch
from mhan.kernels.ragged import Flags, Floats, GrowingLists, GrowingRows, Ints, look_ahead, segment_count
from mhan.scorers.base import State
from mhan.scorers.linear.features import Bags, FeatureSpec, count_terms, weigh
from mhan.scorers.linear.hashing import BUCKETS, Codes, word_buckets, word_hashes
from mhan.text.word_cache import Segmented
from mhan.text.word_list import Words

_AHEAD = 256


@dataclass(frozen=True, eq=False)
class FeatureSpace:
    """`buckets` (features,) are the features' sorted hashes, and `rounded_scales` their scales in 16 bits."""

    spec: FeatureSpec
    buckets: Codes
    rounded_scales: Floats

    def state(self) -> State:
        return State(
            {"features": asdict(self.spec)}, {"buckets": self.buckets, "scales": self.rounded_scales}
        )

    @classmethod
    def from_state(cls, state: State) -> Self:
        constants = state.entry["features"].items()
        spec: Any = {key: tuple(value) if isinstance(value, list) else value for key, value in constants}
        buckets, scales = state.arrays["buckets"], state.arrays["scales"]
        check_array(buckets, "buckets", np.uint32, (None,))
        check_indices(buckets, "buckets", BUCKETS)
        require((buckets[1:] > buckets[:-1]).all(), "buckets: not in order")
        check_array(scales, "scales", np.float16, buckets.shape)
        require((scales > 0).all(), "scales: one is not above 0")
        return cls(FeatureSpec(**spec), buckets, scales)

    @cached_property
    def scales(self) -> Floats:
        return self.rounded_scales.astype(np.float32)

    def find(self, buckets: Codes) -> tuple[Flags, Ints]:
        """Flag the hash buckets that are features, and give the number of each that is."""
        return _find(buckets, self._bitmap)

    def word_features(self, words: Sequence[str]) -> tuple[Ints, Ints, Floats, Codes]:
        """List the features of all words. Then give, for each word, how many it has, their norm, and its hash
        as in `word_hashes`."""
        buckets, counts, unspaced = word_buckets(words, self.spec.word_ngrams)
        known, features = self.find(buckets)
        hashes, counts = word_hashes(buckets, counts, unspaced), segment_count(known, counts)
        return features, counts, _norms(self.scales, features, counts), hashes

    def weights(self, segmented: Segmented, word_norms: Floats, hashes: Codes) -> Bags:
        """Give each document's terms with their weights. The arrays have a row for each word of the cache."""
        return weigh(self.spec, count_terms(self.spec, segmented, hashes, self.find), word_norms, self.scales)

    @cached_property
    def _bitmap(self) -> Ints:
        return _as_bitmap(self.buckets, np.zeros((BUCKETS // 32, 2), np.uint32))


class WordFeatures:
    """Caches the result of `FeatureSpace.word_features` for each word of a WordCache."""

    def __init__(self, space: FeatureSpace) -> None:
        self._space = space
        self.features = GrowingLists(np.int32)
        self.norms, self.hashes = GrowingRows(np.float32), GrowingRows(np.uint32)

    @property
    def nbytes(self) -> int:
        return self.features.nbytes + self.norms.rows.nbytes + self.hashes.rows.nbytes

    def add(self, words: Words) -> None:
        features, counts, norms, hashes = self._space.word_features(words)
        self.features.extend(features, counts)
        self.norms.extend(norms)
        self.hashes.extend(hashes)


@checked_kernel
def _norms(scales: Floats, features: Ints, counts: Ints) -> Floats:
    # Each word's sum is a difference of a running sum, which needs no branch at the end of each word.
    running, norms, end = np.empty(len(features) + 1), np.empty(len(counts), np.float32), 0
    running[0] = total = 0.0
    for item, feature in enumerate(features):
        look_ahead(scales, features, item)
        total += np.float64(scales[np.uint64(feature)]) ** 2
        running[item + 1] = total
    for word, count in enumerate(counts):
        norms[word], end = np.sqrt(running[end + count] - running[end]), end + count
    return norms


@checked_kernel
def _as_bitmap(buckets: Codes, blocks: Ints) -> Ints:
    """Fill `blocks` with a bit for each bucket, 32 to a block, and the number of features before each
    block."""
    for feature in range(len(buckets) - 1, -1, -1):
        block = np.uint64(buckets[feature] >> 5)
        blocks[block, 0], blocks[block, 1] = blocks[block, 0] | 1 << (buckets[feature] & 31), feature
    return blocks


@kernel
def _find(buckets: Codes, blocks: Ints) -> tuple[Flags, Ints]:
    known, features, count = np.empty(len(buckets), np.bool_), np.empty(len(buckets) + 1, np.int32), 0
    for place, bucket in enumerate(buckets):
        block = np.uint64(bucket >> 5)
        prefetch(blocks, 2 * (buckets[np.uint64(min(place + _AHEAD, len(buckets) - 1))] >> 5))
        # Shift so that the bucket's bit is the highest, and those of later buckets are gone.
        up_to = np.uint64(blocks[block, 0]) << np.uint64(32 + (~bucket & 31))
        known[place], features[np.uint64(count)] = (
            np.int64(up_to) < 0,
            blocks[block, 1] + count_bits(up_to) - 1,
        )
        count += known[place]
    return known, features[:count]
