"""Is a new model really better than an old one? A paired bootstrap over the documents that both scored."""

from typing import Any

import numpy as np

from mhan.evaluation.metrics import f1_counts, interval, resample
from mhan.evaluation.outcomes import Outcome

# A verdict needs this many documents on which the models differ. Fewer can all favour one model by luck more
# than one time in twenty, which a bootstrap does not see.
_FEWEST_DIFFERING = 6


def compare(new: Outcome, old_outcomes: list[Outcome], old_name: str | None) -> dict[str, Any] | None:
    """Compare by micro-F1, which is accuracy where every document has one label and gets one."""
    # Where a document has several label sets, it is in several outcomes.
    alike = [old for old in old_outcomes if old.route == new.route]
    old_outcomes = alike or old_outcomes
    numbers = np.concatenate([old.numbers for old in old_outcomes])
    old_counts = np.concatenate([f1_counts(old.truth, old.decided) for old in old_outcomes])
    _, in_new, in_old = np.intersect1d(new.numbers, numbers, return_indices=True)
    if not len(in_new):
        return None
    counts = np.column_stack([f1_counts(new.truth, new.decided)[in_new], old_counts[in_old]])
    # Where no label is true or decided, F1 is 0.
    least = np.array([0, 1, 0, 1])
    totals, sums = np.maximum(counts.sum(axis=0), least), np.maximum(resample(counts), least)
    low, high = interval(sums[:, 0] / sums[:, 1] - sums[:, 2] / sums[:, 3])
    differing = np.any(counts[:, :2] != counts[:, 2:], axis=1).sum()
    clear = differing >= _FEWEST_DIFFERING and not low <= 0 <= high
    return {
        "model": old_name,
        "documents": len(in_new),
        "micro_f1": float(totals[2] / totals[3]),
        "difference": float(totals[0] / totals[1] - totals[2] / totals[3]),
        "interval": [low, high],
        "verdict": ("better" if low > 0 else "worse") if clear else "no clear difference",
    }
