"""The fast path: a dense network without torch.

A dense encoder or an adapter makes a token's state `h` and attention score `s` constants. Softmax pooling is
the ratio of `Σ exp(s) h` to `Σ exp(s)`, so `h` and `exp(s)` are kept for each token, and a sentence adds them
up. The sentence's own layers start with a product that is linear in that sum, so it too is kept by token.
"""

import numpy as np

from mhan.config.schema import ModelSettings
from mhan.kernels.compiled import checked_kernel
from mhan.kernels.packed import codes_for
from mhan.kernels.ragged import (
    Flags,
    Floats,
    GrowingLists,
    GrowingRows,
    Ints,
    as_floats,
    as_ints,
    look_ahead,
    padded_rows,
    segment_count,
)
from mhan.model import ModelSpec, Reading
from mhan.model.attention_prior import sentence_prior, token_prior
from mhan.model.weights import NetworkWeights
from mhan.network.sharing import Sharing
from mhan.runtime.layers import TILE, Level, Network, fold_tokens, read_documents
from mhan.scorers.heads import Linear
from mhan.system.arrays import Arrays, under
from mhan.text.word_cache import Segmented
from mhan.text.word_list import Words

# So many vectors fit the processor's cache.
_AT_ONCE = 128


def can_fold(settings: ModelSettings) -> bool:
    pooling = settings.attention if settings.pooling == "attention" else settings.pooling
    dense = {settings.encoder_over_words.name, settings.encoder_over_sentences.name} in (
        {"adapter"},
        {"dense"},
    )
    return dense and pooling in ("softmax", "mean") and not any(settings.reading.values())


class FoldedReader:
    def __init__(self, spec: ModelSpec, weights: NetworkWeights, reading: Reading) -> None:
        settings = spec.config.model
        self.embedding = spec.embeddings[reading.embedding].embedding
        self._residuals = weights.residuals.get(reading.lang) if reading.residuals else None
        sharing = Sharing(settings.share)
        encoders = weights.encoders[sharing.encoder_owner(reading.lang)]
        attention = weights.attention[sharing.attention_owner(reading.lang)]
        # A token's residual stands beside its vector, so one product serves both.
        projections = [self._residuals.projection] if self._residuals else []
        words, width = _level(
            settings, under("word", encoders), under("word", attention), settings.input_scale, projections
        )
        sentences, outputs = _level(
            settings, under("sentence", encoders), under("sentence", attention), 1, []
        )
        if not len(sentences.entry) == outputs == width:
            raise ValueError("the layers over words do not fit those over sentences")
        scale = np.linalg.norm(sentences.entry, axis=0).max(initial=np.float32(1))
        sentences.entry[:] /= scale
        skipped = min(self.embedding.table.width, width) if words.skip else 0
        self._network = Network(words, sentences, width, skipped, scale, settings.layer_norm)
        self.codes_a_token = codes_for(len(words.state_bias) + sentences.entry.shape[1])
        self._prior_weight = np.float32(settings.attention_prior and settings.pooling == "attention")

    def __call__(self, segmented: Segmented) -> tuple[Floats, Flags]:
        """Document vectors (documents, width), and which documents have a token."""
        table = segmented.cache.table(_TokenRows, self)
        picks, lengths = table.of_words.joined(segmented.words, segmented.sentence_lengths)
        priors = self._prior_weight * sentence_prior(lengths, segmented.sentence_counts)
        counts = segment_count(filled := lengths > 0, segmented.sentence_counts)
        rows = table.states.rows, table.factors.rows
        vectors = read_documents(self._network, *rows, picks, lengths[filled], counts, priors[filled])
        vectors[counts == 0] = 0
        return as_floats(vectors[:, : self._network.width]), counts > 0

    def fold(self, ids: Ints, vectors: Floats, states: Ints, factors: Floats) -> None:
        """As `fold_tokens`, from the tokens' `vectors` (tokens, width)."""
        inputs = np.hstack([vectors, self._residuals(ids)]) if self._residuals else as_floats(vectors)
        fold_tokens(self._network, inputs, self._prior_weight * token_prior(ids), states, factors)


