"""Make labels of a vocabulary's unused concepts, those that no training document has.

Training never sees them, and so costs no more for them. They are appended to a label set when a run ends,
and taken off again before the next. A few beside a flat set get prototypes, and any others go by their names.
"""

from dataclasses import replace
from functools import cache

import numpy as np

from mhan.data.label_set import FEWEST_TO_LEARN, LabelSet
from mhan.data.targets import Targets
from mhan.decision.combiner import Combiner
from mhan.decision.fitting import DevScores, Prior, fit_combiner
from mhan.decision.scores import Scores
from mhan.kernels.ragged import Ints
from mhan.model import ModelSpec, Route, TrainedModel
from mhan.network.sharing import ALL_LANGUAGES
from mhan.operations.plan import Action, Plan
from mhan.operations.prototypes import described_directions
from mhan.runtime.mean_embeddings import read_mean_embeddings
from mhan.scorers.base import Labelled, Scorer
from mhan.scorers.concept_names import ConceptNameScorer
from mhan.scorers.prototypes import MOST_PROTOTYPES, PrototypeScorer
from mhan.scorers.tree.names.matching import match_names

# The most documents of a language that correct prototypes, that names are counted in, and that weigh them.
_CORRECTING_DOCUMENTS, _COUNTED_DOCUMENTS, _DEV_DOCUMENTS = 2000, 30_000, 3000
_NEAR_THE_START = Prior(0.2, 0.4, 1.0)


def with_unused_concepts(plan: Plan, model: TrainedModel) -> TrainedModel:
    label_sets, classifiers = dict(model.spec.label_sets), dict(model.classifiers)
    for name, learnt in model.spec.label_sets.items():
        before = plan.parent.spec.label_sets.get(name) if plan.parent else None
        if _is_due(plan, name, before) and (unused := _unused(model.spec, learnt, before)):
            counts = learnt.counts + [0] * len(unused)
            by_id = replace(learnt, labels=[*learnt.labels, *unused], counts=counts, unused=len(unused))
            label_sets[name] = _with_edits(by_id)
            scorers = _scorers(plan, model, name, by_id, label_sets[name], np.array(list(unused.values())))
            for route, scorer in scorers.items():
                classifiers[route] = classifiers[route].with_concepts(label_sets[name], scorer)
    return replace(model, spec=replace(model.spec, label_sets=label_sets), classifiers=classifiers)


def _is_due(plan: Plan, name: str, before: LabelSet | None) -> bool:
    """Should the label set have unused concepts? They change its predictions in every language. So a set that
    had none gains them only with a new head, a new vocabulary, or a retired concept that is brought back."""
    label_set = plan.spec.label_sets[name]
    if not (label_set.vocabulary and plan.spec.config.model.lexical):
        return False
    if before is None or before.unused or name in plan.learning_heads:
        return True
    restored = before.former.keys() - label_set.former.keys() - label_set.columns.keys()
    return bool(restored) or before.vocabulary != label_set.vocabulary


def _unused(spec: ModelSpec, learnt: LabelSet, before: LabelSet | None) -> dict[str, int]:
    """Map each unused concept's id to its number among those that were unused `before`, or to -1.

    Concepts that are retired, or that the `labels` settings drop, stay out. Renamed ones come last.
    """
    vocabulary = learnt.vocabulary
    assert vocabulary
    rules = [language.rules for language in spec.languages.values()]
    dropped = {vocabulary.resolve(label) for each in rules for label in (*each.exclude, *each.rare)}
    dropped |= {vocabulary.resolve(old) for each in rules for old, new in each.rename.items() if old != new}
    old_columns = len(before.learnt) if before else 0
    old_numbers, unused = _numbers_by_id(before) if before else {}, {}

    def is_still_needed(label: str) -> bool:
        """Does this learnt label lose documents if its concept is no longer found as an unused one? A merged
        label has learnt only its other parts, and a label tree looks for names by itself."""
        column = learnt.columns[label]
        is_merged = column < old_columns and label in learnt.former.values()
        return is_merged or (not learnt.is_large and learnt.counts[column] < FEWEST_TO_LEARN)

    for concept in sorted(vocabulary.concepts, key=learnt.former.__contains__):
        label = learnt.former.get(concept, None if concept in dropped else concept)
        if label is None or (vocabulary.parents(concept) and not learnt.multi_label):
            continue
        if label not in learnt.columns or (concept in old_numbers and is_still_needed(label)):
            unused[concept] = old_numbers.get(concept, -1)
    return unused


def _numbers_by_id(label_set: LabelSet) -> dict[str, int]:
    """Number the unused concepts. One that was renamed is listed under its id too."""
    numbers = {label: number for number, label in enumerate(label_set.concepts)}
    renamed = {
        concept: numbers[label]
        for concept, label in label_set.former.items()
        if label in numbers and label not in label_set.learnt.columns
    }
    return renamed | numbers


def _with_edits(by_id: LabelSet) -> LabelSet:
    """Give the unused concepts today's names. One that another label has the name of is merged into that."""
    labels, hidden, columns = list(by_id.labels), dict(by_id.hidden), dict(by_id.learnt.columns)
    for column, concept in enumerate(by_id.concepts, len(by_id.learnt)):
        if (label := by_id.former.get(concept) or concept) in columns:
            hidden[column] = columns[label]
        else:
            labels[column], columns[label] = label, column
    return replace(by_id, labels=labels, hidden=hidden)


