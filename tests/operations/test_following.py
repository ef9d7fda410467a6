"""A model that follows a dated archive, on made-up words."""

import logging
from dataclasses import replace

import numpy as np
import pytest
from helpers import QUICK, quick, write_jsonl
from made_up_tags import NAMES, archive, micro_f1

import mhan
from mhan.model import Route
from mhan.report.tables import print_training

OLD, NEWEST = range(30), range(25, 35)


def dated(rows, year):
    return [row | {"date": f"{year}-01-{1 + 28 * at // len(rows):02}"} for at, row in enumerate(rows)]


TRAIN, DEV = dated(archive(480, 0, OLD), 2019), dated(archive(120, 1, NEWEST), 2020)


@pytest.fixture(scope="module", params=["tree", "flat"])
def by_date(request):
    return quick(DEV + TRAIN, split__by="date", split__dev=0.2, model__solver=request.param)


def test_the_newest_documents_are_learnt_with_their_labels(by_date):
    assert set(by_date.label_sets["en"]) == set(NAMES[:35])
    assert micro_f1(by_date, archive(100, 2, NEWEST)) > 0.75
    assert micro_f1(by_date, archive(100, 3, OLD)) > 0.75
    (generation,) = by_date.info()["generations"]
    assert generation["learnt"][0]["documents"] == by_date.info()["languages"]["en"]["documents"] == 600


def test_dev_is_scored_before_it_is_learnt_and_never_afterwards(by_date, caplog, capsys):
    (dev,) = by_date.metrics["results"]
    assert dev["learnt_afterwards"] and dev["per_label"][NAMES[34]]["f1"] == 0
    print_training(by_date.metrics)
    assert "scored before" in capsys.readouterr().out
    assert micro_f1(by_date, DEV) > dev["micro_f1"] + 0.2 and "flatter" in caplog.text
    with pytest.raises(mhan.MhanError):
        by_date.calibrate(DEV)
    assert by_date.extend(DEV[:20], update="heads").metrics["before"] == []


@pytest.mark.parametrize("by_date", ["flat"], indirect=True)
def test_an_extension_splits_by_date_as_its_model_did_if_it_has_dates(by_date, caplog):
    def learnt(model):
        return model.info()["generations"][-1]["learnt"][0]["documents"]

    new = archive(100, 4, range(30, 40))
    undated = by_date.extend(new, update="heads")
    assert learnt(undated) == 90 and "en is split at random" in caplog.text
    newer = dated(archive(100, 5, range(30, 40)), 2021)
    assert learnt(undated.extend(newer, update="all")) == 100
    assert learnt(by_date.extend(newer, update="heads", overrides={"split.by": "random"})) == 90


def test_a_dev_document_with_two_labels_does_not_stop_a_single_label_set():
    single = [row | {"labels": row["labels"][:1]} for row in TRAIN[:90] + DEV[:9]]
    model = quick([*single, DEV[-1] | {"labels": [*map(str, NAMES[:2])]}], split__by="date")
    assert model.info()["languages"]["en"]["documents"] == 99


@pytest.mark.parametrize("by_date", ["tree"], indirect=True)
def test_a_small_update_learns_every_document_and_reports_the_old_models_score(by_date, caplog):
    caplog.set_level(logging.WARNING)
    new = dated(archive(150, 4, range(30, 40)), 2021)
    updated = by_date.extend(new, update="heads", replay=TRAIN + DEV)
    assert updated.info()["languages"]["en"]["documents"] == 750 and updated.metrics["results"] == []
    (before,) = updated.metrics["before"]
    assert (before["split"], before["micro_f1"]) == ("new", pytest.approx(micro_f1(by_date, new)))
    assert micro_f1(updated, archive(100, 5, range(30, 40))) > 0.75
    assert micro_f1(updated, archive(100, 3, OLD)) > 0.75 and "lose recall" not in caplog.text
    assert updated._stored.spec.config.training.min_epoch_steps == QUICK["training.min_epoch_steps"]
    held_out = by_date.extend(new, update="heads", overrides={"split.dev": 0.2})
    assert [result["documents"] for result in held_out.metrics["results"]] == [30]


