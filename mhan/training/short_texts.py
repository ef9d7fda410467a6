"""Teach each classifier of long documents how to treat short ones, from its documents' openings."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mhan.data.spool import Documents
from mhan.data.targets import values_at
from mhan.decision.calibration import Calibration, Member, Scores
from mhan.decision.fitting import DevScores
from mhan.decision.refitting import fit_near
from mhan.model import Classifier, Route
from mhan.network.sharing import ALL_LANGUAGES
from mhan.runtime.backend import Backend
from mhan.scorers.linear.design import Selection
from mhan.scorers.linear.fitting import Correction, Labelled, Recipe, fit_term, with_labels
from mhan.scorers.linear.short_texts import HEADLINE_SIZE, ShortTexts, gaining_member, openings
from mhan.scorers.linear.term import LexicalTerm
from mhan.training.corrections import correction
from mhan.training.job import Job

# A text is short below a limit, which is this share of the training documents' median size, with a cap.
_SHORT_SHARE, _LARGEST_LIMIT = 0.25, 500
_OPENINGS_PER_DOCUMENT = 3
# The term learns from at most so many openings, and so many pairs of an opening and a label.
_MOST_OPENINGS, _MOST_PAIRS = 30_000, 1_000_000
# Dev gives two, so that the weights suit snippets as well as titles.
_MOST_DEV_DOCUMENTS, _DEV_OPENINGS = 500, 2
_RECIPE = Recipe(selection=Selection(features=50_000), cost=1.0)
# Where the weights for a headline start, before dev moves them.
_OPENINGS = "openings"
_USUAL_WEIGHTS = {
    Member.NETWORK: 0.2,
    Member.TRANSFORMER: 0.2,
    Member.PROBE: 0.4,
    Member.LEXICAL: 1.0,
    _OPENINGS: 2.0,
}
_USUAL_ALONE, _LABEL_SPREAD = 0.3, 0.2


def with_short_texts(
    job: Job, backend: Backend, fitted: Mapping[Route, Classifier]
) -> dict[Route, Classifier]:
    """A label tree has its own combiner, and the papers' presets, which have no lexical term, stay plain."""
    classifiers = dict(fitted)
    for route, classifier in fitted.items():
        if job.spec.config.model.lexical and not job.spec.label_sets[route.label_set].tree:
            classifiers[route] = replace(classifier, short=_short_texts(job, backend, route, classifier))
    return classifiers


def _short_texts(job: Job, backend: Backend, route: Route, classifier: Classifier) -> ShortTexts | None:
    base, name = job.base, route.label_set
    if base and job.keeps_classifier(route):
        old = base.classifier(route).short
        return old and _extended(job, route, old)
    # All training languages stand in for an untrained one.
    languages = [lang for lang, own in job.taught if own == name and route.lang in (lang, ALL_LANGUAGES)]
    splits = [job.corpus.languages[lang] for lang in languages]
    sizes = [record.size for data in splits for record in data.train.having(name).records]
    limit = min(int(_SHORT_SHARE * np.median(sizes or [0])), _LARGEST_LIMIT)
    if limit < 2 * HEADLINE_SIZE:
        return None
    term = _term(job, route, _RECIPE) if classifier.lexical else None
    dev = [_dev_scores(job, backend, own.dev.having(name), name, classifier, term) for own in splits]
    return _weighed(limit, classifier.calibration, DevScores.join(dev), term)


def _extended(job: Job, route: Route, old: ShortTexts) -> ShortTexts:
    """The weights stay, and the term learns as the classifier's own does."""
    label_set = job.spec.label_sets[route.label_set]
    if route not in job.taught and len(old.shift) == len(label_set):
        return old
    term, recipe = old.term and with_labels(old.term, len(label_set)), _RECIPE
    if term and route in job.taught:
        if job.update.corrects:
            train = job.corpus.languages[route.lang].train.having(route.label_set)
            step = correction(train, route.label_set, label_set.multi_label)
            recipe = replace(recipe, correction=Correction(step.margin, moves_bias=step.moves_bias))
        term = _term(job, route, recipe, term)
    return replace(old, term=term, shift=np.pad(old.shift, (0, len(label_set) - len(old.shift)), "median"))


def _term(job: Job, route: Route, recipe: Recipe, prior: LexicalTerm | None = None) -> LexicalTerm:
    label_set = job.spec.label_sets[route.label_set]
    most = min(_MOST_OPENINGS, _MOST_PAIRS // len(label_set))
    train = job.corpus.languages[route.lang].train.having(route.label_set).spread(most)
    labelled = _openings(job, train, route.label_set, min(most // len(train), _OPENINGS_PER_DOCUMENT))
    return fit_term(labelled, label_set.named_documents(route.lang), recipe, prior=prior)


def _openings(job: Job, documents: Documents, label_set: str, count: int) -> Labelled:
    pieces = [openings(own, count) for own in documents]
    rows = np.repeat(np.arange(len(pieces)), np.array([len(own) for own in pieces], int))
    return Labelled([piece for own in pieces for piece in own], job.targets(documents, label_set)[rows])


def _dev_scores(
    job: Job, backend: Backend, dev: Documents, name: str, classifier: Classifier, term: LexicalTerm | None
) -> DevScores:
    label_set = job.spec.label_sets[name]
    documents, targets = _openings(job, dev.spread(_MOST_DEV_DOCUMENTS), name, _DEV_OPENINGS)
    scored = backend.logits(dev.lang, documents, {name: classifier.lexical}, residuals=term is not None)
    members, rows = dict(scored.scores[name].members), np.flatnonzero(scored.readable)
    if term:
        members[_OPENINGS] = backend.margins(documents, term)
    scores, targets = Scores.of_all_labels(members).select(rows), targets[rows]
    truth = values_at(targets.values, scores.candidates)
    return DevScores(scores, truth, targets.support, label_set.multi_label, label_set.may_be_empty)


def _weighed(limit: int, usual: Calibration, dev: DevScores, term: LexicalTerm | None) -> ShortTexts:
    """Fit a calibration for headlines, and store it as a change to the scores that the `usual` one weighs."""
    scale = _USUAL_ALONE / max(usual.weights.values())
    start = {
        name: _USUAL_WEIGHTS[name] if term else scale * usual.weights[name] for name in dev.scores.members
    }
    own = fit_near(replace(usual, weights=start), dev, _LABEL_SPREAD if term else 0)
    unit = usual.weights[gaining_member(usual.weights)]
    factors = {name: own.weights[name] / weight for name, weight in usual.weights.items()}
    shift = (own.bias - usual.bias) / np.float32(unit)
    return ShortTexts(limit, factors, shift, term, own.weights.get(_OPENINGS, 0) / unit)
