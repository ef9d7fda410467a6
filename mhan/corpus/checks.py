"""Find what is wrong with a corpus as it streams past, keeping a few dozen bytes of each document."""

import random
import re
import unicodedata
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import xxhash
from numpy.typing import NDArray

from mhan.corpus.document import Document
from mhan.corpus.findings import Finding, documents, some
from mhan.corpus.label_checks import label_findings
from mhan.text.languages import UNDETERMINED, can_detect, detect_language

__all__ = ["Checker", "Finding", "fingerprint"]

_SAMPLE = 100
_SAMPLED_CHARACTERS = 1000
_SHORTEST_JUDGED = 60
_CONTENT = re.compile(r"<[^<>]{0,200}>|&#?\w{1,8};|([^\W_])")
# Everything in ASCII but letters and digits goes, and capitals become small.
_NOISE = bytes(code for code in range(128) if not chr(code).isalnum())
_SMALL = bytes(range(256)).lower()
# Languages so close that the detector's word does not count against a declared one.
_KIN = [
    {"no", "nb", "nn", "da"}, {"sr", "hr", "bs"}, {"id", "ms"}, {"en", "pcm"}, {"es", "gl", "an", "ext"},
    {"pt", "gl"}, {"zu", "xh"}, {"rn", "rw"}, {"zh", "yue", "wuu"}, {"ar", "arz", "ary"}, {"hi", "ne", "mr"},
]  # fmt: skip


def fingerprint(document: Document) -> int:
    """64 bits that are equal for texts that differ only in case, spacing, punctuation or Unicode form.

    The title counts only where there is no text, since a wire story is often given a new headline.
    """
    text = document.text if document.text.strip() else document.title
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).lower()
        for sign in "\xa0\xad\u200b\ufeff‘’“”„«»–—…":
            text = text.replace(sign, "")
    data = text.encode(errors="replace")
    return xxhash.xxh3_64_intdigest(data.translate(_SMALL, _NOISE) or data.strip())


@dataclass
class Group:
    """The documents of one language in one split. `lengths` are in characters; `sample` holds openings."""

    documents: int = 0
    empty: int = 0
    unlabelled: int = 0
    labels: Counter[str] = field(default_factory=Counter)
    lengths: "array[int]" = field(default_factory=lambda: array("I"))
    sample: list[tuple[str, str, bool]] = field(default_factory=list)


