"""Distillation: a teacher labels documents, and a new model then learns them as it would any others."""

import logging
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mhan.config.schema import Config
from mhan.corpus.gathering import gather
from mhan.corpus.reading import RawCorpus, read_corpus
from mhan.data.batching import batches
from mhan.data.findings import counted, some
from mhan.data.relabelling import relabel
from mhan.data.spool import Documents, Record
from mhan.errors import MhanError
from mhan.model import ModelSpec, Route, TrainedModel
from mhan.operations.adapt import adapt
from mhan.operations.apply import apply
from mhan.operations.plan import make_plan
from mhan.operations.train import working
from mhan.runtime.predictor import Group, Predictor
from mhan.runtime.routes import Refusal, Router
from mhan.storage.identity import model_id
from mhan.system.progress import tracked

# A document's soft targets are at most this many labels, each with at least this probability.
_MOST_SOFT_LABELS, _LEAST_PROBABILITY = 16, 0.01

logger = logging.getLogger(__name__)


def distil(
    teacher: TrainedModel,
    config: Config,
    objects: Any = None,
    *,
    out: Path | None = None,
    resume: bool = False,
) -> TrainedModel:
    with working(out, resume) as (workspace, spool):
        # The student finds the unused concepts as the teacher does, and so need not be taught them.
        spec = teacher.learnt.spec
        raw = read_corpus(config, spool, objects, spec, keeps_unlabelled=True)
        # The teacher runs on this run's device, and not on the one that it was trained on.
        on_device = replace(spec, config=spec.config.model_copy(update={"training": config.training}))
        _teach(replace(teacher.learnt, spec=on_device), raw)
        corpus = gather(raw)
        corpus = replace(
            corpus, base=ModelSpec(config), taught_sets=corpus.base.label_sets, taught_columns=spec.columns
        )
        student = apply(make_plan(None, corpus), workspace)
    logger.info("Where the teacher gave the labels, a score is agreement with it, and not accuracy")
    distilled = student.generations[-1]._replace(operation="distil", parent=model_id(teacher))
    return replace(
        student, metrics=student.metrics | {"distilled": True}, generations=(*teacher.generations, distilled)
    )


def _teach(teacher: TrainedModel, raw: RawCorpus) -> None:
    """Give the unlabelled records the teacher's labels and probabilities, and move them to train."""
    router, config, records, spool = Router(teacher.spec), raw.config, raw.records, raw.spool
    for lang, splits in list(records.items()):
        if not any(splits.values()):
            continue
        label_set, first = config.language(lang).label_set, next(filter(None, splits.values()))[0]
        router.check_label_set(label_set)
        routes = router.routes(spool.read(first, lang), label_set)
        if isinstance(routes, Refusal):
            logger.warning("%s skipped: %s", counted(sum(map(len, records.pop(lang).values()))), routes.error)
            continue
        names = [route.label_set for route in routes]
        for record in (*splits["train"], *splits["dev"], *splits["test"]):
            record.label_sets = record.label_sets or {
                teacher.spec.label_set_of([record.labels], names): record.labels
            }
        _forget_foreign_labels(teacher, config, lang, splits["train"], names)
        everything = splits["train"] + splits.pop("unlabelled", [])
        # A document may have labels in only some of its sets.
        lacking = [record for record in everything if not record.label_sets.keys() >= set(names)]
        _label(teacher, routes, Documents(spool, lang, lacking), label_set)
        splits["train"] = [record for record in everything if record.label_sets]
    if not (taught := [lang for lang, splits in records.items() if splits["train"]]):
        raise MhanError("the teacher can label none of these documents, so there is nothing to learn")
    if absent := [lang for lang in teacher.spec.trained_languages if lang not in taught]:
        logger.warning(
            "no document is in %s, which the teacher was trained on; the new model learns only these files",
            some(absent),
        )


def _forget_foreign_labels(
    teacher: TrainedModel, config: Config, lang: str, records: list[Record], names: list[str]
) -> None:
    """Drop the labels that the teacher lacks, since an archive may have an unrelated column of labels."""
    spec, foreign = teacher.spec, Counter[str]()
    rules = config.language(lang).labels
    rename = (spec.languages[lang].rules.rename if lang in spec.languages else {}) | rules.rename
    keeps_empty = rules.empty == "negative"
    for record in records:
        for name, labels in list(record.label_sets.items()):
            unknown = [
                label
                for label in relabel(labels, rename, set())
                if name not in names or not spec.label_sets[name].has(label)
            ]
            foreign.update(unknown)
            if name not in names or (len(unknown) == len(labels) and (labels or not keeps_empty)):
                del record.label_sets[name]
            elif unknown:
                record.label_sets[name] = tuple(label for label in labels if label not in unknown)
    if foreign:
        logger.warning(
            "%s: the teacher lacks the labels %s, which are passed over; `labels.rename` can map them",
            lang, some(list(foreign)),
        )  # fmt: skip


def _label(
    teacher: TrainedModel, routes: tuple[Route, ...], documents: Documents, label_set: str | None
) -> None:
    if not documents:
        return
    for route in routes:
        if teacher.spec.seen(route).setting is None and not teacher.classifier(route).guarantee:
            teacher = adapt(teacher, route, documents)
    predictor, start = Predictor(teacher, teacher.spec.config.training.device), 0
    for batch in batches(tracked(documents, f"Labelling {documents.lang}")):
        for group in predictor.score(batch, label_set)[0]:
            _record(teacher, group, [documents.records[start + position] for position in group.positions])
        start += len(batch)


def _record(teacher: TrainedModel, group: Group, records: list[Record]) -> None:
    name = group.route.label_set
    labels = teacher.spec.label_sets[name].labels
    best = np.argsort(-group.decision.probabilities, axis=1)[:, :_MOST_SOFT_LABELS]
    for record, columns, chances, decided, places in zip(records, *group.decision[:3], best, strict=True):
        if name not in record.label_sets:
            places = places[chances[places] >= _LEAST_PROBABILITY]
            record.label_sets[name] = tuple(labels[column] for column in columns[decided])
            soft = {labels[columns[place]]: float(chances[place]) for place in places}
            record.soft = {**(record.soft or {}), name: soft}
