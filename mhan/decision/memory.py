"""What a model keeps about its training documents: statistics and hashes, and never a text."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from mhan.kernels.ragged import Flags, Floats, Ints, rows_among

# There is an axis for so many documents and dimensions. The lesser axes are too ill measured to test on.
_PER_AXIS = 4
_LEAST_VARIANCE = 1e-8


class Spread(NamedTuple):
    """Where the gists of so many `documents` lie: their `mean` (width,), and their main `axes` (axes, width),
    each divided by the standard deviation along it."""

    documents: int
    mean: Floats
    axes: Floats

    @classmethod
    def of(cls, gists: Floats) -> Self:
        mean, count = gists.mean(axis=0), min(gists.shape) // _PER_AXIS
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(gists, rowvar=False)))
        main = np.flatnonzero(variances > _LEAST_VARIANCE)[::-1][:count]
        return cls(len(gists), mean, (axes[:, main] / np.sqrt(variances[main])).T.astype(np.float32))


@dataclass(frozen=True)
class Memory:
    """`hashes` are the sorted low 32 bits of the training documents' fingerprints, and are None if some are
    not known. `spreads` has one for each run that taught a language enough documents."""

    hashes: Ints | None = None
    spreads: Mapping[str, list[Spread]] = field(default_factory=dict)

    def has_learnt(self, fingerprints: Iterable[int]) -> Flags | None:
        return None if self.hashes is None else rows_among(self.hashes, shortened(fingerprints)) > 0


def shortened(fingerprints: Iterable[int]) -> Ints:
    return np.fromiter((own % 2**32 for own in fingerprints), np.uint32)
