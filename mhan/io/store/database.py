"""The store's file, its tables and its transactions."""

import hashlib
import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from mhan.data.document import Document
from mhan.errors import MhanError

# SQLite keeps both numbers in the file's header. Users keep their stores, so every version must still open.
APPLICATION_ID, VERSION = int.from_bytes(b"mhan"), 1
_APPLICATION_ID_BYTES = slice(68, 72)
_LOCK_SECONDS = 10
# docs/review.md describes the columns.
_SCHEMA = f"""
CREATE TABLE documents (
    number INTEGER PRIMARY KEY, digest TEXT NOT NULL UNIQUE,
    id TEXT, lang TEXT, date TEXT, title TEXT NOT NULL, text TEXT NOT NULL
);
CREATE TABLE answers (
    number INTEGER PRIMARY KEY, document INTEGER NOT NULL REFERENCES documents, label_sets TEXT NOT NULL,
    time TEXT NOT NULL, source TEXT NOT NULL, model TEXT, receipt TEXT, undone TEXT,
    weight REAL NOT NULL DEFAULT 1
);
CREATE TABLE queue (
    number INTEGER PRIMARY KEY, document INTEGER NOT NULL UNIQUE REFERENCES documents, reason TEXT NOT NULL,
    label_sets TEXT NOT NULL, model TEXT, subject TEXT, editor TEXT, held_until REAL, receipt TEXT
);
CREATE INDEX answers_by_document ON answers (document);
CREATE INDEX answers_by_receipt ON answers (receipt);
CREATE INDEX queue_by_receipt ON queue (receipt);
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {VERSION}
"""


class StoreError(MhanError):
    """The file cannot be used now, through no fault of the request."""


class Store:
    """Opens the store at `path`, or makes a new one. Any thread or process may use it at any time.

    It has no write-ahead log, so the one file holds every answer, even after a crash.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        with self.writing() as database:
            if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
                for statement in _SCHEMA.split(";"):
                    database.execute(statement)
            if not is_store(database, str(path)):
                raise MhanError(f"{path}: is another program's database; name a new file for the store")

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, _LOCK_SECONDS, isolation_level=None)) as database:
                yield database
        except sqlite3.Error as error:
            raise StoreError(f"{self.path}: cannot be used as a store ({error})") from None

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """One transaction, which is on the disk when the block ends."""
        with self.reading() as database, database:
            database.execute("PRAGMA synchronous = EXTRA")
            database.execute("BEGIN IMMEDIATE")
            yield database


def is_store(database: sqlite3.Connection, name: str) -> bool:
    if database.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        return False
    if (version := database.execute("PRAGMA user_version").fetchone()[0]) > VERSION:
        raise MhanError(f"{name}: is a store of version {version}, from a later release; upgrade mhan")
    return True


def has_store_header(head: bytes) -> bool:
    return int.from_bytes(head[_APPLICATION_ID_BYTES]) == APPLICATION_ID


def digest(document: Document) -> str:
    return hashlib.sha256(json.dumps([document.id, document.title, document.text]).encode()).hexdigest()


def add_document(database: sqlite3.Connection, document: Document) -> int:
    """Give the document's number. Its text is stored once, however often it is queued or answered."""
    database.execute(
        "INSERT INTO documents (digest, id, lang, date, title, text) VALUES (?, ?, ?, ?, ?, ?) "
        "ON CONFLICT (digest) DO UPDATE "
        "SET lang = coalesce(excluded.lang, lang), date = coalesce(excluded.date, date)",
        (key := digest(document), document.id, document.lang, document.date, document.title, document.text),
    )
    return database.execute("SELECT number FROM documents WHERE digest = ?", [key]).fetchone()[0]


def read_document(database: sqlite3.Connection, number: int) -> Document:
    query = "SELECT text, title, id, lang, date FROM documents WHERE number = ?"
    ((text, title, id_, lang, date),) = database.execute(query, [number]).fetchall()
    return Document(text, title, id=id_, lang=lang, date=date)


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
