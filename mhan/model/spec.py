"""All that is settled about a model before it is trained: its languages, label sets and vectors."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple

from mhan.config.choices import source_of
from mhan.config.schema import Config
from mhan.data.document import Columns
from mhan.data.label_set import LabelSet
from mhan.data.relabelling import LabelRules
from mhan.embeddings.embedding import Embedding, Sourced
from mhan.io.column_names import column_key
from mhan.scorers.transformer.pretrained import Transformer


class Route(NamedTuple):
    """A language together with a label set. Each route has one classifier."""

    lang: str
    label_set: str


class Reading(NamedTuple):
    """The path by which a route's documents become vectors. They go through the embedding of this number in
    the model's list, and then the layers of the trained language `lang`, with or without its `residuals`."""

    embedding: int
    lang: str
    residuals: bool


class Exposure(StrEnum):
    """What a model has seen of a route's language. Predictions call this their `setting`."""

    SUPERVISED = "supervised"  # documents with these labels
    CROSS_LABEL_SET = "cross_label_set"  # documents with other labels
    ADAPTED = "adapted"  # unlabelled text
    ZERO_SHOT = "zero_shot"  # nothing


@dataclass(frozen=True)
class Seen:
    """What a model has seen of a language under one label set.

    `documents` counts the labelled ones. Corrections are among them, but only other documents make the
    network `trained`. `setting` is None until enough was seen to count as supervised or adapted.
    """

    documents: int = 0
    trained: bool = False
    setting: Exposure | None = None


@dataclass(frozen=True)
class Language:
    """What a model knows of one language. Its documents get labels from its `label_sets`, the main one first.

    `embedding` is an index into the model's embeddings, and `coverage` is the share of its words found there.
    `seen` is by label set, and `documents` counts the labelled ones under any set. `detected_as` is the code
    that the language detector gives its documents, if that differs from its own.
    """

    label_sets: list[str]
    embedding: int
    seen: Mapping[str, Seen] = field(default_factory=dict)
    documents: int = 0
    coverage: float | None = None
    detected_as: str | None = None
    rules: LabelRules = field(default_factory=LabelRules)

    @property
    def trained(self) -> bool:
        """Has the network learnt this language? Only then does it have layers and residuals for it."""
        return any(seen.trained for seen in self.seen.values())


@dataclass(frozen=True)
class ModelSpec:
    """A model without its weights. `default_label_sets` serve any language that is not among `languages`, and
    `columns` name the columns that its training documents were read from."""

    config: Config
    embeddings: list[Sourced] = field(default_factory=list)
    languages: dict[str, Language] = field(default_factory=dict)
    label_sets: dict[str, LabelSet] = field(default_factory=dict)
    default_label_sets: list[str] = field(default_factory=list)
    columns: tuple[Columns, ...] = ()
    versions: dict[str, str] = field(default_factory=dict)
    transformer: Transformer | None = None

    @property
    def trained_languages(self) -> list[str]:
        return [lang for lang, language in self.languages.items() if language.trained]

    @property
    def layer_owners(self) -> list[str]:
        """The languages that have layers in the network: the trained ones, and each label set's anchor."""
        anchors = (label_set.anchor for label_set in self.label_sets.values())
        return list(dict.fromkeys([*self.trained_languages, *anchors]))

    @property
    def detectable(self) -> dict[str, str]:
        """The language that each of the detector's codes stands for."""
        languages = self.languages.items()
        aliases = {language.detected_as: lang for lang, language in languages if language.detected_as}
        return aliases | {lang: lang for lang in self.languages}

    def label_sets_of(self, lang: str) -> list[str]:
        return list(self.languages[lang].label_sets if lang in self.languages else self.default_label_sets)

    def label_set_named(self, name: str) -> str:
        """Spell a label set's name as the model does, though a heading may differ in case or spaces."""
        alike = (known for known in self.label_sets if column_key(known) == column_key(name))
        return name if name in self.label_sets else next(alike, name)

    def label_set_of(self, labels: Iterable[Sequence[str]], names: Sequence[str]) -> str:
        """Guess which named set some documents' labels are from: the first that has most of them."""
        if len(names) == 1:
            return names[0]
        counts, sets = Counter(label for given in labels for label in given), self.label_sets
        return max(
            names,
            key=lambda name: sum(n for label, n in counts.items() if name in sets and label in sets[name]),
        )

    def seen(self, route: Route) -> Seen:
        language = self.languages.get(route.lang)
        return language.seen.get(route.label_set, Seen()) if language else Seen()

    def documents_of(self, label_set: str) -> int:
        """Count the label set's training documents in all languages."""
        return sum(self.seen(Route(lang, label_set)).documents for lang in self.languages)

    def labels_a_document(self, label_set: str) -> float:
        """Give the mean number of this set's labels on a training document."""
        labels = self.label_sets[label_set]
        return sum(labels.counts[column] for column in labels.columns.values()) / max(
            self.documents_of(label_set), 1
        )

    def with_seen(self, route: Route, seen: Seen) -> "ModelSpec":
        language = self.languages[route.lang]
        language = replace(language, seen={**language.seen, route.label_set: seen})
        return replace(self, languages=self.languages | {route.lang: language})

    def exposure(self, route: Route) -> Exposure:
        is_trained = route.lang in self.languages and self.languages[route.lang].trained
        return self.seen(route).setting or (Exposure.CROSS_LABEL_SET if is_trained else Exposure.ZERO_SHOT)

    def reading(self, route: Route, *, residuals: bool = True) -> Reading:
        """Choose a route's layers: its own if it was trained, and else the label set's anchor's."""
        trained, embedding = self.seen(route).trained, self._embedding_number(route.lang)
        assert embedding is not None
        lang = route.lang if trained else self.label_sets[route.label_set].anchor
        return Reading(embedding, lang, trained and residuals)

    def vectors(self, lang: str) -> Sourced | None:
        """Give a language's embedding. An unknown language gets the multilingual one, if any."""
        number = self._embedding_number(lang)
        return None if number is None else self.embeddings[number]

    def embedding(self, lang: str) -> Embedding:
        """Give a language's embedding, which must exist."""
        sourced = self.vectors(lang)
        assert sourced is not None
        return sourced.embedding

    def has_frozen_vectors(self, lang: str) -> bool:
        sourced = self.vectors(lang)
        return sourced is not None and not source_of(sourced.source).trainable

    def aligned(self, lang: str, other: str) -> bool:
        """Do words of the same meaning have like vectors in these two languages?"""
        first, second = self.vectors(lang), self.vectors(other)
        alike = first and second and first.space == second.space and self.has_frozen_vectors(lang)
        return lang == other or bool(alike)

    def _embedding_number(self, lang: str) -> int | None:
        if lang in self.languages:
            return self.languages[lang].embedding
        return next((n for n, each in enumerate(self.embeddings) if source_of(each.source).universal), None)


def common_label_sets(of_languages: Sequence[Sequence[str]]) -> list[str]:
    """List the label sets that all of these languages have. Such a set can serve unknown languages too."""
    return [name for name in next(iter(of_languages), ()) if all(name in names for names in of_languages)]
