"""The store's review queue. Each story is lent to one editor at a time."""

import json
import sqlite3
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from mhan.data.document import Document
from mhan.errors import MhanError
from mhan.io.store.answers import RANDOM, SPOT_CHECK, SUBJECT, Answer, Labels, insert_answer, undo_answers
from mhan.io.store.database import Store, add_document, as_json, read_document

# An open page renews its hold. The story of a page that was closed goes to another editor after this time.
HOLD_SECONDS = 300
# While other stories wait, one answer in so many is a spot check.
_SPOT_CHECK_TURN = 5
_STORIES = "queue JOIN documents ON documents.number = document"


class Entry(NamedTuple):
    """A story for an editor. `reason` says why it is queued, and `model` is the id of what chose it.

    `label_sets` are the sets to answer, each with the labels to check: those that `--auto` gave, or those
    that a likely mistake has now. Stories with one `subject`, its `name` and `words`, get one answer.
    """

    document: Document
    reason: str
    label_sets: Mapping[str, Sequence[str]]
    model: str | None
    subject: Mapping[str, Any] | None = None


def enqueue(store: Store, entries: Iterable[Entry]) -> int:
    """Give the number of stories that now wait because of these entries."""
    with store.writing() as database:
        return sum(insert_entry(database, entry) for entry in entries)


def insert_entry(database: sqlite3.Connection, entry: Entry) -> bool:
    """Queue a story unless it is queued or answered already, and say whether it now waits for an answer.

    One that is drawn at random always joins the sample, which would otherwise lack the doubtful stories.
    """
    number, is_drawn = add_document(database, entry.document), entry.reason in (RANDOM, SPOT_CHECK)
    query = "SELECT reason, receipt FROM queue WHERE document = ?"
    reason, receipt = database.execute(query, [number]).fetchone() or (None, None)
    if reason in (RANDOM, SPOT_CHECK) and (reason, entry.reason) != (RANDOM, SPOT_CHECK):
        return False
    is_answered = database.execute("SELECT 1 FROM answers WHERE document = ? AND undone IS NULL", [number])
    is_waiting = reason and receipt is None
    if not is_drawn and (is_answered.fetchone() or (is_waiting and not entry.subject)):
        return False
    # To name a subject does not say what else its stories are about.
    receipt = receipt if is_drawn and reason != SUBJECT else None
    subject = entry.subject and as_json(entry.subject)
    database.execute(
        "INSERT INTO queue (document, reason, label_sets, model, subject, receipt) "
        "VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (document) "
        "DO UPDATE SET reason = ?2, label_sets = ?3, model = ?4, subject = ?5, receipt = ?6",
        (number, entry.reason, as_json(entry.label_sets), entry.model, subject, receipt),
    )
    return receipt is None


def stored_digests(store: Store) -> set[str]:
    """Name the stories that wait or have an answer. One that an editor left out of a subject has neither."""
    query = (
        "SELECT digest FROM documents WHERE number IN (SELECT document FROM queue WHERE receipt IS NULL "
        "UNION SELECT document FROM answers WHERE undone IS NULL)"
    )
    with store.reading() as database:
        return {key for (key,) in database.execute(query)}


def take(store: Store, editor: str, skipped: Collection[str] = (), wanted: str | None = None) -> list[Entry]:
    """Lend the editor a story, or all of a subject's: the `wanted` one, the one they hold, or else the next.

    Stories are named by their digests.
    """
    is_free = "receipt IS NULL AND (editor IS NULL OR editor = :editor OR held_until < :now)"
    values = {"editor": editor, "now": time.time(), "skipped": as_json(list(skipped)), "wanted": wanted}
    with store.writing() as database:
        (answers,) = database.execute("SELECT count(DISTINCT receipt) FROM queue").fetchone()
        first = database.execute(
            f"SELECT document, subject FROM {_STORIES} WHERE {is_free} "
            "AND digest NOT IN (SELECT value FROM json_each(:skipped)) "
            "ORDER BY digest IS :wanted DESC, editor IS :editor DESC, "
            f"(reason = '{SPOT_CHECK}') = :is_turn DESC, subject IS NULL, queue.number LIMIT 1",
            values | {"is_turn": (answers + 1) % _SPOT_CHECK_TURN == 0},
        ).fetchone()
        database.execute("UPDATE queue SET editor = NULL WHERE editor = ? AND receipt IS NULL", [editor])
        if first is None:
            return []
        database.execute(
            "UPDATE queue SET editor = :editor, held_until = :now + :hold "
            f"WHERE {is_free} AND (document = :document OR subject = :subject)",
            values | {"hold": HOLD_SECONDS, "document": first[0], "subject": first[1]},
        )
        rows = database.execute(
            "SELECT document, reason, label_sets, model FROM queue "
            "WHERE editor = ? AND receipt IS NULL ORDER BY number",
            [editor],
        ).fetchall()
        subject = first[1] and json.loads(first[1])
        return [
            Entry(read_document(database, number), reason, json.loads(sets), model, subject)
            for number, reason, sets, model in rows
        ]


def hold(store: Store, editor: str) -> bool:
    """Renew the editor's hold, unless their story has gone to another."""
    with store.writing() as database:
        update = "UPDATE queue SET held_until = ? WHERE editor = ? AND receipt IS NULL"
        return database.execute(update, (time.time() + HOLD_SECONDS, editor)).rowcount > 0


def submit(
    store: Store, receipt: str, stories: Mapping[str, Mapping[str, Labels]], model: str | None
) -> None:
    """Store each story's labels, once for a `receipt`. A story without a label set just leaves the queue.

    An answer that arrives after its hold has run out is kept too.
    """
    with store.writing() as database:
        if database.execute("SELECT 1 FROM answers WHERE receipt = ?", [receipt]).fetchone():
            return
        for key, label_sets in stories.items():
            query = f"SELECT document, reason FROM {_STORIES} WHERE digest = ?"
            number, reason = database.execute(query, [key]).fetchone() or (None, None)
            if number is None:
                raise MhanError("this answer is to a story of another store")
            if label_sets:
                document, source = read_document(database, number), SUBJECT if reason == SUBJECT else "review"
                insert_answer(database, Answer(document, label_sets, source, model), receipt)
            database.execute("UPDATE queue SET receipt = ? WHERE document = ?", (receipt, number))


def undo(store: Store, receipt: str, editor: str) -> None:
    """The answer is kept but no longer counts, and its stories go back to the editor."""
    with store.writing() as database:
        undo_answers(database, receipt)
        database.execute(
            "UPDATE queue SET receipt = NULL, editor = ?, held_until = ? WHERE receipt = ?",
            (editor, time.time() + HOLD_SECONDS, receipt),
        )


def count_stories(store: Store) -> dict[str, int]:
    with store.reading() as database:
        total, answered = database.execute("SELECT count(*), count(receipt) FROM queue").fetchone()
    return {"waiting": total - answered, "answered": answered}
