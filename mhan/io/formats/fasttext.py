"""fastText's training lines: `__label__sport __label__golf Text…`."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice

from mhan.data.document import Document, Layout, ReadOptions
from mhan.errors import MhanError
from mhan.io.labels import tidy_labels
from mhan.io.lines import Lines
from mhan.io.rows import simple_document
from mhan.text.clean import clean

_DOCCANO_COMMENT = " __comment__"
_MOST_QUOTED_LINES, _DELIMITED_SHARE = 10_000, 0.9


def read(lines: Lines, options: ReadOptions, layout: Layout) -> Iterator[Document]:
    """A CSV writer may have put a delimiter after the labels, and quotes round a line or its text."""
    mark = _delimiter([line.strip() for line in lines.head if "__label__" in line])
    layout.delimiter = mark or None
    label = re.compile(rf"(?<![^\s{mark}])__label__([^\s{mark}]*)[\s{mark}]*")
    numbered = enumerate(lines, 1)
    for number, line in numbered:
        place = f"{layout.path}:{number}"
        if line.startswith('"__label__') or (mark and f'{mark}"' in line):
            rest = chain([line], (later for _, later in islice(numbered, _MOST_QUOTED_LINES)))
            rows = csv.reader((part.rstrip() + "\n" for part in rest), delimiter=mark or "\t", strict=True)
            try:
                line = (mark or "\t").join(next(rows))
            except csv.Error:
                raise MhanError(f"{place}: a quote is closed too early, or never; repair it") from None
        if line.strip():
            labels = tidy_labels(map(clean, label.findall(line)))
            text = label.sub("", line.partition(_DOCCANO_COMMENT)[0]).strip()
            yield simple_document(text, place, options, labels=labels)


def _delimiter(lines: list[str]) -> str:
    """A label may hold a comma, so a mark ends the labels only if it does so in nearly every line."""
    for mark in ",;|":
        opening = re.compile(rf'"?(__label__[^\s{mark}]++ ?)++[{mark}]')
        if sum(bool(opening.match(line)) for line in lines) > _DELIMITED_SHARE * len(lines):
            return mark
    return ""
