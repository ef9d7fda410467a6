"""Number the words of documents as they come, and cut the documents into sentences."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from mhan.ragged import GrowingRows, Ints, bounds, segment_count
from mhan.text.sentences import boundary_flags, sentence_starts
from mhan.text.word_table import Runs, WordTable
from mhan.text.words import LINE_END, MAX_WORD, TITLE_END, bounded_words, spaced

# The marks take the first numbers. TITLE_END also stands before each title.
_MARKS = (LINE_END, TITLE_END)


class Titled(Protocol):
    @property
    def title(self) -> str: ...
    @property
    def text(self) -> str: ...


@dataclass(frozen=True)
class Segmented:
    """Documents as flat word numbers, each document's title first.

    words (words,); words in each sentence (sentences,); then for each document (documents,) its sentences,
    its words and its title's words. `new_words` are those first numbered by this call, in order.
    """

    words: Ints
    sentence_lengths: Ints
    sentence_counts: Ints
    word_counts: Ints
    title_lengths: Ints
    new_words: list[str]


class Vocabulary:
    """The words seen so far in one language. Not safe to share between threads."""

    def __init__(self, lang: str) -> None:
        self._lang = lang
        self._table = WordTable()
        self._flags = GrowingRows(np.int8)
        self._sizes = GrowingRows(np.int16)
        self._number(" ".join(_MARKS))

    def __len__(self) -> int:
        return self._table.size - len(_MARKS)

    def segment(self, documents: Sequence[Titled]) -> Segmented:
        parts = (spaced(part) for document in documents for part in (document.title, document.text))
        numbers, new_words = self._number("".join(f" {TITLE_END} {part}" for part in parts))
        part_edges = np.append(np.flatnonzero(numbers == _MARKS.index(TITLE_END)), len(numbers))
        starts = np.flatnonzero(sentence_starts(self._flags.rows[numbers], self._sizes.rows[numbers]))
        is_word = numbers >= len(_MARKS)
        words_before = bounds(is_word)
        sentence_lengths = np.diff(words_before[starts], append=words_before[-1])
        filled = sentence_lengths > 0
        return Segmented(
            words=numbers[is_word] - len(_MARKS),
            sentence_lengths=sentence_lengths[filled],
            sentence_counts=segment_count(filled, np.diff(np.searchsorted(starts, part_edges[::2] + 1))),
            word_counts=np.diff(words_before[part_edges[::2]]),
            title_lengths=np.diff(words_before[part_edges])[::2],
            new_words=new_words,
        )

    def _number(self, text: str) -> tuple[Ints, list[str]]:
        runs = Runs(text)
        if runs.lengths.max(initial=0) > MAX_WORD:
            runs = Runs(" ".join(bounded_words(text)))
        numbers, new_words = self._table.number(runs)
        self._flags.extend(boundary_flags(new_words, self._lang))
        self._sizes.extend(np.fromiter(map(len, new_words), np.int16, len(new_words)))
        return numbers, new_words
