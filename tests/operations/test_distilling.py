import logging

import numpy as np
import pytest
from helpers import QUICK, QUICK_FLAGS, quick, sample, write_jsonl
from made_up import articles

import mhan
from mhan.data.targets import Targets


def unlabelled(rows):
    return [{key: value for key, value in row.items() if key != "labels"} for row in rows]


def score(model, rows):
    return model.evaluate(rows)["results"][0]["micro_f1"]


@pytest.fixture(scope="module")
def teacher():
    return quick(articles(300, 0))


def test_a_student_learns_from_unlabelled_files(teacher, tmp_path, run_cli):
    teacher.save(tmp_path / "teacher")
    archive = write_jsonl(tmp_path / "archive.jsonl", unlabelled(articles(400, 1)))
    run = run_cli("distil", tmp_path / "teacher", archive, "--out", tmp_path / "student", *QUICK_FLAGS)
    assert run.code == 0 and "agreement" in run.err
    student, test = mhan.load(tmp_path / "student"), articles(200, 2)
    assert student.label_sets == teacher.label_sets
    assert score(student, test) > score(teacher, test) - 0.05


def test_labels_in_the_files_are_used_and_foreign_ones_are_not(teacher, caplog):
    # The teacher knows no word of the new era, so only its labels can teach that.
    foreign = [row | {"labels": ["front page"]} for row in articles(100, 3)]
    with caplog.at_level(logging.WARNING):
        student = teacher.distil([*articles(200, 4, era=1), *foreign], overrides=QUICK)
    assert student.label_sets == teacher.label_sets and "front page" in caplog.text
    assert score(student, articles(200, 5, era=1)) > 0.75 > score(teacher, articles(200, 5, era=1))


def test_plain_texts_are_documents(model):
    student = model.distil([row["text"] for row in sample("de")], overrides=QUICK)
    assert student.languages == ["de"] and score(student, sample("de", "test")) >= 0.6


def test_a_student_learns_several_labels_a_document():
    teacher, test = quick(articles(400, 0, tags=True)), articles(200, 2, tags=True)
    student = teacher.distil(unlabelled(articles(400, 1, tags=True)), overrides=QUICK)
    assert student.info()["label_sets"]["en"]["multi_label"]
    assert score(student, test) > score(teacher, test) - 0.1


def test_a_teachers_probabilities_replace_only_its_own_labels():
    columns = {"a": 0, "b": 1}
    targets = Targets.of([["a"], ["b"]], columns).softened([{"a": 0.75, "b": 0.25}, None], columns)
    np.testing.assert_array_equal(targets.dense()[0], [[0.75, 0.25], [0, 1]])
