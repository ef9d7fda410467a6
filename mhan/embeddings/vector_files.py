"""Read word vectors in the formats of fastText, word2vec and GloVe, and write them as text."""

import gzip
import io
import logging
import re
import zlib
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mhan.embeddings.embedding import Table
from mhan.embeddings.fasttext_binary import MAGIC, read_fasttext
from mhan.embeddings.selection import Selection
from mhan.embeddings.words import WordEmbedding
from mhan.errors import MhanError
from mhan.system.decoding import encoding_of
from mhan.system.files import replacing

logger = logging.getLogger(__name__)

_ROWS_AT_ONCE = 2048
_SAMPLE = 1 << 16
_LONGEST_LINE = 1 << 22
_HEADER = re.compile(rb"\s*(\d{1,12})[ \t]+(\d{1,6})[ \t]*(?:\r?\n|\r|$)")
_TEXT_ROW = re.compile(rb"[^\n]*?[ \t][-+.,\w]+[ \t]+[-+.,\w]+[ \t\r]*(?:\n|$)")
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a]")
_ARCHIVES = (b"PK\x03\x04", b"\xfd7zXZ", b"BZh91AY", b"\x28\xb5\x2f\xfd")

# A row's place, and its numbers as they stand in the file.
_Row = tuple[int, bytes]


def read_vectors(path: str | Path, *, max_words: int = 200_000, keep: Collection[str] = ()) -> WordEmbedding:
    """Read the first `max_words` words of a file, and any later ones that the runs of text in `keep` need.

    The format is found from the content: text with or without a header, word2vec binary or a fastText
    model, each gzipped or not.
    """
    path = Path(path)
    if not path.is_file():
        raise MhanError(f"{path} is not a file; give the path of a .vec, .vec.gz or .bin file")
    with path.open("rb") as file:
        gzipped = file.read(2) == b"\x1f\x8b"
    try:
        with gzip.open(path) if gzipped else path.open("rb") as stream:
            sample = stream.read(_SAMPLE)
            stream.seek(0)
            if sample.startswith(MAGIC):
                return read_fasttext(stream, path, max_words, keep)
            return _read_rows(stream, sample, Selection(path, max_words, keep))
    except (EOFError, zlib.error, gzip.BadGzipFile, UnicodeError):
        raise MhanError(f"{path} is cut short or damaged; copy or download it again") from None


def write_vectors(embedding: WordEmbedding, path: str | Path) -> None:
    """Write the words and their vectors as text, gzipped if the name ends in .gz. N-grams are not written."""
    path = Path(path)
    table = embedding.table
    # Four decimals are finer than the 8-bit steps of a unit row.
    # Looking them up is many times faster than formatting each number; zero bytes pad the short ones.
    written = np.array([b" %.4f" % (step / 10_000) for step in range(-10_000, 10_001)])
    with replacing(path) as partial, ExitStack() as stack:
        file: io.BufferedIOBase = stack.enter_context(partial.open("wb"))
        if path.suffix.lower() == ".gz":
            file = stack.enter_context(gzip.GzipFile("", "wb", compresslevel=4, fileobj=file, mtime=0))
        file.write(b"%d %d\n" % (len(table), table.width))
        for start in range(0, len(table), _ROWS_AT_ONCE):
            block = slice(start, start + _ROWS_AT_ONCE)
            rows = written[np.rint(table[block].clip(-1, 1) * 10_000).astype(np.int64) + 10_000]
            for word, row in zip(embedding.words[block], rows, strict=True):
                file.write(word.encode() + row.tobytes().replace(b"\0", b"") + b"\n")


def _read_rows(stream: io.BufferedIOBase, sample: bytes, selection: Selection) -> WordEmbedding:
    path = selection.path
    if sample.startswith(_ARCHIVES):
        raise MhanError(f"{path} is an archive; unpack it and give the file of vectors")
    header = _HEADER.match(sample)
    if header and _is_binary(sample[header.end() :]):
        stream.seek(header.end())
        unit, blocks = "word", _binary_blocks(stream, selection, int(header[1]), int(header[2]))
    else:
        unit, blocks = "line", _text_blocks(_lines(stream, sample), selection)

    tables = []
    for places, vectors in blocks:
        if not (finite := np.isfinite(vectors).all(axis=1)).all():
            raise MhanError(
                f"{path}: the vector at {unit} {places[finite.argmin()]} holds nan or inf; "
                "remove it, or make the vectors again"
            )
        # Scaled by the largest number first, so that squaring neither overflows nor vanishes.
        vectors /= np.maximum(np.abs(vectors).max(axis=1, keepdims=True), 1e-300)
        vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1)
        tables.append(Table.quantise(vectors.astype(np.float32)))
    selection.report(unit)
    return _without_zeros(path, list(selection.words), Table.join(tables))


def _is_binary(body: bytes) -> bool:
    """Whether what follows the header is word2vec's raw floats."""
    if _TEXT_ROW.match(body.lstrip()):
        return False
    return bool(_CONTROL.search(body)) or "\ufffd" in body.partition(b" ")[2][:16].decode(errors="replace")


def _without_zeros(path: Path, words: list[str], table: Table) -> WordEmbedding:
    usable = np.flatnonzero(table.scales)
    if len(usable) == len(words):
        return WordEmbedding(words, table)
    if not len(usable):
        raise MhanError(f"{path}: every vector is zero; make the vectors again")
    first = words[table.scales.argmin()]
    logger.warning(
        f'{path}: left out {len(words) - len(usable):,} word(s) whose vector is zero, such as "{first}"'
    )
    return WordEmbedding([words[row] for row in usable], Table(table.codes[usable], table.scales[usable]))


