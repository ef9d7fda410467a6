"""A model that follows a dated archive, on made-up words."""

import logging

import pytest
from helpers import QUICK, quick
from made_up_tags import NAMES, archive, micro_f1

import mhan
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
