"""From a config's files to each language's train, dev and test documents. Every mistake is found here."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain
from typing import Any

from mhan.config.schema import FILE_KEYS, Config, LanguageSettings
from mhan.data.checks import Checker
from mhan.data.document import Columns, Document, Layout, ReadOptions
from mhan.data.label_set import LabelSet
from mhan.data.relabelling import LabelRules
from mhan.data.splits import Splitter, drop_leaks, sample
from mhan.data.spool import Documents, Spool
from mhan.data.stray_languages import LanguageSorter, Records, why_unusable
from mhan.data.vocabulary import Vocabulary
from mhan.errors import MhanError
from mhan.io.answer_columns import is_answer
from mhan.io.reader import read_files, read_objects
from mhan.model import ModelSpec, TrainedModel
from mhan.system.progress import tracked
from mhan.training.corrections import (
    add_replayed,
    in_corrected_sets,
    mark_replayed,
    replay_documents,
    settled,
    take_replayed,
)
from mhan.training.labelling import label, label_rules
from mhan.training.teaching import teach
from mhan.training.updates import ONLY_NEW, Update

_OF_A_WHOLE_CORPUS = ("rare_labels", "one_label", "label_everywhere", "unseen_labels")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class LanguageData:
    settings: LanguageSettings
    train: Documents
    dev: Documents
    test: Documents
    unlabelled: Documents
    rules: LabelRules
    label_sets: list[str]

    @property
    def any_documents(self) -> Documents:
        return self.train or self.unlabelled or self.test or self.dev


@dataclass
class Corpus:
    spool: Spool
    languages: dict[str, LanguageData] = field(default_factory=dict)
    layouts: list[Layout] = field(default_factory=list)
    vocabularies: dict[str, Vocabulary] = field(default_factory=dict)
    update: Update = ONLY_NEW
    # A teacher's label sets and the columns that it reads, which the new model takes over.
    taught_sets: Mapping[str, LabelSet] = field(default_factory=dict)
    taught_columns: tuple[Columns, ...] = ()


def gather(
    config: Config,
    spool: Spool,
    objects: Any,
    base: ModelSpec,
    update: Update = ONLY_NEW,
    replay: Any = None,
    teacher: TrainedModel | None = None,
) -> Corpus:
    """`objects` are training documents in memory. `base` is the model that is being extended, and `replay`
    has documents that it has learnt. The corpus has the `update` that suits the documents.
    A `teacher` labels those that have no labels."""
    corpus, known = Corpus(spool), teacher.spec if teacher else base
    if teacher:
        corpus.taught_sets, corpus.taught_columns = known.label_sets, known.columns
    documents = config_documents(config, objects, known, corpus.layouts, labels_optional=bool(teacher))
    old = () if replay is None else replay_documents(replay, base)
    records = _read(config, spool, chain(documents, old), known, keeps_unlabelled=bool(teacher))
    settings = {lang: config.language(lang) for lang in records}
    for lang, splits in records.items():
        drop_leaks(lang, splits)
    _report_findings(records, spool, settings, known)
    if teacher:
        teach(teacher, config, records, spool)
    mark_replayed(records, base)
    settings = {lang: settings[lang] for lang in records}
    labelling = label(records, settings, known)
    corpus.vocabularies = labelling.vocabularies
    seed = config.training.seed
    replayed = {lang: take_replayed(lang, splits, base) for lang, splits in records.items()}
    new = {lang: splits["train"] for lang, splits in records.items()}
    corpus.update = settled(update, new, config, base)
    is_queue = any(is_answer(name) for own in corpus.layouts for name in own.columns.label_columns)
    if (is_queue or replay is not None) and not any(new.values()):
        raise MhanError(
            "there is nothing to learn: no new document has both text and a label; "
            "in a review queue, fill in the column mhan_correct"
        )
    splitter = Splitter(
        [splits["train"] for lang, splits in records.items() if settings[lang].split.by == "random"], seed
    )
    for lang, splits in records.items():
        own = settings[lang]
        shares = {side: getattr(own.split, side) for side in ("test", "dev") if not splits[side]}
        # Every correction is learnt, and a document that only says what it is not cannot be scored.
        if corpus.update.corrects and (lang in base.trained_languages or base.has_frozen_vectors(lang)):
            shares = {}
        denials = [record for record in splits["train"] if record.rejected]
        if shares:
            splits.update(
                splitter.split([each for each in splits["train"] if not each.rejected], shares, own.split.by)
            )
            splits["train"] += denials
        for side, share in shares.items():
            if not splits[side] and share * len(splits["train"]) >= 2:
                logger.warning(
                    "%s: no %s documents could be held out without parting copies or a label's last example",
                    lang,
                    side,
                )
        if own.sample is not None:
            splits["train"] = sample(splits["train"], own.sample, seed)
        if replayed[lang]:
            wanted = len(splits["train"]) if corpus.update.corrects else max(map(len, new.values()))
            add_replayed(splits, replayed[lang], wanted, seed)
            if corpus.update.corrects:
                splits["train"] = in_corrected_sets(splits["train"])
        parts = {key: Documents(spool, lang, splits[key]) for key in FILE_KEYS}
        corpus.languages[lang] = LanguageData(
            own, **parts, rules=labelling.rules[lang], label_sets=labelling.names[lang]
        )
    for lang, data in corpus.languages.items():
        if data.settings.train and not data.train:
            raise MhanError(
                f'{", ".join(data.settings.train)}: no document in "{lang}" is left with '
                "both text and a label; "
                "check its `lang` column and the `labels` settings, or run `mhan check` on it"
            )
    has_names = corpus.vocabularies and objects is None and not config.train
    if not (base.languages or has_names or any(data.train for data in corpus.languages.values())):
        raise MhanError(
            f"{', '.join(config.train) or 'config'}: nothing to train on; `train` must name files "
            "with documents that have text and a label, and that the `labels` settings keep"
        )
    return corpus


def config_documents(
    config: Config,
    objects: Any,
    base: ModelSpec,
    layouts: list[Layout],
    *,
    quiet: bool = False,
    labels_optional: bool = False,
) -> Iterator[tuple[str, Document]]:
    """Every document that the config names, with its split."""
    for code in (*config.languages, None):
        settings = config.language(code)
        label_sets = tuple((name, own.column or name) for name, own in settings.label_sets.items())
        columns = Columns(**settings.columns.model_dump(), label_sets=label_sets)
        options = ReadOptions(
            columns, base.columns, code, True, settings.encoding, settings.delimiter,
            settings.label_separator, settings.sheet, labels_optional,
        )  # fmt: skip
        for split in FILE_KEYS:
            if paths := getattr(settings if code else config, split):
                own = options
                if split == "unlabelled":
                    own = replace(
                        options, columns=replace(columns, labels=None, label_sets=()), need_labels=False
                    )
                yield from ((split, document) for document in read_files(paths, own, layouts, quiet=quiet))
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
        else:
            sorter.add(document, split)
    for why, places in skipped.items():
        logger.warning("%s skipped (%s), the first at %s", f"{len(places):,}", why, places[0])
    return sorter.records()


def _teaches(document: Document, keeps_empty: bool) -> bool:
    if document.label_sets is not None:
        return any(own or keeps_empty for own in document.label_sets.values())
    return bool(document.labels) or (keeps_empty and not document.labels_missing)


def _report_findings(
    records: Records, spool: Spool, settings: dict[str, LanguageSettings], base: ModelSpec
) -> None:
    """Of the labels as they will be learnt."""
    keeps_empty = any(own.labels.empty == "negative" for own in settings.values())
    checker = Checker(empty_is_negative=keeps_empty)
    for lang, splits in records.items():
        rules = label_rules(lang, settings[lang], base)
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
