"""A trained model's networks as one torch module, for researchers."""

from mhan.augmented.conversion import from_weights
from mhan.augmented.network import AugmentedMHAN
from mhan.augmented.passages import PassageNetwork
from mhan.model import TrainedModel


def whole_network(model: TrainedModel) -> AugmentedMHAN:
    weights = model.network_with_heads
    network = from_weights(model.spec, weights).requires_grad_()
    if model.spec.transformer and weights.passages:
        from mhan.scorers.transformer.module import PassageEncoder

        network.passages = PassageNetwork.from_weights(model.spec, weights.passages).requires_grad_()
        network.passages.transformer = PassageEncoder(model.spec.transformer)
    return network
