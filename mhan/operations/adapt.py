"""Adapt to a language from its text alone. No label is read, and no other language is affected.

An untrained language shifts all its documents' logits by one bias, which is estimated and removed. For a
small single-label set, the labels that this gives are improved, and then train a linear model.
"""

import logging
from dataclasses import replace

import numpy as np
from scipy.optimize import brentq

from mhan.data.document import Document
from mhan.data.spool import Documents
from mhan.data.targets import Targets
from mhan.decision.fitting import DevScores
from mhan.decision.scores import PADDING, Scores, sigmoid, softmax
from mhan.errors import MhanError
from mhan.kernels.ragged import Floats
from mhan.model import Classifier, Exposure, LogitProfile, Route, TrainedModel
from mhan.operations.pseudo_labels import FEWEST_DOCUMENTS, guess_labels, trust_of_size
from mhan.runtime.backend import Backend
from mhan.scorers.base import Labelled, Task
from mhan.scorers.linear.fitting import SILENT_MARGIN
from mhan.scorers.linear.scorer import LinearScorer

_MOST_DOCUMENTS = 3000
# With more labels than this, or several to a document, only the bias is corrected.
_MIXTURE_LABELS = 64
# Even a label that most documents have is absent from those with the lowest fifth of its logits.
_BACKGROUND_QUANTILE = 0.2
# A class's mean logits are drawn towards a typical class's, as if by this many more documents.
_TYPICAL_DOCUMENTS = 2
# A transformer's bias in a new language is small, and that of static vectors is not.
_FAITH_IN_A_TRANSFORMER = 2
_LARGEST_SHIFT = 10
# In a large set, this share of a label's excess over its usual frequency is taken for the language's bias.
# Both frequencies are smoothed by the second number of documents.
_HUB_SHARE, _HUB_SMOOTHING = 0.4, 0.3

logger = logging.getLogger(__name__)


def has_mixture(labels: int, multi_label: bool) -> bool:
    return not multi_label and labels <= _MIXTURE_LABELS


def logit_profile(fallback: Classifier, dev: DevScores) -> LogitProfile:
    """It needs a score for every label, so a set that has candidates gets an empty one."""
    if fallback.proposers:
        return LogitProfile()
    logits, labels = _mean_signal(fallback, dev.scores), len(dev.support)
    background = np.quantile(logits, _BACKGROUND_QUANTILE, axis=0).astype(np.float32) if len(logits) else None
    if not has_mixture(labels, dev.multi_label):
        return LogitProfile(background)
    centred = logits - logits.mean(axis=1, keepdims=True)
    typical = (np.eye(labels) - 1 / labels) * max((centred * dev.truth).sum() / max(dev.truth.sum(), 1), 1)
    means = (dev.truth.T @ centred + _TYPICAL_DOCUMENTS * typical) / (
        dev.support[:, None] + _TYPICAL_DOCUMENTS
    )
    return LogitProfile(background, means.astype(np.float32))


def adapt(model: TrainedModel, route: Route, unlabelled: Documents) -> TrainedModel:
    """Gives the model itself if the text has too little to go on."""
    spec, (lang, name) = model.spec, route
    order = np.random.default_rng(spec.config.training.seed).permutation(len(unlabelled))
    documents = [unlabelled[index] for index in sorted(order[:_MOST_DOCUMENTS].tolist())]
    logger.info("Adapting to %s on %s documents", lang, f"{len(documents):,}")
    backend = Backend(spec, model.network, spec.config.training.device)
    by_set, readable, _ = backend.score(lang, documents, {name: model.fallback(name)})
    if not readable.any():
        raise MhanError(f"languages.{lang}.unlabelled: its embeddings know none of the words; check them")
    documents, scores = [documents[row] for row in np.flatnonzero(readable)], by_set[name].select(readable)
    adapted = (
        _self_trained(model, route, documents, scores)
        if model.fallback(name).profile.means is not None
        else _shifted(model, name, scores)
    )
    if adapted is None:
        logger.warning(
            'the unlabelled text of "%s" gives too little to go on, so its scores for "%s" stay as they were',
            lang,
            name,
        )
        return model
    seen = spec.seen(route)
    if lang in spec.languages:
        spec = spec.with_seen(route, replace(seen, setting=seen.setting or Exposure.ADAPTED))
    return replace(
        model, spec=spec, classifiers=model.classifiers | {route: _with_corrections(adapted, model, route)}
    )


