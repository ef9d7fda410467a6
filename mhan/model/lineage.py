"""A model's line of descent."""

from datetime import UTC, datetime
from typing import Any, NamedTuple, Self


class Generation(NamedTuple):
    """One run of an `operation` on the model with the id `parent`.

    `learnt` counts the documents of each language and label set, and `labels` the labels that each set gained
    and lost. `created` is only a day, so that repeating a run gives the same files.
    """

    operation: str
    parent: str | None
    created: str
    learnt: list[dict[str, Any]]
    labels: dict[str, dict[str, Any]]

    @classmethod
    def today(
        cls, operation: str, parent: str | None, learnt: list[dict[str, Any]], labels: dict[str, Any]
    ) -> Self:
        return cls(operation, parent, datetime.now(UTC).date().isoformat(), learnt, labels)
