"""The report of `mhan evaluate --html`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mhan.data.batching import batches
from mhan.data.document import Document
from mhan.data.targets import values_at
from mhan.evaluation.metrics import reliability
from mhan.evaluation.outcomes import Outcome
from mhan.kernels.ragged import Ints
from mhan.report.charts import calibration_chart, training_charts
from mhan.report.explanation_card import Card
from mhan.report.tables import commonest_labels, weakest_label
from mhan.report.templates import write_page
from mhan.runtime.predictor import Predictor

_MISTAKES = 5
_MATRIX_LABELS = 25
_LISTED_LABELS = 200
_UNSCORED_ROWS = 50


class Confusion(NamedTuple):
    """A row of counts for each true label. The columns are the labels decided, where None is no label."""

    columns: list[str | None]
    rows: dict[str, list[int]]


def write_evaluation(
    path: Path,
    predictor: Predictor,
    documents: Sequence[Document],
    outcomes: list[Outcome],
    results: list[dict[str, Any]],
    label_set: str | None,
    threshold: float | None,
) -> None:
    """Write the page. `results` summarise `outcomes`, which came from `documents` with these options."""
    sections = [
        {
            "result": result,
            "labels": (listed := commonest_labels(result, _LISTED_LABELS)),
            "weakest": weakest_label(listed),
            "undecided": int(
                np.count_nonzero((outcome.decided.sum(axis=1) == 0) & (outcome.truth.sum(axis=1) > 0))
            ),
            "confusion": confusion(outcome),
            "calibration": calibration_chart(reliability(outcome)),
            "mistakes": _explain_mistakes(predictor, documents, outcome, threshold, result.get("names", {})),
        }
        for outcome, result in zip(outcomes, results, strict=True)
    ]
    curves = training_charts(predictor.model.metrics.get("history", []))
    unscored = _unscored(predictor, documents, outcomes, label_set)
    write_page(
        path,
        "evaluation.html",
        results=results,
        sections=sections,
        curves=curves,
        threshold=threshold,
        scored=len(documents) - unscored.total(),
        read=len(documents),
        unscored=unscored.most_common(_UNSCORED_ROWS),
    )


def _unscored(
    predictor: Predictor, documents: Sequence[Document], outcomes: list[Outcome], label_set: str | None
) -> Counter[tuple[str | None, str]]:
    """Count the documents that were not scored, by language and reason."""
    scored = {number for outcome in outcomes for number in outcome.numbers.tolist()}
    left = batches(document for number, document in enumerate(documents) if number not in scored)
    predictions = (found for batch in left for found in predictor.predict(batch, label_set))
    return Counter((found.lang, found.error or "it has no label") for found in predictions)


def confusion(outcome: Outcome) -> Confusion | None:
    """Count a single-label set's confusions, unless it has too many labels for a readable matrix."""
    used = np.union1d(outcome.truth.indices, outcome.decided.indices)
    if outcome.multi_label or len(used) > _MATRIX_LABELS:
        return None
    names = [outcome.labels[column] for column in used]
    columns: list[str | None] = [*names]
    decided = outcome.decided[:, used].toarray() > 0
    if (undecided := ~decided.any(axis=1)).any():
        columns.append(None)
        decided = np.column_stack([decided, undecided])
    counts = outcome.truth[:, used].toarray().T.astype(int) @ decided
    return Confusion(columns, dict(zip(names, counts.tolist(), strict=True)))


def confident_mistakes(outcome: Outcome) -> Ints:
    """Find the wrong rows of `outcome`, surest first. In a multi-label set, a missed label is wrong too."""
    truth, decided = outcome.right, values_at(outcome.decided, outcome.ranked) > 0
    wrong = (truth != decided) if outcome.multi_label else (decided & ~truth)
    sureness = np.where(wrong, np.abs(outcome.probabilities - truth), -1).max(axis=1)
    if outcome.multi_label:
        # A true label that is not even among the ranked ones was missed as surely as can be.
        sureness[outcome.truth[:, : outcome.known].sum(axis=1) > truth.sum(axis=1)] = 1
    return np.argsort(-sureness, kind="stable")[: np.count_nonzero(sureness >= 0)]


def _explain_mistakes(
    predictor: Predictor,
    documents: Sequence[Document],
    outcome: Outcome,
    threshold: float | None,
    names: dict[str, str],
) -> Iterator[Card]:
    if not len(rows := confident_mistakes(outcome)[:_MISTAKES]):
        return
    # Only a mistake calls for torch.
    from mhan.explain.explainer import Explainer

    explainer = Explainer(predictor)
    for row in rows:
        document = replace(documents[outcome.numbers[row]], lang=outcome.route.lang)
        truth = [outcome.labels[column] for column in outcome.truth[[row]].indices]
        known = [label for label in truth if label not in outcome.unseen_labels]
        (explanation,) = explainer.explain(
            [document], outcome.route.label_set, threshold=threshold, labels=known
        )
        yield Card(explanation, document.place, {outcome.route.label_set: truth}, names)
