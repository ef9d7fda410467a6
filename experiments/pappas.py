"""The experiments of Pappas & Popescu-Belis (2017), with the `pappas2017` preset: no residuals, no
linear model.

Without --full, each language trains on 400 documents. With `share: none` the languages of a run have no
weight in common, so one run stands for a model per language.
"""

from typing import Any

from experiments.harness import Bench, Result, Table, main, mean_row
from experiments.suites import SUITES
from experiments.vector_spaces import spaces

CORPORA = ["bbc/en", "gnad10k/de", "sanad/ar", "farsnews/fa"]
PAIR = ["bbc/en", "sanad/ar"]
_SAMPLE = 400
_BANDS = (10, 40, 150)
MODELS: dict[str, dict[str, Any]] = {
    "NN": {"share": "none", "pooling": "mean", "encoder": "identity", "flat": True},
    "HNN": {"share": "none", "pooling": "mean"},
    "HAN": {"share": "none"},
    "MHAN-Enc": {"share": "encoders"},
    "MHAN-Att": {"share": "attention"},
    "MHAN-Both": {"share": "both"},
}


def _languages(bench: Bench, corpora: list[str]) -> dict[str, Any]:
    return bench.languages(corpora, sample=None if bench.full else _SAMPLE)


def _train(bench: Bench, key: str, languages: dict[str, Any], model: dict[str, Any]) -> Result:
    return bench.train(f"pappas/{key}", languages, {"preset": "pappas2017", "model": model})


def sharing(bench: Bench) -> Table:
    languages = _languages(bench, CORPORA)
    rows = [
        mean_row(name, [_train(bench, name, languages, model)["test"]], languages)
        for name, model in MODELS.items()
    ]
    return Table("pappas-sharing", ["model", *languages, "mean"], rows)


def low_resource(bench: Bench) -> Table:
    """English keeps its documents, and the others have few."""
    rows = []
    for count in _BANDS:
        small = bench.languages(CORPORA[1:], sample=count)
        for name in ("HAN", "MHAN-Both"):
            languages = small if name == "HAN" else _languages(bench, CORPORA[:1]) | small
            result = _train(bench, f"low/{count}/{name}", languages, MODELS[name])
            rows.append(mean_row(f"{count} documents, {name}", [result["test"]], small))
    return Table("pappas-low-resource", ["model", *small, "mean"], rows)


def alignment(bench: Bench) -> Table:
    rows = []
    for name, aligned in (("aligned", True), ("unaligned", False)):
        languages = _languages(bench, ["topics5/en"]) | bench.languages(["topics5/ar"], sample=_BANDS[1])
        for lang, path in spaces(bench, ["ar"], aligned=aligned).items():
            languages[lang]["embeddings"] = path
        for model in ("MHAN-Att", "MHAN-Both"):
            result = _train(bench, f"vectors/{name}/{model}", languages, MODELS[model])
            rows.append(mean_row(f"{model}, {name}", [result["test"]], languages))
    return Table("pappas-alignment", ["model", *languages, "mean"], rows)


def encoders(bench: Bench) -> Table:
    languages = bench.languages(PAIR, sample=None if bench.full else _SAMPLE // 2)
    rows = [
        mean_row(name, [_train(bench, f"encoders/{name}", languages, {"encoder": name})["test"]], languages)
        for name in ("dense", "gru", "bigru")
    ]
    return Table("pappas-encoders", ["encoder", *languages, "mean"], rows)


def parameters(bench: Bench) -> Table:
    """Without word vectors. Counting needs a model but no training, so each takes one step."""
    names = list(MODELS)[2:]
    rows = []
    for count in (1, 2, 4, 8):
        languages = {
            lang: {"train": files["dev"], "split": {"dev": 0}}
            for lang, files in bench.languages(SUITES["news"][:count]).items()
        }
        step = {"preset": "pappas2017", "training": {"max_epochs": 1, "min_epoch_steps": 1, "balance": 0}}
        step["model"] = {"max_sentences": 1}
        sizes = [
            bench.train(
                f"pappas/parameters/{count}/{name}", languages, step | {"model.share": MODELS[name]["share"]}
            )["parameters"]
            for name in names
        ]
        rows.append((str(count), [size["encoders"] + size["attention"] + size["heads"] for size in sizes]))
    return Table("pappas-parameters", ["languages", *names], rows, unit="parameters", digits=0)


def reuters(bench: Bench) -> Table:
    result = bench.train("pappas/reuters", bench.languages(["reuters21578/en"]), {"preset": "pappas2017"})
    return Table(
        "pappas-reuters",
        ["model", "dev", "test"],
        [("HAN", [result["dev"]["en"], result["test"]["en"]])],
        "micro-F1",
    )


if __name__ == "__main__":
    main(
        __doc__,
        {
            table.__name__: table
            for table in (reuters, sharing, low_resource, alignment, encoders, parameters)
        },
    )
