"""Embed labels with the transformer, from their names and descriptions alone."""

import numpy as np

from mhan.data.label_set import LabelSet
from mhan.kernels.ragged import Floats
from mhan.scorers.named_heads import name_directions
from mhan.scorers.transformer.reader import PassageReader
from mhan.system.progress import tracked

# A name in a phrase lies nearer to its documents than a bare word does, in any language.
_PHRASES = ("{} news", "This article is about {}.", "Topic: {}")
_LABELS_AT_ONCE = 256


def embedded_names(label_set: LabelSet, reader: PassageReader) -> Floats:
    """Give each label's `name_directions` (labels, width) in the space of the transformer's states."""
    texts = [document.text.partition("\n") for document in label_set.named_documents(label_set.anchor)]
    states = _states([(name, "") for name, _, _ in texts], reader)
    # A description by itself would draw documents of every kind, the more so the longer it is.
    if described := [row for row, (_, _, description) in enumerate(texts) if description]:
        states[described] = (states[described] + _states([texts[row][::2] for row in described], reader)) / 2
    return name_directions(label_set, states)


def _states(texts: list[tuple[str, str]], reader: PassageReader) -> Floats:
    """Embed each pair of a name and a description as its mean over the phrases, (texts, width)."""
    parts = []
    for start in tracked(range(0, len(texts), _LABELS_AT_ONCE), "Reading the labels' names"):
        block = texts[start : start + _LABELS_AT_ONCE]
        phrases = (f"{phrase.format(name)} {more}".strip() for name, more in block for phrase in _PHRASES)
        parts.append(reader(phrases).means().reshape(len(block), len(_PHRASES), -1).mean(axis=1))
    return np.concatenate(parts)
