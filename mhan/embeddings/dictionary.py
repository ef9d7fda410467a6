"""Read a bilingual word list."""

import csv
import io
import logging
import re
from pathlib import Path
from unicodedata import normalize

from mhan.errors import MhanError
from mhan.io.sources import Source
from mhan.system.decoding import decode

logger = logging.getLogger(__name__)

# The first that fits the most lines wins. A tab stands for spaces too, since published lists mix the two.
_DELIMITERS = {";": "a semicolon", "|": "a bar", ",": "a comma", "\t": "a tab or a space"}
_NUMBER = re.compile(r"-?\d+([.,]\d+)?(e[-+]?\d+)?", re.IGNORECASE)


def read_dictionary(path: str | Path) -> list[tuple[str, str]]:
    """The pairs of a file that has a word and its translation on each line, in the file's order.

    They are separated by a tab, a space, a comma, a semicolon or a bar: whichever fits the most lines.
    """
    path = Path(path)
    lines = list(io.StringIO(normalize("NFC", _read_text(path)), newline=None))
    readings = {delimiter: [_fields(line, delimiter) for line in lines] for delimiter in _DELIMITERS}
    delimiter = max(readings, key=lambda delimiter: sum(len(row) == 2 for row in readings[delimiter]))
    rows = readings[delimiter]
    pairs = [(row[0], row[1]) for row in rows if len(row) == 2]
    odd = [number for number, row in enumerate(rows, 1) if len(row) not in (0, 2)]
    if len(odd) >= len(pairs):
        place = f"{path}:{odd[0]}: {len(rows[odd[0] - 1])} column(s), not 2" if odd else f"{path} is empty"
        raise MhanError(f"{place}; put a word, a tab and its translation on each line, and nothing else")
    if odd:
        logger.warning(
            f"{path}: left out {len(odd):,} line(s) that are not two words with {_DELIMITERS[delimiter]} "
            f"between them, the first at line {odd[0]}"
        )
    return pairs


def _read_text(path: Path) -> str:
    if not path.is_file():
        raise MhanError(f"{path} is not a file; give the path of a list of word pairs")
    with Source(str(path), lambda: path.open("rb")).open() as stream:
        return decode(stream.read(), path)


def _fields(line: str, delimiter: str) -> list[str]:
    """The filled cells of one line. Each line is read alone, so a stray quote swallows no other."""
    if delimiter == "\t" and delimiter not in line:
        delimiter = " "
    try:
        cells = next(csv.reader([line.strip()], delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        cells = line.split(delimiter)
    cells = [cell.strip() for cell in cells if cell.strip()]
    # Lists made by a word aligner put a score or a count after each pair.
    is_scored = len(cells) > 2 and all(map(_NUMBER.fullmatch, cells[2:])) and not _NUMBER.fullmatch(cells[1])
    return cells[:2] if is_scored else cells
