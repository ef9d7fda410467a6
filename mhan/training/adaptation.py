"""Adapt to a language from its text alone. No label is read, and no other language is affected.

An untrained language shifts all its documents' logits by one bias, which is estimated and removed. For a
small single-label set, the labels that this gives are improved, and then train the language's lexical term.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mhan.data.document import Document
from mhan.data.spool import Documents
from mhan.data.targets import Targets
from mhan.decision.calibration import Calibration, Member, Scores
from mhan.decision.fitting import USUAL_WEIGHTS, DevScores
from mhan.errors import MhanError
from mhan.kernels.ragged import Floats
from mhan.model import Classifier, LogitProfile, Route, TrainedModel
from mhan.network.sharing import ALL_LANGUAGES
from mhan.runtime.backend import Backend
from mhan.runtime.routes import Refusal, Router
from mhan.scorers.linear.fitting import Labelled, Recipe, fit_term
from mhan.training.pseudo_labels import FEWEST_DOCUMENTS, guess_labels, trust_of_size

_MOST_DOCUMENTS = 3000
# With more labels than this, or several to a document, only the bias is corrected.
_MIXTURE_LABELS = 64
# Even a label that most documents have is absent from those with the lowest fifth of its logits.
_BACKGROUND_QUANTILE = 0.2
# A class's mean logits are drawn towards a typical class's, as if by this many more documents.
_TYPICAL_DOCUMENTS = 2
# A transformer's bias in a new language is small, and that of static vectors is not.
_FAITH_IN_A_TRANSFORMER = 2

logger = logging.getLogger(__name__)


def has_mixture(labels: int, multi_label: bool) -> bool:
    return not multi_label and labels <= _MIXTURE_LABELS


def profile(dev: DevScores, calibration: Calibration) -> LogitProfile:
    """From scores for all labels, without a lexical term."""
    logits, labels = _mixed(dev.scores, calibration), len(dev.support)
    background = np.quantile(logits, _BACKGROUND_QUANTILE, axis=0).astype(np.float32) if len(logits) else None
    if not has_mixture(labels, dev.multi_label):
        return LogitProfile(background)
    centred = logits - logits.mean(axis=1, keepdims=True)
    typical = (np.eye(labels) - 1 / labels) * max((centred * dev.truth).sum() / max(dev.truth.sum(), 1), 1)
    means = (dev.truth.T @ centred + _TYPICAL_DOCUMENTS * typical) / (
        dev.support[:, None] + _TYPICAL_DOCUMENTS
    )
    return LogitProfile(background, means.astype(np.float32))


def adapt(model: TrainedModel, lang: str, unlabelled: Documents) -> TrainedModel:
    spec, language = model.spec, model.spec.languages[lang]
    if language.documents:
        logger.warning('"%s" has training documents, so its unlabelled ones are not used', lang)
        return model
    if isinstance(routes := Router(spec).routes(unlabelled[0], None), Refusal):
        raise MhanError(f"languages.{lang}.unlabelled: {routes.error}")
    adapted = adapted_classifiers(model, routes, unlabelled)
    spec = replace(spec, languages=spec.languages | {lang: replace(language, adapted=True)})
    return replace(model, spec=spec, classifiers=model.classifiers | adapted)


def adapted_classifiers(
    model: TrainedModel, routes: Sequence[Route], unlabelled: Documents
) -> dict[Route, Classifier]:
    order = np.random.default_rng(model.spec.config.training.seed).permutation(len(unlabelled))
    documents = [unlabelled[index] for index in sorted(order[:_MOST_DOCUMENTS].tolist())] if routes else []
    if documents:
        logger.info("Adapting to %s on %s documents", unlabelled.lang, f"{len(documents):,}")
    return {route: _adapted(model, route, documents) for route in routes}


def _mixed(scores: Scores, calibration: Calibration) -> Floats:
    """The weighted mean of the members' logits, (documents, labels)."""
    weights = [calibration.weights[member] for member in scores.members]
    return np.average(list(scores.members.values()), axis=0, weights=weights).astype(np.float32)


def _adapted(model: TrainedModel, route: Route, documents: list[Document]) -> Classifier:
    spec, (lang, name) = model.spec, route
    if spec.label_sets[name].tree:
        logger.warning(
            '"%s" has a label tree, which cannot adapt, so its scores for "%s" stay as they were', name, lang
        )
        return model.classifiers[Route(ALL_LANGUAGES, name)]
    scores, readable, *_ = Backend(spec, model.network).logits(lang, documents, {name: None})
    if not readable.any():
        raise MhanError(f"languages.{lang}.unlabelled: its embeddings know none of the words; check them")
    documents = [each for each, known in zip(documents, readable, strict=True) if known]

    label_set, source = spec.label_sets[name], model.classifiers[Route(ALL_LANGUAGES, name)]
    old, (background, means) = source.calibration, source.profile
    logits, sharpness = _mixed(scores[name], old)[readable], sum(old.weights.values())
    if means is not None and len(label_set) > 1 and len(documents) > 2:
        faith = _FAITH_IN_A_TRANSFORMER if spec.transformer else 0
        trust, bias, guesses = guess_labels(documents, logits, sharpness, means, faith)
    else:
        own = np.quantile(logits, _BACKGROUND_QUANTILE, axis=0)
        trust, bias, guesses = (
            trust_of_size(len(documents)),
            own - (own if background is None else background),
            None,
        )
    if not trust:
        logger.warning(
            'the unlabelled text of "%s" gives too little to go on, so its scores stay as they were', lang
        )
    weights, term = old.weights, None
    if trust and guesses is not None and spec.config.model.lexical and len(documents) >= FEWEST_DOCUMENTS:
        targets = Targets.of([[label_set.labels[best]] for best in guesses.argmax(axis=1)], label_set.columns)
        term = fit_term(Labelled(documents, targets), label_set.named_documents(lang), Recipe())
        beside = trust * sum(map(USUAL_WEIGHTS.__getitem__, weights)) + (1 - trust) * sharpness
        weights = {member: own * beside / sharpness for member, own in weights.items()}
        weights, sharpness = {**weights, Member.LEXICAL: trust * USUAL_WEIGHTS[Member.LEXICAL]}, beside
    corrected = (old.bias - sharpness * trust * bias).astype(np.float32)
    return Classifier(Calibration(weights, corrected, old.thresholds), term, short=source.short)
