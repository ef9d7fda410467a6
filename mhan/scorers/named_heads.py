"""Make a head out of the vectors of the labels' names, for a set that has no documents."""

import numpy as np

from mhan.data.label_set import LabelSet
from mhan.embeddings.embedding import unit_rows
from mhan.kernels.ragged import Floats, owners
from mhan.scorers.heads import Linear

# The standard deviation of the cosine between a document and a name that does not apply, and what each
# level of a vocabulary adds, since the siblings of a true label score well too.
_CHANCE_COSINE, _SIBLING_COSINE = 0.065, 0.02


def name_directions(label_set: LabelSet, names: Floats) -> Floats:
    """Give each label's direction from the mean of all `names` (labels, width), with length 1.

    A parent's lies halfway between that of its name and that of its descendants.
    """
    directions = unit_rows(names - names.mean(axis=0))
    if label_set.ancestors:
        above, counts = label_set.ancestors[np.arange(len(label_set))]
        below = np.zeros_like(directions)
        np.add.at(below, above, directions[owners(counts)])
        directions = unit_rows(directions + unit_rows(below))
    return directions


def named_head(label_set: LabelSet, directions: Floats, sharpness: float, input_length: float = 1) -> Linear:
    """Make a head whose logits are `sharpness` times the cosines, for inputs of the given length."""
    assert label_set.vocabulary
    # Where several labels may apply, each must pass the best that chance would give among those of its level.
    levels = np.array([label_set.vocabulary.level(label) for label in label_set.labels])
    by_chance = _CHANCE_COSINE * np.sqrt(2 * np.log(1 + np.bincount(levels)[levels]))
    by_chance += _SIBLING_COSINE * (levels - 1)
    bias = -sharpness * by_chance * label_set.multi_label
    return Linear((sharpness / input_length * directions).astype(np.float32), bias.astype(np.float32))
