"""Find a label by a part of any of its names."""

import heapq
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

import regex

from mhan.data.label_set import LabelSet

_MARKS = regex.compile(r"[\p{Mn}\p{Cf}ـ]")
_SEPARATORS = regex.compile(r"[\s\p{Pd}_/]+")
# Unicode does not decompose these letters, but people type them without their strokes.
_PLAIN_LETTERS = str.maketrans("ıłøđیکىة", "ilodيكيه")


class Match(NamedTuple):
    """Matches sort from best to worst. `rank` is 0 for a whole name, then 1 to 3 for the start of a name,
    the start of a word, and any other part."""

    rank: int
    rarity: int
    length: int
    label: str
    name: str


class LabelSearch:
    """Searches the set's labels and its vocabulary's other concepts, by id, name and synonym."""

    def __init__(self, label_set: LabelSet) -> None:
        concepts = label_set.vocabulary.concepts if label_set.vocabulary else {}
        self._counts = {label: label_set.counts[column] for label, column in label_set.columns.items()}
        self._names: list[tuple[str, str, str]] = []
        for label in dict.fromkeys([*self._counts, *concepts]):
            concept = concepts.get(label)
            names = [*concept.names.values(), *concept.aliases] if concept else []
            if label not in label_set.former:
                self._names += [(fold(name), label, name) for name in dict.fromkeys(names or [label])]
        self._names += [(fold(old), label, old) for old, label in label_set.former.items() if label]
        self._labels, self._former = {label for _, label, _ in self._names}, label_set.former
        self._retired = {
            fold(name)
            for label in label_set.former
            if label_set.former[label] is None
            for name in (label, *(concepts[label].names.values() if label in concepts else ()))
        }

    def is_retired(self, typed: str) -> bool:
        return fold(typed) in self._retired

    def __call__(self, typed: str, limit: int, added: Iterable[str] = ()) -> list[Match]:
        """The best matches for every word of `typed`. `added` are labels that editors have made since."""
        query, best = fold(typed), dict[str, Match]()
        new = (label for label in added if label not in self._labels and label not in self._former)
        names = self._names + [(fold(label), label, label) for label in new]
        for word in query.split() or [typed]:
            names = [entry for entry in names if word in entry[0]]
        for folded, label, name in names:
            rank = [folded == query, folded.startswith(query), f" {query}" in folded, True].index(True)
            match = Match(rank, -self._counts.get(label, 0), len(folded), label, name)
            best[label] = min(match, best.get(label, match))
        if typed in self._labels:
            best[typed] = Match(0, 0, 0, typed, typed)
        return heapq.nsmallest(limit, best.values())


def fold(name: str) -> str:
    """Drop the case, the accents and the vowel marks, and put spaces for hyphens."""
    plain = _MARKS.sub("", unicodedata.normalize("NFKD", name.casefold())).translate(_PLAIN_LETTERS)
    return _SEPARATORS.sub(" ", plain).strip()
