"""Predictions as an Excel workbook, in which text is always text."""

import datetime
import logging
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import xlsxwriter
from xlsxwriter.exceptions import XlsxFileError
from xlsxwriter.utility import xl_range_abs

from mhan.errors import MhanError
from mhan.io.limits import EXCEL_CELL_CHARACTERS, TABLE_COLUMNS
from mhan.io.outputs.table import Table, cell_text, is_number

logger = logging.getLogger(__name__)

_LONGEST_HEADING = 255
_WIDEST_COLUMN, _MARGIN = 60, 4
_DATE_FORMS = {datetime.date: "yyyy-mm-dd", datetime.datetime: "yyyy-mm-dd hh:mm:ss"}
_FIRST_YEAR = 1901  # Excel has no dates before 1900, and miscounts that year


def write(table: Table, path: Path, choices: Mapping[str, list[str]] | None = None) -> None:
    """`choices` gives some columns a drop-down list."""
    spans, widths = _measure(table)
    starts = [sum(spans[:column]) for column in range(len(spans))]
    if sum(spans) > TABLE_COLUMNS:
        raise MhanError(f"{table.name}: Excel holds at most {TABLE_COLUMNS:,} columns; write .csv instead")
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        workbook = xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True})
        sheet = workbook.add_worksheet("Predictions")
        styles = {kind: workbook.add_format({"num_format": form}) for kind, form in _DATE_FORMS.items()}
        bold = workbook.add_format({"bold": True})
        for name, start, span, width in zip(table.columns, starts, spans, widths, strict=True):
            heading = cell_text(name)[:_LONGEST_HEADING]
            sheet.set_column(start, start + span - 1, min(max(width, len(name)) + _MARGIN, _WIDEST_COLUMN))
            for part in range(span):
                _put_text(sheet, 0, start + part, f"{heading} ({part + 1})" if part else heading, bold)
            if span > 1:
                message = '%s: "%s" has text too long for a cell of Excel; it goes on in the next columns'
                logger.warning(message, table.name, name)
        for number, row in enumerate(table.flat_rows(), 1):
            for start, value in zip(starts, row, strict=True):
                is_date = type(value) in styles and value.year >= _FIRST_YEAR
                if type(value) is bool or is_number(value) or (is_date and not getattr(value, "tzinfo", 0)):
                    sheet.write(number, start, value, styles.get(type(value)))
                else:
                    for part, text in enumerate(_parts(cell_text(value))):
                        _put_text(sheet, number, start + part, text)
        if choices:
            places = {
                starts[table.columns.index(name)]: column_choices for name, column_choices in choices.items()
            }
            _add_drop_downs(workbook, sheet, table.rows, places)
        sheet.freeze_panes(1, 0)
        sheet.autofilter(0, 0, table.rows, sum(spans) - 1)
        try:
            workbook.close()
        except XlsxFileError as error:
            raise MhanError(f"{table.name}: cannot be written ({error})") from None


def _add_drop_downs(workbook: Any, sheet: Any, rows: int, choices: Mapping[int, list[str]]) -> None:
    """The lists stand on a hidden sheet, since one in the rule itself holds only 255 characters."""
    lists, first = workbook.add_worksheet("Choices"), 0
    lists.hide()
    for column, column_choices in choices.items():
        for row, choice in enumerate(column_choices, first):
            _put_text(lists, row, 0, choice)
        source = f"=Choices!{xl_range_abs(first, 0, first + len(column_choices) - 1, 0)}"
        # Several labels, or a new one, may be typed too.
        sheet.data_validation(
            1, column, rows, column, {"validate": "list", "source": source, "show_error": False}
        )
        first += len(column_choices)


def _put_text(sheet: Any, row: int, column: int, text: str, style: Any = None) -> None:
    if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would copy this into the file as XML
        sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:])
    else:
        sheet.write_string(row, column, text, style)


def _measure(table: Table) -> tuple[list[int], list[int]]:
    """For each column, how many cells its longest text needs, and its length."""
    spans, widths = [1] * len(table.columns), [0] * len(table.columns)
    for row in table.flat_rows():
        for column, text in enumerate(map(cell_text, row)):
            if len(text) > EXCEL_CELL_CHARACTERS // 2:
                spans[column] = max(spans[column], len(_parts(text)))
            widths[column] = max(widths[column], len(text))
    return spans, widths


def _parts(text: str) -> list[str]:
    """Pieces that each fit a cell. Excel counts an emoji as two characters."""
    parts, start = [], 0
    while start < len(text):
        units = text[start : start + EXCEL_CELL_CHARACTERS].encode("utf-16-le")
        parts.append(units[: 2 * EXCEL_CELL_CHARACTERS].decode("utf-16-le", "ignore"))
        start += len(parts[-1])
    return parts
