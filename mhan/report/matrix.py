"""Transfer results as rows of label sets and columns of languages."""

from dataclasses import dataclass
from typing import Any

from mhan.evaluation.metrics import headline


@dataclass(frozen=True)
class Matrix:
    """Each row has a cell for each language. A score is None where the two share no label."""

    languages: list[str]
    scores: dict[str, list[float | None]]
    supervised: dict[str, list[bool]]
    majority: list[float | None]


def transfer_matrix(results: list[dict[str, Any]]) -> Matrix:
    languages = list(dict.fromkeys(result["lang"] for result in results))
    several = len({result["model"] for result in results}) > 1
    matrix = Matrix(languages, {}, {}, [None] * len(languages))
    # A label map can merge labels, so the baseline comes from a row that the language shares labels with.
    for result in sorted(results, key=lambda result: result["shared_labels"]):
        matrix.majority[languages.index(result["lang"])] = result["majority"]
    for result in results:
        row = f"{result['model']}: {result['label_set']}" if several else result["label_set"]
        column = languages.index(result["lang"])
        matrix.scores.setdefault(row, [None] * len(languages))[column] = (
            headline(result) if result["shared_labels"] else None
        )
        matrix.supervised.setdefault(row, [False] * len(languages))[column] = (
            result["setting"] == "supervised"
        )
    return matrix
