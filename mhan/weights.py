"""The trained network's weights in NumPy, so that a model loads, and can predict, without torch."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mhan.decision.calibration import Member
from mhan.kernels.ragged import Floats, Ints, rows_among
from mhan.system.arrays import Arrays

LAYER_NORM_EPSILON = 1e-5


class Linear(NamedTuple):
    """weight (outputs, inputs), bias (outputs,)."""

    weight: Floats
    bias: Floats

    def __call__(self, inputs: Floats) -> Floats:
        outputs = inputs @ self.weight.T
        outputs += self.bias
        return outputs

    def widened(self, outputs: int) -> "Linear":
        """With more outputs, which never exceed all of the old ones."""
        new = 0, outputs - len(self.bias)
        return Linear(np.pad(self.weight, (new, (0, 0)), "mean"), np.pad(self.bias, new, "minimum"))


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
    Each label set's probe takes the direction of a document's mean state."""

    centre: Floats
    scale: float
    layers: "NetworkWeights"
    probes: Mapping[str, Linear]


@dataclass(frozen=True)
class NetworkWeights:
    """`encoders` and `attention` hold a torch `state_dict` for each owner that `Sharing` names; an encoder
    may be any module. `heads` are by label set, and `residuals` by language. A model with a
    transformer has a second network, on `passages`."""

    encoders: Mapping[str, Arrays]
    attention: Mapping[str, Arrays]
    heads: Mapping[str, Linear]
    residuals: Mapping[str, ResidualWeights]
    passages: PassageWeights | None = None

    def heads_for(self, label_set: str) -> dict[str, Linear]:
        """Of the members that classify a vector, by their names."""
        heads = {Member.NETWORK.value: self.heads[label_set]}
        if above := self.passages:
            heads[Member.TRANSFORMER.value] = above.layers.heads[label_set]
            heads[Member.PROBE.value] = above.probes[label_set]
        return heads

    def widened(self, labels: Mapping[str, int]) -> "NetworkWeights":
        """For label sets that have grown to so many labels."""

        def wider(heads: Mapping[str, Linear]) -> dict[str, Linear]:
            return {name: own.widened(labels[name]) for name, own in heads.items()}

        if above := self.passages:
            above = above._replace(layers=above.layers.widened(labels), probes=wider(above.probes))
        return replace(self, heads=wider(self.heads), passages=above)

    def copied(self, source: str, lang: str) -> "NetworkWeights":
        """With the unshared layers of the language `source` for `lang` too."""
        encoders, attention = (
            {**own, lang: own[source]} if source in own else own for own in (self.encoders, self.attention)
        )
        above = self.passages and self.passages._replace(layers=self.passages.layers.copied(source, lang))
        return replace(self, encoders=encoders, attention=attention, passages=above)

    def sizes(self) -> dict[str, int]:
        """The parameters of each part, in both networks together."""
        above = self.passages.layers.sizes() if self.passages else {}
        heads = [*self.heads.values(), *(self.passages.probes.values() if self.passages else ())]
        sizes = {
            "encoders": sum(array.size for own in self.encoders.values() for array in own.values()),
            "attention": sum(array.size for own in self.attention.values() for array in own.values()),
            "heads": sum(own.weight.size + own.bias.size for own in heads),
            "residuals": sum(own.rows.size + own.projection.size for own in self.residuals.values()),
        }
        return {part: size + above.get(part, 0) for part, size in sizes.items()}
