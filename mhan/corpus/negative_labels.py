"""Read the corrections that say what a document is not: `not LABEL` and `(none)`."""

from collections.abc import Mapping

from mhan.data.answers import NO_LABEL, negated, resolve_answers
from mhan.data.spool import Record
from mhan.errors import MhanError
from mhan.model import ModelSpec


def read_negative_labels(
    record: Record,
    base: ModelSpec,
    rename: Mapping[str, str],
    resolved: dict[tuple[str, ...], tuple[str, ...]],
) -> None:
    """Move each `not LABEL` from the record's labels to its `rejected` ones, and remove `(none)`.

    Either is an ordinary label if the model has one that is spelt so. `rename` applies to LABEL too.
    `resolved` remembers a queue's answers, so that each is matched, and warned of, once.
    """
    for name, labels in list(record.label_sets.items()):
        if (label_set := base.label_sets.get(name)) is None:
            continue
        if record.reviewed:
            if (key := (name, *labels)) not in resolved:
                resolved[key] = resolve_answers(labels, label_set, record.place)
            labels = resolved[key]
        unknown = [label for label in labels if label not in label_set]
        named = {answer: rename.get(label, label) for answer in unknown if (label := negated(answer))}
        rejected = {answer: label for answer, label in named.items() if label_set.has_or_had(label)}
        if NO_LABEL in unknown and not label_set.may_be_empty and not record.from_store:
            raise MhanError(
                f'{record.place}: every document of "{name}" has a label; name it, or write `not LABEL`'
            )
        marks = {*rejected, *({NO_LABEL} & set(unknown))}
        record.label_sets[name] = tuple(label for label in labels if label not in marks)
        if current := tuple(filter(None, map(label_set.resolve, rejected.values()))):
            record.rejected = {**(record.rejected or {}), name: current}


def leave_other_tags_open(record: Record, base: ModelSpec) -> None:
    """Keep the tags that the record lacks from being learnt as wrong."""
    sets = base.label_sets
    open_sets = [name for name in record.label_sets if name not in sets or sets[name].multi_label]
    record.rejected = {**dict.fromkeys(open_sets, ()), **(record.rejected or {})} or None
