"""Pool the tokens' states into one for the passage, in any of the modes of sentence-transformers."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from mhan.scorers.transformer.pretrained import AFTER_POOLING, Transformer
from mhan.system.arrays import under


def _mean(states: Tensor, weights: Tensor) -> Tensor:
    return (states * weights).sum(1) / weights.sum(1)


def _only(states: Tensor, ranks: Tensor) -> Tensor:
    """Pick the state of the token that has the highest rank."""
    return (states * (ranks == ranks.amax(1, keepdim=True))).sum(1)


# Each takes states (passages, tokens, width) and places (passages, tokens, 1), which count from 1 and are 0
# for the tokens to leave out. It gives (passages, width).
POOLINGS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "first": lambda states, places: _only(states, places.sign() / places.clamp(min=1)),
    "max": lambda states, places: states.masked_fill(places == 0, -torch.inf).amax(1),
    "mean": lambda states, places: _mean(states, places.sign()),
    "mean_sqrt_len": lambda states, places: _mean(states, places.sign()) * places.sign().sum(1).sqrt(),
    "weighted_mean": _mean,
    "last": _only,
}


class _Normalize(nn.Module):
    def forward(self, states: Tensor) -> Tensor:
        return functional.normalize(states)


# The layers without weights, by the names of their classes. There is also `Linear`.
LAYERS: dict[str, type[nn.Module]] = {"Normalize": _Normalize} | {
    kind.__name__: kind for kind in (nn.Identity, nn.Tanh, nn.ReLU, nn.GELU, nn.SiLU, nn.Sigmoid)
}


class Pooling(nn.Module):
    """The pooling, and the dense layers after it."""

    def __init__(self, transformer: Transformer) -> None:
        super().__init__()
        self._poolings = [POOLINGS[name] for name in transformer.pooling.split("+")]
        self._unpooled, self._width = transformer.unpooled_tokens, transformer.width
        weights, self.layers = under(AFTER_POOLING, transformer.weights), nn.Sequential()
        for index, name in enumerate(transformer.layers):
            if name == "Linear":
                outputs, inputs = weights[f"{index}.weight"].shape
                self.layers.append(nn.Linear(inputs, outputs, f"{index}.bias" in weights, device="meta"))
            else:
                self.layers.append(LAYERS[name]())
        tensors = {name: torch.tensor(weight, dtype=torch.float32) for name, weight in weights.items()}
        self.layers.load_state_dict(tensors, assign=True)

    def forward(self, states: Tensor, real: Tensor | None = None) -> Tensor:
        """Pool tokens' states (passages, tokens, width) into a unit vector for each passage. `real`
        (passages, tokens) flags the tokens that are not padding."""
        # Mixed precision would round the states before they are centred.
        with torch.autocast(states.device.type, enabled=False):
            states = states.float()
            places = torch.ones_like(states[:, :, :1]).cumsum(1)
            if real is not None:
                places = places * real[:, : states.shape[1], None]
            # An empty text keeps its last token, even if that belongs to the prefix.
            places = places * ((places > self._unpooled) | (places == places.amax(1, keepdim=True)))
            pooled = torch.cat([pool(states, places) for pool in self._poolings], 1)
            return functional.normalize(self.layers(pooled)[:, : self._width])
