"""Between the torch network and its weights in NumPy."""

import torch
from torch import nn

from mhan.augmented.network import AugmentedMHAN
from mhan.errors import MhanError
from mhan.model import ModelSpec
from mhan.model.weights import NetworkWeights, ResidualWeights
from mhan.scorers.heads import Linear
from mhan.system.arrays import Arrays


def to_weights(network: AugmentedMHAN) -> NetworkWeights:
    """Residuals are rounded to 16 bits here, before anything is calibrated on them."""

    def state(module: nn.Module) -> Arrays:
        return {name: tensor.numpy(force=True).copy() for name, tensor in module.state_dict().items()}

    return NetworkWeights(
        encoders={owner: state(part) for owner, part in network.encoders.by_name.items()},
        attention={owner: state(part) for owner, part in network.attention.by_name.items()},
        heads={name: Linear(**state(part)) for name, part in network.heads.by_name.items()},
        residuals={
            lang: ResidualWeights(
                part.tokens, part.rows.half().numpy(force=True), state(part.projection)["weight"]
            )
            for lang, part in network.residuals.by_name.items()
        },
    )


def from_weights(spec: ModelSpec, weights: NetworkWeights) -> AugmentedMHAN:
    """A frozen network on the CPU."""
    # Building draws random weights, which should not move the caller's generator.
    with torch.random.fork_rng(devices=[]):
        network = AugmentedMHAN(spec, {lang: part.tokens for lang, part in weights.residuals.items()})
    copy_into(network, weights)
    return network.eval().requires_grad_(False)


def copy_into(network: AugmentedMHAN, weights: NetworkWeights) -> list[nn.Module]:
    """Gives the modules that it filled. The network may have more, and a head may have more labels."""
    states = [(network.encoders[owner], part) for owner, part in weights.encoders.items()]
    states += [(network.attention[owner], part) for owner, part in weights.attention.items()]
    states += [
        (network.residuals[lang], {"rows": part.rows, "projection.weight": part.projection})
        for lang, part in weights.residuals.items()
    ]
    for module, state in states:
        try:
            module.load_state_dict({name: torch.tensor(array) for name, array in state.items()})
        except RuntimeError as error:
            raise MhanError(f"the model's weights do not fit its layers, so it is damaged: {error}") from None
    for name, head in weights.heads.items():
        for parameter, array in zip(network.heads[name].parameters(), head, strict=True):
            parameter.data[: len(array)] = torch.tensor(array)
    return [*(module for module, _ in states), *(network.heads[name] for name in weights.heads)]
