"""The compiled steps of a dense network."""

from typing import NamedTuple

import numpy as np

from mhan.kernels.compiled import inlined, kernel, part, prefetch
from mhan.kernels.lanes import VECTOR, load, store
from mhan.kernels.packed import add_packed, pack_row
from mhan.kernels.ragged import Floats, Ints, add_rows
from mhan.model.weights import LAYER_NORM_EPSILON

# tanh(x) is about x P(x²) / Q(x²). These are the coefficients of P and Q, highest first.
_TANH_ABOVE = np.array([0, 78, 75075, 18378360, 1571349780, 45831035250, 316234143225], np.float32)
_TANH_BELOW = np.array([1, 3003, 1351350, 192972780, 9820936125, 151242416325, 316234143225], np.float32)
_TANH_END = np.float32(7.9)
# Keeps exp(score), and its sum over any sentence, within float32.
_LARGEST_SCORE = np.float32(70)
_ZERO = np.float32(0)
# The vectors of so many sentences fit the processor's cache.
_AT_ONCE = 48
_AHEAD = 256
# A layer's outputs are padded to a multiple of TILE, and worked on a strip at a time.
TILE, _STRIP = 32, 2 * VECTOR


class Level(NamedTuple):
    """The encoder and the attention over words, or over sentences.

    An item `x` has the hidden layer `z = f(W x + b)`, the state `h = skip x + U z + c`, and the attention's
    layer `u = f(P h + d)`. Its score is `context u + score_bias`, and at least `least_score`. A dense encoder
    is the case in which `skip` and `c` are 0, and `U` is the identity.

    So all that `z` and `u` need of `x` is `x @ entry`, which is `W x` beside `skip P x`. `hidden_bias` is
    `b`, `attention_bias` is `P c + d`, and `state_bias` is `c`. `mixing` and `expansion` are the transposes
    of `P U` and `U`. Zeros pad `z`, `u` and `h` to whole tiles.
    """

    entry: Floats
    hidden_bias: Floats
    attention_bias: Floats
    mixing: Floats
    expansion: Floats
    state_bias: Floats
    skip: np.float32
    is_tanh: bool
    context: Floats
    score_bias: np.float32
    least_score: np.float32


class Network(NamedTuple):
    """The first `skipped` of a token's inputs are its `x`; the others only enter its hidden layer.

    `sentences.entry` has been divided by `entry_scale`, so that its outputs are no larger than states, whose
    `width` is that without padding.
    """

    words: Level
    sentences: Level
    width: int
    skipped: int
    entry_scale: np.float32
    layer_norm: bool


@part
def _add_product(sums: Floats, left: Floats, right: Floats) -> None:
    """`sums += left @ right`, four rows by a strip at a time. Past the edge, the last row is redone.

    BLAS would start threads, and could round a token's sums differently in each batch.
    """
    (depth, width), last = right.shape, len(sums) - 1
    if left.shape[1] < depth or sums.shape[1] != width or width % TILE:
        raise ValueError("the layer's weights do not fit its input")
    for top in range(0, len(sums), 4):
        a, b, c, d = top, min(top + 1, last), min(top + 2, last), min(top + 3, last)
        for column in range(0, width, _STRIP):
            w, x = load(sums, a * width + column, _STRIP), load(sums, b * width + column, _STRIP)
            y, z = load(sums, c * width + column, _STRIP), load(sums, d * width + column, _STRIP)
            for inner in range(depth):
                strip = load(right, inner * width + column, _STRIP)
                w, x = w + left[np.uint64(a), inner] * strip, x + left[np.uint64(b), inner] * strip
                y, z = y + left[np.uint64(c), inner] * strip, z + left[np.uint64(d), inner] * strip
            for row, total in ((a, w), (b, x), (c, y), (d, z)):
                store(sums, row * width + column, total)


