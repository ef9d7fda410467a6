"""Read a controlled vocabulary, and make its concepts one hierarchy."""

import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from pathlib import Path

from mhan.data.findings import some
from mhan.data.vocabulary import Concept, Vocabulary
from mhan.errors import MhanError
from mhan.io.concept_rows import Entry, entries_of
from mhan.io.sources import find_sources

logger = logging.getLogger(__name__)

_FLOAT = re.compile(r"\d+[.,]0")  # pandas writes 10.0 for 10 in a column that has gaps


def read_vocabulary(path: str | Path) -> list[Concept]:
    """The current concepts: each id is there once, each parent is one of them, and there is no cycle."""
    entries: dict[str, Entry] = {}
    for source in find_sources([path]):
        for entry in entries_of(source):
            if (first := entries.setdefault(entry.concept.id, entry)) is not entry:
                raise MhanError(
                    f'{entry.place}: the id "{entry.concept.id}" is also at {first.place}; give each concept '
                    'one row, with ";" between its parents'
                )
    if all(map(_FLOAT.fullmatch, entries)):
        for entry in entries.values():
            old = entry.concept
            entry.concept = replace(old, id=old.id[:-2], aliases=(*old.aliases, old.id))
        entries = {entry.concept.id: entry for entry in entries.values()}
    parents = _current_parents(entries, path)
    if not parents:
        raise MhanError(f"{path}: holds no concepts")
    _break_cycles(parents, entries)
    for entry in entries.values():
        # Of a concept that was split into several, each is an alias, so that none is chosen in silence.
        for successor in _current(entry.successors, entries, through_parents=False):
            new, old = entries[successor].concept, entry.concept
            aliases = dict.fromkeys([*new.aliases, old.id, *old.names.values(), *old.aliases])
            entries[successor].concept = replace(new, aliases=tuple(aliases))
    return [replace(entries[label].concept, parents=tuple(above)) for label, above in parents.items()]


def _current_parents(entries: dict[str, Entry], path: str | Path) -> dict[str, list[str]]:
    """Find the ids of each current concept's parents, which a file may give by any id or name."""
    vocabulary = Vocabulary.of(entry.concept for entry in entries.values())

    def id_of(written: str) -> str:
        is_float = written not in entries and _FLOAT.fullmatch(written)
        return vocabulary.resolve(written[:-2] if is_float else written)

    for entry in entries.values():
        entry.parents, entry.successors = list(map(id_of, entry.parents)), list(map(id_of, entry.successors))
    parents, left_out = {}, set()
    for label, entry in entries.items():
        if entry.is_retired:
            continue
        if not entry.is_skos and (unknown := [parent for parent in entry.parents if parent not in entries]):
            raise MhanError(
                f'{entry.place}: the parent "{unknown[0]}" is not an id of this vocabulary; add it, or leave '
                "the parent empty"
            )
        current = _current(entry.parents, entries, through_parents=True)
        parents[label] = [parent for parent in current if parent != label or parent in entry.parents]
        left_out |= {*entry.parents} - {*parents[label]}
    if left_out:
        message = "%s: left out the parents that are deprecated, or no concepts of this file: %s"
        logger.warning(message, path, some(sorted(left_out)))
    return parents


def _current(labels: list[str], entries: dict[str, Entry], *, through_parents: bool) -> Iterator[str]:
    """Replace each retired concept with its successors, or if it has none, optionally its parents."""
    found = list(dict.fromkeys(labels))
    for label in found:
        if (entry := entries.get(label)) and entry.is_retired:
            further = entry.successors or (entry.parents if through_parents else [])
            found += [each for each in dict.fromkeys(further) if each not in found]
        elif entry:
            yield label


def _break_cycles(parents: dict[str, list[str]], entries: dict[str, Entry]) -> None:
    """Cut one link of each cycle, which SKOS allows. In a table, a cycle is a mistake and is refused."""
    inner = {parent: parents[parent] for above in parents.values() for parent in above}
    cut = []
    while True:
        try:
            TopologicalSorter(inner).prepare()
            break
        except CycleError as error:
            cycle = error.args[1]
        if not entries[cycle[0]].is_skos:
            raise MhanError(
                f'{entries[cycle[0]].place}: "{cycle[0]}" is its own ancestor, in the cycle {some(cycle)}; '
                "remove one of these parents"
            )
        # A concept that also has a parent outside the cycle is the top of it.
        parent, child = max(pairwise(cycle), key=lambda link: len(parents[link[1]]))
        parents[child].remove(parent)
        cut.append(f"{child} under {parent}")
    if cut:
        logger.warning("%s: left out the links that close a cycle: %s", entries[cycle[0]].place, some(cut))
