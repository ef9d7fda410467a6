"""Map format 3 to format 4.

Format 3 kept the heads in the network, the linear models and trees as `terms`, and a label that an extension
added as a `loan`. Each of them becomes a scorer. What a model had seen of a language followed from counts.
"""

import json
from typing import Any

import numpy as np

from mhan.config.choices import source_of
from mhan.decision.stacker import STACKED
from mhan.decision.statistics import EmbeddingStatistics
from mhan.model.spec import common_label_sets
from mhan.network.sharing import ALL_LANGUAGES
from mhan.scorers.prototypes import PrototypeScorer
from mhan.storage.layout import Stored, numbered
from mhan.system.arrays import Arrays, under

Entry = dict[str, Any]

# The settings that came later, with the values that earlier models were trained under.
LATER_SETTINGS = {"attention_prior": False, "label_vectors": False, "noise": 0.0}
LATER_TRANSFORMER_SETTINGS = {"title_passage": False}
# The arrays of each scorer's heads, by the names of their signals.
_HEADS = {
    "network": {"network": "heads"},
    "transformer": {"transformer": "passages.heads", "probe": "passages.probes"},
}
# A stacker read these signals of the tree, and each head's logit and gap, in the order of their names.
_TREE_SIGNALS = """
    tree tree_leaf tree_best tree_rank support trend companions votes neighbour best_neighbour expected_labels
    expected_names length name_chance name_kind name_in_title name_early name_nested name_count name_coverage
    name_length name_found
""".split()  # noqa: SIM905


