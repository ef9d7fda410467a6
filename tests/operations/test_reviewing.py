"""Queues for review, and their way back into `extend`."""

import csv
import json
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pytest
from helpers import ROOT, quick, sample, write_jsonl
from made_up import SUBJECTS, articles

import mhan
from mhan import MhanError
from mhan.data.document import Columns, ReadOptions
from mhan.io.reader import read_objects

NEW = articles(200, 20)
TRUTH = {row["id"]: row["labels"][0] for row in NEW}
UNLABELLED = [{key: value for key, value in row.items() if key != "labels"} for row in NEW]


def documents_of(model, lang="en"):
    return model.info()["languages"][lang]["documents"]


def test_the_queue_has_the_doubtful_once_each(desk):
    rows = desk.review(UNLABELLED * 2, budget=20)
    assert len({row["id"] for row in rows}) == 20
    wrong = np.mean(
        [prediction.labels != row["labels"] for prediction, row in zip(desk.predict(NEW), NEW, strict=True)]
    )
    assert np.mean([row["mhan_suggestion"] != TRUTH[row["id"]] for row in rows]) > 2 * wrong
    assert all(row["mhan_runner_up"] in set(SUBJECTS) - {row["mhan_suggestion"]} for row in rows)
    assert all(
        word in row["text"].split() for row in rows for word in row["mhan_words"].replace(",", "").split()
    )


def test_near_copies_do_not_fill_the_queue(desk):
    (worst,) = desk.review(UNLABELLED, budget=1)
    copies = [{"id": "copy", "lang": "en", "text": f"{worst['text']} {n}"} for n in range(10)]
    assert sum(row["id"] == "copy" for row in desk.review(UNLABELLED + copies, budget=10)) <= 2


@pytest.mark.parametrize("solver", ["flat", "tree"])
def test_wrong_labels_that_were_trained_on_are_found(solver):
    rows = articles(300, 0)
    for row in rows[:15]:
        row["labels"] = [SUBJECTS[(SUBJECTS.index(row["labels"][0]) + 1) % 4]]
    queue = quick(rows, model__solver=solver).review(rows, budget=15)
    found = [row for row in queue if row["id"] in {flipped["id"] for flipped in rows[:15]}]
    # A fifth of these articles are ambiguous, and a random queue would find one.
    assert len(found) >= 7 and all(row["mhan_current"] != row["mhan_suggestion"] for row in found)


def test_a_filled_workbook_goes_into_extend_and_its_old_labels_do_not(desk, desk_folder, run_cli, tmp_path):
    file, sheet = write_jsonl(tmp_path / "new.jsonl", NEW), tmp_path / "queue.xlsx"
    assert run_cli("review", desk_folder, file, "--budget", 8, "--out", sheet).code == 0
    assert "somebody's answers" in run_cli("review", desk_folder, file, "--out", sheet).err
    extend = "extend", desk_folder, sheet, "--update", "heads", "--out", tmp_path / "next"
    assert "fill in the column mhan_correct" in run_cli(*extend).err
    book = openpyxl.load_workbook(sheet)
    header, *rows = book.active.iter_rows()
    (rule,) = book.active.data_validations.dataValidation
    assert (header[-1].value, str(rule.sqref)) == (
        "mhan_correct",
        f"{rows[0][-1].coordinate}:{rows[-1][-1].coordinate}",
    )
    assert [cell.value for (cell,) in book["Choices"][rule.formula1.partition("!")[2]]][3:5] == [
        "state",
        "not arts",
    ]
    for row in rows[:3]:
        row[-1].value = TRUTH[row[0].value]
    book.save(sheet)
    assert run_cli(*extend).code == 0
    assert documents_of(mhan.load(tmp_path / "next")) == documents_of(desk) + 3


def test_label_studios_export_teaches_only_what_was_annotated(desk, tmp_path):
    desk.review(NEW, budget=6, out=tmp_path / "tasks.json")
    tasks = json.loads((tmp_path / "tasks.json").read_text("utf-8"))
    assert tasks[0]["predictions"][0]["result"][0]["value"]["choices"] == [
        tasks[0]["data"]["mhan_suggestion"]
    ]
    for number, task in enumerate(tasks):
        task |= {"id": number, "annotations": task["predictions"] * (number in (1, 4))}
    (tmp_path / "export.json").write_text(json.dumps(tasks))
    assert documents_of(desk.extend(tmp_path / "export.json", update="heads")) == documents_of(desk) + 2


