"""Put each document's labels under their label sets, as the config's rules and vocabularies say."""

import logging
from collections import Counter, defaultdict
from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

from mhan.config.schema import LanguageSettings
from mhan.corpus.label_edits import with_concept_ids
from mhan.corpus.negative_labels import leave_other_tags_open, read_negative_labels
from mhan.data.answers import negated
from mhan.data.findings import some
from mhan.data.relabelling import LabelRules, canonical, relabel, renames_of_answers
from mhan.data.spool import Record
from mhan.data.vocabulary import Vocabulary
from mhan.errors import MhanError
from mhan.io.vocabularies import read_vocabulary
from mhan.model import ModelSpec

# This holds one language's records under the name of their split.
Splits = dict[str, list[Record]]
_LABELLED = ("train", "dev", "test")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Labelling:
    """The names of each language's label sets, its label rules, and the vocabularies by label set. `base` is
    the model being extended, with its labels as those vocabularies spell them."""

    names: dict[str, list[str]]
    rules: dict[str, LabelRules]
    vocabularies: dict[str, Vocabulary]
    base: ModelSpec


def label(
    records: Mapping[str, Splits], settings: Mapping[str, LanguageSettings], base: ModelSpec
) -> Labelling:
    """Fill in each record's `label_sets`, and drop the records that are left with nothing to teach."""
    rules = {lang: label_rules(lang, language, base) for lang, language in settings.items()}
    names = {
        lang: _name_sets(lang, records[lang], settings[lang], base, rules[lang].rename) for lang in rules
    }
    vocabularies = _vocabularies(names, settings, base)
    base = with_concept_ids(base, vocabularies)
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    retired, resolved = Counter[str](), dict[tuple[str, ...], tuple[str, ...]]()
    for lang in rules:
        exclude = set(rules[lang].exclude)
        asked = set(map(canonical, settings[lang].labels.rename))
        of_answers = renames_of_answers(rules[lang].rename, base.label_sets.values(), asked=asked)
        for split in _LABELLED:
            for record in records[lang][split]:
                is_answer = record.reviewed or record.from_store
                if split == "train" and base.label_sets:
                    read_negative_labels(
                        record, base, of_answers if is_answer else rules[lang].rename, resolved
                    )
                if split == "train" and record.partial:
                    leave_other_tags_open(record, base)
                for name, labels in record.label_sets.items():
                    rename = of_answers if is_answer or name in (record.soft or ()) else rules[lang].rename
                    former = base.label_sets[name].former if name in base.label_sets else {}
                    if former and split == "train" and not record.replayed:
                        retired.update(label for label in labels if not base.label_sets[name].resolve(label))
                    record.label_sets[name] = relabel(labels, rename, exclude, vocabularies.get(name), former)
                    counts[name].update(record.label_sets[name] if split == "train" else ())
        _drop_several_for_one(records[lang]["train"], base)
    if retired:
        logger.warning(
            "these labels are retired, and so are dropped from the new documents: %s; "
            "`labels: {rename: {LABEL: LABEL}}` brings one back",
            some([f"{label} ({count:,})" for label, count in retired.most_common()]),
        )
    for name, vocabulary in vocabularies.items():
        renamed = base.label_sets[name].former.values() if name in base.label_sets else ()
        unknown = [label for label in counts[name] if not (label in vocabulary.concepts or label in renamed)]
        if unknown:
            logger.warning(
                'the vocabulary of "%s" has no id, and no one name, for these labels, which are learnt as '
                "they are written: %s", name, some(unknown),
            )  # fmt: skip
    for lang, language in settings.items():
        rare = {}
        for name in names[lang]:
            # A label that the model has is never too rare.
            known = base.label_sets[name].columns if name in base.label_sets else {}
            seen = (label for label in (*counts[name], *rules[lang].rare) if label not in known)
            rare[name] = {label for label in seen if counts[name][label] < language.labels.min_count}
        rules[lang] = replace(rules[lang], rare=sorted(set().union(*rare.values())))
        may_be_empty = [name for name, label_set in base.label_sets.items() if label_set.may_be_empty]
        _drop(lang, records[lang], rare, names[lang] if language.labels.empty == "negative" else may_be_empty)
    return Labelling(names, rules, vocabularies, base)


