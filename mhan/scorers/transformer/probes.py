"""Fit the probes: for each label set, a linear classifier on a document's mean transformer state.

It is a linear discriminant with a strong ridge, plus the labels' names as far as the documents bear them out.
A trained network also uses the states' faint directions, which differ between languages. A probe does not,
and so it carries over far better. In a large set, most labels have too few documents for a discriminant, so
they get label vectors as the network's do.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

from mhan.data.label_set import LabelSet
from mhan.data.targets import Targets
from mhan.embeddings.embedding import unit_rows
from mhan.kernels.ragged import Floats, Ints, bounds, segment_sum
from mhan.scorers.heads import Linear, label_vectors
from mhan.scorers.named_heads import named_head
from mhan.scorers.transformer.label_names import embedded_names
from mhan.scorers.transformer.reader import PassageReader

# In units of the states' mean variance.
_RIDGE = 3
# A handful of documents hardly vary within their classes, which would make the discriminant certain.
_LARGEST_SCALE = 4
# The discriminant is too sure, and the names say much of what it does. These shares are kept of each.
_DISCRIMINANT_SHARE, _NAMES_SHARE = 0.25, 0.4
# Factors from the cosine with a name to a logit: those that are tried, on at most so many pairs of a document
# and a label, and the one for a set without documents.
_SHARPNESSES, _TRIED_PAIRS, _USUAL_SHARPNESS = (0, 5, 10, 15, 20, 30, 40, 60), 1_000_000, 25
# In a large set the states are whitened by this power of their covariance, and a label's share of the
# documents counts to the second.
_WHITENING, _PRIOR_POWER = 0.25, 0.5
# No training moves a probe towards its documents afterwards, so their mean starts with more of the say.
_MOST_NAME_WEIGHT = 0.4
_DOCUMENTS_AT_ONCE = 4096
_TINY = 1e-8


class StoredStates(NamedTuple):
    """The passages' states in 16 bits, and the passages in each document (documents,)."""

    states: NDArray[np.float16]
    passage_counts: Ints


Taught = Sequence[tuple[StoredStates, Targets]]


def fit_probe(label_set: LabelSet, taught: Taught, reader: PassageReader, old: Linear | None) -> Linear:
    """`taught` has each language's documents. An `old` probe stays, and only gains the new labels."""
    if not taught:
        return named_head(label_set, embedded_names(label_set, reader), _USUAL_SHARPNESS)
    if old and len(old.bias) == len(label_set):
        return old
    new = _from_documents(label_set, _blocks(taught), reader)
    return _joined(old, new, label_set) if old else new


def _joined(old: Linear, new: Linear, label_set: LabelSet) -> Linear:
    """The old rows, then those of the new labels. Under a softmax these keep their lead over the others."""

    def rows(before: Floats, after: Floats) -> Floats:
        shift = 0 if label_set.multi_label else (before - after[: len(before)]).mean(axis=0)
        return np.concatenate([before, after[len(before) :] + shift])

    return Linear(*map(rows, old, new))


def _blocks(taught: Taught) -> Iterator[tuple[Floats, csr_array]]:
    """Mean states (documents, width) and targets (documents, labels)."""
    for (states, counts), targets in taught:
        edges = bounds(counts)
        for first in range(0, len(counts), _DOCUMENTS_AT_ONCE):
            rows = slice(first, end := min(first + _DOCUMENTS_AT_ONCE, len(counts)))
            means = unit_rows(segment_sum(states[edges[first] : edges[end]].astype(np.float32), counts[rows]))
            known = np.flatnonzero(targets.complete[rows])
            # Where states lie close together, 32 bits are too few for their covariance.
            yield means[known].astype(np.float64), targets.values[rows][known]