class _TokenRows:
    """`fold_tokens` of the tokens that a WordCache has met, and which of them each word has."""

    def __init__(self, reader: FoldedReader) -> None:
        self._reader = reader
        self.states, self.factors = GrowingRows(np.int32, reader.codes_a_token), GrowingRows(np.float32, 2)
        self.of_words = GrowingLists(np.int32)
        self._row_of_token = np.full(len(reader.embedding.table), -1, np.int32)

    @property
    def nbytes(self) -> int:
        return sum(
            array.nbytes for array in (self.states.rows, self.factors.rows, self.of_words, self._row_of_token)
        )

    def forget_words(self) -> None:
        self.of_words = GrowingLists(np.int32)

    def add(self, words: Words) -> None:
        embedding = self._reader.embedding
        tokens = embedding.encode(words)
        # The ids of vectors composed from subwords hold for this call alone.
        composed = np.full(0 if tokens.composed is None else len(tokens.composed), -1, np.int32)
        row_of = np.append(self._row_of_token, composed) if len(composed) else self._row_of_token
        rows, new = _number_tokens(as_ints(tokens.ids), row_of, len(self.states))
        states, factors = self.states.grow(len(new)), self.factors.grow(len(new))
        for first in range(0, len(new), _AT_ONCE):
            ids = new[block := slice(first, first + _AT_ONCE)]
            self._reader.fold(ids, embedding.vectors(ids, tokens.composed), states[block], factors[block])
        self.of_words.extend(rows, tokens.counts)
        self._row_of_token = row_of[: len(embedding.table)]


@checked_kernel
def _number_tokens(ids: Ints, row_of: Ints, size: int) -> tuple[Ints, Ints]:
    """Each token's row, and the tokens that had none, which get the rows from `size` on."""
    rows, new, count = np.empty(len(ids), np.int32), np.empty(len(ids), np.int64), 0
    for place, token in enumerate(ids):
        look_ahead(row_of, ids, place)
        if row_of[token] < 0:
            row_of[token], new[count], count = size + count, token, count + 1
        rows[place] = row_of[token]
    return rows, new[:count]


def _level(
    settings: ModelSettings, encoder: Arrays, attention: Arrays, scale: float, beside: list[Floats]
) -> tuple[Level, int]:
    """A level, and the width of its states. Inputs are multiplied by `scale`, and further inputs meet the
    weights `beside`.

    Mean pooling is attention through a projection without outputs.
    """
    linear = _linear(encoder, "linear")
    size, depth = linear.weight.shape
    is_adapter = "expansion.bias" in encoder
    expansion = _linear(encoder, "expansion") if is_adapter else Linear(np.eye(size), np.zeros(size))
    nothing, bias, least = np.zeros((0, len(expansion.bias)), np.float32), 0, -np.inf
    projection, context = Linear(nothing, nothing[:, 0]), nothing[:, 0]
    if settings.pooling == "attention":
        projection, context = _linear(attention, "projection"), attention["context.weight"][0]
        if settings.rectified_scores:
            bias, least = attention["context.bias"].item(), 0
    if expansion.weight.shape != (len(expansion.bias), len(linear.bias)) or len(linear.bias) != size:
        raise ValueError("the encoder's weights do not fit their biases")
    entry = np.hstack([linear.weight * scale, *beside])
    direct = np.zeros((len(projection.weight), entry.shape[1]), np.float32)
    if is_adapter:
        direct[:, : min(depth, len(expansion.bias))] = projection.weight[:, :depth] * scale
    return Level(
        _tiled(np.hstack([_tiled(entry.T), _tiled(direct.T)])),
        _tiled(linear.bias),
        _tiled(projection(expansion.bias)),
        _tiled((projection.weight @ expansion.weight).T),
        _tiled(expansion.weight.T),
        _tiled(expansion.bias),
        np.float32(scale * is_adapter),
        settings.activation == "tanh",
        as_floats(context.reshape(len(projection.weight))),
        np.float32(bias),
        np.float32(least),
    ), len(expansion.bias)


def _tiled(weights: Floats) -> Floats:
    return padded_rows(weights, TILE)


def _linear(state: Arrays, layer: str) -> Linear:
    return Linear(state[f"{layer}.weight"], state[f"{layer}.bias"])
