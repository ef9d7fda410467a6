"""A trained model: its spec, its network and a classifier for each route."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from mhan.decision.statistics import TrainingStatistics
from mhan.model.classifier import Classifier
from mhan.model.lineage import Generation
from mhan.model.spec import ModelSpec, Route
from mhan.model.weights import NetworkWeights
from mhan.network.sharing import ALL_LANGUAGES
from mhan.scorers.base import Scorer
from mhan.scorers.heads import HeadScorer, Linear


@dataclass(frozen=True)
class TrainedModel:
    """Each label set has a classifier under `ALL_LANGUAGES`, its fallback, for every route without one.

    `metrics` holds the scores on dev and test and the training curves. `stored_format` is that of the files
    that the model was read from. `generations` are the runs that made it, the oldest first. Read its id with
    `storage.identity.model_id`, which fills in `known_id`; a changed copy starts without one.
    """

    spec: ModelSpec
    network: NetworkWeights
    classifiers: dict[Route, Classifier]
    statistics: TrainingStatistics = field(default_factory=TrainingStatistics)
    metrics: dict[str, Any] = field(default_factory=dict)
    stored_format: int | None = None
    generations: tuple[Generation, ...] = ()
    known_id: str | None = field(default=None, init=False, compare=False)

    def classifier(self, route: Route) -> Classifier:
        return self.classifiers.get(route) or self.fallback(route.label_set)

    def fallback(self, label_set: str) -> Classifier:
        return self.classifiers[Route(ALL_LANGUAGES, label_set)]

    @property
    def scorers(self) -> list[Scorer]:
        """All of the model's scorers. One that several routes share is listed once."""
        scorers = (scorer for each in self.classifiers.values() for scorer in (*each.scorers, each.concepts))
        return list(dict.fromkeys(filter(None, scorers)))

    @cached_property
    def learnt(self) -> "TrainedModel":
        """The model without its vocabularies' unused concepts, as training knows it."""
        if not any(label_set.unused for label_set in self.spec.label_sets.values()):
            return self
        spec = replace(
            self.spec, label_sets={name: each.learnt for name, each in self.spec.label_sets.items()}
        )
        return replace(
            self, spec=spec, classifiers={route: each.learnt for route, each in self.classifiers.items()}
        )

    def with_label_edits(self, edited: ModelSpec) -> "TrainedModel":
        """Give the model under a spec that has renamed, merged or retired some labels. No scorer changes."""
        classifiers = {
            route: classifier.with_labels(edited.label_sets[route.label_set], lambda scorer: scorer)
            for route, classifier in self.classifiers.items()
        }
        return replace(self, spec=edited, classifiers=classifiers)

    @property
    def network_with_heads(self) -> NetworkWeights:
        heads: defaultdict[str, dict[str, Linear]] = defaultdict(dict)
        for name in self.spec.label_sets:
            for scorer in self.fallback(name).scorers:
                for source, head in scorer.heads.items() if isinstance(scorer, HeadScorer) else ():
                    heads[source][name] = head
        return self.network.with_heads(heads)