def _in_blocks(rows: Iterator[_Row]) -> Iterator[tuple[tuple[int, ...], tuple[bytes, ...]]]:
    while block := list(islice(rows, _ROWS_AT_ONCE)):
        places, numbers = zip(*block, strict=True)
        yield places, numbers


def _binary_blocks(
    stream: io.BufferedIOBase, selection: Selection, count: int, width: int
) -> Iterator[tuple[tuple[int, ...], NDArray[np.float64]]]:
    def rows() -> Iterator[_Row]:
        buffer, start = b"", 0
        for place in range(1, count + 1):
            while (space := buffer.find(b" ", start)) < 0 or space + 1 + 4 * width > len(buffer):
                more = stream.read(_SAMPLE)
                buffer, start = buffer[start:] + more, 0
                if not more or len(buffer) > _LONGEST_LINE:
                    raise EOFError
            word, start = buffer[start:space].lstrip(b"\n"), space + 1 + 4 * width
            if selection.take(word, place):
                yield place, buffer[space + 1 : start]
            if selection.complete:
                return
        if (buffer[start:] + stream.read(_SAMPLE)).strip():
            raise MhanError(
                f"{selection.path} holds more than the {count:,} vectors of {width} numbers that its first "
                "line announces; copy or download it again"
            )

    if not width:
        raise EOFError
    for places, numbers in _in_blocks(rows()):
        with np.errstate(invalid="ignore"):
            vectors = np.frombuffer(b"".join(numbers), "<f4").reshape(-1, width).astype(np.float64)
        yield places, vectors


def _lines(stream: io.BufferedIOBase, sample: bytes) -> Iterator[tuple[int, bytes]]:
    """The lines that are not blank, numbered, in UTF-8."""
    encoding = encoding_of(sample)
    # A file of vectors is Unicode. Words that are not come through as they are, to be counted and left out.
    text = io.TextIOWrapper(stream, encoding if encoding.startswith("utf") else "utf-8", "surrogateescape")  # type: ignore[type-var]
    lines = (line.encode(errors="surrogateescape") for line in iter(lambda: text.readline(_LONGEST_LINE), ""))
    return ((number, line) for number, line in enumerate(lines, 1) if not line.isspace() and line)


def _text_blocks(
    lines: Iterator[tuple[int, bytes]], selection: Selection
) -> Iterator[tuple[tuple[int, ...], NDArray[np.float64]]]:
    path = selection.path
    opening = list(islice(lines, 2))
    header = _HEADER.fullmatch(opening[0][1]) if opening else None
    if header:
        opening = opening[1:]
    if not opening:
        return
    first_place, first = opening[0]
    separator = b"\t" if b"\t" in first.strip().partition(b" ")[0] else b" "
    width = int(header[2]) if header else len(first.lstrip(b" ").partition(separator)[2].split())
    if width < 2:
        raise MhanError(
            f"{path}:{first_place}: this is not a word vector; each line should be a word and then its "
            "numbers, with spaces between them"
        )
    expected = "the header says" if header else f"line {first_place} has"

    def rows() -> Iterator[_Row]:
        count, line = 0, b""
        for place, line in chain(opening, lines):
            count += 1
            word, _, numbers = line.partition(separator)
            if not word or not numbers or numbers[0] not in b"-0123456789":
                word, numbers = _split_odd_row(line, separator, width)
            if selection.take(word, place):
                yield place, numbers
            if selection.complete:
                return
        if header and count < int(header[1]) and not line.endswith(b"\n"):
            raise MhanError(
                f"{path}:{place}: the file ends in vector {count:,} of {int(header[1]):,}; "
                "copy or download it again"
            )
        if header and count != int(header[1]):
            logger.warning(f"{path} holds {count:,} vectors, though its header says {int(header[1]):,}")

    for places, numbers in _in_blocks(rows()):
        try:
            vectors = np.loadtxt(numbers, comments=None, ndmin=2) if all(map(bytes.strip, numbers)) else None
        except ValueError:
            vectors = None
        if vectors is None or vectors.shape != (len(places), width):
            each = zip(places, numbers, strict=True)
            vectors = np.array([_parse_row(row, width, f"{path}:{place}", expected) for place, row in each])
        yield places, vectors


def _split_odd_row(line: bytes, separator: bytes, width: int) -> tuple[bytes, bytes]:
    """Split an indented row, or one whose word holds spaces, as ". . ." does in GloVe."""
    word, _, numbers = line.lstrip(b" ").rstrip(b"\r\n").partition(separator)
    if len(fields := numbers.split()) > width and not _is_number(fields[-width - 1]):
        return b" ".join([word, *fields[:-width]]), b" ".join(fields[-width:])
    if len(fields) == width - 1 and line.startswith(separator) and _is_number(word):
        return b"", line
    return word, numbers


def _parse_row(row: bytes, width: int, place: str, expected: str) -> list[float]:
    fields = row.split()
    if len(fields) != width:
        raise MhanError(
            f"{place}: {len(fields)} numbers, but {expected} {width}; "
            "mend or remove the line, or copy the file again if it is cut short"
        )
    for field in fields:
        if not _is_number(field):
            shown = field[:30].decode(errors="replace")
            raise MhanError(f"{place}: {shown!r} is not a number; write numbers as in -0.25")
    return [float(field) for field in fields]


def _is_number(field: bytes) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True
