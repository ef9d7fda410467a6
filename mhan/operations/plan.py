"""Decide what a run does to each route. Every refusal is made here, before any work."""

import logging
import math
from dataclasses import dataclass
from enum import Enum
from functools import cached_property

from mhan.config.choices import Update, source_of
from mhan.config.schema import FILE_KEYS
from mhan.corpus.gathering import Corpus
from mhan.corpus.splitting import dev_as_extension, split_corpus
from mhan.data.spool import Documents
from mhan.errors import MhanError
from mhan.model import ModelSpec, Route, TrainedModel
from mhan.operations.label_sets import planned_label_sets
from mhan.operations.languages import planned_spec
from mhan.operations.sizing import sized
from mhan.runtime.routes import Refusal, Router

# Up to this many new documents in a language are corrections. They would only overfit a network's head.
_MOST_CORRECTIONS = 1000
# An update is small if its documents are at most this share of those that the route has learnt.
_SMALL_UPDATE = 0.5

logger = logging.getLogger(__name__)


class Action(Enum):
    """What a run does to a route. A route without an action keeps its scores, unless it shares a scorer."""

    FIT = "The network learns it, but the head stays as it is unless the label set is new."
    UPDATE = "The network learns it, and so does the head that its label set already has."
    CORRECT = "Only the scorers of words learn it."
    TOP_UP = "Only the scorers of words learn it, from the dev documents on which the rest was chosen."
    ADAPT = "It is adapted to unlabelled text."


@dataclass(frozen=True)
class Plan:
    """The action for each route, and the `spec` of the model that will result.

    `parent` is the model being extended, or None for a first training. `corpus` has its dev and test splits.
    The languages in `followed` get a small update of a large label set, and hold out no dev documents. The
    base model has not seen any of the new documents, so its scores on them serve instead.
    """

    parent: TrainedModel | None
    corpus: Corpus
    update: Update
    spec: ModelSpec
    actions: dict[Route, Action]
    followed: frozenset[str] = frozenset()

    def routes(self, *actions: Action, label_set: str | None = None) -> list[Route]:
        return [
            route
            for route, action in self.actions.items()
            if action in actions and label_set in (None, route.label_set)
        ]

    def taught(self, label_set: str | None = None) -> list[Route]:
        """List the routes that have labelled documents to learn."""
        return self.routes(Action.FIT, Action.UPDATE, Action.CORRECT, Action.TOP_UP, label_set=label_set)

    def train(self, route: Route) -> Documents:
        return self.corpus.languages[route.lang].train.having(route.label_set)

    def dev(self, route: Route) -> Documents:
        return self.corpus.languages[route.lang].dev.having(route.label_set)

    @cached_property
    def base(self) -> TrainedModel | None:
        """The model that this run goes on from: the parent without its unused concepts, and with its labels
        renamed, merged and retired as they are in the documents."""
        return self.parent and self.parent.learnt.with_label_edits(self.corpus.base)

    @cached_property
    def old(self) -> ModelSpec:
        """The spec of the base model, or an empty spec if there is no base."""
        return self.base.spec if self.base else ModelSpec(self.spec.config)

    @cached_property
    def named_sets(self) -> list[str]:
        """The label sets that this run makes, or makes again, from their names alone."""
        old = self.old.label_sets
        return [
            name
            for name, label_set in self.spec.label_sets.items()
            if label_set.is_named_only and (name not in old or label_set.vocabulary != old[name].vocabulary)
        ]

    @cached_property
    def learning_heads(self) -> list[str]:
        """The label sets that get new heads."""
        updated = {route.label_set for route in self.routes(Action.UPDATE)}.union(self.named_sets)
        return [name for name in self.spec.label_sets if name in updated or name not in self.old.label_sets]


def make_plan(base: TrainedModel | None, corpus: Corpus, update: Update = Update.NEW) -> Plan:
    old = corpus.base
    _check_documents(corpus)
    with_concepts = {name for name, each in base.spec.label_sets.items() if each.unused} if base else set()
    corrected = {
        name for name in old.label_sets if _are_corrections(corpus, name, update, name in with_concepts)
    }

    def action(route: Route) -> Action:
        if route.label_set in corrected:
            return Action.CORRECT if _is_served(corpus, route) else Action.FIT
        return Action.UPDATE if route.label_set in old.label_sets and update.moves_heads else Action.FIT

    new = {route: action(route) for route in corpus.routes(fresh=True)}
    followed = frozenset(route.lang for route in new if _is_followed(corpus, route.lang, new))
    needing_dev = {route.lang for route in new if new[route] is not Action.CORRECT} - followed
    corpus = split_corpus(
        corpus,
        base.statistics if base else None,
        unsplit={route.lang for route in new} - needing_dev,
        replayed=_replayed_routes(corpus, new, update),
    )
    actions = {route: action(route) for route in corpus.routes()}
    label_sets = planned_label_sets(corpus, update, corrected)
    trained = {route for route in actions if actions[route] is not Action.CORRECT}
    spec = planned_spec(sized(corpus, label_sets), corpus, label_sets, trained)
    actions |= dict.fromkeys(_adapted_routes(spec, corpus), Action.ADAPT)
    if base:
        _check_something_changes(base.learnt.spec, spec, corpus, update)
    for lang, data in corpus.languages.items():
        counts = [f"{len(getattr(data, key)):,} {key}" for key in FILE_KEYS if getattr(data, key)]
        logger.info("%s: %s", lang, ", ".join(counts) or "no documents")
    return Plan(base, corpus, update, spec, actions, followed)


