"""mhan's default preset against the peers: one model per suite, test scores, the mean of three seeds."""

from functools import partial
from statistics import mean

import mhan
from experiments.harness import Bench, Result, Table, main, scores_of
from experiments.peers import tune_on_corpus
from experiments.results import remember
from experiments.suites import SUITES, language_of, read_split
from mhan.scorers.linear.typesetting import stripped

_PEERS = {"fasttext": "fastText", "word_svm": "word SVM", "char_svm": "character SVM"}


def first_run(bench: Bench, suite: str) -> Result:
    return _run(bench, suite, 0)


def runs(bench: Bench, suite: str) -> list[Result]:
    return [_run(bench, suite, seed) for seed in range(bench.seeds or 3)]


def _run(bench: Bench, suite: str, seed: int) -> Result:
    def measure(model: mhan.Model) -> Result:
        # Other experiments measure the first seed's model.
        if not seed:
            model.save(bench.out / "models" / suite, overwrite=True)
        rows = (row for corpus in SUITES[suite] for row in read_split(bench.data, corpus, "test"))
        bare = [row | {"title": stripped(row["title"]), "text": stripped(row["text"])} for row in rows]
        return {"stripped": scores_of(model.evaluate(bare)["results"])["test"]}

    return bench.train(
        f"accuracy/{suite}/{seed}", bench.languages(SUITES[suite]), {"training.seed": seed}, measure
    )


def suite_table(suite: str, bench: Bench) -> Table:
    ours = runs(bench, suite)
    rows: list[tuple[str, list[float]]] = []
    for corpus in SUITES[suite]:
        peers = [
            remember(bench.out, f"peers/{corpus}/{peer}", partial(tune_on_corpus, peer, bench.data, corpus))
            for peer in _PEERS
        ]
        means = [
            mean(run[key][language_of(corpus)] for run in ours)
            for key in ("test", "stripped", "calibration_error")
        ]
        rows.append((corpus, [*(100 * peer["test"] for peer in peers), *means[:2], 100 * means[2]]))
    rows.append(("**mean**", [mean(column) for column in zip(*(values for _, values in rows), strict=True)]))
    header = ["corpus", *_PEERS.values(), "mhan", "mhan, stripped", "mhan's calibration error, %"]
    return Table(suite, header, [(name, list(values)) for name, values in rows], plotted=slice(4))


if __name__ == "__main__":
    main(__doc__, {suite: partial(suite_table, suite) for suite in SUITES})
