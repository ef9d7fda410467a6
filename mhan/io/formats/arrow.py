"""Parquet and Arrow, a few rows at a time."""

import json
from collections.abc import Iterator
from typing import IO, Any

from mhan.data.document import Document, Layout, ReadOptions
from mhan.errors import MhanError, import_extra
from mhan.io.header import unique_names
from mhan.io.limits import PARQUET_GROUP_BYTES
from mhan.io.rows import Row, documents_from_rows
from mhan.io.values import class_names

_BATCH_ROWS = 32


def read(file: IO[bytes], options: ReadOptions, layout: Layout) -> Iterator[Document]:
    return documents_from_rows(_rows(file, layout), options, layout, fixed=True)


def _rows(file: IO[bytes], layout: Layout) -> Iterator[Row]:
    arrow, path, number = import_extra("pyarrow", "parquet"), layout.path, 0
    try:
        for batch in _parquet_batches(file, path) if layout.format == "parquet" else _arrow_batches(file):
            if not number:
                names, classes = unique_names(batch.schema.names), _classes(batch.schema.metadata or {})
            for cells in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                number += 1
                row = dict(zip(names, cells, strict=True))
                for column in classes.keys() & row.keys():
                    row[column] = class_names(row[column], classes[column])
                yield f"{path}:{number}", row, None
    except MemoryError:
        raise MhanError(f"{path}:{number + 1}: the rows from here do not fit in memory; split them") from None
    except (arrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise MhanError(f"{path}: is damaged ({str(error).strip()[:200]}); export it again") from None


def _parquet_batches(file: IO[bytes], path: str) -> Iterator[Any]:
    table = import_extra("pyarrow.parquet", "parquet").ParquetFile(
        file, buffer_size=1 << 20, pre_buffer=False
    )
    for group in range(table.num_row_groups):
        if table.metadata.row_group(group).total_byte_size > PARQUET_GROUP_BYTES:
            raise MhanError(
                f"{path}: a row group is over the limit of {PARQUET_GROUP_BYTES:,} bytes; "
                "write it again with a smaller row_group_size"
            )
        yield from table.iter_batches(_BATCH_ROWS, [group], use_threads=False)


def _arrow_batches(file: IO[bytes]) -> Iterator[Any]:
    """Hugging Face saves Arrow's stream format, and Feather is its file format."""
    ipc, is_stream = import_extra("pyarrow.ipc", "parquet"), file.read(1) == b"\xff"
    file.seek(0)
    reader = ipc.open_stream(file) if is_stream else ipc.open_file(file)
    for batch in reader if is_stream else map(reader.get_batch, range(reader.num_record_batches)):
        batch.validate(full=True)  # pyarrow trusts a file's offsets, and crashes on damaged ones
        yield from (batch.slice(start, _BATCH_ROWS) for start in range(0, len(batch), _BATCH_ROWS))


def _classes(metadata: dict[bytes, bytes]) -> dict[str, Any]:
    """Hugging Face stores a label column as numbers, and their names beside the schema."""
    try:
        features = json.loads(metadata[b"huggingface"])["info"]["features"]
        inner = {
            column: feature[0] if isinstance(feature, list) else feature.get("feature", feature)
            for column, feature in features.items()
        }
        return {
            column: each["names"] for column, each in inner.items() if isinstance(each.get("names"), list)
        }
    except (LookupError, ValueError, TypeError, AttributeError):
        return {}
