"""Read a fastText .bin model in one pass, a block of its matrix at a time.

The library's own loader holds the whole model in memory, and accepts a file that is cut in half.
"""

import struct
from collections.abc import Callable, Collection, Iterator
from io import BufferedIOBase
from pathlib import Path

import numpy as np

from mhan.embeddings.embedding import Table
from mhan.embeddings.ngrams import NgramHasher, NgramVectors
from mhan.embeddings.selection import Selection
from mhan.embeddings.words import WordEmbedding, unknown_words
from mhan.errors import MhanError
from mhan.kernels.ragged import Floats, Ints, segment_sum

MAGIC = struct.pack("<i", 793712314)
# At 300 numbers a row this is 60 MB, where all 2 million buckets of a published model would take 600 MB.
MAX_BUCKETS = 200_000

_NEWEST_VERSION = 12
_SUPERVISED = 3
_MAX_WIDTH = 65_536
_NUMBERS_AT_ONCE = 4_000_000
_WORDS_AT_ONCE = 20_000
_CHUNK = 1 << 16


def read_fasttext(stream: BufferedIOBase, path: Path, max_words: int, keep: Collection[str]) -> WordEmbedding:
    """Read the selected words and their n-grams. Raises EOFError if the file ends too soon."""
    _, version, width, *_, model, buckets, shortest, longest, _, _ = _unpack(stream, "<14id")
    entries, word_count, _, _, pruned = _unpack(stream, "<3i2q")
    if version > _NEWEST_VERSION:
        raise MhanError(f"{path} has version {version} of fastText's format; use the model's .vec file")
    if not (0 < width <= _MAX_WIDTH and buckets >= 0 and 0 <= word_count <= entries):
        raise _damaged(path)

    selection = Selection(path, max_words, keep)
    words = enumerate(_dictionary(stream, path, entries))
    rows = [row for row, word in words if row < word_count and selection.take(word, row + 1)]
    if pruned >= 0 or _unpack(stream, "<?")[0]:
        raise MhanError(f"{path} is a quantised fastText model; use the .bin or .vec file it was made from")
    if _unpack(stream, "<2q") != (word_count + buckets, width):
        raise _damaged(path)
    selection.report("word")
    matrix_start = stream.tell()

    def read_rows(start: int, stop: int) -> Floats:
        stream.seek(matrix_start + 4 * width * start)
        block = np.frombuffer(_read(stream, 4 * width * (stop - start)), "<f4").reshape(-1, width)
        if not (finite := np.isfinite(block).all(axis=1)).all():
            raise MhanError(
                f"{path}: row {start + int(finite.argmin()) + 1} of its matrix holds nan or inf; "
                "train or download the model again"
            )
        return block

    has_ngrams = buckets > 0 and longest >= max(shortest, 1) and (version, model) != (11, _SUPERVISED)
    hasher = NgramHasher(shortest, longest, buckets) if has_ngrams else None
    embedding = from_input_matrix(
        read_rows, word_count, width, dict(zip(selection.words, rows, strict=True)), hasher, keep
    )

    # The output matrix is of no use here, but a file that lacks its end was not copied whole.
    stream.seek(matrix_start + 4 * width * (word_count + buckets))
    _, output_rows, output_width = _unpack(stream, "<?2q")
    if not 0 <= output_rows <= entries or output_width != width:
        raise _damaged(path)
    stream.seek(stream.tell() + 4 * width * output_rows - 1)
    _read(stream, 1)
    return embedding


