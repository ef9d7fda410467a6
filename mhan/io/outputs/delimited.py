"""Predictions as CSV or TSV that Excel opens legibly and runs nothing from."""

import csv
import logging
import re
from itertools import chain
from pathlib import Path

from mhan.io.escapes import FORMULA
from mhan.io.outputs.table import Table, cell_text

logger = logging.getLogger(__name__)

_HARMLESS = re.compile(r"\s*[+-]?[\d.,]*([eE][+-]?\d+)?%?\s*")


def write(table: Table, path: Path) -> None:
    delimiter = "\t" if table.name.lower().endswith(".tsv") else ","
    defused = 0
    # Without the signature, Excel takes the file for the system's code page.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)
        for row in chain([table.columns], table.flat_rows()):
            cells = [cell_text(value) for value in row]
            for column, cell in enumerate(cells):
                if FORMULA.match(cell) and not _HARMLESS.fullmatch(cell):
                    cells[column] = "'" + cell
                    defused += 1
            writer.writerow(cells)
    if defused:
        logger.warning(
            "%s: put an apostrophe before %d cells that a spreadsheet would run as formulas; "
            ".xlsx and .parquet need none",
            table.name,
            defused,
        )
