"""One document run through the transformer, with each token's share of the result."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from mhan.augmented.batch import BatchMaker
from mhan.augmented.passages import PassageNetwork
from mhan.embeddings.tokenised import Tokenised
from mhan.explain.tracing import held
from mhan.kernels.ragged import Floats, Ints
from mhan.model import ModelSpec
from mhan.model.weights import PassageWeights
from mhan.network.han import MHAN
from mhan.scorers.transformer.module import PassageEncoder
from mhan.scorers.transformer.passages import Cutter, Passage


class PassageTracer:
    def __init__(self, spec: ModelSpec, weights: PassageWeights) -> None:
        assert spec.transformer and spec.config.model.transformer
        self.table = spec.transformer.table
        self.cut = Cutter(spec.transformer, spec.config.model.transformer)
        self.encoder = PassageEncoder(spec.transformer).requires_grad_(False)
        self.network = PassageNetwork.from_weights(spec, weights)


class PassageTrace:
    """Traces the `passages` that are read of a document, through the layers of `lang`. `vectors` (1, width)
    are by source. Only one passage's graph is held at a time, so a long document takes no more memory."""

    def __init__(self, tracer: PassageTracer, lang: str, passages: list[Passage]) -> None:
        self._tracer, self._passages, network = tracer, passages, tracer.network
        with torch.no_grad():
            states = torch.cat([self._encode(passage, torch.ones(1)) for passage in self._passages]).numpy()
        count = len(states)
        batch = BatchMaker(lang, (), states.__getitem__, None)(
            Tokenised(np.arange(count), np.ones(count, int), np.array([count])), merge=False
        )
        self._states = batch.vectors.requires_grad_()
        pooling = held(MHAN.layers(network, batch).sentence_attention, network.settings)
        with torch.enable_grad():
            output = network(batch, network.layers(batch)._replace(sentence_attention=pooling)).documents
            total = self._states.sum(0, keepdim=True)
            parts = {"transformer": output, "probe": total / total.detach().norm()}
            self._output = torch.cat(list(parts.values()), 1)
        self.vectors = {source: vector.numpy(force=True) for source, vector in parts.items()}

    def evidence(self, directions: Mapping[str, Floats]) -> tuple[Ints, Floats]:
        """Each token's place in the text (tokens,), and its share (tokens, k) of the sum over the sources of
        `vectors[source] @ directions[source]`."""
        joined = np.concatenate([directions[source] for source in self.vectors])
        slopes = [_gradient(self._output, self._states, row[None]) for row in torch.tensor(joined.T)]
        places, shares = [], []
        for number, passage in enumerate(self._passages):
            gates = torch.ones(len(passage.ids), 1, requires_grad=True)
            with torch.enable_grad(), _HeldConstant():
                state = self._encode(passage, gates)
            in_text = passage.spans[:, 1] > passage.spans[:, 0]
            places.append(passage.spans[in_text].sum(axis=1) // 2)
            shares.append(np.hstack([_gradient(state, gates, row[number, None]) for row in slopes])[in_text])
        return np.concatenate(places), np.concatenate(shares)

    def _encode(self, passage: Passage, gates: Tensor) -> Tensor:
        """`gates` (tokens, 1) scale the tokens' vectors -> (1, width)."""
        return self._tracer.encoder.encode((gates * torch.from_numpy(self._tracer.table[passage.ids]))[None])


def _gradient(outputs: Tensor, inputs: Tensor, direction: Tensor) -> Tensor:
    return torch.autograd.grad(outputs, inputs, direction, retain_graph=True)[0]


class _HeldConstant(TorchFunctionMode):
    """Makes gradients treat attention weights and the norms' divisors as constants (Ali et al. 2022).
    Otherwise a transformer's gradients are mostly noise."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function is functional.scaled_dot_product_attention:
            args = (args[0].detach(), args[1].detach(), *args[2:])
        elif function is functional.softmax:
            args = (args[0].detach(), *args[1:])
        elif function is functional.normalize:
            return args[0] / args[0].detach().norm(dim=1, keepdim=True)
        elif function is functional.layer_norm:
            x, weight = args[0], 1 if kwargs["weight"] is None else kwargs["weight"]
            spread = (x.detach().var(-1, correction=0, keepdim=True) + kwargs["eps"]).sqrt()
            bias = 0 if kwargs["bias"] is None else kwargs["bias"]
            return (x - x.mean(-1, keepdim=True)) / spread * weight + bias
        return function(*args, **kwargs)
