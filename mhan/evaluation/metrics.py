"""Scores, as scikit-learn defines them, with intervals and calibration."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import betaincinv

from mhan.evaluation.outcomes import Outcome
from mhan.kernels.ragged import Flags, Floats, Ints

AUTOMATION_PRECISION = 0.95
RESAMPLES = 1000
_BINS = 10
_TAIL = 0.025
_CUT_OFFS = (1, 3, 5)
Numbers = NDArray[np.float64]


def summarise(outcome: Outcome, model: str | None, precision: float = AUTOMATION_PRECISION) -> dict[str, Any]:
    """Score one language and label set. Macro-F1 is over the labels that are true or given at least once."""
    truth, decided = outcome.truth, outcome.decided
    hits, support, claimed = (
        matrix.sum(axis=0, dtype=np.int64) for matrix in (truth * decided, truth, decided)
    )
    f1 = _ratio(2 * hits, support + claimed)
    present = np.flatnonzero(support + claimed)
    counts, documents = f1_counts(truth, decided), len(outcome.numbers)
    exact = counts[:, 0] == counts[:, 1]
    bins = reliability(outcome)
    return {
        "model": model,
        "lang": outcome.route.lang,
        "label_set": outcome.route.label_set,
        "setting": outcome.exposure,
        "multi_label": outcome.multi_label,
        "documents": documents,
        **({"llm_labelled": outcome.llm_labelled} if outcome.llm_labelled else {}),
        "accuracy": float(exact.mean()),
        "micro_f1": float(_ratio(*counts.sum(axis=0))),
        "macro_f1": float(_ratio(f1.sum(), len(present))),
        "weighted_f1": float(_ratio(f1 @ support, support.sum())),
        # The score of giving every document the commonest label among them.
        "majority": float(2 * support.max() / (support.sum() + documents)),
        "precision_at_k": {str(k): float(outcome.right[:, :k].sum() / (k * documents)) for k in _CUT_OFFS},
        "ndcg_at_k": {str(k): ndcg(outcome, k) for k in _CUT_OFFS},
        "intervals": {
            "accuracy": _binomial_interval(exact.mean(), documents),
            "micro_f1": _f1_interval(counts, outcome.multi_label),
        },
        "calibration_error": sum(b["count"] * abs(b["confidence"] - b["correct"]) for b in bins)
        / sum(b["count"] for b in bins),
        "automation": automation(outcome, precision),
        "shared_labels": int(np.count_nonzero(support[: outcome.known])),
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
        **_by_vocabulary(outcome, present, hits, support + claimed),
    }


def headline(result: dict[str, Any]) -> float:
    """Pick the main score: micro-F1 for a multi-label result, and else accuracy."""
    return result["micro_f1" if result["multi_label"] else "accuracy"]


def ndcg(outcome: Outcome, k: int) -> float:
    """Average nDCG@k over the documents. One without a true label scores 0, as in scikit-learn."""
    discounts, right = 1 / np.log2(np.arange(k) + 2), outcome.right[:, :k]
    ideal = discounts.cumsum()[np.diff(outcome.truth.indptr).clip(1, k) - 1]
    return float(np.mean(right @ discounts[: right.shape[1]] / ideal))


def _by_vocabulary(outcome: Outcome, present: Ints, hits: Ints, mentions: Ints) -> dict[str, Any]:
    """Name the labels and score each level. `mentions` is how often a label is true plus how often given."""
    if outcome.vocabulary is None:
        return {}
    levels = np.array([outcome.vocabulary.level(outcome.labels[column]) for column in present], int)
    scores = [
        {
            "level": level,
            "labels": len(columns),
            "micro_f1": float(2 * hits[columns].sum() / mentions[columns].sum()),
            "macro_f1": float(np.mean(2 * hits[columns] / mentions[columns])),
        }
        for level in np.unique(levels).tolist()
        for columns in [present[levels == level]]
    ]
    return {"names": outcome.names} | ({"levels": scores} if outcome.vocabulary.depth > 1 else {})


def f1_counts(truth: csr_array, decided: csr_array) -> Numbers:
    """Each document's part in the numerator and the denominator of micro-F1, (documents, 2)."""
    return np.column_stack(
        [2 * (truth * decided).sum(axis=1), truth.sum(axis=1) + decided.sum(axis=1)]
    ).astype(float)


def resample(values: Numbers) -> Numbers:
    """Sum `values` (documents, columns) in seeded bootstrap samples, giving (RESAMPLES, columns)."""
    # Documents with equal values are alike, so draw how many of each kind a sample has.
    kinds, counts = np.unique(values, axis=0, return_counts=True)
    return np.random.default_rng(0).multinomial(len(values), counts / len(values), RESAMPLES) @ kinds


def interval(samples: Numbers) -> list[float]:
    """Find the range of the central 95% of the samples."""
    return np.quantile(samples, [_TAIL, 1 - _TAIL]).tolist()


def _binomial_interval(share: float, documents: int) -> list[float]:
    """Give the Clopper-Pearson interval, which holds even for few documents or a perfect score."""
    right, wrong = share * documents, (1 - share) * documents
    return [
        float(betaincinv(right, wrong + 1, _TAIL)) if right else 0.0,
        float(betaincinv(right + 1, wrong, 1 - _TAIL)) if wrong else 1.0,
    ]


def _f1_interval(counts: Numbers, multi_label: bool) -> list[float]:
    """Bootstrap the `f1_counts`. If all documents score alike, that has no width, so use the binomial."""
    if multi_label:
        low, high = interval(_ratio(*resample(counts).T))
        if low < high:
            return [low, high]
    return _binomial_interval(float(_ratio(*counts.sum(axis=0))), len(counts))


def reliability(outcome: Outcome) -> list[dict[str, float]]:
    """Compare mean confidence with the share correct, in bins of equal width. Empty bins are left out."""
    _, confidence, correct = _likely(outcome)
    bins = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
    return [
        {
            "confidence": float(confidence[in_bin].mean()),
            "correct": float(correct[in_bin].mean()),
            "count": int(in_bin.sum()),
        }
        for in_bin in (bins == number for number in np.unique(bins))
    ]


def automation(outcome: Outcome, precision: float) -> dict[str, float | None]:
    """Find the lowest threshold that gives this precision, and how many documents then get a label."""
    rows, confidence, correct = _likely(outcome)
    running = correct.cumsum() / np.arange(1, len(rows) + 1)
    # A threshold cannot part equal probabilities.
    cuts = np.flatnonzero((running >= precision) & (np.diff(confidence, append=-1) < 0))
    given = cuts[-1] + 1 if len(cuts) else 0
    documents = len(np.unique(rows[:given]))
    return {
        "precision": precision,
        "threshold": float(confidence[given - 1]) if given else None,
        "documents": documents,
        "share": documents / len(outcome.numbers),
    }


def _likely(outcome: Outcome) -> tuple[Ints, Floats, Flags]:
    """List the labels that a threshold could give, surest first: their documents' rows, their probabilities,
    and whether they are true. They are each document's best, and in a multi-label set any
    above the lowest bin."""
    counted = (outcome.probabilities >= 1 / _BINS) & outcome.multi_label
    counted[:, 0] = True
    order = np.argsort(-outcome.probabilities[counted], kind="stable")
    return np.nonzero(counted)[0][order], outcome.probabilities[counted][order], outcome.right[counted][order]


def _ratio(numerator: Any, denominator: Any) -> Any:
    return numerator / np.maximum(denominator, 1)
