"""Give each language the embedding that its config names, aligned as it says."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from pkgutil import resolve_name

import numpy as np

from mhan.config.choices import SOURCES, source_of
from mhan.config.schema import Alignment, EmbeddingSettings
from mhan.data.document import Document
from mhan.embeddings.alignment import align
from mhan.embeddings.dictionary import read_dictionary
from mhan.embeddings.embedding import Embedding, Sourced
from mhan.embeddings.fasttext_training import train_vectors
from mhan.embeddings.multilingual import load_minilm, load_multilingual
from mhan.embeddings.subwords import learn_subwords
from mhan.embeddings.vector_files import read_vectors
from mhan.embeddings.word_counts import WordCounts
from mhan.embeddings.words import WordEmbedding, spellings
from mhan.errors import MhanError, did_you_mean
from mhan.text.languages import normalise_language
from mhan.text.words import split_words

_CORPUS_WORDS = 300_000
# The defaults of `embeddings.size` and `embeddings.width`.
_FILE_WORDS, _LEARNED_PIECES = 200_000, 16_000
_FASTTEXT_WIDTH, _LEARNED_WIDTH = 100, 128
_COVERAGE_CHARACTERS = 2000
# Words spelt alike have about this cosine or more in aligned spaces, and about 0 in unaligned ones.
_ALIGNED_COSINE = 0.2
_FEWEST_ALIKE, _MOST_ALIKE, _WORDS_SEARCHED = 10, 2000, 50_000

Texts = Sequence[Sequence[Document]]


def _texts(texts: Texts) -> Iterator[str]:
    return (document.full_text for documents in texts for document in documents)


def _corpus_words(texts: Texts) -> list[str]:
    """The spellings that a vocabulary needs for these texts, except those that only one document has."""
    counted = WordCounts.of(_texts(texts), lambda run: sorted(spellings([run])))
    return [word for word, _ in counted.shared().most_common(_CORPUS_WORDS)]


def from_file(settings: EmbeddingSettings, texts: Texts, seed: int) -> Embedding:
    if not Path(settings.source).suffix and not Path(settings.source).exists():
        raise MhanError(
            f"embeddings: {settings.source} is no file; {did_you_mean(Path(settings.source).name, SOURCES)}"
        )
    words = _corpus_words(texts)
    return read_vectors(settings.source, max_words=settings.size or _FILE_WORDS, keep=words).with_words(words)


def fasttext(settings: EmbeddingSettings, texts: Texts, seed: int) -> Embedding:
    return train_vectors(_texts(texts), width=settings.width or _FASTTEXT_WIDTH, seed=seed).with_words(
        _corpus_words(texts)
    )


def learned(settings: EmbeddingSettings, texts: Texts, seed: int) -> Embedding:
    return learn_subwords(
        _texts(texts),
        size=settings.size or _LEARNED_PIECES,
        width=settings.width or _LEARNED_WIDTH,
        seed=seed,
    )


def multilingual(settings: EmbeddingSettings, texts: Texts, seed: int) -> Embedding:
    return load_multilingual()


def minilm(settings: EmbeddingSettings, texts: Texts, seed: int) -> Embedding:
    return load_minilm()


@dataclass
class EmbeddingBuilder:
    """Builds each embedding once. `wanted` and `texts` hold each language's settings and documents.

    `numbers` has each language's place in `built`. Both may start with the embeddings of a trained model.
    """

    wanted: Mapping[str, EmbeddingSettings]
    texts: Mapping[str, Texts]
    seed: int
    built: list[Sourced] = field(default_factory=list)
    numbers: dict[str, int] = field(default_factory=dict)

    def number(self, lang: str, waiting: tuple[str, ...] = ()) -> int:
        """The place in `built` of a language's embedding. `waiting` are the languages being aligned to it."""
        if lang in self.numbers:
            return self.numbers[lang]
        settings = self.wanted[lang]
        source = source_of(settings.source)
        alike = [code for code in self.wanted if self.wanted[code] == settings and code not in self.numbers]
        alike = [lang] if source.per_language or settings.align else alike
        number = self._find(settings.source) if source.universal and not settings.align else None
        if number is None:
            sourced = self._build(lang, settings, alike, (*waiting, lang))
            number = len(self.built)
            self.built.append(sourced)
        self.numbers |= dict.fromkeys(alike, number)
        return number

    def _find(self, source: str) -> int | None:
        return next((number for number, each in enumerate(self.built) if each.source == source), None)

    def _build(
        self, lang: str, settings: EmbeddingSettings, alike: list[str], waiting: tuple[str, ...]
    ) -> Sourced:
        texts = [documents for code in alike for documents in self.texts[code]]
        source = source_of(settings.source)
        if source.needs_text and not any(texts):
            raise MhanError(
                f"languages.{lang}: `{settings.source}` embeddings need documents, and it has none; "
                "give it `train` or `unlabelled` files, or other `embeddings`"
            )
        if settings.align and (source.universal or source.trainable):
            raise MhanError(f"languages.{lang}.embeddings: `align` needs `source: fasttext` or a vector file")
        embedding = resolve_name(source.build)(settings, texts, self.seed)
        name = Path(settings.source).name
        sourced = Sourced(embedding, name, name if source.universal else f"{name}:{lang}")
        if (
            isinstance(embedding, WordEmbedding)
            and settings.align
            and normalise_language(settings.align.to) != lang
        ):
            target = self._target(lang, settings.align, waiting)
            pairs = read_dictionary(settings.align.dictionary) if settings.align.dictionary else None
            try:
                return Sourced(align(embedding, target.embedding, pairs), name, target.space)
            except MhanError as error:
                raise MhanError(f"languages.{lang}.embeddings.align: {error}") from None
        return sourced if name in SOURCES else replace(sourced, space=self._space_as_given(sourced))

    def _target(self, lang: str, alignment: Alignment, waiting: tuple[str, ...]) -> Sourced:
        if source_of(alignment.to).universal:
            if (number := self._find(alignment.to)) is not None:
                return self.built[number]
            return self._build(lang, EmbeddingSettings(source=alignment.to), [], waiting)
        other, known = normalise_language(alignment.to) or "", [*self.wanted, *self.numbers]
        place = f"languages.{lang}.embeddings.align.to"
        if other not in known:
            raise MhanError(
                f'{place}: "{other}" is not in the model; {did_you_mean(other, [*known, "multilingual"])}'
            )
        if other in waiting:
            raise MhanError(f"{place}: {' and '.join(waiting)} are aligned to each other; leave one as it is")
        target = self.built[self.number(other, waiting)]
        if source_of(target.source).trainable and other in self.wanted:
            raise MhanError(
                f'{place}: the `learned` vectors of "{other}" are random until trained; use `fasttext`'
            )
        return target

    def _space_as_given(self, given: Sourced) -> str:
        """The space of a file's vectors: that of a table whose vectors for the same words are close."""
        words, width = given.embedding.vocabulary()[:_WORDS_SEARCHED], given.embedding.table.width
        for other in self.built:
            if other.embedding.table.width != width or source_of(other.source).trainable:
                continue
            theirs = set(other.embedding.vocabulary())
            alike = list(islice((word for word in words if word in theirs), _MOST_ALIKE))
            if len(alike) < _FEWEST_ALIKE:
                if other.source not in SOURCES:
                    return other.space
                continue
            first, second = (each.embedding.word_vectors(alike) for each in (given, other))
            if np.einsum("ij,ij->i", first, second).mean() >= _ALIGNED_COSINE:
                return other.space
        return given.space


def coverage(embedding: Embedding, documents: Iterable[Document]) -> float | None:
    """The share of these documents' words that the embedding knows."""
    words = [
        word for document in documents for word in split_words(document.full_text[:_COVERAGE_CHARACTERS])
    ]
    return round(embedding.known(embedding.encode(words)), 4) if words else None
