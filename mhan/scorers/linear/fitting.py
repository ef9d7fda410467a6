"""Fit a linear model: one SVM for each label, over all documents."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, chain, pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array, csr_array, diags_array, hstack, vstack

from mhan.data.document import Document
from mhan.data.targets import Targets
from mhan.decision.fitting import calibrated_loss
from mhan.kernels.ragged import Flags, Floats, Ints
from mhan.scorers.base import Labelled
from mhan.scorers.linear.design import Counts, Selection, count
from mhan.scorers.linear.features import FeatureSpec
from mhan.scorers.linear.hashing import PAIR_BUCKETS, SHAPE_BUCKETS
from mhan.scorers.linear.matrix import pack
from mhan.scorers.linear.model import LinearModel
from mhan.scorers.linear.svm import Kernel, fit_duals, linear_kernel
from mhan.scorers.linear.typesetting import set_otherwise
from mhan.system.progress import tracked

# These are the values of the SVM's C that dev chooses from. The lower ones suit noisy labels.
_COSTS = (3.0, 0.5, 0.15)
# A smaller dev would choose word pairs or the lowest cost by chance, so it is offered neither.
_AMPLE_DEV = 250
# Word pairs slow prediction, so they must lower the loss by this share over the root of dev's size.
_PAIR_GAIN = 0.3
# A label with fewer documents learns no word pairs, which would show how those documents were worded.
_FEWEST_FOR_PAIRS = 10
# Dev chooses the cost and the features if it has this many documents. At most the second number are used.
_FEWEST_DEV, _MOST_DEV = 50, 1000
# That choice is made on this many of the commonest labels, and at most this many training documents.
_TRIAL_LABELS, _TRIAL_DOCUMENTS = 16, 30_000
# Up to this many labels keep all their weights. With more, each keeps fewer, down to a floor.
_UNPRUNED_LABELS, _FEWEST_WEIGHTS = 16, 10_000
# A feature that none of the documents has may still have an old weight that is worth keeping.
_RAREST = 1e-6
_LABELS_AT_ONCE = 128
_MOST_COPIES = 5000
# A negative label, with no other label named, must fall below the rest, which stand at about -1.
_NEGATIVE_LABEL_MARGIN = 2
# An SVM gives this margin to a label that nothing speaks for.
SILENT_MARGIN = -1


class CorrectionStep(NamedTuple):
    """How far a fitted model moves for corrections.

    A true label must reach the `margin`, and the change of the weights is then multiplied by `stride`. A
    wrong label must fall further by its entry in `leads` (documents, labels).
    """

    margin: float = 1
    stride: float = 1
    moves_bias: bool = True
    leads: csr_array | None = None


@dataclass(frozen=True)
class Recipe:
    """The settings of one fit.

    With `try_style` and `try_pairs`, dev decides whether to use style features and word pairs. With `copies`,
    a model with style also learns from copies of the documents that are typeset otherwise. A label's weights
    start as `name_weight` times the features of its name. `cost` is the SVM's C, unless dev chooses one.
    """

    spec: FeatureSpec = field(default_factory=FeatureSpec)
    selection: Selection = field(default_factory=Selection)
    try_style: bool = False
    try_pairs: bool = False
    copies: bool = True
    name_weight: float = 2.0
    cost: float = _COSTS[0]
    correction: CorrectionStep | None = None
    # These training documents (documents,) are ones that the prior has learnt.
    replayed: Flags | None = None


def fit_linear(
    train: Labelled,
    names: Sequence[Document],
    recipe: Recipe,
    dev: Labelled | None = None,
    prior: LinearModel | None = None,
) -> LinearModel:
    """Fit a linear model. `names` has a text for each label, from which its weights start.

    With a `prior`, only the change from it is fitted, and a label that no document has keeps its weights.
    """
    spec = prior.space.spec if prior else recipe.spec

    def counted(spec: FeatureSpec, most: int | None = None, held_out: Sequence[Document] = ()) -> _Counted:
        """Count the words of the training documents, or of an even sample of the `most` of them."""
        rows = np.arange(len(train.targets))
        rows = rows if most is None else _evenly_spaced(rows, most)
        labelled = train if len(rows) == len(train.targets) else train.select(rows)
        has_copies = spec.style and recipe.copies and not recipe.correction
        copies = train.select(copied := _evenly_spaced(rows, _MOST_COPIES if has_copies else 0))
        texts = chain(labelled.documents, names, set_otherwise(copies.documents), held_out)
        total = len(labelled.targets) + len(names) + len(copies.targets) + len(held_out)
        replayed = None if recipe.replayed is None else recipe.replayed[np.append(rows, copied)]
        counts = count(spec, tracked(texts, "Counting words", total))
        return _Counted(counts, labelled.targets, copies.targets, replayed)

    if dev is None or len(dev.targets) < _FEWEST_DEV:
        return _Problem(counted(spec), recipe, prior).model(recipe.cost)

    sampled = len(train.targets) > _TRIAL_DOCUMENTS
    dev_targets = dev.targets[:_MOST_DEV]
    is_ample = len(dev_targets) >= _AMPLE_DEV
    widest = replace(
        spec, style=spec.style or recipe.try_style, pairs=spec.pairs or (recipe.try_pairs and is_ample)
    )
    trial = counted(widest, _TRIAL_DOCUMENTS, dev.documents[:_MOST_DEV])

    def tried(spec: FeatureSpec) -> _Trial:
        problem = _Problem(trial._replace(counts=trial.counts.narrowed(spec)), recipe, prior)
        return problem.try_costs(dev_targets, _COSTS if is_ample else _COSTS[:-1])

    best = tried(spec)
    # Style ties a model to how its documents are typeset, so it stays out unless dev speaks for it.
    if widest.style != spec.style:
        best = min(best, tried(replace(spec, style=True)), key=lambda fit: fit.loss)
    if widest.pairs != spec.pairs:
        with_pairs = tried(replace(best.problem.space.spec, pairs=True))
        if with_pairs.loss < best.loss * (1 - _PAIR_GAIN / np.sqrt(len(dev_targets))):
            best = with_pairs
    if sampled:
        return _Problem(counted(best.problem.space.spec), recipe, prior).model(best.cost)
    return best.problem.model(best.cost, best.solved if len(names) <= _TRIAL_LABELS else None)


def widened(model: LinearModel, labels: int) -> LinearModel:
    """Give the model more labels, which have no weights yet."""
    matrix = csr_array(model.matrix.floats, copy=True)
    matrix.resize((matrix.shape[0], labels))
    bias = np.pad(model.bias, (0, labels - len(model.bias)), constant_values=SILENT_MARGIN)
    return replace(model, matrix=pack(matrix), bias=bias)


def _evenly_spaced(rows: Ints, most: int) -> Ints:
    return rows if len(rows) <= most else rows[np.linspace(0, len(rows) - 1, most, dtype=int)]


class _Trial(NamedTuple):
    loss: float
    cost: float
    problem: "_Problem"
    solved: tuple[Floats, Floats]


class _Counted(NamedTuple):
    """The term counts of the training documents, the labels' names, the typeset copies and any dev documents,
    in that order. `targets` and `copies` are the labels of the first and the third, and `replayed` flags
    those of both that a prior has learnt."""

    counts: Counts
    targets: Targets
    copies: Targets
    replayed: Flags | None


class _Pairs(NamedTuple):
    """The word pairs that a fit may learn, `design` (documents, pairs), less their `centre` (pairs,)."""

    design: csr_array
    centre: Floats

    def weights(self, duals: Floats) -> Floats:
        return self.design.T @ duals - np.outer(self.centre, duals.sum(axis=0))

    def kernel(self, duals: Floats) -> Floats:
        weights = self.weights(duals)
        return self.design @ weights - self.centre @ weights


class _Problem:
    """The SVMs of all labels on one choice of features, which can be solved at any cost."""

    def __init__(self, counted: _Counted, recipe: Recipe, prior: LinearModel | None) -> None:
        counts, targets, copies, replayed = counted
        labels = targets.values.shape[1]
        self._correction = recipe.correction or CorrectionStep()
        # This flags the documents and the labels that the prior has learnt.
        self._held: tuple[Flags, Flags] | None = None
        self.space = counts.choose(targets.values, recipe.selection, prior.space if prior else None)
        terms, self._features = counts.design(self.space)
        edges = pairwise([*accumulate([0, len(targets), labels, len(copies)]), None])
        self._train, names, copied, self._dev = (terms[first:end] for first, end in edges)
        self._targets = targets
        if self.space.spec.style:
            self._train, self._targets = vstack([self._train, copied], format="csr"), targets + copies

        # Word pairs are the last features. Those of a prior that too few of these documents have do not move.
        first_pair = np.searchsorted(self.space.buckets, PAIR_BUCKETS)
        is_shared = np.isin(self.space.buckets[first_pair:], counts.shared_pairs(len(targets)))
        self._unpaired = self._features[:, :first_pair] if len(is_shared) else self._features
        self._learns_pairs = (targets.support >= _FEWEST_FOR_PAIRS) & is_shared.any()

        # The style of a label's name says nothing of its documents.
        of_text = np.float32(recipe.name_weight) * (self.space.buckets < SHAPE_BUCKETS)
        self._start = (names @ self._features @ diags_array(of_text)).T.tocsc()
        self._bias = np.full(labels, SILENT_MARGIN if recipe.correction else 0, np.float32)
        self._moves, self._mean = np.ones(labels, bool), self._features.T @ self._train.mean(axis=0)
        self._mean[first_pair:] *= is_shared
        if prior is not None:
            old = (diags_array(1 / prior.space.scales) @ csr_array(prior.matrix.floats)).tocoo()
            rows = np.searchsorted(self.space.buckets, prior.space.buckets)[old.row]
            old = csc_array((old.data, (rows, old.col)), shape=self._start.shape)
            is_new = (old.count_nonzero(axis=0) == 0).astype(np.float32)
            self._start = (old + self._start @ diags_array(is_new)).tocsc()
            if replayed is not None:
                self._held = replayed[: len(self._targets)], is_new == 0
            self._bias, self._moves = prior.bias, targets.support + targets.rejected.sum(axis=0) > 0
            self._moves |= recipe.correction is not None
            # Corrections are no fair sample of the documents.
            self._mean *= 0 if recipe.correction else 0.5
            self._mean[np.searchsorted(self.space.buckets, prior.space.buckets)] += prior.mean * (
                1 if recipe.correction else 0.5
            )
        elif recipe.correction:
            self._mean *= 0
        self._pairs = _Pairs(
            self._train @ self._features[:, first_pair:].multiply(is_shared).tocsr(),
            self._mean[first_pair:] * is_shared * (not self._correction.moves_bias),
        )

    def try_costs(self, dev: Targets, costs: Sequence[float]) -> _Trial:
        """Try the costs in turn for as long as the loss on dev falls, and give the best trial."""
        columns = np.sort(np.argsort(-self._targets.support, kind="stable")[:_TRIAL_LABELS])
        kernel = linear_kernel(self._train, self._unpaired, len(columns))
        truth, multi_label = dev.dense(columns)[0], (self._targets.values.sum(axis=1) != 1).any()
        trials: list[_Trial] = []
        for cost in costs:
            weights, bias = self._solve(kernel, columns, cost)
            loss = calibrated_loss(self._dev @ (self._features @ weights) + bias, truth, multi_label)
            if trials and loss >= trials[-1].loss:
                break
            trials.append(_Trial(loss, cost, self, (weights, bias)))
        return trials[-1]

    def model(self, cost: float, solved: tuple[Floats, Floats] | None = None) -> LinearModel:
        """Fit all labels at this cost and prune the weights. `solved` is the solution, if a trial has found
        it."""
        labels, scales = len(self._bias), self.space.scales
        solutions = iter([solved]) if solved else None
        if solutions is None:
            kernel = linear_kernel(self._train, self._unpaired, labels)
            blocks = np.split(np.arange(labels), range(_LABELS_AT_ONCE, labels, _LABELS_AT_ONCE))
            solutions = (
                self._solve(kernel, columns, cost) for columns in tracked(blocks, "Fitting the linear model")
            )
        mean = self._mean
        kept = max(_FEWEST_WEIGHTS, int(len(scales) * (_UNPRUNED_LABELS / labels) ** 2))
        matrices, biases = [], []
        for weights, bias in solutions:
            matrices.append(_prune(weights, (mean + _RAREST) * scales, kept))
            # What the dropped weights gave the average document moves into the bias.
            biases.append(bias + (mean @ weights - mean @ matrices[-1]))
        matrix = diags_array(scales) @ hstack(matrices, format="csr")
        return LinearModel(
            self.space, pack(matrix), np.concatenate(biases).astype(np.float32), mean.astype(np.float16), cost
        )

    def _solve(self, kernel: Kernel, columns: Ints, cost: float) -> tuple[Floats, Floats]:
        """Fit the SVMs of these labels, and give their weights (features, columns) and biases (columns,).

        `kernel` covers all features but the word pairs, which only some labels learn.
        """
        start, bias, spec = self._start[:, columns], self._bias[columns], self.space.spec
        values, known = self._targets.dense(columns)
        # An SVM rounds a soft target, and ignores a document whose sign is 0.
        signs = np.where(values >= 0.5, np.float32(1), np.float32(-1)) * known
        signs[~self._targets.complete[:, None] & (signs < 0)] /= _NEGATIVE_LABEL_MARGIN
        offsets = self._train @ (self._features @ start).toarray() + bias
        if self._held is not None:
            # The prior has learnt these already. They only resist a change for the worse, or they count
            # twice.
            rows, labels = self._held
            offsets += np.outer(rows, labels[columns]) * np.sign(signs) * (1 - signs * offsets).clip(0)
        # Longer vectors fit more closely at the same cost.
        pairs, learns_pairs = self._pairs, self._learns_pairs[columns]
        square_length = 1 + (spec.shape_length**2 + spec.short_length**2) * spec.style
        square_length += learns_pairs * np.square(pairs.design.data).sum() / len(signs)
        margin, stride, moves_bias, leads = self._correction
        offsets += 0 if leads is None else leads[:, columns].toarray()
        offsets += np.float32(1 - margin) * (signs > 0)
        costs: Floats = (cost / square_length).astype(np.float32) * self._targets.weights[:, None]
        # A smaller sign asks for a wider margin, and should not make a miss cheaper.
        costs = costs if self._targets.complete.all() else costs / np.square(np.where(signs, signs, 1))
        mean = self._mean[: self._unpaired.shape[1]]
        unpaired = kernel if moves_bias else self._centred(kernel, mean)

        def with_pairs(duals: Floats) -> Floats:
            products = unpaired(duals)
            products[:, learns_pairs] += pairs.kernel(duals[:, learns_pairs])
            return products

        duals = fit_duals(with_pairs if learns_pairs.any() else unpaired, signs, offsets, costs)
        duals *= stride * self._moves[columns]
        change = np.vstack([self._unpaired.T @ (self._train.T @ duals), pairs.weights(duals * learns_pairs)])
        if moves_bias:
            return change + start.toarray(), bias + duals.sum(axis=0)
        change[: len(mean)] -= np.outer(mean, duals.sum(axis=0))
        return change + start.toarray(), bias - self._mean @ change

    def _centred(self, kernel: Kernel, mean: Floats) -> Kernel:
        """Give the kernel of the documents after the average one is subtracted, with no feature for the
        bias."""
        along, square = self._train @ (self._unpaired @ mean), mean @ mean
        return lambda duals: kernel(duals) - along @ duals - np.outer(along + 1 - square, duals.sum(axis=0))


def _prune(weights: Floats, energy: Floats, kept: int) -> csc_array:
    """Keep the weights (features, labels) that move each label's margins most, by their features'
    `energy`."""
    if len(weights) <= kept:
        return csc_array(weights)
    importance = np.ascontiguousarray(np.abs(weights.T)) * np.sqrt(energy)
    rows = np.sort(np.argpartition(importance, -kept, axis=1)[:, -kept:], axis=1)
    values = np.take_along_axis(weights.T, rows, axis=1)
    return csc_array((values.ravel(), rows.ravel(), np.arange(len(rows) + 1) * kept), shape=weights.shape)
