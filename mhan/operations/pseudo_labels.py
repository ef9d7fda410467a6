"""Guess the labels of an untrained language's documents from the network's biased logits and their words.

The mean logit would show the bias only if the classes were balanced, so a mixture model estimates the bias
and the classes' shares together. Documents with like words then vote on each other's labels.
"""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from mhan.data.document import Document
from mhan.decision.scores import softmax
from mhan.kernels.ragged import Floats
from mhan.scorers.linear.design import Selection, count
from mhan.scorers.linear.features import FeatureSpec
from mhan.scorers.linear.svm import gram_matrix

# With fewer documents than this, trust is multiplied by the second number and no linear model is fitted.
FEWEST_DOCUMENTS, _TRUST_OF_FEW = 50, 0.3
_HALF_TRUST_DOCUMENTS = 20
# Trust rises from 0 to 1 across either range. The first is of how well the words' vote agrees with the
# mixture, and the second of the size of the bias in standard deviations of the logits.
_AGREEMENT, _BIAS_TO_SPREAD = (0.55, 0.8), (1.0, 1.5)

# The mixture starts from these shares of the mean logit as its bias, with logits sharpened by this factor.
_STARTING_SHARES, _STARTING_SHARPNESS, _MIXTURE_STEPS = (0, 0.5, 1), 3, 30
_PSEUDO_DOCUMENTS_PER_CLASS, _LEAST_SCALE, _LEAST_VARIANCE, _LEAST_BELIEF = 3, 0.05, 1e-3, 1e-4
# Between fits that are alike, the smaller bias wins: its prior has this many times the noise's variance.
_BIAS_PRIOR = 25

# Before the vote, a guess blends the mixture's log-probability, at the first weight, with the corrected
# logit. That logit includes the logarithm of the class's smoothed share, at the second weight.
_BELIEF_SHARE, _CLASS_SHARE_WEIGHT, _CLASS_SHARE_SMOOTHING = 0.25, 0.5, 0.02
# Words also find topics within a dominant class, so their vote falls with this power of the others' share.
_VOTE_WEIGHT, _BALANCE_POWER, _VOTE_ROUNDS = 15, 2.5, 8
_TINY = 1e-9


def trust_of_size(documents: int) -> float:
    return documents / (documents + _HALF_TRUST_DOCUMENTS)


def guess_labels(
    documents: list[Document], logits: Floats, sharpness: float, means: Floats, faith: float = 0
) -> tuple[float, Floats, Floats]:
    """Give the trust in the guess (0 to 1), the bias (labels,) and probabilities (documents, labels).

    Trust is low on single sentences, where the vote disagrees with the mixture and adapting would do harm.
    """
    bias, beliefs = fit_mixture(logits, means, faith)
    bias *= trust_of_size(len(documents))
    vote, guesses = _vote_by_words(documents), softmax(beliefs)
    shares = guesses.mean(axis=0)
    agreement = (vote(guesses) * (guesses - shares)).mean() / (guesses - shares).std().clip(_TINY)
    spread = np.sqrt((logits - logits.mean(axis=1, keepdims=True)).var(axis=0).sum()).clip(_TINY)
    signs = (agreement, _AGREEMENT), (np.linalg.norm(bias) / spread, _BIAS_TO_SPREAD)
    trust = max(float(np.interp(sign, span, (0, 1))) for sign, span in signs)
    trust *= 1 if len(documents) >= FEWEST_DOCUMENTS else _TRUST_OF_FEW

    corrected = sharpness * (logits - bias) + _CLASS_SHARE_WEIGHT * np.log(shares + _CLASS_SHARE_SMOOTHING)
    start = (
        trust * ((1 - _BELIEF_SHARE) * corrected + _BELIEF_SHARE * beliefs) + (1 - trust) * sharpness * logits
    )
    weight = _VOTE_WEIGHT * trust * max(1 - shares.max(), 0) ** _BALANCE_POWER
    guesses = softmax(start)
    for _ in range(_VOTE_ROUNDS):
        guesses = softmax(start + weight * vote(guesses))
    return trust, bias, guesses


def fit_mixture(logits: Floats, means: Floats, faith: float = 0) -> tuple[Floats, Floats]:
    """Fit `logits = bias + scale * means[class] + noise` by expectation-maximisation.

    Weak logits fit one large class as well as several. Against that, the classes' sizes before any correction
    count `faith` times as much as the fit's own.
    logits (documents, labels) -> the bias (labels,), and log-probabilities (documents, labels).
    """
    logits = logits - logits.mean(axis=1, keepdims=True)
    (documents, labels), sizes = logits.shape, (means**2).sum(axis=1)
    fits, uncorrected = [], softmax(_STARTING_SHARPNESS * logits).sum(axis=0)
    prior_counts = _PSEUDO_DOCUMENTS_PER_CLASS + faith * uncorrected
    for start in _STARTING_SHARES:
        bias = start * logits.mean(axis=0)
        beliefs = softmax(_STARTING_SHARPNESS * (logits - bias))
        for _ in range(_MIXTURE_STEPS):
            counts, expected = beliefs.sum(axis=0) + prior_counts, beliefs @ means
            scale = max(((logits - bias) * expected).sum() / (beliefs @ sizes).sum(), _LEAST_SCALE)
            bias = (logits - scale * expected).mean(axis=0)
            shifted = logits - bias
            distances = (shifted**2).sum(axis=1)[:, None] - 2 * scale * shifted @ means.T + scale**2 * sizes
            variance = max((beliefs * distances).sum() / (documents * (labels - 1)), _LEAST_VARIANCE)
            joint = np.log(counts / counts.sum()) - distances / (2 * variance)
            beliefs = softmax(joint)
        likelihood = np.logaddexp.reduce(joint, axis=1).mean() - (labels - 1) / 2 * np.log(variance)
        fits.append(
            (likelihood - bias @ bias / (2 * _BIAS_PRIOR * variance), bias, np.log(beliefs + _LEAST_BELIEF))
        )
    return max(fits, key=lambda fit: fit[0])[1:]


def _vote_by_words(documents: list[Document]) -> Callable[[Floats], Floats]:
    """Make a function that predicts each document's probabilities from those of all the others, by ridge
    regression on their words. Its results are standardised."""
    counts = count(FeatureSpec(), documents)
    gram = gram_matrix(
        *counts.design(counts.choose(csr_array((len(documents), 0)), Selection(by_labels=False)))
    )
    lengths = np.sqrt(np.maximum(gram.diagonal(), _TINY))
    gram /= np.outer(lengths, lengths)
    gram += gram.mean() - gram.mean(axis=0) - gram.mean(axis=1)[:, None]
    inverse = np.linalg.inv(gram + np.eye(len(gram), dtype=np.float32))

    def left_out(probabilities: Floats) -> Floats:
        centred = probabilities - probabilities.mean(axis=0)
        said = centred - inverse @ centred / inverse.diagonal()[:, None]
        return said / (said.std() + _TINY)

    return left_out
