"""Connect to a database, and read the rows of a query as documents."""

import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from mhan.data.document import Document, Layout, ReadOptions
from mhan.errors import MhanError, import_extra
from mhan.io.header import unique_names
from mhan.io.rows import documents_from_rows
from mhan.system.database_urls import PASSWORD, with_password

if TYPE_CHECKING:
    from sqlalchemy import URL, Connection

_FETCHED_ROWS = 100
_SELECTS = re.compile(r"(?:[\s(\ufeff]|--[^\n]*|/\*.*?\*/)*+(select|with|values|table)\b", re.I | re.S)


def read_url(url: str, options: ReadOptions, layout: Layout) -> Iterator[Document]:
    """The rows come through a cursor on the server, in a transaction that is never committed."""
    query = _checked_query(options, layout)
    with connect(url, must_exist=True) as connection:
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql("PRAGMA query_only = ON").close()
        # With no parameters, the driver leaves alone the % of a LIKE.
        connection.execution_options(yield_per=_FETCHED_ROWS, no_parameters=True, postgresql_readonly=True)
        with connection.exec_driver_sql(query) as rows:
            yield from _documents(rows.keys(), rows, options, layout)


def read_sqlite(database: sqlite3.Connection, options: ReadOptions, layout: Layout) -> Iterator[Document]:
    query = _checked_query(options, layout)
    database.execute("PRAGMA query_only = ON")
    try:
        rows = database.execute(query)
        yield from _documents([column[0] for column in rows.description], rows, options, layout)
    except (sqlite3.OperationalError, sqlite3.ProgrammingError) as error:
        raise MhanError(f"{layout.path}: the database says: {error}") from None


@contextmanager
def connect(url: str, *, must_exist: bool = False) -> Iterator["Connection"]:
    """Whatever the database refuses within the block becomes a message without the password."""
    sqlalchemy = import_extra("sqlalchemy", "sql")
    try:
        engine = sqlalchemy.create_engine(_parsed(url), poolclass=sqlalchemy.NullPool, hide_parameters=True)
    except ImportError as error:
        raise MhanError(f'{url}: this database needs the driver "{error.name}"; install it') from None
    except (sqlalchemy.exc.ArgumentError, ValueError):
        raise MhanError(
            f"{url}: is no URL of a database that SQLAlchemy knows; "
            "write one such as postgresql://USER:PASSWORD@HOST/DATABASE"
        ) from None
    if must_exist and _is_missing_file(engine.url):
        raise MhanError(f"{url}: no such file")
    try:
        with engine.connect() as connection:
            yield connection
    except sqlalchemy.exc.SQLAlchemyError as error:
        raise MhanError(f"{url}: the database says: {str(getattr(error, 'orig', error)).strip()}") from None


def _parsed(url: str) -> "URL":
    from sqlalchemy import make_url

    # SQLAlchemy would take the rest of such a password for the host, which errors then name.
    if (password := PASSWORD.search(with_password(url))) and "@" in password[2]:
        raise MhanError(f"{url}: the password holds an @; write %40 for it")
    parsed = make_url(with_password(url))
    return parsed.set(drivername="postgresql") if parsed.drivername == "postgres" else parsed


def _is_missing_file(url: "URL") -> bool:
    """SQLite would make an empty database in its place."""
    if url.get_backend_name() != "sqlite":
        return False
    name = url.database or ""
    return not Path(unquote(urlsplit(name).path) if name.startswith("file:") else name).is_file()


def _checked_query(options: ReadOptions, layout: Layout) -> str:
    example = '--query "SELECT id, title, text FROM articles" (`query` in a config)'
    if not options.query:
        raise MhanError(f"{layout.path}: is a database; choose its documents, as in {example}")
    if not _SELECTS.match(options.query):
        raise MhanError(f"{layout.path}: the query must be a SELECT, as in {example}")
    return options.query


def _documents(
    columns: Iterable[str], rows: Iterable[Sequence[Any]], options: ReadOptions, layout: Layout
) -> Iterator[Document]:
    names = unique_names(columns)
    named_rows = (
        (f"{layout.path}:{number}", dict(zip(names, cells, strict=True)), None)
        for number, cells in enumerate(rows, 1)
    )
    return documents_from_rows(named_rows, options, layout, fixed=True)
