import csv
import json
import pickle
from dataclasses import replace
from datetime import date
from pathlib import Path

import pytest
from helpers import SAMPLE, sample

import mhan

OLD = ["format-1/recurrent", "format-2/style", "format-3/flat"]


def test_every_prediction_and_table_names_its_model(model, model_folder, run_cli, tmp_path):
    rows = [sample("en", "test")[0], {"text": ""}]
    assert [prediction.to_dict()["model"] for prediction in model.predict(rows)] == [model.id] * 2
    run_cli("predict", model_folder, SAMPLE / "en.test.jsonl", "--out", tmp_path / "out.csv")
    table = csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    assert {row["mhan_model"] for row in table} == {model.id}


def test_the_id_follows_the_content(model):
    stored = model._stored
    assert mhan.Model(replace(stored, generations=(), metrics={})).id == mhan.Model(replace(stored)).id
    route, classifier = next(iter(stored.classifiers.items()))
    moved = replace(classifier, thresholds=classifier.thresholds / 2)
    changed = mhan.Model(replace(stored, classifiers=stored.classifiers | {route: moved}))
    assert changed.id not in (model.id, mhan.Model(replace(stored)).id)


@pytest.mark.parametrize("name", OLD)
def test_an_old_model_keeps_its_id_and_is_not_hashed(name, tmp_path, monkeypatch):
    monkeypatch.setattr("mhan.storage.identity.take_apart", None)
    old = mhan.load(Path(__file__).parent / name)
    old.save(tmp_path / "again")
    assert old.id == mhan.load(tmp_path / "again").id == pickle.loads(pickle.dumps(old)).id
    assert (len(old.id), old.info()["parent"], old.info()["generations"]) == (12, None, [])


def test_info_gives_the_line_of_descent(model, run_cli, tmp_path):
    rows = [row | {"labels": ["novel"]} for row in sample("en", "test")[:3]] + sample("en", "test")[3:]
    extended = model.extend(rows, update="heads")
    calibrated = extended.calibrate(sample("de", "test"))
    calibrated.save(tmp_path / "model")
    about = json.loads(run_cli("info", tmp_path / "model", "--json").out)
    assert (about["id"], about["parent"]) == (calibrated.id, extended.id)
    assert date.fromisoformat(about["created"]).year >= 2025
    assert [(each["operation"], each["id"], each["parent"]) for each in about["generations"]] == [
        ("train", model.id, None),
        ("extend", extended.id, model.id),
        ("calibrate", calibrated.id, extended.id),
    ]
    printed = run_cli("info", tmp_path / "model").out
    assert "1 label added to en (novel)" in printed
