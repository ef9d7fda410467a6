"""The tags of hkcnews: on its own splits, and through 2020 with a model that is updated every month."""

import csv
import random
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import mhan
from experiments.harness import Bench, Result, Table, main
from experiments.processes import write_json_lines
from experiments.ranking_peers import quick_omikuji, run_peer
from experiments.suites import full_text, read_split, split_path
from mhan.text.highlights import whole_words

CORPUS = "hkcnews/zh"
# The first model learns what came before these months. A model is scored on the month after its last.
MONTHS = [*(f"2020-{month:02}" for month in range(1, 13)), "2021-01"]
RETRAINED_AFTER = ("2020-06", "2020-12")
BY_DATE = {"split.by": "date"}
# Names that are never used are drawn from the words of so many training articles.
SAMPLED = 1000


def own_splits(bench: Bench) -> Table:
    """The upper bound has a vocabulary with the names of all later tags, and as many that are never used.

    Training never sees a vocabulary's unused concepts, so one model serves with them and without.
    """
    train, dev, test = (split_path(bench.data, CORPUS, split) for split in ("train", "dev", "test"))
    keys = {"train": str(train), "dev": str(dev)}
    _made(
        bench,
        "hkcnews",
        lambda: mhan.train({"languages": {"zh": keys | {"vocabulary": str(_vocabulary(bench))}}}),
    )
    with_names = partial(mhan.load, bench.out / "models" / "hkcnews")
    models: dict[str, Callable[[], mhan.Model]] = {
        "training's tags": lambda: mhan.Model(with_names()._stored.learnt),
        "with the later tags' names": with_names,
    }
    rows = []
    for name, model in models.items():
        scores = bench.remember(f"news-archive/{name}", partial(_scores, model, test))
        rows.append((name, [scores["micro_f1"], scores["ndcg"]]))
    return Table("news-archive", ["model", "micro-F1", "nDCG@5"], rows)


def peer(bench: Bench) -> Table:
    """Training against Omikuji on characters and their pairs. Only mhan's time includes fitting on dev."""
    train, dev, test = (split_path(bench.data, CORPUS, split) for split in ("train", "dev", "test"))
    made = _made(
        bench, "hkcnews-plain", lambda: mhan.train({"languages": {"zh": {"train": train, "dev": dev}}})
    )
    model = partial(mhan.load, bench.out / "models" / "hkcnews-plain")
    ours = bench.remember("news-archive/plain", partial(_scores, model, test))
    splits = (_articles(bench.data, split) for split in ("train", "dev", "test"))
    theirs = bench.remember("news-archive/omikuji", lambda: run_peer(quick_omikuji, *splits))
    rows = [
        ("Omikuji, one tree", [theirs["micro_f1"], theirs["ndcg"], theirs["cpu_seconds"]]),
        ("mhan", [ours["micro_f1"], ours["ndcg"], made["seconds"]]),
    ]
    return Table(
        "news-archive-peer", ["model", "micro-F1", "nDCG@5", "training, CPU s"], rows, plotted=slice(2)
    )


def months(bench: Bench) -> Table:
    """Each row scores the models of the month before. `reported` is what that month's update said."""
    archive, folders = [_file(bench, "", MONTHS[0])], bench.out / "models"
    _made(bench, "hkcnews-frozen", partial(mhan.train, archive, BY_DATE))
    latest, rows = "hkcnews-frozen", []
    for month, scored, end in zip(MONTHS, MONTHS[1:], [*MONTHS[2:], "2021-02"], strict=False):
        new, test = _file(bench, month, scored), _file(bench, scored, end)
        update = _made(bench, f"hkcnews-{month}", partial(_updated, folders / latest, new, archive))
        latest, archive, retraining = f"hkcnews-{month}", [*archive, new], {}
        names = ["hkcnews-frozen", latest]
        if month in RETRAINED_AFTER:
            names.append(f"{latest}-retrained")
            retraining = _made(bench, names[-1], partial(mhan.train, archive, BY_DATE))
        frozen, updated, *retrained = (
            bench.remember(
                f"news-archive/{name} on {scored}", partial(_scores, partial(mhan.load, folders / name), test)
            )["micro_f1"]
            for name in names
        )
        figures = [frozen, updated, retrained[0] if retrained else None, update["reported"]]
        rows.append((scored, [*figures, update["seconds"], retraining.get("seconds")]))
    header = ["month", "frozen", "updated", "retrained", "reported", "update, s", "retraining, s"]
    return Table("news-archive-months", header, rows, "micro-F1", plotted=slice(4), is_series=True)


def _updated(base: Path, new: Path, archive: list[Path]) -> mhan.Model:
    return mhan.load(base).extend(new, update="heads", replay=archive)


def _made(bench: Bench, name: str, make: Callable[[], mhan.Model]) -> Result:
    """Save a model under this name, unless it is there. Give its cost, and any score on its new documents."""

    def compute() -> Result:
        started = time.process_time()
        (model := make()).save(bench.out / "models" / name)
        new = [100 * result["micro_f1"] for result in model.metrics.get("before", ())]
        return {"seconds": time.process_time() - started, "reported": new[0] if new else None}

    return bench.remember(f"news-archive/{name}", compute)


def _scores(model: Callable[[], mhan.Model], path: Path) -> Result:
    (result,) = model().evaluate(path)["results"]
    return {"micro_f1": 100 * result["micro_f1"], "ndcg": 100 * result["ndcg_at_k"]["5"]}


@cache
def _articles(data: Path, split: str = "train") -> list[Any]:
    return read_split(data, CORPUS, split)


def _file(bench: Bench, start: str, end: str) -> Path:
    """Write the articles from the month `start` up to the month `end`, as a newsroom would export them."""
    path = bench.out / "news-archive" / f"before-{end}.jsonl"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_json_lines(path, (row for row in _articles(bench.data) if start <= row["date"] < end))
    return path


def _vocabulary(bench: Bench) -> Path:
    """List every tag. For each that training lacks, add a word from the articles that is no tag."""
    known, *later = (
        {tag for row in _articles(bench.data, split) for tag in row["labels"]}
        for split in ("train", "dev", "test")
    )
    tags, generator = known.union(*later), random.Random(0)
    texts = map(full_text, generator.sample(_articles(bench.data), SAMPLED))
    words = {text[start:end] for text in texts for start, end in whole_words(text, "zh") if end - start > 1}
    unused = generator.sample(sorted(filter(str.isalpha, words - tags)), len(tags - known))
    path = bench.out / "news-archive" / "vocabulary.csv"
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("id", "name_zh"), *((name, name) for name in sorted({*tags, *unused}))])
    return path


if __name__ == "__main__":
    main(__doc__, {experiment.__name__: experiment for experiment in (own_splits, peer, months)})