@pytest.mark.parametrize("by_date", ["tree"], indirect=True)
def test_only_documents_on_many_subjects_move_the_stacker(by_date):
    def stacker(labels):
        model = by_date.extend(archive(150, 4, labels), update="heads") if labels else by_date
        return model._stored.classifiers["en", "en"].combiner.stacker.linear.tolist()

    assert stacker(range(30, 40)) == stacker(None) != stacker(range(40))


@pytest.mark.parametrize("by_date", ["tree"], indirect=True)
def test_a_rename_beside_an_update_changes_nothing_but_the_name(by_date, caplog):
    new, renames = dated(archive(150, 4, range(40)), 2021), {str(name): name.upper() for name in NAMES[:20]}
    plain, renamed = (
        by_date.extend(new, update="heads", overrides={"labels.rename": edits}) for edits in ({}, renames)
    )
    assert renamed.metrics["before"][0]["micro_f1"] == plain.metrics["before"][0]["micro_f1"]
    assert "held-out" not in caplog.text
    old, moved = (model._stored.classifiers["en", "en"].thresholds for model in (plain, renamed))
    np.testing.assert_array_equal(moved, old)


@pytest.mark.parametrize("by_date", ["tree"], indirect=True)
def test_a_renamed_tag_is_still_found_by_its_old_name_after_an_update(by_date):
    renamed = by_date.extend({"labels": {"rename": {str(NAMES[3]): "other"}}}, update="heads")
    rows = [row for row in archive(300, 5, OLD) if NAMES[3] in row["text"]]
    updated = renamed.extend(archive(60, 4, range(30, 40)), update="heads")
    assert all("other" in prediction.labels for prediction in updated.predict(rows))


@pytest.mark.parametrize("by_date", ["tree"], indirect=True)
def test_no_threshold_falls_to_zero_when_all_of_them_fall(by_date):
    stored, thresholds = by_date._stored, np.float32([0.15] + [0.7] * 34)
    classifier = replace(stored.classifiers["en", "en"], thresholds=thresholds)
    base = mhan.Model(replace(stored, classifiers=stored.classifiers | {Route("en", "en"): classifier}))
    moved = base.extend(archive(250, 4, range(40)), update="heads")._stored.classifiers["en", "en"].thresholds
    assert 0 < moved[0] < 0.15 and moved[1] < 0.55


@pytest.mark.parametrize("by_date", ["tree"], indirect=True)
def test_info_and_the_card_say_which_documents_were_learnt_after_their_score(by_date, run_cli, tmp_path):
    by_date.save(tmp_path / "0")
    assert "also learnt the dev" in run_cli("info", tmp_path / "0").out
    assert "then learnt" in (tmp_path / "0" / "README.md").read_text()
    by_date.extend(archive(60, 4, range(30, 40)), update="heads").save(tmp_path / "1")
    assert "on 60 new documents" in run_cli("info", tmp_path / "1").out


def test_a_run_that_stops_while_it_learns_dev_resumes_to_the_same_model(run_cli, tmp_path, monkeypatch):
    (concepts := tmp_path / "v.csv").write_text("\n".join(["id", *NAMES[:70]]))
    quick(TRAIN[:200], vocabulary=concepts, model__solver="tree").save(tmp_path / "base")
    new = write_jsonl(tmp_path / "new.jsonl", TRAIN[200:] + DEV)
    command = ["extend", tmp_path / "base", new, "--update", "heads", "--set", "split.by=date", "--out"]
    assert run_cli(*command, tmp_path / "whole").code == 0

    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("mhan.operations.apply.with_scores", stop)
        assert run_cli(*command, tmp_path / "resumed").code == 130
    assert run_cli(*command, tmp_path / "resumed", "--resume").err.count("finished before") == 2
    assert mhan.load(tmp_path / "resumed").info()["id"] == mhan.load(tmp_path / "whole").info()["id"]
