"""Tokenise a corpus once into memory-mapped files, which later runs and other ranks read too."""

import hashlib
import json
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from mhan.config.schema import ModelSettings
from mhan.data.batching import batches
from mhan.data.spool import Documents
from mhan.embeddings.embedding import Embedding
from mhan.embeddings.tokenised import Tokenised, read_tokens
from mhan.errors import MhanError
from mhan.kernels.ragged import segment_count
from mhan.system.files import cache_folder
from mhan.system.progress import tracked
from mhan.text.word_cache import WordCache
from mhan.version import __version__

_PARTS = ("ids", "sentence_lengths", "document_lengths")
_INDEX = "index.json"
_CACHED_WORDS = 400_000
_ABANDONED_SECONDS = 24 * 3600


def embedding_digest(embedding: Embedding) -> str:
    digest = xxhash.xxh3_128()
    for _, array in sorted(embedding.arrays().items()):
        digest.update(np.ascontiguousarray(array))  # type: ignore[arg-type]
    return digest.hexdigest()


def tokenise(
    documents: Documents, embedding: Embedding, digest: str, settings: ModelSettings, scratch: Path
) -> tuple[Tokenised, int]:
    """The documents as the model reads them, and how many of them it cuts short.

    An entry is named after all that went into it, so a changed file or setting simply finds none.
    `scratch` stands in for a cache that cannot be written.
    """
    name = xxhash.xxh3_128_hexdigest(
        repr([__version__, documents.lang, documents.digest(), digest, settings.reading]).encode()
    )
    root = cache_folder("tokens")
    with suppress(OSError, ValueError, KeyError):
        return _open(root / name)
    try:
        root.mkdir(parents=True, exist_ok=True)
        partial = Path(tempfile.mkdtemp(prefix=".", dir=root))
    except OSError:
        root, partial = scratch, Path(tempfile.mkdtemp(prefix=".", dir=scratch))
    try:
        _write(partial, documents, embedding, settings)
        # Another run may have written the same entry meanwhile; a damaged one makes way.
        with suppress(OSError, ValueError, KeyError):
            return _open(root / name)
        shutil.rmtree(root / name, ignore_errors=True)
        with suppress(OSError):
            partial.rename(root / name)
        opened = _open(root / name)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    if root != scratch:
        _evict(root, keep=name)
    return opened


def _write(folder: Path, documents: Documents, embedding: Embedding, settings: ModelSettings) -> None:
    cache, cut = WordCache(documents.lang), 0
    with ExitStack() as stack:
        files = {part: stack.enter_context((folder / part).open("wb")) for part in _PARTS}
        for batch in batches(tracked(documents, f"Tokenising {documents.lang}")):
            cache = cache if len(cache.words) < _CACHED_WORDS else WordCache(documents.lang)
            segmented = cache.segment(batch)
            read = read_tokens(segmented, embedding, settings)
            cut += int(
                (read.documents.token_counts < segment_count(read.counts, segmented.word_counts)).sum()
            )
            lasting = read.with_lasting_ids(embedding)
            for part, file in files.items():
                file.write(getattr(lasting, part).astype("<i4").tobytes())
    (folder / _INDEX).write_text(
        json.dumps({"cut": cut, **{part: _checksum(folder / part) for part in _PARTS}})
    )


def _open(folder: Path) -> tuple[Tokenised, int]:
    index = json.loads((folder / _INDEX).read_text())
    if any(index[part] != _checksum(folder / part) for part in _PARTS):
        raise ValueError("damaged")
    with suppress(OSError):
        os.utime(folder)
    # An empty file cannot be mapped.
    mapped: Iterator[Any] = (
        np.memmap(path, "<i4", "r") if path.stat().st_size else [] for path in map(folder.joinpath, _PARTS)
    )
    return Tokenised(*(np.asarray(own, "<i4") for own in mapped)), index["cut"]


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def _evict(root: Path, keep: str) -> None:
    """Remove the entries used longest ago. A run that has mapped one keeps reading it."""
    try:
        room = float(os.environ.get("MHAN_CACHE_GB", "10")) * 1e9
    except ValueError:
        raise MhanError("MHAN_CACHE_GB is not a number; set it to the cache's size in gigabytes") from None
    entries = []
    for folder in root.iterdir():
        with suppress(OSError):
            entries.append(
                (folder.stat().st_mtime, sum(path.stat().st_size for path in folder.iterdir()), folder)
            )
    for used, size, folder in sorted(entries, reverse=True):
        room -= size
        being_written = folder.name.startswith(".")
        if time.time() - used > _ABANDONED_SECONDS if being_written else room < 0 and folder.name != keep:
            shutil.rmtree(folder, ignore_errors=True)
