"""Choose the documents to ask about, and the candidates to offer for each."""

import heapq
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice, zip_longest

import numpy as np

from mhan.annotation.names import name_scorer
from mhan.annotation.prompt import Question
from mhan.annotation.student import Student
from mhan.annotation.task import CANDIDATES, Task
from mhan.data.batching import batches
from mhan.data.copies import copy_groups, fingerprint, sketch, stacked
from mhan.data.document import Document
from mhan.data.findings import counted
from mhan.data.stray_languages import why_unusable
from mhan.data.targets import Targets
from mhan.kernels.ragged import Floats, Ints
from mhan.system.progress import tracked

# Documents are chosen from a sample of so many times the budget, or of at least so many.
_POOL_FACTOR, _SMALLEST_POOL = 10, 10_000
# The student learns again after each round. The first rounds only seek variety.
_ROUNDS, _VARIED_ROUNDS, _LARGEST_ROUND = 10, 2, 1000
# A later round is chosen for variety among so many times its size of the most doubtful.
_DOUBTFUL_FACTOR = 3
_ARCHIVE_SAMPLE, _DOCUMENTS_AT_ONCE = 500, 100

logger = logging.getLogger(__name__)


def read_pool(documents: Iterable[Document], budget: int) -> list[Document]:
    """Draw a sample of the usable documents, each text once. It goes by their hashes, so it is in random
    order and the same in every run."""
    size, left_out, pool = max(_POOL_FACTOR * budget, _SMALLEST_POOL), Counter[str](), dict[int, Document]()
    for batch in batches(tracked(documents, "Reading documents")):
        for document in batch:
            if why := why_unusable(document):
                left_out[why] += 1
            else:
                pool.setdefault(fingerprint(document), replace(document, row=None))
        if len(pool) > 2 * size:
            pool = dict(heapq.nsmallest(size, pool.items()))
    for why, count in left_out.items():
        logger.warning("%s left out: %s", counted(count), why)
    return [pool[key] for key in sorted(pool)[:size]]


class Questions:
    """Makes each round's questions from the `pool`.

    `answered` and `asked` are by fingerprint, and the caller adds to them between the rounds.
    """

    def __init__(
        self,
        task: Task,
        pool: Sequence[Document],
        answered: Mapping[int, Document],
        asked: Mapping[int, object],
    ) -> None:
        self._task, self._answered, self._asked = task, answered, asked
        documents = {fingerprint(document): document for document in pool}
        documents |= {key: document for key, document in answered.items() if key not in documents}
        self._keys, self._documents = list(documents), list(documents.values())
        self._read = [document.without_addresses() for document in self._documents]
        self._groups = copy_groups(stacked(map(sketch, self._documents)))
        self._student = Student(self._read, task.prior(self._documents))

    @property
    def open_rows(self) -> Ints:
        """The documents that may be asked about: one of each group of near copies that has not been."""
        is_asked = np.array([key in self._asked for key in self._keys])
        groups, firsts = np.unique(self._groups, return_index=True)
        return np.sort(firsts[~np.isin(groups, self._groups[is_asked])])

    def next_round(self, budget: int) -> list[Question]:
        """Gives none when the budget or the pool is spent."""
        size, rows = min(-(-budget // _ROUNDS), _LARGEST_ROUND), self.open_rows
        wanted = min(size, budget - len(self._asked), len(rows))
        if wanted <= 0:
            return []
        self.learn()
        if self._task.predictor or len(self._asked) >= _VARIED_ROUNDS * size:
            rows = self._student.by_doubt(rows)[: _DOUBTFUL_FACTOR * wanted]
        return self.about(self._student.varied(rows, wanted))

    def learn(self) -> None:
        """Teach the student the answers so far."""
        learnt = [row for row, key in enumerate(self._keys) if key in self._answered]
        labels = [self._answered[self._keys[row]].labels for row in learnt]
        self._student.learn(np.array(learnt, int), Targets.of(labels, self._task.label_set).values)

    def about(self, rows: Ints) -> list[Question]:
        label_set = self._task.label_set
        return [
            Question.of(self._documents[row], [label_set.labels[column] for column in columns], label_set)
            for row, columns in zip(rows.tolist(), self._candidates(rows), strict=True)
        ]

    def _candidates(self, rows: Ints) -> Iterable[Iterable[int]]:
        """A small set is offered whole. Of a large one, the student and the names take turns to propose."""
        if len(labels := self._task.label_set) <= CANDIDATES:
            yield from [range(len(labels))] * len(rows)
            return
        for block in np.array_split(rows, -(-len(rows) // _DOCUMENTS_AT_ONCE)):
            known, scores = self._student.scores(block)
            by_name = _best(self._name_scores([self._read[row] for row in block]))
            for learnt, named in zip(known[_best(scores)].tolist(), by_name.tolist(), strict=True):
                in_turns = dict.fromkeys(chain.from_iterable(zip_longest(learnt, named)))
                yield list(islice((column for column in in_turns if column is not None), CANDIDATES))

    @cached_property
    def _name_scores(self) -> Callable[[Sequence[Document]], Floats]:
        return name_scorer(self._task.label_set, self._task.embedding(), self._read[:_ARCHIVE_SAMPLE])


def _best(scores: Floats) -> Ints:
    """The columns of each row's highest scores, in order."""
    count = min(CANDIDATES, scores.shape[1])
    best = np.argpartition(-scores, range(count), axis=1) if count else np.zeros(scores.shape, int)
    return best[:, :count]
