"""Number the words of documents as they come, and keep whatever has been worked out for each word."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from mhan.kernels.ragged import GrowingLists, GrowingRows, Ints
from mhan.text.sentences import cut_sentences, word_traits
from mhan.text.word_list import Words
from mhan.text.word_table import WordTable
from mhan.text.words import find_words


class Titled(Protocol):
    @property
    def title(self) -> str: ...
    @property
    def text(self) -> str: ...
    @property
    def full_text(self) -> str: ...


class PerWord(Protocol):
    """Holds something for each word of a cache, in the order of their numbers.

    One that also holds what other words can use has a method `forget_words`.
    """

    @property
    def nbytes(self) -> int: ...
    def add(self, words: Words) -> None: ...


Table = TypeVar("Table", bound=PerWord)
RowsOfWords = Callable[[Words], Sequence[NDArray[Any]]]


@dataclass(frozen=True)
class Segmented:
    """Documents as flat word numbers of `cache`, each document's title first.

    `words` has an entry for each word, and `sentence_lengths` for each sentence. The other arrays have one
    for each document: how many sentences, words, characters in words, and title words it has.
    """

    cache: "WordCache"
    documents: Sequence[Titled]
    words: Ints
    sentence_lengths: Ints
    sentence_counts: Ints
    word_counts: Ints
    characters: Ints
    title_lengths: Ints


class WordCache:
    """The `words` seen so far in one language. Not safe to share between threads.

    A table is brought up to date whenever it is asked for, so no result depends on the order of calls.
    """

    def __init__(self, lang: str) -> None:
        self._lang = lang
        self._numbering = WordTable()
        self._spellings, self._traits = GrowingLists(np.uint32), GrowingRows(np.int16)
        self._tables: dict[Hashable, tuple[Any, int | None]] = {}

    @property
    def words(self) -> Words:
        return Words(self._spellings.items.rows, self._spellings.edges.rows)

    @property
    def size(self) -> int:
        return len(self._traits)

    @property
    def nbytes(self) -> int:
        word_bytes = self._numbering.nbytes + self._spellings.nbytes + self._traits.rows.nbytes
        return word_bytes + sum(table.nbytes for table, _ in self._tables.copy().values())

    def table(self, kind: Callable[..., Table], *arguments: Hashable) -> Table:
        """The table `kind(*arguments)`, built on first use and holding every word seen so far."""
        # It is taken out while it grows, since an interruption would leave it half filled.
        table, done = self._tables.pop((kind, *arguments), None) or (kind(*arguments), None)
        if done != len(self._traits):
            table.add(self.words[done:])
        self._tables[kind, *arguments] = table, len(self._traits)
        return table

    def emptied(self) -> "WordCache":
        """A cache without words, which takes over the tables that can forget theirs."""
        cache = WordCache(self._lang)
        for key, (table, _) in self._tables.items():
            if hasattr(table, "forget_words"):
                table.forget_words()
                cache._tables[key] = table, None
        return cache

    def rows(self, compute: RowsOfWords) -> list[NDArray[Any]]:
        """The arrays of `compute(self.words)`, with a row for each word. Only new words are computed."""
        return [array.rows for array in self.table(_Rows, compute).arrays]

    def segment(self, documents: Sequence[Titled]) -> Segmented:
        *spans, counts = find_words(
            [part for document in documents for part in (document.title, document.text)]
        )
        numbers, new = self._numbering.number(*spans)
        if new:
            self._spellings.extend(new.codes, new.lengths + 1)
            self._traits.extend(word_traits(new, self._lang))
        words, sentence_lengths, totals = cut_sentences(numbers, counts, self._traits.rows)
        titles, texts = totals[::2].T, totals[1::2].T
        sentences, lengths, characters = np.add(titles, texts, order="C")
        return Segmented(self, documents, words, sentence_lengths, sentences, lengths, characters, titles[1])


class _Rows:
    def __init__(self, compute: RowsOfWords) -> None:
        self._compute = compute
        self.arrays: list[GrowingRows] = []

    @property
    def nbytes(self) -> int:
        return sum(array.rows.nbytes for array in self.arrays)

    def add(self, words: Words) -> None:
        computed = self._compute(words)
        self.arrays = self.arrays or [GrowingRows(rows.dtype, *rows.shape[1:]) for rows in computed]
        for array, rows in zip(self.arrays, computed, strict=True):
            array.extend(rows)
