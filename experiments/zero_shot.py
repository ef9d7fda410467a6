"""Train on English alone and classify other languages, with and without adapting on their unlabelled text.

Adapting reads the test documents without their labels, as a user with an unlabelled archive would.
"""

import json
import random
import tempfile
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any

import mhan
from experiments.harness import Bench, Result, Table, main, mean_row
from experiments.suites import Row, read_split
from experiments.vector_spaces import spaces

TARGETS = ["de", "ar", "fa", "zh", "fr", "sw"]
SIB_TARGETS = [
    "de",
    "es",
    "fr",
    "pt",
    "ru",
    "uk",
    "ar",
    "fa",
    "zh",
    "tr",
    "fi",
    "ja",
    "ko",
    "hi",
    "th",
    "sw",
    "am",
]
_DOMINANT_SHARE = 0.7


def _before_and_after(model: mhan.Model, lang: str, rows: list[Row]) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "unlabelled.jsonl"
        path.write_text(
            "".join(json.dumps({"title": row["title"], "text": row["text"]}) + "\n" for row in rows)
        )
        adapted = model.extend({"languages": {lang: {"unlabelled": path, "label_set": "en"}}})
    return [100 * each.evaluate(rows)["results"][0]["accuracy"] for each in (model, adapted)]


def _skewed(rows: list[Row]) -> list[list[Row]]:
    """For each class of 50 documents or more: those, and enough others to leave it 70%."""
    subsets = []
    for label in sorted({row["labels"][0] for row in rows}):
        positives, others = (
            [row for row in rows if (label in row["labels"]) == side] for side in (True, False)
        )
        if len(positives) >= 50:
            wanted = min(round(len(positives) * (1 / _DOMINANT_SHARE - 1)), len(others))
            subsets.append(positives + random.Random(0).sample(others, wanted))
    return subsets


def _measure(bench: Bench, corpus: str, targets: list[str], skew: bool, model: mhan.Model) -> Result:
    result: Result = {"zero_shot": {}, "adapted": {}, "skewed": {}}
    for lang in targets:
        rows = read_split(bench.data, f"{corpus}/{lang}", "test")
        result["zero_shot"][lang], result["adapted"][lang] = _before_and_after(model, lang, rows)
        result["skewed"][lang] = (
            [_before_and_after(model, lang, subset) for subset in _skewed(rows)] if skew else []
        )
    return result


def _run(bench: Bench, corpus: str, targets: list[str], seed: int) -> Result:
    overrides = {"training.seed": seed}
    measure = partial(_measure, bench, corpus, targets, corpus == "topics5" and not seed)
    key = f"zero_shot/{corpus}/{seed}"
    return bench.train(key, bench.languages([f"{corpus}/en"]), overrides, measure)


def topics5(bench: Bench) -> Table:
    runs = [_run(bench, "topics5", TARGETS, seed) for seed in range(bench.seeds or 3)]
    changes = {lang: [after - before for before, after in pairs] for lang, pairs in runs[0]["skewed"].items()}
    rows = [
        mean_row("zero-shot", [run["zero_shot"] for run in runs], TARGETS),
        mean_row("adapted", [run["adapted"] for run in runs], TARGETS),
        mean_row(
            "one class is 70%: mean gain from adapting",
            [{lang: mean(values) for lang, values in changes.items()}],
            TARGETS,
        ),
        mean_row(
            "one class is 70%: least gain from adapting",
            [{lang: min(values) for lang, values in changes.items()}],
            TARGETS,
        ),
    ]
    return Table("zero-shot-topics5", ["from English", *TARGETS, "mean"], rows, "accuracy")


def sib200(bench: Bench) -> Table:
    runs = [_run(bench, "sib200", SIB_TARGETS, seed) for seed in range(bench.seeds or 3)]
    rows = [
        mean_row(name, [run[key] for run in runs], SIB_TARGETS)
        for name, key in (("zero-shot", "zero_shot"), ("adapted", "adapted"))
    ]
    return Table(
        "zero-shot-sib200", ["from English", *SIB_TARGETS, "mean"], rows, "accuracy", plotted=slice(-1, None)
    )


def vectors(bench: Bench) -> Table:
    """Two independently trained spaces, with and without the mapping of `experiments.alignment`."""
    targets, rows = TARGETS[:-1], []
    for name, aligned in (("unaligned", False), ("aligned", True)):
        languages: dict[str, Any] = bench.languages(["topics5/en"])
        for lang, files in bench.languages(f"topics5/{lang}" for lang in targets).items():
            languages[lang] = {"test": files["test"], "label_set": "en"}
        for lang, path in spaces(bench, targets, aligned=aligned).items():
            languages[lang]["embeddings"] = path
        rows.append(
            mean_row(name, [bench.train(f"zero_shot/vectors/{name}", languages, {})["test"]], targets)
        )
    return Table("zero-shot-vectors", ["from English", *targets, "mean"], rows, "accuracy")


if __name__ == "__main__":
    main(__doc__, {"topics5": topics5, "sib200": sib200, "vectors": vectors})
