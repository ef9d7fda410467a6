"""The compiled steps of a dense network. Rows are padded with zeros to whole vectors."""

from typing import NamedTuple

import numpy as np

from mhan.kernels.compiled import inlined, kernel, part, prefetch
from mhan.kernels.ragged import Flags, Floats, Ints, aligned, as_floats
from mhan.kernels.simd import LANES, STRIP, TILE, floats, load, repeat, store
from mhan.weights import LAYER_NORM_EPSILON, Linear

# tanh(x) is about x P(x²) / Q(x²). These are the coefficients of P and Q, highest first.
_TANH_ABOVE = np.array([0, 78, 75075, 18378360, 1571349780, 45831035250, 316234143225], np.float32)
_TANH_BELOW = np.array([1, 3003, 1351350, 192972780, 9820936125, 151242416325, 316234143225], np.float32)
_TANH_END = np.float32(7.9)
_LARGEST_CODE = np.float32(2**15 - 1)
# Keeps exp(score), and its sum over any sentence, within float32.
_LARGEST_SCORE = np.float32(70)
_ZERO = np.float32(0)
_AHEAD, _TILE_ROWS = 12, 6
# The vectors of so many tokens or sentences fit the processor's cache.
_AT_ONCE = 192


class Layer(NamedTuple):
    """A linear layer and its activation: panels (width / TILE, depth, TILE), bias (width,).
    BLAS has half the speed on these small matrices."""

    panels: Floats
    bias: Floats
    is_tanh: bool


class Level(NamedTuple):
    """The encoder and the attention over words, or over sentences. An item's score is `context` times its
    `projection`, plus `bias`, and at least `least`."""

    encoder: Layer
    projection: Layer
    context: Floats
    bias: np.float32
    least: np.float32


def padded(values: Floats, multiple: int) -> Floats:
    """With rows of zeros."""
    return np.pad(as_floats(values), [(0, -len(values) % multiple), *[(0, 0)] * (values.ndim - 1)])


