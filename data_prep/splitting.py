"""Train, dev and test splits that are the same on every machine."""

import hashlib
from collections.abc import Iterable

from data_prep.articles import Article, Splits, usable

SHARES = {"train": 0.7, "dev": 0.1, "test": 0.2}
CAPS = {"train": 6000, "dev": 800, "test": 2000}


def shuffled(articles: Iterable[Article], purpose: str = "sample") -> list[Article]:
    """Sort by a hash of the text, an order that neither file order nor Python's version can change.

    Each `purpose` gives an unrelated order.
    """
    return sorted(articles, key=lambda article: hashlib.sha256(f"{purpose} {article.text}".encode()).digest())


def stratify(articles: Iterable[Article], shares: dict[str, float]) -> Splits:
    """Deal the groups, label by label, each to the split that is furthest below its share."""
    groups: dict[str | int, list[Article]] = {}
    for number, article in enumerate(shuffled(articles, "deal")):
        groups.setdefault(article.group or number, []).append(article)
    splits: Splits = {name: [] for name in shares}
    for group in sorted(groups.values(), key=lambda group: group[0].labels[0]):
        splits[min(shares, key=lambda name: len(splits[name]) / shares[name])] += group
    return {name: shuffled(split, "rows") for name, split in splits.items()}


def split_anew(articles: Iterable[Article]) -> Splits:
    """Split the usable articles of a corpus that has no official splits by `SHARES`, and cut to `CAPS`."""
    return {name: split[: CAPS[name]] for name, split in stratify(usable(articles), SHARES).items()}


def with_dev(train: list[Article], test: list[Article]) -> Splits:
    """Hold out a tenth of the official training split as dev."""
    return {**stratify(train, {"train": 0.9, "dev": 0.1}), "test": test}


def without_repeats(splits: Splits) -> Splits:
    """Drop the unusable articles of official splits. A text in several splits stays only in the last."""
    seen: set[str] = set()
    kept = {name: usable(splits[name], seen) for name in reversed(splits)}
    return {name: kept[name] for name in splits}
