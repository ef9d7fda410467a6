"""Does sharing pay? 50 documents in each of four languages, each with its own labels, beside English."""

from functools import partial
from pathlib import Path

from experiments.harness import Bench, Result, Table, main, mean_row
from experiments.peers import tune
from experiments.suites import Row, language_of, read_split
from mhan.corpus.splits import stratified_order

CORPORA = ["gnad10k/de", "sanad/ar", "farsnews/fa", "sogou/zh"]
DOCUMENTS = 50


def _sample(data: Path, corpus: str, seed: int) -> list[Row]:
    """The documents that the config's `sample` draws."""
    rows = read_split(data, corpus, "train")
    return [
        rows[index]
        for index in sorted(stratified_order([tuple(row["labels"]) for row in rows], seed)[:DOCUMENTS])
    ]


def _svm(data: Path, corpus: str, seed: int) -> Result:
    dev, test = (read_split(data, corpus, split) for split in ("dev", "test"))
    return tune("char_svm", _sample(data, corpus, seed), dev[:200], test, language_of(corpus))


def sharing(bench: Bench) -> Table:
    small = bench.languages(CORPORA, sample=DOCUMENTS)
    runs: dict[str, list[dict[str, float]]] = {
        "character SVM": [],
        "a model per language": [],
        "one joint model": [],
    }
    for seed in range(bench.seeds or 5):
        key, overrides = f"low_resource/{seed}", {"training.seed": seed}
        svms = {
            language_of(own): bench.remember(f"{key}/svm/{own}", partial(_svm, bench.data, own, seed))
            for own in CORPORA
        }
        runs["character SVM"].append({lang: 100 * result["test"] for lang, result in svms.items()})
        runs["a model per language"].append(
            {
                lang: bench.train(f"{key}/{lang}", {lang: own}, overrides)["test"][lang]
                for lang, own in small.items()
            }
        )
        runs["one joint model"].append(
            bench.train(f"{key}/joint", bench.languages(["bbc/en"]) | small, overrides)["test"]
        )
    return Table(
        "low-resource",
        ["model", *small, "mean"],
        [mean_row(name, own, small) for name, own in runs.items()],
        "accuracy",
    )


if __name__ == "__main__":
    main(__doc__, {"sharing": sharing})
