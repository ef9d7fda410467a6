"""Thousands of labels: TIB-SID in German and English under one label set, against Omikuji and fastText."""

import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import mhan
from experiments.costs import in_scratch
from experiments.harness import Bench, Result, Table, main
from experiments.processes import folder_megabytes, run_mhan, write_json_lines
from experiments.ranking_peers import HierarchicalFastText, Omikuji, RankingPeer, measure, run_peer
from experiments.suites import Row, read_split

CORPORA = ("tib_sid/de", "tib_sid/en")
PEERS: dict[str, Callable[[Sequence[Row]], RankingPeer]] = {
    "fastText": HierarchicalFastText,
    "Omikuji": Omikuji,
}
# Every system gets this much of dev.
_DEV_DOCUMENTS = 10_000


@dataclass(frozen=True)
class Task:
    """One in `every` training documents, and perhaps only their `titles`."""

    name: str
    every: int = 1
    titles: bool = False

    def splits(self, bench: Bench) -> list[list[Row]]:
        """Train, dev and test."""
        train, dev, test = (
            [row for corpus in CORPORA for row in read_split(bench.data, corpus, split)]
            for split in ("train", "dev", "test")
        )
        splits = [train[:: self.every], random.Random(0).sample(dev, min(_DEV_DOCUMENTS, len(dev))), test]
        return (
            [[row | {"title": "", "text": row["title"]} for row in split] for split in splits]
            if self.titles
            else splits
        )


WHOLE, TITLES = Task("whole"), Task("titles", titles=True)
TENTH, THIRD = Task("a tenth", 10), Task("a third", 3)


def _mhan(bench: Bench, task: Task, columns: Sequence[str], scratch: Path) -> Result:
    """Each of `columns` is a label set, and has its scores under its name."""
    train, dev, test = task.splits(bench)
    files = {
        name: str(write_json_lines(scratch / f"{name}.jsonl", rows))
        for name, rows in (("train", train), ("dev", dev))
    }
    config = write_json_lines(
        scratch / "run.yaml", [files | {"label_sets": {column: column for column in columns}}]
    )
    result = run_mhan("train", config, "--out", scratch / "model", cache=scratch / "cache", one_thread=True)
    model = mhan.load(scratch / "model")
    # Loading the compiled code is part of the start.
    model.predict(train[0])
    began = time.process_time()
    predictions = model.predict(test)
    result |= {
        "documents_a_second": len(test) / (time.process_time() - began),
        "size": folder_megabytes(scratch / "model"),
    }
    for name in columns:
        answers: list[Any] = [
            prediction.label_sets[name] if prediction.label_sets else vars(prediction)
            for prediction in predictions
        ]
        rows: list[Any] = test
        known = [
            (answer, row | {"labels": row[name]})
            for answer, row in zip(answers, rows, strict=True)
            if row[name]
        ]
        result[name] = measure(
            [answer["scores"] for answer, _ in known],
            [answer["labels"] for answer, _ in known],
            [row for _, row in known],
        )
    return result


def _result(bench: Bench, system: str, task: Task, columns: Sequence[str] = ("labels",)) -> Result:
    key = f"subjects/{task.name}/{system}"
    if system in PEERS:
        return bench.remember(key, lambda: run_peer(PEERS[system], *task.splits(bench)))
    result = in_scratch(bench, f"{key}-{'-'.join(columns)}", partial(_mhan, bench, task, columns))
    return result | result[columns[0]]


def _against_the_peers(task: Task, bench: Bench) -> Table:
    keys = ("micro_f1", "ndcg", "cpu_seconds", "documents_a_second", "megabytes", "size")
    rows = [(system, [*map(_result(bench, system, task).get, keys)]) for system in (*PEERS, "mhan")]
    header = [
        "system",
        "micro-F1",
        "nDCG@5",
        "training, CPU s",
        "documents a second",
        "training, peak MB",
        "model MB",
    ]
    return Table(f"subjects-{task.name}", header, rows, plotted=slice(2))


def growth(bench: Bench) -> Table:
    systems, measures = ("Omikuji", "mhan"), {"micro_f1": "micro-F1", "ndcg": "nDCG@5"}
    rows = [
        (task.name, [_result(bench, system, task)[key] for key in measures for system in systems])
        for task in (TENTH, THIRD, WHOLE)
    ]
    header = [
        "training documents",
        *(f"{system}, {name}" for name in measures.values() for system in systems),
    ]
    return Table("subjects-growth", header, rows)


def two_sets(bench: Bench) -> Table:
    """Micro-F1 of sections and subjects in one model, against a model each. Without --full, on a third."""
    task, columns = WHOLE if bench.full else THIRD, ("sections", "labels")
    alone = [_result(bench, "mhan", task, [name])["micro_f1"] for name in columns]
    joint = _result(bench, "mhan", task, columns)
    rows = [("a model each", alone), ("one model", [joint[name]["micro_f1"] for name in columns])]
    return Table("subjects-two-sets", ["model", "sections", "subjects"], rows)


if __name__ == "__main__":
    tables = {task.name: partial(_against_the_peers, task) for task in (WHOLE, TITLES)}
    main(__doc__, tables | {"growth": growth, "two-sets": two_sets})
