"""The compiled steps of a dense network."""

from typing import NamedTuple

import numpy as np

from mhan.kernels.compiled import inlined, kernel, part
from mhan.kernels.packed import add_packed, pack_row
from mhan.kernels.ragged import Floats, Ints, add_rows, aligned, as_floats
from mhan.model.weights import LAYER_NORM_EPSILON
from mhan.scorers.heads import Linear

# tanh(x) is about x P(x²) / Q(x²). These are the coefficients of P and Q, highest first.
_TANH_ABOVE = np.array([0, 78, 75075, 18378360, 1571349780, 45831035250, 316234143225], np.float32)
_TANH_BELOW = np.array([1, 3003, 1351350, 192972780, 9820936125, 151242416325, 316234143225], np.float32)
_TANH_END = np.float32(7.9)
# Keeps exp(score), and its sum over any sentence, within float32.
_LARGEST_SCORE = np.float32(70)
_ZERO = np.float32(0)
# The vectors of so many sentences fit the processor's cache.
_AT_ONCE = 96


class Level(NamedTuple):
    """The encoder and the attention over words, or over sentences.

    An item `x` has the hidden layer `z = f(W x + b)`, the state `h = skip x + U z + c`, and the attention's
    layer `u = f(P h + d)`. Its score is `context u + score_bias`, and at least `least_score`. A dense encoder
    is the case in which `skip` and `c` are 0, and `U` is the identity.

    So all that `z` and `u` need of `x` is `entry.weight x`: `W x`, above `skip P x` unless `skip` is 0.
    `entry.bias` is `b` above `P c + d`, `mixing` is `P U`, and `expansion` is the transpose of `U`, with `c`.
    """

    entry: Linear
    mixing: Floats
    expansion: Linear
    skip: np.float32
    is_tanh: bool
    context: Floats
    score_bias: np.float32
    least_score: np.float32


class Network(NamedTuple):
    """The first `skipped` of a token's inputs are its `x`; the others only enter its hidden layer.

    `sentences.entry.weight` has been divided by `entry_scale`, so that its outputs are no larger than states.
    """

    words: Level
    sentences: Level
    skipped: int
    entry_scale: np.float32
    layer_norm: bool


def contiguous(weight: Floats, bias: Floats) -> Linear:
    """A layer in the form that the kernels take."""
    copy = aligned(weight.shape, np.float32)
    copy[:] = weight
    return Linear(copy, as_floats(bias))


@part
def _multiply(inputs: Floats, weight: Floats) -> Floats:
    """`inputs @ weight.T`, four rows by two columns at a time. Past an edge, the last is redone.

    BLAS would start threads, and could round a token's sums differently in each batch.
    """
    if inputs.shape[1] < weight.shape[1]:
        raise ValueError("the layer's weights do not fit its input")
    outputs = np.empty((len(inputs), len(weight)), np.float32)
    last_row, last_column = len(inputs) - 1, len(weight) - 1
    for top in range(0, len(inputs), 4):
        a, b = np.uint64(top), np.uint64(min(top + 1, last_row))
        c, d = np.uint64(min(top + 2, last_row)), np.uint64(min(top + 3, last_row))
        for left in range(0, len(weight), 2):
            x, y = np.uint64(left), np.uint64(min(left + 1, last_column))
            ax = bx = cx = dx = ay = by = cy = dy = _ZERO
            for inner in range(weight.shape[1]):
                first, second = weight[x, inner], weight[y, inner]
                ax, ay = ax + inputs[a, inner] * first, ay + inputs[a, inner] * second
                bx, by = bx + inputs[b, inner] * first, by + inputs[b, inner] * second
                cx, cy = cx + inputs[c, inner] * first, cy + inputs[c, inner] * second
                dx, dy = dx + inputs[d, inner] * first, dy + inputs[d, inner] * second
            outputs[a, x], outputs[b, x], outputs[c, x], outputs[d, x] = ax, bx, cx, dx
            outputs[a, y], outputs[b, y], outputs[c, y], outputs[d, y] = ay, by, cy, dy
    return outputs


