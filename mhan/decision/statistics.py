"""What a model keeps about its training documents: statistics and hashes, and never a text."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from mhan.data.copies import Sketches, recognised
from mhan.kernels.ragged import Flags, Floats, Ints, rows_among

# One principal axis is kept for this many documents or dimensions. Further ones are too noisy to test on.
_PER_AXIS = 4
_LEAST_VARIANCE = 1e-8
_MOST_TERMS = 100_000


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


class TermStatistics(NamedTuple):
    """The share of so many `documents` that have each of the sorted, hashed `terms`: `rates` (terms,).

    `floor` is about how common a term may be without being listed.
    """

    documents: int
    floor: float
    terms: Ints
    rates: Floats

    @classmethod
    def of(cls, documents: int, terms: Ints, rates: Floats, floor: float) -> Self:
        """Keep only the commonest terms."""
        if len(terms) > _MOST_TERMS:
            cut = float(np.partition(rates, -_MOST_TERMS)[-_MOST_TERMS])
            terms, rates, floor = terms[rates > cut], rates[rates > cut], max(floor, cut / 2)
        return cls(documents, floor, terms.astype(np.uint32), rates.astype(np.float32))

    def rates_of(self, terms: Ints) -> Floats:
        """The rate is 0 for a term that is not listed."""
        return np.pad(self.rates, (1, 0))[rows_among(self.terms, terms.astype(np.uint32))]

    def joined(self, other: "TermStatistics") -> Self:
        total, terms = self.documents + other.documents, np.union1d(self.terms, other.terms)
        rates = (self.documents * self.rates_of(terms) + other.documents * other.rates_of(terms)) / total
        floor = (self if self.documents > other.documents else other).floor
        return self.of(total, terms, rates, floor)


@dataclass(frozen=True)
class TrainingStatistics:
    """`hashes` recognise the training documents and their near copies, and are None if some were never
    hashed. `embeddings` has a language's statistics from each run that gave it enough documents. `terms`
    has those of each language whose labelled documents were all counted. `centres` has the mean of the
    network's document vectors (width,) for each label set that has label vectors."""

    hashes: Ints | None = None
    embeddings: Mapping[str, list[EmbeddingStatistics]] = field(default_factory=dict)
    terms: Mapping[str, TermStatistics] = field(default_factory=dict)
    centres: Mapping[str, Floats] = field(default_factory=dict)

    def has_learnt(self, sketches: Sketches) -> Flags | None:
        return None if self.hashes is None else recognised(sketches, self.hashes)
