"""From a config's files to each language's train, dev and test documents. Every mistake is found here."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from mhan.config.schema import FILE_KEYS, Config, LanguageSettings
from mhan.corpus.checks import Checker
from mhan.corpus.document import Columns, Document, Layout, ReadOptions
from mhan.corpus.reader import read_files, read_objects
from mhan.corpus.relabelling import canonical, relabel
from mhan.corpus.splits import Splitter, sample
from mhan.corpus.spool import Documents, Record, Spool
from mhan.errors import MhanError
from mhan.storage.manifest import Manifest
from mhan.text.languages import UNDETERMINED, detect_language
from mhan.text.words import has_content

# A detected language this much smaller than the largest may be a mistake, and with this few
# documents is taken for one.
_MINOR_SHARE, _FEWEST_DETECTED = 0.05, 5

logger = logging.getLogger(__name__)
_Records = defaultdict[str, defaultdict[str, list[Record]]]


@dataclass(frozen=True)
class LanguageData:
    settings: LanguageSettings
    train: Documents
    dev: Documents
    test: Documents
    unlabelled: Documents
    rename: dict[str, str]
    exclude: list[str]


@dataclass
class Corpus:
    languages: dict[str, LanguageData] = field(default_factory=dict)
    layouts: list[Layout] = field(default_factory=list)


def gather(config: Config, spool: Spool, objects: Any = None, base: Manifest | None = None) -> Corpus:
    """`objects` are training documents in memory. `base` is the model that is being extended."""
    corpus = Corpus()
    records = _read(config, spool, objects, base, corpus.layouts)
    settings = {lang: config.language(lang) for lang in records}
    _report_findings(records, spool)
    rules = _relabel(records, settings, base)
    seed = config.training.seed
    splitter = Splitter([splits["train"] for splits in records.values()], seed)
    for lang, splits in records.items():
        own = settings[lang]
        shares = {side: getattr(own.split, side) for side in ("test", "dev") if not splits[side]}
        splits.update(splitter.split(splits["train"], shares, own.split.by))
        if own.sample is not None:
            splits["train"] = sample(splits["train"], own.sample, seed)
        parts = {key: Documents(spool, lang, splits[key]) for key in FILE_KEYS}
        corpus.languages[lang] = LanguageData(own, **parts, rename=rules[lang][0], exclude=rules[lang][1])
    for lang, data in corpus.languages.items():
        if data.settings.train and not data.train:
            raise MhanError(
                f'{", ".join(data.settings.train)}: no document in "{lang}" is left with '
                "both text and a label; "
                "check its `lang` column and the `labels` settings, or run `mhan check` on it"
            )
    if base is None and not any(data.train for data in corpus.languages.values()):
        raise MhanError(
            f"{', '.join(config.train) or 'config'}: nothing to train on; `train` must name files "
            "with documents that have text and a label, and that the `labels` settings keep"
        )
    return corpus


def _documents(
    config: Config, objects: Any, base: Manifest | None, layouts: list[Layout]
) -> Iterator[tuple[str, Document]]:
    remembered = base.remembered_columns if base else ()
    for code in (*config.languages, None):
        settings = config.language(code)
        columns = Columns(**{**settings.columns.model_dump(), "text": tuple(settings.columns.text)})
        options = ReadOptions(
            columns, remembered, code, True, settings.encoding, settings.delimiter, settings.label_separator,
            settings.sheet,
        )  # fmt: skip
        for split in FILE_KEYS:
            if paths := getattr(settings if code else config, split):
                own = options
                if split == "unlabelled":
                    own = replace(options, columns=replace(columns, labels=None), need_labels=False)
                yield from ((split, document) for document in read_files(paths, own, layouts))
    if objects is not None:
        yield from (("train", document) for document in read_objects(objects, options, layouts))


def _read(
    config: Config, spool: Spool, objects: Any, base: Manifest | None, layouts: list[Layout]
) -> _Records:
    records: _Records = defaultdict(
        lambda: defaultdict(list), {code: defaultdict(list) for code in config.languages}
    )
    declared = dict.fromkeys([*config.languages, *(base.languages if base else ())])
    skipped: defaultdict[str, list[str]] = defaultdict(list)
    for split, document in _documents(config, objects, base, layouts):
        if document.error or not (has_content(document.text) or has_content(document.title)):
            skipped[document.error or "no text"].append(document.place)
        elif not document.labels and split != "unlabelled":
            skipped["no label"].append(document.place)
        else:
            lang = document.lang or detect_language(document.full_text, declared)
            if document.lang:
                declared[lang] = None
            records[lang][split].append(spool.add(document))
    for why, places in skipped.items():
        logger.warning("%s skipped (%s), the first at %s", f"{len(places):,}", why, places[0])
    _settle_detected(records, declared, spool)
    return records


def _settle_detected(records: _Records, declared: Iterable[str], spool: Spool) -> None:
    """The detector errs on short and odd texts; its mistakes must not become languages with labels of
    their own."""
    sizes = Counter({lang: sum(map(len, splits.values())) for lang, splits in records.items()})
    ranked = sorted(
        sizes, key=lambda lang: (lang == UNDETERMINED and sizes[lang] <= sizes.total() * 0.9, -sizes[lang])
    )
    if not ranked:
        return
    limit = max(_MINOR_SHARE * sizes[ranked[0]], _FEWEST_DETECTED)
    major = [
        ranked[0],
        *declared,
        *(lang for lang in ranked if sizes[lang] >= limit and lang != UNDETERMINED),
    ]
    for lang in [lang for lang in ranked if lang not in major]:
        guesses = [
            (split, record, detect_language(spool.read(record).full_text, major))
            for split, members in records.pop(lang).items()
            for record in members
        ]
        is_real = (
            lang != UNDETERMINED and sum(guess not in major for *_, guess in guesses) >= _FEWEST_DETECTED
        )
        doubtful = []
        for split, record, guess in guesses:
            records[guess if guess in major else lang if is_real else ranked[0]][split].append(record)
            doubtful += [record.place] * (guess not in major and not is_real)
        if doubtful:
            logger.warning(
                '%d detected as "%s" and taken for "%s", the first at %s; a `lang` column declares languages',
                len(doubtful), lang, ranked[0], doubtful[0],
            )  # fmt: skip


def _report_findings(records: _Records, spool: Spool) -> None:
    checker = Checker()
    for lang, splits in records.items():
        for split, members in splits.items():
            for document in Documents(spool, lang, members):
                checker.add(document, split, lang)
    for finding in checker.findings():
        if finding.serious:
            logger.warning("%s", finding.message)


def _relabel(
    records: _Records, settings: Mapping[str, LanguageSettings], base: Manifest | None
) -> dict[str, tuple[dict[str, str], list[str]]]:
    """Apply the `labels` settings in place. Gives each language's renamings and its dropped labels."""
    rules = {}
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for lang, own in settings.items():
        old = base.languages.get(lang) if base else None
        rename = {canonical(name): canonical(new) for name, new in own.labels.rename.items()}
        exclude = set(map(canonical, own.labels.exclude))
        rules[lang] = (old.rename if old else {}) | rename, exclude | set(old.exclude if old else ())
        for record in records[lang]["train"]:
            counts[own.label_set or lang].update(relabel(record.labels, *rules[lang]))
    for lang, own in settings.items():
        rename, exclude = rules[lang]
        exclude |= {
            label for label, count in counts[own.label_set or lang].items() if count < own.labels.min_count
        }
        for split in ("train", "dev", "test"):
            members = records[lang][split]
            for record in members:
                record.labels = relabel(record.labels, rename, exclude)
            records[lang][split] = [record for record in members if record.labels]
            if lost := len(members) - len(records[lang][split]):
                logger.warning(
                    "%s %s: %d skipped, since the `labels` settings leave no label", lang, split, lost
                )
    return {lang: (rename, sorted(exclude)) for lang, (rename, exclude) in rules.items()}
