"""Map formats 1 and 2 to format 3. Arrays are renamed, and none is changed."""

from typing import Any

from mhan.network.sharing import ALL_LANGUAGES, Sharing
from mhan.storage.layout import Stored, numbered
from mhan.system.arrays import Arrays, under

# The constants that these formats did not store. Style features are those from the bucket 2**24 on.
_FEATURES = {"word_ngrams": [3, 4], "run_ngrams": [1, 2, 3], "shape_ngrams": [1, 2, 3], "title_count": 4,
             "short_word": 4, "shape_length": 0.63, "short_length": 0.55}  # fmt: skip
_FIRST_STYLE_BUCKET = 2**24


def migrate(stored: Stored) -> Stored:
    old, groups = stored
    model, training = dict(old["config"]["model"]), dict(old["config"]["training"])
    model["rectified_scores"] = model["activation"] == "relu"
    if old["format"] == 1:
        model["style"], training["scarce_below"] = False, 0
    owners, network = _network(old, groups["network"])
    classifiers, decisions, terms = _classifiers(old, groups)
    manifest = old | {
        "config": old["config"] | {"model": model, "training": training},
        "languages": {lang: _language(entry) for lang, entry in old["languages"].items()},
        "label_sets": {
            name: {key: value for key, value in entry.items() if key != "number"}
            for name, entry in old["label_sets"].items()
        },
        "network": owners,
        "terms": [
            {"features": _FEATURES | {"style": bool(term["buckets"].max(initial=0) >= _FIRST_STYLE_BUCKET)}}
            for term in terms
        ],
        "classifiers": classifiers,
    }
    return Stored(
        manifest, groups | {"network": network, "lexical": numbered(terms), "decisions": numbered(decisions)}
    )


def _language(old: dict[str, Any]) -> dict[str, Any]:
    kept = {key: old[key] for key in ("embedding", "documents", "adapted", "coverage", "detected_as")}
    rules = {key: old[key] for key in ("rename", "exclude", "rare")}
    return kept | {"label_sets": {old["label_set"]: old["documents"]}, "rules": rules}


def _network(old: dict[str, Any], arrays: Arrays) -> tuple[dict[str, list[str]], Arrays]:
    """Renumber the network's arrays by their owners. These formats had the numbers under each language."""
    sharing = Sharing(old["config"]["model"]["share"])
    trained = {lang: entry for lang, entry in old["languages"].items() if entry["documents"]}
    numbers = {
        "encoders": {sharing.encoder_owner(lang): entry["encoders"] for lang, entry in trained.items()},
        "attention": {sharing.attention_owner(lang): entry["attention"] for lang, entry in trained.items()},
        "heads": {name: entry["number"] for name, entry in old["label_sets"].items()},
        "residuals": {
            lang: entry["residuals"] for lang, entry in trained.items() if entry["residuals"] is not None
        },
    }
    renamed: Arrays = {}
    for part, owners in numbers.items():
        renamed |= numbered((under(f"{part}.{number}", arrays) for number in owners.values()), f"{part}.")
    return {part: list(owners) for part, owners in numbers.items()}, renamed


def _classifiers(
    old: dict[str, Any], groups: dict[str, Arrays]
) -> tuple[list[Any], list[Arrays], list[Arrays]]:
    """Give the classifiers' manifest entries, their arrays, and the arrays of the linear models."""
    prefixes = {
        (ALL_LANGUAGES, name): f"label_set.{entry['number']}" for name, entry in old["label_sets"].items()
    }
    for lang, entry in old["languages"].items():
        if entry["documents"] or entry["adapted"]:
            prefixes[lang, entry["label_set"]] = f"language.{entry['number']}"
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
