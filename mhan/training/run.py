"""One run from files to a finished model, whether it trains from scratch or extends."""

import logging
import shutil
from collections.abc import Collection
from dataclasses import replace
from operator import itemgetter
from pathlib import Path
from typing import Any

from mhan.config.schema import FILE_KEYS, Config
from mhan.data.spool import Spool
from mhan.errors import MhanError
from mhan.evaluation.metrics import summarise
from mhan.evaluation.outcomes import collect, warn_of_unseen
from mhan.model import ModelSpec, Route, TrainedModel
from mhan.runtime.predictor import Predictor
from mhan.scorers.transformer.cache import caching_states
from mhan.system.cores import sharing_cores
from mhan.system.files import temporary_folder
from mhan.system.progress import tracked
from mhan.training.adaptation import adapt
from mhan.training.changes import changed_routes, warn_of_losses, without_stale_guarantees
from mhan.training.classifiers import fit_classifiers
from mhan.training.gathering import Corpus, gather
from mhan.training.job import Job, Workspace, checkpoint_path
from mhan.training.loans import lend
from mhan.training.named_only import completed
from mhan.training.planning import plan
from mhan.training.remembering import remember
from mhan.training.updates import ONLY_NEW, Update

_WHAT_WAS_SCORED = itemgetter("lang", "label_set", "split")

logger = logging.getLogger(__name__)


@sharing_cores()
def run(
    config: Config,
    objects: Any = None,
    *,
    base: TrainedModel | None = None,
    update: Update = ONLY_NEW,
    replay: Any = None,
    teacher: TrainedModel | None = None,
    out: Path | None = None,
    resume: bool = False,
) -> TrainedModel:
    """`objects` are training documents in memory, and `replay` is as `replay_documents` takes it.
    A `teacher` labels the documents that have no labels. Checkpoints and logs go beside `out`."""
    if replay is not None and not update.moves_classifiers:
        raise MhanError(
            "`--update new` forgets nothing, so it needs no --replay; for corrections, pass `--update heads`"
        )
    with (
        temporary_folder() as scratch,
        (scratch / "documents").open("w+b") as file,
        caching_states(),
    ):
        if objects is None and teacher is None:
            config = completed(config, base.spec if base else None)
        old = base.spec if base else ModelSpec(config)
        corpus = gather(config, Spool(file), objects, old, update, replay, teacher)
        update = corpus.update
        spec = plan(config, corpus, old, update)
        for lang, data in corpus.languages.items():
            counts = [f"{len(getattr(data, key)):,} {key}" for key in FILE_KEYS if getattr(data, key)]
            logger.info("%s: %s", lang, ", ".join(counts) or "no documents")

        workspace = Workspace(scratch, Path(f"{out or 'mhan'}.logs"), out and checkpoint_path(out), resume)
        if workspace.parts and not resume:
            shutil.rmtree(workspace.parts, ignore_errors=True)
        job = Job(spec, corpus, base, update, workspace)
        curves: dict[str, Any] = {"history": [], "best_epoch": None}
        for_network = _for_network(job)
        if base and not (for_network.taught or job.newly_named):
            network = base.network.widened({name: len(own) for name, own in spec.label_sets.items()})
        else:
            # Torch and Lightning take seconds to import, which a mistake in the input should not wait for.
            from mhan.training.network_fitting import fit_network

            spec, network, curves = fit_network(for_network)
        for lang in job.first_corrected:
            network = network.copied(spec.label_sets[job.label_sets_taught(lang)[0]].anchor, lang)
        model = TrainedModel(spec, network, fit_classifiers(replace(job, spec=spec), network))
        for lang, data in corpus.languages.items():
            if data.unlabelled and lang in spec.languages:
                model = adapt(model, lang, data.unlabelled)

        model = replace(model, memory=remember(job, spec), loans=lend(job))
        model = without_stale_guarantees(base, model) if base else model

        results = _score_splits(model, corpus)
        metrics = {"results": results, **curves}
        if teacher:
            logger.info("Where the teacher gave the labels, a score is agreement with it, and not accuracy")
            metrics["distilled"] = True
        if base:
            metrics["before"] = _score_splits(base, corpus, job.first_corrected, is_base=True)
        if base and (calibrated := _still_calibrated(base, model)):
            metrics["calibration"] = calibrated
        if base:
            changed, scored = changed_routes(base, model), set(map(_WHAT_WAS_SCORED, results))
            changed += [own for own in job.taught if own.lang in job.first_corrected and own not in changed]
            warn_of_losses(changed, metrics["before"], results)
            # Where predictions are unchanged, the old scores still hold.
            unchanged = [
                own
                for own in base.metrics["results"]
                if _WHAT_WAS_SCORED(own) not in scored and (own["lang"], own["label_set"]) not in changed
            ]
            results[:0] = metrics["before"][:0] = unchanged
        return replace(model, metrics=metrics)


def _for_network(job: Job) -> Job:
    """Corrections teach the network only the languages that it could not read."""
    if not (job.base and job.update.corrects):
        return job
    known = {*job.base.spec.trained_languages, *job.first_corrected}
    new = {lang: own for lang, own in job.corpus.languages.items() if lang not in known}
    return replace(job, corpus=replace(job.corpus, languages=new), update=ONLY_NEW)


def _still_calibrated(base: TrainedModel, model: TrainedModel) -> list[dict[str, Any]]:
    entries = base.metrics.get("calibration", ())
    return [own for own in entries if model.classifier(Route(own["lang"], own["label_set"])).guarantee]


def _score_splits(
    model: TrainedModel, corpus: Corpus, others: Collection[str] = (), *, is_base: bool = False
) -> list[dict[str, Any]]:
    """The results on dev and test, for those of the model's languages and the `others` that have them."""
    predictor, results = Predictor(model), []
    for lang, data in corpus.languages.items():
        for split, documents in (("dev", data.dev), ("test", data.test)):
            if not documents or lang not in (*model.spec.languages, *others):
                continue
            try:
                outcomes = collect(predictor, tracked(documents, f"Scoring {lang} {split}"), relabelled=True)
            except MhanError as error:
                logger.warning("%s %s: %s", lang, split, error)
                continue
            for outcome in outcomes:
                if not is_base:
                    warn_of_unseen(outcome)
                results.append({**summarise(outcome, None), "split": split})
    return results
