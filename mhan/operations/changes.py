"""Find the routes whose scores an extension has changed, and remove their precision guarantees."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np

from mhan.data.findings import some
from mhan.data.label_set import LabelSet
from mhan.model import Route, TrainedModel
from mhan.network.sharing import Sharing

logger = logging.getLogger(__name__)


def has_changed(old: TrainedModel, new: TrainedModel, route: Route) -> bool:
    """Might a document of this route get other scores?"""
    if route.label_set not in old.spec.label_sets or old.spec.vectors(route.lang) is None:
        return True
    before, after = old.classifier(route), new.classifier(route)
    is_same = (
        old.spec.reading(route) == new.spec.reading(route)
        and old.spec.embedding(route.lang) is new.spec.embedding(route.lang)
        and (before.scorers, before.combiner, before.label_set.hidden)
        == (after.scorers, after.combiner, after.label_set.hidden)
        and before.concepts is after.concepts
        and _ancestors(before.label_set) == _ancestors(after.label_set)
    )
    return not (is_same and all(map(np.array_equal, _layers(old, route), _layers(new, route))))


def changed_routes(old: TrainedModel, new: TrainedModel) -> list[Route]:
    """List the routes that the old model served too, and whose scores may have changed."""
    routes = (Route(lang, name) for lang in new.spec.languages for name in old.spec.label_sets_of(lang))
    return [route for route in routes if has_changed(old, new, route)]


def without_stale_guarantees(old: TrainedModel, new: TrainedModel) -> TrainedModel:
    """Remove the guarantee of each changed route, since it holds only for the scores it was found on."""
    had = [route for route, classifier in old.classifiers.items() if classifier.guarantee]
    stale = [route for route in had if has_changed(old, new, route) or not new.classifier(route).guarantee]
    if stale:
        logger.warning(
            "the scores of %s have changed, so `--auto` gives no labels until you run `mhan calibrate`",
            some([f"{lang} ({name})" for lang, name in stale]),
        )
    classifiers = new.classifiers | {route: replace(new.classifier(route), guarantee=None) for route in stale}
    entries = [
        entry
        for entry in old.metrics.get("calibration", ())
        if (entry["lang"], entry["label_set"]) in set(had) - set(stale)
    ]
    return replace(
        new, classifiers=classifiers, metrics=new.metrics | ({"calibration": entries} if entries else {})
    )


def _ancestors(label_set: LabelSet) -> list[list[int]]:
    """A label's ancestors cap its probability, so a vocabulary that moves a label changes its scores."""
    lists = label_set.ancestors[np.arange(len(label_set))] if label_set.ancestors else ()
    return [array.tolist() for array in lists]


def _layers(model: TrainedModel, route: Route) -> list[Any]:
    """Collect the weights below the heads that this route's documents go through."""
    sharing, reading = Sharing(model.spec.config.model.share), model.spec.reading(route)
    networks = [model.network, *([model.network.passages.layers] if model.network.passages else [])]
    layers = [network.encoders[sharing.encoder_owner(reading.lang)] for network in networks]
    layers += [network.attention[sharing.attention_owner(reading.lang)] for network in networks]
    residuals = model.network.residuals.get(reading.lang) if reading.residuals else None
    return [*(layer[name] for layer in layers for name in sorted(layer)), *(residuals or [None] * 3)]
