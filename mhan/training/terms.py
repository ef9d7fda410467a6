"""Fit the lexical terms: one for each route of a flat label set, and one for all languages of a tree's."""

import json
import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import xxhash

from mhan.data.dates import parse_dates
from mhan.data.spool import Documents, Record
from mhan.errors import MhanError
from mhan.model import Route, Term
from mhan.scorers.linear.fitting import Labelled, Recipe, fit_term, with_labels
from mhan.scorers.linear.term import LexicalTerm
from mhan.storage.terms import assemble_term, term_arrays, term_entry
from mhan.system.arrays import Arrays
from mhan.training.corrections import correction, tempered
from mhan.training.job import Job
from mhan.training.parts import PartsOnDisk

Parts = MutableMapping[str, Arrays]

logger = logging.getLogger(__name__)


def fit_terms(job: Job, old: Mapping[Route, Term]) -> dict[Route, Term]:
    """An `old` term is the prior of the new one, and gains any new labels."""
    terms: dict[Route, Term] = {}
    for name, label_set in job.spec.label_sets.items():
        taught = [route for route in job.taught if route.label_set == name and job.spec.config.model.lexical]
        own = {route: term for route, term in old.items() if route.label_set == name}
        terms |= _fit_trees(job, name, taught, own) if label_set.tree else _fit_flat(job, name, taught, own)
    return terms


def _fit_flat(job: Job, name: str, taught: list[Route], old: Mapping[Route, Term]) -> dict[Route, Term]:
    label_set, style = job.spec.label_sets[name], job.spec.config.model.style
    terms: dict[Route, Term] = {}
    priors = {
        route: with_labels(own, len(label_set)) for route, own in old.items() if isinstance(own, LexicalTerm)
    }
    for route in taught:
        logger.info("Fitting the lexical term of %s for the label set %s", *route)
        data, prior = job.corpus.languages[route.lang], priors.get(route)
        splits = [own.having(name) for own in (data.train, data.dev)]
        train, dev = (Labelled(own, job.targets(own, name)) for own in splits)
        recipe = Recipe(try_style=style)
        if job.update.corrects and job.keeps_classifier(route):
            step = correction(splits[0], name, label_set.multi_label)
            step = tempered(step, job.spec.languages[route.lang].label_sets[name])
            recipe = Recipe(correction=step)
        fit = partial(fit_term, train, label_set.named_documents(route.lang), recipe, dev, prior)
        terms[route] = _unless_finished(_parts(job, name, splits, prior), fit)
        if terms[route].space.spec.style and not (prior and prior.space.spec.style):
            logger.info(
                "%s also goes by capitals and punctuation; `model.style: false` ignores them", route.lang
            )
    return {**priors, **terms}


def _fit_trees(job: Job, name: str, taught: list[Route], old: Mapping[Route, Term]) -> dict[Route, Term]:
    from mhan.scorers.tree.tree_fitting import fit_tree_term

    label_set, terms = job.spec.label_sets[name], dict(old)
    # A new language joins the tree that is there, unless that may not change.
    joined = old.get(Route(label_set.anchor, name)) if job.update.moves_classifiers else None
    sharing: defaultdict[Term | None, list[Route]] = defaultdict(list)
    for route in dict.fromkeys([*old, *taught]):
        sharing[old.get(route, joined)].append(route)
    for prior, routes in sharing.items():
        assert not isinstance(prior, LexicalTerm)
        languages = [route.lang for route in routes if route in taught]
        if prior and not languages and prior.ranker.tree.labels == len(label_set):
            continue
        logger.info("Fitting a label tree for the %s labels of %s", f"{len(label_set):,}", name)
        records = [own for lang in languages for own in job.corpus.languages[lang].train.having(name).records]
        documents = Documents(
            job.corpus.spool, label_set.anchor, _oldest_first(records, job.spec.config.training.seed)
        )
        parts, train = (
            _parts(job, name, [documents], prior),
            Labelled(documents, job.targets(documents, name)),
        )
        fit = partial(fit_tree_term, train, label_set, job.spec.config.training.seed, parts, prior)
        terms |= dict.fromkeys(routes, _unless_finished(parts, fit))
    return terms


def _oldest_first(records: list[Record], seed: int) -> list[Record]:
    """The ranker notes which labels are on the rise. Without dates, the files' order must not count."""
    shuffled = [records[index] for index in np.random.default_rng(seed).permutation(len(records))]
    with suppress(MhanError):
        moments = parse_dates([(record.date, record.place) for record in shuffled])
        return [shuffled[index] for index in np.argsort(moments, kind="stable")]
    return shuffled


def _parts(job: Job, name: str, splits: Sequence[Documents], prior: Term | None) -> Parts:
    """Whatever changes the term changes the folder."""
    if job.workspace.parts is None:
        return {}
    config, label_set = job.spec.config, job.spec.label_sets[name]
    digest = xxhash.xxh3_128(
        repr((label_set, config.model.style, config.training.seed, job.spec.versions)).encode()
    )
    for documents in splits:
        answers = documents.labels_in(name), [record.rejected for record in documents.records]
        digest.update(repr((documents.lang, documents.digest(), answers)).encode())
    for _, array in sorted(term_arrays(prior).items() if prior else ()):
        digest.update(array.tobytes())
    return PartsOnDisk(job.workspace.parts / digest.hexdigest())


def _unless_finished(parts: Parts, fit: Callable[[], Term]) -> Term:
    if arrays := parts.get("term"):
        logger.info("It was finished before the run stopped")
        return assemble_term(json.loads(arrays["entry"].tobytes()), arrays)
    term = fit()
    parts["term"] = term_arrays(term) | {
        "entry": np.frombuffer(json.dumps(term_entry(term)).encode(), np.uint8)
    }
    return term
