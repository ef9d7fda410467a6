"""Give each route its scorers, and let those that go by words learn the run's documents."""

import json
import logging
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np
import xxhash

from mhan.data.spool import Documents
from mhan.data.targets import Targets
from mhan.model import Classifier, Route
from mhan.model.weights import NetworkWeights
from mhan.network.sharing import ALL_LANGUAGES
from mhan.operations.correct import as_corrections, beside_new_scorer
from mhan.operations.named_sets import named_classifier
from mhan.operations.parts import PartsOnDisk
from mhan.operations.plan import Action, Plan
from mhan.scorers.base import Labelled, Scorer, State, Task, scorer_class
from mhan.scorers.linear.scorer import LinearScorer
from mhan.storage.checks import sizes_of
from mhan.training.job import Workspace

Classifiers = dict[Route, Classifier]

logger = logging.getLogger(__name__)


def teach_scorers(plan: Plan, network: NetworkWeights, workspace: Workspace) -> Classifiers:
    """The classifiers of all routes. A new one has the usual weights, and an old one its old combiner."""
    classifiers: Classifiers = {}
    for name in plan.spec.label_sets:
        heads = network.scorers(name) if name in plan.learning_heads else []
        classifiers |= _SetTeacher(plan, name, {head.kind: head for head in heads}, workspace).classifiers()
    return classifiers


def starts_anew(plan: Plan, route: Route, classifier: Classifier) -> bool:
    """Does a route that the network learns get a new combiner? A stacker needs too many documents."""
    is_new_set = route.label_set not in plan.old.label_sets
    return is_new_set or not (plan.old.seen(route).trained or classifier.combiner.stacker)


def task_of(plan: Plan, routes: list[Route]) -> Task:
    """The documents of these routes of one label set."""
    (lang, name), config = routes[0], plan.spec.config
    label_set = plan.spec.label_sets[name]

    def labelled(split: Callable[[Route], Documents]) -> Labelled:
        records = [record for route in routes for record in split(route).records]
        return Labelled(
            Documents(plan.corpus.spool, lang, records), Targets.of_records(records, name, label_set)
        )

    replayed = np.array([record.replayed for route in routes for record in plan.train(route).records], bool)
    train, dev = labelled(plan.train), labelled(plan.dev)
    return Task(label_set, lang, train, dev, replayed, seed=config.training.seed, style=config.model.style)


