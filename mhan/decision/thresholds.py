"""Decide on labels from their probabilities, and fit the thresholds of multi-label sets."""

import numpy as np

from mhan.kernels.ragged import Flags, Floats, Ints

USUAL_THRESHOLD = 0.4
_THRESHOLDS = np.linspace(0.1, 0.7, 25, dtype=np.float32)
# A label gets a threshold of its own from this many dev documents.
_OWN_THRESHOLD_SUPPORT = 30
# Smoothing the F1 over thresholds finds the middle of a plateau, and passes over a lucky spike.
_SMOOTHING = (1, 2, 3, 2, 1)
_TIE_BREAK = 1e-6


def decide(
    probabilities: Floats,
    multi_label: bool,
    thresholds: Floats,
    threshold: float | None = None,
    *,
    fewest: int = 1,
) -> Flags:
    """Flag the labels that each document gets, from probabilities (documents, candidates).

    Where several may apply, it gets its `fewest` best ones in any case, unless a `threshold` is given.
    """
    best = np.arange(probabilities.shape[1]) == probabilities.argmax(axis=1)[:, None]
    if threshold is not None:
        return (probabilities >= threshold) & (best | multi_label)
    if multi_label and fewest > 1:
        np.put_along_axis(best, np.argsort(-probabilities, axis=1, kind="stable")[:, :fewest], True, axis=1)
    return (best & (fewest > 0)) | (probabilities >= thresholds) if multi_label else best


def best_threshold(
    probabilities: Floats, truth: Floats, true_labels: float, may_be_empty: bool = False
) -> tuple[float, float]:
    """Find the one threshold for all labels that has the best micro-F1, and give that F1 too.

    The arrays are (documents, candidates). `true_labels` counts all true labels, even those that are no
    candidates.
    """
    decisions = (
        decide(probabilities, True, threshold, fewest=int(not may_be_empty)) for threshold in _THRESHOLDS
    )
    f1 = np.array([2 * truth[given].sum() / max(given.sum() + true_labels, 1) for given in decisions])
    smooth = np.convolve(np.pad(f1, len(_SMOOTHING) // 2, "edge"), _SMOOTHING, "valid")
    best = np.argmax(smooth - _TIE_BREAK * np.abs(_THRESHOLDS - USUAL_THRESHOLD))
    return float(_THRESHOLDS[best]), float(f1[best])


def label_thresholds(
    candidates: Ints, probabilities: Floats, truth: Floats, support: Floats, may_be_empty: bool
) -> Floats:
    """Fit a threshold for each label. All start at the best shared one, and common labels move half way from
    it to their own best.

    `support` (labels,) counts each label's documents, and the other arrays are (documents, candidates).
    """
    common, f1 = best_threshold(probabilities, truth, support.sum(), may_be_empty)
    thresholds = np.full(len(support), common, np.float32)
    likely = probabilities >= _THRESHOLDS[0]
    labels, chances, truth = candidates[likely], probabilities[likely], truth[likely]
    for label in np.flatnonzero(support >= _OWN_THRESHOLD_SUPPORT):
        # Giving a label raises micro-F1 when its chance of being right is above half of that F1.
        gains = (truth[labels == label] - f1 / 2) @ (chances[labels == label, None] >= _THRESHOLDS)
        best = _THRESHOLDS[np.argmax(gains - _TIE_BREAK * np.abs(_THRESHOLDS - common))]
        thresholds[label] = (best + common) / 2
    return thresholds