def _self_trained(
    model: TrainedModel, route: Route, documents: list[Document], scores: Scores
) -> Classifier | None:
    spec, fallback = model.spec, model.fallback(route.label_set)
    label_set, combiner, means = fallback.label_set, fallback.combiner, fallback.profile.means
    if means is None or len(label_set) < 2 or len(documents) <= 2:
        return None
    sharpness, faith = sum(combiner.weights.values()), _FAITH_IN_A_TRANSFORMER if spec.transformer else 0
    trust, bias, guesses = guess_labels(documents, _mean_signal(fallback, scores), sharpness, means, faith)
    if not trust:
        return None
    if not spec.config.model.lexical or len(documents) < FEWEST_DOCUMENTS:
        return _with_shift(fallback, -sharpness * trust * bias)
    guessed = [[label_set.labels[best]] for best in label_set.counts_for[guesses.argmax(axis=1)] if best >= 0]
    documents = [documents[row] for row in np.flatnonzero(label_set.counts_for[guesses.argmax(axis=1)] >= 0)]
    task = Task(label_set, route.lang, Labelled(documents, Targets.of(guessed, label_set)))
    corrected = _corrected_model(model, route)
    linear = corrected.learn(task) if corrected else LinearScorer.fit(task)
    factor = trust * fallback.usual_share() + 1 - trust
    combiner = combiner.moved(dict.fromkeys(combiner.weights, factor), -factor * sharpness * trust * bias)
    combiner = combiner.with_weights({linear.kind: trust * linear.usual_weights[linear.kind].trained})
    return Classifier(label_set, (*fallback.scorers, linear), combiner, fallback.thresholds)


def _shifted(model: TrainedModel, name: str, scores: Scores) -> Classifier | None:
    """Bring each label's background to that of the trained languages, or else the number of labels given."""
    fallback, trust = model.fallback(name), trust_of_size(len(scores.candidates))
    if (background := fallback.profile.background) is not None:
        bias = np.quantile(_mean_signal(fallback, scores), _BACKGROUND_QUANTILE, axis=0) - background
        return _with_shift(fallback, -sum(fallback.combiner.weights.values()) * trust * bias)
    hubs = trust * _hubness(fallback, scores)
    logits = fallback.combiner.logits(scores) - hubs[scores.candidates]
    usual = model.spec.labels_a_document(name)

    def excess(shift: float) -> float:
        return (
            float((sigmoid(logits + shift) >= fallback.thresholds[scores.candidates]).sum(axis=1).mean())
            - usual
        )

    if not fallback.label_set.multi_label or excess(-_LARGEST_SHIFT) * excess(_LARGEST_SHIFT) >= 0:
        return None
    return _with_shift(fallback, trust * brentq(excess, -_LARGEST_SHIFT, _LARGEST_SHIFT, xtol=0.01) - hubs)


def _hubness(fallback: Classifier, scores: Scores) -> Floats:
    """Give how far each label's logit (labels,) is too high, judged by how often it is near these documents.

    Across languages, some labels lie near many documents that they have nothing to do with (Dinu et al.
    2015).
    """
    counts, real = np.array(fallback.label_set.counts), scores.candidates != PADDING
    chances = softmax(fallback.combiner.logits(scores))
    found = np.bincount(scores.candidates[real], chances[real], len(counts))
    expected = counts * len(chances) / max(counts.sum(), 1)
    return _HUB_SHARE * np.log((found + _HUB_SMOOTHING) / (expected + _HUB_SMOOTHING))


def _with_shift(fallback: Classifier, shift: Floats | float) -> Classifier:
    return replace(
        fallback,
        combiner=fallback.combiner.moved({}, shift),
        guarantee=None,
        profile=LogitProfile(),
        fewest_labels=1,
    )


def _corrected_model(model: TrainedModel, route: Route) -> LinearScorer | None:
    """The linear model that has learnt the corrections of an untrained language."""
    scorers = model.classifier(route).scorers if model.spec.seen(route).documents else ()
    return next((scorer for scorer in scorers if isinstance(scorer, LinearScorer)), None)


def _with_corrections(adapted: Classifier, model: TrainedModel, route: Route) -> Classifier:
    """Adaptation starts from the fallback, and must not lose what corrections have taught."""
    linear = _corrected_model(model, route)
    if linear is None or linear.kind in adapted.combiner.weights:
        return adapted
    weight = model.classifier(route).combiner.weights[linear.kind]
    combiner = adapted.combiner.moved({}, -weight * SILENT_MARGIN).with_weights({linear.kind: weight})
    return replace(adapted, scorers=(*adapted.scorers, linear), combiner=combiner)


def _mean_signal(classifier: Classifier, scores: Scores) -> Floats:
    """The weighted mean of the signals, (documents, labels)."""
    weights = classifier.combiner.weights
    signals = [scores.signals[name] for name in weights]
    return np.average(signals, axis=0, weights=list(weights.values())).astype(np.float32)
