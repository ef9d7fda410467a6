"""Read the corrections that say what a document is not: `not LABEL` and `(none)`."""

from collections.abc import Mapping

from mhan.data.answers import NO_LABEL, negated, resolve_answers
from mhan.data.spool import Record
from mhan.errors import MhanError
from mhan.model import ModelSpec


def read_negative_labels(record: Record, base: ModelSpec, rename: Mapping[str, str]) -> None:
    """Move each `not LABEL` from the record's labels to its `rejected` ones, and remove `(none)`.

    Either is an ordinary label if the model has one that is spelt so. `rename` applies to LABEL too.
    """
    for name, labels in list(record.label_sets.items()):
        if (label_set := base.label_sets.get(name)) is None:
            continue
        if record.reviewed:
            labels = resolve_answers(labels, label_set, record.place)
        unknown = [label for label in labels if label not in label_set]
        named = {answer: rename.get(label, label) for answer in unknown if (label := negated(answer))}
        rejected = {answer: label for answer, label in named.items() if label_set.has_or_had(label)}
        if NO_LABEL in unknown and not label_set.may_be_empty:
            raise MhanError(
                f'{record.place}: every document of "{name}" has a label; name it, or write `not LABEL`'
            )
        marks = {*rejected, *({NO_LABEL} & set(unknown))}
        record.label_sets[name] = tuple(label for label in labels if label not in marks)
        if current := tuple(filter(None, map(label_set.resolve, rejected.values()))):
            record.rejected = {**(record.rejected or {}), name: current}
