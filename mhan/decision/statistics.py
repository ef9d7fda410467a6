"""What a model keeps about its training documents: statistics and hashes, and never a text."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from mhan.data.copies import Sketches, recognised
from mhan.kernels.ragged import Flags, Floats, Ints

# One principal axis is kept for this many documents or dimensions. Further ones are too noisy to test on.
_PER_AXIS = 4
_LEAST_VARIANCE = 1e-8


class EmbeddingStatistics(NamedTuple):
    """The distribution of the mean embeddings of this many `documents`: their `mean` (width,), and their
    principal `axes` (axes, width), each divided by the standard deviation along it."""

    documents: int
    mean: Floats
    axes: Floats

    @classmethod
    def of(cls, means: Floats) -> Self:
        mean, count = means.mean(axis=0), min(means.shape) // _PER_AXIS
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(means, rowvar=False)))
        main = np.flatnonzero(variances > _LEAST_VARIANCE)[::-1][:count]
        return cls(len(means), mean, (axes[:, main] / np.sqrt(variances[main])).T.astype(np.float32))


@dataclass(frozen=True)
class TrainingStatistics:
    """`hashes` recognise the training documents and their near copies, and are None if some were never
    hashed. `embeddings` has a language's statistics from each run that gave it enough documents."""

    hashes: Ints | None = None
    embeddings: Mapping[str, list[EmbeddingStatistics]] = field(default_factory=dict)

    def has_learnt(self, sketches: Sketches) -> Flags | None:
        return None if self.hashes is None else recognised(sketches, self.hashes)
