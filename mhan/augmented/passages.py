"""The network on a transformer, which takes the place of the word encoder and the word attention.

Its "sentences" are passages. The encoder, the attention and the heads above them are the papers', under the
same sharing.
"""

from dataclasses import replace

import torch
from torch import Tensor, nn

from mhan.augmented.batch import TokenBatch
from mhan.augmented.conversion import copy_into
from mhan.augmented.network import AugmentedMHAN
from mhan.kernels.ragged import Floats
from mhan.model import ModelSpec
from mhan.model.weights import PassageWeights
from mhan.network.han import Batch, Layers


class PassageNetwork(AugmentedMHAN):
    """With a `transformer`, a batch has each passage's token vectors. Without, it has each passage as one
    token, whose vector is the state that the transformer gave it. States less `centre` (width,) and
    multiplied by `scale` go on to the sentence encoder."""

    centre: Tensor

    def __init__(
        self, spec: ModelSpec, centre: Floats, scale: float, transformer: nn.Module | None = None
    ) -> None:
        config = spec.config.model_copy(update={"model": spec.config.model.over_passages})
        super().__init__(replace(spec, config=config), {}, width=len(centre))
        for levels in self.attention.by_name.values():
            levels.word = nn.Identity()
        self.register_buffer("centre", torch.tensor(centre), persistent=False)
        self.scale, self.transformer = scale, transformer

    @classmethod
    def from_weights(
        cls, spec: ModelSpec, weights: PassageWeights, transformer: nn.Module | None = None
    ) -> "PassageNetwork":
        """Frozen, on the CPU."""
        with torch.random.fork_rng(devices=[]):
            network = cls(spec, weights.centre, weights.scale, transformer)
        copy_into(network, weights.layers)
        return network.eval().requires_grad_(False)

    def layers(self, batch: Batch) -> Layers:
        assert isinstance(batch, TokenBatch)
        return (
            super()
            .layers(batch)
            ._replace(
                embed=lambda _: batch.vectors.index_select(0, batch.tokens),
                word_encoder=self.transformer or (lambda states, _: states),
                word_attention=self._standardise,
            )
        )

    def _standardise(self, states: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """states (passages, width), which are pooled already, so that each has the weight 1."""
        return (states - self.centre) * self.scale, states.new_ones(len(states))
