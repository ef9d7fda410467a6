"""Note in a model which one it came from, and what it has learnt since."""

from dataclasses import replace
from typing import Any

from mhan.model import TrainedModel
from mhan.model.lineage import Generation
from mhan.operations.plan import Action, Plan
from mhan.storage.identity import model_id

_NAMED_LABELS = 10


def with_generation(plan: Plan, model: TrainedModel, for_dev: Plan | None) -> TrainedModel:
    """Add one generation, which counts the dev documents that the plan `for_dev` has taught."""
    learnt = []
    for route, action in plan.actions.items():
        is_adapted = action is Action.ADAPT
        documents = plan.corpus.languages[route.lang].unlabelled if is_adapted else plan.train(route)
        fresh = len(documents.fresh)
        counts = {"documents": fresh, "replayed": len(documents) - fresh}
        if for_dev and route in for_dev.actions:
            counts["documents"] += len(for_dev.train(route).fresh)
        learnt.append({**route._asdict(), "action": action.name.lower(), **counts})
    labels, old_sets = {}, plan.parent.spec.label_sets if plan.parent else {}
    for name, new in model.spec.label_sets.items():
        # An unused concept counts as added once it is learnt, and as removed once it is no longer given.
        old = old_sets.get(name)
        added = [label for label in new.learnt.columns if not old or label not in old.learnt.columns]
        removed = [label for label in (old.columns if old else ()) if label not in new.columns]
        if added or removed:
            labels[name] = {"added": _summary(added), "removed": _summary(removed)}
    parent = model_id(plan.parent) if plan.parent else None
    generation = Generation.today("extend" if plan.base else "train", parent, learnt, labels)
    return replace(model, generations=(*(plan.base.generations if plan.base else ()), generation))


def _summary(labels: list[str]) -> dict[str, Any]:
    return {"count": len(labels), "such_as": labels[:_NAMED_LABELS]}
