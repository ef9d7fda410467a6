"""Learn a few corrections without forgetting: what may move for them, and the old documents beside them."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from mhan.config.schema import Config
from mhan.data.document import Document, ReadOptions
from mhan.data.splits import stratified_order
from mhan.data.spool import Documents, Record
from mhan.data.stray_languages import Records
from mhan.errors import MhanError
from mhan.io.reader import read_files, read_objects
from mhan.model import Exposure, ModelSpec, Route
from mhan.scorers.linear.fitting import Correction
from mhan.training.configuring import config_source
from mhan.training.updates import Update

# Up to so many new documents in a language are corrections. They would only overfit a network's head.
_MOST_CORRECTIONS = 1000
# Old documents replayed for each new one, and the fewest replayed in a language.
_REPLAY_FACTOR, _FEWEST_REPLAYED = 3, 1200
# Of the old documents, this share is scored and not replayed, up to a number.
_SCORED_SHARE, _MOST_SCORED = 0.2, 1000

# An SVM stops as soon as a correction clears its margin, which does little for the documents like it. With
# enough old documents to hold the rest in place, a longer step gains more and loses nothing.
_STRIDE, _FEWEST_TO_HOLD = 1.5, 200
# A true label gets its whole margin once so many documents have other labels than the commonest.
_FULL_MARGIN_FROM = 50
# A term of fewer documents cannot tell common words from telling ones, so a full step would move every text.
_FULL_STRIDE_FROM = 50

logger = logging.getLogger(__name__)


def replay_documents(replay: Any, base: ModelSpec) -> Iterator[tuple[str, Document]]:
    """`replay` is a tuple of paths, or documents in memory. They are read as the model's own files were.

    A file that is named dev or test is only scored.
    """
    options = ReadOptions(
        remembered=base.columns, need_labels=True, label_separator=base.config.label_separator
    )
    if not (isinstance(replay, tuple) and all(isinstance(own, str) for own in replay)):
        yield from (("replay", document) for document in read_objects(replay, options))
        return
    files = config_source(replay)
    if isinstance(files, str):
        raise MhanError(f"--replay: {files} is a config; give the files of documents that it names")
    for split, paths in files.items():
        yield from (("replay" if split == "train" else "test", own) for own in read_files(paths, options))


def mark_replayed(records: Records, base: ModelSpec) -> None:
    """They are labelled with the new documents. A corrected one must not be replayed as it was."""
    corrected = {record.fingerprint for splits in records.values() for record in splits["train"]}
    for lang, splits in list(records.items()):
        old = [own for own in splits.pop("replay", []) if own.fingerprint not in corrected]
        if old and lang not in base.trained_languages:
            logger.warning('--replay: %d left out, since the model was not trained on "%s"', len(old), lang)
            if not any(splits.values()):
                del records[lang]
        else:
            splits["train"] += [replace(own, replayed=True) for own in old]


def take_replayed(lang: str, splits: dict[str, list[Record]], base: ModelSpec) -> list[Record]:
    """Out of train, with only the labels that the model has."""
    old = [own for own in splits["train"] if own.replayed]
    splits["train"] = [own for own in splits["train"] if not own.replayed]
    for record in old:
        known = {
            name: tuple(label for label in own if label in base.label_sets[name].columns)
            for name, own in record.label_sets.items()
            if name in base.languages[lang].label_sets
        }
        record.label_sets = {
            name: own for name, own in known.items() if own or base.label_sets[name].may_be_empty
        }
    return [own for own in old if own.label_sets]


def add_replayed(splits: dict[str, list[Record]], old: list[Record], wanted: int, seed: int) -> None:
    """None goes to dev, since a calibration on documents that were learnt would be far too sure."""
    old = [old[index] for index in stratified_order([own.labels for own in old], seed)]
    if not splits["test"]:
        scored = min(int(_SCORED_SHARE * len(old)) if wanted else len(old), _MOST_SCORED)
        splits["test"], old = old[:scored], old[scored:]
    splits["train"] = splits["train"] + old[: wanted and max(_REPLAY_FACTOR * wanted, _FEWEST_REPLAYED)]


def in_corrected_sets(train: list[Record]) -> list[Record]:
    """A label set without corrections must not move, so nothing is replayed for it."""
    corrected = {name for record in train if not record.replayed for name in record.label_sets}
    for record in train:
        record.label_sets = {name: own for name, own in record.label_sets.items() if name in corrected}
    return [record for record in train if record.label_sets]


def correction(train: Documents, name: str, multi_label: bool) -> Correction:
    """Corrections are no fair sample, so by themselves they say nothing of how common a label is. A single
    label is raised only until it wins, unless documents of other labels are there to bound it."""
    fresh = train.fresh.labels_in(name)
    if len(train) - len(fresh) >= max(len(fresh), _FEWEST_TO_HOLD):
        return Correction(stride=1 if multi_label else _STRIDE)
    labels = Counter(train.labels_in(name))
    others = labels.total() - max(labels.values())
    return Correction(margin=1 if multi_label else min(others / _FULL_MARGIN_FROM, 1), moves_bias=False)


def tempered(step: Correction, documents: int) -> Correction:
    """For a term that has seen only so many `documents`, the corrections included."""
    return step._replace(stride=step.stride * min(documents / _FULL_STRIDE_FROM, 1))


def settled(update: Update, new: Mapping[str, list[Record]], config: Config, base: ModelSpec) -> Update:
    """For a few documents under labels that the model has, `heads` leaves the old network as it is. The
    lexical term learns them, and no other language's flat classifier can change."""
    if not update.moves_classifiers or update.moves_layers or not config.model.lexical:
        return update
    for lang, records in new.items():
        taught = {
            (name, label) for own in records for name, labels in own.label_sets.items() for label in labels
        }
        is_known = all(
            name in base.label_sets and label in base.label_sets[name].columns for name, label in taught
        )
        # Labels that are all new come with nothing to tell them from, and are lent instead.
        is_known |= base.has_frozen_vectors(lang) and all(
            name in base.label_sets
            and not base.label_sets[name].tree
            and label not in base.label_sets[name].columns
            for name, label in taught
        )
        before = base.languages[lang].documents if lang in base.languages else 0
        is_familiar = not before or all(
            base.exposure(Route(lang, name)) is Exposure.SUPERVISED for name, _ in taught
        )
        outgrows_scarcity = 0 < before < config.training.scarce_below <= len(records)
        if len(records) > _MOST_CORRECTIONS or not is_known or not is_familiar or outgrows_scarcity:
            return update
    return replace(update, corrects=True)
