"""The additions wrap the papers' layers, and `MHAN.forward` runs them unchanged.

- A residual is a trainable correction to one token's frozen vector, in one language.
- Attention has a prior, and training adds noise to the tokens' vectors.
- Sentence and document vectors pass layer normalisation and dropout.
- Whatever does not depend on a token's context is computed once for each distinct token of a batch.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from mhan.augmented.batch import TokenBatch
from mhan.kernels.ragged import Ints
from mhan.model import ModelSpec, Reading
from mhan.model.weights import LAYER_NORM_EPSILON, RESIDUAL_SIZE
from mhan.network.attention import Attention
from mhan.network.encoders import DenseEncoder, IdentityEncoder
from mhan.network.han import MHAN, Batch, Encoder, Layers, ModuleMap, Pooling
from mhan.network.recurrent import GRUEncoder
from mhan.network.segments import weighted_sum

# Their state for a token is the same wherever it stands.
CONTEXT_FREE = (DenseEncoder, IdentityEncoder)


class Residuals(nn.Module):
    """A row of `RESIDUAL_SIZE` numbers for each of the sorted `tokens`, projected to the word encoder's
    `width`. They start at zero, and row 0, for all other tokens, stays there."""

    def __init__(self, tokens: Ints, width: int) -> None:
        super().__init__()
        self.tokens = tokens
        self.rows = nn.Parameter(torch.zeros(len(tokens) + 1, RESIDUAL_SIZE))
        self.projection = nn.Linear(RESIDUAL_SIZE, width, bias=False)

    def forward(self, rows: Tensor) -> Tensor:
        """rows (distinct,) -> (distinct, width)."""
        return self.projection(self.rows.index_select(0, rows) * (rows > 0).unsqueeze(1))


class AugmentedMHAN(MHAN):
    """`residual_tokens` are by language. `tables` holds the embeddings that are being learnt, by their
    number in `spec`; the vectors of the others arrive in the batch. A `width` replaces the embeddings'."""

    def __init__(
        self,
        spec: ModelSpec,
        residual_tokens: Mapping[str, Ints],
        tables: Mapping[int, Tensor] | None = None,
        *,
        width: int | None = None,
    ) -> None:
        widths = {lang: width or spec.embedding(lang).table.width for lang in spec.layer_owners}
        labels = {name: len(label_set.learnt) for name, label_set in spec.label_sets.items()}
        super().__init__(spec.config.model, widths, labels, spec.embeddings[0].embedding.table.width)
        self.spec, self.settings = spec, spec.config.model
        self.residuals = ModuleMap()
        for lang, tokens in residual_tokens.items():
            encoder = self.encoders[self.sharing.encoder_owner(lang)].word
            size = encoder.linear.out_features if isinstance(encoder, DenseEncoder) else encoder.output_size
            self.residuals[lang] = Residuals(tokens, size)
        self.tables = nn.ParameterDict({str(number): table for number, table in (tables or {}).items()})

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def output_size(self) -> int:
        return next(iter(self.heads.by_name.values())).in_features

    def residual_tokens(self, reading: Reading) -> Ints | None:
        return (
            self.residuals[reading.lang].tokens
            if reading.residuals and reading.lang in self.residuals
            else None
        )

    def layers(self, batch: Batch) -> Layers:
        assert isinstance(batch, TokenBatch)
        papers = super().layers(batch)
        pool_words, pool_sentences = self.poolings(batch)
        if isinstance(papers.word_encoder, CONTEXT_FREE):
            prior = batch.token_prior if self.settings.attention_prior else 0
            pool_words = partial(_pool_distinct, papers.word_attention, batch.tokens, prior)
        return papers._replace(
            embed=self.embed,
            word_encoder=partial(
                encode_distinct, papers.word_encoder, batch.tokens, self.residuals_of(batch)
            ),
            word_attention=followed_by(pool_words, self._regularise),
            sentence_attention=followed_by(pool_sentences, self._regularise),
        )

    def poolings(self, batch: TokenBatch) -> tuple[Pooling, Pooling]:
        """The papers' poolings over words and over sentences, with any priors."""
        papers = super().layers(batch)
        words: Any = papers.word_attention
        sentences: Any = papers.sentence_attention
        if not (self.settings.attention_prior and isinstance(words, Attention)):
            return words, sentences
        token_prior = batch.token_prior.index_select(0, batch.tokens)
        return partial(words, prior=token_prior), partial(sentences, prior=batch.sentence_prior)

    def embed(self, batch: Batch) -> Tensor:
        """(distinct, width)."""
        vectors = batch.vectors
        if not vectors.is_floating_point():
            vectors = self.tables[str(self.spec.languages[batch.lang].embedding)].index_select(0, vectors)
        if self.training and self.settings.noise:
            # Uniform numbers are drawn several times as fast as normal ones.
            limit = self.settings.noise * (3 / vectors.shape[1]) ** 0.5
            vectors = vectors + torch.empty_like(vectors).uniform_(-limit, limit)
        return vectors * self.settings.input_scale

    def residuals_of(self, batch: TokenBatch) -> Tensor | None:
        """(distinct, the width of the word encoder's layer)."""
        return None if batch.residual_rows is None else self.residuals[batch.lang](batch.residual_rows)

    def _regularise(self, vectors: Tensor) -> Tensor:
        if self.settings.layer_norm:
            vectors = functional.layer_norm(vectors, vectors.shape[1:], eps=LAYER_NORM_EPSILON)
        return functional.dropout(vectors, self.settings.dropout, self.training)


def followed_by(pooling: Pooling, change: Callable[[Tensor], Tensor]) -> Pooling:
    """The pooling, with `change` applied to its vectors."""

    def pool(h: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        vectors, weights = pooling(h, lengths)
        return change(vectors), weights

    return pool


def encode_distinct(
    encoder: Encoder, tokens: Tensor, residuals: Tensor | None, x: Tensor, lengths: Tensor
) -> Tensor:
    """x (distinct, width) -> a state for each distinct token if the encoder is context-free, else for each
    of `tokens`. A dense encoder takes the residuals before its activation, and any other after."""
    if isinstance(encoder, CONTEXT_FREE):
        if isinstance(encoder, DenseEncoder) and residuals is not None:
            return encoder.finish(x, encoder.linear(x) + residuals)
        return encoder(x, lengths) if residuals is None else encoder(x, lengths) + residuals
    if isinstance(encoder, GRUEncoder) and not x.is_cuda:
        h = encoder.recur([gates.index_select(0, tokens) for gates in encoder.project(x)], lengths)
    else:
        h = encoder(x.index_select(0, tokens), lengths)
    return h if residuals is None else h + residuals.index_select(0, tokens)


def _pool_distinct(
    pooling: Pooling, tokens: Tensor, prior: Tensor | float, h: Tensor, lengths: Tensor
) -> tuple[Tensor, Tensor]:
    """As `pooling(h[tokens], lengths, prior[tokens])`."""
    if not isinstance(pooling, Attention):
        return pooling(h.index_select(0, tokens), lengths)
    weights = pooling.normalise((pooling.scores(h) + prior).index_select(0, tokens), lengths)
    return weighted_sum(h, weights, lengths, tokens), weights
