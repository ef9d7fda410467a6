"""Rename and drop labels."""

import unicodedata
from collections.abc import Collection, Container, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import TypeVar

from mhan.data.document import Document
from mhan.data.label_set import LabelSet
from mhan.data.vocabulary import Vocabulary

_Name = TypeVar("_Name", bound=str | None)


@dataclass(frozen=True)
class LabelRules:
    """How training changed a language's labels, for evaluation to repeat. `rare` were under `min_count`."""

    rename: dict[str, str] = field(default_factory=dict)
    exclude: list[str] = field(default_factory=list)
    rare: list[str] = field(default_factory=list)

    def applied_to(self, document: Document) -> Document:
        """Give the document with its labels renamed, and without the excluded ones."""
        sets = {
            name: relabel(labels, self.rename, self.exclude)
            for name, labels in (document.label_sets or {}).items()
        }
        labels = relabel(document.labels, self.rename, self.exclude)
        return replace(document, labels=labels, label_sets=sets or None)


def canonical(label: str) -> str:
    """Normalise a label from a config as the reader normalises those in files."""
    return unicodedata.normalize("NFC", label).strip()


def renames_of_answers(
    rename: Mapping[str, _Name], label_sets: Collection[LabelSet], *, asked: Container[str]
) -> dict[str, _Name]:
    """Editors and a teacher give the model's own labels, which earlier runs' rules must not rename again.
    The labels that the user has now `asked` to rename are renamed all the same."""
    return {
        old: new
        for old, new in rename.items()
        if old in asked or not any(old in label_set.columns for label_set in label_sets)
    }


def relabel(
    labels: Iterable[str],
    rename: Mapping[str, str | None],
    exclude: Container[str],
    vocabulary: Vocabulary | None = None,
    former: Mapping[str, str | None] | None = None,
) -> tuple[str, ...]:
    """A label is excluded under its old name, its new one or its id, and dropped if it is renamed to None.

    With a vocabulary, names become ids, and each label brings its ancestors. `former` is as in a label set.
    """

    def kept(labels: Iterable[str | None]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(label for label in labels if label and label not in exclude))

    renamed = kept(rename.get(label, label) for label in labels if label not in exclude)
    if vocabulary:
        ids = kept(map(vocabulary.resolve, renamed))
        above = (
            (vocabulary.edited_ancestors(label, former) for label in ids)
            if former
            else [vocabulary.with_ancestors(ids)]
        )
        renamed = kept(chain(ids, *above))
    return kept(former.get(label, label) for label in renamed) if former else renamed
