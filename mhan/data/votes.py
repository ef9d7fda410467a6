"""Turn the answers of several annotators into one."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from mhan.data.document import Document


def majority(answers: Sequence[Sequence[str]]) -> tuple[str, ...] | None:
    """Give the labels that over half of the annotators gave, or None if they agree on nothing."""
    votes = Counter(label for answer in answers for label in dict.fromkeys(answer))
    agreed = tuple(label for label, count in votes.items() if 2 * count > len(answers))
    return agreed if agreed or not votes else None


def merge_annotators(documents: Iterable[Document]) -> Iterator[Document]:
    """Give each task once, though it comes once for each annotator. One who gave no label has no vote."""
    tasks = defaultdict(list)
    for number, document in enumerate(documents):
        has_task = document.id is not None and not document.error
        tasks[(document.id, document.title, document.text) if has_task else number].append(document)
    for copies in tasks.values():
        yield _merged(copies) if len(copies) > 1 else copies[0]


def _merged(copies: list[Document]) -> Document:
    def agreed(answers: list[tuple[str, ...]]) -> tuple[str, ...] | None:
        return majority([answer for answer in answers if answer]) if answers else None

    labels = agreed([copy.labels for copy in copies if not copy.labels_missing])
    by_set = defaultdict(list)
    for copy in copies:
        for name, answer in (copy.label_sets or {}).items():
            by_set[name].append(answer)
    sets = {name: vote for name, answers in by_set.items() if (vote := agreed(answers)) is not None}
    label_sets = None if copies[0].label_sets is None else sets
    return replace(copies[0], labels=labels or (), labels_missing=labels is None, label_sets=label_sets)
