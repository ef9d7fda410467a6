"""Plan a model's label sets: which labels each has or gains, and whether the update allows that."""

import logging
from collections import Counter
from collections.abc import Container
from dataclasses import replace

from mhan.config.choices import Update
from mhan.config.schema import LanguageSettings
from mhan.corpus.gathering import Corpus
from mhan.data.findings import some
from mhan.data.label_set import LabelSet
from mhan.data.spool import Documents, Record
from mhan.errors import MhanError
from mhan.operations.sizing import takes_tree
from mhan.scorers.prototypes import MOST_PROTOTYPES

logger = logging.getLogger(__name__)


def planned_label_sets(corpus: Corpus, update: Update, corrected: Container[str]) -> dict[str, LabelSet]:
    """Give all label sets as they will be after the run. `corrected` names those that only get
    corrections."""
    label_sets = dict(corpus.base.label_sets)
    for name in dict.fromkeys(name for data in corpus.languages.values() for name in data.label_sets):
        by_language = {
            lang: found for lang, data in corpus.languages.items() if (found := data.train.having(name))
        }
        described, before = _described(name, corpus, has_documents=bool(by_language)), label_sets.get(name)
        if by_language:
            label_sets[name] = _with_documents(
                name, by_language, described, corpus, update, name in corrected
            )
        elif described or (before and before.vocabulary != corpus.vocabularies.get(name)):
            label_sets[name] = _with_vocabulary(name, described, corpus, update)
    for name, label_set in label_sets.items():
        if not label_set.multi_label and label_set.ancestors and label_set.ancestors.items.rows.size:
            raise MhanError(
                f'the label set "{name}" takes one label a document, but its vocabulary has parents, which '
                "come with their children; leave the parents out, or train with `multi_label: true`"
            )
    return label_sets


def _with_documents(
    name: str,
    by_language: dict[str, Documents],
    described: list[str],
    corpus: Corpus,
    update: Update,
    is_corrected: bool,
) -> LabelSet:
    """Create or update a label set from its training documents, which `by_language` has by language."""
    records = [record for documents in by_language.values() for record in documents.records]
    counts = Counter(label for record in records for label in record.label_sets[name])
    settings, old = (
        [corpus.languages[lang].settings for lang in by_language],
        corpus.base.label_sets.get(name),
    )
    teachers = corpus.taught_sets.get(name)
    multi_label = _is_multi_label(name, records, settings, old or teachers)
    if old is None:
        # A student has all of its teacher's labels, however few of them its documents have.
        given = list(teachers.columns) if teachers else []
        anchor, count = max(by_language, key=lambda lang: len(by_language[lang])), len({*given, *counts})
        before = LabelSet(
            given, [0] * len(given), multi_label, anchor, loss="sigmoid" if multi_label else "softmax"
        )
        if teachers:
            before = replace(before, may_be_empty=teachers.may_be_empty, former=teachers.former)
        if takes_tree(corpus.config, len(records), count):
            logger.info('The %s labels of "%s" get a label tree; `model.solver` chooses', f"{count:,}", name)
            before = replace(before, loss="sampled softmax")
    else:
        before = old
        if not update.moves_heads:
            _check_only_new(
                name, old, [lang for lang in by_language if lang in corpus.base.trained_languages], counts
            )
            _check_same_vocabulary(name, corpus)
        elif not is_corrected:
            _check_variety(name, old, counts)
    added = sorted({*counts, *described} - set(before.columns))
    if not (before.labels or added):
        raise MhanError(f'no training document has a label in the set "{name}"; add some that have')
    counts.subtract(label for record in records if record.replayed for label in record.label_sets[name])
    after = replace(before, labels=before.labels + added, counts=before.counts + [0] * len(added))
    totals = list(after.counts)
    for label, count in counts.items():
        totals[after.columns[label]] += count
    if old and not update.moves_heads:
        return replace(after, counts=totals)
    may_be_empty = before.may_be_empty or (
        multi_label and any(part.labels.empty == "negative" for part in settings)
    )
    return replace(after, counts=totals, may_be_empty=may_be_empty, vocabulary=corpus.vocabularies.get(name))


def _described(name: str, corpus: Corpus, *, has_documents: bool) -> list[str]:
    """List the vocabulary's concepts that become labels by their descriptions, without any document.

    In a set from names, all do. In any other, those added since training do, if they are few. The rest are
    unused concepts, which training never sees.
    """
    vocabulary, before = corpus.vocabularies.get(name), corpus.base.label_sets.get(name)
    earlier = before.vocabulary.concepts if before and before.vocabulary else {}
    if vocabulary is None or (has_documents and not earlier):
        return []
    excluded = {label for data in corpus.languages.values() for label in data.rules.exclude}
    known = {
        *excluded,
        *map(vocabulary.resolve, excluded),
        *((*before.columns, *before.former) if before else ()),
    }
    added = [concept for concept in vocabulary.concepts if concept not in earlier and concept not in known]
    return added if before is None or before.is_named_only or len(added) <= MOST_PROTOTYPES else []


