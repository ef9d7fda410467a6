"""Find what is wrong with a corpus as it streams past, keeping under 200 bytes of each document."""

import random
import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from mhan.data.document import Document
from mhan.data.duplicates import Duplicates
from mhan.data.findings import EXAMPLES, Finding, counted, some
from mhan.data.label_checks import label_findings
from mhan.data.misread_labels import misread_labels
from mhan.data.prose import kind_of_non_prose
from mhan.text.detection import can_detect, detect_language
from mhan.text.languages import UNDETERMINED
from mhan.text.words import has_content

_SAMPLE = 100
_SAMPLED_CHARACTERS = 1000
_SHORTEST_JUDGED = 60
# The shares of the documents from which a finding is serious.
_SERIOUS_FLAWS, _SERIOUS_WRONG_LANGUAGE = 0.05, 0.2
_NO_LABELS_AT_ALL = " Name their column with --label-column, or each column of 0 and 1."
_GARBLED = re.compile("Ã[\x9f-\xbc]|â€|\ufffd")
# Languages so close that the detector may take one for another.
_KIN = [
    {"no", "nb", "nn", "da"}, {"sr", "hr", "bs"}, {"id", "ms"}, {"en", "pcm"}, {"es", "gl", "an", "ext"},
    {"pt", "gl"}, {"zu", "xh"}, {"rn", "rw"}, {"zh", "yue", "wuu"}, {"ar", "arz", "ary"}, {"hi", "ne", "mr"},
]  # fmt: skip


@dataclass
class Group:
    """The documents of one language in one split. `lengths` are in characters; `sample` holds openings.

    `labels` counts those of the first label set. `label_sets` counts those of each, and `labelled` the
    documents that have any; an only set has the name "".
    """

    documents: int = 0
    empty: int = 0
    unlabelled: int = 0
    label_sets: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    labelled: Counter[str] = field(default_factory=Counter)
    lengths: "array[int]" = field(default_factory=lambda: array("I"))
    sample: list[tuple[str, str, bool]] = field(default_factory=list)

    @property
    def labels(self) -> Counter[str]:
        return next(iter(self.label_sets.values()), Counter())


class Checker:
    """Call `add` with every document, then `findings`. `groups` is keyed by language and split."""

    def __init__(self, *, empty_is_negative: bool = False) -> None:
        self._empty_is_negative = empty_is_negative
        self.groups: dict[tuple[str, str], Group] = defaultdict(Group)
        self._random = random.Random(0)
        self._flawed: dict[str, list[str]] = defaultdict(list)
        self._flaws: Counter[str] = Counter()
        self._duplicates = Duplicates()

    def add(self, document: Document, split: str, lang: str) -> None:
        """Note one document. In the split `unlabelled`, it needs no labels."""
        group = self.groups[lang, split]
        group.documents += 1
        if document.error:
            self._flag("unreadable", document.place)
            return
        if not has_content(document.text) and not has_content(document.title):
            group.empty += 1
            self._flag("empty", document.place)
            return
        sets = document.label_sets or {"": document.labels}
        for name, labels in sets.items():
            if labels or (self._empty_is_negative and not document.labels_missing):
                group.label_sets[name].update(labels)
                group.labelled[name] += 1
        if not any(sets.values()) and (document.labels_missing or not self._empty_is_negative):
            group.unlabelled += 1
            if split != "unlabelled":
                self._flag("unlabelled", document.place)
        if any(sign in document.text for sign in "Ãâ\ufffd") and _GARBLED.search(document.text):
            self._flag("garbled", document.place)
        if kind_of_non_prose(document.text):
            self._flag("no_prose", document.place)
        group.lengths.append(len(document.text) + len(document.title))
        slot = (
            self._random.randrange(len(group.lengths)) if len(group.sample) == _SAMPLE else len(group.sample)
        )
        if slot < _SAMPLE:
            opening = document.full_text.lstrip()[:_SAMPLED_CHARACTERS]
            group.sample[slot : slot + 1] = [(opening, document.place, document.lang is not None)]
        self._duplicates.add(document, split, lang)

    def findings(self) -> list[Finding]:
        """List what is wrong, the serious findings first."""
        found = [
            *self._flaw_findings(),
            *self._duplicates.findings(),
            *self._label_findings(),
            *self._wrong_languages(),
        ]
        return sorted(found, key=lambda finding: not finding.serious)

    def _label_findings(self) -> Iterator[Finding]:
        names = dict.fromkeys(name for group in self.groups.values() for name in group.label_sets)
        for name in names:
            groups = {key: group for key, group in self.groups.items() if name in group.label_sets}
            counts = {key: group.label_sets[name] for key, group in groups.items()}
            labelled = sum(group.labelled[name] for group in groups.values())
            for finding in (
                *misread_labels(sum(counts.values(), Counter()), labelled),
                *label_findings(counts),
            ):
                # Languages share a named set already. One label is enough where "no label" is an answer.
                if not {"shared_labels": name, "one_label": self._empty_is_negative}.get(finding.kind):
                    yield replace(finding, message=f"{name}, " * (len(names) > 1) + finding.message)

    def _flag(self, flaw: str, place: str) -> None:
        self._flaws[flaw] += 1
        if len(self._flawed[flaw]) < EXAMPLES:
            self._flawed[flaw].append(place)

    def _flaw_findings(self) -> Iterator[Finding]:
        total = sum(group.documents for group in self.groups.values())
        # What each flaw means, and the share of the corpus from which it is serious.
        flaws = {
            "unreadable": ("in rows that cannot be read", 0),
            "empty": ("with no text", _SERIOUS_FLAWS),
            "unlabelled": ("with no labels", _SERIOUS_FLAWS),
            "no_prose": ("whose text is a key, a path or numbers, and no prose", _SERIOUS_FLAWS),
            "garbled": ("with signs of a wrong encoding, such as Ã© or \ufffd", _SERIOUS_FLAWS),
        }
        for flaw, count in self._flaws.items():
            meaning, share = flaws[flaw]
            places = ", ".join(self._flawed[flaw]) + ("…" if count > EXAMPLES else ".")
            advice = _NO_LABELS_AT_ALL * (flaw == "unlabelled" and count == total)
            yield Finding(flaw, count > share * total, f"{counted(count)} {meaning}: {places}{advice}")

    def _wrong_languages(self) -> Iterator[Finding]:
        samples: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for (lang, _), group in self.groups.items():
            samples[lang] += [
                (text, place)
                for text, place, declared in group.sample
                if declared and len(text) >= _SHORTEST_JUDGED
            ]
        for lang, sample in samples.items():
            if not sample or not can_detect(lang):
                continue
            accepted = {lang, UNDETERMINED}.union(*(kin for kin in _KIN if lang in kin))
            detected = [(detect_language(text, [lang]), place) for text, place in sample]
            wrong = [f"{place} ({found})" for found, place in detected if found not in accepted]
            if wrong:
                yield Finding(
                    "wrong_language",
                    len(wrong) > _SERIOUS_WRONG_LANGUAGE * len(sample),
                    f"{lang}: {len(wrong)} of {counted(len(sample))} sampled seem to be in another "
                    f"language: {some(wrong)}. Check the language column, or --lang.",
                )
