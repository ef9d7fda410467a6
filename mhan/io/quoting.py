"""Lines of a CSV file as cells: quotes are read strictly, so that a broken one swallows no rows."""

import csv
import logging
from collections import deque
from collections.abc import Iterator
from typing import Any

from mhan.errors import MhanError
from mhan.io.header import SEARCHED_ROWS, Cells, is_blank, reads_as_prose
from mhan.io.limits import LINE_CHARACTERS, TABLE_COLUMNS, too_many_columns

logger = logging.getLogger(__name__)

_LINE_OVERHEAD = 50  # what holding a line costs, in characters, however short it is
_REPORTED_ROWS = 5
_LONGEST_EDGE, _REMEMBERED_EDGES = 40, 1000

Line = tuple[int, str]


class Parser:
    """`width` is the number of the header's cells. With `spaced`, a space follows each delimiter."""

    def __init__(self, name: str, delimiter: str, quote: str, width: int, spaced: bool) -> None:
        self._name, self._width = name, width
        self._delimiter, self._quote, self._spaced = delimiter, quote, spaced
        self._lines: Iterator[Line] = iter(())
        self._returned: deque[Line] = deque()
        self._edges: set[tuple[int, str]] = set()
        self._warnings = 0

    def parse(self, lines: Iterator[Line]) -> Iterator[Cells]:
        self._lines = lines
        for number, line in iter(self._next_line, None):
            place = f"{self._name}:{number}"
            cells = self._quoted(line, number) if self._quote in line else self._literal(line)
            if len(cells) > TABLE_COLUMNS:
                raise too_many_columns(place)
            if len(self._edges) < _REMEMBERED_EDGES and number < _REMEMBERED_EDGES:
                self._edges |= _edges(cells)
            # In a single column, "" is how an empty document is written. Ctrl-Z ends files from DOS.
            if (not is_blank(cells) and cells != ["\x1a"]) or (self._width == 1 and line.startswith('"')):
                yield place, cells

    def _next_line(self) -> Line | None:
        return self._returned.popleft() if self._returned else next(self._lines, None)

    def _literal(self, line: str) -> list[str]:
        cells = line.rstrip("\r\n").split(self._delimiter, TABLE_COLUMNS)
        return [cell.lstrip(" ") for cell in cells] if self._spaced else cells

    def _quoted(self, line: str, number: int) -> list[str]:
        cells, taken, is_open = self._record(line)
        if cells is not None and len(cells) == self._width and not taken:
            return cells
        if (cells is None or len(cells) != self._width) and any(
            "\\" + self._quote in each for _, each in [(0, line), *taken]
        ):
            # Spark and MySQL put a backslash before a quote.
            self._returned.extendleft(reversed(taken))
            escaped, used, _ = self._record(line, escapechar="\\", doublequote=False)
            if escaped is not None and len(escaped) == self._width:
                return escaped
            self._returned.extendleft(reversed(used))
            cells, taken, is_open = self._record(line)
        place = f"{self._name}:{number}"
        literal, is_tsv = self._literal(line), self._delimiter == "\t"
        rest = [self._literal(each) for _, each in taken[:SEARCHED_ROWS] if each.strip()]
        # Many writers of TSV never quote, so there a quote that opens a cell may be part of its text.
        swallows = (
            bool(taken) and self._width > 1 and all(len(row) == self._width for row in [literal, *rest])
        )
        if cells is not None and not (swallows and (is_tsv or len(cells) != self._width)):
            if taken and self._width > 1 and self._may_be_rows([literal, *rest], cells):
                self._warn(
                    f"{place}: a quote joins lines {number} to {taken[-1][0]} into one row, though each "
                    'looks like a row; if they are rows, put that cell in quotes and double its own ("")'
                )
            return cells
        if len(literal) != self._width or (is_open and not (is_tsv and (swallows or not taken))):
            raise MhanError(
                f"{place}: a quote in this row is never closed, or is closed in the middle of a cell; "
                f"close it, and write a quote inside a quoted cell twice ({self._quote * 2})"
            )
        self._returned.extendleft(reversed(taken))
        if not is_tsv:
            self._warn(f"{place}: quotes here do not enclose a whole cell, so they are kept as text")
        return literal

    def _record(self, line: str, **dialect: Any) -> tuple[list[str] | None, list[Line], bool]:
        """The cells of the record that `line` opens, the further lines it took, and if it needed any."""
        taken: list[Line] = []

        def record_lines() -> Iterator[str]:
            yield line
            size = len(line)
            while size <= LINE_CHARACTERS and (numbered := self._next_line()):
                taken.append(numbered)
                size += len(numbered[1]) + _LINE_OVERHEAD
                yield numbered[1]

        dialect |= {"delimiter": self._delimiter, "quotechar": self._quote, "skipinitialspace": self._spaced}
        try:
            return next(csv.reader(record_lines(), strict=True, **dialect)), taken, bool(taken)
        except csv.Error as error:
            return None, taken, bool(taken) or "end of data" in str(error)

    def _may_be_rows(self, lines: list[list[str]], record: list[str]) -> bool:
        """Whether the `lines` that a quote joined into one `record` each look like a row by themselves."""
        ends = [end for end, _ in _edges(record) & self._edges]
        is_prose = any(reads_as_prose(line[end]) for line in lines for end in ends)
        return not is_prose and all(map(self._may_be_row, lines))

    def _may_be_row(self, cells: list[str]) -> bool:
        """Whether a line has the header's width, or more cells and an id or a label at one end."""
        if len(cells) == self._width:
            return not any(cell.startswith(" ") for cell in cells[1:]) or bool(_edges(cells) & self._edges)
        return len(cells) > self._width and (cells[0].isdecimal() or bool(_edges(cells) & self._edges))

    def _warn(self, message: str) -> None:
        self._warnings += 1
        if self._warnings <= _REPORTED_ROWS:
            logger.warning(
                "%s%s", message, "; no more such rows are named" * (self._warnings == _REPORTED_ROWS)
            )


def _edges(cells: list[str]) -> set[tuple[int, str]]:
    """A row's first and last cells, with their positions, if they are short enough to be labels."""
    return {(end, cells[end]) for end in (0, -1) if cells and 0 < len(cells[end]) <= _LONGEST_EDGE}
