"""Predict over a stream of documents, in order and in bounded memory, on one process or several."""

import threading
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from queue import Empty, Queue
from typing import TYPE_CHECKING, Any

from mhan.data.batching import BATCH_CHARACTERS, BATCH_DOCUMENTS, batches
from mhan.data.document import Document
from mhan.runtime.predictor import Predictor

if TYPE_CHECKING:
    from concurrent.futures import Future

    from mhan.batch.pools import Pool
    from mhan.io.writer import Writer

# An empty batch says that the input has paused, so whatever is under way should come out now.
Batches = Iterable[list[Document]]
Answers = Iterator[tuple[list[Document], list[dict[str, Any]]]]
_PAUSE_SECONDS = 0.02


@dataclass(frozen=True)
class Request:
    """The options that shape a prediction. `live` documents come a few at a time, as in a pipe."""

    label_set: str | None
    top_k: int
    threshold: float | None
    auto: bool = False
    live: bool = False

    def answer(self, predictor: Predictor, documents: list[Document]) -> list[dict[str, Any]]:
        return predictor.answer(documents, self.label_set, self.top_k, self.threshold, self.auto, self.live)


@dataclass
class Tally:
    """How many documents were answered, and why some could not be classified or got no label."""

    documents: int = 0
    errors: Counter[str] = field(default_factory=Counter)
    abstentions: Counter[str] = field(default_factory=Counter)

    def add(self, other: "Tally") -> None:
        self.documents += other.documents
        self.errors += other.errors
        self.abstentions += other.abstentions


def live_batches(documents: Iterable[Document]) -> Batches:
    """Batches of whatever has arrived, for a pipe that may keep the next document waiting."""
    arrived: Queue[Document | BaseException | None] = Queue(BATCH_DOCUMENTS)
    item: Document | BaseException | None = None

    def read() -> None:
        try:
            waiting = 0
            for document in documents:
                arrived.put(document)
                if (waiting := waiting + document.size) >= BATCH_CHARACTERS:
                    arrived.join()  # The queue bounds the number of documents, but not their size.
                    waiting = 0
            arrived.put(None)
        except BaseException as error:
            arrived.put(error)

    def until_pause() -> Iterator[Document]:
        nonlocal item
        while isinstance(item, Document):
            arrived.task_done()
            yield item
            try:
                item = arrived.get(timeout=_PAUSE_SECONDS)
            except Empty:
                return

    threading.Thread(target=read, daemon=True).start()
    while True:
        item = arrived.get()
        yield from batches(until_pause())
        yield []
        if isinstance(item, BaseException):
            raise item
        if item is None:
            return


def in_one_process(predictor: Predictor, request: Request, stream: Batches) -> Answers:
    return ((batch, request.answer(predictor, batch)) for batch in stream)


def in_pool(pool: "Pool", request: Request, stream: Batches) -> Answers:
    """Keep two batches under way for each worker, and yield the answers in order."""
    pending: deque[tuple[list[Document], Future[list[dict[str, Any]]]]] = deque()
    for batch in stream:
        if batch:
            pending.append((batch, pool.submit(_answer_packed, request, _Packed(batch))))
        while len(pending) > (2 * pool.size if batch else 0):
            done, future = pending.popleft()
            yield done, future.result()
    yield from ((done, future.result()) for done, future in pending)


def in_ranks(predictor: Predictor, request: Request, stream: Batches | None) -> Answers:
    """Predict on torchrun's ranks. The first has the `stream`, hands out batches and gathers the answers."""
    from itertools import islice

    from torch import distributed

    distributed.init_process_group("gloo")
    ranks, waiting = distributed.get_world_size(), filter(None, stream or ())
    try:
        while True:
            dealt = list(islice(waiting, ranks))
            shares = [*map(_Packed, dealt), *[_Packed([]) if dealt else None] * (ranks - len(dealt))]
            received: list[Any] = [None]
            distributed.scatter_object_list(received, None if stream is None else shares)
            if received[0] is None:
                return
            answers: list[Any] = [None] * ranks
            distributed.gather_object(
                request.answer(predictor, received[0].unpack()), None if stream is None else answers
            )
            yield from zip(dealt, answers, strict=False)
    finally:
        distributed.destroy_process_group()


def write_answers(answers: Answers, writer: "Writer") -> Tally:
    tally = Tally()
    for batch, predictions in answers:
        tally.documents += len(batch)
        for document, prediction in zip(batch, predictions, strict=True):
            writer.write(document, prediction)
            if "error" in prediction:
                tally.errors[prediction["error"]] += 1
            elif "abstained" in prediction:
                tally.abstentions[prediction["abstained"]] += 1
        writer.flush()
    return tally


class _Packed:
    """Documents on their way to another process. The user's other columns stay behind."""

    def __init__(self, documents: list[Document]) -> None:
        self._fields = [(doc.text, doc.title, doc.id, doc.lang, doc.error) for doc in documents]

    def unpack(self) -> list[Document]:
        return [
            Document(text, title, id=name, lang=lang, error=error)
            for text, title, name, lang, error in self._fields
        ]


def _answer_packed(predictor: Predictor, request: Request, packed: _Packed) -> list[dict[str, Any]]:
    return request.answer(predictor, packed.unpack())
