"""The multilingual hierarchical attention network."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from mhan.arrays import Arrays
from mhan.network.batch import Batch
from mhan.network.encoders import DenseEncoder, IdentityEncoder, build_encoder
from mhan.network.pooling import Attention, build_pooling
from mhan.network.recurrent import GRUEncoder
from mhan.network.segments import weighted_sum
from mhan.storage.manifest import Manifest

RESIDUAL_SIZE = 32


class Output(NamedTuple):
    """logits (documents, labels), word_weights (tokens,), sentence_weights (sentences,)."""

    logits: Tensor
    word_weights: Tensor
    sentence_weights: Tensor


class Levels(nn.Module):
    """A layer over words and its twin over sentences. Languages share both or neither."""

    def __init__(self, word: nn.Module, sentence: nn.Module) -> None:
        super().__init__()
        self.word: Any = word
        self.sentence: Any = sentence


class Residuals(nn.Module):
    """Narrow vectors, from zero, for the `tokens` that one language uses, projected up to the encoder's
    width."""

    def __init__(self, tokens: int, width: int) -> None:
        super().__init__()
        self.rows = nn.Parameter(torch.zeros(tokens + 1, RESIDUAL_SIZE))
        self.projection = nn.Linear(RESIDUAL_SIZE, width, bias=False)

    def forward(self, rows: Tensor) -> Tensor:
        """rows (distinct,) -> (distinct, width)."""
        return self.projection(self.rows.index_select(0, rows) * (rows > 0).unsqueeze(1))


class MHAN(nn.Module):
    """Embeddings, word encoder, word attention, sentence encoder, sentence attention, a classifier per
    label set.

    `residual_tokens` gives the size of each language's residuals by their number. `tables` holds the
    embeddings that are being learnt, by number; the others stay outside and arrive in the batch.
    """

    def __init__(
        self,
        manifest: Manifest,
        residual_tokens: Mapping[int, int],
        tables: Mapping[int, Tensor] | None = None,
    ) -> None:
        super().__init__()
        self.manifest = manifest
        settings = manifest.settings
        self.encoders: Any = nn.ModuleDict()
        self.attention: Any = nn.ModuleDict()
        self.residuals: Any = nn.ModuleDict()
        self.heads: Any = nn.ModuleDict()
        self.tables = nn.ParameterDict(
            {str(number): nn.Parameter(table) for number, table in (tables or {}).items()}
        )
        self.dropout = nn.Dropout(settings["dropout"])

        def encoder(level: str, width: int) -> Any:
            return build_encoder(
                manifest.encoder(level), width, settings["hidden_size"], settings["activation"]
            )

        for language in manifest.languages.values():
            if not language.trained:
                continue
            if str(language.encoders) not in self.encoders:
                word = encoder("word", manifest.embeddings[language.embedding].width)
                self.encoders[str(language.encoders)] = Levels(word, encoder("sentence", word.output_size))
            encoders: Any = self.encoders[str(language.encoders)]
            widths = encoders.word.output_size, encoders.sentence.output_size
            if str(language.attention) not in self.attention:
                self.attention[str(language.attention)] = Levels(
                    *(build_pooling(settings, size) for size in widths)
                )
            if language.residuals is not None:
                self.residuals[str(language.residuals)] = Residuals(
                    residual_tokens[language.residuals], widths[0]
                )
            label_set = manifest.label_sets[language.label_set]
            if str(label_set.number) not in self.heads:
                self.heads[str(label_set.number)] = nn.Linear(widths[1], len(label_set.labels))

    @classmethod
    def from_arrays(cls, manifest: Manifest, arrays: Arrays) -> "MHAN":
        numbers = [
            language.residuals for language in manifest.languages.values() if language.residuals is not None
        ]
        # Building draws random weights, which should not move the caller's generator.
        with torch.random.fork_rng(devices=[]):
            network = cls(manifest, {number: len(arrays[f"residuals.{number}.tokens"]) for number in numbers})
        network.load_state_dict({name: torch.tensor(arrays[name]) for name in network.state_dict()})
        return network.eval().requires_grad_(False)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def forward(self, batch: Batch, gates: Tensor | None = None) -> Output:
        """`gates` (distinct,) scale each token's part in the result, so that it can be differentiated.

        The gradient then takes attention and the norms' divisors for constants. Otherwise the
        parts would sum to zero, since scaling every token alike changes nothing.
        """
        layers, held = self.manifest.layers(batch.lang, batch.label_set), gates is not None
        encoders, attention = self.encoders[str(layers.encoders)], self.attention[str(layers.attention)]
        states, picks = self._encode_words(encoders.word, batch, gates)
        sentences, word_weights = _pool(attention.word, states, picks, batch.sentence_lengths, held)
        states = encoders.sentence(self._regularise(sentences, held), batch.document_lengths)
        documents, sentence_weights = _pool(attention.sentence, states, None, batch.document_lengths, held)
        head = self.heads[str(self.manifest.label_sets[batch.label_set].number)]
        return Output(head(self._regularise(documents, held)).float(), word_weights, sentence_weights)

    def _encode_words(
        self, encoder: nn.Module, batch: Batch, gates: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        """States, and each token's position among them unless there is one state per token."""
        vectors = batch.vectors
        if vectors is None:
            vectors = self.tables[str(self.manifest.languages[batch.lang].embedding)].index_select(
                0, batch.ids
            )
        scale = self.manifest.settings["input_scale"]
        gate = None if gates is None else gates.unsqueeze(1)
        shift = None
        if batch.residual_rows is not None:
            shift = self.residuals[str(self.manifest.languages[batch.lang].residuals)](batch.residual_rows)

        if isinstance(encoder, DenseEncoder):
            summed = functional.linear(vectors, encoder.linear.weight * scale, encoder.linear.bias)
            states = encoder.activation(summed if shift is None else summed + shift)
        elif isinstance(encoder, IdentityEncoder):
            states = vectors * scale if shift is None else vectors * scale + shift
        else:
            vectors = vectors * (scale if gate is None else scale * gate)
            if isinstance(encoder, GRUEncoder):
                states = encoder(vectors, batch.sentence_lengths, batch.tokens)
            else:
                states = encoder(vectors.index_select(0, batch.tokens), batch.sentence_lengths)
            if shift is not None:
                states = states + (shift if gate is None else shift * gate).index_select(0, batch.tokens)
            return states, None
        return states if gate is None else states * gate, batch.tokens

    def _regularise(self, vectors: Tensor, held: bool) -> Tensor:
        if self.manifest.settings["layer_norm"] and held:
            variances = vectors.detach().var(1, correction=0, keepdim=True)
            vectors = (vectors - vectors.mean(1, keepdim=True)) / (variances + 1e-5).sqrt()
        elif self.manifest.settings["layer_norm"]:
            vectors = functional.layer_norm(vectors, vectors.shape[1:])
        return self.dropout(vectors)


def _pool(
    pooling: nn.Module, states: Tensor, picks: Tensor | None, lengths: Tensor, held: bool
) -> tuple[Tensor, Tensor]:
    pooled, weights = pooling(states, picks, lengths)
    if held and isinstance(pooling, Attention):
        pooled = weighted_sum(states, picks, weights.detach(), lengths)
    return pooled, weights
