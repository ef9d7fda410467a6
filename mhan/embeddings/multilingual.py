"""The pretrained table: the input embeddings of a multilingual encoder, whose other layers never run."""

import hashlib
import logging
from pathlib import Path

import numpy as np
from safetensors import safe_open

from mhan.embeddings.embedding import Table, unit_rows
from mhan.embeddings.pieces import Pieces
from mhan.embeddings.subwords import SubwordEmbedding
from mhan.errors import MhanError
from mhan.system import arrays

REPOSITORY = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
REVISION = "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
_SHA256 = {
    "sentencepiece.bpe.model": "cfc8146abe2a0488e9e2a0c56de7952f7c11ab059eca145a0a727afce0db2865",
    "model.safetensors": "eaa086f0ffee582aeb45b36e34cdd1fe2d6de2bef61f8a559a1bbc9bd955917b",
}
_BLOCK = 25_000

logger = logging.getLogger(__name__)


def cached_multilingual() -> SubwordEmbedding | None:
    """The table, if a whole copy is in the cache."""
    cached = arrays.read_cached("multilingual", REVISION)
    return SubwordEmbedding.from_arrays(cached) if cached else None


def load_multilingual() -> SubwordEmbedding:
    """The table, downloaded and converted if the cache lacks it."""
    if (cached := cached_multilingual()) is not None:
        return cached
    logger.info("Fetching the multilingual table, once (476 MB)")
    pieces = Pieces.from_model(_download("sentencepiece.bpe.model").read_bytes())
    embedding = SubwordEmbedding(pieces, _convert(_download("model.safetensors"), len(pieces)))
    arrays.write_cached("multilingual", REVISION, embedding.arrays())
    return embedding


def _download(name: str) -> Path:
    from huggingface_hub import hf_hub_download

    reason = "the file arrived damaged"
    for again in (False, True):
        try:
            path = Path(hf_hub_download(REPOSITORY, name, revision=REVISION, force_download=again))
        except Exception as error:  # The hub client has many kinds, which change with its version.
            reason = str(error).partition("\n")[0]
            break
        with path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() == _SHA256[name]:
                return path
    raise MhanError(
        f"could not download {name} of {REPOSITORY} ({reason}). Connect and run again, or train without a "
        "download: set `embeddings: learned` in the config, or pass `--set embeddings=learned`"
    )


def _convert(weights: Path, pieces: int) -> Table:
    """Centre, normalise and round the rows, in the order of SentencePiece's ids."""
    with safe_open(weights, "numpy") as file:
        vectors = file.get_tensor("embeddings.word_embeddings.weight")[1 : pieces + 1]
    vectors[0] = vectors[2]  # The encoder keeps the unknown piece in its row 3.
    mean = vectors.mean(axis=0, dtype=np.float64).astype(np.float32)
    blocks = [
        Table.quantise(unit_rows(vectors[start : start + _BLOCK] - mean))
        for start in range(0, pieces, _BLOCK)
    ]
    return Table.join(blocks)
