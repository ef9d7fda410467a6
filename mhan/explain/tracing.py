"""One document run through the network, with each token traced to a whole word of the text.

A run is what the model takes for a word; in a script without spaces it holds several whole words.
"""

from functools import partial
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from mhan.augmented.batch import BatchMaker, TokenBatch
from mhan.augmented.network import CONTEXT_FREE, AugmentedMHAN, encode_distinct
from mhan.config.schema import ModelSettings
from mhan.data.document import Document
from mhan.embeddings.tokenised import read_tokens
from mhan.kernels.ragged import Floats, Ints, bounds, owners
from mhan.model import Route
from mhan.model.weights import LAYER_NORM_EPSILON
from mhan.network.han import MHAN, Layers, Pooling
from mhan.network.segments import weighted_sum
from mhan.runtime.results import Sentence, Word
from mhan.text.highlights import whole_words
from mhan.text.word_cache import WordCache
from mhan.text.words import is_unspaced, word_spans


class Trace:
    """One document's pass through the network. `spans` (whole words, 2) are offsets in the text, and `places`
    (runs,) are the middles of the runs."""

    def __init__(self, network: AugmentedMHAN, route: Route, document: Document) -> None:
        text, embedding = document.full_text, network.spec.embedding(route.lang)
        self.segmented = WordCache(route.lang).segment([document])
        self._runs = np.array(list(word_spans(text)))
        self.places = self._runs.sum(axis=1) // 2
        self.spans = np.array(whole_words(text, route.lang))

        tokenised, counts, kept, vectors = read_tokens(self.segmented, embedding, network.settings)
        # Any character of a token will do to find its word.
        places = np.repeat(self.places, counts)
        for run, first in enumerate(bounds(counts)[:-1]):
            start, end = self._runs[run]
            if is_unspaced(word := text[start:end]):
                middles = [
                    start + min((low + high) // 2, len(word) - 1) for low, high in embedding.spans(word)
                ]
                places[first : first + counts[run]] = middles
        self._token_places, self._token_runs = places[kept], owners(counts)[kept]
        self._sentence_lengths, self._ids, self._table = (
            tokenised.sentence_lengths,
            tokenised.ids,
            embedding.table,
        )

        reading = network.spec.reading(route)
        batch = BatchMaker(reading.lang, (), vectors, network.residual_tokens(reading))(
            tokenised, merge=False
        )
        with torch.enable_grad():
            self._gates = torch.ones(len(tokenised.ids), 1, requires_grad=True)
            self._output = network(batch, _gated_layers(network, batch, self._gates))

    @property
    def vector(self) -> Floats:
        """The document's vector, (1, width)."""
        return self._output.documents.numpy(force=True)

    def mean_parts(self) -> tuple[Ints, Floats]:
        """The tokens' places in the text (tokens,), and their parts (tokens, width) of the mean embedding."""
        in_table = self._ids < len(self._table)
        parts = self._table[self._ids[in_table]]
        return self._token_places[in_table], parts / (np.linalg.norm(parts.sum(axis=0)) or 1)

    def sentences(self) -> list[Sentence]:
        weights, token_words = self._output.word_weights.numpy(force=True), self._word_at(self._token_places)
        edges, sentences = pairwise(bounds(self._sentence_lengths)), []
        for (first, end), weight in zip(edges, self._output.sentence_weights.tolist(), strict=True):
            start, stop = self._runs[self._token_runs[[first, end - 1]], [0, 1]].tolist()
            sentence_words = token_words[first:end]
            sums = np.bincount(sentence_words - sentence_words.min(), weights[first:end]).round(6).tolist()
            spans = self.spans[sentence_words.min() : sentence_words.max() + 1].tolist()
            words = [Word._make([*span, total]) for span, total in zip(spans, sums, strict=True)]
            sentences.append(
                Sentence(min(start, words[0].start), max(stop, words[-1].end), round(weight, 6), words)
            )
        return sentences

    def evidence(self, directions: Floats) -> tuple[Ints, Floats]:
        """Each token's place in the text (tokens,), and its share (tokens, k) of `vector @ directions`."""
        gradients = [
            torch.autograd.grad(self._output.documents, self._gates, direction[None], retain_graph=True)[0]
            for direction in torch.tensor(directions.T)
        ]
        return self._token_places, torch.cat(gradients, 1).numpy()

    def by_whole_word(self, places: Ints, values: Floats) -> Floats:
        """Sum values (items, k), which stand at `places` (items,) in the text, for each whole word."""
        sums = np.zeros((len(self.spans), values.shape[1]), np.float32)
        np.add.at(sums, self._word_at(places), values)
        return sums

    def _word_at(self, places: Ints) -> Ints:
        """The whole word that each character belongs to; punctuation goes with a word of its own run."""
        words = np.maximum(np.searchsorted(self.spans[:, 0], places, "right") - 1, 0)
        run_starts = self._runs[np.searchsorted(self._runs[:, 0], places, "right") - 1, 0]
        return np.minimum(words + (self.spans[words, 1] <= run_starts), len(self.spans) - 1)


def _gated_layers(network: AugmentedMHAN, batch: TokenBatch, gates: Tensor) -> Layers:
    """`gates` (tokens, 1) scale each token's part in the result."""
    papers, residuals = MHAN.layers(network, batch), network.residuals_of(batch)
    words, sentences = network.poolings(batch)
    encode = partial(encode_distinct, papers.word_encoder, batch.tokens)

    def gated(x: Tensor, lengths: Tensor) -> Tensor:
        if isinstance(papers.word_encoder, CONTEXT_FREE):
            return gates * encode(residuals, x, lengths)
        return encode(None if residuals is None else gates * residuals, gates * x, lengths)

    return papers._replace(
        embed=network.embed,
        word_encoder=gated,
        word_attention=held(words, network.settings),
        sentence_attention=held(sentences, network.settings),
    )


def held(pooling: Pooling, settings: ModelSettings) -> Pooling:
    """The pooling with a gradient that takes attention weights and the norm's divisors for constants.
    Otherwise the tokens' shares would sum to zero, since scaling every token alike changes nothing."""

    def pool(h: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        vectors, weights = pooling(h, lengths)
        if settings.pooling == "attention":
            vectors = weighted_sum(h, weights.detach(), lengths)
        if settings.layer_norm:
            variances = vectors.detach().var(1, correction=0, keepdim=True)
            vectors = (vectors - vectors.mean(1, keepdim=True)) / (variances + LAYER_NORM_EPSILON).sqrt()
        return vectors, weights

    return pool
