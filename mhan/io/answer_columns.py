"""The columns of a review queue that a person fills in. Where a file has them, they are its labels."""

import re
from collections.abc import Iterable, Sequence

from mhan.data.document import Columns
from mhan.io.column_names import column_key

ANSWER_SEPARATOR = ";"
# Rows with the same value in this column share an answer.
SUBJECT_COLUMN = "mhan_subject"
# A label that holds the separator, or opens as a list does, is written in quotes.
_NEEDS_QUOTES = re.compile(r"""[;\n]|^[\[{<("'](?!none\)$)|^__label__|^null$|^[01]([ ,|][01])+$""", re.I)
# A heading that was retyped must still be found, or the file's old labels would be learnt in its place.
_ANSWER = re.compile(r"\s*mhan[ _-]?(?:(.+)[ _-])?correct\s*", re.I)


def queue_column(kind: str, label_set: str | None) -> str:
    return f"mhan_{kind}" if label_set is None else f"mhan_{label_set}_{kind}"


def answer_text(labels: Iterable[str]) -> str:
    """Write labels as one cell, which reads back as the same labels."""
    return f"{ANSWER_SEPARATOR} ".join(
        '"' + re.sub(r'["\\]', r"\\\g<0>", label) + '"' if _NEEDS_QUOTES.search(label) else label
        for label in labels
    )


def is_answer(name: str) -> bool:
    return _ANSWER.fullmatch(name) is not None


def is_subject(name: str) -> bool:
    return column_key(name) == column_key(SUBJECT_COLUMN)


def answer_columns(names: Sequence[str], known_sets: Iterable[str]) -> Columns | None:
    found = [match for name in names if (match := _ANSWER.fullmatch(name))]
    spellings = {column_key(name): name for name in known_sets}
    label_sets = tuple(
        (spellings.get(column_key(match[1]), match[1]), match[0]) for match in found if match[1]
    )
    return Columns(label_sets=label_sets) if label_sets else Columns(labels=found[0][0]) if found else None
