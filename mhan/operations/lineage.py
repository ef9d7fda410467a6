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
    for name, label_set in model.spec.label_sets.items():
        new, old = label_set.columns, old_sets[name].columns if name in old_sets else {}
        if new.keys() != old.keys():
            labels[name] = {"added": _summary(new, old), "removed": _summary(old, new)}
    parent = model_id(plan.parent) if plan.parent else None
    generation = Generation.today("extend" if plan.base else "train", parent, learnt, labels)
    return replace(model, generations=(*(plan.base.generations if plan.base else ()), generation))


def _summary(labels: dict[str, int], without: dict[str, int]) -> dict[str, Any]:
    rest = [label for label in labels if label not in without]
    return {"count": len(rest), "such_as": rest[:_NAMED_LABELS]}
