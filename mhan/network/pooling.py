"""Pool the states of a segment into one vector.

Each takes states (rows, width), picks (items,) or None, and lengths (segments,), where item i is
`states[picks[i]]`. It gives pooled (segments, width) and weights (items,) that sum to 1 in each segment.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import entmax
import torch
from torch import Tensor, nn

from mhan.network.encoders import ACTIVATIONS
from mhan.network.segments import owners, positions, segment_max, weighted_sum


def segment_softmax(scores: Tensor, lengths: Tensor) -> Tensor:
    """scores (items,) -> weights (items,)."""
    owner = owners(lengths, len(scores))
    masses = (scores - segment_max(scores.detach(), owner, len(lengths))[owner]).exp()
    return masses / masses.new_zeros(len(lengths)).index_add(0, owner, masses).index_select(0, owner)


def _by_rows(normalise: Callable[..., Tensor], scores: Tensor, lengths: Tensor) -> Tensor:
    """These sort each segment, so lay the scores, and nothing wider, out in rows."""
    owner = owners(lengths, len(scores))
    place = (owner, positions(lengths, owner))
    return normalise(
        scores.new_full((len(lengths), int(lengths.max())), -torch.inf).index_put(place, scores)
    )[place]


NORMALISERS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "softmax": segment_softmax,
    "entmax": partial(_by_rows, entmax.entmax15),
    "sparsemax": partial(_by_rows, entmax.sparsemax),
}


class Attention(nn.Module):
    """`a = softmax(f(W h + b) · c)`, then `Σ a h` (Yang et al. 2016, eqs. 5-7).

    With ReLU the score is `ReLU(f(W h + b) · c + b_c)`, as in the models of Pappas & Popescu-Belis.
    """

    def __init__(self, width: int, size: int, activation: str, normaliser: str) -> None:
        super().__init__()
        self.rectified = activation == "relu"
        self.projection = nn.Linear(width, size)
        self.context = nn.Linear(size, 1, bias=self.rectified)
        self.activation = ACTIVATIONS[activation]
        self.normalise = NORMALISERS[normaliser]
        if self.rectified:
            # Scores that all start below zero would never get a gradient.
            nn.init.ones_(self.context.bias)

    def forward(self, states: Tensor, picks: Tensor | None, lengths: Tensor) -> tuple[Tensor, Tensor]:
        scores = self.context(self.activation(self.projection(states))).squeeze(1).float()
        scores = scores.relu() if self.rectified else scores
        weights = self.normalise(scores if picks is None else scores.index_select(0, picks), lengths)
        return weighted_sum(states, picks, weights, lengths), weights


class MeanPooling(nn.Module):
    def forward(self, states: Tensor, picks: Tensor | None, lengths: Tensor) -> tuple[Tensor, Tensor]:
        weights = (1 / lengths)[owners(lengths, len(states if picks is None else picks))]
        return weighted_sum(states, picks, weights, lengths), weights


class MaxPooling(nn.Module):
    """An item's weight is its share of the dimensions' maxima."""

    def forward(self, states: Tensor, picks: Tensor | None, lengths: Tensor) -> tuple[Tensor, Tensor]:
        items = states.float() if picks is None else states.float().index_select(0, picks)
        owner = owners(lengths, len(items))
        pooled = segment_max(items, owner, len(lengths))
        wins = (items == pooled.detach()[owner]).sum(1).float()
        return pooled, wins / wins.new_zeros(len(lengths)).index_add(0, owner, wins)[owner]


def build_pooling(settings: Mapping[str, Any], width: int) -> nn.Module:
    if settings["pooling"] == "attention":
        return Attention(
            width, settings["attention_size"] or width, settings["activation"], settings["attention"]
        )
    return MeanPooling() if settings["pooling"] == "mean" else MaxPooling()
