"""Six languages of topics5 without a labelled document of their own: from English, or from label names.

Unlabelled text is a language's training split where it has one, and otherwise its test documents.
"""

import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import mhan
from experiments.harness import Bench, Result, Table, main, mean_row, scores_of
from experiments.processes import folder_megabytes, write_json_lines
from experiments.suites import read_split, split_path
from experiments.zero_shot import TARGETS
from mhan.scorers.transformer.cache import caching_states

_LABEL_SET = "topics"
_TIMED_DOCUMENTS = 200


def _unlabelled(bench: Bench) -> dict[str, Any]:
    paths = {lang: partial(split_path, bench.data, f"topics5/{lang}") for lang in TARGETS}
    return {
        lang: {
            "unlabelled": path("train") if path("train").exists() else path("test"),
            "label_set": _LABEL_SET,
        }
        for lang, path in paths.items()
    }


def _english(bench: Bench) -> dict[str, Any]:
    return {"en": {split: split_path(bench.data, "topics5/en", split) for split in ("train", "dev")}}


@cache
def _trained(bench: Bench, preset: str) -> mhan.Model:
    return mhan.train({"preset": preset, "label_set": _LABEL_SET, "languages": _english(bench)})


@cache
def _named(bench: Bench, preset: str = "accurate") -> mhan.Model:
    labels = sorted({row["labels"][0] for row in read_split(bench.data, "topics5/en", "dev")})
    bench.out.mkdir(parents=True, exist_ok=True)
    vocabulary = write_json_lines(bench.out / f"{_LABEL_SET}.jsonl", [{"id": label} for label in labels])
    return mhan.train({"vocabulary": vocabulary, "preset": preset})


MODELS: dict[str, Callable[[Bench], mhan.Model]] = {
    "default": lambda bench: _trained(bench, "default"),
    "`accurate`": lambda bench: _trained(bench, "accurate"),
    "`accurate`, adapted": lambda bench: _trained(bench, "accurate").extend(
        {"languages": _unlabelled(bench)}
    ),
    "distilled from `accurate`": lambda bench: _trained(bench, "accurate").distil(
        {"languages": _english(bench) | _unlabelled(bench)}
    ),
    "label names alone, default preset": lambda bench: _named(bench, "default"),
    "label names alone": _named,
    "label names, adapted": lambda bench: _named(bench).extend({"languages": _unlabelled(bench)}),
    "distilled from label names": lambda bench: _named(bench).distil({"languages": _unlabelled(bench)}),
}


def _measure(bench: Bench, name: str) -> Result:
    folder: Path = bench.out / "models" / "topics5"
    MODELS[name](bench).save(folder, overwrite=True)
    model, rows = mhan.load(folder), [read_split(bench.data, f"topics5/{lang}", "test") for lang in TARGETS]
    timed = [row for language_rows in rows for row in language_rows[1 : 1 + _TIMED_DOCUMENTS // len(rows)]]
    model.predict([language_rows[0] for language_rows in rows])
    began = time.process_time()
    model.predict(timed)
    speed = len(timed) / (time.process_time() - began)
    with caching_states():
        scores = scores_of(
            model.evaluate([row for language_rows in rows for row in language_rows])["results"]
        )
    return {"test": scores["test"], "speed": speed, "size": folder_megabytes(folder)}


def topics5(bench: Bench) -> Table:
    rows = []
    for name in MODELS:
        result = bench.remember(f"distilling/{name}", partial(_measure, bench, name))
        rows.append((name, [*mean_row(name, [result["test"]], TARGETS)[1], result["speed"], result["size"]]))
    header = ["model", *TARGETS, "mean", "documents a second", "MB"]
    return Table("distilling", header, rows, "accuracy", plotted=slice(len(TARGETS) + 1))


def _new_label(bench: Bench) -> Result:
    languages = bench.languages([f"topics5/{lang}" for lang in ("en", "ar", "zh")], label_set=_LABEL_SET)
    model = mhan.load(bench.model("topics5-three", languages))

    def having(corpus: str, split: str, label: str) -> list[Any]:
        rows = read_split(bench.data, corpus, split)
        return [row | {"labels": ["health"]} for row in rows if label in row["labels"]]

    health = {
        "en": having("masakhanews/en", "test", "health"),
        "ar": having("sanad/ar", "test", "Medical"),
        "zh": having("sogou/zh", "test", "健康"),
        "fr": having("masakhanews/fr", "test", "health"),
    }
    concepts = [{"id": label} for label in model.label_sets[_LABEL_SET]]
    concepts.append({"id": "health", "description": "Medicine, diseases, hospitals, doctors and patients"})
    sources = {
        "ten English examples": having("masakhanews/en", "dev", "health")[:10],
        "a description": {"vocabulary": write_json_lines(bench.out / "health.jsonl", concepts)},
    }
    others, results = {lang: read_split(bench.data, f"topics5/{lang}", "test") for lang in health}, {}
    french = {"unlabelled": split_path(bench.data, "masakhanews/fr", "dev"), "label_set": _LABEL_SET}
    models = {name: model.extend(source, update="heads") for name, source in sources.items()}
    models |= {
        f"{name}, then French adapted": base.extend({"languages": {"fr": french}})
        for name, base in models.items()
    }
    for name, extended in models.items():
        results[name] = [
            100 * sum(prediction.labels == ["health"] for prediction in extended.predict(rows)) / len(rows)
            for rows in (*health.values(), *others.values())
        ]
    return results


def new_label(bench: Bench) -> Table:
    """The share of health articles, and of the others, that get a label which only English was told of."""
    header = [f"{kind}, {lang}" for kind in ("health", "others") for lang in ("en", "ar", "zh", "fr")]
    rows = list(bench.remember("distilling/new-label", partial(_new_label, bench)).items())
    return Table("new-label", ["`health` from", *header], rows, "percent")


if __name__ == "__main__":
    main(__doc__, {"topics5": topics5, "new-label": new_label})
