"""Read a record's labels from one column or several."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from mhan.data.document import Columns, Layout, ReadOptions
from mhan.errors import MhanError
from mhan.io.answer_columns import ANSWER_SEPARATOR, is_answer
from mhan.io.columns import SETS_FIELD
from mhan.io.labels import LabelSplitter
from mhan.io.nested import untyped
from mhan.io.values import SQL_NULL, Rejected, as_flag, as_text, is_missing

logger = logging.getLogger(__name__)

Fields = Mapping[str, Any]

_ONLY_SET = ""
_INDICATOR_SET = "labels"


class Labels(NamedTuple):
    """The fields of a Document that are about its labels."""

    labels: tuple[str, ...] = ()
    label_sets: dict[str, tuple[str, ...]] | None = None
    missing: bool = True
    reviewed: bool = False


class LabelReader:
    """Learns how a file writes its labels from a `sample` of its first records, with their places."""

    def __init__(self, sample: Sequence[tuple[Fields, Columns, str]], options: ReadOptions, layout: Layout):
        self._is_named = options.columns.labels is not None
        answers = [name for fields, _, _ in sample[:1] for name in fields if is_answer(name)]
        if answers and options.columns.label_columns and not set(answers) & set(layout.columns.label_columns):
            message = '%s: the answers in "%s" are not read, since you named another column for the labels'
            logger.warning(message, layout.path, answers[0])
        self._set_of_column = {
            column: name for each in options.remembered for name, column in each.label_sets
        }
        several = layout.columns.labels if isinstance(layout.columns.labels, tuple) else ()
        cells_of = {name: [as_text(fields.get(name)).strip() for fields, _, _ in sample] for name in several}
        flagged = [name for name in several if _are_flags(cells_of[name])]
        are_indicators = len(flagged) > 1 and any(any(cells_of[name]) for name in flagged)
        self._indicators = frozenset(flagged if are_indicators else ())
        if self._indicators:
            layout.label_notation = "by columns of 0 and 1"
        cells = defaultdict(list)
        for record in sample:
            for name, cell in self._cells(*record).items():
                cells[name].append(cell)
        # A queue's answers are written in one way, whatever the user's other files do.
        is_queue = any(map(is_answer, layout.columns.label_columns))
        separator = ANSWER_SEPARATOR if is_queue else options.label_separator
        self._splitters = defaultdict(
            lambda: LabelSplitter([], separator, layout),
            {
                name: LabelSplitter(column, separator, layout)
                for name, column in cells.items()
                if not is_queue
            },
        )
        # To reject the only label there is says that none applies. To reject one of several says little.
        offered = {as_text(cell) for column in cells.values() for cell in column if cell is not None}
        self._rejected_is_empty = len(offered) == 1

    def read(self, fields: Fields, columns: Columns, place: str) -> Labels:
        cells = self._cells(fields, columns, place)
        reviewed = any(map(is_answer, columns.label_columns))
        if reviewed:  # left blank, a queue's cell says nothing
            cells = {
                name: cell if isinstance(cell, list) or as_text(cell).strip() else None
                for name, cell in cells.items()
            }
        sets = {
            name: () if type(cell) is Rejected else self._splitters[name].split(cell, place)
            for name, cell in cells.items()
            if not is_missing(cell) and (type(cell) is not Rejected or self._rejected_is_empty)
        }
        first = next(iter(cells), _ONLY_SET)
        return Labels(sets.get(first, ()), None if first == _ONLY_SET else sets, first not in sets, reviewed)

    def _cells(self, fields: Fields, columns: Columns, place: str) -> dict[str, Any]:
        """The cell of each label set, or None where the record has none."""
        return {name: untyped(cell) for name, cell in self._written_cells(fields, columns, place).items()}

    def _written_cells(self, fields: Fields, columns: Columns, place: str) -> dict[str, Any]:
        if isinstance(columns.labels, tuple):
            return self._several(fields, columns.labels, place)
        sets = _sets_in_record(fields) if SETS_FIELD in fields and not self._is_named else {}
        if columns.label_sets:
            return {
                name: fields[column]
                if column in fields and name not in sets
                else sets.get(name, sets.get(column))
                for name, column in columns.label_sets
            }
        cell = fields.get(columns.labels) if columns.labels else None
        if sets and cell is not None and as_text(cell) != as_text(next(iter(sets.values()))):
            raise MhanError(
                f'{place}: "{columns.labels}" differs from the first of "{SETS_FIELD}"; remove one, or '
                f"choose with --label-column {columns.labels}"
            )
        return sets or {_ONLY_SET: cell}

    def _several(self, fields: Fields, names: tuple[str, ...], place: str) -> dict[str, Any]:
        cells: dict[str, Any] = {}
        indicator_set = _ONLY_SET if self._indicators.issuperset(names) else _INDICATOR_SET
        for name in names:
            cell = fields.get(name)
            if name not in self._indicators:
                cells[self._set_of_column.get(name, name)] = cell
            elif is_missing(cell):
                cells.setdefault(indicator_set, None)
            elif (flag := as_flag(cell)) is None and as_text(cell).strip():
                raise MhanError(
                    f'{place}: "{name}" holds 0 or 1 in other rows, but here "{as_text(cell)[:60]}"; correct '
                    "it, or if the columns are label sets, name them under `label_sets` in a config"
                )
            else:
                cells[indicator_set] = (cells.get(indicator_set) or []) + [name] * bool(flag)
        return cells


def _are_flags(cells: list[str]) -> bool:
    """Does a column hold 0 and 1? A stray typo or total is reported later; a recurring 2 means classes."""
    others = Counter(cell for cell in cells if cell and as_flag(cell) is None and cell != SQL_NULL)
    has_classes = any(cell.lstrip("-").isdecimal() and count > 1 for cell, count in others.items())
    return not has_classes and 2 * others.total() <= sum(map(bool, cells)) - bool(others)


def _sets_in_record(fields: Fields) -> dict[str, Any]:
    sets = fields[SETS_FIELD]
    if not isinstance(sets, Mapping):
        return {}
    return {
        as_text(name): each["labels"] if isinstance(each, Mapping) and "labels" in each else each
        for name, each in sets.items()
    }
