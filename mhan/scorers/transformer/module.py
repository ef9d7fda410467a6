"""The transformer as a torch module, for GPUs, for fine-tuning and wherever 8 bits are too few."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from mhan.errors import MhanError, import_extra
from mhan.scorers.transformer.pooling import Pooling
from mhan.scorers.transformer.pretrained import AFTER_POOLING, Transformer

# The passages that are padded to one length and read together have about this many tokens.
_CPU_TOKENS, _GPU_TOKENS = 2048, 32_768
# In these models all that follows the last attention works on each token by itself. If only the first
# token is pooled, the others can be dropped there.
_BERT_LIKE = ("bert", "roberta", "xlm-roberta", "camembert", "electra")


class PassageEncoder(nn.Module):
    """Turns tokens' input embeddings into passages' states. The table of input embeddings is outside the
    module and stays frozen, which keeps languages aligned."""

    def __init__(self, transformer: Transformer) -> None:
        super().__init__()
        self._transformer = transformer
        try:
            self.model, self.pooling = _build(transformer), Pooling(transformer)
        except (RuntimeError, LookupError, ValueError, TypeError) as error:
            raise MhanError(
                f"the transformer cannot be built from what the model holds ({first_line(error)}); "
                "the model is damaged, or needs another version of `transformers`"
            ) from None
        needs_first_only = transformer.pooling == "first" and not transformer.unpooled_tokens
        if needs_first_only and transformer.config["model_type"] in _BERT_LIKE:
            self.model.encoder.layer[-1].attention.output.register_forward_pre_hook(_first_token_only)
        self.eval()

    def forward(self, vectors: Tensor, lengths: Tensor) -> Tensor:
        """Input embeddings (tokens, input width), lengths (passages,) -> states (passages, width)."""
        # Passages of like length go together, which wastes least on padding.
        passages, order = vectors.split(lengths.tolist()), lengths.argsort(descending=True)
        budget, left, states = _GPU_TOKENS if vectors.is_cuda else _CPU_TOKENS, order.tolist(), []
        while left:
            count = max(budget // len(passages[left[0]]), 1)
            chosen, left = left[:count], left[count:]
            padded = pad_sequence([passages[index] for index in chosen], batch_first=True)
            real = torch.arange(padded.shape[1], device=vectors.device) < lengths[chosen, None]
            states.append(self.encode(padded, real))
        return torch.cat(states)[order.argsort()]

    def encode(self, vectors: Tensor, real: Tensor | None = None) -> Tensor:
        """Turn padded input embeddings (passages, tokens, input width) into unit states (passages, width).
        `real` (passages, tokens) flags the tokens that are not padding."""
        return self.pooling(self.model(inputs_embeds=vectors, attention_mask=real).last_hidden_state, real)

    def trained(self) -> Transformer:
        """Give the transformer with the weights that this module has now."""
        parameters = dict(
            [*self.model.named_parameters(), *self.pooling.layers.named_parameters(AFTER_POOLING)]
        )
        weights = {name: parameters[name].half().numpy(force=True) for name in self._transformer.weights}
        return replace(self._transformer, weights=weights)


def stored_parameters(model: Any) -> dict[str, Tensor]:
    """Give a library model's parameters, without its input embeddings and its unused pooler."""
    embeddings = model.get_input_embeddings().weight
    return {
        name: parameter
        for name, parameter in model.named_parameters()
        if parameter is not embeddings and not name.startswith("pooler.")
    }


def _build(transformer: Transformer) -> Any:
    """Build the library's model without input embeddings, which take four times the table's memory."""
    with quiet_transformers() as transformers, torch.random.fork_rng(devices=[]):
        if transformer.config["model_type"] not in transformers.CONFIG_MAPPING:
            raise MhanError(f'`transformers` does not know "{transformer.config["model_type"]}"; upgrade it')
        config = transformers.AutoConfig.for_model(**transformer.config)
        config.vocab_size = (config.pad_token_id or 0) + 1
        model = transformers.AutoModel.from_config(config, trust_remote_code=False)
    if getattr(model, "pooler", None) is not None:
        model.pooler = None
    model.get_input_embeddings().requires_grad_(False)
    # Every parameter is looked up, so that none is left random.
    weights = {name: torch.tensor(transformer.weights[name]) for name in stored_parameters(model)}
    model.load_state_dict(weights, strict=False)
    return model


def _first_token_only(layer: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return tuple(states[:, :1] for states in inputs)


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


@contextmanager
def quiet_transformers(*, progress_bars: bool = False) -> Iterator[Any]:
    """Import `transformers`, and silence its reports on heads that are not needed here."""
    transformers = import_extra("transformers", "transformer")
    level, had_bars = transformers.logging.get_verbosity(), transformers.logging.is_progress_bar_enabled()
    transformers.logging.set_verbosity_error()
    if not progress_bars:
        transformers.logging.disable_progress_bar()
    try:
        yield transformers
    finally:
        transformers.logging.set_verbosity(level)
        if had_bars:
            transformers.logging.enable_progress_bar()
