"""CSV, TSV and their kin."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from mhan.data.document import Document, Layout, ReadOptions
from mhan.errors import MhanError
from mhan.io.escapes import has_escapes, unescaped
from mhan.io.header import SEARCHED_ROWS, documents_from_grid, find_header, is_blank
from mhan.io.limits import LINE_CHARACTERS
from mhan.io.lines import HEAD_CHARACTERS, Lines
from mhan.io.quoting import Parser

_DELIMITERS = "\t;,|"
_NAMED_DELIMITERS = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}
_DECLARATION = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)
# The delimiter of a single column: a character that text never holds.
_NO_DELIMITER = "\uffff"
# The share of rows that a delimiter must give one width: to count at all, and to beat a single column.
_LEAST_EVENNESS, _SINGLE_COLUMN_EVENNESS = 0.5, 0.7
_JUDGED_ROWS = 50

csv.field_size_limit(max(csv.field_size_limit(), LINE_CHARACTERS))


def read(lines: Lines, options: ReadOptions, layout: Layout) -> Iterator[Document]:
    declared = _DECLARATION.fullmatch(lines.head[0]) if lines.head else None
    skip = int(declared is not None)
    head = [line for line in lines.head[skip:] if line.strip()]
    delimiter = _named_delimiter(options.delimiter) or (declared[1] if declared else None)
    if single_quoted := _single_quoted(head, delimiter):
        delimiter, layout.quote = single_quoted, "'"
    delimiter = delimiter or _detect(head, options)
    rows = _rough_rows(head, delimiter, layout.quote or '"')
    index, _ = find_header(rows, options)
    header = rows[index] if rows else []
    layout.delimiter = None if delimiter == _NO_DELIMITER else delimiter
    spaced = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])
    parser = Parser(layout.path, delimiter, layout.quote or '"', len(header), spaced)
    records = parser.parse(islice(enumerate(lines, 1), skip, None))
    if delimiter == "\t" and has_escapes(head):
        layout.escapes, records = True, ((place, list(map(unescaped, cells))) for place, cells in records)
    arrived = max(sum(not is_blank(row) for row in rows[: index + 1]), 1)
    return documents_from_grid(records, options, layout, arrived if lines.source.live else SEARCHED_ROWS)


def has_header(lines: Lines, options: ReadOptions) -> bool:
    """Whether a file that may be plain text opens as a table does."""
    head = [line for line in lines.head if line.strip()]
    if _DECLARATION.fullmatch(head[0]) or (
        not lines.source.in_folder and not lines.source.live and _single_quoted(head, None)
    ):
        return True
    delimiter = _detect(head, options)
    rows = _rough_rows(head, delimiter)
    index, score = find_header(rows, options)
    if options.columns.text and not lines.source.in_folder:
        return lines.source.live or score > 0 or delimiter != _NO_DELIMITER
    if delimiter == _NO_DELIMITER:
        return score > 0 and not lines.source.in_folder and rows[0][0].strip().lower() == "text"
    widths = [len(row) for row in rows[index:]]
    even = widths.count(widths[0])
    if even <= len(widths) / 2:
        return False
    if delimiter == "\t" and not (score or index) and even == len(widths) > 2 and not lines.source.in_folder:
        return all(row[0] for row in rows) and (options.need_labels or not lines.source.live)
    is_spaced_as_prose = delimiter != "\t" and all(cell.startswith(" ") for cell in rows[index][1:])
    return score > 1 or (score == 1 and index == 0 and not is_spaced_as_prose)


def _named_delimiter(name: str | None) -> str | None:
    delimiter = _NAMED_DELIMITERS.get(name.lower(), name) if name else None
    if delimiter is not None and (len(delimiter) != 1 or delimiter in "\"'\r\n"):
        raise MhanError(f'the delimiter must be one character other than a quote, or "tab", not {name!r}')
    return delimiter


def _detect(head: list[str], options: ReadOptions) -> str:
    """The delimiter that reveals a header, or failing that, gives rows of one width."""

    def merit(delimiter: str) -> tuple[int, float, int]:
        rows = _rough_rows(head, delimiter)
        index, score = find_header(rows, options)
        if not rows or (len(rows[index]) > 1) == (delimiter == _NO_DELIMITER):
            return -1, 0, 0
        if delimiter == _NO_DELIMITER:
            return score, _SINGLE_COLUMN_EVENNESS, 0
        widths = Counter(len(row) for row in rows[index:])
        even = widths[len(rows[index])] / widths.total()
        as_prose = delimiter in ",;" and all(cell.startswith(" ") for cell in rows[index][1:])
        return score, even / 2 if as_prose and not score else even, len(rows[index]) if score else 0

    merits = {delimiter: merit(delimiter) for delimiter in _DELIMITERS + _NO_DELIMITER}
    best = max(merits, key=merits.__getitem__)
    return best if merits[best][0] > 0 or merits[best][1] > _LEAST_EVENNESS else _NO_DELIMITER


def _single_quoted(head: list[str], delimiter: str | None) -> str | None:
    """The delimiter of a file whose cells are in single quotes, if only that gives its rows one width."""
    for mark in delimiter or _DELIMITERS:
        cell = re.compile(f"(?:^|{re.escape(mark)})'(?:[^']|'')*+'(?:{re.escape(mark)}|\\s*$)")
        if any(map(cell.search, head)):
            single, double = (_rough_rows(head, mark, quote, _JUDGED_ROWS) for quote in "'\"")
            widths = set(map(len, single if len(head) < _JUDGED_ROWS else single[:-1]))  # it may be cut off
            is_header_quoted = all(name[:1] + name[-1:] == "''" for row in double[:1] for name in row)
            usual_widths = set(map(len, double[: len(single) - (len(head) >= _JUDGED_ROWS)]))
            if len(widths) == 1 and widths != {1} and (is_header_quoted or usual_widths != widths):
                return mark
    return None


def _rough_rows(
    head: list[str], delimiter: str, quote: str = '"', count: int = SEARCHED_ROWS
) -> list[list[str]]:
    """The first rows, read leniently and without very long lines; good enough to find a header."""
    short = (line for line in head if len(line) < HEAD_CHARACTERS - 1)
    return list(islice(csv.reader(short, delimiter=delimiter, quotechar=quote), count))
