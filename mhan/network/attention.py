"""Pool the states of each segment (a sentence's words, or a document's sentences) into one vector.

Each module takes states (items, width) and lengths (segments,). It gives vectors (segments, width), and
weights (items,) that sum to 1 in each segment. Equation numbers are those of Yang et al. (2016).
"""

from collections.abc import Callable
from pkgutil import resolve_name

import entmax
import torch
from torch import Tensor, nn

from mhan.config.choices import ATTENTIONS
from mhan.config.schema import ModelSettings
from mhan.network.encoders import ACTIVATIONS
from mhan.network.segments import owners, positions, segment_max, weighted_sum


class Attention(nn.Module):
    """HN-ATT: eqs. 5-7 over words, and with other weights eqs. 8-10 over sentences."""

    def __init__(self, width: int, settings: ModelSettings, *, score_bias: bool = False) -> None:
        super().__init__()
        self.projection = nn.Linear(width, settings.attention_size or width)
        self.context = nn.Linear(settings.attention_size or width, 1, bias=score_bias)
        self.activation = ACTIVATIONS[settings.activation]
        self.normalise: Callable[[Tensor, Tensor], Tensor] = resolve_name(ATTENTIONS[settings.attention])

    def scores(self, h: Tensor) -> Tensor:
        u = self.activation(self.projection(h))  # eq. 5: u = tanh(W h + b)
        return self.context(u).squeeze(1).float()  # u · u_w, with the context vector u_w

    def forward(self, h: Tensor, lengths: Tensor, prior: Tensor | float = 0) -> tuple[Tensor, Tensor]:
        """A `prior` (items,) is added to the scores. The papers have none."""
        weights = self.normalise(self.scores(h) + prior, lengths)  # eq. 6: α = softmax(u · u_w)
        return weighted_sum(h, weights, lengths), weights  # eq. 7: s = Σ α h


class RectifiedAttention(Attention):
    """The score is `ReLU(u · u_w + b)`, as in the models that Pappas & Popescu-Belis released."""

    def __init__(self, width: int, settings: ModelSettings) -> None:
        super().__init__(width, settings, score_bias=True)
        # Scores that all start below zero would never get a gradient.
        nn.init.ones_(self.context.bias)

    def scores(self, h: Tensor) -> Tensor:
        return super().scores(h).relu()


class MeanPooling(nn.Module):
    """HN-AVE, which Pappas & Popescu-Belis call HNN."""

    def forward(self, h: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        weights = (1 / lengths)[owners(lengths, len(h))]
        return weighted_sum(h, weights, lengths), weights


class MaxPooling(nn.Module):
    """HN-MAX. An item's weight is the share of the dimensions in which it has the maximum."""

    def forward(self, h: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        owner = owners(lengths, len(h))
        pooled = segment_max(h.float(), owner, len(lengths))
        wins = (h == pooled.detach()[owner]).sum(1).float()
        return pooled, wins / wins.new_zeros(len(lengths)).index_add(0, owner, wins)[owner]


def build_pooling(settings: ModelSettings, width: int) -> nn.Module:
    if settings.pooling == "attention":
        return (RectifiedAttention if settings.rectified_scores else Attention)(width, settings)
    return MeanPooling() if settings.pooling == "mean" else MaxPooling()


def softmax(scores: Tensor, lengths: Tensor) -> Tensor:
    """Normalise within each segment. scores (items,) -> weights (items,)."""
    owner = owners(lengths, len(scores))
    masses = (scores - segment_max(scores.detach(), owner, len(lengths))[owner]).exp()
    return masses / masses.new_zeros(len(lengths)).index_add(0, owner, masses).index_select(0, owner)


def entmax15(scores: Tensor, lengths: Tensor) -> Tensor:
    return _by_rows(entmax.entmax15, scores, lengths)


def sparsemax(scores: Tensor, lengths: Tensor) -> Tensor:
    return _by_rows(entmax.sparsemax, scores, lengths)


def _by_rows(normalise: Callable[[Tensor], Tensor], scores: Tensor, lengths: Tensor) -> Tensor:
    """Apply `normalise` to a matrix in which each segment's scores are a row, padded with -inf."""
    owner = owners(lengths, len(scores))
    place = (owner, positions(lengths, owner))
    padding = scores.new_full((len(lengths), int(lengths.max())), -torch.inf)
    return normalise(padding.index_put(place, scores))[place]
