"""Check that the parts of a stored model fit together. Embeddings and scorers check their own arrays."""

from typing import NamedTuple

import numpy as np

from mhan.config.schema import EncoderChoice, ModelSettings
from mhan.data.label_set import RETIRED
from mhan.decision.statistics import TermStatistics
from mhan.kernels.checks import check_array, check_indices, require
from mhan.model import Classifier, ModelSpec, Route, TrainedModel
from mhan.model.weights import RESIDUAL_SIZE, NetworkWeights
from mhan.network.sharing import Sharing
from mhan.scorers.base import Sizes
from mhan.scorers.linear.openings import HEADLINE_SIZE
from mhan.system.arrays import under

Shapes = dict[str, tuple[int | None, ...]]


class _Level(NamedTuple):
    """The shapes of one level's encoder and attention, and the `width` that they give.

    Only torch knows those of an encoder that is not built in, so it checks them when it loads them.
    """

    encoder: Shapes
    attention: Shapes
    width: int | None


def sizes_of(spec: ModelSpec, route: Route) -> Sizes:
    settings, label_set = spec.config.model, spec.label_sets[route.label_set]
    widths = {"mean": _vector_width(spec, route.lang)}
    words = _word_level(spec, label_set.anchor)
    widths["network"] = _level(settings, settings.encoder_over_sentences, words.width).width
    if spec.transformer:
        widths["probe"] = spec.transformer.width
        widths["transformer"] = _level(
            settings, settings.over_passages.encoder_over_sentences, widths["probe"]
        ).width
    return Sizes(len(label_set.learnt), widths)


def check_model(model: TrainedModel) -> None:
    spec, statistics = model.spec, model.statistics
    for name, label_set in spec.label_sets.items():
        require(
            len(label_set.counts) == len(model.fallback(name).thresholds), f"{name}: its counts do not fit"
        )
        check_indices(np.array([*label_set.hidden.items()], int), f"{name}: hidden", len(label_set), RETIRED)
    for lang in (*spec.languages, ""):
        require(set(spec.label_sets_of(lang)) <= set(spec.label_sets), f"{lang}: a label set is missing")
    for lang in spec.layer_owners:
        _check_layers(spec, model.network, lang)
    for route, classifier in model.classifiers.items():
        _check_classifier(classifier, _vector_width(spec, route.lang))
    if statistics.hashes is not None:
        check_array(statistics.hashes, "hashes", np.uint32, (None,))
    for name, centre in statistics.centres.items():
        width = sizes_of(spec, Route(spec.label_sets[name].anchor, name)).widths["network"]
        check_array(centre, "centres", np.float32, (width,))
    for terms in statistics.terms.values():
        _check_terms(terms)
    for lang, spreads in statistics.embeddings.items():
        for spread in spreads:
            check_array(spread.mean, "spreads.mean", np.floating, (_vector_width(spec, lang),))
            check_array(spread.axes, "spreads.axes", np.floating, (None, len(spread.mean)))


def _check_layers(spec: ModelSpec, network: NetworkWeights, lang: str) -> None:
    settings, table = spec.config.model, spec.embedding(lang).table
    words = _word_level(spec, lang)
    sentences = _level(settings, settings.encoder_over_sentences, words.width)
    _check_levels(settings, network, lang, word=words, sentence=sentences)
    if residuals := network.residuals.get(lang):
        check_array(residuals.tokens, "residuals.tokens", shape=(None,))
        check_indices(residuals.tokens, "residuals.tokens", len(table))
        check_array(residuals.rows, "residuals.rows", np.floating, (len(residuals.tokens) + 1, RESIDUAL_SIZE))
        size = words.encoder.get("linear.bias", (words.width,))[0]
        check_array(residuals.projection, "residuals.projection", np.float32, (size, RESIDUAL_SIZE))
    if spec.transformer and (above := network.passages):
        check_array(above.centre, "passages.centre", np.float32, (spec.transformer.width,))
        passages = _level(settings, settings.over_passages.encoder_over_sentences, spec.transformer.width)
        _check_levels(settings, above.layers, lang, sentence=passages)


