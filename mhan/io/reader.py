"""The one reader: files of any format, or Python objects, as documents."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path
from typing import Any

from mhan.data.document import Document, Layout, ReadOptions
from mhan.data.prose import refuse_non_prose
from mhan.data.split_names import split_of_file
from mhan.data.votes import merge_annotators
from mhan.errors import MhanError
from mhan.io.description import describe, is_plain
from mhan.io.detection import binary_format, is_workbook, text_format
from mhan.io.formats.table import load_format
from mhan.io.limits import PARQUET_GROUP_BYTES
from mhan.io.lines import Lines
from mhan.io.objects import read_objects
from mhan.io.sources import (
    CHUNK_BYTES,
    Source,
    archive_members,
    expand_paths,
    find_sources,
    open_archive,
    seekable_copy,
)
from mhan.system.database_urls import is_database_url

__all__ = ["Layout", "expand_paths", "read_files", "read_objects", "read_source"]

logger = logging.getLogger(__name__)


def read_files(
    paths: Sequence[str | Path],
    options: ReadOptions,
    found: list[Layout] | None = None,
    *,
    quiet: bool = False,
) -> Iterator[Document]:
    """Stream the documents of files, folders, globs and `-`, and append each file's layout to `found`.

    Unless `quiet`, a line says how a file is read; files that are read alike share one.
    """
    layouts = [] if found is None else found

    def project(_: Document) -> tuple[Path, str] | None:
        """An annotation project may be exported as a row or a file for each annotator."""
        if not options.need_labels or not layouts[-1].per_annotator:
            return None
        return Path(layouts[-1].path).parent, split_of_file(layouts[-1].path)

    for is_project, documents in groupby(_read_all(paths, options, layouts, quiet), project):
        yield from (merge_annotators if is_project else iter)(documents)


def _read_all(
    paths: Sequence[str | Path], options: ReadOptions, layouts: list[Layout], quiet: bool
) -> Iterator[Document]:
    count, empty = 0, []
    described: set[str] = set()
    layout = None
    for source in find_sources(paths):
        before = count
        for document in read_source(source, options, layouts):
            if layout is not layouts[-1] and not quiet:
                layout = layouts[-1]
                if not is_plain(layout) and (how := describe(layout)) not in described:
                    described.add(how)
                    logger.info("%s: read as %s", layout.path, how)
            count += 1
            yield document
        if count == before:
            empty.append(source.name)
    if not count:
        names = ", ".join(str(path) for path in (empty or paths)[:5])
        why = "the query gives no rows" if options.query else "it is empty, or holds only a header"
        raise MhanError(f"{names}: no documents to read; {why}")
    for name in empty:
        logger.warning("%s: holds no documents", name)


def read_source(
    source: Source, options: ReadOptions, found: list[Layout], in_archive: bool = False
) -> Iterator[Document]:
    if is_database_url(source.name):
        from mhan.io.databases import read_url

        found.append(layout := Layout(source.name, "database"))
        yield from refuse_non_prose(read_url(source.name, options, layout), options, live=False)
        return
    layout = Layout(source.name, partitions=source.partitions)
    with source.open() as stream, ExitStack() as stack:
        content: Any
        if name := binary_format(source, stream.peek(CHUNK_BYTES)):
            content = stack.enter_context(seekable_copy(source, stream, PARQUET_GROUP_BYTES))
        else:
            content = Lines(source, stream, options, layout)
            name = text_format(content, options)
        if name == "zip" and not is_workbook(source, archive := stack.enter_context(open_archive(content))):
            if in_archive:
                raise MhanError(f"{source.name}: is an archive inside an archive; unpack the outer one")
            for member in archive_members(source, archive):
                yield from read_source(member, options, found, in_archive=True)
            return
        layout.format = "excel" if name == "zip" else name
        found.append(layout)
        documents = iter(load_format(layout.format).read(content, options, layout))
        is_one_of_many = source.in_folder and layout.is_one_document
        yield from documents if is_one_of_many else refuse_non_prose(documents, options, live=source.live)
