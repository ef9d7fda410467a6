"""Between a model's parts and the current format's manifest and named arrays (docs/model-format.md)."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, fields, replace
from pkgutil import resolve_name
from typing import Any, NamedTuple

from mhan.config.schema import Config
from mhan.data.document import Columns
from mhan.data.label_set import LabelSet
from mhan.data.relabelling import LabelRules
from mhan.data.vocabulary import Vocabulary
from mhan.decision.abstention import Familiarity, Guarantee
from mhan.decision.calibration import Calibration
from mhan.decision.combiner import Combiner
from mhan.decision.lending import Loan
from mhan.decision.memory import Memory, Spread
from mhan.embeddings.embedding import Sourced
from mhan.errors import MhanError
from mhan.model import Classifier, Language, LogitProfile, ModelSpec, Route, Term, TrainedModel
from mhan.scorers.linear.short_texts import ShortTexts
from mhan.scorers.transformer.pretrained import Transformer
from mhan.storage.terms import assemble_term, field_arrays, term_arrays, term_entry
from mhan.system.arrays import Arrays, under
from mhan.weights import Linear, NetworkWeights, PassageWeights, ResidualWeights

FORMAT = 3
GROUPS = ("network", "lexical", "decisions")
# Only some models have this group.
TRANSFORMER = "transformer"
_NETWORK_PARTS = ("encoders", "attention", "heads", "residuals")
_EMBEDDINGS = {
    "subwords": "mhan.embeddings.subwords:SubwordEmbedding",
    "words": "mhan.embeddings.words:WordEmbedding",
}
_RESIDUAL_ARRAYS = ("tokens", "rows", "projection.weight")


class Stored(NamedTuple):
    """`groups` has the arrays of each safetensors file."""

    manifest: dict[str, Any]
    groups: dict[str, Arrays]


def take_apart(model: TrainedModel) -> Stored:
    spec, classifiers = model.spec, model.classifiers.values()
    terms = model.terms
    spreads = [(lang, spread) for lang, own in model.memory.spreads.items() for spread in own]
    manifest = {
        "config": spec.config.model_dump(mode="json"),
        "embeddings": [
            {"kind": own.embedding.kind, "source": own.source, "space": own.space} for own in spec.embeddings
        ],
        "languages": {lang: asdict(own) for lang, own in spec.languages.items()},
        "label_sets": {name: _label_set_entry(own) for name, own in spec.label_sets.items()},
        "columns": [asdict(own) for own in spec.columns],
        "versions": spec.versions,
        "network": _owners(model.network),
        "terms": [term_entry(term) for term in terms],
        "classifiers": [
            {
                **route._asdict(),
                "weights": own.calibration.weights,
                "term": own.lexical and terms.index(own.lexical),
            }
            | ({"guarantee": _guarantee_entry(own.guarantee)} if own.guarantee else {})
            | ({"short": _short_entry(own.short, terms)} if own.short else {})
            for route, own in model.classifiers.items()
        ],
        "spreads": [{"lang": lang, "documents": own.documents} for lang, own in spreads],
        "loans": [
            {key: value for key, value in own._asdict().items() if key != "direction"} for own in model.loans
        ],
    }
    decisions = (
        {"bias": own.calibration.bias, "thresholds": own.calibration.thresholds, **own.profile._asdict()}
        | (field_arrays(own.calibration.combiner, "combiner") if own.calibration.combiner else {})
        | {"centre": own.guarantee and own.guarantee.familiarity.centre}
        | {"shift": own.short and own.short.shift}
        for own in classifiers
    )
    groups = {
        "network": network_arrays(model.network),
        "lexical": numbered(map(term_arrays, terms)),
        "decisions": numbered(decisions)
        | numbered(({"mean": own.mean, "axes": own.axes} for _, own in spreads), "spreads.")
        | numbered(({"direction": own.direction} for own in model.loans), "loans.")
        | ({} if model.memory.hashes is None else {"hashes": model.memory.hashes}),
    }
    if spec.transformer and (passages := model.network.passages):
        manifest["passages"] = {"scale": passages.scale, "network": _owners(passages.layers)}
        groups[TRANSFORMER] = spec.transformer.arrays()
    return Stored(
        manifest, groups | {f"embedding-{n}": own.embedding.arrays() for n, own in enumerate(spec.embeddings)}
    )


def group_names(manifest: Mapping[str, Any]) -> list[str]:
    embeddings = (f"embedding-{number}" for number in range(len(manifest["embeddings"])))
    return [*GROUPS, *embeddings, *[TRANSFORMER] * ("passages" in manifest)]


def _owners(network: NetworkWeights) -> dict[str, list[str]]:
    return {part: list(getattr(network, part)) for part in _NETWORK_PARTS}


def network_arrays(network: NetworkWeights) -> Arrays:
    passages = network.passages
    above = {}
    if passages:
        probes = numbered((passages.probes[name]._asdict() for name in passages.layers.heads), "probes.")
        above = network_arrays(passages.layers) | probes | {"centre": passages.centre}
    residuals = (dict(zip(_RESIDUAL_ARRAYS, own, strict=True)) for own in network.residuals.values())
    return (
        numbered(network.encoders.values(), "encoders.")
        | numbered(network.attention.values(), "attention.")
        | numbered((own._asdict() for own in network.heads.values()), "heads.")
        | numbered(residuals, "residuals.")
        | {f"passages.{name}": own for name, own in above.items()}
    )


def assemble(stored: Stored) -> TrainedModel:
    manifest, groups = stored
    spec = ModelSpec(
        Config.model_validate(manifest["config"]),
        [_embedding(own, groups[f"embedding-{n}"]) for n, own in enumerate(manifest["embeddings"])],
        {
            lang: Language(**own | {"rules": LabelRules(**own["rules"])})
            for lang, own in manifest["languages"].items()
        },
        {name: _label_set(own) for name, own in manifest["label_sets"].items()},
        tuple(Columns(**own) for own in manifest["columns"]),
        manifest["versions"],
        Transformer.from_arrays(groups[TRANSFORMER]) if TRANSFORMER in groups else None,
    )
    network = _network(manifest["network"], groups["network"])
    if entry := manifest.get("passages"):
        above = under("passages", groups["network"])
        layers = _network(entry["network"], above)
        probes = {name: Linear(**under(f"probes.{n}", above)) for n, name in enumerate(layers.heads)}
        network = replace(network, passages=PassageWeights(above["centre"], entry["scale"], layers, probes))
    terms = [assemble_term(own, under(str(n), groups["lexical"])) for n, own in enumerate(manifest["terms"])]
    classifiers = {}
    for number, own in enumerate(manifest["classifiers"]):
        arrays = under(str(number), groups["decisions"])
        combiner = Combiner(**found) if (found := under("combiner", arrays)) else None
        classifiers[Route(own["lang"], own["label_set"])] = Classifier(
            Calibration(own["weights"], arrays["bias"], arrays["thresholds"], combiner),
            None if own["term"] is None else terms[own["term"]],
            LogitProfile(*map(arrays.get, LogitProfile._fields)),
            _guarantee(own["guarantee"], arrays) if "guarantee" in own else None,
            _short(own["short"], arrays, terms) if "short" in own else None,
        )
    loans = [
        Loan(**own, direction=groups["decisions"][f"loans.{n}.direction"])
        for n, own in enumerate(manifest.get("loans", ()))
    ]
    return TrainedModel(
        spec, network, classifiers, memory=_memory(manifest, groups["decisions"]), loans=loans
    )


def _network(owners: Mapping[str, list[str]], arrays: Arrays) -> NetworkWeights:
    parts = {
        part: {owner: under(f"{part}.{n}", arrays) for n, owner in enumerate(own)}
        for part, own in owners.items()
    }
    return NetworkWeights(
        parts["encoders"],
        parts["attention"],
        {name: Linear(**own) for name, own in parts["heads"].items()},
        {
            lang: ResidualWeights(*map(own.__getitem__, _RESIDUAL_ARRAYS))
            for lang, own in parts["residuals"].items()
        },
    )


def numbered(parts: Iterable[Mapping[str, Any]], prefix: str = "") -> Arrays:
    return {
        f"{prefix}{n}.{name}": array
        for n, part in enumerate(parts)
        for name, array in part.items()
        if array is not None
    }


def _guarantee_entry(guarantee: Guarantee) -> dict[str, Any]:
    limits = {key: own for key, own in vars(guarantee.familiarity).items() if key != "centre"}
    return vars(guarantee) | {"familiarity": limits}


def _guarantee(entry: dict[str, Any], arrays: Arrays) -> Guarantee:
    return replace(Guarantee(**entry), familiarity=Familiarity(arrays["centre"], **entry["familiarity"]))


def _short_entry(short: ShortTexts, terms: list[Term]) -> dict[str, Any]:
    entry = {key: own for key, own in vars(short).items() if key != "shift"}
    return entry | {"term": short.term and terms.index(short.term)}


def _short(entry: dict[str, Any], arrays: Arrays, terms: list[Term]) -> ShortTexts:
    term = None if entry["term"] is None else terms[entry["term"]]
    parts: dict[str, Any] = {"shift": arrays["shift"], "term": term}
    return ShortTexts(**entry | parts)


def _memory(manifest: Mapping[str, Any], arrays: Arrays) -> Memory:
    spreads: dict[str, list[Spread]] = {}
    for number, own in enumerate(manifest.get("spreads", ())):
        spreads.setdefault(own["lang"], []).append(
            Spread(own["documents"], **under(f"spreads.{number}", arrays))
        )
    return Memory(arrays.get("hashes"), spreads)


def _label_set_entry(label_set: LabelSet) -> dict[str, Any]:
    entry = {field.name: getattr(label_set, field.name) for field in fields(label_set)}
    return entry | {"vocabulary": label_set.vocabulary and label_set.vocabulary.to_json()}


def _label_set(entry: dict[str, Any]) -> LabelSet:
    stored = entry.get("vocabulary")
    return replace(LabelSet(**entry), vocabulary=Vocabulary.from_json(stored) if stored else None)


def _embedding(entry: Mapping[str, str], arrays: Arrays) -> Sourced:
    if entry["kind"] not in _EMBEDDINGS:
        raise MhanError(f'the model has embeddings of the unknown kind "{entry["kind"]}"; upgrade mhan')
    return Sourced(
        resolve_name(_EMBEDDINGS[entry["kind"]]).from_arrays(arrays), entry["source"], entry["space"]
    )