def _with_vocabulary(name: str, described: list[str], corpus: Corpus, update: Update) -> LabelSet:
    """Create or update a label set from its vocabulary, where the run has no documents for it."""
    old, vocabulary, config = corpus.base, corpus.vocabularies[name], corpus.config
    if (before := old.label_sets.get(name)) is None:
        can_read_names = config.model.transformer or config.model.label_vectors
        if not can_read_names or len(described) < 2:
            fix = "two or more concepts" if can_read_names else "a model with `model.label_vectors`"
            raise MhanError(
                f'no training document has a label in the set "{name}"; add some, or for labels '
                f"from names alone, use {fix}"
            )
        lang, data = next(item for item in corpus.languages.items() if name in item[1].label_sets)
        multi_label = vocabulary.depth > 1 if data.settings.multi_label is None else data.settings.multi_label
        anchor = next(iter(old.layer_owners), lang)
        before = LabelSet([], [], multi_label, anchor, loss="sigmoid" if multi_label else "softmax")
    elif not update.moves_heads:
        _check_only_new(name, before, [], Counter(described))
        _check_same_vocabulary(name, corpus)
    old_concepts = before.vocabulary.concepts if before.vocabulary else {}
    if gone := [
        label for label in before.columns if label in old_concepts and label not in vocabulary.concepts
    ]:
        logger.warning(
            'the vocabulary of "%s" no longer has %s, which the model keeps; `labels.exclude` retires them',
            name, some(gone),
        )  # fmt: skip
    counts = before.counts + [0] * len(described)
    return replace(before, labels=before.labels + described, counts=counts, vocabulary=vocabulary)


def _is_multi_label(
    name: str, records: list[Record], settings: list[LanguageSettings], before: LabelSet | None
) -> bool:
    said = {part.multi_label for part in settings} - {None} | ({before.multi_label} if before else set())
    if len(said) > 1:
        raise MhanError(f'`multi_label` is both true and false for the label set "{name}"; make them agree')

    def has_one_label(record: Record) -> bool:
        labels = record.label_sets[name]
        return len(labels) == 1 or (not labels and name in (record.rejected or ()))

    odd = next((record for record in records if not has_one_label(record)), None)
    if odd and said == {False}:
        labels = odd.label_sets[name]
        fix = "keep one, set `label_separator: none`" if labels else "set `labels: {empty: skip}`"
        found = f"the labels {some(list(labels))}" if labels else "no label"
        raise MhanError(
            f'{odd.place}: has {found}, but the label set "{name}" takes one a document; {fix}, '
            "or train with `multi_label: true`"
        )
    return bool(odd) or said == {True}


def _check_only_new(name: str, before: LabelSet, trained: list[str], counts: Counter[str]) -> None:
    """Refuse what `--update new` cannot do without changing old predictions. `trained` lists those of the
    documents' languages that the model has already learnt."""
    if trained:
        raise MhanError(
            f'the model is already trained on "{trained[0]}", which `--update new` leaves as it is; '
            "pass `--update heads` or `--update all` to learn from newer documents"
        )
    if new := some(sorted(set(counts) - set(before.columns))):
        raise MhanError(
            f'the label set "{name}" lacks {new}, and adding labels changes its predictions; '
            "pass `--update heads`, rename the labels, or name a new `label_set`"
        )


def _check_same_vocabulary(name: str, corpus: Corpus) -> None:
    if corpus.vocabularies.get(name) != corpus.base.label_sets[name].vocabulary:
        raise MhanError(
            f'the label set "{name}" was trained without this vocabulary, and `--update new` leaves it as it '
            "is; pass `--update heads`, or leave `vocabulary` out"
        )


def _check_variety(name: str, before: LabelSet, counts: Counter[str]) -> None:
    """Refuse to update a head on documents that all have one label, or that have no old label."""
    new, old = some(sorted(set(counts) - set(before.columns))), list(before.columns)
    if new and counts.keys().isdisjoint(old):
        raise MhanError(
            f'the new labels ({new}) come without any old label of "{name}", so the model cannot learn '
            f"to tell them apart; add examples of the old ones ({some(old)})"
        )
    if len(counts) == 1 and len(old) > 1:
        raise MhanError(
            f'every new document of "{name}" has the label {next(iter(counts))}, which would teach '
            "the model to give it to everything; add examples of the other labels, as with --replay"
        )
    # No batch of documents has all of a large set's labels.
    if not before.is_large and (absent := [label for label in old if label not in counts]):
        logger.warning(
            '"%s": no new document has %s, so those keep their weights but may lose recall%s',
            name, some(absent),
            "; a new label needs examples of the old ones beside it to be told from them" if new else "",
        )  # fmt: skip
