"""Does `mhan discover` find the large new subjects of hkcnews, and keep quiet on what a model knows?"""

import random
import time
from functools import cache
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import mhan
from experiments.harness import Bench, Table, main
from experiments.suites import read_split

# Each tag, the month of its first use, and the month to find it in.
SUBJECTS = {
    "extradition bill": ("逃犯條例", "2019-02", "2019-04"),
    "coronavirus": ("武漢肺炎", "2020-01", "2020-01"),
    "security law": ("港版國安法", "2020-05", "2020-05"),
}
# Without --full, a model learns a random sample of so many articles.
SAMPLED, HELD_OUT = 2500, 500


@cache
def _articles(data: Path) -> list[Any]:
    return read_split(data, "hkcnews/zh", "train")


def _model(bench: Bench, month: str) -> tuple[mhan.Model, list[Any]]:
    """A model of the articles before this month, and a month's worth of those that it has not learnt."""
    rows = [row for row in _articles(bench.data) if row["date"] < month]
    random.Random(0).shuffle(rows)
    folder = bench.out / "models" / f"hkcnews-before-{month}{'-full' * bench.full}"
    if not folder.exists():
        learnt = rows[HELD_OUT:][: None if bench.full else SAMPLED]
        mhan.train(learnt, {} if bench.full else {"training.max_epochs": 2}).save(folder)
    return mhan.load(folder), rows[:HELD_OUT]


def subjects(bench: Bench) -> Table:
    """The best of the first three subjects, and how many are found among articles like the training ones."""
    rows = []
    for name, (tag, first_used, month) in SUBJECTS.items():
        model, usual = _model(bench, first_used)
        articles = [row for row in _articles(bench.data) if row["date"].startswith(month)]
        tagged = {row["id"] for row in articles if tag in row["labels"]}
        found = model.discover(articles)["subjects"]
        print(name, [(subject["name"], len(subject["documents"])) for subject in found])
        groups = [set(subject["documents"]) for subject in found[:3]] or [set()]
        best = max(groups, key=lambda group: len(group & tagged))
        shares = [100 * len(best & tagged) / max(len(whole), 1) for whole in (best, tagged)]
        in_usual = len(model.discover(usual)["subjects"])
        rows.append((name, [len(articles), len(found), groups.index(best) + 1, *shares, in_usual]))
    header = ["subject", "articles", "subjects", "rank", "precision", "recall", "subjects in usual articles"]
    return Table("discovery-subjects", header, rows, "percent", 0, slice(3, 5))


def sections(bench: Bench) -> Table:
    """A model of five sections, on newer articles. Some of those are about health, which is no section."""
    model, rows = mhan.load(bench.model("topics5-en", bench.languages(["topics5/en"]))), []
    articles = read_split(bench.data, "masakhanews/en", "test")
    on_health = {row.get("id") for row in articles if row["labels"] == ["health"]}
    for subject in model.discover(articles)["subjects"]:
        rows.append(
            (subject["name"], [len(subject["documents"]), len(on_health & set(subject["documents"]))])
        )
    return Table("discovery-sections", ["subject", "articles", "about health"], rows, "articles", 0)


def speed(bench: Bench) -> Table:
    """The articles from 2020 on, repeated where there are too few."""
    model, rows = _model(bench, "2020-01")[0], []
    later = [row for row in _articles(bench.data) if row["date"] >= "2020"]
    for count in (2000, 100_000):
        started = time.process_time()
        found = model.discover(list(islice(cycle(later), count)))["subjects"]
        rows.append((f"{count:,}", [time.process_time() - started, len(found)]))
    return Table("discovery-speed", ["articles", "CPU seconds", "subjects"], rows, "seconds", 1, slice(1))


if __name__ == "__main__":
    main(__doc__, {experiment.__name__: experiment for experiment in (subjects, sections, speed)})
