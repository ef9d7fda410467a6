"""How much a record counts in training, and whether a language model gave its labels."""

import logging
import math
from collections.abc import Mapping
from typing import Any

from mhan.data.document import LANGUAGE_MODEL
from mhan.errors import MhanError
from mhan.io.column_names import column_key
from mhan.io.columns import NO_COLUMN
from mhan.io.values import SQL_NULL, as_text

logger = logging.getLogger(__name__)


class WeightReader:
    """Reads the column that the user named, or else a record's `weight`.

    In a table, a column of that name is as likely to hold kilograms. So there it counts only where it is
    named, or stands beside a language model's labels.
    """

    def __init__(self, *, is_table: bool) -> None:
        self._is_table, self._has_spoken = is_table, False
        self._headings: dict[str, str] = {}

    def read(
        self, fields: Mapping[str, Any], column: str | None, place: str, *, reviewed: bool
    ) -> tuple[float, str | None]:
        """Give the weight and the source. A person's answer in a queue replaces a language model's."""
        if self._is_table and not self._headings:  # A spreadsheet may have them as "Source" and "Weight".
            self._headings = {column_key(name): name for name in reversed(list(fields))}
        source = fields.get("source") or fields.get(self._headings.get("source", "source"))
        if not (isinstance(source, str) and source.startswith(LANGUAGE_MODEL)):
            source = None
        is_unweighted = column == NO_COLUMN or (self._is_table and not (column or source))
        if source and reviewed:
            return 1.0, None
        written = None if is_unweighted else fields.get(column or self._headings.get("weight", "weight"))
        if written is None or (text := as_text(written).strip()) in ("", SQL_NULL):
            return 1.0, source
        try:
            weight = float(text.replace(",", "."))
        except ValueError:
            if column:
                raise _bad_weight(text, place) from None
            self._say_once(logging.WARNING, f'{place}: "weight" is no number, so the document counts as 1')
            return 1.0, source
        if not (column or source):
            self._say_once(
                logging.INFO,
                f'{place}: "weight" says how much a document counts; `columns: {{weight: none}}` ignores it',
            )
        return checked_weight(weight, place), source

    def _say_once(self, level: int, message: str) -> None:
        if not self._has_spoken:
            logger.log(level, "%s", message)
        self._has_spoken = True


def checked_weight(weight: float, place: str) -> float:
    if not 0 <= weight < math.inf:
        raise _bad_weight(str(weight), place)
    return weight


def _bad_weight(written: str, place: str) -> MhanError:
    return MhanError(
        f'{place}: the weight is "{written[:40]}"; give a number of 0 or more, or leave it empty for 1'
    )
