"""Do review queues find what matters, do corrections pay, and is drift noticed?

MasakhaNEWS in English is the newer news for topics5's BBC articles of 2005.
"""

import random
from functools import partial
from importlib.util import find_spec

import numpy as np

import mhan
from experiments.harness import Bench, Result, Table, main, scores_of
from experiments.suites import Row, language_of, read_split
from experiments.trust import TOPICS, topics_model
from mhan.data.document import ReadOptions
from mhan.io.objects import read_objects
from mhan.operations.mistakes import judged

FLIPPED = 0.05
DRAWS = 3


def newer_news(bench: Bench, split: str) -> list[Row]:
    rows = (row for row in read_split(bench.data, "masakhanews/en", split) if row["labels"] != ["health"])
    return [{**row, "labels": [row["labels"][0].replace("entertainment", "culture")]} for row in rows]


def _rows(bench: Bench, split: str) -> list[Row]:
    return [row for corpus in TOPICS for row in read_split(bench.data, corpus, split)]


def corrections(bench: Bench) -> Table:
    """Corrections come from the newer news' dev split, and the scores are on test splits."""
    model, pool, old = topics_model(bench), newer_news(bench, "dev"), _rows(bench, "train")
    newer, tests = newer_news(bench, "test"), _rows(bench, "test")

    def scores(model: mhan.Model) -> list[float]:
        return [
            score
            for rows in (newer, tests)
            for score in scores_of(model.evaluate(rows)["results"])["test"].values()
        ]

    def retrained(batch: list[Row]) -> Result:
        dev = {lang: {"dev": files["dev"]} for lang, files in bench.languages(TOPICS).items()}
        overrides = {"label_set": "topics", "languages": dev}
        return {"scores": scores(mhan.train(old + batch, overrides))}

    by_id, rows = {row["id"]: row for row in pool}, [("before", scores(model))]
    unlabelled = [{key: value for key, value in row.items() if key != "labels"} for row in pool]
    for size in (20, 100):
        queue = [by_id[row["id"]] for row in model.review(unlabelled, budget=size)]
        drawn = (random.Random(seed).sample(pool, size) for seed in range(DRAWS))
        by_chance = [scores(model.extend(corrections, update="heads", replay=old)) for corrections in drawn]
        rows += [
            (f"a queue of {size}", scores(model.extend(queue, update="heads"))),
            (f"a queue of {size}, `--replay`", scores(model.extend(queue, update="heads", replay=old))),
            (f"{size} at random, `--replay`", np.mean(by_chance, axis=0).tolist()),
        ]
    rows.append(
        (
            "retrained with the queue of 100",
            bench.remember("loop/retrained", partial(retrained, queue))["scores"],
        )
    )
    languages = dict.fromkeys(row["lang"] for row in tests)
    return Table("loop-corrections", ["corrections", "newer en", *languages], rows, "accuracy")


def _flips_found(bench: Bench, corpus: str) -> Result:
    rows, generator = read_split(bench.data, corpus, "train"), random.Random(0)
    labels = sorted({row["labels"][0] for row in rows})
    flipped = set(generator.sample(range(len(rows)), round(FLIPPED * len(rows))))
    for number in sorted(flipped):
        rows[number]["labels"] = [
            generator.choice([label for label in labels if [label] != rows[number]["labels"]])
        ]
    dev = bench.languages([corpus])[language_of(corpus)]["dev"]
    model = mhan.train(rows, {"dev": dev})
    ids = {rows[number]["id"] for number in flipped}
    found = {"mhan": float(np.mean([row["id"] in ids for row in model.review(rows, budget=len(flipped))]))}
    if find_spec("cleanlab"):
        from cleanlab.rank import get_label_quality_scores

        documents = list(read_objects(rows, ReadOptions(need_labels=True)))
        ((group, given),) = judged(model._predictor, documents, None)
        columns = np.array([labels.index(label) for (label,) in given])
        worst = np.argsort(get_label_quality_scores(columns, group.decision.probabilities))[: len(flipped)]
        found["cleanlab"] = float(np.mean([group.positions[place] in flipped for place in worst]))
    return found


def flips(bench: Bench) -> Table:
    """The share of flipped labels in a queue of that length. cleanlab has the same probabilities."""
    rows = []
    for corpus in ("bbc/en", "gnad10k/de", "sanad/ar"):
        found = bench.remember(f"loop/flips/{corpus}", partial(_flips_found, bench, corpus))
        rows.append((corpus, [100 * found[key] if key in found else None for key in ("mhan", "cleanlab")]))
    return Table("loop-flips", ["corpus", "`mhan review`", "cleanlab"], rows, "percent")


def drift(bench: Bench) -> Table:
    """In how many of 20 samples it is reported."""
    model, generator = topics_model(bench), random.Random(0)
    sources = {f"{corpus} test": read_split(bench.data, corpus, "test") for corpus in TOPICS} | {
        "newer en": newer_news(bench, "test")
    }
    rows = [
        (
            name,
            [
                sum(model.drift(generator.sample(source, size))[0]["drifted"] for _ in range(20))
                for size in (30, 200)
            ],
        )
        for name, source in sources.items()
    ]
    return Table("loop-drift", ["documents", "30 a sample", "200 a sample"], rows, "samples", 0)


if __name__ == "__main__":
    main(__doc__, {experiment.__name__: experiment for experiment in (corrections, flips, drift)})
