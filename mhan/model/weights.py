"""The trained network's weights in NumPy, so that a model loads, and can predict, without torch."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from mhan.kernels.ragged import Floats, Ints, rows_among
from mhan.scorers.heads import HeadScorer, Linear
from mhan.scorers.network import NetworkScorer
from mhan.scorers.transformer.scorer import TransformerScorer
from mhan.system.arrays import Arrays

LAYER_NORM_EPSILON = 1e-5
RESIDUAL_SIZE = 32


class ResidualWeights(NamedTuple):
    """Sorted tokens (tokens,); rows (1 + tokens, size), row 0 for all others; projection (width, size)."""

    tokens: Ints
    rows: Floats
    projection: Floats

    def __call__(self, ids: Ints) -> Floats:
        """(ids, size), before the projection."""
        return self.rows[rows_among(self.tokens, ids)].astype("float32")


class PassageWeights(NamedTuple):
    """The `layers` above a transformer. They take its states less `centre` (width,), times `scale`.

    Each label set's probe takes the direction of a document's mean state.
    """

    centre: Floats
    scale: float
    layers: "NetworkWeights"
    probes: Mapping[str, Linear]


@dataclass(frozen=True)
class NetworkWeights:
    """`encoders` and `attention` hold a torch `state_dict` for each owner that `Sharing` names; an encoder
    may be any module. `heads` are by label set, and `residuals` by language. A model with a transformer has a
    second network, on `passages`.

    A model keeps the heads in its scorers. They join the other weights only for torch.
    """

    encoders: Mapping[str, Arrays]
    attention: Mapping[str, Arrays]
    heads: Mapping[str, Linear]
    residuals: Mapping[str, ResidualWeights]
    passages: PassageWeights | None = None

    def scorers(self, label_set: str) -> list[HeadScorer]:
        scorers: list[HeadScorer] = [NetworkScorer({"network": self.heads[label_set]})]
        if above := self.passages:
            heads = {"transformer": above.layers.heads[label_set], "probe": above.probes[label_set]}
            scorers.append(TransformerScorer(heads))
        return scorers

    def with_heads(self, heads: Mapping[str, Mapping[str, Linear]]) -> "NetworkWeights":
        """With these heads and no others. They are by the source of their vectors, and then by label set."""
        if above := self.passages:
            layers = replace(above.layers, heads=heads.get("transformer", {}))
            above = above._replace(layers=layers, probes=heads.get("probe", {}))
        return replace(self, heads=heads.get("network", {}), passages=above)

    def sizes(self) -> dict[str, int]:
        """The parameters of each part below the heads, in both networks together."""
        above = self.passages.layers.sizes() if self.passages else {}
        sizes = {
            "encoders": sum(array.size for state in self.encoders.values() for array in state.values()),
            "attention": sum(array.size for state in self.attention.values() for array in state.values()),
            "residuals": sum(part.rows.size + part.projection.size for part in self.residuals.values()),
        }
        return {part: size + above.get(part, 0) for part, size in sizes.items()}
