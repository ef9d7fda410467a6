"""Evaluate a run's model, and the model that it extended, on documents that they have not learnt."""

import logging
from dataclasses import replace
from operator import itemgetter
from typing import Any

from mhan.corpus.splitting import unlearnt
from mhan.data.findings import some
from mhan.data.spool import Documents
from mhan.errors import MhanError
from mhan.evaluation.metrics import headline, summarise
from mhan.evaluation.outcomes import collect, warn_of_unseen
from mhan.model import Route, TrainedModel
from mhan.operations.changes import changed_routes
from mhan.operations.plan import Action, Plan
from mhan.operations.unused_concepts import with_unused_concepts
from mhan.runtime.predictor import Predictor
from mhan.system.progress import tracked

Results = list[dict[str, Any]]

# The base model is scored on at most this many of a language's new documents.
_MOST_NEW_DOCUMENTS = 2000
# A score that falls by more than this gets a warning.
_LOSS = 0.005
_WHAT_WAS_SCORED = itemgetter("lang", "label_set", "split")

logger = logging.getLogger(__name__)


def with_scores(plan: Plan, model: TrainedModel, for_dev: Plan | None) -> TrainedModel:
    """Add the dev and test scores to the model's metrics as `results`, and the base model's as `before`.

    Dev documents that the plan `for_dev` has taught are scored by the model as it was before that.
    """
    languages = {lang: data for lang, data in plan.corpus.languages.items() if lang in model.spec.languages}
    held_out = [(split, getattr(data, split)) for data in languages.values() for split in ("dev", "test")]
    learnt = [("dev", languages[lang].dev) for lang in (for_dev.corpus.languages if for_dev else ())]
    earlier = _scores(plan, for_dev.parent, learnt, warns=False) if for_dev and for_dev.parent else []
    results = [result | {"learnt_afterwards": True} for result in earlier]
    results += _scores(plan, model, [part for part in held_out if part not in learnt], warns=True)
    if not (plan.parent and plan.base):
        return replace(model, metrics={"results": results, **model.metrics})
    # The documents' labels have this run's edits, so the old model is scored with them too.
    base = with_unused_concepts(replace(plan, spec=plan.old, actions={}), plan.base)
    new = [("new", scorable(base, data.train)) for data in languages.values()]
    served = {route.lang for route in plan.actions if route.label_set in base.spec.label_sets_of(route.lang)}
    served.update(base.spec.languages.keys() - {route.lang for route in plan.actions})
    before = _scores(plan, base, [part for part in (*held_out, *new) if part[1].lang in served], warns=False)
    changed = changed_routes(plan.parent, model)
    _warn_of_losses(_needing_scores(plan, changed), before, results)
    # Where predictions are unchanged, the old scores still hold.
    scored = set(map(_WHAT_WAS_SCORED, results))
    kept = [
        result
        for result in base.metrics["results"]
        if _WHAT_WAS_SCORED(result) not in scored and (result["lang"], result["label_set"]) not in changed
    ]
    return replace(model, metrics={"results": kept + results, **model.metrics, "before": kept + before})


def scorable(base: TrainedModel, train: Documents) -> Documents:
    """Sample the new documents that the base has not learnt. Those with negative labels cannot be scored."""
    records = [record for record in train.fresh.records if not record.rejected]
    return replace(train, records=unlearnt(records, base.statistics)).evenly_sampled(_MOST_NEW_DOCUMENTS)


def _scores(plan: Plan, model: TrainedModel, splits: list[tuple[str, Documents]], *, warns: bool) -> Results:
    """Score each split. If it `warns`, it names the labels that the model lacks."""
    predictor, results = Predictor(model, plan.corpus.config.training.device), []
    for split, documents in (part for part in splits if part[1]):
        try:
            outcomes = collect(
                predictor, tracked(documents, f"Scoring {documents.lang} {split}"), relabelled=True
            )
        except MhanError as error:
            logger.warning("%s %s: %s", documents.lang, split, error)
            continue
        for outcome in outcomes:
            if warns:
                warn_of_unseen(outcome)
            results.append({**summarise(outcome, None), "split": split})
    return results


def _needing_scores(plan: Plan, changed: list[Route]) -> list[Route]:
    """List the `changed` routes that new documents may have harmed unseen. A language that is new to the
    model has nothing to lose unless it was corrected, and a followed one is scored by its next update."""
    return [
        route
        for route in (changed if plan.taught() else ())
        if route.lang not in plan.followed
        and (route.lang in plan.old.languages or plan.actions.get(route) is Action.CORRECT)
    ]


def _warn_of_losses(changed: list[Route], before: Results, after: Results) -> None:
    old = {_WHAT_WAS_SCORED(result): headline(result) for result in before}
    for result in after:
        if (was := old.get(_WHAT_WAS_SCORED(result), 0)) - headline(result) > _LOSS:
            logger.warning(
                "%s (%s) fell from %.1f to %.1f on its %s %s documents; more old ones in --replay keep more",
                result["lang"], result["label_set"], 100 * was, 100 * headline(result),
                f"{result['documents']:,}", result["split"],
            )  # fmt: skip
    scored = {(result["lang"], result["label_set"]) for result in after}
    if unscored := [route for route in changed if route not in scored]:
        logger.warning(
            "%s changed, with no held-out documents to be scored on; give --replay a file named test",
            some([f"{lang} ({name})" for lang, name in unscored]),
        )
