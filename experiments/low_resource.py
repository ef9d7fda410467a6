"""Does sharing pay? 50 documents in each of four languages, each with its own labels, beside English."""

from functools import partial
from pathlib import Path

import mhan
from experiments.harness import Bench, Result, Table, main, mean_row, network_alone
from experiments.peers import tune
from experiments.suites import Row, language_of, read_split
from mhan.data.splits import stratified_order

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


def _alone(data: Path, corpora: list[str], model: mhan.Model) -> Result:
    return {
        "alone": network_alone(model, [row for corpus in corpora for row in read_split(data, corpus, "test")])
    }


def _one_seed(bench: Bench, seed: int) -> dict[str, dict[str, float]]:
    def train(name: str, corpora: list[str], others: list[str], overrides: Result) -> Result:
        languages = bench.languages(others) | bench.languages(corpora, sample=DOCUMENTS)
        # Only the default preset is also reported without its linear model.
        measure = None if overrides else partial(_alone, bench.data, corpora)
        return bench.train(f"{key}/{name}", languages, {"training.seed": seed, **overrides}, measure)

    key = f"low_resource/{seed}"
    svms = {
        language_of(corpus): bench.remember(f"{key}/svm/{corpus}", partial(_svm, bench.data, corpus, seed))
        for corpus in CORPORA
    }
    apart = {language_of(corpus): train(language_of(corpus), [corpus], [], {}) for corpus in CORPORA}
    joint = train("joint", CORPORA, ["bbc/en"], {})
    unaided = train("unaided", CORPORA, ["bbc/en"], {"training.scarce_below": 0})
    paper = {"preset": "pappas2017", "model.share": "both"}
    hans = {
        language_of(corpus): train(f"han/{language_of(corpus)}", [corpus], [], paper) for corpus in CORPORA
    }
    return {
        "character SVM": {lang: 100 * result["test"] for lang, result in svms.items()},
        "a model per language": {lang: result["test"][lang] for lang, result in apart.items()},
        "one joint model": joint["test"],
        "one joint model, `scarce_below: 0`": unaided["test"],
        "the network alone, one per language": {
            lang: result["alone"][lang] for lang, result in apart.items()
        },
        "the network alone, joint": joint["alone"],
        "`pappas2017`, a HAN per language": {lang: result["test"][lang] for lang, result in hans.items()},
        "`pappas2017`, MHAN-Both": train("mhan-both", CORPORA, ["bbc/en"], paper)["test"],
    }


def sharing(bench: Bench) -> Table:
    runs = [_one_seed(bench, seed) for seed in range(bench.seeds or 5)]
    languages = [language_of(corpus) for corpus in CORPORA]
    return Table(
        "low-resource",
        ["model", *languages, "mean"],
        [mean_row(name, [run[name] for run in runs], languages) for name in runs[0]],
        "accuracy",
    )


if __name__ == "__main__":
    main(__doc__, {"sharing": sharing})
