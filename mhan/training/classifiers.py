"""Fit each route's classifier over the trained network: its lexical term, then its calibration on dev."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mhan.data.targets import values_at
from mhan.decision.calibration import Calibration, Member, combined
from mhan.decision.combiner import Combiner
from mhan.decision.fitting import USUAL_WEIGHTS, DevScores, fit_calibrations, fit_combiner
from mhan.model import Classifier, LogitProfile, Route, Term
from mhan.network.sharing import ALL_LANGUAGES
from mhan.runtime.backend import Backend
from mhan.scorers.linear.fitting import SILENT_MARGIN
from mhan.system.progress import tracked
from mhan.training.adaptation import profile
from mhan.training.corrections import correction
from mhan.training.job import Job
from mhan.training.named_only import named_classifier
from mhan.training.short_texts import with_short_texts
from mhan.training.terms import fit_terms
from mhan.weights import NetworkWeights

# Calibration needs no more dev documents of a language than this, and that of untrained languages of all.
_CALIBRATION_DOCUMENTS = 5000
# In an extension, the old calibration counts as much as this many new dev documents.
_OLD_FIT_DOCUMENTS = 100
# The dev documents needed to fit a first combiner, and to replace an old one.
_FIRST_COMBINER_DOCUMENTS, _NEW_COMBINER_DOCUMENTS = 50, 2000


def fit_classifiers(job: Job, network: NetworkWeights) -> dict[Route, Classifier]:
    """An old classifier is the starting point of the new one."""
    old, backend = _inherited(job), Backend(job.spec, network)
    terms = fit_terms(job, {route: own.lexical for route, own in old.items() if own.lexical})
    dev = {
        route: _dev_scores(job, backend, route, terms.get(route))
        for route in tracked(job.taught, "Calibrating")
    }
    combiners = _fit_combiners(job, dev, terms, old)
    dev |= {
        route: replace(dev[route], scores=combined(dev[route].scores, own))
        for route, own in combiners.items()
    }
    for name in dict.fromkeys(route.label_set for route in job.taught):
        if (job.update.moves_classifiers and not job.update.corrects) or Route(
            ALL_LANGUAGES, name
        ) not in old:
            # Other languages have no residuals and no lexical term, so dev is scored without them too.
            routes = [route for route in job.taught if route.label_set == name]
            parts = [_dev_scores(job, backend, route, None, one_of=len(routes)) for route in routes]
            dev[Route(ALL_LANGUAGES, name)] = replace(DevScores.join(parts), stand_in=True)

    classifiers = {route: replace(own, lexical=terms.get(route)) for route, own in old.items()}
    for (route, own), fitted in zip(dev.items(), fit_calibrations(list(dev.values())), strict=True):
        before = old.get(route)
        if before and route in terms and not before.lexical:
            before = replace(before, calibration=_beside_a_new_term(job, route, before.calibration))
        calibration = _blended(before.calibration, fitted, own) if before else fitted
        logits = (
            _profile(own, before if _has_same_labels(job, route.label_set) else None, calibration)
            if route.lang == ALL_LANGUAGES and not job.spec.label_sets[route.label_set].tree
            else LogitProfile()
        )
        classifiers[route] = Classifier(
            replace(calibration, combiner=combiners.get(route)), terms.get(route), logits
        )
    for name in job.newly_named:
        classifiers[Route(ALL_LANGUAGES, name)] = named_classifier(name, job.spec.label_sets[name], network)
    return with_short_texts(job, backend, classifiers)


def _inherited(job: Job) -> dict[Route, Classifier]:
    """The old model's classifiers that still apply, with their calibration widened to any new labels."""
    if job.base is None:
        return {}
    classifiers = {}
    for route in filter(job.keeps_classifier, dict.fromkeys([*job.base.classifiers, *job.taught])):
        own = job.base.classifier(route)
        old = own.calibration
        new_labels = 0, len(job.spec.label_sets[route.label_set]) - len(old.bias)
        bias, thresholds = (np.pad(each, new_labels, "median") for each in (old.bias, old.thresholds))
        classifiers[route] = replace(
            own,
            calibration=replace(old, bias=bias, thresholds=thresholds),
            profile=own.profile.widened(len(bias)),
        )
    return classifiers


