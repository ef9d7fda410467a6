"""An explanation cut into shaded pieces of text, which the page, the notebook and the terminal all draw."""

import math
import unicodedata
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from mhan.runtime.results import Evidence, Explanation

# A word is left plain below this share of the strongest word's score.
_FAINTEST = 0.1
_CHARACTERS_FOR_DIRECTION = 2000


class Piece(NamedTuple):
    """A word with its value and its shade from -1 to 1, or a stretch of text that is not shaded."""

    text: str
    value: float = 0
    shade: float = 0


class Row(NamedTuple):
    """A sentence and the figure in its margin, with a bar from -1 to 1. Text that was not read has none."""

    pieces: list[Piece]
    value: float | None
    bar: float


class Layer(NamedTuple):
    """The whole text, shaded by the evidence for `label`, or by attention where that is None."""

    label: str | None
    rows: list[Row]

    @property
    def total(self) -> float:
        return sum(row.value or 0 for row in self.rows)

    def strongest(self, sign: int, count: int) -> list[Piece]:
        """List the shaded words of one sign, strongest first, and each once."""
        pieces = [piece for row in self.rows for piece in row.pieces if sign * piece.shade > 0]
        distinct: dict[str, Piece] = {}
        for piece in sorted(pieces, key=lambda piece: -abs(piece.value)):
            distinct.setdefault(piece.text.casefold(), piece)
        return list(distinct.values())[:count]

    def excerpt(self, count: int | None) -> list[Row]:
        """Pick the rows with the largest figures, in the order of the text."""
        largest = sorted(range(len(self.rows)), key=lambda row: -abs(self.rows[row].value or 0))[:count]
        return [self.rows[row] for row in sorted(largest)]


def evidence_layers(explanation: Explanation) -> list[Layer]:
    """Shade the text once for each label. All share one scale, so that weak evidence looks weak."""
    spans = list(_row_spans(explanation))
    peak = max((abs(word.score) for words in explanation.evidence.values() for word in words), default=0)
    layers = []
    for label, words in explanation.evidence.items():
        cuts = list(_cut(explanation.text, spans, words, peak))
        largest = max((abs(total) for _, total in cuts), default=0) or 1
        layers.append(Layer(label, [Row(pieces, total, total / largest) for pieces, total in cuts]))
    return layers


def attention_layer(explanation: Explanation) -> Layer:
    """As in Yang et al. (2016), a word's weight is scaled by the square root of its sentence's."""
    weights: defaultdict[tuple[int, int], float] = defaultdict(float)
    for sentence in explanation.sentences:
        for start, end, weight in sentence.words:
            weights[start, end] += math.sqrt(sentence.weight) * weight
    words = [Evidence(*span, weight) for span, weight in weights.items()]
    spans = list(_row_spans(explanation))
    cuts = _cut(explanation.text, spans, words, max(weights.values(), default=0))
    largest = max((sentence.weight for sentence in explanation.sentences), default=0) or 1
    return Layer(
        None,
        [
            Row(pieces, weight, (weight or 0) / largest)
            for (pieces, _), (*_, weight) in zip(cuts, spans, strict=True)
        ],
    )


def direction(text: str) -> str:
    """Take the direction of most letters. A browser takes the first, which is often a Latin name's."""
    kinds = Counter(map(unicodedata.bidirectional, text[:_CHARACTERS_FOR_DIRECTION]))
    return "rtl" if kinds["R"] + kinds["AL"] > kinds["L"] else "ltr"


def _row_spans(explanation: Explanation) -> Iterator[tuple[int, int, float | None]]:
    """Yield the sentences with their weights, and the text between them, so that none is hidden."""
    text, done = explanation.text, 0
    for start, end, weight, _ in explanation.sentences:
        if unread := text[done:start].lstrip():
            yield start - len(unread), start, None
        if end > done:
            yield max(start, done), end, weight
            done = end
    if unread := text[done:].lstrip():
        yield len(text) - len(unread), len(text), None


def _cut(
    text: str, spans: list[tuple[int, int, float | None]], words: list[Evidence], peak: float
) -> Iterator[tuple[list[Piece], float]]:
    """Cut each span into pieces, and sum its words' scores. A score of `peak` gets the darkest shade."""
    words = sorted(words)
    for done, stop, _ in spans:
        inside = words[bisect_left(words, (done,)) : bisect_left(words, (stop,))]
        pieces = []
        for start, end, score in inside:
            if abs(score) > _FAINTEST * peak:
                pieces += [Piece(text[done:start]), Piece(text[start : min(end, stop)], score, score / peak)]
                done = end
        pieces.append(Piece(text[done:stop]))
        yield [piece for piece in pieces if piece.text], sum(word.score for word in inside)
