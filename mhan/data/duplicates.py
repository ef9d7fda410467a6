"""Find repeated texts and ids, within and across splits."""

from array import array
from collections.abc import Iterator

import numpy as np
import xxhash
from numpy.typing import NDArray

from mhan.data.copies import copy_pairs, fingerprint, sketch, stacked
from mhan.data.document import Document
from mhan.data.findings import Finding, counted

_FIELDS = 7
_LONGEST_LINE_NUMBER = 18  # digits that fit 64 bits
_SHOWN_PAIRS = 3
_SERIOUS_DUPLICATES, _SERIOUS_CONFLICTS = 0.2, 0.05
_MOST_AGREEING, _FEWEST_MEETING = 0.8, 0.5
_TRAIN, _UNLABELLED = 0, 1

Indexes = NDArray[np.intp]


class Duplicates:
    """Keeps each document's sketch and seven numbers: hashes of its text, id and labels, and where it is."""

    def __init__(self) -> None:
        self._splits = {"train": _TRAIN, "unlabelled": _UNLABELLED}
        self._languages: dict[str, int] = {}
        self._files: dict[str, int] = {}
        self._records = array("Q")
        self._sketches: list[bytes] = []

    def add(self, document: Document, split: str, lang: str) -> None:
        file = document.place.rstrip("0123456789")
        line = document.place[len(file) :]
        if line.startswith("0") or len(line) > _LONGEST_LINE_NUMBER:
            file, line = document.place, ""
        labels = "\n".join(sorted(document.labels))
        self._records.extend((fingerprint(document), _hash(document.id), _hash(labels)))
        for numbers, name in ((self._splits, split), (self._languages, lang), (self._files, file)):
            self._records.append(numbers.setdefault(name, len(numbers)))
        self._records.append(int(line or 0))
        self._sketches.append(sketch(document))

    def findings(self) -> Iterator[Finding]:
        texts, ids, labels, splits, languages, *_ = np.array(self._records, np.uint64).reshape(-1, _FIELDS).T
        everything = np.arange(len(texts))
        # A leak is counted where it is scored, so training documents come first.
        labelled = np.concatenate([everything[splits == _TRAIN], everything[splits > _UNLABELLED]])
        names = list(self._splits)

        pairs = labelled[copy_pairs(stacked(self._sketches)[labelled])]
        pairs = pairs[splits[pairs[:, 0]] != splits[pairs[:, 1]]]
        pairs = pairs[np.unique(pairs[:, 0], return_index=True)[1]]
        for split in np.unique(splits[pairs[:, 0]]):
            leaks = pairs[splits[pairs[:, 0]] == split]
            others = " or ".join(names[other] for other in np.unique(splits[leaks[:, 1]]))
            what = f"in {names[split]} with the text of one in {others}, or nearly, which flatters the scores"
            yield from self._report("leak", True, leaks, what)

        pairs = _repeats(everything, texts + splits)
        what = "with the same text as another in the same split"
        yield from self._report("duplicates", len(pairs) > _SERIOUS_DUPLICATES * len(texts), pairs, what)

        pairs = _repeats(everything[labels != 0], texts + languages)
        pairs = pairs[labels[pairs[:, 0]] != labels[pairs[:, 1]]]
        what = "with the same text as another, but other labels (if both apply, put them in one row)"
        is_serious = len(pairs) > _SERIOUS_CONFLICTS * len(texts)
        yield from self._report("conflicting_labels", is_serious, pairs, what)

        pairs = _repeats(labelled[ids[labelled] != 0], ids)
        copies, firsts = pairs.T
        pairs = pairs[(splits[copies] != splits[firsts]) & (texts[copies] != texts[firsts])]
        # Files often number their rows from 1, and then ids meet far more often than labels agree.
        agreeing = np.count_nonzero(labels[pairs[:, 0]] == labels[pairs[:, 1]])
        scored = np.count_nonzero(splits > _UNLABELLED)
        is_numbering = agreeing < _MOST_AGREEING * len(pairs) and len(pairs) > _FEWEST_MEETING * scored
        what = "with the id of one in another split; translations or versions of a story flatter the scores"
        yield from self._report("id_leak", not is_numbering, pairs, what)

        pairs = _repeats(everything[ids != 0], ids + (languages << 32) + splits)
        yield from self._report("repeated_ids", False, pairs, "with the id of another in the same split")

    def _report(self, kind: str, serious: bool, pairs: Indexes, what: str) -> Iterator[Finding]:
        if len(pairs):
            shown = [f"{self._place(copy)} = {self._place(first)}" for copy, first in pairs[:_SHOWN_PAIRS]]
            end = "…" if len(pairs) > _SHOWN_PAIRS else "."
            yield Finding(kind, serious, f"{counted(len(pairs))} {what}: {', '.join(shown)}{end}")

    def _place(self, index: int) -> str:
        file, line = self._records[_FIELDS * index : _FIELDS * (index + 1)][-2:]
        return list(self._files)[file] + str(line or "")


def _hash(text: str | None) -> int:
    return xxhash.xxh3_64_intdigest(text.encode(errors="replace")) if text else 0


def _repeats(among: Indexes, keys: NDArray[np.uint64]) -> Indexes:
    """Pair each document of `among` whose key is repeated with the first that has the key: (repeats, 2)."""
    _, first, inverse = np.unique(keys[among], return_index=True, return_inverse=True)
    pairs = np.stack([among, among[first[inverse]]], axis=1)
    return pairs[pairs[:, 0] != pairs[:, 1]]
