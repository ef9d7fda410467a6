"""Tell the words that several documents share from those of one document, which a model must not store."""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache

from mhan.text.words import split_words

# Past twice this many distinct words, only this many are kept. A forgotten word may seem rarer than it is.
_KEPT_WORDS = 1_000_000
_CACHED_RUNS = 1 << 18


class WordCounts:
    """`counts` has each word's occurrences, and `documents` its only document, or None if several."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.documents: dict[str, int | None] = {}

    @classmethod
    def of(cls, texts: Iterable[str], words_of: Callable[[str], Iterable[str]] | None = None) -> "WordCounts":
        """Counts each run of text without spaces, or else the words that `words_of` finds in it."""
        counted, split = cls(), words_of and lru_cache(_CACHED_RUNS)(words_of)
        for text in texts:
            runs = split_words(text)
            counted.add_document([word for run in runs for word in split(run)] if split else runs)
        return counted

    def add_document(self, words: list[str]) -> None:
        """Copies of a document count as one."""
        self.add(words, hash(tuple(words)))
        if len(self.counts) > 2 * _KEPT_WORDS:
            self.counts = Counter(dict(self.counts.most_common(_KEPT_WORDS)))
            self.documents = {word: self.documents[word] for word in self.counts}

    def add(self, words: list[str], document: int | None) -> None:
        self.counts.update(words)
        for word in words:
            if self.documents.setdefault(word, document) != document:
                self.documents[word] = None

    def shared(self) -> Counter[str]:
        """The counts of the words that are in at least two documents."""
        return Counter({word: count for word, count in self.counts.items() if self.documents[word] is None})
