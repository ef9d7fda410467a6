"""The transformer in torch: the reference, and what runs on a GPU and in fine-tuning."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from mhan.errors import MhanError
from mhan.scorers.transformer.fetching import quietly
from mhan.scorers.transformer.pretrained import Transformer

# The passages that are padded to one length and read together have about this many tokens.
_CPU_TOKENS, _GPU_TOKENS = 2048, 32_768
# In these, all that follows the last attention works on each token by itself.
_BERT_LIKE = ("bert", "roberta", "xlm-roberta", "camembert", "electra")


class PassageEncoder(nn.Module):
    """The input embeddings are not part of it. They stay frozen, which keeps languages aligned."""

    def __init__(self, transformer: Transformer) -> None:
        super().__init__()
        self._transformer, self.model = transformer, _build(transformer)
        if transformer.pooling == "first" and transformer.config["model_type"] in _BERT_LIKE:
            self.model.encoder.layer[-1].attention.output.register_forward_pre_hook(_first_token_only)
        self.eval()

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        """Rows of the table (tokens, its width), lengths (passages,) -> states (passages, width)."""
        # Those of like length go together, which wastes least on padding.
        passages, order = x.split(lengths.tolist()), lengths.argsort(descending=True)
        budget, left, states = _GPU_TOKENS if x.is_cuda else _CPU_TOKENS, order.tolist(), []
        while left:
            count = max(budget // len(passages[left[0]]), 1)
            chosen, left = left[:count], left[count:]
            vectors = pad_sequence([passages[index] for index in chosen], batch_first=True)
            real = torch.arange(vectors.shape[1], device=x.device) < lengths[chosen, None]
            states.append(self.encode(vectors, real))
        return torch.cat(states)[order.argsort()]

    def encode(self, vectors: Tensor, real: Tensor | None = None) -> Tensor:
        """vectors (passages, tokens, the table's width), of which `real` (passages, tokens) are no padding
        -> states (passages, width), each of length 1."""
        h = self.model(inputs_embeds=vectors, attention_mask=real).last_hidden_state.float()
        if self._transformer.pooling == "first":
            return functional.normalize(h[:, 0])
        return functional.normalize((h if real is None else h * real[..., None]).sum(1))

    def trained(self) -> Transformer:
        """The transformer with the weights that this module has now."""
        parameters = dict(self.model.named_parameters())
        weights = {name: parameters[name].half().numpy(force=True) for name in self._transformer.weights}
        return replace(self._transformer, weights=weights)


def _build(transformer: Transformer) -> Any:
    """Without its own input embeddings, which would take four times the table's memory."""
    with quietly() as transformers, torch.random.fork_rng(devices=[]):
        if transformer.config["model_type"] not in transformers.CONFIG_MAPPING:
            raise MhanError(f'`transformers` does not know "{transformer.config["model_type"]}"; upgrade it')
        config = transformers.AutoConfig.for_model(**transformer.config)
        config.vocab_size = (config.pad_token_id or 0) + 1
        model = transformers.AutoModel.from_config(config, trust_remote_code=False)
    if getattr(model, "pooler", None) is not None:
        model.pooler = None
    model.get_input_embeddings().requires_grad_(False)
    model.load_state_dict(
        {name: torch.tensor(own) for name, own in transformer.weights.items()}, strict=False
    )
    return model


def _first_token_only(layer: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return tuple(own[:, :1] for own in inputs)