def _name_sets(
    lang: str, splits: Splits, settings: LanguageSettings, base: ModelSpec, rename: Mapping[str, str]
) -> list[str]:
    """List a language's label sets. A record whose labels name no set is put under the one that has them."""

    def mentioned(record: Record) -> list[str]:
        labels = [*record.labels, *filter(None, map(negated, record.labels))]
        return [rename.get(label, label) for label in labels]

    records = [record for split in _LABELLED for record in splits[split]]
    for record in (record for record in records if record.reviewed):
        record.label_sets = {base.label_set_named(name): given for name, given in record.label_sets.items()}
    named = dict.fromkeys([*settings.label_sets, *(name for record in records for name in record.label_sets)])
    taught = {
        *settings.label_sets,
        *(name for record in splits["train"] if not record.replayed for name in record.label_sets),
    }
    if settings.label_set and (taught if base.label_sets else set(named)) - {settings.label_set}:
        raise MhanError(
            f"label_set: the documents have the label sets {some(list(named))} already; leave it out"
        )
    old = list(base.languages[lang].label_sets) if lang in base.languages else []
    # A queue's answers are to the labels that the model suggested, also in a language that is new to it.
    is_queue = records and all(record.reviewed for record in records if not record.replayed)
    if not old and base.languages and (is_queue or _has_named_labels(records, base)):
        old = base.label_sets_of(lang)
    names = list(dict.fromkeys([*filter(None, [settings.label_set]), *named])) or old or [lang]
    # New documents may be of another set than the old ones beside them.
    for split, replayed in product(_LABELLED, (False, True)):
        plain = [record for record in splits[split] if not record.label_sets and record.replayed == replayed]
        if replayed:
            choices = list(dict.fromkeys([*names, *old]))
        else:
            choices = [settings.label_set] if settings.label_set else names
        usual = base.label_set_of(map(mentioned, plain), choices)
        for record in plain:
            # One column may hold corrections for several sets, but an archive has a column for each.
            may_differ = len(choices) > 1 and not replayed
            name = base.label_set_of([mentioned(record)], [usual, *choices]) if may_differ else usual
            record.label_sets = {name: record.labels}
            names += [name] if name not in names else []
    return names


def _has_named_labels(records: list[Record], base: ModelSpec) -> bool:
    """Are all their labels those of a set that has only names so far?"""
    labels = {label for record in records for label in record.labels}
    return any(
        label_set.is_named_only and all(map(label_set.__contains__, labels))
        for label_set in base.label_sets.values()
    )


def _vocabularies(
    names: Mapping[str, list[str]], settings: Mapping[str, LanguageSettings], base: ModelSpec
) -> dict[str, Vocabulary]:
    paths: dict[str, str] = {}
    for lang, language in settings.items():
        given = {name: each.vocabulary for name, each in language.label_sets.items() if each.vocabulary}
        if language.vocabulary and names[lang][1:]:
            raise MhanError(
                f"vocabulary: there are the label sets {some(names[lang])}; move it under one in `label_sets`"
            )
        for name, path in (
            ({names[lang][0]: language.vocabulary} if language.vocabulary else {}) | given
        ).items():
            if paths.setdefault(name, path) != path:
                raise MhanError(
                    f'the label set "{name}" has the vocabularies {paths[name]} and {path}; give it one'
                )
    read = {path: Vocabulary.of(read_vocabulary(Path(path))) for path in dict.fromkeys(paths.values())}
    old = {name: label_set.vocabulary for name, label_set in base.label_sets.items() if label_set.vocabulary}
    return old | {name: read[path] for name, path in paths.items()}


def label_rules(lang: str, settings: LanguageSettings, base: ModelSpec) -> LabelRules:
    before = base.languages[lang].rules if lang in base.languages else LabelRules()
    rename = {canonical(name): canonical(new) for name, new in settings.labels.rename.items()}
    exclude = {*map(canonical, settings.labels.exclude), *before.exclude}
    return LabelRules(before.rename | rename, sorted(exclude), before.rare)


def _drop_several_for_one(train: list[Record], base: ModelSpec) -> None:
    """Skip a store's answers that have several labels in a single-label set. Only a file can be mended."""
    for name, label_set in base.label_sets.items():
        stored = (record for record in train if record.from_store and not label_set.multi_label)
        if odd := [record for record in stored if len(record.label_sets.get(name, ())) > 1]:
            logger.warning(
                '%s skipped (several labels, where "%s" takes one), the first at %s',
                f"{len(odd):,}", name, odd[0].place,
            )  # fmt: skip
        for record in odd:
            del record.label_sets[name]
    train[:] = [record for record in train if record.label_sets]


def _drop(lang: str, splits: Splits, rare: Mapping[str, set[str]], may_be_empty: Container[str]) -> None:
    """Remove the `rare` labels of each label set, and then the records that have nothing left to teach."""
    for split in _LABELLED:
        for record in splits[split]:
            kept = {name: relabel(labels, {}, rare[name]) for name, labels in record.label_sets.items()}
            record.label_sets = {
                name: labels
                for name, labels in kept.items()
                if labels or name in may_be_empty or name in (record.rejected or ())
            }
            record.labels = sum(record.label_sets.values(), ())
        teaching = [record for record in splits[split] if record.label_sets]
        if lost := len(splits[split]) - len(teaching):
            logger.warning("%s %s: %d skipped, since the `labels` settings leave no label", lang, split, lost)
        splits[split] = teaching
