"""Replay old documents beside an extension's new ones, so that the model forgets less."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from mhan.corpus.configuring import config_source
from mhan.data.document import Document, ReadOptions
from mhan.data.spool import Record
from mhan.data.stray_languages import Records
from mhan.errors import MhanError
from mhan.io.reader import read_files, read_objects
from mhan.model import ModelSpec, Route

logger = logging.getLogger(__name__)


def names_files(replay: Any) -> bool:
    return isinstance(replay, tuple) and all(isinstance(path, str) for path in replay)


def replay_documents(replay: Any, base: ModelSpec, query: str | None) -> Iterator[tuple[str, Document]]:
    """Read a tuple of paths, or documents in memory, as the model's own training files were read.

    A file that is named dev or test is only scored.
    """
    options = ReadOptions(
        remembered=base.columns, need_labels=True, label_separator=base.config.label_separator, query=query
    )
    if not names_files(replay):
        yield from (("replay", document) for document in read_objects(replay, options))
        return
    files = config_source(replay)
    if isinstance(files, str):
        raise MhanError(f"--replay: {files} is a config; give the files of documents that it names")
    for split, paths in files.items():
        yield from (
            ("replay" if split == "train" else "test", document) for document in read_files(paths, options)
        )


def mark_replayed(records: Records, base: ModelSpec) -> None:
    """Move the replayed records into train and flag them. One that a new document corrects is left out."""
    corrected = {record.fingerprint for splits in records.values() for record in splits["train"]}
    for lang, splits in list(records.items()):
        old = [record for record in splits.pop("replay", []) if record.fingerprint not in corrected]
        if old and not (lang in base.languages and base.languages[lang].documents):
            logger.warning('--replay: %d left out, since the model was not trained on "%s"', len(old), lang)
            if not any(splits.values()):
                del records[lang]
        else:
            splits["train"] += [replace(record, replayed=True) for record in old]


def with_known_labels(lang: str, train: list[Record], base: ModelSpec) -> list[Record]:
    """Strip each replayed record down to the labels that the model has, in sets that it learnt in `lang`."""
    for record in (record for record in train if record.replayed):
        known = {
            name: tuple(label for label in labels if label in base.label_sets[name].columns)
            for name, labels in record.label_sets.items()
            if base.seen(Route(lang, name)).documents
        }
        record.label_sets = {
            name: labels for name, labels in known.items() if labels or base.label_sets[name].may_be_empty
        }
    return [record for record in train if record.label_sets]
