"""The SVMs of one node's children, fitted together by dual coordinate descent (Hsieh et al. 2008).

Each minimises `½ |w - prior|² + Σ cost max(0, 1 - sign margin)²`. Their weights lie side by side, so one pass
over a document's features serves them all. The rows are read in place.
"""

import numpy as np
from scipy.sparse import csr_array

from mhan.kernels.compiled import kernel
from mhan.kernels.ragged import Flags, Floats, Ints
from mhan.scorers.tree.structure import NONE, Node, TreeSettings, weight_features

# With no evidence, a child is as unlikely as the loss can ask for.
START_BIAS = -1.0
_LARGEST_CODE = 127
# The processor works on this many weights at once.
_LANES = 8
# A smaller step is not worth a pass over the features.
_SMALLEST_STEP = 1e-3
# The solver divides by a row's weight.
_LEAST_WEIGHT = 1e-9


def fit_node(
    rows: csr_array,
    documents: Ints,
    truth: Flags,
    settings: TreeSettings,
    random: np.random.Generator,
    prior: Node | None = None,
    known: Flags | None = None,
    row_weights: Floats | None = None,
    learnt: Flags | None = None,
) -> Node:
    """Fit a node on these `documents` of `rows`. `truth` (documents, children) says which children each
    goes on to. Only the pairs that are `known` teach, and a `prior` may lack the last children.
    `row_weights` say how much the first rows count; the others count as 1. `learnt` (documents,) flags those
    that the prior has learnt already."""
    matrix, children = (rows.indptr, rows.indices, rows.data), truth.shape[1]
    columns = rows.shape[1] if prior is None else max(rows.shape[1], prior.features.max(initial=0) + 1)
    used, means, squares = _describe(*matrix, documents, columns)
    if prior is not None:
        used[prior.features] = True
    features = np.flatnonzero(used).astype(np.int32)
    local = np.full(columns, NONE, np.int32)
    local[features] = np.arange(len(features))

    weights = np.zeros((len(features), -(-children // _LANES) * _LANES), np.float32)
    biases = np.full(children, START_BIAS, np.float32)
    if prior is not None:
        weights[local[weight_features(prior)], prior.places] = prior.codes * prior.scales[prior.places]
        biases[: len(prior.biases)] = prior.biases
    duals, signs = np.zeros(truth.shape, np.float32), np.where(truth, np.int8(1), np.int8(-1))
    signs *= True if known is None else known
    costs = np.full(len(documents), settings.cost)
    if row_weights is not None:
        is_weighted = documents < len(row_weights)
        costs[is_weighted] *= row_weights[documents[is_weighted]].clip(_LEAST_WEIGHT)
    if prior is not None and learnt is not None:
        # The prior holds their steps already. Starting from those keeps them from counting twice.
        old, width = rows[documents[learnt]], len(prior.biases)
        old = csr_array((old.data, local[old.indices], old.indptr), shape=(old.shape[0], len(features)))
        misses = 1 - signs[learnt, :width] * ((old @ weights)[:, :width] + prior.biases)
        duals[learnt, :width] = 2 * costs[learnt, None] * misses.clip(0)
    for _ in range(settings.epochs):
        order = random.permutation(len(documents))
        state = weights, biases, duals
        _descend(matrix, local, documents, signs, squares, order, state, costs, settings.bias_feature)

    counts, places, codes, scales, lost = _prune(weights, means[features], settings.smallest_weight)
    narrow = np.min_scalar_type(children)
    return Node(
        features[counts > 0],
        counts[counts > 0].astype(narrow),
        places.astype(narrow),
        codes,
        scales[:children],
        # What the dropped weights gave the average document moves into the bias.
        biases + lost[:children] * (prior is None),
    )


@kernel
def _describe(
    starts: Ints, features: Ints, values: Floats, documents: Ints, columns: int
) -> tuple[Flags, Floats, Floats]:
    """Give which features occur and their means, both (features,), and the rows' squared lengths
    (documents,)."""
    used, sums = np.zeros(columns, np.bool_), np.zeros(columns, np.float32)
    squares = np.zeros(len(documents), np.float32)
    for index, document in enumerate(documents):
        for entry in range(starts[document], starts[document + 1]):
            used[features[entry]] = True
            sums[features[entry]] += values[entry]
            squares[index] += values[entry] ** 2
    return used, sums / np.float32(max(len(documents), 1)), squares


@kernel
def _descend(
    matrix: tuple[Ints, Ints, Floats],
    local: Ints,
    documents: Ints,
    signs: Ints,
    squares: Floats,
    order: Ints,
    state: tuple[Floats, Floats, Floats],
    costs: Floats,
    bias_feature: float,
) -> None:
    """Run one epoch of coordinate descent. `local` (features,) is each feature's row of the weights."""
    starts, features, values = matrix
    weights, biases, duals = state
    width = weights.shape[1]
    margins, steps = np.zeros(width, np.float32), np.zeros(width, np.float32)
    moved = np.empty(width, np.uint32)
    for index in order:
        span = slice(starts[documents[index]], starts[documents[index] + 1])
        used, amounts = local[features[span]].view(np.uint32), values[span]
        _weighted_sum(weights, used, amounts, margins)
        ridge = 0.5 / costs[index]
        curvature, count = squares[index] + bias_feature**2 + ridge, 0
        for child in range(len(biases)):
            sign, dual = signs[index, child], duals[index, child]
            step = max((1 - sign * (margins[child] + biases[child]) - ridge * dual) / curvature, -dual)
            steps[child] = 0
            if sign and abs(step) > _SMALLEST_STEP:
                duals[index, child] += step
                biases[child] += sign * step * bias_feature**2
                steps[child], moved[count] = sign * step, child
                count += 1
        if count * _LANES > width:
            for entry in range(len(used)):
                row, amount = used[entry], amounts[entry]
                for child in range(width):
                    weights[row, child] += amount * steps[child]
        elif count:
            for entry in range(len(used)):
                row, amount = used[entry], amounts[entry]
                for place in range(count):
                    weights[row, moved[place]] += amount * steps[moved[place]]


@kernel
def _weighted_sum(weights: Floats, rows: Ints, amounts: Floats, total: Floats) -> None:
    """Compute `total[:] = amounts @ weights[rows]`, four rows at a time so that their cache misses
    overlap."""
    total[:] = 0
    whole = len(rows) - len(rows) % 4
    for at in range(0, whole, 4):
        a, b, c, d = rows[at], rows[at + 1], rows[at + 2], rows[at + 3]
        p, q, r, s = amounts[at], amounts[at + 1], amounts[at + 2], amounts[at + 3]
        for k in range(len(total)):
            total[k] += p * weights[a, k] + q * weights[b, k] + r * weights[c, k] + s * weights[d, k]
    for at in range(whole, len(rows)):
        for k in range(len(total)):
            total[k] += amounts[at] * weights[rows[at], k]


@kernel
def _prune(weights: Floats, means: Floats, smallest: float) -> tuple[Ints, Ints, Ints, Floats, Floats]:
    """Drop small weights. Give a Node's `counts`, `places`, `codes` and `scales`, and what each child's mean
    margin loses."""
    width, floor = weights.shape[1], np.float32(smallest)
    largest, lost = np.full(width, 1e-6, np.float32), np.zeros(width, np.float32)
    counts = np.zeros(len(weights), np.int32)
    for row in range(len(weights)):
        count, mean = 0, means[row]
        for child in range(width):
            size = abs(weights[row, child])
            largest[child] = max(largest[child], size)
            count += size > floor
            lost[child] += mean * weights[row, child] * np.float32(size <= floor)
        counts[row] = count
    scales = largest / np.float32(_LARGEST_CODE)
    places, codes, at = np.empty(counts.sum(), np.int32), np.empty(counts.sum(), np.int8), 0
    for kept in np.flatnonzero(counts):
        for child in range(width):
            if abs(weights[kept, child]) > floor:
                places[at], codes[at] = child, np.rint(weights[kept, child] / scales[child])
                at += 1
    return counts, places, codes, scales, lost
