"""What the scorers say about some documents, before anything is combined.

A signal is one named number for each document and candidate label, such as a linear model's margin. A
candidate is a label that gets a score: every label of a small set, or a few dozen of a large one.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mhan.kernels.ragged import Flags, Floats, Ints

Signals = Mapping[str, Floats]

# Fills the row of a document that has fewer candidates than others.
PADDING = -1
# The logit of a label that cannot be given.
IMPOSSIBLE = -1e4
# A signal of this name is not weighed. It holds the log-odds with which a label overrides what the other
# signals decide, and IMPOSSIBLE for each label that it says nothing of.
OVERRIDE = "override"
# Nor is a signal of this name. It is 1 throughout a document that the costly scorers were not asked about.
SKIPPED = "skipped"
# Nor is this one. It is 1 for a candidate that is an unused concept, of which only an override speaks.
UNUSED = "unused"
# Below this, `exp` would overflow float32.
_LEAST_LOGIT = -80


class Scores(NamedTuple):
    """The scorers' `signals` for each document's `candidates`. All are (documents, candidates).

    `shortness` (documents,) is 1 for a headline and 0 for a whole article.
    """

    candidates: Ints
    signals: Signals
    shortness: Floats

    @classmethod
    def of_all_labels(cls, signals: Signals) -> "Scores":
        """Make the scores of whole articles from signals (documents, labels)."""
        documents, labels = next(iter(signals.values())).shape
        return cls(all_labels(documents, labels), signals, np.zeros(documents, np.float32))

    @classmethod
    def join(cls, parts: "Sequence[Scores]") -> "Scores":
        signals = {name: stack([part.signals[name] for part in parts], 0) for name in parts[0].signals}
        candidates = stack([part.candidates for part in parts], PADDING)
        return cls(candidates, signals, np.concatenate([part.shortness for part in parts]))

    def select(self, documents: Flags | Ints) -> "Scores":
        signals = {name: signal[documents] for name, signal in self.signals.items()}
        return Scores(self.candidates[documents], signals, self.shortness[documents])


def all_labels(documents: int, labels: int) -> Ints:
    """Give the candidates (documents, labels) of a set whose labels are all scored."""
    return np.broadcast_to(np.arange(labels), (documents, labels))


def candidate_table(pairs: Ints, documents: int, labels: int) -> Ints:
    """Lay out the sorted pairs `document * labels + label` as a padded row of candidates for each
    document."""
    lengths = np.bincount(pairs // labels, minlength=documents)
    table = np.full((documents, lengths.max(initial=1)), PADDING)
    table[np.arange(table.shape[1]) < lengths[:, None]] = pairs % labels
    return table


def candidate_pairs(candidates: Ints) -> tuple[Ints, Ints]:
    """Give the document and the label of each candidate that is not padding, both (pairs,)."""
    documents, places = np.nonzero(candidates != PADDING)
    return documents, candidates[documents, places]


def signal_of_pairs(values: Floats, candidates: Ints) -> Floats:
    """Lay out one value for each of the `candidate_pairs` as a signal (documents, candidates)."""
    signal = np.zeros(candidates.shape, np.float32)
    signal[candidates != PADDING] = values
    return signal


def stack(tables: Sequence[Floats], padding: float) -> Floats:
    """Concatenate the rows of all tables, padding the narrower ones."""
    width = max(table.shape[1] for table in tables)
    return np.concatenate(
        [np.pad(table, ((0, 0), (0, width - table.shape[1])), constant_values=padding) for table in tables]
    )


def softmax(logits: Floats) -> Floats:
    masses = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return masses / masses.sum(axis=-1, keepdims=True)


def sigmoid(logits: Floats) -> Floats:
    return 1 / (1 + np.exp(-np.maximum(logits, _LEAST_LOGIT)))
