"""Choose the unlabelled documents that would teach the model most: uncertain ones that are unlike each
other."""

import heapq
import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from mhan.data.batching import batches
from mhan.data.copies import fingerprint
from mhan.data.document import Document
from mhan.decision.scores import PADDING
from mhan.embeddings.embedding import unit_rows
from mhan.kernels.ragged import Floats
from mhan.model import Route
from mhan.runtime.predictor import Group, Predictor

# The queue is chosen from a pool of the most uncertain documents, which is this many times its length.
_POOL_FACTOR = 5


class Opinion(NamedTuple):
    """What the model thinks of a document under one label set. Labels are columns of that set."""

    suggested: list[int]
    runner_up: int | None
    probability: float
    current: tuple[str, ...] | None = None


@dataclass
class Case:
    """A document for a person to look at. Its `urgency`, from 0 to 1, is that of its worst label set."""

    document: Document
    urgency: float = 0
    opinions: dict[Route, Opinion] = field(default_factory=dict)
    mean: Floats = field(default_factory=lambda: np.zeros(0))

    @property
    def lang(self) -> str:
        return next(iter(self.opinions)).lang


def opinions(group: Group) -> Iterator[Opinion]:
    for candidates, chances, decided in zip(*group.decision[:3], strict=True):
        chosen = np.flatnonzero(decided)
        others = np.where(decided | (candidates == PADDING), -1, chances)
        yield Opinion(
            candidates[chosen[np.argsort(-chances[chosen], kind="stable")]].tolist(),
            int(candidates[others.argmax()]) if others.max() >= 0 else None,
            float(chances.max()),
        )


def doubtful(
    predictor: Predictor, documents: Iterable[Document], budget: int, label_set: str | None
) -> list[Case]:
    """Choose `budget` documents to label. They are streamed, and only the pool of candidates is kept."""
    pool: dict[int, Case] = {}
    for batch in batches(documents):
        cases = _cases(predictor, batch, label_set)
        pool = {fingerprint(case.document): case for case in reversed(cases)} | pool
        pool = dict(heapq.nlargest(_POOL_FACTOR * budget, pool.items(), key=lambda pair: pair[1].urgency))
    return _varied(list(pool.values()), budget)


def drawn_at_random(
    predictor: Predictor, documents: Iterable[Document], budget: int, label_set: str | None
) -> list[Case]:
    """In random order, so that however many of them get an answer, those are a random sample too."""
    generator = random.Random()
    drawn = heapq.nlargest(budget, documents, key=lambda _: generator.random())
    return [case for batch in batches(drawn) for case in _cases(predictor, batch, label_set)]


def _cases(predictor: Predictor, batch: list[Document], label_set: str | None) -> list[Case]:
    cases: dict[int, Case] = {}
    for read in predictor.read(batch, label_set, traits=True)[0]:
        classifier = predictor.model.classifier(read.route)
        group = Group(read.route, read.positions, classifier.decide(read.scores))
        doubts = _doubt(group.decision.probabilities, classifier.label_set.multi_label)
        if guarantee := classifier.guarantee:
            # Junk is doubtful too, but there is nothing to learn from it.
            doubts *= guarantee.familiarity.has_usual_words(read.traits)
        for position, doubt, mean, opinion in zip(
            read.positions, doubts.tolist(), read.traits.means, opinions(group), strict=True
        ):
            case = cases.setdefault(position, Case(batch[position], mean=mean.copy()))
            case.urgency, case.opinions[read.route] = max(case.urgency, doubt), opinion
    return [cases[position] for position in sorted(cases)]


def _doubt(probabilities: Floats, multi_label: bool) -> Floats:
    """Measure each document's uncertainty from 0 to 1, by how close its best two labels are. In a multi-label
    set, it is the share of the labels that is expected to be wrong."""
    if multi_label:
        wrong = np.minimum(probabilities, 1 - probabilities).sum(axis=1)
        return wrong / np.maximum(probabilities.sum(axis=1), 1)
    second, best = np.sort(np.pad(probabilities, ((0, 0), (1, 0))), axis=1)[:, -2:].T
    return 1 - best + second


def _varied(pool: list[Case], budget: int) -> list[Case]:
    """Choose greedily by urgency. Each choice lowers the worth of similar documents in its language."""
    languages, worth = np.array([case.lang for case in pool]), np.array([case.urgency for case in pool])
    by_language = {lang: np.flatnonzero(languages == lang) for lang in set(languages.tolist())}
    means = {lang: np.array([pool[place].mean for place in places]) for lang, places in by_language.items()}
    # What all of a language's documents have in common says nothing of their subjects.
    means = {lang: unit_rows(vectors - vectors.mean(axis=0)) for lang, vectors in means.items()}
    novelty, chosen = np.ones(len(pool)), list[int]()
    for _ in range(min(budget, len(pool))):
        values = worth * novelty
        values[chosen] = -1
        chosen.append(best := int(values.argmax()))
        places, vectors = by_language[pool[best].lang], means[pool[best].lang]
        likeness = (vectors @ vectors[np.searchsorted(places, best)]).clip(0, 1)
        novelty[places] = np.minimum(novelty[places], 1 - likeness**2)
    return [pool[place] for place in chosen]
