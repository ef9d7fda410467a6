"""The pretrained tables. They are made from multilingual encoders' input embeddings, and no encoder runs."""

import hashlib
import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import safe_open

from mhan.config.schema import DEFAULT_REVISION, DEFAULT_TRANSFORMER
from mhan.embeddings.embedding import Table, unit_rows
from mhan.embeddings.neutralising import neutral_table
from mhan.embeddings.pieces import Pieces
from mhan.embeddings.subwords import SubwordEmbedding
from mhan.errors import MhanError
from mhan.kernels.ragged import Floats
from mhan.system import arrays


class HubFile(NamedTuple):
    repository: str
    revision: str
    name: str
    sha256: str


MINILM = HubFile(
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    "model.safetensors",
    "eaa086f0ffee582aeb45b36e34cdd1fe2d6de2bef61f8a559a1bbc9bd955917b",
)
GRANITE = HubFile(
    DEFAULT_TRANSFORMER,
    DEFAULT_REVISION,
    "model.safetensors",
    "ae6f20cc5dc433041118c900b652d87532e1335dade78c37765f0b94d1161283",
)
# Both encoders cut words into the same pieces.
TOKENIZER = MINILM._replace(
    name="sentencepiece.bpe.model", sha256="cfc8146abe2a0488e9e2a0c56de7952f7c11ab059eca145a0a727afce0db2865"
)
# A token that Granite seldom saw has a short vector, so its vectors keep their lengths, up to that of this
# share of the tokens.
_WELL_TRAINED = 0.8
_IN_CACHE = "multilingual", f"neutral-1-{MINILM.revision[:8]}-{GRANITE.revision[:8]}"
_BLOCK = 25_000

logger = logging.getLogger(__name__)


def cached_multilingual() -> SubwordEmbedding | None:
    """The default table, if a whole copy is in the cache."""
    cached = arrays.read_cached(*_IN_CACHE)
    return SubwordEmbedding.from_arrays(cached) if cached else None


def load_multilingual() -> SubwordEmbedding:
    """The default table. If the cache lacks it, it is made from two encoders' vectors."""
    if (cached := cached_multilingual()) is not None:
        return cached
    logger.info("Fetching and building the multilingual table, once (690 MB)")
    pieces = Pieces.from_model(_download(TOKENIZER).read_bytes())
    (granite, lengths), (minilm, _) = (_input_table(encoder, len(pieces)) for encoder in (GRANITE, MINILM))
    tables = [
        (np.minimum(lengths / np.quantile(lengths, _WELL_TRAINED), 1), granite),
        (np.ones_like(lengths), minilm),
    ]
    embedding = SubwordEmbedding(pieces, neutral_table(pieces, tables))
    arrays.write_cached(*_IN_CACHE, embedding.arrays())
    return embedding


def load_minilm() -> SubwordEmbedding:
    """MiniLM's vectors alone, with their languages left in them."""
    if cached := arrays.read_cached("multilingual", MINILM.revision):
        return SubwordEmbedding.from_arrays(cached)
    logger.info("Fetching MiniLM's table, once (476 MB)")
    pieces = Pieces.from_model(_download(TOKENIZER).read_bytes())
    embedding = SubwordEmbedding(pieces, _input_table(MINILM, len(pieces))[0])
    arrays.write_cached("multilingual", MINILM.revision, embedding.arrays())
    return embedding


def _download(wanted: HubFile) -> Path:
    from huggingface_hub import hf_hub_download

    reason = "the file arrived damaged"
    for again in (False, True):
        try:
            path = Path(
                hf_hub_download(
                    wanted.repository, wanted.name, revision=wanted.revision, force_download=again
                )
            )
        except Exception as error:  # The hub client has many kinds, which change with its version.
            reason = str(error).partition("\n")[0]
            break
        with path.open("rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() == wanted.sha256:
                return path
    raise MhanError(
        f"could not download {wanted.name} of {wanted.repository} ({reason}). Connect and run again, "
        "or train without a download: set `embeddings: learned` in the config, "
        "or pass `--set embeddings=learned`"
    )


def _input_table(encoder: HubFile, pieces: int) -> tuple[Table, Floats]:
    """Centre, normalise and round an encoder's input embeddings, in the order of SentencePiece's ids.

    Their lengths (pieces,) come with them.
    """
    # NumPy has no bfloat16, in which Granite is stored.
    with safe_open(_download(encoder), "torch") as file:
        vectors = file.get_tensor("embeddings.word_embeddings.weight")[1 : pieces + 1].float().numpy()
    vectors[0] = vectors[2]  # The encoder keeps the unknown piece in its row 3.
    vectors -= vectors.mean(axis=0, dtype=np.float64).astype(np.float32)
    blocks = [
        Table.quantise(unit_rows(vectors[start : start + _BLOCK])) for start in range(0, pieces, _BLOCK)
    ]
    return Table.join(blocks), np.sqrt(np.einsum("pw,pw->p", vectors, vectors))
