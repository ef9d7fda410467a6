"""The output of a run, which grows by each answer, and a log of the requests, so that none is made twice."""

import os
import threading
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from mhan.annotation.prompt import Answer
from mhan.data.copies import fingerprint
from mhan.data.document import LANGUAGE_MODEL, Document
from mhan.errors import MhanError
from mhan.io.json_bytes import spaced
from mhan.system.files import sole_writer, writing
from mhan.system.outputs import log_of

# How much a language model's labels count beside a person's.
WEIGHT = 0.5
_SENT, _ANSWERED, _FAILED = "lost when a run was killed", "answered", "failed"
_START_OF_A_LINE = b'{"id": '


class _Line(msgspec.Struct):
    text: str
    labels: list[str]
    title: str = ""
    source: str = ""


class _Request(msgspec.Struct):
    id: int
    outcome: str


class Journal:
    """`answered` has the labelled documents, and `outcomes` what came of each request, both by fingerprint.

    A request is logged before it is sent. If a kill loses its answer, it is not paid for again.
    """

    def __init__(self, path: Path, llm_name: str) -> None:
        self.path, self._log = path, log_of(path)
        self._source, self._lock = LANGUAGE_MODEL + llm_name, threading.Lock()
        lines = _read(path, _Line)
        if lines and not any(line.source.startswith(LANGUAGE_MODEL) for line in lines):
            raise _not_ours(path)
        documents = (Document(line.text, line.title, tuple(line.labels)) for line in lines)
        self.answered = {fingerprint(document): document for document in documents}
        logged = _read(self._log, _Request)
        # To delete the output is to start again.
        requests = logged if path.exists() else []
        latest = {request.id: request.outcome for request in requests} | dict.fromkeys(
            self.answered, _ANSWERED
        )
        self.outcomes = {key: outcome for key, outcome in latest.items() if outcome != _FAILED}
        self.unlisted = 0

    @property
    def faults(self) -> list[str]:
        """For each request that gave no labelled document, the reason."""
        return [outcome for outcome in self.outcomes.values() if outcome != _ANSWERED]

    @contextmanager
    def appending(self) -> Iterator[None]:
        """Drop any half line that a killed run left. A run that got no answer leaves no file."""
        with writing(self.path):
            if not self.path.exists():
                self._log.unlink(missing_ok=True)
            for path in (self.path, self._log):
                with path.open("a+b") as file:
                    file.seek(0)
                    whole, half = _split(file.read())
                    file.truncate(file.tell() - len(half))
                    file.write(b"\n" * (whole[-1:] not in (b"", b"\n")))
        try:
            yield
        finally:
            for path in () if self.outcomes else (self.path, self._log):
                path.unlink(missing_ok=True)

    def note_sent(self, document: Document) -> None:
        self._note(document, _SENT)

    def note_failure(self, document: Document) -> None:
        """The server gave no answer, so the document may be asked about again."""
        self._note(document, _FAILED)
        del self.outcomes[fingerprint(document)]

    def note_answer(self, document: Document, answer: Answer) -> None:
        if not answer.fault:
            known = {"lang": document.lang, "date": document.date, "title": document.title}
            line = {
                "id": document.id,
                **{name: value for name, value in known.items() if value},
                "text": document.text,
            }
            self._append(
                self.path, line | {"labels": answer.labels, "source": self._source, "weight": WEIGHT}
            )
            self.answered[fingerprint(document)] = Document(document.text, document.title, answer.labels)
        self._note(document, answer.fault or _ANSWERED)
        with self._lock:
            self.unlisted += answer.unlisted

    def _note(self, document: Document, outcome: str) -> None:
        self._append(self._log, {"id": fingerprint(document), "outcome": outcome})
        self.outcomes[fingerprint(document)] = outcome

    def _append(self, path: Path, value: Any) -> None:
        with self._lock, writing(path), path.open("ab") as file:
            file.write(spaced(value) + b"\n")
            file.flush()
            os.fsync(file.fileno())


@contextmanager
def open_journal(path: Path, llm_name: str) -> Iterator[Journal]:
    if path.suffix.lower() != ".jsonl" or path.is_dir():
        raise MhanError(f"{path}: give the name of a file that ends in .jsonl")
    with sole_writer(path, path.with_name(f".{path.name}.lock")):
        yield Journal(path, llm_name)


def _split(data: bytes) -> tuple[bytes, bytes]:
    """Split off a last line that was cut short. An editor may save a whole one without its line break."""
    last = data.rpartition(b"\n")[2].rpartition(b"\r")[2]
    if _START_OF_A_LINE.startswith(last[: len(_START_OF_A_LINE)]):
        try:
            msgspec.json.decode(last)
        except (msgspec.DecodeError, ValueError):
            return data[: len(data) - len(last)], last
    return data, b""


def _read(path: Path, kind: type) -> list[Any]:
    data = _split(path.read_bytes())[0].removeprefix(BOM_UTF8) if path.exists() else b""
    decoder: msgspec.json.Decoder[Any] = msgspec.json.Decoder(kind)
    values: list[Any] = []
    for number, line in enumerate(data.splitlines(), 1):
        try:
            values += decoder.decode_lines(line)
        except (msgspec.DecodeError, ValueError) as error:
            if not values:
                raise _not_ours(path) from None
            raise MhanError(f"{path}:{number}: is damaged ({error}); repair the line, or delete it") from None
    return values


def _not_ours(path: Path) -> MhanError:
    return MhanError(
        f"{path}: was not written by `mhan annotate`, or is damaged; move it, or choose another --out"
    )
