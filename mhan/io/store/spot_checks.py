"""Queue a few of the documents that go through `--auto`, and measure its precision on their answers."""

import json
import random
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from mhan.data.document import Document
from mhan.data.label_set import LabelSet
from mhan.data.relabelling import relabel
from mhan.io.store.answers import SPOT_CHECK
from mhan.io.store.database import Store
from mhan.io.store.queue import Entry, insert_entry

# No more of one model's spot checks wait at a time.
MOST_WAITING = 100
# The precision is measured on so many of the latest spot checks, and given for so many of the latest models.
_LATEST_CHECKS, _LATEST_MODELS = 1000, 3

_Batch = tuple[list[Document], list[dict[str, Any]]]


class Precision(NamedTuple):
    """Of the `labels` that a model gave unattended and that editors then checked, so many were `right`."""

    model: str
    label_set: str
    right: int
    labels: int


class SpotChecks:
    """Documents that get no label are drawn too, so that the answers are a sample for `calibrate`."""

    def __init__(self, share: float) -> None:
        self._share, self._random = share, random.Random()
        self._drawn: list[Entry] = []
        self._offered = 0

    def draw(self, documents: int) -> list[int]:
        """The positions to check among so many documents."""
        return [position for position in range(documents) if self._random.random() < self._share]

    def add(self, document: Document, prediction: Mapping[str, Any]) -> None:
        """Keep a uniform sample of what was drawn, in random order (reservoir sampling)."""
        if "error" in prediction:
            return
        decisions = prediction.get("label_sets") or {prediction["label_set"]: prediction}
        given = {name: decision["labels"] for name, decision in decisions.items()}
        entry = Entry(
            replace(document, lang=prediction["lang"], row=None), SPOT_CHECK, given, prediction["model"]
        )
        self._offered += 1
        if (place := self._random.randrange(self._offered)) < MOST_WAITING:
            self._drawn.insert(place, entry)
            if len(self._drawn) > MOST_WAITING:
                del self._drawn[place + 1]

    def watch(self, answers: Iterable[_Batch]) -> Iterator[_Batch]:
        """Draw from batches of documents and their predictions as they pass."""
        for documents, predictions in answers:
            for position in self.draw(len(documents)):
                self.add(documents[position], predictions[position])
            yield documents, predictions

    def pop_all(self) -> list[Entry]:
        drawn, self._drawn, self._offered = self._drawn, [], 0
        return drawn


def enqueue_spot_checks(store: Store, entries: list[Entry]) -> int:
    """Queue as many as there is room for, and give their number."""
    query = "SELECT count(*) FROM queue WHERE receipt IS NULL AND reason = ? AND model = ?"
    with store.writing() as database:
        return sum(
            insert_entry(database, entry)
            for entry in entries
            if database.execute(query, (SPOT_CHECK, entry.model)).fetchone()[0] < MOST_WAITING
        )


def reached_precision(store: Store, label_sets: Mapping[str, LabelSet]) -> list[Precision]:
    """The latest model comes first. Feedback does not count, since it is mostly sent for mistakes.

    Labels are compared under the names that `label_sets` has for them now, and retired ones do not count.
    """
    with store.reading() as database:
        checks = database.execute(
            "SELECT queue.model, queue.label_sets, answers.label_sets FROM queue JOIN answers "
            "USING (document, receipt) WHERE reason = ? ORDER BY queue.number DESC LIMIT ?",
            (SPOT_CHECK, _LATEST_CHECKS),
        ).fetchall()
    verdicts: defaultdict[tuple[str, str], list[bool]] = defaultdict(list)
    for model, given, answered in checks:
        given = json.loads(given)
        for name, truth in json.loads(answered).items():
            former = label_sets[name].former if name in label_sets else {}
            right = relabel(truth if isinstance(truth, list) else (), former, ())
            for label in relabel(given.get(name, ()), former, ()):
                verdicts[model, name].append(label in right)
    models = list(dict.fromkeys(model for model, _ in verdicts))[:_LATEST_MODELS]
    return [Precision(*key, sum(right), len(right)) for key, right in verdicts.items() if key[0] in models]
