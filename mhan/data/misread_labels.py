"""Signs that labels were not read as their author meant, whatever the file's format."""

import re
from collections import Counter
from collections.abc import Collection, Iterator

from mhan.data.findings import Finding, some

_SYNTAX = re.compile(r"""^[\[{<]|^["'(].*["')]$|["']\s*[:,]\s*["'\[{\d]|\w\(["']|__label__|^[as]:\d+:""")
_CODE = re.compile(r"(?=.*(\d|\w[._-]\w))\S+")
_NO_VALUE = {"NULL", "null", "nan", "NaN", "NA", "<NA>", "N/A", "#N/A", "undefined", "[object Object]"}
_JOINERS = [" ", *"/+#&,;|:~^_", "\t", "\n"]
_SERIOUS_SHARE = 0.02  # of all the labels that documents have
_JOINED_SHARE = 0.8  # of the labels that hold a mark
_FEWEST_DOCUMENTS = 5


def misread_labels(counts: Counter[str], documents: int) -> Iterator[Finding]:
    """Find labels that were cut wrongly. `counts` says how many of the `documents` have each label."""
    if odd := [name for name in counts if name in _NO_VALUE or _is_syntax(name)]:
        yield Finding(
            "label_syntax",
            sum(counts[name] for name in odd) > _SERIOUS_SHARE * counts.total(),
            f"labels look like pieces of a list or like missing values: {_listed(odd, counts)}. Write each "
            'cell as a;b or ["a", "b"], or drop them with `labels: {exclude: …}` in a config.',
        )
    for mark in _JOINERS:
        if joined := joined_names(counts, mark):
            yield Finding(
                "joined_labels",
                sum(counts[name] for name in joined) > _SERIOUS_SHARE * counts.total(),
                f"labels look like several others joined by {mark!r}: {_listed(joined, counts)}. If so, "
                f"pass --label-separator {mark!r}.",
            )
            break
    everywhere = [name for name, count in counts.items() if count == documents]
    if everywhere and len(counts) > 1 and documents >= _FEWEST_DOCUMENTS:
        yield Finding(
            "label_everywhere",
            True,
            f"every document has {_listed(everywhere, counts)}, which says nothing and flatters the scores. "
            "Check how the labels were read, or drop it with `labels: {exclude: …}` in a config.",
        )


def joined_names(names: Collection[str], mark: str) -> list[str]:
    """Find the names that seem to be lists joined by `mark`. Unless most with the mark do, none counts.

    The parts of a list recur in other names, or are codes. Names such as "North Korea" have recurring words
    too, so a part must also stand alone, or the lists must vary in length and outnumber their parts.
    """
    parts_of = {name: {part.strip() for part in name.split(mark)} - {""} for name in names}
    uses = Counter(part for parts in parts_of.values() for part in parts)
    lists = {name: parts for name, parts in parts_of.items() if mark in name and parts}
    are_combinations = len(set(map(len, lists.values()))) > 1 and len(uses) < len(parts_of)
    varies = len(set(map(len, parts_of.values()))) > 1
    joined = [
        name
        for name, parts in lists.items()
        if (
            all(uses[part] > 1 for part in parts)
            and (are_combinations or any(part in names for part in parts))
        )
        or (mark in " ," and varies and all(map(_CODE.fullmatch, parts)))
    ]
    return joined if len(joined) >= _JOINED_SHARE * len(lists) else []


def are_spaced_codes(cells: Collection[str]) -> bool:
    """Tell cells such as "cs.AI cs.LG" or "GSPO GCAT" from names of several words."""
    words = {word for cell in cells for word in cell.split()}
    return all(word.isupper() or _CODE.fullmatch(word) for word in words) and bool(joined_names(cells, " "))


def _is_syntax(name: str) -> bool:
    is_balanced = all(name.count(opener) == name.count(closer) for opener, closer in ("[]", "{}", "()"))
    return not is_balanced or _SYNTAX.search(name) is not None


def _listed(names: list[str], counts: Counter[str]) -> str:
    return some(
        [f'"{name[:60]}" ({counts[name]:,})' for name in sorted(names, key=lambda name: -counts[name])]
    )
