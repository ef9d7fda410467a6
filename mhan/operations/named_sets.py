"""A label set from a vocabulary alone, whose head is the vectors of its labels' names."""

import logging
from dataclasses import replace
from pathlib import Path

from mhan.config.schema import Config, LanguageSettings, TransformerSettings
from mhan.data.label_set import LabelSet
from mhan.errors import MhanError
from mhan.model import Classifier, LogitProfile, ModelSpec
from mhan.operations.adapt import has_mixture
from mhan.scorers.base import Scorer
from mhan.scorers.heads import HeadScorer

# A model has at least one language, whose layers all others use.
_USUAL_LANGUAGE = "en"

logger = logging.getLogger(__name__)


def completed(config: Config, base: ModelSpec | None) -> Config:
    """A config that has a vocabulary and no `train`, with all that this implies. Any other stays as it is."""
    parts = (config, *config.languages.values())
    has_vocabulary = any(
        part.vocabulary or any(keys.vocabulary for keys in part.label_sets.values()) for part in parts
    )
    if not has_vocabulary or any(part.train for part in parts):
        return config
    changes: dict[str, object] = {}
    if config.vocabulary and not (config.label_set or config.label_sets):
        names = (
            list(base.label_sets) if base else [Path(config.vocabulary).name.partition(".")[0] or "labels"]
        )
        if names[1:]:
            raise MhanError(
                f"vocabulary: say which label set it is for, as `label_set`: {', '.join(names)} or a new one"
            )
        changes["label_set"] = names[0]
    if not config.languages:
        old = base and base.label_sets.get(str(changes.get("label_set", config.label_set)))
        lang = old.anchor if old else base.layer_owners[0] if base else _USUAL_LANGUAGE
        changes["languages"] = {lang: LanguageSettings()}
    if base is None and config.model.transformer is None and "preset" not in config.model_fields_set:
        logger.info("A transformer will go by the labels' names; `preset: default` is faster and needs none")
        changes["model"] = config.model.model_copy(update={"transformer": TransformerSettings()})
        changes["preset"] = "accurate"
    return config.model_copy(update=changes)


def named_classifier(label_set: LabelSet, heads: tuple[Scorer, ...]) -> Classifier:
    """Make the classifier of all languages. A transformer reads names better, so it decides if there is one.

    A class's documents are expected to score each label as its own name does.
    """
    by_source = {
        source: head
        for scorer in heads
        if isinstance(scorer, HeadScorer)
        for source, head in scorer.heads.items()
    }
    source = "probe" if "probe" in by_source else "network"
    weight, means = by_source[source].weight, None
    if has_mixture(len(label_set), label_set.multi_label):
        means = weight @ weight.T
        means = (means - means.mean(axis=1, keepdims=True)) / max(means.diagonal().mean(), 1)
    unfitted = Classifier.unfitted(label_set, heads, (), trained=True)
    weights = dict.fromkeys(unfitted.combiner.weights, 0.0) | {source: 1.0}
    return replace(
        unfitted, combiner=unfitted.combiner.with_weights(weights), profile=LogitProfile(means=means)
    )
