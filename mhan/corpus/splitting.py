"""Hold out dev and test documents, and choose the old documents that are learnt again."""

import logging
from collections.abc import Callable, Collection, Container
from dataclasses import replace

from mhan.corpus.configuring import was_split_by_date
from mhan.corpus.gathering import Corpus, LanguageData
from mhan.data.copies import stacked
from mhan.data.dates import parse_dates
from mhan.data.splits import Splitter, sample, stratified_order
from mhan.data.spool import Documents, Record
from mhan.decision.statistics import TrainingStatistics
from mhan.errors import MhanError
from mhan.model import ModelSpec, Route

# A language replays this many old documents for each new one, and at least the second number.
_REPLAY_FACTOR, _FEWEST_REPLAYED = 3, 1200
# A label tree forgets little, since a document changes only the nodes that it reaches.
_REPLAY_FACTOR_OF_A_TREE = 1

logger = logging.getLogger(__name__)


def split_corpus(
    corpus: Corpus, learnt: TrainingStatistics | None, *, unsplit: Container[str], replayed: Container[Route]
) -> Corpus:
    """Hold out dev and test, except in the `unsplit` languages. Old documents stay only on `replayed` routes.

    No document that a base model has `learnt` is left in dev or test, where it would flatter the new one.
    """
    seed = corpus.config.training.seed
    fresh = {lang: data.train.fresh for lang, data in corpus.languages.items()}
    by = {lang: _split_by(data, corpus.base, lang not in unsplit) for lang, data in corpus.languages.items()}
    at_random = [fresh[lang].records for lang in by if by[lang] == "random"]
    splitter, languages = Splitter(at_random, seed), {}

    def keep_fair(records: list[Record]) -> list[Record]:
        # A text that the model has learnt is still a fair test of a label set that is new to it.
        of_old_sets = [record for record in records if corpus.base.label_sets.keys() & record.label_sets]
        known = {record.offset for record in of_old_sets}
        known -= {record.offset for record in unlearnt(of_old_sets, learnt)}
        return [record for record in records if record.offset not in known]

    for lang, data in corpus.languages.items():
        splits = _held_out(data, splitter, by[lang], keep_fair, holds_out=lang not in unsplit)
        if data.settings.sample is not None:
            splits["train"] = sample(splits["train"], data.settings.sample, seed)
        new = len(splits["train"]) if lang in unsplit else max(map(len, fresh.values()))
        splits["train"] += _replayed(corpus, data, replayed, new)
        train, dev, test = (replace(data.train, records=splits[side]) for side in ("train", "dev", "test"))
        is_newest = by[lang] == "date" and not data.dev and data.settings.sample is None
        languages[lang] = replace(data, train=train, dev=dev, test=test, dev_is_newest=is_newest)
    return replace(corpus, languages=languages)


def dev_as_extension(corpus: Corpus, base: ModelSpec, routes: Collection[Route]) -> Corpus:
    """Make the corpus that teaches these routes' dev documents to `base`, which has learnt the others."""
    corpus, languages = replace(corpus, base=base), dict[str, LanguageData]()
    for lang in dict.fromkeys(route.lang for route in routes):
        data = corpus.languages[lang]
        # Training may have had only documents with one label.
        new = [
            record
            for record in _on_routes(data.dev, routes)
            if all(
                base.label_sets[name].multi_label or len(given) == 1
                for name, given in record.label_sets.items()
            )
        ]
        old = replace(data.train, records=[replace(record, replayed=True) for record in data.train.records])
        train = replace(old, records=new + _replayed(corpus, replace(data, train=old), routes, len(new)))
        languages |= {lang: replace(data, train=train, dev=train[:0], test=train[:0])} if new else {}
    return replace(corpus, languages=languages)


def unlearnt(records: list[Record], statistics: TrainingStatistics | None) -> list[Record]:
    """Drop the records that a model is known to have learnt, and their near copies."""
    learnt = statistics.has_learnt(stacked(record.sketch for record in records)) if statistics else None
    return (
        records
        if learnt is None
        else [record for record, seen in zip(records, learnt, strict=True) if not seen]
    )


def _split_by(data: LanguageData, base: ModelSpec, holds_out: bool) -> str:
    """An extension inherits a split by date, which must not refuse documents without usable dates."""
    if holds_out and data.settings.split.by == "date" and was_split_by_date(base):
        try:
            parse_dates([(record.date, record.place) for record in data.train.fresh.records])
        except MhanError as error:
            logger.warning("%s is split at random, though the model was by date: %s", data.train.lang, error)
            return "random"
    return data.settings.split.by


def _held_out(
    data: LanguageData,
    splitter: Splitter,
    by: str,
    keep_fair: Callable[[list[Record]], list[Record]],
    *,
    holds_out: bool,
) -> dict[str, list[Record]]:
    """Divide a language's new documents into train, dev and test. `keep_fair` drops those already learnt."""
    lang, settings, fresh = data.train.lang, data.settings.split, data.train.fresh.records
    given = {"test": data.test.records, "dev": data.dev.records}
    splits = {"train": fresh} | {side: keep_fair(records) for side, records in given.items()}
    for side, records in given.items():
        if lost := len(records) - len(splits[side]):
            logger.warning("%s %s: %s left out, since the model has learnt them", lang, side, f"{lost:,}")
    shares = {side: getattr(settings, side) for side, records in given.items() if holds_out and not records}
    # A document that may lack some of its labels cannot be scored.
    scorable = keep_fair([record for record in fresh if not record.rejected])
    if shares:
        offsets = {record.offset for record in scorable}
        splits |= splitter.split(scorable, shares, by)
        splits["train"] += [record for record in fresh if record.offset not in offsets]
    for side, share in shares.items():
        if not splits[side] and share * len(scorable) >= 2:
            message = "%s: no %s documents could be held out without parting copies or a label's last example"
            logger.warning(message, lang, side)
    return splits


def _replayed(corpus: Corpus, data: LanguageData, routes: Container[Route], new: int) -> list[Record]:
    """Draw the old documents that are learnt again on these routes, beside so many `new` ones."""
    old = [record for record in _on_routes(data.train, routes) if record.replayed]
    has_tree = any(
        label_set.is_large and (data.train.lang, name) in routes
        for name, label_set in corpus.base.label_sets.items()
    )
    count = max((_REPLAY_FACTOR_OF_A_TREE if has_tree else _REPLAY_FACTOR) * new, _FEWEST_REPLAYED)
    order = stratified_order([record.labels for record in old], corpus.config.training.seed)
    return [old[index] for index in order[:count]]


def _on_routes(documents: Documents, routes: Container[Route]) -> list[Record]:
    """Keep only the labels that are on these routes, and the records that have such labels."""
    records = []
    for record in documents.records:
        kept = {
            name: labels for name, labels in record.label_sets.items() if (documents.lang, name) in routes
        }
        records += [replace(record, label_sets=kept)] if kept else []
    return records
