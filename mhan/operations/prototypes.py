"""Give each label that an extension adds a prototype, from its examples or else from its description."""

import logging
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mhan.data.document import Document
from mhan.data.findings import some
from mhan.data.spool import Documents
from mhan.data.targets import Targets
from mhan.embeddings.embedding import Embedding, unit_rows
from mhan.kernels.ragged import Floats
from mhan.model import Classifier, Route, TrainedModel
from mhan.operations.plan import Action, Plan
from mhan.runtime.mean_embeddings import read_mean_embeddings
from mhan.scorers.prototypes import PrototypeScorer

# Fewer may be a slip of the pen.
_FEWEST_EXAMPLES = 3
_MOST_EXAMPLES = 200

logger = logging.getLogger(__name__)


class _Prototype(NamedTuple):
    """A `direction` (width,) among the mean embeddings of `lang`."""

    lang: str
    direction: Floats


def with_prototypes(plan: Plan, model: TrainedModel) -> TrainedModel:
    """A large set may gain hundreds of labels at once, so only examples that come alone give it a
    prototype."""
    classifiers = dict(model.classifiers)
    for name, old in plan.old.label_sets.items():
        is_large = bool(model.fallback(name).proposers) and not plan.routes(Action.CORRECT, label_set=name)
        new = {} if old.is_named_only or is_large else _new_prototypes(plan, name)
        for lang in dict.fromkeys([*model.spec.languages, *(route.lang for route in model.classifiers)]):
            if changed := _classifier(plan, model, Route(lang, name), new):
                classifiers[Route(lang, name)] = changed
    return replace(model, classifiers=classifiers)


def _new_prototypes(plan: Plan, name: str) -> dict[int, _Prototype]:
    label_set, found, failed = plan.spec.label_sets[name], {}, []
    assert plan.parent
    # An unused concept goes on being found as before, while it has few documents.
    were_given = plan.parent.spec.label_sets[name].concepts
    for column in range(len(plan.old.label_sets[name]), len(label_set)):
        if label_set.late_parents[column]:
            continue
        if prototype := _prototype(plan, name, column):
            found[column] = prototype
        elif not (label_set.counts[column] and plan.routes(Action.UPDATE, Action.TOP_UP, label_set=name)):
            failed.append(label_set.labels[column])
    if failed := [label for label in failed if label not in were_given]:
        logger.warning(
            "%s will hardly be predicted. A label by itself needs a description or three examples, and a "
            "model of this release on pretrained vectors; add examples of it and of the old labels",
            some(failed),
        )
    return found


def _prototype(plan: Plan, name: str, column: int) -> _Prototype | None:
    assert plan.base
    label_set, spec = plan.spec.label_sets[name], plan.spec
    centres = {
        lang: runs[0].mean
        for lang, runs in plan.base.statistics.embeddings.items()
        if spec.has_frozen_vectors(lang)
    }
    examples = [_examples(plan, route, column) for route in plan.taught(name) if route.lang in centres]
    if examples and len(most := max(examples, key=len)) >= _FEWEST_EXAMPLES:
        lang = most.lang
        directions = (
            read_mean_embeddings(spec.embedding(lang), most.evenly_sampled(_MOST_EXAMPLES)) - centres[lang]
        )
    elif not label_set.counts[column] and (lang := label_set.anchor) in centres:
        description = label_set.named_documents(lang)[column]
        directions = described_directions(spec.embedding(lang), [description], centres[lang])
    else:
        return None
    return _Prototype(lang, directions.mean(axis=0)) if directions.any() else None


def described_directions(embedding: Embedding, descriptions: list[Document], centre: Floats) -> Floats:
    """Give directions (descriptions, width) among mean embeddings whose mean is `centre` (width,)."""
    means = read_mean_embeddings(embedding, descriptions, keep_empty=True)
    # A description has fewer of the words that all documents have, so only their direction is removed.
    usual = unit_rows(centre[None])
    return means - means @ usual.T @ usual


def _classifier(
    plan: Plan, model: TrainedModel, route: Route, new: dict[int, _Prototype]
) -> Classifier | None:
    """The route's classifier with its prototypes brought up to date, or None if they are already."""
    assert plan.base
    classifier, lang, old_spreads = model.classifier(route), route.lang, plan.base.statistics.embeddings
    old = next((scorer for scorer in classifier.scorers if isinstance(scorer, PrototypeScorer)), None)
    # Statistics that this run stores are of the new label's documents, and so are no background for them.
    if route not in plan.taught() or lang in old_spreads:
        added = {
            column: found.direction for column, found in new.items() if model.spec.aligned(lang, found.lang)
        }
    else:
        added = {}
    scorer, spreads = old, model.statistics.embeddings
    if old and not model.spec.aligned(lang, classifier.label_set.anchor) and route in plan.taught():
        scorer = None
    elif old and lang in spreads and _has_new_background(plan, model, route):
        scorer, added = None, dict(zip(old.columns.tolist(), old.directions, strict=True)) | added
    if added:
        spread = (spreads.get(lang) or spreads[next(iter(new.values())).lang])[0]
        columns, directions = np.array(list(added)), np.array(list(added.values()))
        fitted = PrototypeScorer.of(
            columns, directions, len(classifier.label_set), spread, borrowed=lang not in spreads
        )
        scorer = scorer.joined(fitted) if scorer else fitted
    if scorer and route in plan.taught():
        scorer = _taught(plan, route, scorer)
    if scorer is old:
        return None
    others = tuple(other for other in classifier.scorers if other is not old)
    proposers = classifier.proposers and tuple(dict.fromkeys([*classifier.proposers, PrototypeScorer.kind]))
    return replace(classifier, scorers=(*others, scorer) if scorer else others, proposers=proposers)


def _has_new_background(plan: Plan, model: TrainedModel, route: Route) -> bool:
    """Has this run first shown what is usual in the route's language? An adaptation that gave up has not."""
    assert plan.base
    if plan.actions.get(route) is Action.ADAPT:
        return model.spec.seen(route).setting != plan.old.seen(route).setting
    return route.lang not in plan.base.statistics.embeddings


def _taught(plan: Plan, route: Route, scorer: PrototypeScorer) -> PrototypeScorer | None:
    """Without the labels that the network has learnt beside others, and overruled where documents lack
    one."""
    documents, label_set = plan.train(route), plan.spec.label_sets[route.label_set]
    if plan.actions[route] is not Action.CORRECT:
        counts = np.array([len(_examples(plan, route, column)) for column in scorer.columns.tolist()])
        is_learnt = (counts >= _FEWEST_EXAMPLES) & (counts < len(documents))
        return None if is_learnt.all() else scorer.select(~is_learnt) if is_learnt.any() else scorer
    # An old document may lack a label only because the label is newer.
    documents = documents.fresh
    values, known = Targets.of_records(documents.records, route.label_set, label_set).dense(
        label_set.counts_for
    )
    means = read_mean_embeddings(plan.spec.embedding(route.lang), documents, keep_empty=True)
    return scorer.corrected(means, known & (values == 0))


def _examples(plan: Plan, route: Route, column: int) -> Documents:
    label, documents = plan.spec.label_sets[route.label_set].labels[column], plan.train(route)
    return replace(
        documents,
        records=[record for record in documents.records if label in record.label_sets[route.label_set]],
    )
