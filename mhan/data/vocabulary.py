"""A controlled vocabulary: labels with ids, names, descriptions and parents."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import msgspec

from mhan.errors import MhanError

# The key of a name or a description whose language is not stated.
ANY_LANGUAGE = ""


@dataclass(frozen=True)
class Concept:
    """One entry of a vocabulary. `names` and `descriptions` are by language code. `aliases` are what else
    a document may call it: synonyms, notations, and the concepts that it has replaced."""

    id: str
    parents: tuple[str, ...] = ()
    names: Mapping[str, str] = field(default_factory=dict)
    descriptions: Mapping[str, str] = field(default_factory=dict)
    aliases: tuple[str, ...] = ()


@dataclass(frozen=True)
class Vocabulary:
    """`concepts` are by id. Their parents are among them, and form no cycle."""

    concepts: Mapping[str, Concept]

    @classmethod
    def of(cls, concepts: Iterable[Concept]) -> Self:
        return cls({concept.id: concept for concept in concepts})

    @classmethod
    def from_json(cls, stored: str | bytes) -> Self:
        return cls(_StoredConcepts(stored))

    def to_json(self) -> str:
        return msgspec.json.encode(dict(self.concepts)).decode()

    def resolve(self, label: str) -> str:
        """The id of the one concept that a document's label stands for, or else the label as it is."""
        meanings = self.meanings(label)
        return meanings[0] if len(meanings) == 1 else label

    def meanings(self, label: str) -> list[str]:
        """Find the concepts that a label may mean: by id, or else by name, or else by alias."""
        return [label] if label in self.concepts else self._ids_by_name.get(label.casefold(), [])

    def with_ancestors(self, labels: Iterable[str]) -> tuple[str, ...]:
        found = list(dict.fromkeys(labels))
        for label in found:
            found += [parent for parent in self.parents(label) if parent not in found]
        return tuple(found)

    def edited_ancestors(self, label: str, former: Mapping[str, str | None]) -> list[str]:
        """List a label's ancestors under today's names, where `former` has renamed, merged or retired some.

        A merged label has the ancestors of the one that it joined, and a renamed concept keeps its own.
        """
        concept = label = former.get(label) or label
        if label not in self.concepts:
            concept = next(
                (old for old, new in former.items() if new == label and old in self.concepts), label
            )
        above = (former.get(ancestor, ancestor) for ancestor in self.with_ancestors([concept])[1:])
        return [ancestor for ancestor in dict.fromkeys(above) if ancestor and ancestor != label]

    def parents(self, label: str) -> tuple[str, ...]:
        return self.concepts[label].parents if label in self.concepts else ()

    def level(self, label: str) -> int:
        """A label without parents has level 1. Any other is one level below its highest parent."""
        level, labels = 1, {label}
        while all(map(self.parents, labels)):
            level, labels = level + 1, {parent for child in labels for parent in self.parents(child)}
        return level

    @cached_property
    def depth(self) -> int:
        """The greatest level. Each round takes away the concepts of one level, from the top."""
        depth = 1
        left = {label: concept.parents for label, concept in self.concepts.items() if concept.parents}
        while left:
            depth += 1
            left = {label: above for label, above in left.items() if all(map(left.__contains__, above))}
        return depth

    def name(self, label: str, lang: str) -> str | None:
        return _in_language(self.concepts[label].names, lang) if label in self.concepts else None

    def description(self, label: str, lang: str) -> str | None:
        return _in_language(self.concepts[label].descriptions, lang) if label in self.concepts else None

    @cached_property
    def _ids_by_name(self) -> dict[str, list[str]]:
        by_name: dict[str, list[str]] = {}
        by_alias: dict[str, list[str]] = {}
        for label, concept in self.concepts.items():
            for index, names in ((by_name, concept.names.values()), (by_alias, concept.aliases)):
                for name in set(map(str.casefold, names)):
                    index.setdefault(name, []).append(label)
        return by_alias | by_name


class _StoredConcepts(Mapping[str, Concept]):
    """Decodes each concept when it is first asked for, since prediction needs few of a large vocabulary."""

    def __init__(self, stored: str | bytes) -> None:
        self._concepts: dict[str, Concept | msgspec.Raw] = {}
        self._concepts |= msgspec.json.decode(stored, type=dict[str, msgspec.Raw])

    def __getitem__(self, label: str) -> Concept:
        if isinstance(concept := self._concepts[label], msgspec.Raw):
            try:
                concept = self._concepts[label] = msgspec.json.decode(concept, type=Concept)
            except msgspec.DecodeError as error:
                raise MhanError(f'the concept "{label}" is damaged ({error}); copy the model again') from None
        return concept

    def __iter__(self) -> Iterator[str]:
        return iter(self._concepts)

    def __len__(self) -> int:
        return len(self._concepts)


def _in_language(texts: Mapping[str, str], lang: str) -> str | None:
    return texts.get(lang) or texts.get(ANY_LANGUAGE) or texts.get("en") or next(iter(texts.values()), None)