def _dev_scores(job: Job, backend: Backend, route: Route, term: Term | None, *, one_of: int = 0) -> DevScores:
    """As `one_of` so many that stand in for an untrained language, it goes without residuals."""
    (lang, name), label_set = route, job.spec.label_sets[route.label_set]
    documents = (
        job.corpus.languages[lang].dev.having(name).spread(max(_CALIBRATION_DOCUMENTS // (one_of or 1), 1))
    )
    scores, readable, *_ = backend.logits(lang, list(documents), {name: term}, residuals=not one_of)
    own, targets = (
        scores[name].select(readable),
        job.targets(documents, name, soft=not label_set.tree)[np.flatnonzero(readable)],
    )
    truth = values_at(targets.values, own.candidates)
    return DevScores(own, truth, targets.support, label_set.multi_label, label_set.may_be_empty)


def _fit_combiners(
    job: Job, dev: Mapping[Route, DevScores], terms: Mapping[Route, Term], old: Mapping[Route, Classifier]
) -> dict[Route, Combiner | None]:
    """For each route under a label tree. Those that share a tree share a combiner."""
    sharing: defaultdict[Term, list[Route]] = defaultdict(list)
    for route, term in terms.items():
        if job.spec.label_sets[route.label_set].tree:
            sharing[term].append(route)
    combiners: dict[Route, Combiner | None] = {}
    for routes in sharing.values():
        combiner = next((old[route].calibration.combiner for route in routes if route in old), None)
        parts = [dev[route] for route in routes if route in dev]
        if sum(len(own.truth) for own in parts) >= (
            _NEW_COMBINER_DOCUMENTS if combiner else _FIRST_COMBINER_DOCUMENTS
        ):
            combiner = fit_combiner(parts, job.spec.config.training.seed)
        combiners |= {route: combiner for route in routes if route in dev}
    return combiners


def _has_same_labels(job: Job, name: str) -> bool:
    old = job.base.spec.label_sets.get(name, ()) if job.base else ()
    return len(old) == len(job.spec.label_sets[name])


def _profile(dev: DevScores, before: Classifier | None, calibration: Calibration) -> LogitProfile:
    if before and before.profile.labels and len(dev.truth) < _OLD_FIT_DOCUMENTS:
        return before.profile
    return profile(dev, calibration)


def _beside_a_new_term(job: Job, route: Route, old: Calibration) -> Calibration:
    """While the term is silent it changes no decision. The more it has learnt, the less the others count."""
    documents = job.corpus.languages[route.lang].train.having(route.label_set)
    multi_label = job.spec.label_sets[route.label_set].multi_label
    # Several labels are decided by thresholds, which hold only for the old scale.
    learnt = 0 if multi_label else correction(documents, route.label_set, multi_label).margin
    usual = sum(map(USUAL_WEIGHTS.__getitem__, old.weights)) / sum(old.weights.values())
    factor, weight = 1 + learnt * (min(usual, 1) - 1), USUAL_WEIGHTS[Member.LEXICAL]
    weights = {member: factor * own for member, own in old.weights.items()}
    bias = np.float32(factor) * old.bias - np.float32(weight * SILENT_MARGIN)
    return replace(old, weights={**weights, Member.LEXICAL: weight}, bias=bias)


def _blended(old: Calibration, new: Calibration, dev: DevScores) -> Calibration:
    share = len(dev.truth) / (len(dev.truth) + _OLD_FIT_DOCUMENTS)
    weights = {
        name: share * own + (1 - share) * old.weights.get(name, own) for name, own in new.weights.items()
    }
    # Dev says nothing of the labels that it lacks.
    thresholds = old.thresholds + np.float32(share) * (dev.support > 0) * (new.thresholds - old.thresholds)
    return Calibration(weights, old.bias + share * (new.bias - old.bias), thresholds)
