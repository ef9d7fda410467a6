"""The labels that one classifier chooses from."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from mhan.data.document import Document
from mhan.data.vocabulary import Vocabulary
from mhan.kernels.ragged import Flags, GrowingLists, Ints

# The column of a label that was retired.
RETIRED = -1
# A label with fewer documents is hardly learnt.
FEWEST_TO_LEARN = 10


@dataclass(frozen=True)
class LabelSet:
    """`labels` are in the order of the scorers' columns, and `counts` are each one's training documents.

    `anchor` is the language with the most documents. Its layers read the languages that were not trained on
    these labels. If the set `may_be_empty`, no label is an answer. `loss` is what the networks' heads learn.

    A label that was merged or retired keeps its column, so that no scorer has to change. `hidden` maps that
    column to the one it was merged into, or to RETIRED. `former` maps each old name to today's, or to None.

    The last labels, `unused` in number, are concepts of the vocabulary that no document has taught. Only a
    classifier's scorer of `concepts` knows them.
    """

    labels: list[str]
    counts: list[int]
    multi_label: bool
    anchor: str
    may_be_empty: bool = False
    vocabulary: Vocabulary | None = None
    loss: Literal["softmax", "sigmoid", "sampled softmax"] = "softmax"
    hidden: Mapping[int, int] = field(default_factory=dict)
    former: Mapping[str, str | None] = field(default_factory=dict)
    unused: int = 0

    def __len__(self) -> int:
        return len(self.labels)

    def __contains__(self, label: str) -> bool:
        """By its id, its name or a former name."""
        return self.resolve(label) in self.columns

    def has(self, label: str) -> bool:
        """Is it one of the labels or a concept of the vocabulary, under any name, and not retired?"""
        resolved = self.resolve(label)
        return resolved is not None and (
            resolved in self.columns or self.is_concept(resolved) or resolved in self.former.values()
        )

    def has_or_had(self, label: str) -> bool:
        return self.has(label) or self.resolve(label) is None

    def is_concept(self, label: str) -> bool:
        return self.vocabulary is not None and label in self.vocabulary.concepts

    def resolve(self, label: str) -> str | None:
        """The label that a document's label stands for, or None if it was retired."""
        label = self.vocabulary.resolve(label) if self.vocabulary else label
        return self.former.get(label, label)

    @property
    def is_large(self) -> bool:
        """It has a label tree, and only a document's candidates are scored."""
        return self.loss == "sampled softmax"

    @property
    def is_named_only(self) -> bool:
        """No document has taught it, and its labels are known only by their names."""
        return not any(self.counts)

    @property
    def concepts(self) -> list[str]:
        """The unused concepts."""
        return self.labels[len(self) - self.unused :]

    @cached_property
    def learnt(self) -> "LabelSet":
        """The set without its unused concepts."""
        if not (unused := self.unused):
            return self
        labels, counts = self.labels[:-unused], self.counts[:-unused]
        hidden = {column: whole for column, whole in self.hidden.items() if column < len(labels)}
        return replace(self, labels=labels, counts=counts, hidden=hidden, unused=0)

    @cached_property
    def columns(self) -> dict[str, int]:
        """The column of each label that can be given."""
        return {label: column for column, label in enumerate(self.labels) if column not in self.hidden}

    @cached_property
    def counts_for(self) -> Ints:
        """(labels,): the column that each one counts for, which is itself unless it is hidden."""
        columns = np.arange(len(self))
        columns[list(self.hidden)] = list(self.hidden.values())
        return columns

    @cached_property
    def ancestors(self) -> GrowingLists | None:
        """The columns of each label's ancestors; None if no label has any."""
        if self.vocabulary is None or not any(map(self.vocabulary.parents, (*self.labels, *self.former))):
            return None
        above = (self.vocabulary.edited_ancestors(label, self.former) for label in self.labels)
        rows = [[self.columns[label] for label in chain if label in self.columns] for chain in above]
        lists = GrowingLists(np.intp)
        lists.extend(
            np.array([column for row in rows for column in row], np.intp),
            np.array([len(row) for row in rows]),
        )
        return lists

    @cached_property
    def late_parents(self) -> Flags:
        """(labels,): those that came after their children were learnt, and so have fewer documents.

        A hardly learnt parent of an unused concept is one too, or its low scores would hide the concept.
        """
        counts, late = np.array(self.counts), np.arange(len(self)) >= len(self.learnt)
        if self.ancestors:
            above, lengths = self.ancestors[np.arange(len(self))]
            late[above[counts[above] < np.repeat(counts, lengths)]] = True
            of_unused, _ = self.ancestors[np.arange(len(self.learnt), len(self))]
            late[of_unused[counts[of_unused] < FEWEST_TO_LEARN]] = True
        return late

    def names(self, labels: Iterable[str], lang: str) -> dict[str, str]:
        """Those that the vocabulary gives, in this language where it has them."""
        vocabulary = self.vocabulary
        return (
            {label: name for label in labels if (name := vocabulary.name(label, lang))} if vocabulary else {}
        )

    def spellings(self) -> list[list[str]]:
        """Each label's names in all languages, or else the label itself in words. Texts go on using the names
        of a label that was renamed or merged, so those follow."""
        concepts = self.vocabulary.concepts if self.vocabulary else {}
        earlier: dict[str | None, list[str]] = {}
        for old, new in self.former.items():
            earlier.setdefault(new, []).append(old)

        def names(label: str) -> Iterable[str]:
            return (concepts[label].names.values() if label in concepts else ()) or [_in_words(label)]

        return [
            list(dict.fromkeys(name for each in (label, *earlier.get(label, ())) for name in names(each)))
            for label in self.labels
        ]

    def named_documents(self, lang: str | None = None) -> list[Document]:
        """Each label's name and description as a text, which says something of its documents before any is
        seen. Without `lang`, it has the names in all languages."""
        documents, vocabulary = [], self.vocabulary
        for label, spellings in zip(self.labels, self.spellings(), strict=True):
            name = vocabulary.name(label, lang) if vocabulary and lang else None
            description = vocabulary.description(label, lang or self.anchor) if vocabulary else None
            documents.append(
                Document("\n".join(filter(None, [*([name] if name else spellings), description])))
            )
        return documents


def _in_words(label: str) -> str:
    return re.sub(r"[-_/]", " ", label)
