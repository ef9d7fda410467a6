"""Carry out a plan: train the network, teach the other scorers, fit the combiners, adapt, and score."""

import logging
import shutil
from dataclasses import replace
from functools import partial
from typing import Any

from mhan.model import ModelSpec, TrainedModel
from mhan.model.weights import NetworkWeights
from mhan.operations.adapt import adapt
from mhan.operations.added_labels import document_centres, with_added_vectors, with_named_heads
from mhan.operations.cascade import fit_full_and_fast, fit_with_cascades
from mhan.operations.changes import without_stale_guarantees
from mhan.operations.combiners import recalibrated
from mhan.operations.lineage import with_generation
from mhan.operations.plan import Action, Plan, plan_for_dev
from mhan.operations.prototypes import with_prototypes
from mhan.operations.scorers import teach_scorers
from mhan.operations.scoring import with_scores
from mhan.operations.statistics import training_statistics
from mhan.operations.unused_concepts import with_unused_concepts
from mhan.runtime.backend import Backend
from mhan.training.job import Job, Workspace

logger = logging.getLogger(__name__)


def apply(plan: Plan, workspace: Workspace) -> TrainedModel:
    if workspace.parts and not workspace.resume:
        shutil.rmtree(workspace.parts, ignore_errors=True)
    model = _learnt(plan, workspace)
    if for_dev := plan_for_dev(plan, model):
        logger.info("Learning the dev documents too, since they are the newest")
        model = replace(_learnt(for_dev, workspace), metrics=model.metrics)
    if plan.parent:
        model = without_stale_guarantees(plan.parent, model)
    return with_generation(plan, with_scores(plan, model, for_dev), for_dev)


def _learnt(plan: Plan, workspace: Workspace) -> TrainedModel:
    """Make the plan's model, as yet without scores or a line of descent."""
    spec, trained, curves = _network(plan, workspace)
    plan, network = replace(plan, spec=spec), trained.with_heads({})
    backend = Backend(spec, network, plan.corpus.config.training.device)
    trained = with_named_heads(plan, backend, trained)
    classifiers = teach_scorers(replace(plan, parent=_recalibrated_base(plan)), trained, workspace)
    classifiers = fit_with_cascades(plan, backend, with_added_vectors(plan, backend, classifiers))
    statistics = replace(training_statistics(plan), centres=document_centres(plan, backend))
    model = TrainedModel(spec, network, classifiers, statistics, curves)
    for route in plan.routes(Action.ADAPT):
        model = adapt(model, route, plan.corpus.languages[route.lang].unlabelled)
    return with_unused_concepts(plan, with_prototypes(plan, model) if plan.base else model)


def _recalibrated_base(plan: Plan) -> TrainedModel | None:
    """The followed languages hold out no dev documents, so the base model is calibrated on their new ones."""
    if not ((base := plan.base) and plan.followed):
        return plan.parent
    backend = Backend(base.spec, base.network, plan.corpus.config.training.device)
    old = {
        route: base.classifier(route) for route in plan.routes(Action.UPDATE) if route.lang in plan.followed
    }
    with_cascade = [route for route in old if old[route].cascade]
    moved = fit_full_and_fast(partial(recalibrated, plan, base, backend), old, with_cascade)
    return replace(base, classifiers=base.classifiers | moved)


def _network(plan: Plan, workspace: Workspace) -> tuple[ModelSpec, NetworkWeights, dict[str, Any]]:
    """Train the network if the plan needs it. Give the spec with any learnt vectors, the weights and the
    training curves."""
    routes = plan.routes(Action.FIT, Action.UPDATE)
    if plan.base and not (routes or plan.named_sets):
        return plan.spec, plan.base.network, {"history": [], "best_epoch": None}
    # Torch and Lightning take seconds to import, which a mistake in the input should not wait for.
    from mhan.training.network_fitting import fit_network

    only_corrected = {route.lang for route in plan.taught()} - {route.lang for route in routes}
    languages = {lang: data for lang, data in plan.corpus.languages.items() if lang not in only_corrected}
    follows = bool(plan.followed) and all(
        route.lang in plan.followed for route in routes if plan.train(route).fresh
    )
    return fit_network(
        Job(plan.spec, plan.base, plan.update, languages, routes, plan.learning_heads, workspace, follows)
    )
