"""The short id that names a model in its answers."""

import json

import numpy as np

from mhan.model import TrainedModel
from mhan.storage.layout import take_apart
from mhan.system.arrays import checksum

_ID_LENGTH = 12


def model_id(model: TrainedModel) -> str:
    """A hash of the model's settings and arrays. Its folder stores it, so a loaded model needs no hashing."""
    if model.known_id is None:
        manifest, groups = take_apart(model)
        # The files that it was trained from, and how they were read, are no part of what it has learnt.
        manifest |= {"config": manifest["config"]["model"], "columns": None, "versions": None}
        checksums = {
            f"{group}.{name}": checksum(np.ascontiguousarray(array).reshape(-1).view(np.uint8))
            for group, arrays in groups.items()
            for name, array in arrays.items()
        }
        identified(model, checksum(json.dumps([manifest, checksums], sort_keys=True).encode()))
    return str(model.known_id)


def identified(model: TrainedModel, digest: str) -> TrainedModel:
    """Note the model's id on it."""
    object.__setattr__(model, "known_id", digest[:_ID_LENGTH])
    return model