def test_each_label_set_has_its_columns_and_a_blank_is_not_none(tmp_path):
    (tmp_path / "v.csv").write_text(
        "id,name\n" + "".join(f"{subject},{subject.title()} news\n" for subject in SUBJECTS)
    )
    rows = [
        {"text": row["text"], "Tags": row["labels"], "Day": "ab"[n % 2]}
        for n, row in enumerate(articles(200, 0, tags=True))
    ]
    sets = {"tags": {"column": "Tags", "vocabulary": str(tmp_path / "v.csv")}, "day": "Day"}
    model = quick(
        [row | {"lang": "en"} for row in rows], label_sets=sets, labels__empty="negative", multi_label=True
    )
    model.review([row["text"] for row in NEW], lang="en", budget=5, out=tmp_path / "queue.csv")
    with (tmp_path / "queue.csv").open(encoding="utf-8-sig") as file:
        queue = list(csv.DictReader(file))
    assert all(row["mhan_tags_runner_up"].endswith(" news") for row in queue)
    for row, answer in zip(queue, ["Arts news, sport news", "(none)", "not Money news"], strict=False):
        row["mhan_tags_correct"] = answer
    old, new = (version._stored.spec for version in (model, model.extend(queue, update="heads")))
    assert (new.documents_of("tags"), new.documents_of("day")) == (old.documents_of("tags") + 3, 180)
    assert np.subtract(new.label_sets["tags"].counts, old.label_sets["tags"].counts).tolist() == [
        1,
        0,
        1,
        0,
        0,
    ]

    model.review([row["text"] for row in NEW], lang="en", budget=3, out=tmp_path / "tasks.json")
    tasks = json.loads((tmp_path / "tasks.json").read_text("utf-8"))
    assert all(0.1 < task["predictions"][0]["score"] < 1 for task in tasks)
    config = ElementTree.parse(tmp_path / "tasks.label-studio.xml")
    offered = {tag.get("name"): {choice.get("value") for choice in tag} for tag in config.iter("Choices")}
    for result in tasks[0]["predictions"][0]["result"]:
        assert offered[result["from_name"]] > set(result["value"]["choices"])
    export = [task | {"annotations": task["predictions"]} for task in tasks]
    assert model.extend(export, update="heads").label_sets == model.label_sets
    named = ReadOptions(Columns(labels=tuple(offered)), need_labels=True)
    assert list(next(iter(read_objects(export, named))).label_sets) == ["tags", "day"]
    (tmp_path / "other.label-studio.xml").write_text("<View/>")
    with pytest.raises(MhanError, match="is in the way"):
        model.review(["One"], lang="en", out=tmp_path / "other.json")


def test_a_model_of_format_2_reviews_and_an_empty_file_is_a_mistake():
    old = mhan.load(ROOT / "tests" / "storage" / "format-2" / "style")
    assert len(old.review(sample("en"), budget=3)) == 3
    with pytest.raises(MhanError, match="no document is left"):
        old.review(["", " "])


def answered(answers, heading="mhan_correct"):
    return [row | {heading: answer} for row, answer in zip(NEW, answers, strict=False)]


@pytest.mark.parametrize("heading", ["mhan_correct", "MHAN_CORRECT", "Mhan Correct "])
def test_answers_may_be_typed_in_any_case(desk, caplog, heading):
    corrected = desk.extend(answered(["Sport", "NOT Arts", "", "sport"], heading), update="heads")
    assert corrected.label_sets == desk.label_sets and documents_of(corrected) == documents_of(desk) + 3
    assert corrected.predict(NEW[0])[0].labels == ["sport"]
    assert "learnt badly" not in caplog.text


@pytest.mark.parametrize("slip", ["sprot", "Sports", "not sprot"])
def test_a_slip_of_the_hand_does_not_become_a_label(desk, slip):
    with pytest.raises(MhanError, match='did you mean "sport"'):
        desk.extend(answered(["arts", slip]), update="heads")


def test_answers_that_a_flag_passes_over_are_named(desk, caplog):
    desk.extend(answered(["arts"]), update="heads", overrides={"columns.labels": "labels"})
    assert 'the answers in "mhan_correct" are not read' in caplog.text