def _from_documents(
    label_set: LabelSet, blocks: Iterator[tuple[Floats, csr_array]], reader: PassageReader
) -> Linear:
    names = embedded_names(label_set, reader)
    (labels, width), step = names.shape, 1 + sum(label_set.counts) * len(names) // _TRIED_PAIRS
    count, total, squares, sums, support = (
        0,
        np.zeros(width),
        np.zeros((width, width)),
        0 * names,
        np.zeros(labels),
    )
    samples = []
    for states, truth in blocks:
        count, total, squares = count + len(states), total + states.sum(axis=0), squares + states.T @ states
        sums, support = sums + truth.T @ states, support + truth.sum(axis=0)
        samples.append((states[::step].copy(), truth[::step]))
    mean = total / max(count, 1)
    covariance = squares / max(count, 1) - np.outer(mean, mean)
    sums -= np.outer(support, mean)
    if label_set.is_large:
        weight = _label_vectors(names, sums, support, covariance)
        return Linear(weight, (_PRIOR_POWER * np.log(support + 0.5) - weight @ mean).astype(np.float32))
    shifts = sums / np.maximum(support, 1)[:, None]
    if not label_set.multi_label:
        covariance -= shifts.T * support @ shifts / max(count, 1)
    weight, bias = _discriminant(shifts, support, covariance)
    shares = (support + 0.5) / (count + 1)
    bias += np.log(shares / (1 - shares) if label_set.multi_label else shares) - weight @ mean

    states, truth = (
        np.concatenate([sample_states for sample_states, _ in samples]),
        vstack([sample_truth for _, sample_truth in samples]),
    )
    names *= _NAMES_SHARE * _sharpness(states @ names.T, truth.toarray())
    # Among several labels a name is judged against the usual document, and not against the other names.
    bias = _DISCRIMINANT_SHARE * bias - names @ mean * label_set.multi_label
    return Linear((_DISCRIMINANT_SHARE * weight + names).astype(np.float32), bias.astype(np.float32))


def _label_vectors(names: Floats, sums: Floats, support: Floats, covariance: Floats) -> Floats:
    """Give weights (labels, width) for centred states, from the `sums` of each label's centred states."""
    variances, axes = np.linalg.eigh(covariance)
    whiten = axes * (variances.clip(0) + variances.mean() + _TINY) ** -_WHITENING @ axes.T
    # A whitened state then has about length 1.
    whiten /= np.sqrt(np.trace(whiten @ covariance @ whiten)) + _TINY
    rows = label_vectors(unit_rows(names @ whiten), sums @ whiten, support, _MOST_NAME_WEIGHT)
    return (len(whiten) ** 0.5 * rows @ whiten).astype(np.float32)


def _discriminant(shifts: Floats, support: Floats, covariance: Floats) -> tuple[Floats, Floats]:
    """From each label's mean less that of all (labels, width) to its log-likelihood ratio."""
    ridge = max(_RIDGE * covariance.diagonal().mean(), _TINY)
    inverse = np.linalg.inv(covariance + ridge * np.eye(len(covariance)))
    # The mean of a few documents is mostly chance, and is shrunk by as much (James and Stein).
    noise = np.trace(inverse @ covariance) / np.maximum(support, _TINY)
    excess = (shifts @ inverse * shifts).sum(axis=1) - noise
    signal = max(support @ excess / max(support.sum(), 1), _TINY)
    shifts = shifts * (signal / (signal + noise.clip(0)))[:, None]
    weight = shifts @ inverse
    distances = (weight * shifts).sum(axis=1)
    # The ridge overstates the variance along each weight.
    variance = support @ (weight @ covariance * weight).sum(axis=1)
    scale = min(support @ distances / max(variance, _TINY), _LARGEST_SCALE)
    return scale * weight, -scale * distances / 2


def _sharpness(cosines: Floats, truth: Floats) -> float:
    """The one under which the true labels are likeliest; 0 for names such as codes, which say nothing."""

    def loss(sharpness: float) -> float:
        logits = sharpness * cosines
        return float(np.logaddexp.reduce(logits, axis=1) @ truth.sum(axis=1) - (logits * truth).sum())

    return min(_SHARPNESSES, key=loss)
