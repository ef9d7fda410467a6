"""Rename, merge and retire a trained model's labels. No scorer changes, so no other label's logit moves."""

import logging
from collections.abc import Mapping
from dataclasses import replace

from mhan.config.schema import Config, LabelSettings
from mhan.data.label_set import RETIRED, LabelSet
from mhan.data.relabelling import canonical
from mhan.data.vocabulary import Vocabulary
from mhan.errors import MhanError, did_you_mean
from mhan.model import ModelSpec

logger = logging.getLogger(__name__)


def with_edited_labels(spec: ModelSpec, config: Config, *, has_documents: bool) -> ModelSpec:
    """Apply `labels.rename` and `labels.exclude` to the model's label sets.

    A language's keys apply to the sets that no other language has. A key that names none of the model's
    labels is for the new documents, and without any it is a mistake.
    """
    label_sets, unmatched, new_names = dict(spec.label_sets), set[str](), set[str | None]()
    for lang, settings in [(None, config), *config.languages.items()]:
        edits = _edits(settings.labels)
        names = [
            name for name in label_sets if settings.label_set in (None, name) and _may_edit(spec, lang, name)
        ]
        label_sets |= {name: _with_restored(name, label_sets[name], edits) for name in names}
        unmatched.update(label for label in edits if not any(label_sets[name].has(label) for name in names))
        new_names.update(edits.values())
        label_sets |= {name: _edited(name, label_sets[name], edits) for name in names}
    if unmatched and not has_documents:
        known, label = (
            [label for label_set in spec.label_sets.values() for label in label_set.columns],
            min(unmatched),
        )
        fix = (
            "move the key to the top level, since languages share it"
            if label in known
            else did_you_mean(label, known)
        )
        raise MhanError(f'labels: there is no label "{label}" here to rename or exclude; {fix}')
    # A name that is given again must no longer be dropped from documents.
    languages = dict(spec.languages)
    for lang, language in languages.items():
        excluded = [label for label in language.rules.exclude if label not in new_names]
        languages[lang] = replace(language, rules=replace(language.rules, exclude=excluded))
    return replace(spec, label_sets=label_sets, languages=languages)


def with_concept_ids(spec: ModelSpec, vocabularies: Mapping[str, Vocabulary]) -> ModelSpec:
    """Rename each label that a new vocabulary has as a concept's name or alias to that concept's id.

    Documents are read so from now on, and the model would otherwise have the label twice.
    """
    label_sets = dict(spec.label_sets)
    for name, label_set in spec.label_sets.items():
        if (vocabulary := vocabularies.get(name)) and vocabulary != label_set.vocabulary:
            ids = {label: vocabulary.resolve(label) for label in label_set.columns}
            edits = {label: concept for label, concept in ids.items() if concept not in label_set.former}
            label_sets[name] = replace(
                _edited(name, replace(label_set, vocabulary=None), edits), vocabulary=label_set.vocabulary
            )
    return replace(spec, label_sets=label_sets)


def _with_restored(name: str, label_set: LabelSet, edits: Mapping[str, str | None]) -> LabelSet:
    """Bring back each retired label that is renamed to itself. Its column still has what it had learnt, and
    a concept without a column is unused again."""
    resolve = label_set.vocabulary.resolve if label_set.vocabulary else str
    asked = {resolve(old) for old, new in edits.items() if new == old and label_set.resolve(old) is None}
    columns = {label_set.labels[column]: column for column in sorted(label_set.hidden)}
    restored = {
        label: columns.get(label)
        for label in sorted(asked)
        if label in columns or label_set.is_concept(label)
    }
    if not restored:
        return label_set
    for label in restored:
        logger.info('%s: "%s" is back', name, label)
    return replace(
        label_set,
        hidden={
            column: whole for column, whole in label_set.hidden.items() if column not in restored.values()
        },
        former={old: new for old, new in label_set.former.items() if old not in restored},
    )


def _edited(name: str, label_set: LabelSet, edits: Mapping[str, str | None]) -> LabelSet:
    """Apply `edits`, which give a label's new name or None to retire it. Labels that get one name are
    merged."""
    resolve = label_set.vocabulary.resolve if label_set.vocabulary else str
    edits = {resolve(old): new and resolve(new) for old, new in edits.items()}
    edits = {
        old: new for old, new in edits.items() if label_set.has(old) and label_set.resolve(old) == old != new
    }
    if not edits:
        return label_set
    labels, counts, hidden = list(label_set.labels), list(label_set.counts), dict(label_set.hidden)
    columns: dict[str, int] = {}
    # A label that keeps its name keeps its column.
    for label, column in sorted(label_set.columns.items(), key=lambda item: item[0] in edits):
        new = edits.get(label, label)
        if new is None:
            hidden[column] = RETIRED
        elif new in columns:
            hidden[column] = columns[new]
            counts[columns[new]] += counts[column]
        else:
            labels[column], columns[new] = new, column
    if not columns:
        raise MhanError(f'labels.exclude: this would leave the label set "{name}" with no label; keep one')
    former = {old: new and edits.get(new, new) for old, new in label_set.former.items()} | edits
    for old, new in edits.items():
        logger.info('%s: "%s" %s', name, old, f'is now "{new}"' if new else "is retired")
    return replace(
        label_set,
        labels=labels,
        counts=counts,
        hidden={column: hidden.get(whole, whole) for column, whole in hidden.items()},
        former={old: new for old, new in former.items() if old not in columns},
    )


def _edits(settings: LabelSettings) -> dict[str, str | None]:
    excluded = set(map(canonical, settings.exclude))
    renamed = {canonical(old): canonical(new) for old, new in settings.rename.items()}
    return {old: None if new in excluded else new for old, new in renamed.items()} | dict.fromkeys(excluded)


def _may_edit(spec: ModelSpec, lang: str | None, name: str) -> bool:
    return lang is None or {lang} == {other for other in spec.languages if name in spec.label_sets_of(other)}
