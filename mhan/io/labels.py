"""Split a cell of labels into their names."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from mhan.data.document import Layout
from mhan.data.misread_labels import are_spaced_codes
from mhan.errors import MhanError
from mhan.io.limits import LABEL_CHARACTERS, check_labels_length
from mhan.io.notations import array_items, flags_of, inside_brackets, label_names, written_value
from mhan.io.values import ClassName, as_text, is_missing, plain

logger = logging.getLogger(__name__)

_SEPARATORS = (";#", ";", "|", "\n", "؛", "；")
# Names such as "Arts, culture" and "C#" hold these, so they separate only on evidence.
_DOUBTFUL = (",", "،", "，", "、", "#")
_HASH = re.compile(r"#(?=[^\s#])")
_NAMED_SEPARATORS = {"none": "", "tab": "\t", "\\t": "\t", "\\n": "\n", "newline": "\n", "space": " "}
_REMEMBERED_CELLS, _LONGEST_REMEMBERED = 10_000, 1000
_SEPARATOR_WEIGHT = 10  # a cell with a semicolon or the like counts as this many with a comma
_ADVICE = "--label-separator (`label_separator` in a config)"


def tidy_labels(names: Iterable[str]) -> tuple[str, ...]:
    """Trim the names, compose their accents (NFC), and drop blanks and repeats."""
    trimmed = (unicodedata.normalize("NFC", name).strip().strip("\u200b\ufeff").strip() for name in names)
    return tuple(dict.fromkeys(filter(None, trimmed)))


class LabelSplitter:
    """Splits the cells of one label column, as a `sample` of them shows. The layout records how."""

    def __init__(self, sample: Sequence[Any], separator: str | None, layout: Layout) -> None:
        self._given = separator is not None
        self._layout = layout
        self._seen: dict[Any, tuple[str, ...]] = {}
        self._warned = False
        self._separator: str | None = None
        cells = [
            _trimmed(cell) for cell in sample if not is_missing(cell) and not isinstance(cell, ClassName)
        ]
        cells = [
            cell
            for cell in cells
            if isinstance(cell, list | tuple) or (isinstance(cell, str) and len(cell) <= LABEL_CHARACTERS)
        ]
        widths = {len(flags_of(cell) or ()) for cell in cells if cell and cell != "[]"}
        self._flags = widths.pop() if len(widths) == 1 else 0
        if self._flags:
            layout.label_notation = "by their positions in a list of 0 and 1"
        written = {cell for cell in cells if isinstance(cell, str) and cell and not self._flags}
        texts = {text for text in written if written_value(text) is None}
        self._are_arrays = bool(texts) and all(inside_brackets(text) is not None for text in texts)
        if separator is not None:
            self._separator = layout.label_separator = (
                _NAMED_SEPARATORS.get(separator.lower(), separator) or None
            )
        elif found := _separator_of(texts, self._are_arrays):
            self._separator = layout.label_separator = found

    def split(self, cell: Any, place: str) -> tuple[str, ...]:
        key = tuple(cell) if type(cell) is list else cell
        try:
            return self._seen[key]
        except (KeyError, TypeError):
            labels = tidy_labels(self._names(cell, place))
        is_text = type(key) is str or (type(key) is tuple and all(type(name) is str for name in key))
        if is_text and len(self._seen) < _REMEMBERED_CELLS and sum(map(len, key)) < _LONGEST_REMEMBERED:
            self._seen[key] = labels
        return labels

    def _names(self, cell: Any, place: str) -> list[str]:
        if isinstance(cell, ClassName):
            return [as_text(cell)]
        cell = _trimmed(cell)
        if isinstance(cell, str):
            check_labels_length(cell, place)
        flags = flags_of(cell) or []
        if flags and len(flags) == self._flags:
            return [str(position) for position, flag in enumerate(flags) if flag]
        if len(flags) > 2 or (self._flags and as_text(cell) not in ("", "[]")):
            raise MhanError(
                f"{place}: the labels are {as_text(cell)[:60]}, but lists of 0 and 1 must be in every row, "
                "and all of one length"
            )
        if not isinstance(cell, str):
            return label_names(cell, place)
        written = written_value(cell)
        return self._split_text(as_text(cell), place) if written is None else label_names(written, place)

    def _split_text(self, text: str, place: str) -> list[str]:
        if self._separator is None and not self._given:
            self._adopt_late(text)
        separator, inside = self._separator, inside_brackets(text)
        if separator and inside is not None and (self._are_arrays or separator in text):
            return array_items(inside, separator)
        if separator and '"' in text:
            return array_items(text, separator)
        names = _parts(text, separator) if separator else [text]
        if not self._given and not self._warned:
            marks = _SEPARATORS if separator else _SEPARATORS + _DOUBTFUL
            doubtful = next((name for name in names if any(_joins(mark, name) for mark in marks)), None)
            if doubtful:
                self._warned = True
                message = '%s: took "%s" for one label; to split it, pass %s'
                logger.warning(message, place, doubtful[:80], _ADVICE)
        return names

    def _adopt_late(self, text: str) -> None:
        """Take up a separator now, since the first document with several labels may come after the sample."""
        marks = [mark for mark in _SEPARATORS if mark in text]
        for mark in () if self._warned else _DOUBTFUL:
            if _joins(mark, text) and all(name.strip() in self._seen for name in _parts(text, mark)):
                marks.append(mark)
        if marks:
            self._separator = self._layout.label_separator = marks[0]
            logger.info(
                "%s: labels are split at %r; to change that, pass %s", self._layout.path, marks[0], _ADVICE
            )


def _trimmed(cell: Any) -> Any:
    cell = plain(cell)
    cell = as_text(cell) if isinstance(cell, bytes) else cell
    return cell.strip() if isinstance(cell, str) else cell


def _parts(text: str, mark: str) -> list[str]:
    return _HASH.split(text) if mark == "#" else text.split(mark)


def _joins(mark: str, text: str) -> bool:
    return "://" not in text and _HASH.search(text, 1) is not None if mark == "#" else mark in text


def _separator_of(texts: set[str], are_arrays: bool) -> str:
    if are_arrays and any("," in text or '"' in text for text in texts):
        return ","
    texts = {re.sub(r'"[^"]*"', "quoted", text) for text in texts}
    counts = {mark: sum(_joins(mark, text) for text in texts) for mark in _SEPARATORS + _DOUBTFUL}
    weights = {mark: _SEPARATOR_WEIGHT * counts[mark] for mark in _SEPARATORS}
    weights |= {mark: counts[mark] for mark in _DOUBTFUL if counts[mark] and _separates(mark, texts)}
    if any(weights.values()):
        return max(weights, key=weights.__getitem__)
    return " " if are_spaced_codes({inside_brackets(text) or text for text in texts}) else "," * are_arrays


def _separates(mark: str, texts: set[str]) -> bool:
    """A mark separates if what it joins is also found apart, or if it is a comma with no space after it."""
    lists = [text for text in texts if _joins(mark, text)]
    if mark == "," and all(re.search(r"\D,(\S|$)", text) for text in lists):
        return True
    cells_with = Counter(name for text in texts for name in tidy_labels(_parts(text, mark)))
    names = [name for text in lists for name in tidy_labels(_parts(text, mark))]
    recurring = sum(cells_with[name] > 1 for name in names)
    return recurring > len(names) / 2 or (mark != "#" and len(lists) > 2 and recurring >= len(names) / 3)
