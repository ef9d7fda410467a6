"""Embed labels with the transformer, from their names and descriptions alone."""

import numpy as np

from mhan.data.label_set import LabelSet
from mhan.embeddings.embedding import unit_rows
from mhan.kernels.ragged import Floats, owners
from mhan.scorers.transformer.reader import PassageReader
from mhan.system.progress import tracked

# A name in a phrase lies nearer to its documents than a bare word does, in any language.
_PHRASES = ("{} news", "This article is about {}.", "Topic: {}")
_LABELS_AT_ONCE = 256


def name_directions(label_set: LabelSet, reader: PassageReader) -> Floats:
    """Each label's direction from the mean of all labels, (labels, width), with length 1. A parent's lies
    halfway between that of its name and that of its descendants."""
    texts = [document.text.partition("\n") for document in label_set.named_documents(label_set.anchor)]
    states = _states([(name, "") for name, _, _ in texts], reader)
    # A description by itself would draw documents of every kind, the more so the longer it is.
    if described := [row for row, (_, _, description) in enumerate(texts) if description]:
        states[described] = (states[described] + _states([texts[row][::2] for row in described], reader)) / 2
    directions = unit_rows(states - states.mean(axis=0))
    if label_set.ancestors:
        above, counts = label_set.ancestors[np.arange(len(label_set))]
        below = np.zeros_like(directions)
        np.add.at(below, above, directions[owners(counts)])
        directions = unit_rows(directions + unit_rows(below))
    return directions


def _states(texts: list[tuple[str, str]], reader: PassageReader) -> Floats:
    """Embed each pair of a name and a description as its mean over the phrases, (texts, width)."""
    parts = []
    for start in tracked(range(0, len(texts), _LABELS_AT_ONCE), "Reading the labels' names"):
        block = texts[start : start + _LABELS_AT_ONCE]
        phrases = (f"{phrase.format(name)} {more}".strip() for name, more in block for phrase in _PHRASES)
        parts.append(reader(phrases).means().reshape(len(block), len(_PHRASES), -1).mean(axis=1))
    return np.concatenate(parts)