class _Scorers:
    """The new list of scorers, in which each stands once."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.arrays: list[Arrays] = []
        self._numbers: dict[Any, int] = {}

    def number(self, key: Any, entry: Entry, arrays: Arrays) -> int:
        if key not in self._numbers:
            self._numbers[key] = len(self.entries)
            self.entries.append(entry)
            self.arrays.append(arrays)
        return self._numbers[key]


def migrate(stored: Stored) -> Stored:
    old, groups = stored
    scorers, decisions = _Scorers(), groups["decisions"]
    classifiers = {
        (entry["lang"], entry["label_set"]): _classifier(
            stored, entry, under(str(number), decisions), scorers
        )
        for number, entry in enumerate(old["classifiers"])
    }
    classifiers |= _with_prototypes(stored, classifiers, scorers)
    languages = old["languages"].values()
    usual = [language for language in languages if language["documents"]] or languages
    settings = old["config"]["model"] | LATER_SETTINGS
    if settings.get("transformer"):
        settings["transformer"] = settings["transformer"] | LATER_TRANSFORMER_SETTINGS | {"cascade": False}
    manifest = old | {
        "config": old["config"] | {"model": settings},
        "languages": {lang: _language(entry) for lang, entry in old["languages"].items()},
        "label_sets": {name: _label_set(entry) for name, entry in old["label_sets"].items()},
        "default_label_sets": common_label_sets([list(language["label_sets"]) for language in usual]),
        "scorers": scorers.entries,
        "classifiers": [
            entry | {"lang": lang, "label_set": name} for (lang, name), (entry, _) in classifiers.items()
        ],
        "spreads": old.get("spreads", []),
    }
    statistics = {name: array for name, array in decisions.items() if name.startswith(("spreads.", "hashes"))}
    decisions = numbered(arrays for _, arrays in classifiers.values()) | statistics
    return Stored(manifest, groups | {"scorers": numbered(scorers.arrays), "decisions": decisions})


def _language(old: Entry) -> Entry:
    seen = {}
    for name, documents in old["label_sets"].items():
        if old["documents"] and documents:
            seen[name] = {"documents": documents, "trained": True, "setting": "supervised"}
        elif old["adapted"] and not old["documents"]:
            seen[name] = {"documents": 0, "trained": False, "setting": "adapted"}
    kept = {key: value for key, value in old.items() if key != "adapted"}
    return kept | {"label_sets": list(old["label_sets"]), "seen": seen}


def _label_set(old: Entry) -> Entry:
    loss = "sampled softmax" if old.get("tree") else "sigmoid" if old["multi_label"] else "softmax"
    concepts = {concept["id"]: concept for concept in old.get("vocabulary") or ()}
    changed: Entry = {"loss": loss, "hidden": [], "vocabulary": json.dumps(concepts) if concepts else None}
    return {key: value for key, value in old.items() if key != "tree"} | changed


def _classifier(stored: Stored, old: Entry, arrays: Arrays, scorers: _Scorers) -> tuple[Entry, Arrays]:
    (manifest, groups), name = stored, old["label_set"]
    label_set, kinds = manifest["label_sets"][name], ["network", *["transformer"] * ("passages" in manifest)]

    def heads(kind: str) -> int:
        owners = (manifest if kind == "network" else manifest["passages"])["network"]["heads"]
        found = {
            f"{signal}.{part}": groups["network"][f"{prefix}.{owners.index(name)}.{part}"]
            for signal, prefix in _HEADS[kind].items()
            for part in ("weight", "bias")
        }
        return scorers.number((kind, name), {"kind": kind}, found)

    def term(number: int, **entry: Any) -> int:
        found = under(str(number), groups["lexical"])
        if entry["kind"] == "indexed tree":
            from mhan.storage.migrations.neighbours import label_counts

            found |= label_counts(found, len(label_set["labels"]))
        else:
            found["mean"] = np.zeros(found["buckets"].shape, np.float16)
            # The cost was not stored, and this one was the usual.
            entry["cost"] = 3.0
        return scorers.number((number, *entry.values()), manifest["terms"][number] | entry, found)

    numbers, proposers, inputs = [*map(heads, kinds)], kinds if label_set.get("tree") else [], None
    if old["term"] is not None:
        numbers.append(term(old["term"], kind="indexed tree" if proposers else "linear"))
        proposers = proposers and ["indexed tree"]
    stacker = {f"stacker.{part}": array for part, array in under("combiner", arrays).items()}
    if stacker:
        inputs = _stacker_inputs([signal for kind in kinds for signal in _HEADS[kind]])
    renamed = {"lexical": "linear", "combined": STACKED if stacker else "tree"}
    weights = {renamed.get(signal, signal): weight for signal, weight in old["weights"].items()}
    entry = {"scorers": numbers, "proposers": proposers, "weights": weights, "stacker": inputs, "short": None}
    if short := old.get("short"):
        # A headline's scores were changed before they were weighed, in units of one scorer's.
        unit = weights.get("linear", weights["network"])
        factors = {renamed.get(signal, signal): factor for signal, factor in short["factors"].items()}
        for_short = {signal: weight * factors.get(signal, 1) for signal, weight in weights.items()}
        if short["term"] is not None:
            numbers.append(term(short["term"], kind="openings", limit=short["limit"]))
            weights["openings"], for_short["openings"] = 0, unit * short["weight"]
        entry["short"] = {"limit": short["limit"], "weights": for_short}
        arrays["shift"] = np.float32(unit) * arrays["shift"]
    return entry | {"guarantee": old.get("guarantee"), "fewest_labels": 1}, arrays | stacker


def _stacker_inputs(heads: list[str]) -> list[str]:
    renamed = {"tree": "tree_path", "tree_rank": "rank"} | {head: f"{head}_logit" for head in heads}
    return [
        renamed.get(name, name)
        for name in sorted([*_TREE_SIGNALS, *heads, *(f"{head}_gap" for head in heads)])
    ]


def _with_prototypes(
    stored: Stored, classifiers: dict[tuple[str, str], tuple[Entry, Arrays]], scorers: _Scorers
) -> dict[tuple[str, str], tuple[Entry, Arrays]]:
    """A loan applied to every language whose vectors were aligned with its own, unless that was exempt."""
    manifest, arrays = stored.manifest, stored.groups["decisions"]
    loans, changed = manifest.get("loans", []), {}
    universal: Entry = next(
        (entry for entry in manifest["embeddings"] if source_of(entry["source"]).universal), {}
    )
    spreads = {
        entry["lang"]: EmbeddingStatistics(entry["documents"], **under(f"spreads.{number}", arrays))
        for number, entry in reversed(list(enumerate(manifest.get("spreads", []))))
    }

    def space(lang: str) -> str | None:
        language = manifest["languages"].get(lang)
        return (manifest["embeddings"][language["embedding"]] if language else universal).get("space")

    for name in dict.fromkeys(loan["label_set"] for loan in loans):
        for lang in dict.fromkeys([*manifest["languages"], *(key[0] for key in classifiers)]):
            entry, of_classifier = classifiers.get((lang, name)) or classifiers[ALL_LANGUAGES, name]
            lent = {
                number: loan
                for number, loan in enumerate(loans)
                if loan["label_set"] == name
                and lang not in loan["exempt"]
                and space(lang) == space(loan["lang"])
            }
            if lent:
                scorer = PrototypeScorer.of(
                    np.array([loan["column"] for loan in lent.values()]),
                    np.array([arrays[f"loans.{number}.direction"] for number in lent]),
                    len(manifest["label_sets"][name]["labels"]),
                    spreads.get(lang) or spreads[next(iter(lent.values()))["lang"]],
                    borrowed=lang not in spreads,
                )
                number = scorers.number(
                    (lang, name, scorer.kind), {"kind": scorer.kind}, scorer.state().arrays
                )
                entry = entry | {"scorers": [*entry["scorers"], number]}
            changed[lang, name] = entry, of_classifier
    return changed
