"""Predictions as Parquet. A column keeps its type, or is text where its rows disagree."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet

from mhan.data.document import size_of
from mhan.io.outputs.table import Table, cell_text

_BATCH_ROWS = 1000
_BATCH_CHARACTERS = 10_000_000
_MISMATCH = (pyarrow.ArrowException, ValueError, TypeError, OverflowError)


def write(table: Table, path: Path) -> None:
    text = pyarrow.string()
    names, scores = pyarrow.list_(text), pyarrow.map_(text, pyarrow.float64())
    kinds = {"labels": names, "names": names, "scores": scores}
    types = [*_input_types(table), *(kinds.get(kind, text) for kind in table.added.values())]
    schema = pyarrow.schema(zip(map(cell_text, table.columns), types, strict=True))
    with pyarrow.parquet.ParquetWriter(path, schema) as writer:
        for columns in _batches(table):
            arrays = [_array(values, kind) for values, kind in zip(columns, types, strict=True)]
            writer.write_table(pyarrow.Table.from_arrays(arrays, schema=schema))


def _input_types(table: Table) -> list[Any]:
    types = [pyarrow.null()] * (len(table.columns) - len(table.added))
    for columns in _batches(table):
        types = [_widened(kind, values) for kind, values in zip(types, columns, strict=False)]
    # A type that a late row widened must hold the early rows too.
    for columns in _batches(table):
        types = [_confirmed(kind, values) for kind, values in zip(types, columns, strict=False)]
    return types


def _widened(kind: Any, values: tuple[Any, ...]) -> Any:
    if kind == pyarrow.string():
        return kind
    try:
        schemas = [pyarrow.schema([("value", each)]) for each in (kind, pyarrow.array(values).type)]
        return pyarrow.unify_schemas(schemas, promote_options="permissive").field(0).type
    except _MISMATCH:
        return pyarrow.string()


def _confirmed(kind: Any, values: tuple[Any, ...]) -> Any:
    """Arrow converts some mixtures without a word, such as dates with times, so compare the values."""
    if kind in (pyarrow.null(), pyarrow.string()) or "struct<>" in str(kind):
        return pyarrow.string()
    try:
        stored = pyarrow.array(values, kind).to_pylist()
    except _MISMATCH:
        return pyarrow.string()
    pairs = zip(values, stored, strict=True)
    is_kept = pyarrow.types.is_nested(kind) or all(old == new or old != old for old, new in pairs)
    return kind if is_kept else pyarrow.string()


def _array(values: tuple[Any, ...], kind: Any) -> Any:
    if kind == pyarrow.string():
        values = tuple(None if value is None else cell_text(value) for value in values)
    return pyarrow.array(values, kind)


def _batches(table: Table) -> Iterator[list[tuple[Any, ...]]]:
    """A few rows at a time, as columns."""
    rows, size = [], 0
    for row in table:
        rows.append(row)
        size += size_of(row)
        if len(rows) == _BATCH_ROWS or size > _BATCH_CHARACTERS:
            yield list(zip(*rows, strict=True))
            rows, size = [], 0
    if rows:
        yield list(zip(*rows, strict=True))
