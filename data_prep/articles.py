"""A labelled document, and the cleaning that every corpus gets."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

URL = re.compile(r"(?:https?://|(?<![a-zA-Z])www\.)[!-~]*[a-zA-Z0-9/=]")
CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f\ufeff\ud800-\udfff]")

logger = logging.getLogger(__name__)


@dataclass
class Article:
    """A labelled document, whose text is cleaned when it is made.

    Articles with the same `group` are kept in the same split. `extra` holds more fields to write.
    """

    text: str
    labels: list[str]
    title: str = ""
    group: str = ""
    extra: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.text = clean(self.text)
        self.title = clean(self.title).replace("\n", " ")
        self.labels = list(dict.fromkeys(filter(None, map(str.strip, self.labels))))


Splits = dict[str, list[Article]]


def clean(text: str) -> str:
    """Normalise to NFC, single spaces and one paragraph a line, and drop URLs and control characters."""
    text = unicodedata.normalize("NFC", URL.sub("", CONTROL.sub("", text)))
    return "\n".join(filter(None, (" ".join(line.split()) for line in text.splitlines())))


def usable(articles: Iterable[Article], seen: set[str] | None = None) -> list[Article]:
    """Keep the articles that have a label and a new text. Their texts are added to `seen`."""
    seen = set() if seen is None else seen
    kept, dropped = [], 0
    for article in articles:
        if article.text and article.labels and article.text not in seen:
            seen.add(article.text)
            kept.append(article)
        else:
            dropped += 1
    if dropped:
        logger.info("Dropped %d empty, unlabelled or repeated documents", dropped)
    return kept


def with_common_labels(articles: list[Article], min_count: int) -> list[Article]:
    """Keep the labels that `min_count` articles have, and the articles that are left with one."""
    counts = Counter(label for article in articles for label in article.labels)
    kept = [
        replace(article, labels=labels)
        for article in articles
        if (labels := [label for label in article.labels if counts[label] >= min_count])
    ]
    rare = sum(count < min_count for count in counts.values())
    logger.info("Dropped %d rare labels, and %d documents with no other", rare, len(articles) - len(kept))
    return kept
