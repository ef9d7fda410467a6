"""Distillation: a teacher labels documents, and a new model then learns them as it would any others."""

import logging
from collections import Counter
from dataclasses import replace

import numpy as np

from mhan.config.schema import Config
from mhan.data.batching import batches
from mhan.data.findings import documents as counted
from mhan.data.findings import some
from mhan.data.relabelling import relabel
from mhan.data.spool import Documents, Record, Spool
from mhan.data.stray_languages import Records
from mhan.errors import MhanError
from mhan.model import Route, TrainedModel
from mhan.runtime.predictor import Group, Predictor
from mhan.runtime.routes import Refusal, Router
from mhan.system.progress import tracked
from mhan.training.adaptation import adapted_classifiers

# A document keeps the probabilities of at most so many labels, each at least this likely.
_MOST_SOFT_LABELS, _LEAST_PROBABILITY = 16, 0.01

logger = logging.getLogger(__name__)


def teach(teacher: TrainedModel, config: Config, records: Records, spool: Spool) -> None:
    """Gives the unlabelled records the teacher's labels and probabilities, and moves them to train."""
    router = Router(teacher.spec)
    for lang, splits in list(records.items()):
        if not any(splits.values()):
            continue
        label_set, first = config.language(lang).label_set, next(own for own in splits.values() if own)[0]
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
        lacking = [own for own in everything if not own.label_sets.keys() >= set(names)]
        _label(teacher, routes, Documents(spool, lang, lacking), label_set)
        splits["train"] = [own for own in everything if own.label_sets]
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
    """An archive may have a column of labels that has nothing to do with the teacher's."""
    spec, foreign = teacher.spec, Counter[str]()
    rules = config.language(lang).labels
    rename = (spec.languages[lang].rules.rename if lang in spec.languages else {}) | rules.rename
    keeps_empty = rules.empty == "negative"
    for record in records:
        for name, labels in list(record.label_sets.items()):
            known = spec.label_sets[name] if name in names else ()
            unknown = [own for own in relabel(labels, rename, set()) if own not in known]
            foreign.update(unknown)
            if name not in names or (len(unknown) == len(labels) and (labels or not keeps_empty)):
                del record.label_sets[name]
            elif unknown:
                record.label_sets[name] = tuple(own for own in labels if own not in unknown)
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
    untaught = [
        route
        for route in routes
        if route not in teacher.classifiers and not teacher.spec.label_sets[route.label_set].tree
    ]
    classifiers = teacher.classifiers | adapted_classifiers(teacher, untaught, documents)
    predictor, start = Predictor(replace(teacher, classifiers=classifiers)), 0
    for batch in batches(tracked(documents, f"Labelling {documents.lang}")):
        for group in predictor.score(batch, label_set)[0]:
            _record(teacher, group, [documents.records[start + own] for own in group.positions])
        start += len(batch)


def _record(teacher: TrainedModel, group: Group, records: list[Record]) -> None:
    name = group.route.label_set
    labels = teacher.spec.label_sets[name].labels
    best = np.argsort(-group.probabilities, axis=1)[:, :_MOST_SOFT_LABELS]
    for record, columns, chances, decided, places in zip(
        records, group.candidates, group.probabilities, group.decided, best, strict=True
    ):
        if name not in record.label_sets:
            places = places[chances[places] >= _LEAST_PROBABILITY]
            record.label_sets[name] = tuple(labels[column] for column in columns[decided])
            soft = {labels[columns[own]]: float(chances[own]) for own in places}
            record.soft = {**(record.soft or {}), name: soft}
