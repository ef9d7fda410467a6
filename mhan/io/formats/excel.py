"""Excel and OpenDocument workbooks."""

import datetime
import logging
import warnings
import zipfile
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

from python_calamine import CalamineSheet, CalamineWorkbook, PasswordError, SheetTypeEnum, SheetVisibleEnum

from mhan.data.document import Document, Layout, ReadOptions
from mhan.errors import MhanError, did_you_mean
from mhan.io.columns import list_names
from mhan.io.formats.workbook_size import fits
from mhan.io.header import SEARCHED_ROWS, Cells, documents_from_grid, find_header, is_blank
from mhan.io.limits import EXCEL_CELL_CHARACTERS, WORKBOOK_BYTES, WORKBOOK_CELLS, WORKBOOK_MEMORY
from mhan.io.values import as_text

logger = logging.getLogger(__name__)


def read(file: IO[bytes], options: ReadOptions, layout: Layout) -> Iterator[Document]:
    try:
        sheet = _load_sheet(file, options, layout)
    except (MhanError, KeyboardInterrupt, SystemExit, MemoryError):
        raise
    except PasswordError:
        raise MhanError(f"{layout.path}: has a password; save a copy without one") from None
    except BaseException as error:  # a panic in calamine is no Exception
        raise MhanError(f"{layout.path}: is damaged, or is not a workbook ({error}); save it again") from None
    if sheet is None:
        return
    dated, cut, has_gaps = [], [], False
    for document in documents_from_grid(_grid(sheet, layout.path), options, layout):
        row, columns = document.row or {}, layout.columns
        texts, labels = list(map(row.get, columns.text)), list(map(row.get, columns.label_columns))
        if any(isinstance(cell, datetime.date | datetime.time) for cell in labels):
            dated.append(document.place)
        if any(map(_is_full, texts)):
            cut.append(document.place)
        has_gaps = has_gaps or "" in texts + labels
        yield document
    if has_gaps and (broken := _broken_cells(file, sheet)):
        logger.warning(
            "%s: cells that hold an error such as #N/A, or a formula with no result, are read as empty: %s",
            layout.path,
            list_names(broken),
        )
    if dated:
        logger.warning(
            "%s: the label is a date, which Excel makes of entries such as 9/11; format the column as text "
            "and type it again (rows like this: %d)",
            dated[0],
            len(dated),
        )
    if cut:
        logger.warning(
            "%s: Excel has probably cut the text, at its limit of 32,767 characters; export from the source "
            "as CSV instead (rows like this: %d)",
            cut[0],
            len(cut),
        )


def _load_sheet(file: IO[bytes], options: ReadOptions, layout: Layout) -> CalamineSheet | None:
    """The sheet that was asked for, or the visible one whose header names most known columns."""
    _check_size(file, options.sheet, layout.path)
    file.seek(0)
    workbook = CalamineWorkbook.from_filelike(file)
    best: tuple[int, CalamineSheet] | None = None
    filled = []
    for name in _sheet_names(workbook, options.sheet, layout.path):
        sheet = workbook.get_sheet_by_name(name)
        head = [list(map(as_text, cells)) for _, cells in islice(_grid(sheet, ""), SEARCHED_ROWS)]
        if head:
            filled.append(name)
            index, score = find_header(head, options)
            score = score if len(head) > index + 1 else -1
            if best is None or score > best[0]:
                best = (score, sheet)
    if best is None:
        return None
    _, sheet = best
    layout.sheet = sheet.name
    others = [name for name in filled if name != sheet.name]
    if others:
        message = '%s: read the sheet "%s" and not %s; choose another with --sheet'
        logger.warning(message, layout.path, sheet.name, list_names(others))
    return sheet


def _check_size(file: IO[bytes], sheet: str | None, path: str) -> None:
    parts = zipfile.ZipFile(file).infolist() if zipfile.is_zipfile(file) else []
    unpacked = sum(part.file_size for part in parts if "/media/" not in part.filename)
    file.seek(0)
    if unpacked > WORKBOOK_BYTES or not fits(file.read(), sheet, WORKBOOK_CELLS, WORKBOOK_MEMORY):
        raise MhanError(
            f"{path}: is over the limit of {WORKBOOK_CELLS:,} cells in a sheet or {WORKBOOK_BYTES:,} bytes "
            "unpacked; delete stray cells far from the data, or save it as CSV, which has no such limit"
        )


def _broken_cells(file: IO[bytes], sheet: CalamineSheet) -> list[str]:
    """The addresses of the errors and uncomputed formulas of an .xlsx file. calamine gives them as empty."""
    import openpyxl

    values = sheet.to_python(skip_empty_area=False)
    try:
        with warnings.catch_warnings(action="ignore"):
            rows = openpyxl.load_workbook(file, read_only=True)[sheet.name].iter_rows(max_row=len(values))
            cells = (pair for pairs in map(zip, rows, values) for pair in pairs)
            return [cell.coordinate for cell, value in cells if cell.data_type in "ef" and value == ""]
    except Exception:  # another kind of workbook
        return []


def _sheet_names(workbook: CalamineWorkbook, wanted: str | None, path: str) -> list[str]:
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if wanted is None:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    found = [name for name in names if name.strip().casefold() == wanted.strip().casefold()]
    if not found:
        raise MhanError(f'{path}: there is no sheet "{wanted}"; {did_you_mean(wanted, names)}')
    return found


def _grid(sheet: CalamineSheet, path: str) -> Iterator[Cells]:
    if sheet.start is None:
        return
    left = sheet.start[1]
    # A cell merged down a column, such as one section for ten rows, belongs to each of its rows.
    merged: dict[int, list[tuple[int, int]]] = {}
    for (top, column), (bottom, right) in sheet.merged_cell_ranges or ():
        if column == right:
            merged.setdefault(top, []).append((column - left, bottom))
    carried: dict[int, tuple[int, Any]] = {}
    for index, row in enumerate(sheet.iter_rows()):
        if is_blank(row):
            continue
        cells = [int(cell) if type(cell) is float and cell.is_integer() else cell for cell in row]
        for column, (bottom, value) in carried.items():
            if index <= bottom:
                cells[column] = value
        for column, bottom in merged.get(index, ()):
            if 0 <= column < len(cells):
                carried[column] = (bottom, cells[column])
        yield f"{path}:{index + 1}", cells


def _is_full(cell: Any) -> bool:
    if not isinstance(cell, str) or len(cell) < EXCEL_CELL_CHARACTERS // 2:
        return False
    return EXCEL_CELL_CHARACTERS in (len(cell), len(cell.encode("utf-16-le", "replace")) // 2)
