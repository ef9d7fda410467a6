"""What attention favours before it has learnt anything. Each prior is the logarithm of a weight."""

import numpy as np

from mhan.kernels.ragged import Floats, Ints, bounds

# The token of this rank counts half as much as the rarest.
_HALF_WEIGHT_RANK = 2500
# The first sentence, which is the title if there is one, counts so many times.
_FIRST_SENTENCE_WEIGHT = 3
# Later sentences fade by the square root of their place, from about this one on.
_LEAD_SENTENCES = 4


def token_prior(ids: Ints) -> Floats:
    """Smooth inverse frequency (Arora et al. 2017). Ids run from common to rare, so Zipf's law gives it."""
    return np.log((ids + 1) / (ids + _HALF_WEIGHT_RANK), dtype=np.float32)


def sentence_prior(lengths: Ints, counts: Ints) -> Floats:
    """From the tokens in each sentence (sentences,), and the sentences in each document (documents,).

    A normalised mean of n tokens weighs as their sum does if it is multiplied by the square root of n.
    Sentences without tokens take no place.
    """
    before = bounds(lengths > 0)
    places = before[:-1] - np.repeat(before[bounds(counts)[:-1]], counts)
    weights = np.sqrt(np.maximum(lengths, 1) / (1 + places / _LEAD_SENTENCES))
    return np.log(np.where(places, weights, _FIRST_SENTENCE_WEIGHT * weights), dtype=np.float32)
