"""What a model is made of. docs/architecture.md explains each part."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import TYPE_CHECKING, Any, NamedTuple, Union

import numpy as np

from mhan.config.choices import source_of
from mhan.config.schema import Config
from mhan.data.document import Columns
from mhan.data.label_set import LabelSet
from mhan.data.relabelling import LabelRules
from mhan.decision.abstention import Guarantee
from mhan.decision.calibration import Calibration
from mhan.decision.lending import Gates, Loan
from mhan.decision.memory import Memory
from mhan.embeddings.embedding import Embedding, Sourced
from mhan.kernels.ragged import Floats
from mhan.network.sharing import ALL_LANGUAGES
from mhan.scorers.linear.short_texts import ShortTexts
from mhan.scorers.linear.term import LexicalTerm
from mhan.scorers.transformer.pretrained import Transformer
from mhan.weights import NetworkWeights

if TYPE_CHECKING:
    from mhan.scorers.tree.tree_term import TreeTerm

# A tree needs Numba and SciPy, which a model without one should not wait for.
Term = Union[LexicalTerm, "TreeTerm"]


class Route(NamedTuple):
    """A language under a label set."""

    lang: str
    label_set: str


class Reading(NamedTuple):
    """How a route's documents become vectors: through this `embedding` of the model's list, then the layers
    of the trained language `lang`, with or without its `residuals`."""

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
class Language:
    """A language of the config. One without training `documents` has no layers of its own.

    `label_sets` are its own, each with the number of its training documents that have such labels.
    `embedding` is a place in the model's list, and `coverage` the share of its words found there.
    `detected_as` is the code that the language detector gives its documents, where that is another.
    """

    label_sets: dict[str, int]
    embedding: int
    documents: int = 0
    adapted: bool = False
    coverage: float | None = None
    detected_as: str | None = None
    rules: LabelRules = field(default_factory=LabelRules)


@dataclass(frozen=True)
class ModelSpec:
    """All that is settled before training starts. `columns` are those that the documents were read from."""

    config: Config
    embeddings: list[Sourced] = field(default_factory=list)
    languages: dict[str, Language] = field(default_factory=dict)
    label_sets: dict[str, LabelSet] = field(default_factory=dict)
    columns: tuple[Columns, ...] = ()
    versions: dict[str, str] = field(default_factory=dict)
    transformer: Transformer | None = None

    @property
    def trained_languages(self) -> list[str]:
        return [lang for lang, language in self.languages.items() if language.documents]

    @property
    def layer_owners(self) -> list[str]:
        """The trained languages, and the anchors of label sets that were made from their names alone."""
        return list(
            dict.fromkeys([*self.trained_languages, *(own.anchor for own in self.label_sets.values())])
        )

    @property
    def detectable(self) -> dict[str, str]:
        """The language that each of the detector's codes stands for."""
        aliases = {own.detected_as: lang for lang, own in self.languages.items() if own.detected_as}
        return aliases | {lang: lang for lang in self.languages}

    def label_sets_of(self, lang: str) -> list[str]:
        """A language that the config did not name has those that all the others have, if they agree."""
        if lang in self.languages:
            return list(self.languages[lang].label_sets)
        usual = [list(self.languages[own].label_sets) for own in self.trained_languages or self.languages]
        first, *others = usual or [list(self.label_sets)]
        return first if all(set(own) == set(first) for own in others) else []

    def label_set_of(self, labels: Iterable[Sequence[str]], names: Sequence[str]) -> str:
        """Which of these label sets some documents' labels are from: the first that has the most of them."""
        if len(names) == 1:
            return names[0]
        counts, sets = Counter(label for own in labels for label in own), self.label_sets
        return max(
            names,
            key=lambda name: sum(n for label, n in counts.items() if name in sets and label in sets[name]),
        )

    def exposure(self, route: Route) -> Exposure:
        language = self.languages.get(route.lang)
        if language and language.documents:
            taught = language.label_sets.get(route.label_set)
            return Exposure.SUPERVISED if taught else Exposure.CROSS_LABEL_SET
        adapted = language and language.adapted and route.label_set in language.label_sets
        return Exposure.ADAPTED if adapted else Exposure.ZERO_SHOT

    def reading(self, route: Route, *, residuals: bool = True) -> Reading:
        """A language uses its own layers under labels that it has learnt, and otherwise their anchor's."""
        supervised, embedding = (
            self.exposure(route) is Exposure.SUPERVISED,
            self._embedding_number(route.lang),
        )
        assert embedding is not None
        lang = route.lang if supervised else self.label_sets[route.label_set].anchor
        return Reading(embedding, lang, supervised and residuals)

    def vectors(self, lang: str) -> Sourced | None:
        """A language's own embedding, or for one that the config did not name, a table of all languages."""
        number = self._embedding_number(lang)
        return None if number is None else self.embeddings[number]

    def embedding(self, lang: str) -> Embedding:
        """For a language that has `vectors`."""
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


class LogitProfile(NamedTuple):
    """What the logits look like in the training languages, to compare a new language's with.

    `background` (labels,) is a label's logit where it does not apply. `means` (labels, labels) has the mean
    centred logits of each class, for a small single-label set.
    """

    background: Floats | None = None
    means: Floats | None = None

    @property
    def labels(self) -> int:
        return max((len(own) for own in self if own is not None), default=0)

    def widened(self, labels: int) -> "LogitProfile":
        """For a label set that has grown by labels which the networks have not learnt."""
        return LogitProfile(
            *(None if own is None else np.pad(own, (0, labels - len(own)), "mean") for own in self)
        )


@dataclass(frozen=True)
class Classifier:
    """The ensemble of one route: the network's head for the label set, a `lexical` term if there is one,
    and the `calibration` that weighs these members. That of all other languages has a `profile`.
    `short` is for texts far shorter than its documents. `mhan calibrate` adds a `guarantee`."""

    calibration: Calibration
    lexical: Term | None = None
    profile: LogitProfile = field(default_factory=LogitProfile)
    guarantee: Guarantee | None = None
    short: ShortTexts | None = None


@dataclass(frozen=True)
class TrainedModel:
    """`classifiers` has one for each supervised, adapted or calibrated route, and for each label set one
    under `ALL_LANGUAGES` that serves the rest. `metrics` holds the scores on dev and test and the training
    curves. `loans` carry new labels to all languages. `stored_format` is that of the files that it was
    read from."""

    spec: ModelSpec
    network: NetworkWeights
    classifiers: dict[Route, Classifier]
    metrics: dict[str, Any] = field(default_factory=dict)
    stored_format: int | None = None
    memory: Memory = field(default_factory=Memory)
    loans: Sequence[Loan] = ()

    def gates(self, route: Route) -> Gates | None:
        """For the labels that are lent to a route, if any are."""
        spec, spreads = self.spec, self.memory.spreads
        loans = [
            own
            for own in self.loans
            if own.label_set == route.label_set
            and route.lang not in own.exempt
            and spec.aligned(route.lang, own.lang)
        ]
        if not loans:
            return None
        borrowed = route.lang not in spreads
        return Gates.of(loans, spreads[loans[0].lang if borrowed else route.lang][0], borrowed=borrowed)

    @property
    def terms(self) -> list[Term]:
        """Every lexical term, once: routes may share one."""
        pairs = ((own.lexical, own.short and own.short.term) for own in self.classifiers.values())
        return list(dict.fromkeys(term for pair in pairs for term in pair if term))

    def classifier(self, route: Route) -> Classifier:
        return self.classifiers.get(route) or self.classifiers[Route(ALL_LANGUAGES, route.label_set)]
