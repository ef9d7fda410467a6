"""Find the lowest threshold whose precision holds with a given confidence.

This is Learn then Test (Angelopoulos et al. 2021): thresholds are tested from strict to lax with a binomial
bound, and the first failure ends the search, so trying many of them costs no confidence. Where to start
depends on the probabilities alone, and not on which of them were right.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import bdtrin, betainc

from mhan.kernels.ragged import Flags, Floats, Ints, bounds, ranges

# To estimate how many documents a guarantee needs, the sample is imagined larger by each of these factors.
_GROWTH = np.geomspace(1.25, 100, 60)
# A few documents without a mistake do not show that there will be none.
_UNSEEN_ERRORS = 0.5
# The estimate asks for a p-value that is this many times lower than a guarantee needs.
_SPARE_FACTOR = 4
# Starting too lax ends the search at once, so the start allows for this many times the expected mistakes.
_PESSIMISM = 1.6
# So does starting on a few labels, since people's labels have mistakes however sure a model is. The start
# takes each label to be wrong at no less than this share of the allowed rate.
_LEAST_ERROR_SHARE = 0.55
# The search starts no laxer than where those mistakes would have this p-value.
_SAFE_P_VALUE = 0.001


class Claims(NamedTuple):
    """Labels that might be given: the document of each, its probability and whether it is right."""

    documents: Ints
    probabilities: Floats
    right: Flags


class Ladder:
    """Counts the labels and the errors that each possible threshold would give, from the strictest down."""

    def __init__(self, claims: Claims) -> None:
        order = np.argsort(-claims.probabilities, kind="stable")
        documents, chances, wrong = claims.documents[order], claims.probabilities[order], ~claims.right[order]
        # A threshold cannot part equal probabilities.
        cuts = np.flatnonzero(np.diff(chances, append=-1) < 0)
        self._thresholds, self._given = chances[cuts], cuts + 1
        self._errors = wrong.cumsum()[cuts]
        self._risks = 1 - chances.astype(float)
        self._error_squares = _squares_by_document(documents, wrong)[cuts]
        self._together = _squares_by_document(documents, np.ones(len(order), bool))[cuts] / self._given

    def threshold(self, precision: float, confidence: float) -> float | None:
        if not len(self._given):
            return None
        # The best places to test are those where one more mistake has just become allowed.
        allowed = np.arange(self._given[-1] * (1 - precision) + 1)
        steps = np.searchsorted(self._given, bdtrin(allowed, 1 - confidence, 1 - precision))
        steps = np.unique(np.append(steps, len(self._given)).clip(max=len(self._given) - 1))
        steps = steps[np.argmin(self._feared_p_values(precision)[steps]) :]
        passes = self._p_values(self._errors, self._error_squares, precision)[steps] <= 1 - confidence
        passed = steps[np.logical_and.accumulate(passes)]
        return float(self._thresholds[passed[-1]]) if len(passed) else None

    def growth_needed(self, precision: float, confidence: float) -> float | None:
        """Estimate by what factor the sample must grow to give a threshold, or None if no size would do."""
        errors, squares = (counts + _UNSEEN_ERRORS for counts in (self._errors, self._error_squares))
        expected = self._risks.cumsum()[self._given - 1]
        errors, squares = np.maximum(errors, expected), np.maximum(squares, expected)
        for growth in _GROWTH.tolist() if len(errors) else ():
            start = np.argmin(self._feared_p_values(precision, growth))
            # A larger sample may have more mistakes by chance, so a bare pass on this one promises little.
            p_value = self._p_values(growth * errors, growth * squares, precision, growth)[start]
            if p_value <= (1 - confidence) / _SPARE_FACTOR:
                return growth
        return None

    def _feared_p_values(self, precision: float, growth: float = 1) -> Floats:
        """The search starts at the first of the lowest, where a pass is likeliest."""
        risks = np.maximum(_PESSIMISM * self._risks, _LEAST_ERROR_SHARE * (1 - precision))
        feared = growth * risks.cumsum()[self._given - 1]
        return self._p_values(feared, feared, precision, growth).clip(min=_SAFE_P_VALUE)

    def _p_values(self, errors: Floats, squares: Floats, precision: float, growth: float = 1) -> Floats:
        """Give the chance of so few errors if the precision were just too low (Clopper and Pearson).

        A document's labels tend to be wrong together, so the counts are divided by the design effect (Korn
        and Graubard). It allows for one more document that is all wrong, and is 1 with one label a document.
        """
        effect = (squares + self._together) / (errors + 1)
        return betainc((growth * self._given - errors).clip(0) / effect, errors / effect + 1, precision)


def fewest_documents(precision: float, confidence: float) -> int:
    """Give the size of the smallest sample that can show this precision, which has no error at all."""
    return int(np.ceil(np.log(1 - confidence) / np.log(precision)))


def _squares_by_document(documents: Ints, counted: Flags) -> Ints:
    """Give a running total over the claims: the sum of the squares of each document's `counted` claims."""
    places = np.flatnonzero(counted)
    places = places[np.argsort(documents[places], kind="stable")]
    sizes, steps = np.bincount(documents[places]), np.zeros(len(documents), np.int64)
    steps[places] = 2 * ranges(np.zeros_like(sizes), sizes) + 1
    return bounds(steps)[1:]
