"""Find what is wrong with the labels of a corpus, from their counts."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import combinations

from mhan.data.findings import Finding, some

RARE = 5
_OVERLAP = 0.5
_LISTED_LANGUAGES = 20
_TYPO_LENGTHS = range(5, 41)  # shorter names are too often one letter apart
_LONG_NAME, _MOST_NEIGHBOURS = 8, 10
_TYPO_RARITY = 10  # a label has this many times as many documents as its misspelling
_ACCENTS = re.compile("[\u0300-\u036f\u064b-\u0652\u0640]")
_LETTER_FORMS = str.maketrans("يكىةı", "یکیهi")


def label_findings(counts: Mapping[tuple[str, str], Counter[str]]) -> Iterator[Finding]:
    """`counts` maps a language and a split to the number of documents with each label."""
    trained = {lang: labels for (lang, split), labels in counts.items() if split == "train" and labels}
    by_language: dict[str, Counter[str]] = defaultdict(Counter)
    for (lang, _), labels in counts.items():
        by_language[lang].update(labels)
    for lang, labels in by_language.items():
        same, close = _similar_spellings(labels)
        for groups, serious in ((same, True), (close, False)):
            if groups:
                shown = [" / ".join(f'"{name}" ({labels[name]:,})' for name in group) for group in groups]
                yield Finding(
                    "label_spelling",
                    serious,
                    f"{lang}: labels that look like one are spelt in several ways: {some(shown)}. "
                    "Correct them, or join them with `labels: {rename: …}` in a config.",
                )
    for lang, labels in trained.items():
        rare = [f'"{name}" ({count})' for name, count in labels.most_common() if count < RARE]
        if rare:
            yield Finding(
                "rare_labels",
                len(rare) > len(labels) / 2,
                f"{lang}: labels with under {RARE} training documents are learnt badly: {some(rare)}. "
                "Add documents, or drop them with `labels: {min_count: …}` in a config.",
            )
        if len(labels) == 1:
            message = f'{lang}: the only training label is "{next(iter(labels))}"; a classifier needs two.'
            yield Finding("one_label", True, message)
    anywhere = {name for labels in trained.values() for name in labels}
    for (lang, split), labels in counts.items():
        unseen = [
            f'"{name}" ({count:,})'
            for name, count in labels.most_common()
            if name not in trained.get(lang, anywhere)
        ]
        if unseen and trained:
            message = f"{lang}: labels in {split} but not in train will count as missed: {some(unseen)}."
            yield Finding("unseen_labels", True, message)
    for group in _overlapping(trained):
        yield Finding(
            "shared_labels",
            False,
            f"{some(group, _LISTED_LANGUAGES)} use mostly the same labels. One classifier (--label-set "
            "NAME, or the same `label_set` in a config) lets each learn from the others.",
        )


def plain_spelling(name: str) -> str:
    """Strip a name of its case, accents, spacing and punctuation. The signs in C++ and C# count."""
    letters = _ACCENTS.sub("", unicodedata.normalize("NFKD", name.replace("&", "and")).casefold())
    kept = (each for each in letters if unicodedata.category(each)[0] in "LMNS" or each == "#")
    spelling = "".join(kept).translate(_LETTER_FORMS)
    return name if spelling.isdecimal() or not spelling else spelling


def _similar_spellings(counts: Counter[str]) -> tuple[list[list[str]], list[list[str]]]:
    """Find the groups that differ only in case or punctuation, and the pairs of which one seems a typo."""
    spellings = defaultdict(list)
    for name in counts:
        spellings[plain_spelling(name)].append(name)
    # Two spellings one edit apart become equal when each loses at most one letter.
    neighbours = defaultdict(list)
    for spelling, group in spellings.items():
        if len(spelling) in _TYPO_LENGTHS and spelling.isalpha():
            for shorter in {spelling[:at] + spelling[at + 1 :] for at in range(len(spelling) + 1)}:
                neighbours[shorter].append(group[0])
    pairs = {pair for group in neighbours.values() for pair in combinations(group[:_MOST_NEIGHBOURS], 2)}
    typos = [list(pair) for pair in sorted(pairs) if _seems_typo(*pair, counts)]
    return [group for group in spellings.values() if len(group) > 1], typos


def _seems_typo(first: str, second: str, counts: Counter[str]) -> bool:
    """Real words are often one letter apart, as Beans and Bears are, so it takes a plural or two signs."""
    shorter, longer = sorted(map(plain_spelling, (first, second)), key=len)
    fewer, more = sorted((counts[first], counts[second]))
    is_left_out_or_swapped = len(shorter) < len(longer) or sorted(shorter) == sorted(longer)
    signs = is_left_out_or_swapped, len(longer) >= _LONG_NAME, more >= _TYPO_RARITY * fewer
    # A prefix makes another word, as in "synchronous" and "asynchronous".
    return longer == shorter + "s" or (sum(signs) > 1 and shorter[0] == longer[0])


def _overlapping(trained: Mapping[str, Counter[str]]) -> list[list[str]]:
    groups = {lang: [lang] for lang in trained}
    for first, second in combinations(trained, 2):
        ours, theirs = trained[first].keys(), trained[second].keys()
        shared = len(ours & theirs)
        if groups[first] is not groups[second] and shared > 1 and shared >= _OVERLAP * len(ours | theirs):
            joined = groups[first] + groups[second]
            groups.update(dict.fromkeys(joined, joined))
    return [group for lang, group in groups.items() if len(group) > 1 and group[0] == lang]
