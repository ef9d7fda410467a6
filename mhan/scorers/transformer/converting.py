"""Load an encoder with `transformers`, and put it into the form that a model keeps.

An encoder that would give wrong states raises a ValueError with the reason.
"""

import json
import logging
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from mhan.embeddings.embedding import Table
from mhan.errors import import_extra
from mhan.scorers.transformer.centring import relative_error
from mhan.scorers.transformer.module import PassageEncoder, quiet_transformers, stored_parameters
from mhan.scorers.transformer.passages import LONGEST_PASSAGE, Cutter
from mhan.scorers.transformer.pooling import Pooling
from mhan.scorers.transformer.pretrained import Transformer
from mhan.scorers.transformer.recipe import Files, Recipe

_ROWS_AT_ONCE = 25_000
# These say where and how the files were saved, and not what the encoder computes.
_INCIDENTAL_KEYS = ("_name_or_path", "transformers_version", "auto_map", "dtype")
# What is stored must give the library's states to within this share of their spread.
_LARGEST_ERROR = 0.25

logger = logging.getLogger(__name__)


def convert(files: Files, recipe: Recipe) -> Transformer:
    logger.info("Loading the transformer %s", files.name)
    options = {"revision": files.revision, "subfolder": recipe.subfolder, "trust_remote_code": False}
    with quiet_transformers(progress_bars=logger.isEnabledFor(logging.INFO)) as transformers:
        tokenizer = transformers.AutoTokenizer.from_pretrained(files.name, **options)
        model, report = transformers.AutoModel.from_pretrained(
            files.name, dtype="float32", output_loading_info=True, **options
        )
        # The library makes up whatever the files lack.
        if missing := sorted(name for name in report["missing_keys"] if not name.startswith("pooler.")):
            raise ValueError(f"its files lack {len(missing)} of its weights, such as {missing[0]}")
        if set(tokenizer.get_vocab()) <= {*tokenizer.all_special_tokens, "▁"}:
            raise ValueError("its tokenizer's files are missing")
        if len(tokenizer) > model.get_input_embeddings().num_embeddings:
            raise ValueError("its tokenizer has more tokens than it has embeddings")
        return _stored_form(model.eval(), tokenizer, recipe)


@torch.no_grad()
def _stored_form(model: Any, tokenizer: Any, recipe: Recipe) -> Transformer:
    embed = model.get_input_embeddings()
    blocks = torch.arange(embed.num_embeddings).split(_ROWS_AT_ONCE)
    config = json.loads(model.config.to_json_string(use_diff=False))
    max_tokens = recipe.max_tokens or tokenizer.model_max_length
    transformer = Transformer(
        config={key: value for key, value in config.items() if key not in _INCIDENTAL_KEYS},
        tokenizer=_tokenizer_json(tokenizer.backend_tokenizer, recipe),
        table=Table.join([Table.quantise(embed(ids).numpy()) for ids in blocks]),
        weights={name: weight.half().numpy() for name, weight in stored_parameters(model).items()}
        | recipe.weights,
        pooling=recipe.pooling or _usual_pooling(config),
        # The true width is known once a text has been read.
        width=recipe.max_width or np.iinfo(np.int32).max,
        layers=tuple(recipe.layers),
        max_tokens=max_tokens if max_tokens < LONGEST_PASSAGE else None,
        checks_rounding=True,
    )
    pool, encoder = Pooling(transformer), PassageEncoder(transformer)
    passages = Cutter(transformer).trial_passages()
    exact = torch.cat([pool(model(input_ids=torch.tensor(ids)[None]).last_hidden_state) for ids in passages])
    stored = torch.cat([encoder.encode(torch.from_numpy(transformer.table[ids])[None]) for ids in passages])
    if not relative_error(stored.numpy(), exact.numpy()) <= _LARGEST_ERROR:
        raise ValueError("in the form that mhan stores, it gives other states")
    return replace(transformer, width=exact.shape[1])


def _tokenizer_json(tokenizer: Any, recipe: Recipe) -> str:
    if recipe.lower_case:
        normalizers = import_extra("tokenizers.normalizers", "transformer")
        others = [] if tokenizer.normalizer is None else [tokenizer.normalizer]
        tokenizer.normalizer = normalizers.Sequence([normalizers.Lowercase(), *others])
    return tokenizer.to_str()


def _usual_pooling(config: dict[str, Any]) -> str:
    """Choose the pooling as sentence-transformers does by default. A causal model needs its last token."""
    architecture = (config.get("architectures") or [""])[0]
    return "last" if architecture.endswith("ForCausalLM") and config.get("is_causal", True) else "mean"
