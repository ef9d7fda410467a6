"""Scores, as scikit-learn defines them, with intervals and calibration."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mhan.evaluation.outcomes import Outcome
from mhan.ragged import Flags

AUTOMATION_PRECISION = 0.95
RESAMPLES = 1000
_BINS = 10
Numbers = NDArray[np.float64]


def summarise(outcome: Outcome, model: str | None, precision: float = AUTOMATION_PRECISION) -> dict[str, Any]:
    """One entry of `results`. The macro mean is over the labels that are true or decided at least once."""
    truth, decided = outcome.truth, outcome.decided
    hits, support, claimed = (truth & decided).sum(axis=0), truth.sum(axis=0), decided.sum(axis=0)
    f1 = _ratio(2 * hits, support + claimed)
    present = np.flatnonzero(support + claimed)
    exact = (truth == decided).all(axis=1)
    ranked = np.take_along_axis(
        truth, np.argsort(-outcome.probabilities, axis=1, kind="stable")[:, :5], axis=1
    )
    sums = resample(np.column_stack([exact, f1_counts(truth, decided)]))
    bins = reliability(outcome)
    return {
        "model": model,
        "lang": outcome.route.lang,
        "label_set": outcome.route.label_set,
        "setting": outcome.setting,
        "multi_label": outcome.multi_label,
        "documents": len(truth),
        "accuracy": float(exact.mean()),
        "micro_f1": micro_f1(truth, decided),
        "macro_f1": float(f1[present].mean()),
        "weighted_f1": float(f1 @ support / support.sum()),
        # The score of giving every document the commonest label among them.
        "majority": float(2 * support.max() / (support.sum() + len(truth))),
        "precision_at_k": {str(k): float(ranked[:, :k].sum() / (k * len(truth))) for k in (1, 3, 5)},
        "intervals": {
            "accuracy": interval(sums[:, 0] / len(truth)),
            "micro_f1": interval(sums[:, 1] / sums[:, 2]),
        },
        "calibration_error": sum(b["count"] * abs(b["confidence"] - b["correct"]) for b in bins)
        / sum(b["count"] for b in bins),
        "automation": automation(outcome, precision),
        "shared_labels": int(np.count_nonzero(support[: outcome.probabilities.shape[1]])),
        "unseen_labels": outcome.unseen_labels,
        "per_label": {
            outcome.labels[column]: {
                "precision": float(_ratio(hits[column], claimed[column])),
                "recall": float(_ratio(hits[column], support[column])),
                "f1": float(f1[column]),
                "support": int(support[column]),
            }
            for column in present
        },
    }


def headline(result: dict[str, Any]) -> float:
    """Micro-F1 for a multi-label result, else accuracy."""
    return result["micro_f1" if result["multi_label"] else "accuracy"]


def micro_f1(truth: Flags, decided: Flags) -> float:
    return float(_ratio(*f1_counts(truth, decided).sum(axis=0)))


def f1_counts(truth: Flags, decided: Flags) -> Numbers:
    """Each document's part in the numerator and the denominator of micro-F1, (documents, 2)."""
    return np.column_stack(
        [2 * (truth & decided).sum(axis=1), truth.sum(axis=1) + decided.sum(axis=1)]
    ).astype(float)


def resample(values: Numbers) -> Numbers:
    """values (documents, columns) -> their sums in seeded bootstrap samples, (RESAMPLES, columns)."""
    # Documents with equal values are alike, so draw how many of each kind a sample has.
    kinds, counts = np.unique(values, axis=0, return_counts=True)
    return np.random.default_rng(0).multinomial(len(values), counts / len(values), RESAMPLES) @ kinds


def interval(samples: Numbers) -> list[float]:
    """The central 95%."""
    return np.quantile(samples, [0.025, 0.975]).tolist()


def reliability(outcome: Outcome) -> list[dict[str, float]]:
    """Mean confidence against the share correct, in ten bins of equal width; empty ones are left out.

    It counts each document's best label, and for a multi-label set also any other label from 0.1 up.
    """
    probabilities = outcome.probabilities
    counted = np.arange(probabilities.shape[1]) == probabilities.argmax(axis=1)[:, None]
    if outcome.multi_label:
        counted |= probabilities >= 1 / _BINS
    confidence, correct = probabilities[counted], outcome.truth[:, : probabilities.shape[1]][counted]
    bins = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
    return [
        {
            "confidence": float(confidence[own].mean()),
            "correct": float(correct[own].mean()),
            "count": int(own.sum()),
        }
        for own in (bins == number for number in np.unique(bins))
    ]


def automation(outcome: Outcome, precision: float) -> dict[str, float | None]:
    """The lowest `--threshold` at which the labels given are this precise, and how many documents get one."""
    probabilities = outcome.probabilities
    rows, columns = np.nonzero(probabilities >= np.minimum(probabilities.max(axis=1, keepdims=True), 0.1))
    if not outcome.multi_label:
        rows, columns = np.arange(len(probabilities)), probabilities.argmax(axis=1)
    order = np.argsort(-probabilities[rows, columns], kind="stable")
    rows, columns = rows[order], columns[order]
    confidence = probabilities[rows, columns]
    running = outcome.truth[rows, columns].cumsum() / np.arange(1, len(rows) + 1)
    # A threshold cannot part equal probabilities.
    cuts = np.flatnonzero((running >= precision) & (np.diff(confidence, append=-1) < 0))
    given = cuts[-1] + 1 if len(cuts) else 0
    documents = len(np.unique(rows[:given]))
    return {
        "precision": precision,
        "threshold": float(confidence[given - 1]) if given else None,
        "documents": documents,
        "share": documents / len(probabilities),
    }


def _ratio(numerator: Any, denominator: Any) -> Any:
    return numerator / np.maximum(denominator, 1)