@part
def _add_product(sums: Floats, left: Floats, right: Floats) -> None:
    """`sums += left @ right`, for a `left` with few columns."""
    picks = np.arange(len(right))
    for row in range(len(sums)):
        add_rows(sums, row, right, picks, left[row], 0, len(picks))


@inlined
def _tanh(value: np.float32) -> np.float32:
    """To within 1e-6. Lambert's continued fraction can be vectorised."""
    value = _TANH_END if value > _TANH_END else -_TANH_END if value < -_TANH_END else value
    above = below = _ZERO
    for term in range(len(_TANH_ABOVE)):
        above, below = above * value**2 + _TANH_ABOVE[term], below * value**2 + _TANH_BELOW[term]
    return value * above / below


@part
def _activate(values: Floats, is_tanh: bool) -> None:
    if is_tanh:
        for place in range(len(values)):
            values[place] = _tanh(values[place])
    else:
        for place in range(len(values)):
            values[place] = max(values[place], _ZERO)


@part
def _attend(level: Level, entered: Floats, first: int, factors: Floats) -> tuple[Floats, Floats]:
    """Give the items' `z` (items, hidden) and attention scores (items,).

    From the column `first` on, `entered` times `factors` (items,) is `entry.weight x`.
    """
    (weight, bias), items, size = level.entry, len(entered), level.mixing.shape[1]
    # With a column for each item, the inner loops are long enough to be vectorised.
    layers = np.zeros((len(bias), items), np.float32)
    for item in range(items):
        for unit in range(len(weight)):
            layers[unit, item] = entered[item, np.uint64(first + unit)] * factors[item]
    for unit in range(len(bias)):
        for item in range(items):
            layers[unit, item] += bias[unit]
    hidden, projected, flat = layers[:size], layers[size:], layers.reshape(layers.size)
    _activate(flat[: hidden.size], level.is_tanh)
    _add_product(projected, level.mixing, hidden)
    _activate(flat[hidden.size :], level.is_tanh)
    scores = np.full((1, items), level.score_bias, np.float32)
    _add_product(scores, level.context, projected)
    return np.ascontiguousarray(hidden.T), np.maximum(scores[0], level.least_score)


@part
def _expand(level: Level, hidden: Floats, states: Floats) -> None:
    """Add `U z + c` to the `states`."""
    weight, bias = level.expansion
    _add_product(states, hidden, weight)
    for item in range(len(states)):
        for column in range(len(bias)):
            states[item, column] += bias[column]


@inlined
def _centre(rows: Floats, row: int) -> None:
    total = _ZERO
    for column in range(rows.shape[1]):
        total += rows[row, column]
    mean = total / np.float32(rows.shape[1])
    for column in range(rows.shape[1]):
        rows[row, column] -= mean


@inlined
def _norm_factor(rows: Floats, row: int, width: int) -> np.float32:
    """What a layer norm multiplies `rows[row, :width]` by, which must be centred."""
    square = _ZERO
    for column in range(width):
        square += rows[row, column] * rows[row, column]
    return np.float32(1) / np.sqrt(square / np.float32(width) + np.float32(LAYER_NORM_EPSILON))


@kernel
def fold_tokens(network: Network, inputs: Floats, priors: Floats, codes: Ints, factors: Floats) -> None:
    """From the tokens' `inputs` (tokens, depth), make the rows that a sentence adds up.

    `codes` (tokens, half) get each token's state, then its product with the sentences' entry weights, packed.
    `factors` (tokens, 2) get the codes' scale times `exp(score)`, and `exp(score)`.
    """
    level, width = network.words, len(network.words.expansion.bias)
    hidden, scores = _attend(level, _multiply(inputs, level.entry.weight), 0, np.ones_like(priors))
    states = np.zeros((len(inputs), width), np.float32)
    for item in range(len(inputs)):
        for column in range(network.skipped):
            states[item, column] = level.skip * inputs[item, column]
    _expand(level, hidden, states)
    for item in range(len(inputs) * network.layer_norm):
        _centre(states, item)
    entered, row = _multiply(states, network.sentences.entry.weight), np.zeros(2 * codes.shape[1], np.float32)
    for item in range(len(inputs)):
        for column in range(width):
            row[column] = states[item, column]
        for column in range(entered.shape[1]):
            row[np.uint64(width + column)] = entered[item, column]
        mass = np.exp(min(max(scores[item] + priors[item], -_LARGEST_SCORE), _LARGEST_SCORE))
        factors[item, 0], factors[item, 1] = pack_row(row, codes[item]) * mass, mass


