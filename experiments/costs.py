"""Time, memory and size of the `mhan` command on the news suite. Run it on an otherwise idle machine."""

import json
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import median

from experiments.harness import Bench, Result, Table, main, scores_of
from experiments.peers import tune_on_corpus
from experiments.processes import folder_megabytes, run_mhan, write_json_lines
from experiments.results import remember
from experiments.suites import SUITES, language_of, read_split

NEWS = SUITES["news"]
ADDED = "gnad10k/de"


def in_scratch(bench: Bench, key: str, measure: Callable[[Path], Result]) -> Result:
    def compute() -> Result:
        with tempfile.TemporaryDirectory() as folder:
            return measure(Path(folder))

    return bench.remember(key, compute)


def _train(bench: Bench, command: list[object], corpora: list[str], scratch: Path) -> Result:
    config = write_json_lines(scratch / "run.yaml", [{"languages": bench.languages(corpora)}])
    result = run_mhan(*command, config, "--out", scratch / "model", cache=scratch / "cache")
    metrics = json.loads((scratch / "model" / "metrics.json").read_bytes())
    return result | scores_of(metrics["results"]) | {"size": folder_megabytes(scratch / "model")}


def training(bench: Bench) -> Table:
    """All eight languages at once, against adding the eighth to a model of the other seven."""
    seven = bench.model("news-seven", bench.languages(corpus for corpus in NEWS if corpus != ADDED))
    joint = in_scratch(bench, "costs/train", partial(_train, bench, ["train"], NEWS))
    added = in_scratch(bench, "costs/extend", partial(_train, bench, ["extend", seven], [ADDED]))
    svms = [
        remember(
            bench.out, f"peers/{corpus}/char_svm", partial(tune_on_corpus, "char_svm", bench.data, corpus)
        )
        for corpus in NEWS
    ]
    rows: list[tuple[str, list[float | None]]] = [
        (name, [run["seconds"], run["megabytes"], run["size"], run["test"][language_of(ADDED)]])
        for name, run in (("`mhan train`, eight languages", joint), ("`mhan extend`, the eighth", added))
    ]
    rows.append(
        ("fitting the eight character SVMs once", [sum(svm["fit_seconds"] for svm in svms), None, None, None])
    )
    return Table(
        "training-costs",
        ["run", "seconds", "peak MB", "model MB", f"accuracy on {ADDED}"],
        rows,
        "seconds",
        plotted=slice(1),
    )


def _predict(bench: Bench, scratch: Path) -> Result:
    model = bench.model("news", bench.languages(NEWS))
    rows = [
        row for corpus in NEWS for split in ("train", "test") for row in read_split(bench.data, corpus, split)
    ]
    rows.sort(key=lambda row: row["id"][-6:])
    words = " ".join(row["text"] for row in rows if row["lang"] == "en").split(" ")
    one = write_json_lines(scratch / "one.jsonl", [{"text": " ".join(words[:400])}])
    starts = [run_mhan("predict", model, one) for _ in range(5)]
    results = {
        "one document, language detected": {
            key: median(start[key] for start in starts) for key in ("seconds", "megabytes")
        }
    }
    for count in (100_000, 400_000):
        path = write_json_lines(scratch / "long.jsonl", [{"text": " ".join(words[:count]), "lang": "en"}])
        results[f"one document of {count:,} words"] = run_mhan("predict", model, path)
    for count, workers in ((10_000, 1), (100_000, 1), (100_000, 2)):
        path = write_json_lines(scratch / "many.jsonl", islice(cycle(rows), count))
        results[f"{count:,} documents, `--workers {workers}`"] = run_mhan(
            "predict", model, path, "--workers", workers
        )
    return results


def prediction(bench: Bench) -> Table:
    """From process start. The suite's documents repeat to make up 100,000."""
    results = in_scratch(bench, "costs/predict", partial(_predict, bench))
    rows = [(name, [run["seconds"], run["megabytes"]]) for name, run in results.items()]
    return Table(
        "prediction-costs",
        ["`mhan predict`", "seconds", "peak MB of the main process"],
        rows,
        "seconds",
        2,
        slice(1),
    )


if __name__ == "__main__":
    main(__doc__, {"training": training, "prediction": prediction})
