"""Thousands of labels in a language that was never trained: TIB-SID's German subjects on English records.

A model learns the first 12,000 German training records. It is scored on the first 1,500 test records of each
language, and adapted on 3,000 English training records without their labels.
"""

import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import mhan
from experiments.harness import Bench, Result, Table, main, without_scorers_of_words
from experiments.suites import Row, read_split

_TRAIN, _DEV, _TEST, _UNLABELLED = 12_000, 1000, 1500, 3000


def _records(bench: Bench, lang: str, split: str, count: int, codes: dict[str, str] | None) -> list[Row]:
    """With `codes`, each label is replaced by its code, and one that has none gets one."""
    rows = read_split(bench.data, f"tib_sid/{lang}", split)[:count]
    if codes is None:
        return rows
    return [
        row | {"labels": [codes.setdefault(label, f"{len(codes):06}") for label in row["labels"]]}
        for row in rows
    ]


def _written(rows: Sequence[object], path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def _scores(model: mhan.Model, rows: list[Row]) -> list[float]:
    """nDCG@5, micro-F1, and the mean number of labels that a record gets."""
    (result,) = model.evaluate(rows)["results"]
    given = sum(len(prediction.labels) for prediction in model.predict(rows))
    return [100 * result["ndcg_at_k"]["5"], 100 * result["micro_f1"], given / len(rows)]


def _run(bench: Bench, *, named: bool) -> Result:
    records, folder = partial(_records, bench, codes=None if named else {}), bench.out / "crossing"
    files = {
        split: _written(records("de", split, count), folder / f"{split}.jsonl")
        for split, count in (("train", _TRAIN), ("dev", _DEV))
    }
    model, tests = (
        mhan.train({"languages": {"de": files}}),
        [records(lang, "test", _TEST) for lang in ("de", "en")],
    )
    texts = [{"title": row["title"], "text": row["text"]} for row in records("en", "train", _UNLABELLED)]
    adapted = model.extend(
        {"languages": {"en": {"unlabelled": _written(texts, folder / "unlabelled.jsonl")}}}
    )
    models = {
        "the whole model": model,
        "the network alone": without_scorers_of_words(model),
        "adapted": adapted,
    }
    return {
        name: [score for rows in tests for score in _scores(version, rows)]
        for name, version in models.items()
    }


def crossing(bench: Bench, *, named: bool) -> Table:
    name = "crossing" if named else "crossing-codes"
    header = [
        f"{lang}, {measure}" for lang in ("de", "en") for measure in ("nDCG@5", "micro-F1", "labels a record")
    ]
    return Table(
        name, ["model", *header], list(bench.remember(name, partial(_run, bench, named=named)).items())
    )


if __name__ == "__main__":
    main(__doc__, {"names": partial(crossing, named=True), "codes": partial(crossing, named=False)})
