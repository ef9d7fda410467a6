"""Thousands of labels in a language that was never trained: TIB-SID's German subjects on English records.

A model learns the first 12,000 German training records. It is scored on the first 1,500 test records of each
language, and adapted on 3,000 English training records without their labels.
"""

import csv
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import mhan
from experiments.harness import Bench, Result, Table, main, without_scorers_of_words
from experiments.processes import write_json_lines
from experiments.ranking_peers import Omikuji, run_peer
from experiments.suites import Row, read_split

_TRAIN, _DEV, _TEST, _UNLABELLED, _ENGLISH_TRAIN = 12_000, 1000, 1500, 3000, 2000
_MEASURES = ("nDCG@5", "micro-F1", "labels a record")


@dataclass(frozen=True)
class Records:
    """With `codes`, each label is replaced by its code, and one that has none gets one."""

    bench: Bench
    codes: dict[str, str] | None = None

    def rows(self, lang: str, split: str, count: int) -> list[Row]:
        return [
            Row(id=row["id"], lang=lang, title=row["title"], text=row["text"], labels=self._labels(row))
            for row in read_split(self.bench.data, f"tib_sid/{lang}", split)[:count]
        ]

    def files(self, lang: str, train: int) -> dict[str, Path]:
        counts = {"train": train, "dev": _DEV}
        return {
            split: write_json_lines(self._path(f"{lang}-{split}.jsonl"), self.rows(lang, split, count))
            for split, count in counts.items()
        }

    def unlabelled(self) -> Path:
        texts = [
            {"title": row["title"], "text": row["text"]} for row in self.rows("en", "train", _UNLABELLED)
        ]
        return write_json_lines(self._path("unlabelled.jsonl"), texts)

    def vocabulary(self) -> Path:
        """Write the subjects of both languages' whole training splits. No dev or test label is read."""
        rows = (
            row for lang in ("de", "en") for row in read_split(self.bench.data, f"tib_sid/{lang}", "train")
        )
        labels = sorted({label for row in rows for label in row["labels"]})
        with (path := self._path("subjects.csv")).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([("id", "name"), *zip(labels, labels, strict=True)])
        return path

    def german_model(self, **keys: Any) -> mhan.Model:
        return mhan.train({"languages": {"de": self.files("de", _TRAIN)}, **keys})

    def scores(self, model: mhan.Model, languages: tuple[str, ...] = ("de", "en")) -> list[float]:
        """Give the `_MEASURES` for each language's test records."""
        scores = []
        for rows in (self.rows(lang, "test", _TEST) for lang in languages):
            (result,), given = model.evaluate(rows)["results"], model.predict(rows)
            scores += [100 * result["ndcg_at_k"]["5"], 100 * result["micro_f1"]]
            scores.append(sum(len(prediction.labels) for prediction in given) / len(rows))
        return scores

    def _labels(self, row: Row) -> list[str]:
        if (codes := self.codes) is None:
            return row["labels"]
        return [codes.setdefault(label, f"{len(codes):06}") for label in row["labels"]]

    def _path(self, name: str) -> Path:
        (folder := self.bench.out / "crossing").mkdir(parents=True, exist_ok=True)
        return folder / name


def _default(records: Records) -> Result:
    model = records.german_model()
    models = {
        "the whole model": model,
        "the network alone": without_scorers_of_words(model),
        "adapted": model.extend({"languages": {"en": {"unlabelled": records.unlabelled()}}}),
    }
    return {name: records.scores(version) for name, version in models.items()}


def _with_vocabulary(records: Records) -> Result:
    return {"with a vocabulary": records.scores(records.german_model(vocabulary=records.vocabulary()))}


def _accurate(records: Records) -> Result:
    return {"`accurate`": records.scores(records.german_model(preset="accurate"))}


def _disjoint(records: Records) -> Result:
    """English records under a label set of their own, with and without the German ones beside them."""
    english = {"en": records.files("en", _ENGLISH_TRAIN)}
    configs = {"alone": english, "beside German": english | {"de": records.files("de", _TRAIN)}}
    return {name: records.scores(mhan.train({"languages": each}), ("en",)) for name, each in configs.items()}


def _table(name: str, bench: Bench) -> Table:
    run = {"vocabulary": _with_vocabulary, "accurate": _accurate, "disjoint": _disjoint}.get(name, _default)
    rows = bench.remember(f"crossing/{name}", partial(run, Records(bench, {} if name == "codes" else None)))
    languages = ("en",) if name == "disjoint" else ("de", "en")
    header = [f"{lang}, {measure}" for lang in languages for measure in _MEASURES]
    return Table(f"crossing-{name}", ["model", *header], list(rows.items()))


def peer(bench: Bench) -> Table:
    """Omikuji on the German records. It cannot cross languages."""
    sizes = {"train": _TRAIN, "dev": _DEV, "test": _TEST}
    splits = (Records(bench).rows("de", split, count) for split, count in sizes.items())
    result = bench.remember("crossing-omikuji", lambda: run_peer(Omikuji, *splits))
    scores = [result[key] for key in ("ndcg", "micro_f1", "cpu_seconds", "documents_a_second")]
    header = ["model", "de, nDCG@5", "de, micro-F1", "training, CPU s", "documents a second"]
    return Table("crossing-peer", header, [("Omikuji", scores)], plotted=slice(2))


if __name__ == "__main__":
    names = ("names", "codes", "vocabulary", "disjoint", "accurate")
    main(__doc__, {name: partial(_table, name) for name in names} | {"peer": peer})
