"""Number the words of documents as they come, and cut the documents into sentences."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, islice
from typing import Protocol

import numpy as np

from mhan.ragged import GrowingRows, Ints, bounds, segment_count
from mhan.text.sentences import LINE, TITLE, sentence_starts, word_shape
from mhan.text.words import LINE_END, MAX_WORD, TITLE_END, marked_words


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
        # The marks take the numbers -2 and -1, so that the words start at 0.
        self._numbers: defaultdict[str, int] = defaultdict(count(-2).__next__)
        self._shapes = GrowingRows(np.int16)
        self._sizes = GrowingRows(np.int16)
        self._numbers[LINE_END], self._numbers[TITLE_END]
        self._describe([LINE_END, TITLE_END])

    def __len__(self) -> int:
        return len(self._numbers) - 2

    def segment(self, documents: Sequence[Titled]) -> Segmented:
        known = len(self._numbers)
        numbers, lengths, title_lengths, new_words = self._number(documents, bounded=False)
        # Overlong runs are rare, so look for them among the new words and not in every document.
        if max(map(len, new_words), default=0) > MAX_WORD:
            for _ in new_words:
                self._numbers.popitem()
            self._numbers.default_factory = count(known - 2).__next__
            numbers, lengths, title_lengths, new_words = self._number(documents, bounded=True)
        self._describe(new_words)

        rows = numbers + 2
        shapes = self._shapes.rows[rows]
        document_edges = bounds(lengths)
        starts = np.flatnonzero(sentence_starts(shapes, self._sizes.rows[rows], document_edges[:-1]))
        is_word = shapes & (LINE | TITLE) == 0
        words_before = bounds(is_word)
        sentence_lengths = np.diff(words_before[starts], append=words_before[-1])
        filled = sentence_lengths > 0
        return Segmented(
            words=numbers[is_word],
            sentence_lengths=sentence_lengths[filled],
            sentence_counts=segment_count(filled, np.diff(np.searchsorted(starts, document_edges))),
            word_counts=np.diff(words_before[document_edges]),
            title_lengths=title_lengths,
            new_words=new_words,
        )

    def _number(self, documents: Sequence[Titled], *, bounded: bool) -> tuple[Ints, Ints, Ints, list[str]]:
        known = len(self._numbers)
        number = self._numbers.__getitem__
        numbers: list[int] = []
        lengths, title_lengths = [], []
        for document in documents:
            before = len(numbers)
            title = marked_words(document.title, bounded=bounded) if document.title else []
            title_lengths.append(len(title) - title.count(LINE_END))
            numbers += map(number, title)
            numbers.append(-1)
            numbers += map(number, marked_words(document.text, bounded=bounded))
            lengths.append(len(numbers) - before)
        new_words = list(islice(reversed(self._numbers), len(self._numbers) - known))[::-1]
        flat = np.fromiter(numbers, np.intp, len(numbers))
        return flat, np.array(lengths, np.intp), np.array(title_lengths, np.intp), new_words

    def _describe(self, words: list[str]) -> None:
        self._shapes.extend(np.array([word_shape(word, self._lang) for word in words], np.int16))
        self._sizes.extend(np.fromiter(map(len, words), np.int16, len(words)))
