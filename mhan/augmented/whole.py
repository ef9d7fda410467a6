"""A trained model's networks as one torch module, for researchers."""

from mhan.augmented.conversion import from_weights
from mhan.augmented.network import AugmentedMHAN
from mhan.augmented.passages import PassageNetwork
from mhan.model import TrainedModel


def whole_network(model: TrainedModel) -> AugmentedMHAN:
    network = from_weights(model.spec, model.network).requires_grad_()
    if model.spec.transformer and model.network.passages:
        from mhan.scorers.transformer.module import PassageEncoder

        network.passages = PassageNetwork.from_weights(model.spec, model.network.passages).requires_grad_()
        network.passages.transformer = PassageEncoder(model.spec.transformer)
    return network
