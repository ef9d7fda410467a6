"""Give vectors to the labels that the network does not learn: added ones, and those of a set from names."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mhan.data.batching import batches
from mhan.data.document import Document
from mhan.data.targets import Targets
from mhan.embeddings.embedding import Table, unit_rows
from mhan.kernels.ragged import Floats
from mhan.model import Route
from mhan.model.weights import NetworkWeights
from mhan.operations.plan import Plan
from mhan.operations.scorers import Classifiers
from mhan.runtime.backend import Backend
from mhan.scorers.heads import COSINE_SCALE, Linear, label_vectors
from mhan.scorers.named_heads import name_directions, named_head
from mhan.scorers.network import NetworkScorer

# For the usual document, a new label's logit is this quantile of the old labels', like that of a rare one.
_RARE_LABEL = 0.25
# A mean vector is taken over about this many documents of a language, or names.
_MOST_AVERAGED = 500
# The labels of a set up to this size are broad, so each name is joined by its nearest tokens in the table.
_MOST_BROAD_LABELS, _NEAREST_TOKENS = 100, 100


def with_named_heads(plan: Plan, backend: Backend, network: NetworkWeights) -> NetworkWeights:
    heads = dict(network.heads)
    for name in plan.named_sets if plan.spec.config.model.label_vectors else ():
        label_set = plan.spec.label_sets[name]
        names = unit_rows(_vectors(backend, Route(label_set.anchor, name), label_set.named_documents()))
        table, width = plan.spec.embedding(label_set.anchor).table, names.shape[1]
        if len(label_set) <= _MOST_BROAD_LABELS and table.width == width:
            names = unit_rows(names + _nearest_tokens(names, table))
        heads[name] = named_head(label_set, name_directions(label_set, names), COSINE_SCALE, width**0.5)
    return replace(network, heads=heads)


def _nearest_tokens(names: Floats, table: Table) -> Floats:
    """Give the direction (labels, width) of the mean of the tokens that lie nearest to each name."""
    rows, count = table[:], min(_NEAREST_TOKENS, len(table))
    nearest = np.argpartition(names @ rows.T, -count, axis=1)[:, -count:]
    return unit_rows(rows[nearest].mean(axis=1)) * names.any(axis=1, keepdims=True)


def with_added_vectors(plan: Plan, backend: Backend, classifiers: Classifiers) -> Classifiers:
    """Extend the head of each label set that gains labels while the network does not learn it."""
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
    """Append a row for each new label, as training would start it. What all documents or all names have in
    common is removed, or the label would lie near every document."""
    assert plan.base
    label_set, (weight, bias) = plan.spec.label_sets[name], plan.base.network_with_heads.heads[name]
    anchor, named = Route(label_set.anchor, name), label_set.named_documents()
    old_names = _vectors(backend, anchor, named[: len(bias) : 1 + len(bias) // _MOST_AVERAGED])
    names = unit_rows(_vectors(backend, anchor, named[len(bias) :]))
    names -= unit_rows(old_names).mean(axis=0) * names.any(axis=1, keepdims=True)
    # A set from names alone has had no documents.
    centre = plan.base.statistics.centres.get(name, old_names.mean(axis=0))
    sums, counts = np.zeros_like(names), np.zeros(len(names))
    for route in (route for route in plan.taught(name) if plan.train(route).fresh):
        documents = plan.train(route).fresh
        targets = Targets.of_records(documents.records, name, label_set).values[:, len(bias) :]
        vectors = _vectors(backend, route, documents)
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        sums = sums + targets.T @ ((vectors - centre) / np.where(lengths, lengths, np.inf))
        counts += targets.sum(axis=0)
    rows = label_vectors(names, sums, counts)
    biases = (np.quantile(bias + weight @ centre, _RARE_LABEL) - rows @ centre).astype(np.float32)
    return NetworkScorer({"network": Linear(np.vstack([weight, rows]), np.append(bias, biases))})


def document_centres(plan: Plan, backend: Backend) -> dict[str, Floats]:
    """Give the mean of the network's vectors of each label set's training documents, for labels that are
    added later. Corrections are no fair sample, and do not count."""
    centres = dict(plan.base.statistics.centres) if plan.base else {}
    for name in plan.learning_heads if plan.spec.config.model.label_vectors else ():
        parts = [(centres[name], plan.old.documents_of(name))] if name in centres else []
        for route in plan.taught(name):
            if documents := plan.train(route).fresh:
                vectors = _vectors(backend, route, documents.evenly_sampled(_MOST_AVERAGED))
                parts.append((vectors.mean(axis=0), len(documents)))
        if parts:
            means, counts = zip(*parts, strict=True)
            centres[name] = np.average(means, axis=0, weights=counts).astype(np.float32)
    return centres


def _vectors(backend: Backend, route: Route, documents: Sequence[Document]) -> Floats:
    """Give the network's vectors (documents, width)."""
    parts = []
    for part in batches(documents):
        with backend.batch(route.lang, part, backend.spec.reading(route)) as batch:
            parts.append(batch.vectors("network"))
    return np.concatenate(parts)
