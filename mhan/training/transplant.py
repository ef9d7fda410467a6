"""Start a network from a trained model's weights, and say which of them may move."""

from collections.abc import Mapping
from dataclasses import replace

import torch

from mhan.network.han import MHAN
from mhan.ragged import Ints
from mhan.storage.manifest import StoredModel
from mhan.training.examples import Examples


def residual_tokens(base: StoredModel | None) -> dict[int, Ints]:
    """The tokens that have residuals, by the residuals' number."""
    if base is None:
        return {}
    numbers = [language.residuals for language in base.manifest.languages.values()]
    return {number: base.network[f"residuals.{number}.tokens"] for number in numbers if number is not None}


@torch.no_grad()
def transplant(
    network: MHAN, base: StoredModel, train: Mapping[str, Examples], update: str
) -> dict[str, list[int]]:
    """Gives, for each old label set that may move, the labels that the new documents have."""
    manifest = network.manifest
    heads = {
        f"heads.{manifest.label_sets[examples.make_batch.label_set].number}." for examples in train.values()
    }
    for name, tensor in network.state_dict(keep_vars=True).items():
        if name in base.network:
            old = torch.tensor(base.network[name])
            # A head may have gained labels, which follow the old ones.
            (tensor[: len(old)] if name.startswith("heads.") else tensor).copy_(old)
            if isinstance(tensor, torch.nn.Parameter):
                tensor.requires_grad_(
                    update == "all" or (update == "heads" and name.startswith(tuple(heads)))
                )

    taught: dict[str, set[str]] = {}
    for lang, examples in train.items():
        language = manifest.languages[lang]
        if language.label_set not in base.manifest.label_sets:
            continue
        if update != "new":
            taught.setdefault(language.label_set, set()).update(*examples.labels)
        anchor = manifest.languages[manifest.label_sets[language.label_set].anchor]
        is_new = lang not in base.manifest.languages or not base.manifest.languages[lang].trained
        # Its own layers start where those that feed its classifier stand.
        if (
            is_new
            and manifest.embeddings[anchor.embedding].width == manifest.embeddings[language.embedding].width
        ):
            network.encoders[str(language.encoders)].load_state_dict(
                network.encoders[str(anchor.encoders)].state_dict()
            )
            network.attention[str(language.attention)].load_state_dict(
                network.attention[str(anchor.attention)].state_dict()
            )
    return {
        name: [column for column, label in enumerate(manifest.label_sets[name].labels) if label in labels]
        for name, labels in taught.items()
    }


def with_something_to_teach(network: MHAN, train: Mapping[str, Examples]) -> dict[str, Examples]:
    """Every batch must reach a weight that may move.

    Under frozen layers, a language may have only its residuals.
    """
    manifest, teaching = network.manifest, {}
    moving = {".".join(name.split(".")[:2]) for name, own in network.named_parameters() if own.requires_grad}
    for lang, examples in train.items():
        own = manifest.languages[lang]
        head = manifest.label_sets[own.label_set].number
        if moving & {
            f"encoders.{own.encoders}",
            f"attention.{own.attention}",
            f"heads.{head}",
            f"tables.{own.embedding}",
        }:
            teaching[lang] = examples
        elif f"residuals.{own.residuals}" in moving:
            teaching[lang] = replace(examples, plain_share=0)
    return teaching
