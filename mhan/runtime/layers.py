"""The compiled steps of a dense network."""

from typing import NamedTuple

import numpy as np

from mhan.kernels.compiled import inlined, kernel, part, prefetch
from mhan.kernels.ragged import LINE_BYTES, Flags, Floats, Ints, aligned, as_floats
from mhan.model.weights import LAYER_NORM_EPSILON
from mhan.scorers.heads import Linear

# tanh(x) is about x P(x²) / Q(x²). These are the coefficients of P and Q, highest first.
_TANH_ABOVE = np.array([0, 78, 75075, 18378360, 1571349780, 45831035250, 316234143225], np.float32)
_TANH_BELOW = np.array([1, 3003, 1351350, 192972780, 9820936125, 151242416325, 316234143225], np.float32)
_TANH_END = np.float32(7.9)
_LARGEST_CODE = np.float32(2**15 - 1)
# Keeps exp(score), and its sum over any sentence, within float32.
_LARGEST_SCORE = np.float32(70)
_ZERO = np.float32(0)
_AHEAD = 12
# The vectors of so many tokens or sentences fit the processor's cache.
_AT_ONCE = 192


class Layer(NamedTuple):
    """A linear layer and its activation: weight (width, depth), bias (width,)."""

    weight: Floats
    bias: Floats
    is_tanh: bool


class Level(NamedTuple):
    """The encoder and the attention over words, or over sentences. An item's score is `context` times its
    `projection`, plus `bias`, and at least `least`.

    An adapter's `expansion` follows the encoder, and the first `skipped` inputs are added times `skip_scale`.
    """

    encoder: Layer
    expansion: Layer
    skipped: int
    skip_scale: np.float32
    projection: Layer
    context: Floats
    bias: np.float32
    least: np.float32


def layer_of(linear: Linear, activation: str) -> Layer:
    weight = aligned(linear.weight.shape, np.float32)
    weight[:] = linear.weight
    return Layer(weight, as_floats(linear.bias), activation == "tanh")


@inlined
def _multiply(outputs: Floats, inputs: Floats, weight: Floats, bias: Floats) -> None:
    """Four rows by two columns at a time, whose sums stay in registers. Past an edge, the last is redone.

    BLAS would start threads, and could round a document's sums differently in each batch.
    """
    last_row, last_column = len(inputs) - 1, len(bias) - 1
    for top in range(0, len(inputs), 4):
        a, b = np.uint64(top), np.uint64(min(top + 1, last_row))
        c, d = np.uint64(min(top + 2, last_row)), np.uint64(min(top + 3, last_row))
        for left in range(0, len(bias), 2):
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
    for row in range(len(outputs)):
        for column in range(len(bias)):
            outputs[row, column] += bias[column]


@inlined
def _tanh(value: np.float32) -> np.float32:
    """To within 1e-6. Lambert's continued fraction can be vectorised."""
    value = _TANH_END if value > _TANH_END else -_TANH_END if value < -_TANH_END else value
    above = below = _ZERO
    for term in range(len(_TANH_ABOVE)):
        above, below = above * value**2 + _TANH_ABOVE[term], below * value**2 + _TANH_BELOW[term]
    return value * above / below


@part
def _apply(layer: Layer, inputs: Floats) -> Floats:
    """inputs (items, depth) -> (items, width)."""
    if inputs.shape[1] < layer.weight.shape[1] or len(layer.weight) != len(layer.bias):
        raise ValueError("the layer's weights do not fit its input or its bias")
    outputs = np.empty((len(inputs), len(layer.bias)), np.float32)
    values = outputs.reshape(outputs.size)
    _multiply(outputs, inputs, layer.weight, layer.bias)
    if layer.is_tanh:
        for place in range(len(values)):
            values[place] = _tanh(values[place])
    else:
        for place in range(len(values)):
            values[place] = max(values[place], _ZERO)
    return outputs


@part
def _encode(level: Level, inputs: Floats, priors: Floats) -> tuple[Floats, Floats]:
    """inputs (items, depth), priors (items,) -> states (items, width), and their attention scores
    (items,)."""
    states = _apply(level.encoder, inputs)
    if level.skipped:
        hidden, states = states, np.empty((len(inputs), len(level.expansion.bias)), np.float32)
        _multiply(states, hidden, level.expansion.weight, level.expansion.bias)
        for item in range(len(inputs)):
            for column in range(level.skipped):
                states[item, column] += level.skip_scale * inputs[item, column]
    projected, scores = _apply(level.projection, states), np.empty(len(inputs), np.float32)
    for item in range(len(scores)):
        score = _ZERO
        for column in range(len(level.context)):
            score += projected[item, column] * level.context[column]
        scores[item] = max(score + level.bias, level.least) + priors[item]
    return states, scores


