"""What every experiment shares: its command line, remembered runs, and the files that a table becomes."""

import argparse
import json
import logging
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np

import mhan
from experiments.results import remember
from experiments.suites import Row, language_of, split_path
from mhan.decision.combiner import Combiner
from mhan.evaluation.metrics import headline
from mhan.model import Classifier

Result = dict[str, Any]


@dataclass(frozen=True)
class Table:
    """Each row is a name and its numbers. The plot shows the columns in `plotted`, or all. The rows
    of a table that `is_series` follow each other in time, so its plot has lines."""

    name: str
    header: list[str]
    rows: Sequence[tuple[str, Sequence[float | None]]]
    unit: str = "score"
    digits: int = 1
    plotted: slice | None = None
    is_series: bool = False


@dataclass(frozen=True)
class Bench:
    data: Path
    out: Path
    full: bool
    seeds: int | None = None

    def languages(self, corpora: Iterable[str], **keys: Any) -> dict[str, Any]:
        """A config's `languages`, each corpus with the splits that it has."""
        return {
            language_of(corpus): {
                split: str(path)
                for split in ("train", "dev", "test")
                if (path := split_path(self.data, corpus, split)).exists()
            }
            | keys
            for corpus in corpora
        }

    def remember(self, key: str, compute: Callable[[], Result]) -> Result:
        return remember(self.out, f"full/{key}" if self.full else key, compute)

    def train(
        self,
        key: str,
        languages: Mapping[str, Any],
        overrides: Mapping[str, Any],
        measure: Callable[[mhan.Model], Result] | None = None,
    ) -> Result:
        """Each language's `dev` and `test` score from 0 to 100, and whatever else `measure` finds."""

        def compute() -> Result:
            started = time.process_time()
            model = mhan.train({"languages": languages}, overrides)
            seconds = time.process_time() - started
            return {
                **scores_of(model.metrics["results"]),
                "cpu_seconds": seconds,
                "history": model.metrics["history"],
                "parameters": model.info()["parameters"],
                **(measure(model) if measure else {}),
            }

        return self.remember(key, compute)

    def model(self, name: str, languages: Mapping[str, Any]) -> Path:
        """The folder of a default model, trained if it is not there yet."""
        folder = self.out / "models" / name
        if not folder.exists():
            mhan.train({"languages": languages}).save(folder)
        return folder


def scores_of(results: Iterable[Result]) -> Result:
    scores: Result = {"dev": {}, "test": {}, "calibration_error": {}}
    for result in results:
        split = result.get("split", "test")
        scores[split][result["lang"]] = 100 * headline(result)
        if split == "test":
            scores["calibration_error"][result["lang"]] = result["calibration_error"]
    return scores


def network_alone(model: mhan.Model, rows: list[Row]) -> dict[str, float]:
    """Each language's score on `rows` without the scorers of words."""
    return scores_of(without_scorers_of_words(model).evaluate(rows)["results"])["test"]


def without_scorers_of_words(model: mhan.Model) -> mhan.Model:
    def alone(classifier: Classifier) -> Classifier:
        heads = tuple(scorer for scorer in classifier.scorers if not scorer.learns_words)
        if classifier.proposers:
            kinds = tuple(scorer.kind for scorer in heads)
            return Classifier.unfitted(classifier.label_set, heads, kinds, trained=True)
        weights = {
            name: classifier.combiner.weights[name] for scorer in heads for name in scorer.usual_weights
        }
        combiner = Combiner(weights, classifier.combiner.bias)
        return replace(classifier, scorers=heads, combiner=combiner, cascade=None)

    classifiers = {route: alone(classifier) for route, classifier in model._stored.classifiers.items()}
    return mhan.Model(replace(model._stored, classifiers=classifiers))


def mean_row(
    name: str, runs: Sequence[Mapping[str, float]], languages: Iterable[str]
) -> tuple[str, list[float | None]]:
    """Each language's mean over the runs, then the mean of those."""
    means = [mean(run[lang] for run in runs) for lang in languages]
    return name, [*means, mean(means)]


def main(description: str | None, tables: Mapping[str, Callable[[Bench], Table]]) -> None:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that data_prep wrote")
    parser.add_argument("--out", type=Path, default=Path("runs/results"), help="where results are kept")
    parser.add_argument("--only", nargs="+", choices=list(tables), default=list(tables), help="which tables")
    parser.add_argument("--full", action="store_true", help="do not subsample")
    parser.add_argument("--seeds", type=int, help="how many, where a table is a mean over seeds")
    args = parser.parse_args()
    logging.getLogger("mhan").setLevel(logging.ERROR)
    for name in args.only:
        table = tables[name](Bench(args.data, args.out, args.full, args.seeds))
        print(publish(table, args.out / ("full/tables" if args.full else "tables")), flush=True)


def publish(table: Table, folder: Path) -> str:
    """Write the table as JSON, Markdown and a plot; gives the Markdown."""
    lines = [table.header, ["---", *["--:"] * (len(table.header) - 1)]]
    lines += [
        [name, *("–" if value is None else f"{value:,.{table.digits}f}" for value in values)]
        for name, values in table.rows
    ]
    markdown = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    folder.mkdir(parents=True, exist_ok=True)
    content = {key: value for key, value in asdict(table).items() if key not in ("plotted", "is_series")}
    (folder / f"{table.name}.json").write_text(
        json.dumps(content, indent=1, ensure_ascii=False), encoding="utf-8"
    )
    (folder / f"{table.name}.md").write_text(markdown, encoding="utf-8")
    (_plot_series if table.is_series else _plot)(table, folder / f"{table.name}.png")
    return markdown


def _plot_series(table: Table, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4), layout="constrained")
    axes, names = figure.subplots(), [name for name, _ in table.rows]
    for column in range(len(table.header) - 1)[table.plotted or slice(None)]:
        values = np.array([row[column] for _, row in table.rows], float)
        axes.plot(names, values, marker="osD^v"[column % 5], label=table.header[column + 1], alpha=0.8)
    axes.set(xlabel=table.header[0], ylabel=table.unit)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper")
    figure.savefig(path, dpi=100)


def _plot(table: Table, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 1.5 + 0.35 * len(table.rows)), layout="constrained")
    axes = figure.subplots()
    names = [name.strip("*").replace("`", "") for name, _ in table.rows]
    for column in range(len(table.header) - 1)[table.plotted or slice(None)]:
        values = np.array([row[column] for _, row in table.rows], float)
        axes.plot(
            values, range(len(names)), "os^Dv<>ph*"[column % 10], label=table.header[column + 1], alpha=0.8
        )
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel=table.unit, ylim=(len(names) - 0.5, -0.5))
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper")
    figure.savefig(path, dpi=120)
