"""Predictions as a table of a database. It is written in one transaction, once the last row is in."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, datetime
from decimal import Decimal
from itertools import islice
from typing import Any
from uuid import UUID

import sqlalchemy as sql
from sqlalchemy.dialects import postgresql

from mhan.errors import MhanError
from mhan.io.databases import connect
from mhan.io.outputs.table import Table, cell_text
from mhan.system.arrays import checksum
from mhan.system.database_urls import is_database_url

_BATCH_ROWS = 100
_LARGEST_INTEGER = 2**63 - 1
_JSON = sql.JSON(none_as_null=True)
# The column for each kind of value. Any other kind, or a mixture, is written as text.
_TYPES: dict[object, sql.types.TypeEngine[Any]] = {
    str: sql.UnicodeText(),
    bool: sql.Boolean(),
    int: sql.BigInteger(),
    float: sql.Double(),
    Decimal: sql.Numeric(),
    bytes: sql.LargeBinary(),
    UUID: sql.Uuid(),
    date: sql.Date(),
    datetime: sql.DateTime(),
    "datetime with zone": sql.DateTime(timezone=True),
    (list, str): _JSON.with_variant(postgresql.ARRAY(sql.Text), "postgresql"),
    (list, int): _JSON.with_variant(postgresql.ARRAY(sql.BigInteger), "postgresql"),
    "scores": _JSON.with_variant(postgresql.JSONB(none_as_null=True), "postgresql"),
}
_ADDED_KINDS = {"labels": (list, str), "names": (list, str), "scores": "scores"}


@contextmanager
def open_table(out: str, name: str, prefix: str) -> Iterator[Table]:
    """`out` is a URL or a SQLite file. `name` may start with a schema, as in `reports.tags`."""
    url = out if is_database_url(out) else sql.URL.create("sqlite", database=out).render_as_string()
    schema, _, name = name.rpartition(".")
    with connect(url) as connection:  # A wrong password or table is refused before any work.
        _earlier_receipt(connection, sql.Table(name, sql.MetaData(), schema=schema or None), out)
    with tempfile.TemporaryFile() as spool:
        yield (rows := Table(spool, url, prefix))
        kinds = _column_kinds(rows)
        columns = [
            sql.Column(cell_text(column), _TYPES[kind], key=f"column_{position}")
            for position, (column, kind) in enumerate(zip(rows.columns, kinds, strict=True))
        ]
        table = sql.Table(name, sql.MetaData(), *columns, schema=schema or None)
        with connect(url) as connection:
            _make_empty(connection, table, checksum(repr([rows.columns, kinds]).encode())[:16], out)
            records = (dict(zip(table.c.keys(), map(_stored, row, kinds), strict=True)) for row in rows)
            while batch := list(islice(records, _BATCH_ROWS)):
                connection.execute(table.insert(), batch)
            connection.commit()


def _make_empty(connection: sql.Connection, table: sql.Table, layout: str, out: str) -> None:
    """An earlier table with the same columns stays, and so keeps its indexes, grants and views."""
    if connection.dialect.name == "sqlite":  # Its driver would begin only at the first row.
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    receipt = _receipt_prefix(connection, table, len(table.columns)) + layout
    if (earlier := _earlier_receipt(connection, table, out)) == receipt:
        if connection.dialect.name == "postgresql":  # Two runs at once would each leave their rows.
            quoted = connection.dialect.identifier_preparer.format_table(table)
            connection.exec_driver_sql(f"LOCK TABLE {quoted} IN EXCLUSIVE MODE")
        connection.execute(table.delete())
        return
    if earlier:
        table.drop(connection)
    table.append_constraint(sql.CheckConstraint("1 = 1", name=receipt))
    table.create(connection)


def _earlier_receipt(connection: sql.Connection, table: sql.Table, out: str) -> str | None:
    """Give the receipt of the table that has this name, if there is one. Refuse a table that is not mhan's.

    The receipt is the name of a constraint that always holds, since not every database has comments.
    """
    inspector, name, schema = sql.inspect(connection), table.name, table.schema
    if not inspector.has_table(name, schema):
        return None
    receipt = None
    if name in inspector.get_table_names(schema):  # Else it is a view, or its name has other capitals.
        prefix = _receipt_prefix(connection, table, len(inspector.get_columns(name, schema)))
        constraints = (check["name"] or "" for check in inspector.get_check_constraints(name, schema))
        receipt = next((each for each in constraints if each.startswith(prefix)), None)
    if not receipt:
        raise MhanError(
            f'{out}: mhan did not make the table "{table.fullname}", or it was altered since; '
            "give --table a new name"
        )
    for other_schema in inspector.get_schema_names():
        for (_, other), keys in inspector.get_multi_foreign_keys(other_schema).items():
            if any(key["referred_table"] == name for key in keys):
                raise MhanError(
                    f'{out}: the table "{other}" refers to the rows of "{name}", which would be replaced; '
                    "drop its foreign key, or give --table a new name"
                )
    return receipt


def _receipt_prefix(connection: sql.Connection, table: sql.Table, columns: int) -> str:
    """It fits no table that was copied, renamed or given another column."""
    schema = table.schema or connection.dialect.default_schema_name
    return f"made_by_mhan_{checksum(f'{schema}.{table.name} {columns}'.encode())[:16]}_"


def _column_kinds(rows: Table) -> list[object]:
    """Find each column's key in `_TYPES`, so that an id keeps its type and can be joined on."""
    found: list[set[object]] = [set() for _ in range(len(rows.columns) - len(rows.added))]
    for row in rows:
        for kinds, value in zip(found, row, strict=False):
            if isinstance(value, list):
                kinds.update((list, _kind(item)) for item in value if item is not None)
            elif value is not None:
                kinds.add(_kind(value))
    single = (kinds.pop() if len(kinds) == 1 and kinds <= _TYPES.keys() else str for kinds in found)
    return [*single, *(_ADDED_KINDS.get(kind, str) for kind in rows.added.values())]


def _kind(value: Any) -> object:
    if isinstance(value, datetime) and value.tzinfo:
        return "datetime with zone"
    return str if type(value) is int and abs(value) > _LARGEST_INTEGER else type(value)


def _stored(value: Any, kind: object) -> Any:
    if value is None:
        return None
    if kind == (list, str):
        return [_stored(item, str) for item in value]
    return cell_text(value).replace("\0", " ") if kind is str else value  # PostgreSQL's text has no NUL.
