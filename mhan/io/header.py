"""A grid of cells, as documents: find its header, and name each row's cells by it."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from mhan.data.document import Document, Layout, ReadOptions
from mhan.errors import MhanError
from mhan.io.column_names import LONGEST_NAME
from mhan.io.columns import header_score, list_names, resolve_columns
from mhan.io.escapes import FORMULA
from mhan.io.limits import DOCUMENT_CHARACTERS
from mhan.io.rows import Row, documents_from_rows
from mhan.io.values import as_text

logger = logging.getLogger(__name__)

# Where a row is, and its cells.
Cells = tuple[str, Sequence[Any]]

SEARCHED_ROWS = 20
_REPORTED_ROWS = 5
_RULE, _LAST_LINE = re.compile(r":?--+:?"), re.compile(r"\(\d+ rows?( affected)?\)|```")
_MOST_TITLE_ROWS = 3
_FULL_SHARE = 0.8  # of the rows under a header that has no known name
_MOST_SPACES_IN_NAME, _SHORTEST_SENTENCE = 4, 9


def is_blank(cells: Sequence[Any]) -> bool:
    return not any(not isinstance(cell, str) or cell.strip() for cell in cells)


def find_header(rows: Sequence[Sequence[str]], options: ReadOptions) -> tuple[int, int]:
    """Find the row with most known column names, or else the first full row. Give its index and that count.

    Only narrower rows may stand above it. One known name is weak evidence, since a label may be "News":
    it counts only in the first full row.
    """
    best = (0, 0)
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    for index, row in enumerate(rows):
        above, score = max(filled[:index], default=0), header_score(row, options)
        is_data = any(reads_as_prose(cell) or (best[1] and cell.strip().isdecimal()) for cell in row)
        if not score or filled[index] <= above or (score == 1 and (above > 1 or is_data)):
            continue
        if above <= 1 or (score > best[1] and not (best[1] and is_data)):
            best = (index, score)
    if not best[1]:
        first_full = next((index for index, count in enumerate(filled) if count > 1), 0)
        full_rows = sum(count > 1 for count in filled)
        if first_full <= _MOST_TITLE_ROWS and full_rows > max(_FULL_SHARE * len(rows[first_full:]), 1):
            return first_full, 0
    return best


def reads_as_prose(cell: str) -> bool:
    cell = cell.strip()
    is_sentence = len(cell) >= _SHORTEST_SENTENCE and cell[-1] in ".!?。؟।"
    return is_sentence or len(cell) > LONGEST_NAME or cell.count(" ") > _MOST_SPACES_IN_NAME


def unique_names(cells: Iterable[str]) -> list[str]:
    """A nameless column goes by its number, and the second `tags` becomes `tags (2)`."""
    names: dict[str, None] = {}
    copies: dict[str, int] = {}
    for number, cell in enumerate(cells, 1):
        name = first = cell.strip() or str(number)
        while name in names:
            copies[first] = copies.get(first, 1) + 1
            name = f"{first} ({copies[first]})"
        names[name] = None
    return list(names)


def documents_from_grid(
    grid: Iterable[Cells], options: ReadOptions, layout: Layout, ahead: int = SEARCHED_ROWS
) -> Iterator[Document]:
    """Read rows of cells, none of them blank. The header must be among the first `ahead` rows."""
    grid = iter(grid)
    head, size = [], 0
    for row in islice(grid, ahead):
        head.append(row)
        size += sum(len(cell) for cell in row[1] if isinstance(cell, str))
        if size > DOCUMENT_CHARACTERS:
            break
    if not head:
        return
    texts = [[as_text(cell) for cell in cells] for _, cells in head]
    index, score = find_header(texts, options)
    numbered = bool(options.columns.text) and all(name.isdecimal() for name in options.columns.text)
    if (not score or (score == 1 and numbered)) and (numbered or any(map(reads_as_prose, texts[index]))):
        if not numbered and not options.rows_only:
            _refuse_buried_header(head[index + 1 :], options)
        names = unique_names([""] * len(texts[index]))
        options = _without_header(texts[index:], options, layout)
    else:
        names = _header_names(texts[index])
        layout.skipped_rows = index
        if not _names_text(names, options) and not options.rows_only:
            _refuse_buried_header(head[index + 1 :], options)
        if not index and not score and len(names) == 1:
            logger.warning('%s: took "%s" for the name of the only column', head[0][0], names[0])
        head = head[index + 1 :]
    rows = _named_rows(chain(head, grid), names, layout)
    yield from documents_from_rows(rows, options, layout, fixed=True)


def _names_text(names: list[str], options: ReadOptions) -> bool:
    return bool(resolve_columns(names, replace(options, need_labels=False), "").text)


def _refuse_buried_header(rows: list[Cells], options: ReadOptions) -> None:
    for place, cells in rows:
        names = [text for cell in cells if (text := as_text(cell).strip())]
        is_named = header_score(names, options) > max(len(names) / 2, 1)
        if is_named and not any(map(reads_as_prose, names)) and _names_text(names, options):
            raise MhanError(
                f"{place}: looks like the header, but a row above it is as wide, and may be data; delete the "
                "rows above it, or give numbers, as in --text-column 2 --label-column 1"
            )


def _header_names(cells: list[str]) -> list[str]:
    names = unique_names(cells)
    twins = [name for name, cell in zip(names, cells, strict=True) if cell.strip() not in ("", name)]
    if twins:
        logger.warning("columns share a name, so the later ones are called %s", list_names(twins))
    return names


def _without_header(rows: list[list[str]], options: ReadOptions, layout: Layout) -> ReadOptions:
    """Of one or two nameless columns, the longer is the text and the other the labels."""
    width = len(rows[0])
    if options.columns.text or options.rows_only:
        return options
    if width > 2:
        raise MhanError(
            f"{layout.path}: found no header; the first row is {list_names(rows[0])}. Add a row of column "
            "names, or give numbers, as in --text-column 2 --label-column 1"
        )
    text = max(range(width), key=lambda column: sum(len(row[column]) for row in rows if len(row) == width))
    labels = options.columns.labels or (str(2 - text) if width == 2 and not layout.partitions else None)
    also = f" and column {labels} the labels" if labels and options.need_labels else ""
    logger.warning("%s: found no header; took column %d for the text%s", layout.path, text + 1, also)
    return replace(options, columns=replace(options.columns, text=(str(text + 1),), labels=labels))


def _named_rows(grid: Iterable[Cells], names: list[str], layout: Layout) -> Iterator[Row]:
    width = len(names)
    ragged, is_from_mhan = 0, any(name.lower().startswith("mhan") for name in names)
    for place, cells in grid:
        error = None
        if isinstance(cells[-1], str) and cells[-1][-1:] in "-:)` " and _is_ornament(cells):
            continue
        if len(cells) != width and not (len(cells) > width and is_blank(cells[width:])):
            problem = f"the row has {len(cells)} cells and the header {width}"
            if len(cells) > width:
                error = problem = f"{problem}; put quotes round any cell that holds {layout.delimiter!r}"
                cells = [*cells[: width - 1], (layout.delimiter or " ").join(cells[width - 1 :])]
            else:
                cells = [*cells, *[""] * (width - len(cells))]
            ragged += 1
            if ragged <= _REPORTED_ROWS:
                logger.warning("%s: %s", place, problem)
        if cells[0] == names[0] and list(cells) == names and width > 1:
            logger.warning("%s: skipped a repeat of the header", place)
            continue
        if is_from_mhan:
            cells = [c.removeprefix("'") if isinstance(c, str) and FORMULA.match(c) else c for c in cells]
        yield place, dict(zip(names, cells, strict=False)), error
    if ragged > _REPORTED_ROWS:
        logger.warning("%s: %d rows in all have too many or too few cells", layout.path, ragged)


def _is_ornament(cells: Sequence[Any]) -> bool:
    """Whether a row is the rule under the header, a database client's count of rows, or a Markdown fence."""
    texts = [text for cell in cells if (text := as_text(cell).strip())]
    is_rule = len(texts) > 1 and all(map(_RULE.fullmatch, texts))
    return is_rule or (len(texts) == 1 and _LAST_LINE.fullmatch(texts[0]) is not None)
