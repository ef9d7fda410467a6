"""The ways in which other pipelines set the same text.

A linear model with style features also learns from such copies. So it keeps the words that tell its labels
apart, and does not take a missing capital or comma for a sign of a label.
"""

import unicodedata
from collections.abc import Callable, Iterable, Iterator
from itertools import cycle

import regex

from mhan.data.document import Document

_PUNCTUATION = regex.compile(r"\p{P}")
_PLAIN_SIGNS = str.maketrans("“”„«»‘’‚–—", '"""""\'\'\'--')
_SPACE_BEFORE_STOP = regex.compile(r"(?<=\S) +(?=[.,;:!?،])")
_LACKS_SPACE = regex.compile(r"(?<=\p{L}[.,;:!?،])(?=\p{L})")


def stripped(text: str) -> str:
    return _PUNCTUATION.sub(" ", text.lower())


def _without_punctuation(text: str) -> str:
    return _PUNCTUATION.sub("", text)


def _tidied(text: str) -> str:
    """Remove what scraping leaves behind: odd spacing, and each source's own quotes and dashes."""
    plain = unicodedata.normalize("NFKC", text).translate(_PLAIN_SIGNS)
    return _LACKS_SPACE.sub(" ", _SPACE_BEFORE_STOP.sub("", plain))


_WAYS: tuple[Callable[[str], str], ...] = (stripped, _without_punctuation, str.lower, _tidied, str.upper)


def set_otherwise(documents: Iterable[Document]) -> Iterator[Document]:
    """Copy each document with other typesetting, taking the kinds of typesetting in turn."""
    for document, way in zip(documents, cycle(_WAYS)):
        yield Document(way(document.text), way(document.title))
