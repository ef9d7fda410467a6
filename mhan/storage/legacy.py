"""Map what earlier releases stored to the current format. Arrays are renamed, and none is changed."""

import json
from typing import Any

from mhan.network.sharing import ALL_LANGUAGES, Sharing
from mhan.storage.layout import FORMAT, Stored, numbered
from mhan.system.arrays import Arrays, under

# The constants that these formats did not store. Style features are those from the bucket 2**24 on.
_FEATURES = {"word_ngrams": [3, 4], "run_ngrams": [1, 2, 3], "shape_ngrams": [1, 2, 3], "title_count": 4,
             "short_word": 4, "shape_length": 0.63, "short_length": 0.55}  # fmt: skip
_FIRST_STYLE_BUCKET = 2**24


def migrate(stored: Stored) -> Stored:
    old, groups = stored
    if old["format"] == FORMAT:
        label_sets = {name: _with_encoded_vocabulary(entry) for name, entry in old["label_sets"].items()}
        return Stored(old | {"label_sets": label_sets}, groups)
    model, training = dict(old["config"]["model"]), dict(old["config"]["training"])
    model["rectified_scores"] = model["activation"] == "relu"
    if old["format"] == 1:
        model["style"], training["scarce_below"] = False, 0
    owners, network = _network(old, groups["network"])
    classifiers, decisions, terms = _classifiers(old, groups)
    manifest = old | {
        "config": old["config"] | {"model": model, "training": training},
        "languages": {lang: _language(own) for lang, own in old["languages"].items()},
        "label_sets": {
            name: {key: value for key, value in own.items() if key != "number"}
            for name, own in old["label_sets"].items()
        },
        "network": owners,
        "terms": [
            {"features": _FEATURES | {"style": bool(own["buckets"].max(initial=0) >= _FIRST_STYLE_BUCKET)}}
            for own in terms
        ],
        "classifiers": classifiers,
    }
    return Stored(
        manifest, groups | {"network": network, "lexical": numbered(terms), "decisions": numbered(decisions)}
    )


def _with_encoded_vocabulary(label_set: dict[str, Any]) -> dict[str, Any]:
    """A vocabulary used to be a list of concepts. It is now a string of JSON, with each under its id."""
    concepts = label_set.get("vocabulary")
    if not concepts or isinstance(concepts, str):
        return label_set
    return label_set | {"vocabulary": json.dumps({concept["id"]: concept for concept in concepts})}


def _language(old: dict[str, Any]) -> dict[str, Any]:
    kept = {key: old[key] for key in ("embedding", "documents", "adapted", "coverage", "detected_as")}
    rules = {key: old[key] for key in ("rename", "exclude", "rare")}
    return kept | {"label_sets": {old["label_set"]: old["documents"]}, "rules": rules}


def _network(old: dict[str, Any], arrays: Arrays) -> tuple[dict[str, list[str]], Arrays]:
    """Each language used to give the number of each of its layers."""
    sharing = Sharing(old["config"]["model"]["share"])
    trained = {lang: own for lang, own in old["languages"].items() if own["documents"]}
    numbers = {
        "encoders": {sharing.encoder_owner(lang): own["encoders"] for lang, own in trained.items()},
        "attention": {sharing.attention_owner(lang): own["attention"] for lang, own in trained.items()},
        "heads": {name: own["number"] for name, own in old["label_sets"].items()},
        "residuals": {
            lang: own["residuals"] for lang, own in trained.items() if own["residuals"] is not None
        },
    }
    renamed: Arrays = {}
    for part, owners in numbers.items():
        renamed |= numbered((under(f"{part}.{number}", arrays) for number in owners.values()), f"{part}.")
    return {part: list(owners) for part, owners in numbers.items()}, renamed


def _classifiers(
    old: dict[str, Any], groups: dict[str, Arrays]
) -> tuple[list[Any], list[Arrays], list[Arrays]]:
    """The manifest's entries, their arrays, and the lexical terms."""
    prefixes = {
        (ALL_LANGUAGES, name): f"label_set.{own['number']}" for name, own in old["label_sets"].items()
    }
    for lang, own in old["languages"].items():
        if own["documents"] or own["adapted"]:
            prefixes[lang, own["label_set"]] = f"language.{own['number']}"
    entries, decisions, terms = [], [], list[Arrays]()
    for (lang, label_set), prefix in prefixes.items():
        arrays, term = under(prefix, groups["decisions"]), under(prefix, groups["lexical"])
        network, lexical = arrays.pop("mix").tolist()
        if lang == ALL_LANGUAGES:
            arrays |= under(prefix.replace("label_set", "profile"), groups["decisions"])
        weights = {"network": network} | ({"lexical": lexical} if term else {})
        entries.append(
            {"lang": lang, "label_set": label_set, "weights": weights, "term": len(terms) if term else None}
        )
        decisions.append(arrays)
        terms += [term] if term else []
    return entries, decisions, terms
