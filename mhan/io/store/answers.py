"""Write answers to the store, and read them back as labelled documents."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import msgspec

from mhan.data.answers import NEGATION
from mhan.data.document import Document
from mhan.errors import MhanError
from mhan.io.store.database import Store, add_document, as_json, now, read_document

# Why a document is queued. Only the last two reasons draw documents at random.
DOUBT, MISTAKE, SUBJECT, RANDOM, SPOT_CHECK = "doubt", "mistake", "subject", "random", "spot_check"
_RECENT_ANSWERS = 5000
# An answer under one label set is the right labels, or else some wrong ones under this key.
WRONG = "not"
Labels = Sequence[str] | Mapping[str, Sequence[str]]
_LABEL_SETS: msgspec.json.Decoder[Any] = msgspec.json.Decoder(
    dict[str, list[str] | dict[Literal["not"], list[str]]]
)


class Answer(NamedTuple):
    """A document's right labels, by label set. `source` says where the answer came from, such as
    `feedback`, and `model` is the id of the model that made the suggestions."""

    document: Document
    label_sets: Mapping[str, Labels]
    source: str
    model: str | None


def add_answers(store: Store, answers: Iterable[Answer]) -> None:
    """Store all of them or none."""
    with store.writing() as database:
        for answer in answers:
            insert_answer(database, answer)


def insert_answer(database: sqlite3.Connection, answer: Answer, receipt: str | None = None) -> None:
    """A `receipt` names an editor's answer, so that it can be sent again or undone."""
    document, label_sets, source, model = answer
    database.execute(
        "INSERT INTO answers (document, label_sets, time, source, model, receipt, weight) "
        "VALUES (?, ?, ?, ?, ?, ?, ?)",
        (
            add_document(database, document),
            as_json(label_sets),
            now(),
            source,
            model,
            receipt,
            document.weight,
        ),
    )


def undo_answers(database: sqlite3.Connection, receipt: str) -> None:
    """They stay in the store, and are no longer read."""
    database.execute("UPDATE answers SET undone = ? WHERE receipt = ? AND undone IS NULL", (now(), receipt))


def answered_documents(database: sqlite3.Connection, name: str, *, negations: bool) -> Iterator[Document]:
    """Each document once, with the latest answer under each label set.

    An answer that a program sent also replaces other texts under its id and language. One from the review
    page does not, since the exports that fill a queue often number their rows from 1. With `negations`,
    a label that is only known to be wrong is given as `not LABEL`.
    """
    # No lock is held between two queries, so a slow reader never keeps the server from writing.
    answers = database.execute(
        "SELECT answers.number, document, id, lang, answers.label_sets, answers.receipt, source, reason, "
        "weight FROM answers JOIN documents ON documents.number = document LEFT JOIN queue USING (document) "
        "WHERE undone IS NULL ORDER BY answers.number"
    ).fetchall()
    labels: dict[int, dict[str, Labels]] = {}
    latest_text: dict[tuple[str, str], int] = {}
    selected, latest_source, weights = set(), {}, {}
    for row, number, id_, lang, label_sets, receipt, source, reason, weight in answers:
        earlier = labels.pop(number, {})
        if id_ is not None and receipt is None:
            earlier |= labels.pop(latest_text.get((id_, lang), number), {})
        latest_text[id_, lang], latest_source[number], weights[number] = number, source, weight
        try:
            labels[number] = earlier | _LABEL_SETS.decode(label_sets)
        except msgspec.DecodeError as error:
            raise MhanError(
                f'{name}: row {row} of "answers" is damaged ({error}); give it `label_sets` such as '
                '{"tags": ["sport"]}, or set its `undone`'
            ) from None
        if reason not in (None, RANDOM, SPOT_CHECK):
            selected.add(number)
    for number, by_set in labels.items():
        label_sets = {
            key: _spelt(given) for key, given in by_set.items() if negations or isinstance(given, list)
        }
        if not label_sets:
            continue
        yield replace(
            read_document(database, number),
            labels=next(iter(label_sets.values())),
            label_sets=label_sets,
            place=f"{name}:{number}",
            weight=weights[number],
            selected=number in selected or latest_source[number] == SUBJECT,
            partial=latest_source[number] == SUBJECT,
            from_store=True,
        )


def _spelt(given: Labels) -> tuple[str, ...]:
    if isinstance(given, Mapping):
        return tuple(NEGATION + label for label in given.get(WRONG, ()))
    return tuple(given)


def recent_labels(store: Store) -> dict[str, list[str]]:
    """The labels in the latest answers, by label set, the latest first. The model may not know them yet."""
    with store.reading() as database:
        rows = database.execute(
            "SELECT label_set.key, label.value FROM answers, json_each(label_sets) AS label_set, "
            "json_each(label_set.value) AS label "
            "WHERE label.type = 'text' AND undone IS NULL AND number > (SELECT max(number) FROM answers) - ? "
            "GROUP BY 1, 2 ORDER BY max(number) DESC",
            [_RECENT_ANSWERS],
        ).fetchall()
    labels = defaultdict(list)
    for name, label in rows:
        labels[name].append(label)
    return labels