def _scorers(
    plan: Plan, model: TrainedModel, name: str, by_id: LabelSet, edited: LabelSet, old_numbers: Ints
) -> dict[Route, Scorer]:
    """Give each route its scorer of the concepts that `by_id` ends with. `edited` has them under today's
    names, and `old_numbers` (concepts,) are their numbers in the parent's scorers, or -1."""
    before = plan.parent.spec.label_sets.get(name) if plan.parent else None
    is_new = not before or before.vocabulary != by_id.vocabulary or (old_numbers < 0).any()
    is_same = (
        before
        and not is_new
        and len(before) == len(by_id)
        and old_numbers.tolist() == [*range(before.unused)]
    )
    are_few = by_id.unused <= MOST_PROTOTYPES and not model.fallback(name).proposers

    @cache
    def by_names(old: Scorer | None) -> ConceptNameScorer:
        if not isinstance(old, ConceptNameScorer):
            return ConceptNameScorer.of(by_id)
        return old if is_same else ConceptNameScorer.of(by_id).with_experience_of(old, old_numbers)

    @cache
    def taught_names(scorer: ConceptNameScorer) -> ConceptNameScorer:
        for route in plan.taught(name):
            train = _labelled(plan, route, edited, _COUNTED_DOCUMENTS)
            train = train._replace(targets=train.targets.of_columns(slice(scorer.first, None)))
            scorer = scorer.counted_in(train)
            scorer = scorer.corrected(train) if plan.actions[route] is Action.CORRECT else scorer
        return _fitted_on_dev(plan, name, edited, scorer)

    @cache
    def renumbered(old: PrototypeScorer) -> PrototypeScorer:
        columns = np.arange(len(by_id.learnt), len(by_id))
        return old if is_same else replace(old.select(old_numbers), columns=columns, label_count=len(by_id))

    def scorer_of(route: Route) -> Scorer:
        old = plan.parent.classifier(route).concepts if plan.parent and before else None
        is_taught = route in plan.taught()
        # A language that is trained for the first time has statistics, and maybe vectors, of its own.
        if is_new or plan.spec.seen(route).trained != plan.old.seen(route).trained:
            prototypes = _prototypes(model, route, by_id) if are_few else None
        else:
            prototypes = renumbered(old) if isinstance(old, PrototypeScorer) else None
        if prototypes is None:
            is_fresh = not isinstance(old, ConceptNameScorer)
            return taught_names(by_names(old)) if is_taught or is_fresh else by_names(old)
        if not is_taught:
            return prototypes
        documents, targets = _labelled(plan, route, edited, _CORRECTING_DOCUMENTS)
        means = read_mean_embeddings(model.spec.embedding(route.lang), documents, keep_empty=True)
        values, known = targets.dense()
        return prototypes.corrected(means, known & (values == 0))

    return {route: scorer_of(route) for route in model.classifiers if route.label_set == name}


def _labelled(plan: Plan, route: Route, label_set: LabelSet, most: int) -> Labelled:
    """Sample the route's new documents. Each part of a merged label has the targets of the whole."""
    documents = plan.train(route).fresh.evenly_sampled(most)
    targets = Targets.of_records(documents.records, route.label_set, label_set)
    return Labelled(documents, targets.of_columns(label_set.counts_for))


def _prototypes(model: TrainedModel, route: Route, label_set: LabelSet) -> PrototypeScorer | None:
    """Make prototypes from the statistics of the route's language, or else from those of the label set's
    anchor. There are none without frozen vectors that those statistics apply to."""
    spec, spreads = model.spec, model.statistics.embeddings
    borrows = route.lang == ALL_LANGUAGES or spec.aligned(route.lang, label_set.anchor)
    languages = (route.lang, label_set.anchor) if borrows else (route.lang,)
    lang = next((lang for lang in languages if lang in spreads and spec.has_frozen_vectors(lang)), None)
    if lang is None:
        return None
    descriptions, spread = label_set.named_documents(lang)[-label_set.unused :], spreads[lang][0]
    directions = described_directions(spec.embedding(lang), descriptions, spread.mean)
    columns = np.arange(len(label_set.learnt), len(label_set))
    return PrototypeScorer.of(columns, directions, len(label_set), spread, borrowed=lang != route.lang)


def _fitted_on_dev(
    plan: Plan, name: str, label_set: LabelSet, scorer: ConceptNameScorer
) -> ConceptNameScorer:
    """Weigh the features of a match on dev, which has unused concepts about as often as later documents."""
    parts = []
    for route in plan.taught(name):
        dev = plan.dev(route).evenly_sampled(_DEV_DOCUMENTS)
        matches = match_names(scorer.names, list(dev))
        targets = Targets.of_records(dev.records, name, label_set)
        if len(matches.labels):
            truth = targets.values[matches.documents, label_set.counts_for[scorer.first + matches.labels]][
                :, None
            ]
            signals = {feature: values[:, None] for feature, values in scorer.features(matches).items()}
            parts.append(DevScores(Scores.of_all_labels(signals), truth, truth.sum(axis=0), multi_label=True))
    if not parts:
        return scorer
    start = Combiner(scorer.weights, np.array([scorer.bias], np.float32))
    fitted = fit_combiner(start, DevScores.join(parts), _NEAR_THE_START)
    return replace(scorer, weights=fitted.weights, bias=fitted.bias.item())
