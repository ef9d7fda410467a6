"""Build a review queue: the documents most worth a person's time, with suggestions and a column to fill
in."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from numbers import Integral
from statistics import fmean
from typing import Any

from mhan.data.answers import NEGATION, NO_LABEL
from mhan.data.document import Document
from mhan.data.findings import counted
from mhan.data.label_set import LabelSet
from mhan.errors import MhanError
from mhan.explain.explainer import Explainer
from mhan.explain.key_words import KeyWords
from mhan.io.answer_columns import answer_text, is_answer, is_subject, queue_column
from mhan.io.outputs.queue import Queue, Task
from mhan.io.store import Store
from mhan.io.store.answers import DOUBT, MISTAKE, RANDOM
from mhan.io.store.database import digest
from mhan.io.store.queue import Entry, stored_digests
from mhan.model import ModelSpec, Route
from mhan.operations.doubts import Case, Opinion, doubtful, drawn_at_random
from mhan.operations.mistakes import suspects
from mhan.runtime.predictor import Predictor
from mhan.runtime.routes import Refusal
from mhan.storage.identity import model_id
from mhan.system.progress import tracked

# The files count as labelled if over half of this many first documents have labels.
_LOOK_AHEAD = 1000
_STRONGEST_WORDS = 5

logger = logging.getLogger(__name__)


def review(
    predictor: Predictor,
    documents: Iterable[Document],
    budget: int,
    label_set: str | None = None,
    *,
    at_random: bool = False,
    store: Store | None = None,
    with_tasks: bool = True,
) -> Queue:
    """`at_random` draws a sample instead. No place goes to a doubtful document that the `store` has."""
    if not isinstance(budget, Integral) or budget < 1:
        raise MhanError(f"budget is {budget!r}; give 1 or more")
    predictor.router.check_label_set(label_set)
    stream, left_out = iter(tracked(documents, "Reading documents")), Counter[str]()
    first = list(islice(stream, _LOOK_AHEAD))
    labelled = 2 * sum(map(_has_labels, first)) > len(first)
    usable = _usable(predictor, chain(first, stream), label_set, labelled, left_out)
    if store and not at_random:
        usable = _not_in(store, usable, left_out)
    if at_random:
        cases = drawn_at_random(predictor, usable, budget, label_set)
    elif labelled:
        logger.info("The documents have labels, so the queue has those that are likeliest to be wrong")
        cases = suspects(predictor, list(usable), budget, label_set)
    else:
        logger.info("The documents are new, so the queue has those that would teach the model most")
        cases = doubtful(predictor, usable, budget, label_set)
    notes = [f"{counted(count)} left out: {why}" for why, count in left_out.items()]
    if not cases:
        raise MhanError("no document is left to review" + "".join(f"; {note}" for note in notes))
    for note in notes:
        logger.warning("%s", note)
    reason = RANDOM if at_random else MISTAKE if labelled else DOUBT
    entries = [
        Entry(
            case.document,
            reason,
            {route.label_set: opinion.current or () for route, opinion in case.opinions.items()},
            model_id(predictor.model),
        )
        for case in cases
    ]
    return _queue(predictor, cases if with_tasks else [], label_set)._replace(entries=entries)


def _not_in(store: Store, documents: Iterable[Document], left_out: Counter[str]) -> Iterator[Document]:
    stored = stored_digests(store)
    for document in documents:
        if digest(document) in stored:
            left_out["in the store already"] += 1
        else:
            yield document


def _has_labels(document: Document) -> bool:
    return bool(document.labels) or any((document.label_sets or {}).values())


def _usable(
    predictor: Predictor,
    documents: Iterable[Document],
    label_set: str | None,
    labelled: bool,
    left_out: Counter[str],
) -> Iterator[Document]:
    """Yield the documents that can be reviewed, with their language set so that it is detected once."""
    may_be_empty = any(label_set.may_be_empty for label_set in predictor.model.spec.label_sets.values())
    for document in documents:
        says_none = labelled and may_be_empty and not document.labels_missing
        if _has_labels(document) != labelled and not says_none:
            left_out["no label, unlike most" if labelled else "labelled already, unlike most"] += 1
        elif isinstance(routes := predictor.router.routes(document, label_set), Refusal):
            left_out[routes.error] += 1
        else:
            yield replace(document, lang=routes[0].lang)


def _queue(predictor: Predictor, cases: list[Case], asked: str | None) -> Queue:
    spec, explainer, tasks = predictor.model.spec, Explainer(predictor), []
    named = bool(asked) or any(len(spec.label_sets_of(case.lang)) > 1 for case in cases)
    routes: dict[str, dict[Route, None]] = {}
    key_words = {
        lang: KeyWords(
            lang, spec.embedding(lang), [case.document.full_text for case in cases if case.lang == lang]
        )
        for lang in {case.lang for case in cases}
    }
    for case in tracked(cases, "Explaining"):
        row, suggestions = input_columns(case.document) | {"mhan_lang": case.lang}, {}
        for route, opinion in case.opinions.items():
            cells = _cells(spec.label_sets[route.label_set], route.lang, opinion)
            words = _strongest_words(
                explainer,
                key_words[case.lang],
                case.document,
                route,
                spec.label_sets[route.label_set],
                opinion,
            )
            name = route.label_set if named else None
            shown = {kind: answer_text(labels) for kind, labels in cells.items()}
            shown |= {"words": ", ".join(words), "correct": ""}
            row |= {queue_column(kind, name): text for kind, text in shown.items()}
            suggestions[queue_column("correct", name)] = cells["suggestion"]
            routes.setdefault(queue_column("correct", name), {})[route] = None
        confidence = fmean(opinion.probability for opinion in case.opinions.values())
        tasks.append(Task(row, case.document.full_text, suggestions, round(confidence, 6)))
    multi_label = [
        column for column, (route, *_) in routes.items() if spec.label_sets[route.label_set].multi_label
    ]
    return Queue(tasks, {column: _choices(spec, served) for column, served in routes.items()}, multi_label)


def _choices(spec: ModelSpec, routes: Iterable[Route]) -> list[str]:
    labels, negatives = set[str](), set[str]()
    for lang, name in routes:
        label_set = spec.label_sets[name]
        shown = [_shown(label_set, label, lang) for label in label_set.columns]
        labels.update(shown, [NO_LABEL] * label_set.may_be_empty)
        negatives.update(NEGATION + label for label in shown)
    return sorted(labels) + sorted(negatives)


def input_columns(document: Document) -> dict[str, Any]:
    """Give a document's own columns, without an earlier queue's answers, which would pass for new ones."""
    if document.row is not None:
        return {
            name: value
            for name, value in document.row.items()
            if not is_answer(str(name)) and not is_subject(str(name))
        }
    fields = {"id": document.id, "title": document.title, "text": document.text}
    return {name: value for name, value in fields.items() if value}


def _cells(label_set: LabelSet, lang: str, opinion: Opinion) -> dict[str, list[str]]:
    labels = {} if opinion.current is None else {"current": list(opinion.current)}
    labels["suggestion"] = [label_set.labels[column] for column in opinion.suggested]
    labels["runner_up"] = [] if opinion.runner_up is None else [label_set.labels[opinion.runner_up]]
    return {kind: [_shown(label_set, label, lang) for label in of_kind] for kind, of_kind in labels.items()}


def _shown(label_set: LabelSet, label: str, lang: str) -> str:
    """Give the label's name for display, or its id if the name would be read back as another label."""
    name, vocabulary = label_set.names([label], lang).get(label), label_set.vocabulary
    return name if name and vocabulary and vocabulary.resolve(name) == label else label


def _strongest_words(
    explainer: Explainer,
    key_words: KeyWords,
    document: Document,
    route: Route,
    label_set: LabelSet,
    opinion: Opinion,
) -> list[str]:
    if not opinion.suggested:
        return []
    label = label_set.labels[opinion.suggested[0]]
    (explanation,) = explainer.explain([document], route.label_set, labels=[label])
    return key_words(explanation.text, explanation.evidence.get(label, ()))[:_STRONGEST_WORDS]
