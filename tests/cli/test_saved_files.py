"""However a table was saved, training and prediction give what they give for a clean file."""

import csv
import io
import json
import lzma

import pandas as pd
import pytest
from helpers import QUICK_FLAGS, quick, sample, write_jsonl

import mhan

ROWS = [
    {"id": f"{number:03}", "title": row["title"], "text": row["text"], "labels": row["labels"]}
    for number, row in enumerate(sample("es")[:20])
]
HEADER = [" ID", "Titular", "TEXTO ", "Etiquetas"]


def cells(separator="|"):
    return [[row["id"], row["title"], row["text"], separator.join(row["labels"])] for row in ROWS]


def table(rows, encoding, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue().encode(encoding)


def frame():
    return pd.DataFrame(cells("; "), columns=HEADER)


SAVERS = {
    "windows.csv": lambda path: path.write_bytes(
        b"sep=;\r\n" + table([HEADER, *cells(), [""] * 4], "cp1252", delimiter=";")
    ),
    "unicode.txt": lambda path: path.write_bytes(
        table([["Informe"], [], HEADER, *cells(";")], "utf-16", delimiter="\t")
    ),
    "MAC.CSV.xz": lambda path: path.write_bytes(
        lzma.compress(table([HEADER, *cells()], "utf-8-sig", lineterminator="\r"))
    ),
    "array.json": lambda path: path.write_text(json.dumps(ROWS, indent=2)),
    "book.xlsx": lambda path: frame().to_excel(path, index=False, startrow=2),
    "table.parquet": lambda path: frame().to_parquet(path),
}


def outcome(path):
    model = quick(path, training__max_epochs=1, training__min_epoch_steps=2)
    return [prediction.to_dict() for prediction in model.predict(path)]


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return outcome(write_jsonl(tmp_path_factory.mktemp("clean") / "news.jsonl", ROWS))


@pytest.mark.parametrize("name", SAVERS)
def test_the_same_model_and_the_same_predictions(name, clean, tmp_path):
    SAVERS[name](tmp_path / name)
    assert outcome(tmp_path / name) == clean


def test_columns_of_zeros_and_ones_train_one_set_and_are_remembered(tmp_path, run_cli):
    names = sorted({label for row in ROWS for label in row["labels"]})[:3]
    flags = [{"copy": row["text"], **{name: int(name in row["labels"]) for name in names}} for row in ROWS]
    path, model = tmp_path / "flags.csv", tmp_path / "model"
    pd.DataFrame(flags).to_csv(path, index=False)
    columns = ["--text-column", "copy", *(part for name in names for part in ("--label-column", name))]
    assert run_cli("train", path, "--out", model, *columns, *QUICK_FLAGS).code == 0
    assert [sorted(labels) for labels in mhan.load(model).label_sets.values()] == [names]
    assert run_cli("evaluate", model, path).code == 0