def _check_levels(settings: ModelSettings, network: NetworkWeights, lang: str, **levels: _Level) -> None:
    sharing = Sharing(settings.share)
    encoders, attention = (
        network.encoders[sharing.encoder_owner(lang)],
        network.attention[sharing.attention_owner(lang)],
    )
    for name, level in levels.items():
        for state, shapes in (
            (under(name, encoders), level.encoder),
            (under(name, attention), level.attention),
        ):
            for part in {*state, *shapes}:
                check_array(
                    state[part], f"{name}.{part}", np.float32 if part in shapes else None, shapes.get(part)
                )


def _word_level(spec: ModelSpec, lang: str) -> _Level:
    settings, adapter_width = spec.config.model, spec.embeddings[0].embedding.table.width
    return _level(settings, settings.encoder_over_words, _vector_width(spec, lang), adapter_width)


def _level(
    settings: ModelSettings, encoder: EncoderChoice, inputs: int | None, adapter_width: int | None = None
) -> _Level:
    hidden, shapes = settings.hidden_size, Shapes()
    width = {"dense": hidden, "gru": hidden, "bigru": 2 * hidden, "identity": inputs}.get(encoder.name)
    if encoder.name == "adapter":
        hidden, width = settings.adapter_size, adapter_width or inputs
        shapes = {"expansion.weight": (width, hidden), "expansion.bias": (width,)}
    if encoder.name in ("adapter", "dense"):
        shapes |= {"linear.weight": (hidden, inputs), "linear.bias": (hidden,)}
    size = settings.attention_size or width
    attention: Shapes = {
        "projection.weight": (size, width),
        "projection.bias": (size,),
        "context.weight": (1, size),
    }
    attention |= {"context.bias": (1,)} if settings.rectified_scores else {}
    return _Level(shapes, attention if settings.pooling == "attention" else {}, width)


def _check_terms(statistics: TermStatistics) -> None:
    documents, floor, terms, rates = statistics
    check_array(terms, "terms", np.uint32, (None,))
    check_array(rates, "terms.rates", np.float32, terms.shape)
    require(documents > 0 and floor > 0 and (rates >= 0).all(), "terms: a rate is out of range")


def _check_classifier(classifier: Classifier, width: int | None) -> None:
    labels, cascade, guarantee = len(classifier.label_set), classifier.cascade, classifier.guarantee
    learnt = len(classifier.label_set.learnt)
    require((learnt < labels) == bool(classifier.concepts), "the unused concepts lack their scorer")
    require(not cascade or (cascade.cut >= 0 and cascade.passages > 0), "the cascade is out of range")
    for combiner in filter(None, (classifier.combiner, classifier.combiner.fast, cascade and cascade.gate)):
        check_array(combiner.bias, "bias", np.floating, (learnt,))
        if short := combiner.short:
            require(short.limit > HEADLINE_SIZE, "the limit of short texts is too low")
            check_array(short.shift, "shift", np.floating, (learnt,))
    if guarantee and guarantee.baseline:
        check_array(guarantee.baseline.offsets, "offsets", np.float32, (labels, 2))
        check_array(guarantee.baseline.quantiles, "quantiles", np.float32, (None, 2))
        _check_terms(guarantee.baseline.terms)
    arrays = {
        "thresholds": (classifier.thresholds, (labels,)),
        "background": (classifier.profile.background, (learnt,)),
        "means": (classifier.profile.means, (learnt, learnt)),
        "centre": (guarantee.familiarity.centre if guarantee else None, (width,)),
    }
    for name, (array, shape) in arrays.items():
        if array is not None:
            check_array(array, name, np.floating, shape)


def _vector_width(spec: ModelSpec, lang: str) -> int | None:
    return spec.embedding(lang).table.width if spec.vectors(lang) else None
