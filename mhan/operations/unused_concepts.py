"""Make labels of a vocabulary's unused concepts, those that no training document has.

Training never sees them, and so costs no more for them. They are appended to a label set when a run ends,
and taken off again before the next. A few beside a flat set get prototypes, and any others go by their names.
"""

from dataclasses import replace
from functools import cache
from itertools import chain

import numpy as np

from mhan.data.label_set import LabelSet
from mhan.data.targets import Targets
from mhan.decision.combiner import Combiner, padded_with_median
from mhan.decision.fitting import DevScores, Prior, fit_combiner
from mhan.decision.scores import Scores
from mhan.kernels.ragged import Ints
from mhan.model import Classifier, Route, TrainedModel
from mhan.operations.plan import Plan
from mhan.operations.prototypes import described_directions
from mhan.runtime.mean_embeddings import read_mean_embeddings
from mhan.scorers.base import Scorer
from mhan.scorers.concept_names import ConceptNameScorer
from mhan.scorers.prototypes import MOST_PROTOTYPES, PrototypeScorer
from mhan.scorers.tree.names.matching import match_names

# The most documents of a language that correct prototypes, that names are counted in, and that weigh them.
_CORRECTING_DOCUMENTS, _COUNTED_DOCUMENTS, _DEV_DOCUMENTS = 2000, 30_000, 3000
_NEAR_THE_START = Prior(0.2, 0.4, 1.0)


def with_unused_concepts(plan: Plan, model: TrainedModel) -> TrainedModel:
    label_sets, classifiers = dict(model.spec.label_sets), dict(model.classifiers)
    for name, learnt in model.spec.label_sets.items():
        if unused := _unused(plan, name):
            labels, counts = learnt.labels + unused, learnt.counts + [0] * len(unused)
            label_sets[name] = replace(learnt, labels=labels, counts=counts, unused=len(unused))
            classifiers |= _classifiers(plan, model, name, label_sets[name])
    return replace(model, spec=replace(model.spec, label_sets=label_sets), classifiers=classifiers)


def _unused(plan: Plan, name: str) -> list[str]:
    """List the concepts under today's names. Those that the `labels` settings drop stay out."""
    label_set, spec = plan.spec.label_sets[name], plan.spec
    old = plan.parent and plan.parent.spec.label_sets.get(name)
    # A model that lacks them gains them only when this set learns, since they change its predictions.
    is_due = not old or old.unused or old.vocabulary != label_set.vocabulary
    is_due = is_due or (plan.update.moves_heads and bool(plan.taught(name)))
    if not (label_set.vocabulary and spec.config.model.lexical and is_due):
        return []
    vocabulary, rules = label_set.vocabulary, [language.rules for language in spec.languages.values()]
    dropped = {
        vocabulary.resolve(label) for each in rules for label in (*each.exclude, *each.rare, *each.rename)
    }
    concepts = (
        label_set.former.get(concept, concept)
        for concept in vocabulary.concepts
        if (concept in label_set.former or concept not in dropped)
        and (label_set.multi_label or not vocabulary.parents(concept))
    )
    return [label for label in dict.fromkeys(concepts) if label and label not in label_set.columns]


def _classifiers(plan: Plan, model: TrainedModel, name: str, label_set: LabelSet) -> dict[Route, Classifier]:
    before = plan.parent.spec.label_sets.get(name) if plan.parent else None
    is_same = before and (before.labels, before.vocabulary) == (label_set.labels, label_set.vocabulary)
    places = _old_places(label_set, before)
    has_new = (places < 0).any()
    has_prototypes = (
        label_set.unused <= MOST_PROTOTYPES
        and not model.fallback(name).proposers
        and label_set.anchor in model.statistics.embeddings
        and model.spec.has_frozen_vectors(label_set.anchor)
    )

    @cache
    def carried(old: Scorer | None) -> Scorer:
        if old and is_same:
            return old
        if isinstance(old, PrototypeScorer) and not has_new:
            columns = np.arange(len(label_set.learnt), len(label_set))
            return replace(old.select(places), columns=columns, label_count=len(label_set))
        new = ConceptNameScorer.of(label_set)
        return new.with_experience_of(old, places) if isinstance(old, ConceptNameScorer) else new

    @cache
    def taught_names(scorer: ConceptNameScorer) -> ConceptNameScorer:
        documents = (
            plan.train(route).fresh.evenly_sampled(_COUNTED_DOCUMENTS) for route in plan.taught(name)
        )
        return _fitted_on_dev(plan, name, label_set, scorer.passed_over(chain.from_iterable(documents)))

    classifiers = {}
    for route, classifier in model.classifiers.items():
        if route.label_set != name:
            continue
        old = plan.parent.classifier(route).concepts if plan.parent and before else None
        scorer = _prototypes(model, route, label_set) if has_prototypes and has_new else carried(old)
        if isinstance(scorer, ConceptNameScorer) and (route in plan.taught() or not old):
            scorer = taught_names(scorer)
        elif isinstance(scorer, PrototypeScorer) and route in plan.taught():
            documents = plan.train(route).fresh.evenly_sampled(_CORRECTING_DOCUMENTS)
            means = read_mean_embeddings(model.spec.embedding(route.lang), documents)
            scorer = scorer.corrected(means, np.ones((len(means), len(label_set)), bool))
        thresholds = padded_with_median(classifier.thresholds, len(label_set))
        classifiers[route] = replace(classifier, label_set=label_set, thresholds=thresholds, concepts=scorer)
    return classifiers


def _old_places(label_set: LabelSet, before: LabelSet | None) -> Ints:
    """Give each unused concept's number among those that were unused `before`, or -1 if it is new."""
    numbers = {label: number for number, label in enumerate(before.concepts if before else ())}
    return np.array([numbers.get(label, -1) for label in label_set.concepts])


def _prototypes(model: TrainedModel, route: Route, label_set: LabelSet) -> PrototypeScorer:
    spreads, columns = model.statistics.embeddings, np.arange(len(label_set.learnt), len(label_set))
    has_statistics = route.lang in spreads and model.spec.has_frozen_vectors(route.lang)
    lang = route.lang if has_statistics else label_set.anchor
    descriptions, spread = label_set.named_documents(lang)[-label_set.unused :], spreads[lang][0]
    directions = described_directions(model.spec.embedding(lang), descriptions, spread.mean)
    return PrototypeScorer.of(columns, directions, len(label_set), spread, borrowed=not has_statistics)


def _fitted_on_dev(
    plan: Plan, name: str, label_set: LabelSet, scorer: ConceptNameScorer
) -> ConceptNameScorer:
    """Dev has labels that training lacks about as often as later documents will."""
    parts = []
    for route in plan.taught(name):
        dev = plan.dev(route).evenly_sampled(_DEV_DOCUMENTS)
        matches, targets = (
            match_names(scorer.names, list(dev)),
            Targets.of_records(dev.records, name, label_set),
        )
        if len(matches.labels):
            truth = targets.values[matches.documents, scorer.first + matches.labels][:, None]
            signals = {feature: values[:, None] for feature, values in scorer.features(matches).items()}
            parts.append(DevScores(Scores.of_all_labels(signals), truth, truth.sum(axis=0), multi_label=True))
    if not parts:
        return scorer
    start = Combiner(scorer.weights, np.array([scorer.bias], np.float32))
    fitted = fit_combiner(start, DevScores.join(parts), _NEAR_THE_START)
    return replace(scorer, weights=fitted.weights, bias=fitted.bias.item())
