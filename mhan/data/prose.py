"""Notice when the "text" of documents is no prose, whatever format it came in."""

import re
from collections.abc import Iterator

from mhan.data.document import Document, ReadOptions
from mhan.errors import MhanError

KEYS, PATHS, FEATURES = "keys", "file paths or addresses", "numeric features"

_OPENING, _SHOWN = 300, 40  # the characters of a text that are judged, and quoted
_SUFFIXES = "txt|html?|xml|json|md|pdf|docx?|jpe?g|png|wav|mp[34]"
_PATH = re.compile(
    rf"(\w+://|\.{{0,2}}/|[a-z]:\\|\\\\)\S+|([^\s/\\]*[/\\].*|[^./\n]+|\S+)\.({_SUFFIXES})", re.I
)
# ASCII with no space that has digits, an @, or capitals in several places. Base64 also has line breaks.
_KEY = re.compile(r"(?=.*[\d@]|(.*?[a-z][A-Z]){3})[\w+/=:.@{}-]{12,}(\s*\n[\w+/=]+)*", re.ASCII)
_RUN_OF_WORDS = re.compile(r" [^\W\d]++ [^\W\d]++ ")
_FEATURE = re.compile(r"([\w.-]+:)?[+-]?\.?\d[\d.]*(e[+-]?\d+)?", re.I)
_BETWEEN_FEATURES = re.compile(r"[\s,;|\[\](){}]+|(?<=\d)-(?=\d)")
_FEWEST_FEATURES, _FEATURE_SHARE = 3, 0.8
# A file is judged by its first documents, if they are enough or if one is long.
_JUDGED_DOCUMENTS, _FEWEST_DOCUMENTS, _LONG_TEXT = 20, 5, 200


def kind_of_non_prose(text: str) -> str | None:
    """Say what a text is instead of prose: KEYS, PATHS or FEATURES. None means that it may be prose."""
    text = text[:_OPENING].strip()
    if _PATH.fullmatch(text):
        return PATHS
    if _RUN_OF_WORDS.search(text):
        return None
    if _is_mostly_numbers(text):
        return FEATURES
    return KEYS if _KEY.fullmatch(text) else None


def _is_mostly_numbers(text: str) -> bool:
    items = [item for item in _BETWEEN_FEATURES.split(text) if item]
    numbers = sum(_FEATURE.fullmatch(item) is not None for item in items)
    return numbers >= max(_FEWEST_FEATURES, _FEATURE_SHARE * len(items))


def refuse_non_prose(
    documents: Iterator[Document], options: ReadOptions, *, live: bool
) -> Iterator[Document]:
    """Stop a file whose first texts are all keys, paths or features. A named column may hold the first two.

    Documents wait only until one is prose. Those of a `live` pipe never wait.
    """
    refused = {FEATURES} if options.columns.text else {KEYS, PATHS, FEATURES}
    judged, kind = [], None
    for document in documents:
        judged.append(document)
        if live:
            yield document
        if document.text.strip():
            kind = kind_of_non_prose(document.text)
        if (document.text.strip() and kind not in refused) or len(judged) == _JUDGED_DOCUMENTS:
            break
    texts = [document for document in judged if document.text.strip()]
    if kind in refused and (len(texts) >= _FEWEST_DOCUMENTS or len(texts[-1].text) >= _LONG_TEXT):
        advice = "" if kind == FEATURES else ", or choose the column of text with --text-column"
        raise MhanError(
            f"{texts[0].place}: the texts are {kind}, such as {texts[0].text[:_SHOWN]!r}, and mhan "
            f"classifies prose; give it the documents' words{advice}"
        )
    yield from () if live else judged
    yield from documents
