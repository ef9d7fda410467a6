"""Escapes in cells: a database's backslashes, and the apostrophe that stops a spreadsheet's formula."""

import re

_MEANINGS = {"\\": "\\", "n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f", "v": "\v", "'": "'"}
# Apostrophes that a cell has already count as part of it, so that taking one off undoes the escape.
FORMULA = re.compile(r"'*\s*[=+\-@＝＋－＠]")
_ESCAPE = re.compile(r"\\([\\nrtbfv'])")
_ANY_BACKSLASH = re.compile(r"(?<![^\t])(\\N)(?![^\t\r\n])|\\(.?)(?=(.?))", re.S)


def has_escapes(lines: list[str]) -> bool:
    r"""Whether every backslash fits an escape, and at least one is no part of a path such as `C:\new`."""
    found = [match.groups("") for line in lines for match in _ANY_BACKSLASH.finditer(line)]
    return all(null or mark in _MEANINGS for null, mark, _ in found) and any(
        null or (mark in "nr" and not after.islower()) for null, mark, after in found
    )


def unescaped(cell: str) -> str:
    return _ESCAPE.sub(lambda match: _MEANINGS[match[1]], cell)
