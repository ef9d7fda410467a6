"""A SQLite file. mhan's store gives the documents that have an answer, and any other those of a query."""

import io
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import IO

from mhan.data.document import Document, Layout, ReadOptions
from mhan.errors import MhanError
from mhan.io.databases import read_sqlite
from mhan.io.rows import default_language
from mhan.io.store.answers import answered_documents
from mhan.io.store.database import is_store


def read(file: IO[bytes], options: ReadOptions, layout: Layout) -> Iterator[Document]:
    # A plain file is opened by its name, so that SQLite's locks and journal apply.
    is_plain = isinstance(file, io.BufferedReader) and file.name == layout.path
    try:
        with closing(sqlite3.connect(layout.path if is_plain else ":memory:")) as database:
            if not is_plain:
                database.deserialize(file.read())
            read_database = _read_store if is_store(database, layout.path) else read_sqlite
            yield from read_database(database, options, layout)
    except sqlite3.Error as error:
        raise MhanError(f"{layout.path}: cannot be read ({error}); copy it again") from None


def _read_store(database: sqlite3.Connection, options: ReadOptions, layout: Layout) -> Iterator[Document]:
    layout.format = "store"
    if not database.execute("SELECT 1 FROM answers WHERE undone IS NULL LIMIT 1").fetchall():
        raise MhanError(f"{layout.path}: holds no answers yet; editors give them at /review of `mhan serve`")
    for document in answered_documents(database, layout.path, negations=not options.for_new_model):
        row = {name: getattr(document, name) for name in ("id", "lang", "title", "text", "label_sets")}
        document = replace(document, lang=document.lang or default_language(options), row=row)
        if not options.need_labels:
            document = replace(document, labels=(), label_sets=None, labels_missing=True)
        yield document
