"""Paths, folders, globs, archives and standard input, as streams of unpacked bytes."""

import glob
import importlib
import io
import logging
import lzma
import os
import re
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from pathlib import Path, PurePath
from typing import IO, Any
from urllib.parse import unquote

from mhan.data.findings import some
from mhan.errors import MhanError
from mhan.io.formats.table import FORMATS, SUFFIXES
from mhan.system.database_urls import is_database_url, safe_to_show
from mhan.system.decoding import encoding_of
from mhan.system.files import using_tmpdir

logger = logging.getLogger(__name__)

CHUNK_BYTES = 1 << 16
_COMPRESSIONS = {"gzip": rb"\x1f\x8b", "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P)", "lzma": rb"\xfd7zXZ"}
PACKED_SUFFIXES = (".gz", ".gzip", ".bz2", ".xz")
_DAMAGED = (OSError, EOFError, NotImplementedError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_NOTES = {"readme", "license", "licence", "copying"}
# What Finder, Explorer, Office, Spark and Hadoop leave beside the data.
_DEBRIS = re.compile(
    r"(\.|~\$).*|__macosx|thumbs\.db|desktop\.ini|dataset_dict\.json|cache-\w+\.arrow"
    r"|.*_\$folder\$|_(success|temporary|spark_metadata|(common_)?metadata|(committed|started)_\w+)",
    re.I,
)
_PARTITION, _NULL_PARTITION = re.compile(r"([^=]+)=(.*)"), "__HIVE_DEFAULT_PARTITION__"
_LABEL_SUFFIXES = (".key", ".lab")  # the labels of a text file, in Annif and in Magpie
_HUGGING_FACE_NOTES = ("state.json", "dataset_info.json")
_SUBJECT_LINE = re.compile(rb"(\xef\xbb\xbf)?(\s*<[^<>\s]+>(\s.*)?|[^\t]{0,200})", re.S)


@dataclass(frozen=True)
class Source:
    """One file. A `live` one is a pipe: it can be opened once, and reading ahead in it may block.

    `short_name` is its path within the folder or archive it was found in, or else its name.
    `folder` is the name of the folder that holds it, where that may be a label. `side_file` has the
    labels of a text file, as in Annif's corpora.
    """

    name: str
    open_packed: Callable[[], AbstractContextManager[Any]]
    short_name: str = ""
    folder: str = ""
    live: bool = False
    in_folder: bool = False
    side_file: "Source | None" = None

    @property
    def partitions(self) -> dict[str, str | None]:
        """The columns that Spark and Hive keep in the names of its folders, as in `year=2024/`."""
        matches = takewhile(bool, map(_PARTITION.fullmatch, reversed(PurePath(self.name).parent.parts)))
        pairs = [(unquote(match[1]), unquote(match[2])) for match in matches if match]
        return {key: None if value == _NULL_PARTITION else value for key, value in reversed(pairs)}

    @property
    def suffix(self) -> str:
        return _suffix(self.name)

    @contextmanager
    def open(self) -> Iterator[io.BufferedReader]:
        """The file's bytes, unpacked if its content says that it is compressed."""
        with ExitStack() as stack:
            try:
                stream = stack.enter_context(self.open_packed())
            except Exception as error:  # zipfile has many errors for a damaged or locked member
                reason = getattr(error, "strerror", None) or error
                raise MhanError(f"{self.name}: cannot be opened ({reason})") from None
            try:
                for _ in range(2):  # a download is sometimes compressed twice
                    for module, magic in _COMPRESSIONS.items():
                        if re.match(magic, stream.peek(CHUNK_BYTES)):
                            stream = stack.enter_context(importlib.import_module(module).open(stream))
                yield stream
            except _DAMAGED as error:
                raise MhanError(f"{self.name}: is damaged or cut short ({error}); copy it again") from None


def expand_paths(paths: Sequence[str | Path]) -> list[Path]:
    """The files that paths, folders and globs stand for, in the order they are read."""
    on_disk = (path for path in map(_sqlite_file, paths) if str(path) != "-" and not is_database_url(path))
    return [file for path in on_disk for file, _ in _expand(path, [])]


def find_sources(paths: Sequence[str | Path]) -> list[Source]:
    sources = []
    skipped: list[str] = []
    for path in map(_sqlite_file, paths):
        if is_database_url(path):
            sources.append(Source(str(path), _refuse_as_file))
            continue
        if str(path) == "-":
            sources.append(Source("<stdin>", _open_standard_input, live=True))
            continue
        files = _expand(path, skipped)
        nested = {root for file, root in files if root and file.parent != root}
        for file, root in files:
            short_name = file.relative_to(root).as_posix() if root else file.name
            folder = "" if file.parent in nested else file.parent.name
            opener = partial(file.open, "rb", CHUNK_BYTES)
            sources.append(Source(str(file), opener, short_name, folder, not file.is_file(), bool(root)))
    return _with_side_files(sources, _file_beside, skipped)


def archive_members(source: Source, archive: zipfile.ZipFile) -> list[Source]:
    """The files in an archive, as if it were a folder."""
    skipped: list[str] = []
    names = sorted(name for name in archive.namelist() if not name.endswith("/"))
    members = []
    for name in names:
        folder = PurePath(name).parent.name
        member = Source(f"{source.name}/{name}", partial(archive.open, name), name, folder, in_folder=True)
        if _is_wanted(member, skipped):
            members.append(member)
    return _with_side_files(members, {member.name: member for member in members}.get, skipped)


def open_archive(file: IO[bytes]) -> zipfile.ZipFile:
    """macOS and Linux write names in UTF-8 without saying so. The format's default is cp437."""
    try:
        return zipfile.ZipFile(file, metadata_encoding="utf-8")
    except UnicodeDecodeError:
        return zipfile.ZipFile(file)


def _with_side_files(
    sources: list[Source], find: Callable[[str], Source | None], skipped: list[str]
) -> list[Source]:
    """Leave out the files that describe others, and give each text file its file of labels.

    The name of a folder that has such pairs is no label.
    """
    sides = {}
    for source in sources:
        if source.name.endswith(".txt") and not source.live:
            beside = (find(source.name.removesuffix(".txt") + end) for end in (".tsv", *_LABEL_SUFFIXES))
            if found := [each for each in beside if each and _lists_subjects(each)]:
                sides[source.name] = found
    taken = {each.name for found in sides.values() for each in found}
    folders = {PurePath(name).parent for name in sides}
    unpaired = [each.name for each in sources if each.suffix in _LABEL_SUFFIXES and each.name not in taken]
    if skipped := skipped + unpaired:
        texts = {source.name.removesuffix(".txt") for source in sources if source.name not in sides}
        are_beside = any(name.rpartition(".")[0] in texts for name in skipped)
        hint = "; if they hold the labels of the texts beside them, rename them to end in .key" * are_beside
        logger.warning("skipped, as not documents by their names: %s%s", some(skipped), hint)
    saved = {PurePath(source.name).parent for source in sources if source.suffix == ".arrow"}
    notes = {folder / name for folder in saved for name in _HUGGING_FACE_NOTES}
    taken |= {*unpaired, *(source.name for source in sources if notes and PurePath(source.name) in notes)}
    return [
        replace(source, folder="", side_file=sides.get(source.name, [None])[0])
        if PurePath(source.name).parent in folders
        else source
        for source in sources
        if source.name not in taken
    ]


def _file_beside(name: str) -> Source | None:
    return Source(name, partial(Path(name).open, "rb")) if Path(name).is_file() else None


def _lists_subjects(source: Source) -> bool:
    """Whether a file holds labels, and is not a table that merely shares a text file's name."""
    with source.open() as stream:
        lines = stream.read(CHUNK_BYTES).splitlines()
    return source.suffix != ".tsv" or (all(map(_SUBJECT_LINE.fullmatch, lines)) and lines[:1] != [b"text"])


@contextmanager
def seekable_copy(source: Source, stream: IO[bytes], limit: int) -> Iterator[IO[bytes]]:
    """Give a file that can seek, as zip and Parquet need. A pipe or a compressed file is copied first."""
    if isinstance(stream, io.BufferedReader) and not source.live:
        yield stream
        return
    with using_tmpdir(), tempfile.TemporaryFile() as copy:
        while chunk := stream.read(CHUNK_BYTES):
            if copy.tell() > limit:
                raise MhanError(f"{source.name}: unpacks to over {limit:,} bytes; give it as a plain file")
            copy.write(chunk)
        copy.seek(0)
        yield copy


def _sqlite_file(path: str | Path) -> str | Path:
    """Turn the URL of a SQLite file into its path, which is read without SQLAlchemy."""
    match = re.fullmatch(r"sqlite:///([^?]+)", str(path))
    return unquote(match[1]) if match else path


def _refuse_as_file() -> AbstractContextManager[Any]:
    raise OSError("it is a database, and this must be a file")


def _open_standard_input() -> AbstractContextManager[Any]:
    if sys.stdin is None:
        raise OSError("it is closed")
    if sys.stdin is sys.__stdin__:
        # A separate buffer: Python aborts at exit if a thread is still waiting on that of sys.stdin.
        return os.fdopen(0, "rb", closefd=False)
    data = getattr(sys.stdin, "buffer", None) or io.BytesIO(sys.stdin.read().encode())
    return nullcontext(data if hasattr(data, "peek") else io.BufferedReader(io.BytesIO(data.read())))


def _expand(pattern: str | Path, skipped: list[str]) -> list[tuple[Path, Path | None]]:
    """List the files of a path or a glob, each with the folder whose search found it, if any."""
    name = os.path.expanduser(pattern)  # noqa: PTH111 (Path raises on a name such as ~$news.xlsx)
    if os.path.exists(name):  # noqa: PTH110 (Path raises on a very long name)
        matches = [Path(name)]
    else:
        matches = [Path(match) for match in sorted(glob.glob(name, recursive=True))]  # noqa: PTH207
    if not matches:
        hint = "; to classify a text, put it in a file or on standard input" if name.count(" ") > 2 else ""
        hint = "; download it first" if re.match(r"(https?|s?ftp|s3a?|gs):", name) else hint
        problem = "no file matches" if "*" in name else "no such file or folder"
        raise MhanError(f"{safe_to_show(name)[:200]}: {problem}{hint}")
    files: dict[Path, Path | None] = {}
    for match in matches:
        if len(matches) > 1 and _DEBRIS.fullmatch(match.name):
            continue
        if match.is_dir():
            for file in _walk(match):
                inside = file.relative_to(match).as_posix()
                if _is_wanted(Source(str(file), partial(file.open, "rb"), inside), skipped):
                    files.setdefault(file, match)
        elif not match.name.startswith("~$"):
            files.setdefault(match, None)
    return list(files.items())


def _walk(root: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise MhanError(f"{error.filename}: cannot be opened ({error.strerror})")

    visited = set()
    for folder, folders, names in os.walk(root, onerror=refuse, followlinks=True):
        real = Path(folder).resolve()
        if real in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(folder, name) for name in sorted(names))


def _is_wanted(source: Source, skipped: list[str]) -> bool:
    relative, suffix = PurePath(source.short_name), source.suffix
    if any(map(_DEBRIS.fullmatch, relative.parts)):
        return False
    is_data = suffix in (*SUFFIXES, *_LABEL_SUFFIXES) or not suffix.strip(".0123456789") or _has_items(source)
    if is_data and relative.stem.lower() not in _NOTES and "_delta_log" not in relative.parts:
        return True
    skipped.append(source.name)
    return False


def _has_items(source: Source) -> bool:
    """Whether an .xml file is a feed or NewsML-G2, and not a sitemap or other metadata."""
    if source.suffix != ".xml":
        return False
    with source.open() as stream:
        start = stream.read(CHUNK_BYTES)
    text = start.decode(encoding_of(start), "replace")
    return any(re.match(FORMATS[name].opening, text.lstrip()) for name in ("feed", "newsml"))


def _suffix(name: str) -> str:
    path = PurePath(name.lower())
    return PurePath(path.stem).suffix if path.suffix in PACKED_SUFFIXES else path.suffix
