"""Refuse a query that no input answers, which would leave the user believing that it chose the documents."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from mhan.errors import MhanError
from mhan.io.detection import binary_format
from mhan.io.sources import CHUNK_BYTES, Source, expand_paths
from mhan.io.store.database import has_store_header
from mhan.system.database_urls import is_database_url


def refuse_unused_query(query: str | None, paths: Sequence[str | Path]) -> None:
    if query and not any(map(_takes_query, paths)):
        raise MhanError(
            "the query chooses the rows of a database, and none is among its inputs; leave out --query "
            "(`query` in a config), or give a database's URL or the path of a SQLite file"
        )


def _takes_query(path: str | Path) -> bool:
    """A pipe does not count as a database, since looking into it would use it up."""
    if files := expand_paths([path]):
        return any(_is_database(file) for file in files if file.is_file())
    return is_database_url(path)


def _is_database(file: Path) -> bool:
    """A store of answers is a SQLite file too, but takes no query."""
    with (source := Source(str(file), partial(file.open, "rb"))).open() as stream:
        head = stream.peek(CHUNK_BYTES)
    return binary_format(source, head) == "sqlite" and not has_store_header(head)