def plan_for_dev(plan: Plan, model: TrainedModel) -> Plan | None:
    """Plan a second run, in which the first run's `model` learns the dev documents of a split by date."""
    routes = [
        route
        for route in plan.routes(Action.FIT, Action.UPDATE)
        if plan.corpus.languages[route.lang].dev_is_newest
        and route.label_set in plan.learning_heads
        and plan.dev(route)
    ]
    spec = model.learnt.spec
    corpus = dev_as_extension(plan.corpus, spec, routes)
    if not (corpus.languages and spec.config.model.lexical):
        return None
    label_sets = planned_label_sets(corpus, Update.HEADS, corrected=spec.label_sets)
    spec = planned_spec(spec.config, corpus, label_sets, routes)
    return Plan(model, corpus, Update.HEADS, spec, dict.fromkeys(corpus.routes(fresh=True), Action.TOP_UP))


def _is_followed(corpus: Corpus, lang: str, new: dict[Route, Action]) -> bool:
    """Is every update of this language small, and at least one of a large label set? A config that asks for
    a dev or test split gets it."""
    old, data, config = corpus.base, corpus.languages[lang], corpus.config
    asked = config.split.model_fields_set | config.languages.get(lang, config).split.model_fields_set
    routes = [route for route in new if route.lang == lang and new[route] is not Action.CORRECT]
    are_small = all(
        new[route] is Action.UPDATE
        and old.seen(route).trained
        and len(data.train.fresh.having(route.label_set)) <= _SMALL_UPDATE * old.seen(route).documents
        for route in routes
    )
    has_tree = are_small and any(old.label_sets[name].is_large for _, name in routes)
    return has_tree and asked.isdisjoint({"dev", "test"})


def _check_documents(corpus: Corpus) -> None:
    config, has_new = corpus.config, bool(corpus.routes(fresh=True))
    if corpus.expects_answers and not has_new:
        raise MhanError(
            "there is nothing to learn: no new document has both text and a label; "
            "in a review queue, fill in the column mhan_correct"
        )
    for lang, data in corpus.languages.items():
        if data.settings.train and not data.train.fresh:
            raise MhanError(
                f'{", ".join(data.settings.train)}: no document in "{lang}" is left with both text and a '
                "label; check its `lang` column and the `labels` settings, or run `mhan check` on it"
            )
    if not (corpus.base.languages or has_new or (corpus.vocabularies and not corpus.was_given_documents)):
        raise MhanError(
            f"{', '.join(config.train) or 'config'}: nothing to train on; `train` must name files "
            "with documents that have text and a label, and that the `labels` settings keep"
        )


def _are_corrections(corpus: Corpus, name: str, update: Update, gives_concepts: bool) -> bool:
    """Do this label set's new documents count as corrections, which leave the network as it is?

    They must be few. Their labels must be known, or else they must all be examples of new labels. A flat
    set that `gives_concepts` knows the unused ones too. A large set learns them as it does new tags.
    """
    old, settings = corpus.base, corpus.config
    if update is not Update.HEADS or not settings.model.lexical:
        return False
    label_set = old.label_sets[name]
    knows_concepts = gives_concepts and not label_set.is_large
    is_known = label_set.has if knows_concepts else label_set.columns.__contains__
    for route in (route for route in corpus.routes(fresh=True) if route.label_set == name):
        labels = corpus.languages[route.lang].train.fresh.having(name).labels_in(name)
        has_new = [not all(map(is_known, given or ())) for given in labels]
        are_examples = all(has_new) and _is_served(corpus, route) and old.has_frozen_vectors(route.lang)
        before = old.languages[route.lang].documents if old.seen(route).trained else math.inf
        is_no_longer_low_resource = before < settings.training.scarce_below <= len(labels)
        if (
            len(labels) > _MOST_CORRECTIONS
            or (any(has_new) and not are_examples)
            or is_no_longer_low_resource
        ):
            return False
    return True


def _is_served(corpus: Corpus, route: Route) -> bool:
    """Can the base model already score this route, with the embeddings that the language will keep?"""
    old, asked = corpus.base, corpus.languages[route.lang].settings.embeddings
    keeps_vectors = route.lang in old.languages or source_of(asked.source).universal
    is_aligned = old.aligned(route.lang, old.label_sets[route.label_set].anchor)
    return old.seen(route).trained or (keeps_vectors and is_aligned)


def _replayed_routes(corpus: Corpus, new: dict[Route, Action], update: Update) -> set[Route]:
    """Choose the routes that learn old documents again, because new ones would make them forget."""
    updated = {route.label_set for route in new if new[route] is Action.UPDATE}
    return {
        route
        for route in corpus.routes()
        if update.moves_layers or route.label_set in updated or new.get(route) is Action.CORRECT
    }


def _adapted_routes(spec: ModelSpec, corpus: Corpus) -> list[Route]:
    adapted: list[Route] = []
    for lang, data in corpus.languages.items():
        if not data.unlabelled or lang not in spec.languages:
            continue
        if spec.languages[lang].trained or data.train:
            logger.warning('"%s" has training documents, so its unlabelled ones are not used', lang)
        elif isinstance(routes := Router(spec).routes(data.unlabelled[0], None), Refusal):
            raise MhanError(f"languages.{lang}.unlabelled: {routes.error}")
        else:
            adapted += routes
    return adapted


def _check_something_changes(old: ModelSpec, new: ModelSpec, corpus: Corpus, update: Update) -> None:
    has_documents = any(data.any_documents for data in corpus.languages.values())
    served = [{lang: spec.label_sets_of(lang) for lang in spec.languages} for spec in (old, new)]
    if has_documents or new.label_sets != old.label_sets or served[0] != served[1]:
        return
    fix = "" if update.moves_heads else "; to change the labels of a trained model, pass `--update heads`"
    raise MhanError(
        f"this would change nothing: it has no document, no new language and no change of labels{fix}"
    )