@kernel
def fold_tokens(level: Level, inputs: Floats, priors: Floats, codes: Ints, factors: Floats) -> None:
    """From `inputs` (tokens, depth), set `codes` (tokens, width) to each token's state `h` in 16 bits, and
    `factors` (tokens, 2) to their scale times `exp(s)`, beside `exp(s)`."""
    states, scores = _encode(level, inputs, priors)
    # Without their signs, floats are in the order of their bits, whose maximum can be vectorised.
    bits, factor_bits = states.view(np.int32), factors.view(np.int32)
    for item in range(len(states)):
        highest = np.int32(0)
        for column in range(states.shape[1]):
            highest = max(highest, np.int32(bits[item, column] & 0x7FFFFFFF))
        factor_bits[item, 0] = highest
        scale = max(factors[item, 0], np.float32(LAYER_NORM_EPSILON)) / _LARGEST_CODE
        inverse = np.float32(1) / scale
        for column in range(states.shape[1]):
            codes[item, column] = np.int32(np.rint(states[item, column] * inverse))
        mass = np.exp(min(max(scores[item], -_LARGEST_SCORE), _LARGEST_SCORE))
        factors[item, 0], factors[item, 1] = scale * mass, mass


@inlined
def _finish_mean(sums: Floats, row: int, mass: np.float32, normalised: int) -> None:
    """Divide a row by its mass. The first `normalised` columns go through a layer norm."""
    share, centre, square = np.float32(1) / mass, _ZERO, _ZERO
    mean = sums[row]
    for column in range(len(mean)):
        mean[column] *= share
        centre += mean[column]
    if normalised:
        centre /= np.float32(normalised)
        for column in range(normalised):
            square += (mean[column] - centre) ** 2
        factor = np.float32(1) / np.sqrt(square / np.float32(normalised) + np.float32(LAYER_NORM_EPSILON))
        for column in range(normalised):
            mean[column] = (mean[column] - centre) * factor


@inlined
def _pool_tokens(
    sums: Floats, row: int, codes: Ints, factors: Floats, picks: Ints, start: int, end: int
) -> np.float32:
    """Set a row to the weighted sum of the tokens `picks[start:end]`, and give their mass."""
    width, mass = codes.shape[1], _ZERO
    for column in range(width):
        sums[row, column] = 0
    for item in range(np.uint64(start), np.uint64(end)):
        pick = np.uint32(picks[item])
        soon = np.uint32(picks[min(item + np.uint64(_AHEAD), np.uint64(len(picks) - 1))])
        prefetch(factors, 2 * soon)
        for line in range(0, width, LINE_BYTES // codes.itemsize):
            prefetch(codes, soon * width + line)
        factor = factors[pick, 0]
        mass += factors[pick, 1]
        for column in range(width):
            sums[np.uint64(row), column] += factor * np.float32(codes[pick, column])
    return mass


@inlined
def _pool_sentences(
    sums: Floats, row: int, states: Floats, scores: Floats, start: int, end: int
) -> np.float32:
    """Set a row to the sum of `states[start:end]` by the numerators of a softmax, and give their sum."""
    width, highest, mass = states.shape[1], -np.float32(np.inf), _ZERO
    for item in range(start, end):
        highest = max(highest, scores[item])
    for item in range(start, end):
        scores[item] = np.exp(scores[item] - highest)
        mass += scores[item]
    for column in range(width):
        sums[row, column] = 0
    for item in range(np.uint64(start), np.uint64(end)):
        score = scores[item]
        for column in range(width):
            sums[np.uint64(row), column] += score * states[item, column]
    return mass


@part
def _sentence_means(
    codes: Ints, factors: Floats, picks: Ints, lengths: Ints, normalised: int
) -> tuple[Floats, Ints]:
    """The vectors of the sentences that have a token, (those, width), and how many come before each sentence
    and in all, (sentences + 1,). `lengths` (sentences,) count `picks`."""
    means, before = np.empty((len(lengths), codes.shape[1]), np.float32), np.empty(len(lengths) + 1, np.int64)
    before[0] = row = end = 0
    for sentence, length in enumerate(lengths):
        start, end = end, end + length
        if start < end:
            _finish_mean(means, row, _pool_tokens(means, row, codes, factors, picks, start, end), normalised)
            row += 1
        before[sentence + 1] = row
    return means[:row], before


@kernel
def read_documents(
    codes: Ints,
    factors: Floats,
    picks: Ints,
    lengths: Ints,
    counts: Ints,
    priors: Floats,
    level: Level,
    normalised: int,
) -> tuple[Floats, Flags]:
    """The documents' vectors (documents, width), and which have a token; the others are zero.
    `picks` (tokens,) are rows of `codes` and `factors`, as `fold_tokens` sets them. `lengths` (sentences,)
    count `picks`, and `counts` (documents,) count sentences. `priors` (sentences,) are for the attention."""
    vectors = np.zeros((len(counts), level.projection.weight.shape[1]), np.float32)
    readable = np.empty(len(counts), np.bool_)
    document = sentence = token = 0
    while document < len(counts):
        end, size = document + 1, counts[document]
        while end < len(counts) and size + counts[end] <= _AT_ONCE:
            end, size = end + 1, size + counts[end]
        block_lengths = lengths[sentence : sentence + size]
        block_picks = picks[token : token + block_lengths.sum()]
        means, before = _sentence_means(codes, factors, block_picks, block_lengths, normalised)
        (states, scores), done = (
            _encode(level, means, priors[sentence : sentence + size][block_lengths > 0]),
            0,
        )
        for place in range(document, end):
            first, last, done = before[done], before[done + counts[place]], done + counts[place]
            readable[place] = first < last
            if readable[place]:
                mass = _pool_sentences(vectors, place, states, scores, first, last)
                _finish_mean(vectors, place, mass, normalised)
        document, sentence, token = end, sentence + size, token + len(block_picks)
    return vectors, readable