def from_input_matrix(
    read_rows: Callable[[int, int], Floats],
    word_count: int,
    width: int,
    rows: dict[str, int],
    hasher: NgramHasher | None,
    keep: Collection[str] = (),
) -> WordEmbedding:
    """Build an embedding from fastText's input matrix: `word_count` rows for words, then one a bucket.

    `read_rows(start, stop)` is asked for ascending slices of it. A word's vector is the sum of its own row,
    which `rows` gives, and its n-grams' rows. The unknown words of `keep` are composed here, from every
    bucket, so they are exact even where only the most used buckets are stored.
    """
    unknown = unknown_words(keep, rows) if hasher else []
    words = [*rows, *unknown]
    terms, owners = _terms(words, list(rows.values()), word_count, hasher)
    stored = _most_used(terms[terms >= word_count] - word_count, hasher.buckets if hasher else 0)
    stored_rows = word_count + stored

    sums = np.zeros((len(words), width), np.float32)
    tables = []
    total, step = word_count + (hasher.buckets if hasher else 0), _NUMBERS_AT_ONCE // width
    for start in range(0, total, step):
        stop = min(start + step, total)
        used = slice(*np.searchsorted(terms, [start, stop]))
        kept = stored_rows[slice(*np.searchsorted(stored_rows, [start, stop]))]
        if used.start == used.stop and not len(kept):
            continue
        block = read_rows(start, stop)
        touched, lengths = np.unique(owners[used], return_counts=True)
        picks = terms[used][np.argsort(owners[used], kind="stable")] - start
        sums[touched] += segment_sum(block, lengths, picks)
        tables.append(Table.quantise(block[kept - start]))

    embedding = WordEmbedding.from_vectors(list(rows), sums[: len(rows)])
    if hasher:
        embedding.ngrams = NgramVectors(hasher, stored, Table.join(tables))
    return embedding.with_rows(unknown, sums[len(rows) :])


def _terms(
    words: list[str], rows: list[int], word_count: int, hasher: NgramHasher | None
) -> tuple[Ints, Ints]:
    """The matrix rows that are summed, ascending, and the word that each belongs to; both (terms,)."""
    terms, owners = [np.array(rows, np.int64)], [np.arange(len(rows), dtype=np.int32)]
    if hasher:
        # fastText's end-of-sentence mark has no n-grams.
        end_mark = words.index("</s>") if "</s>" in words else -1
        for start in range(0, len(words), _WORDS_AT_ONCE):
            buckets, word = hasher(words[start : start + _WORDS_AT_ONCE])
            real = start + word != end_mark
            terms.append(word_count + buckets[real])
            owners.append((start + word[real]).astype(np.int32))
    all_terms = np.concatenate(terms)
    order = np.argsort(all_terms)
    return all_terms[order], np.concatenate(owners)[order]


def _most_used(uses: Ints, buckets: int) -> Ints:
    """The buckets to store, ascending: all of them, or those that come most often in `uses`."""
    if buckets <= MAX_BUCKETS:
        return np.arange(buckets)
    used, counts = np.unique(uses, return_counts=True)
    return np.sort(used[np.argsort(-counts, kind="stable")[:MAX_BUCKETS]]) if len(used) else np.arange(1)


def _dictionary(stream: BufferedIOBase, path: Path, entries: int) -> Iterator[bytes]:
    """The words, each stored with a zero byte, a count (8 bytes) and a type (1 byte) after it."""
    # The dictionary is read byte-exactly, because seeking backwards restarts a compressed file.
    buffer, start = b"", 0
    for entry in range(entries):
        while (end := buffer.find(b"\0", start)) < 0 or end + 10 > len(buffer):
            buffer, start = buffer[start:], 0
            if len(buffer) > 16 * _CHUNK:
                raise _damaged(path)
            buffer += _read(stream, min(_CHUNK, max(10 * (entries - entry) - len(buffer), 1)))
        yield buffer[start:end]
        start = end + 10


def _unpack(stream: BufferedIOBase, layout: str) -> tuple[int, ...]:
    return struct.unpack(layout, _read(stream, struct.calcsize(layout)))


def _read(stream: BufferedIOBase, size: int) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise EOFError
    return data


def _damaged(path: Path) -> MhanError:
    return MhanError(f"{path} is a damaged fastText model: its sizes do not agree; copy or download it again")