class Checker:
    """Call `add` with every document, then `findings`. `groups` is keyed by language and split."""

    def __init__(self) -> None:
        self.groups: dict[tuple[str, str], Group] = defaultdict(Group)
        self._random = random.Random(0)
        self._flawed: dict[str, list[str]] = defaultdict(list)
        self._flaws: Counter[str] = Counter()
        self._splits: dict[str, int] = {}
        self._languages: dict[str, int] = {}
        self._files: dict[str, int] = {}
        # For each usable document: its text, id and labels as hashes, its split, language, file and line.
        self._records = array("Q")

    def add(self, document: Document, split: str, lang: str) -> None:
        """Documents of the split `unlabelled` need no labels."""
        group = self.groups[lang, split]
        group.documents += 1
        if document.error:
            self._flag("unreadable", document.place)
            return
        if not _has_content(document.text) and not _has_content(document.title):
            group.empty += 1
            self._flag("empty", document.place)
            return
        for label in document.labels:
            group.labels[label] += 1
        if not document.labels:
            group.unlabelled += 1
            if split != "unlabelled":
                self._flag("unlabelled", document.place)
        if "Ã" in document.text or "â€" in document.text or "\ufffd" in document.text:
            if re.search("Ã[\x9f-\xbc]|â€|\ufffd", document.text):
                self._flag("garbled", document.place)
        group.lengths.append(len(document.text) + len(document.title))
        slot = (
            self._random.randrange(len(group.lengths)) if len(group.sample) == _SAMPLE else len(group.sample)
        )
        if slot < _SAMPLE:
            opening = document.full_text[:_SAMPLED_CHARACTERS]
            group.sample[slot : slot + 1] = [(opening, document.place, document.lang is not None)]
        file, _, line = document.place.rpartition(":")
        if not (line.isascii() and line.isdecimal() and len(line) < 19):
            file, _, line = document.place.rpartition(" ")
            file, line = (
                (file + " ", line) if file == "document" and line.isdecimal() else (document.place, "0")
            )
        else:
            file += ":"
        self._records.extend(
            (
                fingerprint(document),
                0 if document.id is None else _hash(document.id),
                _hash("\n".join(sorted(document.labels))) if document.labels else 0,
                self._splits.setdefault(split, len(self._splits)),
                self._languages.setdefault(lang, len(self._languages)),
                self._files.setdefault(file, len(self._files)),
                int(line),
            )
        )

    def findings(self) -> list[Finding]:
        """Serious ones first."""
        counts = {key: group.labels for key, group in self.groups.items()}
        found = [
            *self._flaw_findings(),
            *self._duplicates(),
            *label_findings(counts),
            *self._wrong_languages(),
        ]
        return sorted(found, key=lambda finding: not finding.serious)

    def _flag(self, flaw: str, place: str) -> None:
        self._flaws[flaw] += 1
        if len(self._flawed[flaw]) < 5:
            self._flawed[flaw].append(place)

    def _flaw_findings(self) -> Iterator[Finding]:
        total = sum(group.documents for group in self.groups.values())
        # What each flaw means, and the share of the corpus from which it is serious.
        flaws = {
            "unreadable": ("in rows that cannot be read", 0),
            "empty": ("with no text", 0.05),
            "unlabelled": ("with no labels", 0.05),
            "garbled": ("with signs of a wrong encoding, such as Ã© or \ufffd", 0.05),
        }
        for flaw, count in self._flaws.items():
            meaning, share = flaws[flaw]
            places = ", ".join(self._flawed[flaw]) + ("…" if count > 5 else ".")
            yield Finding(flaw, count > share * total, f"{documents(count)} {meaning}: {places}")

    def _duplicates(self) -> Iterator[Finding]:
        texts, ids, labels, splits, languages, files, lines = (
            np.array(self._records, np.uint64).reshape(-1, 7).T
        )
        file_names, split_names = list(self._files), list(self._splits)

        def examples(copies: NDArray[np.intp], firsts: NDArray[np.intp]) -> str:
            def place(index: np.intp) -> str:
                return file_names[files[index]] + str(lines[index] or "")

            pairs = [
                f"{place(copy)} = {place(first)}" for copy, first in zip(copies[:3], firsts, strict=False)
            ]
            return ", ".join(pairs) + ("…" if len(copies) > 3 else ".")

        everything = np.arange(len(texts))
        labelled = everything[splits != self._splits.get("unlabelled", len(split_names))]
        # A leak is counted where it is scored, so training documents come first.
        labelled = labelled[np.argsort(splits[labelled] != self._splits.get("train", 0), kind="stable")]
        copies, firsts = _repeats(labelled, texts)
        leaked = splits[copies] != splits[firsts]
        for split in np.unique(splits[copies[leaked]]):
            here = leaked & (splits[copies] == split)
            others = " or ".join(split_names[other] for other in np.unique(splits[firsts[here]]))
            yield Finding(
                "leak",
                True,
                f"{documents(here.sum())} in {split_names[split]} with the same text as one in {others}, "
                f"which flatters the scores: {examples(copies[here], firsts[here])}",
            )
        copies, firsts = _repeats(everything, texts + splits)
        if len(copies):
            message = f"{documents(len(copies))} with the same text as another in the same split: "
            yield Finding("duplicates", len(copies) > 0.2 * len(texts), message + examples(copies, firsts))
        copies, firsts = _repeats(everything[labels != 0], texts + languages)
        differ = labels[copies] != labels[firsts]
        if differ.any():
            message = f"{documents(differ.sum())} with the same text as another, but other labels: "
            serious = bool(differ.sum() > 0.05 * len(texts))
            yield Finding("conflicting_labels", serious, message + examples(copies[differ], firsts[differ]))
        copies, firsts = _repeats(labelled[ids[labelled] != 0], ids)
        # Files often number their rows from 1, so an id shows a translation only where the labels agree.
        across = (splits[copies] != splits[firsts]) & (texts[copies] != texts[firsts])
        if across.any():
            agree = (labels[copies] == labels[firsts])[across]
            yield Finding(
                "id_leak",
                bool(agree.mean() > 0.8),
                f"{documents(across.sum())} with the id of one in another split; if they are translations or "
                f"versions of one story, they flatter the scores: {examples(copies[across], firsts[across])}",
            )
        copies, firsts = _repeats(everything[ids != 0], ids + (languages << 32) + splits)
        if len(copies):
            message = f"{documents(len(copies))} with the id of another in the same language and split: "
            yield Finding("repeated_ids", False, message + examples(copies, firsts))

    def _wrong_languages(self) -> Iterator[Finding]:
        samples = defaultdict(list)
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
                    len(wrong) > 0.2 * len(sample),
                    f"{lang}: {len(wrong)} of {documents(len(sample))} sampled seem to be in another language: "
                    f"{some(wrong, 3)}. Check the language column, or --lang.",
                )


def _has_content(text: str) -> bool:
    """Whether there is a letter or a digit outside markup."""
    return text[:1].isalnum() or any(found[1] for found in _CONTENT.finditer(text))


def _hash(text: str) -> int:
    return xxhash.xxh3_64_intdigest(text.encode(errors="replace"))


def _repeats(among: NDArray[np.intp], keys: NDArray[np.uint64]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Those of the documents `among` whose key an earlier one has, and for each, the first that has it."""
    _, first, inverse = np.unique(keys[among], return_index=True, return_inverse=True)
    firsts = among[first[inverse]]
    return among[among != firsts], firsts[among != firsts]
