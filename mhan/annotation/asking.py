"""Spend a budget of requests, round by round."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from statistics import fmean
from threading import Event

from mhan.annotation.journal import Journal
from mhan.annotation.prompt import Answer, Question
from mhan.annotation.questions import Questions
from mhan.annotation.task import Task
from mhan.data.document import Document
from mhan.data.findings import counted, some
from mhan.errors import MhanError
from mhan.system.progress import progress

Teacher = Callable[[Question], Answer]

_ESTIMATE_SAMPLE = 100
# After so many unusable answers in a row, the rest of the budget would be wasted too.
_MOST_FAULTS_IN_A_ROW = 25

logger = logging.getLogger(__name__)


def annotate(
    task: Task,
    pool: Sequence[Document],
    teacher: Teacher,
    journal: Journal,
    budget: int,
    *,
    workers: int = 1,
    dry_run: bool = False,
) -> None:
    """The `budget` includes the requests that the journal has from earlier runs."""
    given = {label for document in journal.answered.values() for label in document.labels}
    if given and given.isdisjoint(task.label_set.columns):
        raise MhanError(
            f"{journal.path}: has labels of another set, such as {some(sorted(given))}; choose another --out"
        )
    questions, before = Questions(task, pool, journal.answered, journal.outcomes), len(journal.outcomes)
    if before:
        logger.info("%s asked about in earlier runs, and not again", counted(before))
    if (total := min(budget - before, len(rows := questions.open_rows))) <= 0:
        logger.info(
            "The budget is spent; raise --budget for more"
            if len(rows)
            else "No document is left to ask about"
        )
        return
    tokens = total * fmean(question.estimated_tokens for question in questions.about(rows[:_ESTIMATE_SAMPLE]))
    logger.info("Asking about %s will take about %s tokens", counted(total), f"{round(tokens, -2):,.0f}")
    if dry_run:
        return
    requests = _Requests(teacher, journal)
    with journal.appending(), ThreadPoolExecutor(workers) as executor, progress("Asking") as report:
        try:
            while chosen := questions.next_round(budget):
                # The first request goes alone, since it shows whether the address and the key are right.
                for part in (chosen[:1], chosen[1:]):
                    for _ in executor.map(requests.make, part):
                        report((len(journal.outcomes) - before) / total)
        finally:
            requests.stopped.set()


def summary(journal: Journal) -> str:
    empty = sum(not document.labels for document in journal.answered.values())
    parts = [
        f"{journal.path} has {counted(len(journal.answered))}" + f", {empty:,} with no label" * bool(empty)
    ]
    if faults := Counter(journal.faults):
        parts.append(
            "Answers left out: " + ", ".join(f"{count:,} {fault}" for fault, count in faults.most_common())
        )
    if journal.unlisted:
        parts.append(f"Labels left out in this run, as not on the list: {journal.unlisted:,}")
    return ". ".join(parts) + "."


class _Requests:
    """Once they are `stopped`, no new request starts, but the answers on their way are still written."""

    def __init__(self, teacher: Teacher, journal: Journal) -> None:
        self._teacher, self._journal, self._faults_in_a_row, self.stopped = teacher, journal, 0, Event()

    def make(self, question: Question) -> None:
        if self.stopped.is_set():
            return
        try:
            self._ask(question)
        except BaseException:
            self.stopped.set()
            raise

    def _ask(self, question: Question) -> None:
        self._journal.note_sent(question.document)
        try:
            answer = self._teacher(question)
        except MhanError:
            self._journal.note_failure(question.document)
            raise
        self._journal.note_answer(question.document, answer)
        self._faults_in_a_row = self._faults_in_a_row + 1 if answer.fault else 0
        if self._faults_in_a_row >= _MOST_FAULTS_IN_A_ROW:
            raise MhanError(
                f"{_MOST_FAULTS_IN_A_ROW} answers in a row could not be used (the last: {answer.fault}); "
                "try another --llm-model, or give the server a longer context"
            )
