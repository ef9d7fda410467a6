"""The multilingual hierarchical attention network. Equation numbers are those of Yang et al. (2016)."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from torch import Tensor, nn

from mhan.config.schema import ModelSettings
from mhan.network.attention import build_pooling
from mhan.network.encoders import build_encoder
from mhan.network.sharing import Sharing

Encoder = Callable[[Tensor, Tensor], Tensor]
Pooling = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


@dataclass
class Batch:
    """Documents of one language, end to end and never padded, and the label sets to classify them under.

    vectors (words, width); words in each sentence (sentences,); sentences in each document (documents,).
    """

    lang: str
    label_sets: tuple[str, ...]
    vectors: Tensor
    sentence_lengths: Tensor
    document_lengths: Tensor


class Layers(NamedTuple):
    """The layers that a batch passes through, in order."""

    embed: Callable[[Batch], Tensor]
    word_encoder: Encoder
    word_attention: Pooling
    sentence_encoder: Encoder
    sentence_attention: Pooling
    classifiers: Mapping[str, Callable[[Tensor], Tensor]]


class Output(NamedTuple):
    """The logits of each label set, with the document vectors and the attention weights behind them.

    logits (documents, labels), documents (documents, width), word_weights (words,), sentence_weights
    (sentences,).
    """

    logits: dict[str, Tensor]
    documents: Tensor
    word_weights: Tensor
    sentence_weights: Tensor


class MHAN(nn.Module):
    """`widths` gives the width of each language's word vectors, and `labels` the size of each label set.

    Adapters over words give vectors of the `adapter_width`, where languages' vectors differ in theirs.
    """

    def __init__(
        self,
        settings: ModelSettings,
        widths: Mapping[str, int],
        labels: Mapping[str, int],
        adapter_width: int | None = None,
    ) -> None:
        super().__init__()
        self.sharing = Sharing(settings.share)
        self.encoders, self.attention, self.heads = ModuleMap(), ModuleMap(), ModuleMap()
        for lang, width in widths.items():
            if (owner := self.sharing.encoder_owner(lang)) not in self.encoders:
                word = build_encoder(settings.encoder_over_words, width, settings, adapter_width)
                sentence = build_encoder(settings.encoder_over_sentences, word.output_size, settings)
                self.encoders[owner] = Levels(word, sentence)
            sizes = [level.output_size for level in self.encoders[owner].children()]
            if (owner := self.sharing.attention_owner(lang)) not in self.attention:
                self.attention[owner] = Levels(*(build_pooling(settings, size) for size in sizes))
        for name, count in labels.items():
            self.heads[name] = nn.Linear(sizes[-1], count)

    def forward(self, batch: Batch, layers: Layers | None = None) -> Output:
        """Classify a batch. If `layers` are given, they replace those of the batch's language."""
        layers = layers or self.layers(batch)
        x = layers.embed(batch)  # x_it = W_e w_it
        h = layers.word_encoder(x, batch.sentence_lengths)  # h_it: eqs. 1-4 over a sentence's words
        s, word_weights = layers.word_attention(h, batch.sentence_lengths)  # s_i, α_it: eqs. 5-7
        h = layers.sentence_encoder(s, batch.document_lengths)  # h_i: eqs. 1-4 over the sentences
        v, sentence_weights = layers.sentence_attention(h, batch.document_lengths)  # v, α_i: eqs. 8-10
        logits = {name: classify(v).float() for name, classify in layers.classifiers.items()}  # eq. 11
        return Output(logits, v, word_weights, sentence_weights)

    def layers(self, batch: Batch) -> Layers:
        """Pick the layers for the batch's language. `sharing` says which of them all languages share."""
        encoders = self.encoders[self.sharing.encoder_owner(batch.lang)]
        attention = self.attention[self.sharing.attention_owner(batch.lang)]
        return Layers(
            embed=lambda batch: batch.vectors,
            word_encoder=encoders.word,
            word_attention=attention.word,
            sentence_encoder=encoders.sentence,
            sentence_attention=attention.sentence,
            classifiers={name: self.heads[name] for name in batch.label_sets},
        )


class Levels(nn.Module):
    """A layer over words, and one of the same kind over sentences."""

    def __init__(self, word: nn.Module, sentence: nn.Module) -> None:
        super().__init__()
        self.word, self.sentence = word, sentence


class ModuleMap(nn.Module):
    """Modules under any name. `nn.ModuleDict` refuses a name with a dot, and `to`, the code of Tongan."""

    def __init__(self) -> None:
        super().__init__()
        self.by_name: dict[str, Any] = {}

    def __contains__(self, name: str) -> bool:
        return name in self.by_name

    def __getitem__(self, name: str) -> Any:
        return self.by_name[name]

    def __setitem__(self, name: str, module: nn.Module) -> None:
        self.add_module(str(len(self.by_name)), module)
        self.by_name[name] = module
