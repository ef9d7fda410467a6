"""People's labels outrank those that a language model gave to the same document."""

import logging
from collections import defaultdict

from mhan.data.findings import counted
from mhan.data.spool import Record
from mhan.data.stray_languages import Records

logger = logging.getLogger(__name__)


def drop_outranked(records: Records) -> None:
    """Take a language model's labels from each text that people have labelled too, in any split."""
    splits = [
        part for by_split in records.values() for name, part in by_split.items() if name != "unlabelled"
    ]
    from_llm = {record.fingerprint for split in splits for record in split if record.source}
    from_people: defaultdict[int, list[Record]] = defaultdict(list)
    for record in (record for split in splits for record in split):
        if record.fingerprint in from_llm and not record.source:
            from_people[record.fingerprint].append(record)
    if not from_people:
        return
    logger.info(
        "%s also labelled by people, whose labels replace the language model's", counted(len(from_people))
    )
    for split in splits:
        split[:] = [record for record in split if _keeps_labels(record, from_people[record.fingerprint])]


def _keeps_labels(record: Record, from_people: list[Record]) -> bool:
    """Where both name their label sets, the language model keeps those that people left open."""
    if not (record.source and from_people):
        return True
    for other in from_people:
        settled = other.label_sets or record.label_sets
        record.label_sets = {
            name: labels for name, labels in record.label_sets.items() if name not in settled
        }
    record.labels = sum(record.label_sets.values(), ())
    return bool(record.label_sets)
