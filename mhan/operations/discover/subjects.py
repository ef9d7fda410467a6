"""Of the groups of documents whose words are new, keep those that the model has no label for."""

import logging
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from mhan.data.batching import batches
from mhan.data.copies import copy_groups, sketch, stacked
from mhan.data.document import Document
from mhan.data.findings import counted
from mhan.decision.scores import PADDING
from mhan.decision.statistics import TermStatistics
from mhan.errors import MhanError
from mhan.kernels.ragged import Floats
from mhan.model import Route
from mhan.operations.discover.boilerplate import plain_openings
from mhan.operations.discover.bursts import RISE, SEED_RISE, Group, find_groups
from mhan.operations.discover.naming import telling_phrases
from mhan.runtime.predictor import Predictor
from mhan.runtime.routes import Refusal
from mhan.runtime.terms import term_statistics
from mhan.storage.identity import model_id
from mhan.system.progress import tracked

# Among n documents, a subject has at least this many times the root of n, and never under that many.
_SIZE_FACTOR, _FEWEST_DOCUMENTS = 0.8, 5
# The model reads so many documents of a group, and so many to find those that it is sure of.
_MOST_SCORED, _MOST_FOR_REFERENCE = 100, 4000
# A softmax must choose, so a single label covers a group only at a mean probability as high as the model's
# accuracy, taken within this range. In a multi-label set, that probability is enough.
_SURE_OF_ONE, _SURE_OF_SEVERAL = (0.7, 0.975), 0.4
# A tag is too broad to cover a group if under this share of its training documents can have had its terms.
_LEAST_TERM_SHARE = 0.15
_NEAREST_LABELS, _LEAST_NEAR = 3, 0.1
_FEWEST_FOR_STATISTICS = 20

logger = logging.getLogger(__name__)


class Subject(NamedTuple):
    """`documents` come the most typical first, and `positions` count from 1 in the input.

    `nearest_labels` has the mean probability of the labels that the model gives them now.
    """

    route: Route
    words: list[str]
    documents: list[Document]
    positions: list[int]
    nearest_labels: dict[str, float]

    @property
    def name(self) -> str:
        return self.words[0]

    def to_dict(self) -> dict[str, Any]:
        pairs = zip(self.documents, self.positions, strict=True)
        return {
            "name": self.name,
            "words": self.words,
            "documents": [document.id or str(position) for document, position in pairs],
            **self.route._asdict(),
            "nearest_labels": self.nearest_labels,
        }


class Discovery(NamedTuple):
    """The `subjects` that a `model` found in so many `documents`, the largest first."""

    subjects: list[Subject]
    documents: int
    model: str

    def to_dict(self) -> dict[str, Any]:
        return self._asdict() | {"subjects": [subject.to_dict() for subject in self.subjects]}


def discover(
    predictor: Predictor,
    documents: Iterable[Document],
    label_set: str | None = None,
    min_documents: int | None = None,
) -> Discovery:
    """Each language is searched by itself, under `label_set` or else under its set with the most labels."""
    if min_documents is not None and not (isinstance(min_documents, Integral) and min_documents > 1):
        raise MhanError(f"min_documents is {min_documents!r}; give 2 or more")
    predictor.router.check_label_set(label_set)
    label_sets, left_out = predictor.model.spec.label_sets, Counter[str]()
    routed: defaultdict[Route, dict[int, Document]] = defaultdict(dict)
    for position, document in enumerate(tracked(documents, "Reading documents"), 1):
        if isinstance(routes := predictor.router.routes(document, label_set), Refusal):
            left_out[routes.error] += 1
        else:
            route = max(routes, key=lambda route: len(label_sets[route.label_set]))
            routed[route][position] = replace(document, lang=route.lang)
    notes = [f"{counted(count)} left out: {why}" for why, count in left_out.items()]
    if not routed:
        raise MhanError("no document is left to search" + "".join(f"; {note}" for note in notes))
    for note in notes:
        logger.warning("%s", note)
    subjects = [
        subject for route in routed for subject in _subjects(predictor, route, routed[route], min_documents)
    ]
    subjects.sort(key=lambda subject: -len(subject.documents))
    return Discovery(subjects, sum(map(len, routed.values())), model_id(predictor.model))


