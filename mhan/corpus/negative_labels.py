"""Corrections that say what a document is not, and those that were typed into a queue."""

import logging

from mhan.data.answers import NEGATION, NO_LABEL, resolve_answers
from mhan.data.spool import Record
from mhan.errors import MhanError
from mhan.model import ModelSpec

logger = logging.getLogger(__name__)


def read_negative_labels(record: Record, base: ModelSpec) -> None:
    """Take `not LABEL` and `(none)` out of its labels, unless the model has a label that is spelt so."""
    for name, labels in list(record.label_sets.items()):
        if (label_set := base.label_sets.get(name)) is None:
            continue
        if record.reviewed:
            labels = resolve_answers(labels, label_set, record.place)
        strange = [label for label in labels if label not in label_set]
        named = {
            answer: answer[len(NEGATION) :].strip()
            for answer in strange
            if answer.lower().startswith(NEGATION)
        }
        rejected = {answer: label for answer, label in named.items() if label in label_set}
        if NO_LABEL in strange and not label_set.may_be_empty:
            raise MhanError(
                f'{record.place}: every document of "{name}" has a label; name it, or write `not LABEL`'
            )
        marks = {*rejected, *({NO_LABEL} & set(strange))}
        record.label_sets[name] = tuple(label for label in labels if label not in marks)
        if rejected:
            record.rejected = {
                **(record.rejected or {}),
                name: tuple(filter(None, map(label_set.resolve, rejected.values()))),
            }
