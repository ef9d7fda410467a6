"""Hold documents out for dev and test, and draw samples. Copies and translations stay on one side."""

import logging
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from mhan.data.copies import copy_pairs, stacked
from mhan.data.dates import parse_dates
from mhan.data.findings import counted
from mhan.data.spool import Record

# An id that occurs more often than this in a language is a placeholder, and does not identify a story.
_MOST_REPEATS = 10

logger = logging.getLogger(__name__)


class Splitter:
    """Splits one language after another. Exact and near copies form a group, which is never parted, and so
    do the documents of `languages` that have the same id."""

    def __init__(self, languages: Sequence[Sequence[Record]], seed: int) -> None:
        self._seed = seed
        self._sides: dict[int, str] = {}
        self._parents: dict[int, int] = {}
        first_with_id: dict[tuple[object, str], int] = {}
        for records in languages:
            repeats = Counter(record.id for record in records)
            for record in records:
                if record.id is None or repeats[record.id] > _MOST_REPEATS:
                    continue
                # Separate files often number their rows alike, so there the labels must agree too.
                for scope in (record.place.rpartition(":")[0], record.labels):
                    first = first_with_id.setdefault((scope, record.id), record.fingerprint)
                    self._join(first, record.fingerprint)

    def split(self, records: Sequence[Record], shares: dict[str, float], by: str) -> dict[str, list[Record]]:
        """Hold out a share of the records for each side in `shares`, and leave the rest as `train`.

        In a split by date, the first side gets the newest documents.
        """
        for later, earlier in copy_pairs(stacked(record.sketch for record in records)).tolist():
            self._join(records[later].fingerprint, records[earlier].fingerprint)
        groups: defaultdict[int, list[Record]] = defaultdict(list)
        for record in records:
            groups[self._root(record.fingerprint)].append(record)
        if any(shares.values()):
            order = _newest_first(groups) if by == "date" else self._spread(groups)
            self._hold_out(groups, order, {side: share * len(records) for side, share in shares.items()}, by)
        sides: dict[str, list[Record]] = {side: [] for side in ("train", *shares)}
        for record in records:
            side = self._sides.get(self._root(record.fingerprint), "train")
            sides[side if shares.get(side) else "train"].append(record)
        return sides if sides["train"] else {**{side: [] for side in shares}, "train": list(records)}

    def _hold_out(
        self, groups: dict[int, list[Record]], order: list[int], wanted: dict[str, float], by: str
    ) -> None:
        left = Counter(label for records in groups.values() for label in _labels(records))
        for group in sorted(order, key=lambda group: group not in self._sides):
            labels = Counter(_labels(groups[group]))
            if group not in self._sides:
                open_side = next((side for side, count in wanted.items() if count >= 0.5), "train")
                takes_last = by == "random" and any(left[label] == count for label, count in labels.items())
                self._sides[group] = "train" if takes_last else open_side
            if self._sides[group] in wanted:
                wanted[self._sides[group]] -= len(groups[group])
                left -= labels

    def _spread(self, groups: dict[int, list[Record]]) -> list[int]:
        keys = list(groups)
        return [
            keys[index] for index in stratified_order([groups[key][0].labels for key in keys], self._seed)
        ]

    def _join(self, first: int, second: int) -> None:
        """Merge two groups. If an earlier language has put one on a side, the merged group stays there."""
        child, parent = sorted((self._root(first), self._root(second)), key=self._sides.__contains__)
        if child != parent:
            self._parents[child] = parent

    def _root(self, group: int) -> int:
        while group in self._parents:
            group = self._parents[group]
        return group


def drop_leaks(lang: str, splits: dict[str, list[Record]]) -> None:
    """Take out of dev and test the exact and near copies of documents in an earlier split."""
    earlier = splits["train"]
    for side in ("dev", "test"):
        if not (records := splits[side]):
            continue
        pairs = copy_pairs(stacked(record.sketch for record in (*earlier, *records))) - len(earlier)
        leaks = {later for later, first in pairs.tolist() if first < 0 <= later}
        if leaks:
            logger.warning(
                "%s: %s left out of %s as copies or near copies from another split, the first at %s",
                lang, counted(len(leaks)), side, records[min(leaks)].place,
            )  # fmt: skip
        splits[side] = [record for row, record in enumerate(records) if row not in leaks]
        earlier = earlier + splits[side]


def stratified_order(labels: Sequence[tuple[str, ...]], seed: int) -> list[int]:
    """Shuffle the documents so that every stretch of them holds each label in about its share.

    A document with several labels counts under its rarest one.
    """
    counts = Counter(label for given in labels for label in given)
    strata: defaultdict[str, list[int]] = defaultdict(list)
    for index, given in enumerate(labels):
        strata[min(given, key=counts.__getitem__, default="")].append(index)
    generator = random.Random(seed)
    places: dict[int, float] = {}
    for members in strata.values():
        generator.shuffle(members)
        offset = generator.random()
        places |= {index: (rank + offset) / len(members) for rank, index in enumerate(members)}
    return sorted(places, key=places.__getitem__)


def sample(records: Sequence[Record], size: int | float, seed: int) -> list[Record]:
    """Draw `size` records, or that fraction of them, and keep their order."""
    count = size if isinstance(size, int) else max(1, round(size * len(records)))
    if count >= len(records):
        return list(records)
    return [
        records[index]
        for index in sorted(stratified_order([record.labels for record in records], seed)[:count])
    ]


def _labels(records: Iterable[Record]) -> list[str]:
    return [label for record in records for label in record.labels]


def _newest_first(groups: dict[int, list[Record]]) -> list[int]:
    """Sort the groups by the date of their oldest document, the latest first."""
    records = [record for members in groups.values() for record in members]
    moments = iter(parse_dates([(record.date, record.place) for record in records]))
    oldest = {group: min(next(moments) for _ in members) for group, members in groups.items()}
    return sorted(groups, key=oldest.__getitem__, reverse=True)
