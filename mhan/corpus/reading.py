"""Read every document that a config names into a spool, by language and split."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

from mhan.config.schema import FILE_KEYS, Config
from mhan.corpus.labelling import label_rules
from mhan.corpus.outranking import drop_outranked
from mhan.corpus.replay import names_files, replay_documents
from mhan.data.answers import NO_LABEL
from mhan.data.checks import Checker
from mhan.data.document import Columns, Document, Layout, ReadOptions
from mhan.data.splits import drop_leaks
from mhan.data.spool import Documents, Spool
from mhan.data.stray_languages import LanguageSorter, Records, why_unusable
from mhan.io.columns import NO_COLUMN
from mhan.io.queries import refuse_unused_query
from mhan.io.reader import read_files, read_objects
from mhan.model import ModelSpec
from mhan.system.progress import tracked

_OF_A_WHOLE_CORPUS = ("rare_labels", "one_label", "label_everywhere", "unseen_labels")

logger = logging.getLogger(__name__)


class RawCorpus(NamedTuple):
    """Documents whose labels are still as they were written. `known` is the model that they were read for."""

    config: Config
    known: ModelSpec
    spool: Spool
    records: Records
    layouts: list[Layout]
    has_objects: bool
    has_replay: bool


def read_corpus(
    config: Config,
    spool: Spool,
    objects: Any,
    known: ModelSpec,
    *,
    replay: Any = None,
    keeps_unlabelled: bool = False,
) -> RawCorpus:
    """Read the config's files, the documents in memory (`objects`) and the old ones to `replay`.

    With `keeps_unlabelled`, a training document without labels joins the unlabelled ones.
    """
    refuse_unused_queries(config, replay if names_files(replay) else ())
    layouts: list[Layout] = []
    documents = config_documents(config, objects, known, layouts, labels_optional=keeps_unlabelled)
    old = () if replay is None else replay_documents(replay, known, config.query)
    records = _read(config, spool, chain(documents, old), known, keeps_unlabelled=keeps_unlabelled)
    drop_outranked(records)
    for lang, splits in records.items():
        drop_leaks(lang, splits)
    _report_findings(records, spool, config, known)
    return RawCorpus(config, known, spool, records, layouts, objects is not None, replay is not None)


def refuse_unused_queries(config: Config, replayed: Sequence[str] = ()) -> None:
    """The top level's query serves all files, and a language's own query only that language's."""
    refuse_unused_query(config.query, [*config.files(), *replayed])
    for settings in config.languages.values():
        refuse_unused_query(settings.query, [path for key in FILE_KEYS for path in getattr(settings, key)])


def config_documents(
    config: Config,
    objects: Any,
    base: ModelSpec,
    layouts: list[Layout],
    *,
    quiet: bool = False,
    labels_optional: bool = False,
) -> Iterator[tuple[str, Document]]:
    """Yield the config's documents with their splits, and add each file's layout to `layouts`."""
    for code in (*config.languages, None):
        settings = config.language(code)
        label_sets = tuple((name, keys.column or name) for name, keys in settings.label_sets.items())
        columns = Columns(**settings.columns.model_dump(), label_sets=label_sets)
        options = ReadOptions(
            columns, base.columns, code, True, settings.encoding, settings.delimiter,
            settings.label_separator, settings.sheet, labels_optional, for_new_model=not base.label_sets,
            query=settings.query,
        )  # fmt: skip
        for split in FILE_KEYS:
            if paths := getattr(settings if code else config, split):
                of_split = (
                    options
                    if split == "train"
                    else replace(options, columns=replace(columns, weight=NO_COLUMN))
                )
                if split == "unlabelled":
                    of_split = replace(
                        options, columns=replace(columns, labels=None, label_sets=()), need_labels=False
                    )
                yield from (
                    (split, document) for document in read_files(paths, of_split, layouts, quiet=quiet)
                )
    if objects is not None:
        yield from (("train", document) for document in read_objects(objects, options, layouts))


def _read(
    config: Config,
    spool: Spool,
    documents: Iterable[tuple[str, Document]],
    base: ModelSpec,
    *,
    keeps_unlabelled: bool,
) -> Records:
    sorter = LanguageSorter(spool, config.languages, base.detectable)
    skipped: defaultdict[str, list[str]] = defaultdict(list)
    keeps_empty = cache(lambda lang: config.language(lang).labels.empty == "negative")
    for split, document in tracked(documents, "Reading documents"):
        if keeps_unlabelled and split == "train" and not _teaches(document, keeps_empty(document.lang)):
            split, document = "unlabelled", replace(document, label_sets=None)
        if why := why_unusable(document):
            skipped[why].append(document.place)
        elif split != "unlabelled" and not _teaches(document, keeps_empty(document.lang)):
            skipped["no label"].append(document.place)
        elif split in ("train", "replay") and not document.weight:
            skipped["its weight is 0"].append(document.place)
        else:
            sorter.add(document, split)
    for why, places in skipped.items():
        logger.warning("%s skipped (%s), the first at %s", f"{len(places):,}", why, places[0])
    return sorter.records()


def _teaches(document: Document, keeps_empty: bool) -> bool:
    if document.label_sets is not None:
        return any(labels or keeps_empty for labels in document.label_sets.values())
    return bool(document.labels) or (keeps_empty and not document.labels_missing)


def _report_findings(records: Records, spool: Spool, config: Config, base: ModelSpec) -> None:
    """Warn of what `mhan check` would find, with the labels as they will be learnt."""
    settings = {lang: config.language(lang) for lang in records}
    keeps_empty = any(part.labels.empty == "negative" for part in settings.values())
    checker = Checker(empty_is_negative=keeps_empty)
    for lang, splits in records.items():
        rules = label_rules(lang, settings[lang], base)
        rules = replace(rules, exclude=[*rules.exclude, NO_LABEL]) if base.label_sets else rules
        for split in FILE_KEYS:
            for document in tracked(Documents(spool, lang, splits[split]), f"Checking {lang}"):
                checker.add(rules.applied_to(document), split, lang)
    # Documents without labels are counted where they are dropped. An extension has only a part of the data.
    beside_the_point = {
        "unlabelled",
        *(_OF_A_WHOLE_CORPUS if set(records) <= set(base.trained_languages) else ()),
    }
    for finding in checker.findings():
        if finding.serious and finding.kind not in beside_the_point:
            logger.warning("%s", finding.message)
