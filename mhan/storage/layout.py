"""Convert between a model and the manifest and named arrays of the current format (docs/model-format.md)."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, fields, replace
from pkgutil import resolve_name
from typing import Any, NamedTuple

from mhan.config.schema import Config
from mhan.data.document import Columns
from mhan.data.label_set import LabelSet
from mhan.data.relabelling import LabelRules
from mhan.data.vocabulary import Vocabulary
from mhan.decision.abstention import Baseline, Familiarity, Guarantee
from mhan.decision.combiner import Combiner, ShortTexts
from mhan.decision.stacker import Stacker
from mhan.decision.statistics import EmbeddingStatistics, TermStatistics, TrainingStatistics
from mhan.embeddings.embedding import Sourced
from mhan.errors import MhanError
from mhan.model import (
    Cascade,
    Classifier,
    Exposure,
    Language,
    LogitProfile,
    ModelSpec,
    Route,
    Seen,
    TrainedModel,
)
from mhan.model.weights import NetworkWeights, PassageWeights, ResidualWeights
from mhan.scorers.base import Scorer, State, scorer_class
from mhan.scorers.transformer.pretrained import Transformer
from mhan.storage.checks import check_model, sizes_of
from mhan.system.arrays import Arrays, under

FORMAT = 4
GROUPS = ("network", "scorers", "decisions")
# Only some models have this group.
TRANSFORMER = "transformer"

_NETWORK_PARTS = ("encoders", "attention", "residuals")
_EMBEDDINGS = {
    "subwords": "mhan.embeddings.subwords:SubwordEmbedding",
    "words": "mhan.embeddings.words:WordEmbedding",
}
_RESIDUAL_ARRAYS = ("tokens", "rows", "projection.weight")
_STACKER_ARRAYS = ("limits", "hidden", "output", "linear")


class Stored(NamedTuple):
    """A model as it is stored: the JSON manifest, and in `groups` the arrays of each safetensors file."""

    manifest: dict[str, Any]
    groups: dict[str, Arrays]


def take_apart(model: TrainedModel) -> Stored:
    spec, scorers, statistics = model.spec, model.scorers, model.statistics
    states = [scorer.state() for scorer in scorers]
    classifiers = [
        _classifier_state(route, classifier, scorers) for route, classifier in model.classifiers.items()
    ]
    spreads = [(lang, spread) for lang, of_runs in statistics.embeddings.items() for spread in of_runs]
    manifest = {
        "config": spec.config.model_dump(mode="json"),
        "embeddings": [
            {"kind": embedding.embedding.kind, "source": embedding.source, "space": embedding.space}
            for embedding in spec.embeddings
        ],
        "languages": {lang: asdict(language) for lang, language in spec.languages.items()},
        "label_sets": {name: _label_set_entry(label_set) for name, label_set in spec.label_sets.items()},
        "default_label_sets": spec.default_label_sets,
        "columns": [asdict(columns) for columns in spec.columns],
        "versions": spec.versions,
        "network": _owners(model.network),
        "scorers": [
            {"kind": scorer.kind, **state.entry} for scorer, state in zip(scorers, states, strict=True)
        ],
        "classifiers": [state.entry for state in classifiers],
        "spreads": [{"lang": lang, "documents": spread.documents} for lang, spread in spreads],
        "term_statistics": [
            {"lang": lang, "documents": each.documents, "floor": each.floor}
            for lang, each in statistics.terms.items()
        ],
        "centres": list(statistics.centres),
    }
    groups = {
        "network": network_arrays(model.network),
        "scorers": numbered(state.arrays for state in states),
        "decisions": numbered(state.arrays for state in classifiers)
        | numbered(({"mean": spread.mean, "axes": spread.axes} for _, spread in spreads), "spreads.")
        | numbered(
            ({"terms": each.terms, "rates": each.rates} for each in statistics.terms.values()), "terms."
        )
        | {f"centres.{number}": centre for number, centre in enumerate(statistics.centres.values())}
        | ({} if statistics.hashes is None else {"hashes": statistics.hashes}),
    }
    if spec.transformer and (passages := model.network.passages):
        manifest["passages"] = {"scale": passages.scale, "network": _owners(passages.layers)}
        groups[TRANSFORMER] = spec.transformer.arrays()
    embeddings = {f"embedding-{n}": sourced.embedding.arrays() for n, sourced in enumerate(spec.embeddings)}
    return Stored(manifest, groups | embeddings)


def assemble(stored: Stored) -> TrainedModel:
    """Build a model from its stored form. Parts that do not fit raise ValueError, TypeError or
    LookupError."""
    manifest, groups = stored
    spec = ModelSpec(
        Config.model_validate(manifest["config"]),
        [_embedding(entry, groups[f"embedding-{n}"]) for n, entry in enumerate(manifest["embeddings"])],
        {lang: _language(entry) for lang, entry in manifest["languages"].items()},
        {name: _label_set(entry) for name, entry in manifest["label_sets"].items()},
        manifest["default_label_sets"],
        tuple(Columns(**entry) for entry in manifest["columns"]),
        manifest["versions"],
        Transformer.from_arrays(groups[TRANSFORMER]) if TRANSFORMER in groups else None,
    )
    network = _network(manifest["network"], groups["network"])
    if entry := manifest.get("passages"):
        above = under("passages", groups["network"])
        layers = _network(entry["network"], above)
        network = replace(network, passages=PassageWeights(above["centre"], entry["scale"], layers, {}))
    scorers, classifiers = dict[int, Scorer](), {}
    for number, entry in enumerate(manifest["classifiers"]):
        route = Route(entry["lang"], entry["label_set"])
        sizes = sizes_of(spec, route)
        wanted = dict.fromkeys(entry["scorers"], sizes)
        if (place := entry.get("concepts")) is not None:
            wanted[place] = sizes._replace(labels=len(spec.label_sets[route.label_set]))
        for place in wanted.keys() - scorers.keys():
            state = State(manifest["scorers"][place], under(str(place), groups["scorers"]))
            scorers[place] = scorer_class(state.entry["kind"]).from_state(state, wanted[place])
        state = State(entry, under(str(number), groups["decisions"]))
        classifiers[route] = _classifier(state, spec.label_sets[route.label_set], scorers)
    model = TrainedModel(spec, network, classifiers, _statistics(manifest, groups["decisions"]))
    check_model(model)
    return model


def network_arrays(network: NetworkWeights) -> Arrays:
    above = {}
    if passages := network.passages:
        probes = numbered((probe._asdict() for probe in passages.probes.values()), "probes.")
        above = network_arrays(passages.layers) | probes | {"centre": passages.centre}
    residuals = (dict(zip(_RESIDUAL_ARRAYS, arrays, strict=True)) for arrays in network.residuals.values())
    return (
        numbered(network.encoders.values(), "encoders.")
        | numbered(network.attention.values(), "attention.")
        | numbered((head._asdict() for head in network.heads.values()), "heads.")
        | numbered(residuals, "residuals.")
        | {f"passages.{name}": array for name, array in above.items()}
    )


def numbered(parts: Iterable[Mapping[str, Any]], prefix: str = "") -> Arrays:
    return {
        f"{prefix}{n}.{name}": array
        for n, part in enumerate(parts)
        for name, array in part.items()
        if array is not None
    }


def _owners(network: NetworkWeights) -> dict[str, list[str]]:
    return {part: list(getattr(network, part)) for part in _NETWORK_PARTS}


def _network(owners: Mapping[str, list[str]], arrays: Arrays) -> NetworkWeights:
    encoders, attention, residuals = (
        {owner: under(f"{part}.{n}", arrays) for n, owner in enumerate(owners[part])}
        for part in _NETWORK_PARTS
    )
    by_language = {
        lang: ResidualWeights(*map(found.__getitem__, _RESIDUAL_ARRAYS)) for lang, found in residuals.items()
    }
    return NetworkWeights(encoders, attention, {}, by_language)


def _classifier_state(route: Route, classifier: Classifier, scorers: list[Scorer]) -> State:
    combiner, guarantee = _combiner_state(classifier.combiner), classifier.guarantee
    entry = {
        **route._asdict(),
        "scorers": [scorers.index(scorer) for scorer in classifier.scorers],
        "concepts": classifier.concepts and scorers.index(classifier.concepts),
        "proposers": classifier.proposers,
        "fewest_labels": classifier.fewest_labels,
        **combiner.entry,
        "guarantee": guarantee and asdict(replace(guarantee, baseline=None)),
    }
    arrays: dict[str, Any] = {
        **combiner.arrays,
        "thresholds": classifier.thresholds,
        **classifier.profile._asdict(),
    }
    arrays |= {"centre": guarantee and entry["guarantee"]["familiarity"].pop("centre")}
    if (cascade := classifier.cascade) and (fast := classifier.combiner.fast):
        entry["cascade"] = {"cut": cascade.cut, "passages": cascade.passages}
        for part, state in (("gate", _combiner_state(cascade.gate)), ("fast", _combiner_state(fast))):
            entry["cascade"][part] = state.entry
            arrays |= {f"{part}.{name}": array for name, array in state.arrays.items()}
    if baseline := guarantee and guarantee.baseline:
        documents, floor, terms, rates = baseline.terms
        numbers = {"strong_evidence": baseline.strong_evidence, "documents": documents, "floor": floor}
        entry["guarantee"]["baseline"] = numbers
        arrays |= {
            "offsets": baseline.offsets,
            "quantiles": baseline.quantiles,
            "terms": terms,
            "rates": rates,
        }
    return State(entry, arrays)


def _combiner_state(combiner: Combiner) -> State:
    stacker, short = combiner.stacker, combiner.short
    entry = {
        "weights": combiner.weights,
        "stacker": stacker and stacker.inputs,
        "short": short and {"limit": short.limit, "weights": short.weights},
    }
    arrays: dict[str, Any] = {"bias": combiner.bias, "shift": short and short.shift}
    arrays |= {f"stacker.{name}": getattr(stacker, name, None) for name in _STACKER_ARRAYS}
    return State(entry, arrays)


def _combiner(entry: Mapping[str, Any], arrays: Arrays) -> Combiner:
    stacker = entry["stacker"] and Stacker(entry["stacker"], **under("stacker", arrays))
    short = entry["short"] and ShortTexts(**entry["short"], shift=arrays["shift"])
    return Combiner(entry["weights"], arrays["bias"], stacker, short)


def _classifier(state: State, label_set: LabelSet, scorers: Mapping[int, Scorer]) -> Classifier:
    entry, arrays = state
    combiner = _combiner(entry, arrays)
    if cascade := entry.get("cascade"):
        gate, fast = (_combiner(cascade[part], under(part, arrays)) for part in ("gate", "fast"))
        combiner = replace(combiner, fast=fast)
        cascade = Cascade(gate, float(cascade["cut"]), int(cascade["passages"]))
    if guarantee := entry["guarantee"]:
        if baseline := guarantee.get("baseline"):
            terms = TermStatistics(baseline["documents"], baseline["floor"], arrays["terms"], arrays["rates"])
            baseline = Baseline(arrays["offsets"], arrays["quantiles"], baseline["strong_evidence"], terms)
        familiarity = Familiarity(arrays["centre"], **guarantee["familiarity"])
        guarantee = Guarantee(**guarantee | {"familiarity": familiarity, "baseline": baseline})
    return Classifier(
        label_set,
        tuple(scorers[number] for number in entry["scorers"]),
        combiner,
        arrays["thresholds"],
        tuple(entry["proposers"]),
        guarantee,
        LogitProfile(*map(arrays.get, LogitProfile._fields)),
        int(entry["fewest_labels"]),
        concepts=scorers.get(entry.get("concepts", -1)),
        cascade=cascade,
    )


def _statistics(manifest: Mapping[str, Any], arrays: Arrays) -> TrainingStatistics:
    spreads: dict[str, list[EmbeddingStatistics]] = {}
    for number, entry in enumerate(manifest["spreads"]):
        spread = EmbeddingStatistics(entry["documents"], **under(f"spreads.{number}", arrays))
        spreads.setdefault(entry["lang"], []).append(spread)
    terms = {
        entry["lang"]: TermStatistics(entry["documents"], entry["floor"], **under(f"terms.{number}", arrays))
        for number, entry in enumerate(manifest.get("term_statistics", ()))
    }
    centres = {name: arrays[f"centres.{number}"] for number, name in enumerate(manifest.get("centres", ()))}
    return TrainingStatistics(arrays.get("hashes"), spreads, terms, centres)


def _language(entry: dict[str, Any]) -> Language:
    seen = {
        name: Seen(found["documents"], found["trained"], found["setting"] and Exposure(found["setting"]))
        for name, found in entry["seen"].items()
    }
    return replace(Language(**entry), seen=seen, rules=LabelRules(**entry["rules"]))


def _label_set_entry(label_set: LabelSet) -> dict[str, Any]:
    entry = {field.name: getattr(label_set, field.name) for field in fields(label_set)}
    vocabulary = label_set.vocabulary and label_set.vocabulary.to_json()
    return entry | {"vocabulary": vocabulary, "hidden": list(label_set.hidden.items())}


def _label_set(entry: dict[str, Any]) -> LabelSet:
    vocabulary = Vocabulary.from_json(entry["vocabulary"]) if entry["vocabulary"] else None
    return replace(LabelSet(**entry), vocabulary=vocabulary, hidden=dict(entry["hidden"]))


def _embedding(entry: Mapping[str, str], arrays: Arrays) -> Sourced:
    if entry["kind"] not in _EMBEDDINGS:
        raise MhanError(f'the model has embeddings of the unknown kind "{entry["kind"]}"; upgrade mhan')
    return Sourced(
        resolve_name(_EMBEDDINGS[entry["kind"]]).from_arrays(arrays), entry["source"], entry["space"]
    )