@part
def _with_bias(rows: Floats, first: int, factors: Floats, bias: Floats) -> Floats:
    """`rows[:, first : first + len(bias)] * factors[:, None] + bias`."""
    sums = np.empty((len(rows), len(bias)), np.float32)
    for row in range(len(rows)):
        for column in range(0, len(bias), TILE):
            tile = load(rows, row * rows.shape[1] + first + column, TILE)
            store(sums, row * len(bias) + column, factors[row] * tile + load(bias, column, TILE))
    return sums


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

    From the column `first` on, `entered` times `factors` (items,) is `x @ entry`.
    """
    hidden = _with_bias(entered, first, factors, level.hidden_bias)
    projected = _with_bias(entered, first + hidden.shape[1], factors, level.attention_bias)
    _activate(hidden.reshape(hidden.size), level.is_tanh)
    _add_product(projected, hidden, level.mixing)
    _activate(projected.reshape(projected.size), level.is_tanh)
    scores, context = np.empty(len(entered), np.float32), level.context
    for item in range(len(scores)):
        score = level.score_bias
        for unit in range(len(context)):
            score += context[unit] * projected[item, unit]
        scores[item] = max(score, level.least_score)
    return hidden, scores


@part
def _expand(network: Network, level: Level, hidden: Floats, states: Floats) -> None:
    """Add `U z + c` to the `states`, and centre them for a layer norm."""
    _add_product(states, hidden, level.expansion)
    bias, width = level.state_bias, network.width
    for item in range(len(states)):
        total = _ZERO
        for column in range(width):
            total += states[item, column] + bias[column]
        mean = total / np.float32(width) if network.layer_norm else _ZERO
        for column in range(width):
            states[item, column] += bias[column] - mean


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
    level, width = network.words, len(network.words.state_bias)
    entered = np.zeros((len(inputs), level.entry.shape[1]), np.float32)
    _add_product(entered, inputs, level.entry)
    hidden, scores = _attend(level, entered, 0, np.ones_like(priors))
    states = np.zeros((len(inputs), width), np.float32)
    for item in range(len(inputs)):
        for column in range(network.skipped):
            states[item, column] = level.skip * inputs[item, column]
    _expand(network, level, hidden, states)
    entered = np.zeros((len(inputs), network.sentences.entry.shape[1]), np.float32)
    _add_product(entered, states, network.sentences.entry)
    row = np.zeros(2 * codes.shape[1], np.float32)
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
    the sentences' vectors. No sentence may be empty. `picks` may go on, so that later rows are prefetched."""
    sums, width = np.zeros((len(lengths), 2 * codes.shape[1]), np.float32), network.width
    weights, masses = np.empty(lengths.sum(), np.float32), np.empty(lengths.sum(), np.float32)
    for item in range(len(weights)):
        prefetch(factors, 2 * picks[np.uint64(min(item + _AHEAD, len(picks) - 1))])
        weights[item], masses[item] = factors[np.uint32(picks[item]), 0], factors[np.uint32(picks[item]), 1]
    shares, end = np.empty(len(lengths), np.float32), 0
    for sentence, length in enumerate(lengths):
        start, end, mass = end, end + length, _ZERO
        add_packed(sums, sentence, codes, picks, weights, start, end)
        for item in range(np.uint64(start), np.uint64(end)):
            mass += masses[item]
        # Scaling the sums keeps their squares within float32.
        share = np.float32(1) / mass
        for column in range(0, sums.shape[1], TILE):
            place = sentence * sums.shape[1] + column
            store(sums, place, share * load(sums, place, TILE))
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
    _expand(network, level, pooled, vectors)
    for document in range(len(counts) * network.layer_norm):
        factor = _norm_factor(vectors, document, network.width)
        for column in range(width):
            vectors[document, column] *= factor


@kernel
def read_documents(
    network: Network, codes: Ints, factors: Floats, picks: Ints, lengths: Ints, counts: Ints, priors: Floats
) -> Floats:
    """The documents' vectors (documents, width), padded.

    `picks` (tokens,) are rows of `codes` and `factors`, as `fold_tokens` sets them. `lengths` (sentences,)
    count `picks` and are above 0, and `counts` (documents,) count sentences. `priors` are (sentences,).
    """
    vectors = np.zeros((len(counts), len(network.sentences.state_bias)), np.float32)
    document = sentence = token = 0
    while document < len(counts):
        end, size = document + 1, counts[document]
        while end < len(counts) and size + counts[end] <= _AT_ONCE:
            end, size = end + 1, size + counts[end]
        block = slice(sentence, sentence + size)
        sums, shares = _pool_tokens(network, codes, factors, picks[token:], lengths[block])
        _pool_sentences(network, sums, shares, priors[block], counts[document:end], vectors[document:end])
        document, sentence, token = end, sentence + size, token + lengths[block].sum()
    return vectors
