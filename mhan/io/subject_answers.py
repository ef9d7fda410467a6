"""In the queue of `mhan discover`, one answer counts for all of a subject's documents."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from mhan.data.answers import NEGATION, NO_LABEL
from mhan.data.document import Document
from mhan.io.answer_columns import is_subject
from mhan.io.values import as_text


def with_subjects_answered(documents: Iterator[Document]) -> Iterator[Document]:
    """Any row may have the answer, so such a queue is read whole. Other files stream."""
    if (first := next(documents, None)) is None:
        return
    column, documents = next(filter(is_subject, first.row or ()), None), chain([first], documents)
    yield from _shared(list(documents), column) if column else documents


def _shared(documents: list[Document], column: str) -> Iterator[Document]:
    """A blank takes its subject's commonest answer. An answer such as `not LABEL` is for its row alone."""
    subjects = [as_text((document.row or {}).get(column)).strip() for document in documents]
    votes: defaultdict[str, Counter[tuple[str, ...]]] = defaultdict(Counter)
    examples = {}
    for document, subject in zip(documents, subjects, strict=True):
        answer = _answer(document)
        is_positive = any(not label.lower().startswith((NEGATION, NO_LABEL)) for label in answer)
        if document.reviewed and is_positive and subject:
            votes[subject][answer] += 1
            examples[subject, answer] = document
    for document, subject in zip(documents, subjects, strict=True):
        if not _answer(document) and subject in votes:
            example = examples[subject, votes[subject].most_common(1)[0][0]]
            document = replace(document, labels=example.labels, label_sets=example.label_sets)
            document = replace(document, labels_missing=False, reviewed=True)
        yield replace(document, partial=bool(subject))


def _answer(document: Document) -> tuple[str, ...]:
    return document.labels or tuple(
        label for labels in (document.label_sets or {}).values() for label in labels
    )
