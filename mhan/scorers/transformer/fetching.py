"""Take an encoder from the Hugging Face Hub or from a folder. None of its own code is run."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mhan.config.schema import DEFAULT_TRANSFORMER, TransformerSettings
from mhan.embeddings.embedding import Table
from mhan.errors import MhanError, import_extra
from mhan.scorers.transformer.pretrained import Pooling, Transformer
from mhan.system import arrays

_DEFAULT_REVISION = "d6cffd338414d6a1c1f5decfad5fec62eebc90d5"
_ROWS_AT_ONCE = 25_000
# These say where and how the files were saved, and not what the encoder computes.
_INCIDENTAL_KEYS = ("_name_or_path", "transformers_version", "auto_map", "dtype")

logger = logging.getLogger(__name__)


def fetch(settings: TransformerSettings) -> Transformer:
    name, revision = settings.name, settings.revision
    if name != DEFAULT_TRANSFORMER or revision:
        return _load(name, revision)
    if cached := arrays.read_cached("transformers", _DEFAULT_REVISION):
        return Transformer.from_arrays(cached)
    transformer = _load(name, _DEFAULT_REVISION)
    arrays.write_cached("transformers", _DEFAULT_REVISION, transformer.arrays())
    return transformer


def _load(name: str, revision: str | None) -> Transformer:
    logger.info("Loading the transformer %s", name)
    options = {"revision": revision, "trust_remote_code": False}
    with quietly() as transformers:
        try:
            tokenizer = transformers.AutoTokenizer.from_pretrained(name, **options).backend_tokenizer
            model = transformers.AutoModel.from_pretrained(name, dtype="float32", **options)
            return _convert(model.eval().requires_grad_(False), tokenizer.to_str(), _pooling(name, revision))
        except Exception as error:  # The libraries have many kinds, which change with their versions.
            reason = str(error).strip().partition("\n")[0]
            raise MhanError(
                f'model.transformer.name: "{name}" cannot be used ({reason}); give a text encoder that '
                "`transformers` knows, as owner/name on the Hugging Face Hub or as a folder"
            ) from None


def _convert(model: Any, tokenizer: str, pooling: Pooling) -> Transformer:
    import torch

    embed = model.get_input_embeddings()
    blocks = [
        Table.quantise(embed(ids).numpy()) for ids in torch.arange(embed.num_embeddings).split(_ROWS_AT_ONCE)
    ]
    table = Table.join(blocks)
    width = model(inputs_embeds=torch.from_numpy(table[:2])[None]).last_hidden_state.shape[2]
    weights = {
        name: own.half().numpy()
        for name, own in model.named_parameters()
        # A pooler that the files lack is random, and none is used.
        if own is not embed.weight and not name.startswith("pooler.")
    }
    config = json.loads(model.config.to_json_string(use_diff=False))
    config = {key: own for key, own in config.items() if key not in _INCIDENTAL_KEYS}
    return Transformer(config, tokenizer, table, weights, pooling, width)


def _pooling(name: str, revision: str | None) -> Pooling:
    """A sentence-transformers model says how it was trained. Any other is best averaged."""
    path = import_extra("transformers.utils", "transformer").cached_file(
        name, "1_Pooling/config.json", revision=revision, _raise_exceptions_for_missing_entries=False,
        _raise_exceptions_for_connection_errors=False,
    )  # fmt: skip
    said = json.loads(Path(path).read_bytes()) if path else {}
    return "first" if said.get("pooling_mode_cls_token") or said.get("pooling_mode") == "cls" else "mean"


@contextmanager
def quietly() -> Iterator[Any]:
    """`transformers`, without its reports on heads that are not needed here."""
    transformers = import_extra("transformers", "transformer")
    level, has_bars = transformers.logging.get_verbosity(), transformers.logging.is_progress_bar_enabled()
    transformers.logging.set_verbosity_error()
    if not logger.isEnabledFor(logging.INFO):
        transformers.logging.disable_progress_bar()
    try:
        yield transformers
    finally:
        transformers.logging.set_verbosity(level)
        if has_bars:
            transformers.logging.enable_progress_bar()
