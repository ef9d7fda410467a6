"""In the queue of `mhan discover`, one answer counts for all of a subject's documents."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

from mhan.data.answers import NEGATION, NO_LABEL
from mhan.data.document import Document
from mhan.io.answer_columns import SUBJECT_COLUMN
from mhan.io.values import as_text


def with_subjects_answered(documents: Iterator[Document]) -> Iterator[Document]:
    """Any row may have the answer, so such a queue is read whole. Other files stream."""
    for document in documents:
        if document.row and SUBJECT_COLUMN in document.row:
            yield from _shared([document, *documents])
        else:
            yield document


def _shared(documents: list[Document]) -> Iterator[Document]:
    """A blank takes its subject's commonest answer. Saying what a document is not answers no other."""
    answered: defaultdict[str, list[Document]] = defaultdict(list)
    for document in documents:
        is_positive = any(not label.lower().startswith((NEGATION, NO_LABEL)) for label in _answer(document))
        if document.reviewed and is_positive and _subject(document):
            answered[_subject(document)].append(document)
    chosen = {}
    for subject, examples in answered.items():
        votes = Counter(map(_answer, examples))
        chosen[subject] = examples[max(range(len(examples)), key=lambda at: votes[_answer(examples[at])])]
    for document in documents:
        if not _answer(document) and (example := chosen.get(_subject(document))):
            document = replace(
                document,
                labels=example.labels,
                label_sets=example.label_sets,
                labels_missing=False,
                reviewed=True,
            )
        yield replace(document, partial=bool(_subject(document)))


def _subject(document: Document) -> str:
    return as_text((document.row or {}).get(SUBJECT_COLUMN)).strip()


def _answer(document: Document) -> tuple[str, ...]:
    return document.labels or tuple(
        label for labels in (document.label_sets or {}).values() for label in labels
    )
