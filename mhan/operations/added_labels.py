"""Give a vector to each label that an extension adds while the network stays as it is."""

from dataclasses import replace

import numpy as np

from mhan.data.batching import batches
from mhan.data.document import Document
from mhan.data.targets import Targets
from mhan.embeddings.embedding import unit_rows
from mhan.kernels.ragged import Floats
from mhan.model import Route
from mhan.operations.plan import Plan
from mhan.operations.scorers import Classifiers
from mhan.runtime.backend import Backend
from mhan.scorers.heads import Linear, label_vectors
from mhan.scorers.network import NetworkScorer

# A new label's bias is this quantile of the old labels', like that of a rare one.
_RARE_LABEL = 0.25


def with_added_vectors(plan: Plan, backend: Backend, classifiers: Classifiers) -> Classifiers:
    heads = {
        name: _head(plan, backend, name)
        for name, old in plan.old.label_sets.items()
        if plan.spec.config.model.label_vectors
        and name not in plan.learning_heads
        and len(old) < len(plan.spec.label_sets[name])
    }
    return classifiers | {
        route: replace(
            classifier,
            scorers=tuple(head if scorer.kind == head.kind else scorer for scorer in classifier.scorers),
        )
        for route, classifier in classifiers.items()
        if (head := heads.get(route.label_set))
    }


def _head(plan: Plan, backend: Backend, name: str) -> NetworkScorer:
    assert plan.base
    label_set, (weight, bias) = plan.spec.label_sets[name], plan.base.network_with_heads.heads[name]
    names = _directions(backend, Route(label_set.anchor, name), label_set.named_documents()[len(bias) :])
    sums, counts = np.zeros_like(names), np.zeros(len(names))
    for route in plan.taught(name):
        documents = plan.train(route).fresh
        targets = Targets.of_records(documents.records, name, label_set).values[:, len(bias) :]
        sums, counts = (
            sums + targets.T @ _directions(backend, route, list(documents)),
            counts + targets.sum(axis=0),
        )
    biases = np.full(len(names), np.quantile(bias, _RARE_LABEL), np.float32)
    return NetworkScorer(
        {"network": Linear(np.vstack([weight, label_vectors(names, sums, counts)]), np.append(bias, biases))}
    )


def _directions(backend: Backend, route: Route, documents: list[Document]) -> Floats:
    """The network's vectors at length 1, (documents, width)."""
    parts = []
    for part in batches(documents):
        with backend.batch(route.lang, part, backend.spec.reading(route)) as batch:
            parts.append(unit_rows(batch.vectors("network")))
    return np.concatenate(parts)
