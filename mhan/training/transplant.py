"""Start a network from a trained model's weights, and say which of them may move."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mhan.augmented.conversion import copy_into
from mhan.augmented.network import AugmentedMHAN
from mhan.model.weights import NetworkWeights
from mhan.training.examples import Examples
from mhan.training.job import Job


def transplant(
    network: AugmentedMHAN, old: NetworkWeights, job: Job, train: Mapping[str, Examples]
) -> dict[str, Examples]:
    """Gives the examples that reach a weight that may move."""
    base, update = job.base, job.update
    assert base
    for module in copy_into(network, old):
        module.requires_grad_(update.moves_layers)
    taught = {}
    for name in base.spec.label_sets:
        supports = [examples.targets[name].support for examples in train.values() if name in examples.targets]
        if supports and name in job.learning_heads:
            network.heads[name].requires_grad_()
            taught[name] = np.flatnonzero(np.sum(supports, axis=0))

    spec, sharing, teaching = network.spec, network.sharing, {}
    for lang, examples in train.items():
        layers = (
            network.encoders[sharing.encoder_owner(lang)],
            network.attention[sharing.attention_owner(lang)],
        )
        anchors = [
            label_set.anchor for name, label_set in base.spec.label_sets.items() if name in examples.targets
        ]
        # A new language's own layers start where those that feed its classifier stand.
        if (
            anchors
            and lang not in base.spec.trained_languages
            and spec.embedding(anchors[0]).table.width == spec.embedding(lang).table.width
        ):
            layers[0].load_state_dict(network.encoders[sharing.encoder_owner(anchors[0])].state_dict())
            layers[1].load_state_dict(network.attention[sharing.attention_owner(anchors[0])].state_dict())
        reached = [*layers, *(network.heads[name] for name in examples.targets)]
        if examples.make_batch.vectors is None or any(
            parameter.requires_grad for part in reached for parameter in part.parameters()
        ):
            teaching[lang] = replace(examples, taught=taught)
        elif lang in network.residuals and network.residuals[lang].rows.requires_grad:
            # Its residuals are all that can learn, so every batch uses them.
            teaching[lang] = replace(examples, plain_share=0)
    return teaching
