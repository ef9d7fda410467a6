"""The labels that a language model chooses from, and what a model already says about them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from scipy.sparse import csr_array, vstack

from mhan.data.batching import batches
from mhan.data.document import Document
from mhan.data.findings import some
from mhan.data.label_set import LabelSet
from mhan.data.relabelling import relabel
from mhan.data.targets import Targets
from mhan.data.vocabulary import Vocabulary
from mhan.embeddings.embedding import Embedding
from mhan.embeddings.multilingual import load_multilingual
from mhan.errors import MhanError
from mhan.runtime.predictor import Predictor
from mhan.runtime.routes import Refusal
from mhan.system.progress import tracked

CANDIDATES = 40

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Task:
    """If there is a `predictor`, `set_name` is its label set."""

    label_set: LabelSet
    predictor: Predictor | None = None
    set_name: str = ""

    @classmethod
    def of(
        cls,
        vocabulary: Vocabulary | None,
        predictor: Predictor | None,
        pool: Sequence[Document],
        *,
        set_name: str | None = None,
        one_label: bool = False,
    ) -> "Task":
        """The labels are the vocabulary's as the model has edited them, or without one the model's."""
        labels, anchor, multi_label = list(vocabulary.concepts) if vocabulary else [], "en", not one_label
        if predictor:
            set_name = _only_label_set(predictor, pool, set_name)
            known = predictor.model.spec.label_sets[set_name]
            anchor, multi_label = known.anchor, multi_label and known.multi_label
            labels = list(relabel(labels, known.former, ()))
            offered = set(labels)
            if vocabulary is None:
                labels, vocabulary = list(known.columns), known.vocabulary
            elif lacking := [label for label in known.columns if vocabulary.resolve(label) not in offered]:
                logger.warning(
                    "the vocabulary lacks these labels of the model, so they are not offered: %s",
                    some(lacking),
                )
        return cls(
            LabelSet(labels, [0] * len(labels), multi_label, anchor, vocabulary=vocabulary),
            predictor,
            set_name or "",
        )

    def embedding(self) -> Embedding:
        """The vectors in which names are compared with documents."""
        return (
            self.predictor.model.spec.embedding(self.label_set.anchor)
            if self.predictor
            else load_multilingual()
        )

    def prior(self, documents: Sequence[Document]) -> csr_array:
        """The model's probabilities of each document's best labels, (documents, labels)."""
        labels = self.label_set
        if self.predictor is None:
            return Targets.of([()] * len(documents), labels).values
        parts = []
        for batch in batches(tracked(documents, "Scoring")):
            chances = [
                {labels.resolve(label) or "": chance for label, chance in prediction.scores.items()}
                for prediction in self.predictor.predict(batch, self.set_name, CANDIDATES)
            ]
            parts.append(Targets.of([()] * len(batch), labels).softened(chances, labels.columns).values)
        return vstack(parts, format="csr")


def _only_label_set(predictor: Predictor, pool: Sequence[Document], asked: str | None) -> str:
    predictor.router.check_label_set(asked)
    names = [asked] if asked else list(predictor.model.spec.label_sets)
    if names[1:]:
        routings = (
            routes for routes in predictor.router.route_all(pool, None) if not isinstance(routes, Refusal)
        )
        names = sorted({route.label_set for routes in routings for route in routes}) or names
    if names[1:]:
        raise MhanError(
            f"these documents could get labels from the sets {some(names)}; choose with --label-set"
        )
    return names[0]
