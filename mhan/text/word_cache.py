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
    """Holds something for each word of a cache, in the order of their numbers."""

    @property
    def nbytes(self) -> int: ...
    def add(self, words: Words) -> None: ...


Table = TypeVar("Table", bound=PerWord)
RowsOfWords = Callable[[Words], Sequence[NDArray[Any]]]


@dataclass(frozen=True)
class Segmented:
    """Documents as flat word numbers of `cache`, each document's title first.

    words (words,); words in each sentence (sentences,); then for each document (documents,) its sentences,
    its words, their characters, and its title's words.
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

    It brings a table up to date whenever that is asked for, so no result depends on the order of calls.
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
        own = self._numbering.nbytes + self._spellings.nbytes + self._traits.rows.nbytes
        return own + sum(table.nbytes for table, _ in self._tables.copy().values())

    def table(self, kind: Callable[..., Table], *arguments: Hashable) -> Table:
        """The cache's one `kind(*arguments)`, which has had every word added."""
        # Taken out while it grows, since an interruption would leave it half filled.
        table, done = self._tables.pop((kind, *arguments), None) or (kind(*arguments), None)
        if done != len(self._traits):
            table.add(self.words[done:])
        self._tables[kind, *arguments] = table, len(self._traits)
        return table

    def rows(self, compute: RowsOfWords) -> list[NDArray[Any]]:
        """`compute(self.words)`, which gives arrays with a row a word. It sees each word once."""
        return [own.rows for own in self.table(_Rows, compute).arrays]

    def segment(self, documents: Sequence[Titled]) -> Segmented:
        *spans, counts = find_words([part for own in documents for part in (own.title, own.text)])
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
        return sum(own.rows.nbytes for own in self.arrays)

    def add(self, words: Words) -> None:
        computed = self._compute(words)
        self.arrays = self.arrays or [GrowingRows(own.dtype, *own.shape[1:]) for own in computed]
        for own, rows in zip(self.arrays, computed, strict=True):
            own.extend(rows)