@part
def _pool_tokens(
    network: Network, codes: Ints, factors: Floats, picks: Ints, lengths: Ints
) -> tuple[Floats, Floats]:
    """Add up the rows of each sentence's tokens. Also give the factors (sentences,) that turn those sums into
    the sentences' vectors. No sentence may be empty."""
    sums, width = np.zeros((len(lengths), 2 * codes.shape[1]), np.float32), len(network.words.expansion.bias)
    weights, masses = np.empty(len(picks), np.float32), np.empty(len(picks), np.float32)
    for item in range(len(picks)):
        weights[item], masses[item] = factors[np.uint32(picks[item]), 0], factors[np.uint32(picks[item]), 1]
    shares, end = np.empty(len(lengths), np.float32), 0
    for sentence, length in enumerate(lengths):
        start, end, mass = end, end + length, _ZERO
        for item in range(np.uint64(start), np.uint64(end)):
            mass += masses[item]
        # Scaling the weights first keeps the sums, and their squares, within float32.
        share = np.float32(1) / mass
        for item in range(np.uint64(start), np.uint64(end)):
            weights[item] *= share
        add_packed(sums, sentence, codes, picks, weights, start, end)
        shares[sentence] = _norm_factor(sums, sentence, width) if network.layer_norm else np.float32(1)
    return sums, shares


@part
def _pool_sentences(
    network: Network, sums: Floats, factors: Floats, priors: Floats, counts: Ints, vectors: Floats
) -> None:
    """Set the `vectors` of documents with these `counts` of sentences, from the results of `_pool_tokens`."""
    level, width = network.sentences, vectors.shape[1]
    hidden, weights = _attend(level, sums, width, factors * network.entry_scale)
    pooled, picks, end = np.zeros((len(counts), hidden.shape[1]), np.float32), np.arange(len(sums)), 0
    for document, count in enumerate(counts):
        start, end, highest, mass = end, end + count, -np.float32(np.inf), _ZERO
        for item in range(start, end):
            weights[item] += priors[item]
            highest = max(highest, weights[item])
        for item in range(start, end):
            weights[item] = np.exp(weights[item] - highest)
            mass += weights[item]
        for item in range(start, end):
            weights[item] /= mass
            factors[item] *= weights[item] * level.skip
        add_rows(pooled, document, hidden, picks, weights, start, end)
        add_rows(vectors, document, sums, picks, factors, start, end if level.skip else start)
    _expand(level, pooled, vectors)
    for document in range(len(counts) * network.layer_norm):
        _centre(vectors, document)
        factor = _norm_factor(vectors, document, width)
        for column in range(width):
            vectors[document, column] *= factor


@kernel
def read_documents(
    network: Network, codes: Ints, factors: Floats, picks: Ints, lengths: Ints, counts: Ints, priors: Floats
) -> Floats:
    """The documents' vectors (documents, width).

    `picks` (tokens,) are rows of `codes` and `factors`, as `fold_tokens` sets them. `lengths` (sentences,)
    count `picks` and are above 0, and `counts` (documents,) count sentences. `priors` are (sentences,).
    """
    vectors = np.zeros((len(counts), len(network.sentences.expansion.bias)), np.float32)
    document = sentence = token = 0
    while document < len(counts):
        end, size = document + 1, counts[document]
        while end < len(counts) and size + counts[end] <= _AT_ONCE:
            end, size = end + 1, size + counts[end]
        block = slice(sentence, sentence + size)
        block_picks = picks[token : token + lengths[block].sum()]
        sums, shares = _pool_tokens(network, codes, factors, block_picks, lengths[block])
        _pool_sentences(network, sums, shares, priors[block], counts[document:end], vectors[document:end])
        document, sentence, token = end, sentence + size, token + len(block_picks)
    return vectors