def layer_of(linear: Linear, activation: str, multiple: int = STRIP) -> Layer:
    """Its width becomes a multiple of `multiple`, which is one of TILE."""
    weight, bias = (padded(own, multiple) for own in linear)
    panels = aligned((len(bias) // TILE, weight.shape[1], TILE), np.float32)
    panels[:] = weight.reshape(len(panels), TILE, weight.shape[1]).transpose(0, 2, 1)
    return Layer(panels, bias, activation == "tanh")


@inlined
def _multiply_tile(outputs: Floats, inputs: Floats, layer: Layer, row: int, panel: int) -> None:
    """Past the last row, that row is done again."""
    last, depth, width = len(inputs) - 1, layer.panels.shape[1], outputs.shape[1]
    rows = (
        row,
        min(row + 1, last),
        min(row + 2, last),
        min(row + 3, last),
        min(row + 4, last),
        min(row + 5, last),
    )
    a = b = c = d = e = f = load(layer.bias, panel * TILE, TILE)
    for inner in range(np.uint64(depth)):
        weights = load(layer.panels, (panel * depth + np.int64(inner)) * TILE, TILE)
        a = a + weights * inputs[np.uint64(rows[0]), inner]
        b = b + weights * inputs[np.uint64(rows[1]), inner]
        c = c + weights * inputs[np.uint64(rows[2]), inner]
        d = d + weights * inputs[np.uint64(rows[3]), inner]
        e = e + weights * inputs[np.uint64(rows[4]), inner]
        f = f + weights * inputs[np.uint64(rows[5]), inner]
    store(outputs, rows[0] * width + panel * TILE, a)
    store(outputs, rows[1] * width + panel * TILE, b)
    store(outputs, rows[2] * width + panel * TILE, c)
    store(outputs, rows[3] * width + panel * TILE, d)
    store(outputs, rows[4] * width + panel * TILE, e)
    store(outputs, rows[5] * width + panel * TILE, f)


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
    """inputs (items, depth), padded or not -> (items, width)."""
    if inputs.shape[1] < layer.panels.shape[1]:
        raise ValueError("the vectors are narrower than the layer")
    size = len(inputs) * len(layer.bias)
    room = np.empty(size + LANES, np.float32)
    values = room[-np.int64(room.ctypes.data) // room.itemsize % LANES :][:size]
    outputs = values.reshape(len(inputs), len(layer.bias))
    for panel in range(len(layer.panels)):
        for row in range(0, len(inputs), _TILE_ROWS):
            _multiply_tile(outputs, inputs, layer, row, panel)
    if layer.is_tanh:
        for place in range(len(values)):
            values[place] = _tanh(values[place])
    else:
        for place in range(len(values)):
            values[place] = max(values[place], _ZERO)
    return outputs


@part
def _encode(level: Level, inputs: Floats) -> tuple[Floats, Floats]:
    """inputs (items, depth) -> states (items, width), and their attention scores (items,)."""
    states = _apply(level.encoder, inputs)
    projected, scores = _apply(level.projection, states), np.empty(len(inputs), np.float32)
    for item in range(len(scores)):
        score = _ZERO
        for column in range(len(level.context)):
            score += projected[item, column] * level.context[column]
        scores[item] = max(score + level.bias, level.least)
    return states, scores


@kernel
def fold_tokens(level: Level, inputs: Floats, codes: Ints, factors: Floats) -> None:
    """From `inputs` (tokens, depth), set `codes` (tokens, width) to each token's state `h` in 16 bits, and
    `factors` (tokens, 2) to their scale times `exp(s)`, beside `exp(s)`."""
    states, scores = _encode(level, inputs)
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
    for column in range(0, width, STRIP):
        total, mass = repeat(_ZERO, STRIP), _ZERO
        for item in range(np.uint64(start), np.uint64(end)):
            pick = np.uint32(picks[item])
            soon = np.uint32(picks[min(item + np.uint64(_AHEAD), np.uint64(len(picks) - 1))])
            prefetch(factors, 2 * soon)
            for line in range(0, STRIP, 2 * LANES):
                prefetch(codes, soon * width + column + line)
            total = total + floats(load(codes, pick * width + column, STRIP)) * factors[pick, 0]
            mass += factors[pick, 1]
        store(sums, row * width + column, total)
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
    for column in range(0, width, STRIP):
        total = repeat(_ZERO, STRIP)
        for item in range(start, end):
            total = total + floats(load(states, item * width + column, STRIP)) * scores[item]
        store(sums, row * width + column, total)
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
    codes: Ints, factors: Floats, picks: Ints, lengths: Ints, counts: Ints, level: Level, normalised: int
) -> tuple[Floats, Flags]:
    """The documents' vectors (documents, width), and which have a token; the others are zero.
    `picks` (tokens,) are rows of `codes` and `factors`, as `fold_tokens` sets them. `lengths` (sentences,)
    count `picks`, and `counts` (documents,) count sentences."""
    vectors = np.zeros((len(counts), len(level.encoder.bias)), np.float32)
    readable = np.empty(len(counts), np.bool_)
    document = sentence = token = 0
    while document < len(counts):
        end, size = document + 1, counts[document]
        while end < len(counts) and size + counts[end] <= _AT_ONCE:
            end, size = end + 1, size + counts[end]
        own_lengths = lengths[sentence : sentence + size]
        own_picks = picks[token : token + own_lengths.sum()]
        means, before = _sentence_means(codes, factors, own_picks, own_lengths, normalised)
        (states, scores), done = _encode(level, means), 0
        for own in range(document, end):
            first, last, done = before[done], before[done + counts[own]], done + counts[own]
            readable[own] = first < last
            if readable[own]:
                mass = _pool_sentences(vectors, own, states, scores, first, last)
                _finish_mean(vectors, own, mass, normalised)
        document, sentence, token = end, sentence + size, token + len(own_picks)
    return vectors, readable
