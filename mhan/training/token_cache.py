"""Tokenise a corpus once into memory-mapped files, which later runs and other ranks read too."""

import json
import shutil
import tempfile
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
from mhan.kernels.ragged import segment_count
from mhan.system.arrays import file_checksum
from mhan.system.cache import adding_to_cache, mark_used
from mhan.system.files import OWNER_ONLY, cache_folder, scratch_folder, using_tmpdir
from mhan.system.progress import tracked
from mhan.text.word_cache import WordCache
from mhan.version import __version__

_PARTS = ("ids", "sentence_lengths", "document_lengths")
_INDEX = "index.json"
_UNREADABLE = (OSError, ValueError, KeyError)
_CACHED_WORDS = 400_000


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
    with suppress(*_UNREADABLE):
        return _open(cache_folder("tokens") / name)
    with suppress(OSError), adding_to_cache("tokens") as root, scratch_folder(root, OWNER_ONLY) as partial:
        partial.chmod(OWNER_ONLY)
        _write(partial, documents, embedding, settings)
        # Another run may have written the same entry meanwhile; a damaged one makes way.
        with suppress(*_UNREADABLE):
            return _open(root / name)
        shutil.rmtree(root / name, ignore_errors=True)
        return _open(partial.rename(root / name))
    with using_tmpdir():
        _write(folder := Path(tempfile.mkdtemp(dir=scratch)), documents, embedding, settings)
    return _open(folder)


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
        json.dumps({"cut": cut, **{part: file_checksum(folder / part) for part in _PARTS}})
    )


def _open(folder: Path) -> tuple[Tokenised, int]:
    index = json.loads((folder / _INDEX).read_text())
    if any(index[part] != file_checksum(folder / part) for part in _PARTS):
        raise ValueError("damaged")
    mark_used(folder)
    # An empty file cannot be mapped.
    mapped: Iterator[Any] = (
        np.memmap(path, "<i4", "r") if path.stat().st_size else [] for path in map(folder.joinpath, _PARTS)
    )
    return Tokenised(*(np.asarray(part, "<i4") for part in mapped)), index["cut"]