def _subjects(
    predictor: Predictor, route: Route, by_position: dict[int, Document], min_documents: int | None
) -> Iterator[Subject]:
    positions, documents = list(by_position), list(by_position.values())
    fewest = min_documents or max(round(_SIZE_FACTOR * math.sqrt(len(documents))), _FEWEST_DOCUMENTS)
    if len(documents) < fewest:
        return
    reference, seed_rise = predictor.model.statistics.terms.get(route.lang), SEED_RISE
    if reference is None or reference.documents < _FEWEST_FOR_STATISTICS or not _is_taught(predictor, route):
        logger.warning(
            "%s: the model does not know how common its words usually are, so it may miss subjects; "
            "`mhan train` on the language counts them",
            route.lang,
        )
        # Some of a subject's documents are among the sure ones, so its terms rise less.
        reference, seed_rise = _terms_of_sure_documents(predictor, route, documents), RISE
    openings, label_set = plain_openings(documents), predictor.model.spec.label_sets[route.label_set]
    for group in find_groups(openings, reference, fewest, seed_rise):
        rows = group.rows.tolist()
        members = [documents[row] for row in rows]
        if len(set(copy_groups(stacked(map(sketch, members))).tolist())) < fewest / 2:
            continue
        mean, _ = _probabilities(predictor, route, _evenly(members, _MOST_SCORED))
        if _is_covered(predictor, route, group, mean):
            continue
        if words := telling_phrases([openings[row] for row in rows], route.lang, group.terms, group.weights):
            columns = [
                column for column in np.argsort(-mean)[:_NEAREST_LABELS] if mean[column] >= _LEAST_NEAR
            ]
            nearest = {label_set.labels[column]: round(float(mean[column]), 3) for column in columns}
            yield Subject(route, words, members, [positions[row] for row in rows], nearest)


def _is_taught(predictor: Predictor, route: Route) -> bool:
    return predictor.model.spec.seen(route).documents > 0


def _is_covered(predictor: Predictor, route: Route, group: Group, mean: Floats) -> bool:
    spec = predictor.model.spec
    label_set = spec.label_sets[route.label_set]
    if not label_set.multi_label:
        results = predictor.model.metrics["results"]
        scores = (each["accuracy"] for each in results if (each["lang"], each["label_set"]) == route)
        return bool(mean.max() >= np.clip(min(scores, default=0), *_SURE_OF_ONE))
    label_rates = np.array(label_set.counts) / max(spec.documents_of(route.label_set), 1)
    return bool(((mean >= _SURE_OF_SEVERAL) & (_LEAST_TERM_SHARE * label_rates <= group.usual_rate)).any())


def _terms_of_sure_documents(predictor: Predictor, route: Route, documents: list[Document]) -> TermStatistics:
    """Where the model has no statistics, the half of the documents that it is surest of stand in."""
    sample = _evenly(documents, _MOST_FOR_REFERENCE)
    _, best = _probabilities(predictor, route, sample)
    sure = [sample[row] for row in np.argsort(best, kind="stable")[len(sample) // 2 :]]
    return term_statistics(sure, len(sure))


def _probabilities(predictor: Predictor, route: Route, documents: list[Document]) -> tuple[Floats, Floats]:
    """Each label's mean probability (labels,), and each document's highest (documents,)."""
    totals, best = np.zeros(len(predictor.model.spec.label_sets[route.label_set])), []
    for batch in batches(documents):
        best.append(np.zeros(len(batch)))
        for _, positions, (candidates, probabilities, *_) in predictor.score(batch, route.label_set)[0]:
            np.add.at(totals, candidates[candidates != PADDING], probabilities[candidates != PADDING])
            best[-1][positions] = probabilities.max(axis=1)
    return totals / len(documents), np.concatenate(best)


def _evenly(documents: list[Document], most: int) -> list[Document]:
    return documents[:: math.ceil(len(documents) / most)]
