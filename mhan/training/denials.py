"""Corrections that say what a document is not, and those that were typed into a queue."""

import logging

from mhan.data.answers import DENIAL, NO_LABEL, resolve_answers
from mhan.data.spool import Record
from mhan.errors import MhanError
from mhan.model import ModelSpec

logger = logging.getLogger(__name__)


def read_denials(record: Record, base: ModelSpec) -> None:
    """Take `not LABEL` and `(none)` out of its labels, unless the model has a label that is spelt so."""
    for name, labels in list(record.label_sets.items()):
        if (label_set := base.label_sets.get(name)) is None:
            continue
        if record.reviewed:
            labels = resolve_answers(labels, label_set, record.place)
        strange = [own for own in labels if own not in label_set]
        named = {own: own[len(DENIAL) :].strip() for own in strange if own.lower().startswith(DENIAL)}
        denied = {own: label for own, label in named.items() if label in label_set}
        if NO_LABEL in strange and not label_set.may_be_empty:
            raise MhanError(
                f'{record.place}: every document of "{name}" has a label; name it, or write `not LABEL`'
            )
        marks = {*denied, *({NO_LABEL} & set(strange))}
        record.label_sets[name] = tuple(own for own in labels if own not in marks)
        if denied and label_set.tree:
            logger.warning("%s: a label tree cannot learn `not LABEL`; give the right labels", record.place)
            del record.label_sets[name]
        elif denied:
            resolve = label_set.vocabulary.resolve if label_set.vocabulary else str
            record.rejected = {**(record.rejected or {}), name: tuple(map(resolve, denied.values()))}