class _SetTeacher:
    """For one label set. `heads` are its newly trained ones, by their kind."""

    def __init__(self, plan: Plan, name: str, heads: dict[str, Scorer], workspace: Workspace) -> None:
        self._plan, self._name, self._heads, self._workspace = plan, name, heads, workspace
        self._label_set, self._taught = plan.spec.label_sets[name], plan.taught(name)
        self._fallback = Route(ALL_LANGUAGES, name)
        classifiers = plan.base.classifiers if plan.base else {}
        self._old = {
            route: classifier for route, classifier in classifiers.items() if route.label_set == name
        }

    def classifiers(self) -> Classifiers:
        classifiers = self._extended() if self._old else self._first()
        if self._name in self._plan.named_sets:
            classifiers[self._fallback] = named_classifier(self._label_set, tuple(self._heads.values()))
        return classifiers | {route: self._completed(route, classifiers[route]) for route in self._taught}

    def _first(self) -> Classifiers:
        """A large set has one label tree for all languages, which proposes its candidates."""
        scorers, proposers = tuple(self._heads.values()), tuple[str, ...]()
        if self._label_set.is_large:
            proposers = tuple(self._heads)
            if self._plan.spec.config.model.lexical:
                from mhan.scorers.tree.scorer import TreeScorer

                scorers += (self._fitted(TreeScorer.fit, self._taught),)
                proposers += (TreeScorer.kind,)
        fallback = Classifier.unfitted(self._label_set, scorers, proposers, trained=False)
        return dict.fromkeys([self._fallback, *self._taught], fallback)

    def _extended(self) -> Classifiers:
        """A scorer that learns is replaced for all routes that share it, if old routes may change."""
        starts = {route: self._start(route) for route in self._taught}
        learners: defaultdict[Scorer, list[Route]] = defaultdict(list)
        for route, classifier in starts.items():
            for scorer in classifier.scorers:
                learners[scorer] += [route] if scorer.learns_words else []
        learnt = {
            scorer: self._fitted(scorer.learn, routes, scorer)
            for scorer, routes in learners.items()
            if routes
        }
        before, after = self._plan.old.label_sets[self._name], self._label_set
        has_new_names = len(before) != len(after) or before.vocabulary != after.vocabulary

        @cache
        def kept(scorer: Scorer) -> Scorer:
            return self._heads.get(scorer.kind) or (scorer.with_labels(after) if has_new_names else scorer)

        def taught(scorer: Scorer) -> Scorer:
            return learnt.get(scorer) or kept(scorer)

        return {
            route: classifier.with_labels(
                after, taught if route in starts or self._plan.update.moves_heads else kept
            )
            for route, classifier in (self._old | starts).items()
        }

    def _start(self, route: Route) -> Classifier:
        """The classifier that a route goes on from. Labelled documents replace what adaptation guessed."""
        fallback = self._old[self._fallback]
        anchor = self._old.get(Route(self._label_set.anchor, self._name), fallback)
        is_corrected = self._plan.actions[route] is Action.CORRECT
        start = (
            self._old.get(route, fallback)
            if is_corrected or self._plan.old.seen(route).documents
            else fallback
        )
        kinds = {scorer.kind for scorer in start.scorers}
        shared = tuple(
            scorer for scorer in anchor.scorers if scorer.multilingual and scorer.kind not in kinds
        )
        if any(scorer.kind in anchor.proposers for scorer in shared):
            return replace(anchor, guarantee=None)
        return replace(start, scorers=start.scorers + shared, guarantee=None)

    def _completed(self, route: Route, classifier: Classifier) -> Classifier:
        """With a linear model, if nothing else learns the language's words."""
        plan, scorers = self._plan, classifier.scorers
        if plan.spec.config.model.lexical and not any(scorer.learns_words for scorer in scorers):
            scorers += (self._fitted(LinearScorer.fit, [route]),)
        if plan.actions[route] is Action.CORRECT:
            is_same = scorers == classifier.scorers
            return classifier if is_same else beside_new_scorer(classifier, scorers[-1], self._task([route]))
        if starts_anew(plan, route, classifier):
            return Classifier.unfitted(self._label_set, scorers, classifier.proposers, trained=True)
        return replace(classifier, scorers=scorers)

    def _task(self, routes: list[Route]) -> Task:
        task = task_of(self._plan, routes)
        is_corrected = all(self._plan.actions[route] is Action.CORRECT for route in routes)
        return as_corrections(self._plan, routes, task) if is_corrected else task

    def _fitted(
        self, fit: Callable[[Task], Scorer], routes: list[Route], prior: Scorer | None = None
    ) -> Scorer:
        """What an interrupted run had finished is not fitted again."""
        task = self._task(routes)
        if self._workspace.parts:
            task = replace(task, finished=PartsOnDisk(self._workspace.parts / self._digest(routes, prior)))
        logger.info(
            "Learning the words of %s for the label set %s", ", ".join(lang for lang, _ in routes), self._name
        )
        if arrays := task.finished.get("scorer"):
            logger.info("That was finished before the run stopped")
            entry = json.loads(arrays.pop("entry").tobytes())
            return scorer_class(entry["kind"]).from_state(
                State(entry, arrays), sizes_of(self._plan.spec, routes[0])
            )
        entry, arrays = (scorer := fit(task)).state()
        written = json.dumps(entry | {"kind": scorer.kind}).encode()
        task.finished["scorer"] = arrays | {"entry": np.frombuffer(written, np.uint8)}
        return scorer

    def _digest(self, routes: list[Route], prior: Scorer | None) -> str:
        """Whatever changes the scorer changes this."""
        plan, config = self._plan, self._plan.spec.config
        # A stored vocabulary's `repr` has its address in memory, which differs in each run.
        label_set, vocabulary = replace(self._label_set, vocabulary=None), self._label_set.vocabulary
        settings = label_set, config.model.style, config.training.seed, plan.spec.versions
        digest = xxhash.xxh3_128(repr(settings).encode())
        digest.update(vocabulary.to_json().encode() if vocabulary else b"")
        for documents in (split(route) for route in routes for split in (plan.train, plan.dev)):
            answers = documents.labels_in(self._name), [record.rejected for record in documents.records]
            digest.update(
                repr((documents.lang, documents.digest(), documents.weights_digest(), answers)).encode()
            )
        for _, array in sorted(prior.state().arrays.items() if prior else ()):
            digest.update(array.tobytes())
        return digest.hexdigest()
