"""Operations on a model that earlier operations, or its training rules, have left something in."""

import csv

import numpy as np
import pytest
from helpers import QUICK, all_scores, quick, write_jsonl
from made_up import SUBJECTS, articles

ROWS, NEW = articles(80, 0), articles(4, 5)
TAGGED = [row | {"labels": [f"on {row['labels'][0]}"]} for row in ROWS]
TEXTS = [{"text": row["text"], "lang": "en"} for row in articles(60, 3, tags=True)]


@pytest.fixture(scope="module")
def desk():
    """Its "money" is the files' "arts", and its "economy" is their "money"."""
    return quick(ROWS, label_set="desk", labels__rename={"arts": "money", "money": "economy"})


@pytest.fixture(scope="module")
def two_sets(desk, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tags")
    files = {
        "train": write_jsonl(folder / "a.jsonl", TAGGED[:60]),
        "test": write_jsonl(folder / "b.jsonl", TAGGED[60:]),
    }
    return desk.extend(files | {"label_set": "tags"})


@pytest.fixture(scope="module")
def may_be_empty(tmp_path_factory):
    path = write_jsonl(tmp_path_factory.mktemp("empty") / "en.jsonl", articles(80, 0, tags=True))
    return quick({"languages": {"en": {"train": path, "labels": {"empty": "negative"}}}})


def counts(model, name):
    label_set = model._stored.spec.label_sets[name]
    return {label: label_set.counts[column] for label, column in label_set.columns.items()}


def score(model, row, name, label):
    return model.predict([row], label_set=name, top_k=99)[0].scores[label]


def test_a_further_label_set_is_scored_on_texts_that_were_learnt_under_the_first(two_sets):
    results = [result for result in two_sets.metrics["results"] if result["label_set"] == "tags"]
    assert {result["split"]: result["documents"] for result in results} == {"dev": 6, "test": 20}


@pytest.mark.parametrize(
    ("written", "name", "label"), [("on sport", "tags", "on sport"), ("arts", "desk", "money")]
)
def test_a_negative_label_finds_its_label_set_and_is_renamed(two_sets, written, name, label):
    (row,) = articles(1, 6, subjects=[SUBJECTS.index(written.removeprefix("on "))])
    corrected = two_sets.extend([row | {"labels": [f"not {written}"]}], update="heads")
    assert corrected.label_sets == two_sets.label_sets
    assert score(corrected, row, name, label) < score(two_sets, row, name, label)


def test_one_column_may_correct_two_label_sets(two_sets):
    rows = [row | {"labels": [label]} for row, label in zip(NEW, ["on arts", "sport", "sport"], strict=False)]
    corrected = two_sets.extend(rows, update="heads")
    assert corrected.label_sets == two_sets.label_sets
    assert counts(corrected, "tags")["on arts"] == counts(two_sets, "tags")["on arts"] + 1


@pytest.mark.parametrize("column", ["labels", "mhan_correct"])
def test_a_retired_label_does_not_come_back_as_a_negative_one(desk, column, caplog):
    retired = desk.extend({"labels": {"exclude": "state"}}, update="heads")
    answers = zip(TEXTS, ["not state", "state", "sport"], strict=False)
    corrected = retired.extend([row | {column: answer} for row, answer in answers], update="heads")
    assert corrected.label_sets == retired.label_sets
    assert "new label" not in caplog.text


def test_the_labels_of_a_queue_and_of_a_teacher_are_not_renamed_again(desk):
    corrected = desk.extend([TEXTS[0] | {"mhan_correct": "money"}], update="heads")
    assert counts(corrected, "desk")["money"] == counts(desk, "desk")["money"] + 1
    assert counts(desk.distil(TEXTS, overrides=QUICK), "desk")["money"] > 5


def test_no_label_stays_an_answer_where_one_language_allowed_it(may_be_empty, caplog):
    row = articles(1, 6, subjects=[0])[0]
    answer = {"text": row["text"], "lang": "en", "mhan_correct": "(none)"}
    corrected = may_be_empty.extend([answer], update="heads")
    assert score(corrected, row, "en", "arts") < score(may_be_empty, row, "en", "arts")
    assert "(none)" not in caplog.text
    student = may_be_empty.distil(TEXTS, overrides=QUICK)
    assert sum(not prediction.labels for prediction in student.predict(TEXTS)) > 5


def test_a_vocabulary_that_moves_a_label_removes_the_guarantee(may_be_empty, tmp_path):
    calibrated = may_be_empty.calibrate(articles(150, 8, tags=True), precision=0.5)
    for parent, kept in (("", True), ("state", False)):
        (path := tmp_path / f"under {parent}.csv").write_text(
            f"id,parent\narts,\nmoney,{parent}\nsport,\nstate,"
        )
        extended = calibrated.extend({"vocabulary": path}, update="heads")
        assert ("calibration" in extended.metrics) == kept


def support(model, rows):
    (result,) = model.evaluate(rows)["results"]
    return {label: scores["support"] for label, scores in result["per_label"].items() if scores["support"]}


def test_edited_concepts_keep_their_place_in_the_hierarchy_also_in_a_student(tmp_path):
    (path := tmp_path / "v.csv").write_text(
        "id,parent\nfun,\nwork,\narts,fun\nsport,fun\nmoney,work\nstate,work"
    )
    model, arts = quick(ROWS, vocabulary=str(path)), articles(3, 7, subjects=[0])
    merged = model.extend({"labels": {"rename": {"arts": "money"}}}, update="heads")
    assert support(merged, arts) == {"money": 3, "work": 3}
    # The new names sort as the old ones do, and so do their scores.
    renamed = model.extend({"labels": {"rename": {"arts": "culture", "fun": "leisure"}}}, update="heads")
    assert all_scores(renamed, ROWS) == all_scores(model, ROWS)
    both_names = [*arts[:2], arts[2] | {"labels": ["culture"]}]
    for scored in (renamed, renamed.distil(TEXTS, overrides=QUICK)):
        assert support(scored, both_names) == {"culture": 3, "leisure": 3}


@pytest.fixture(scope="module")
def named_after_columns(tmp_path_factory):
    """The set "section" is from the column "Section". Only English has tags, which came with a replay."""
    with (archive := tmp_path_factory.mktemp("cms") / "cms.csv").open("w", newline="") as file:
        rows = [[row["text"], row["lang"], *row["labels"]] for row in ROWS + articles(30, 2, "de")]
        csv.writer(file).writerows([["text", "lang", "Section"], *rows])
    model = quick({"train": archive, "columns": {"labels": "Section"}, "label_set": "section"})
    return model.extend(TAGGED[:40], update="all", replay=archive, overrides={"label_set": "tags"})


def test_a_language_that_is_only_replayed_gains_no_label_set(named_after_columns):
    assert named_after_columns.info()["languages"]["de"]["label_sets"] == ["section"]


def test_a_queue_finds_a_label_set_whose_column_was_spelt_otherwise(named_after_columns):
    answers = {"mhan_section_correct": "sport", "mhan_tags_correct": "on sport"}
    queue = [row | answers for row in named_after_columns.review(TEXTS, budget=2)]
    assert named_after_columns.extend(queue, update="heads").label_sets == named_after_columns.label_sets
    results = named_after_columns.evaluate(queue)["results"]
    assert [result["label_set"] for result in results] == ["section", "tags"]


def test_a_vocabulary_that_has_the_models_labels_as_names_gives_them_its_ids(tmp_path):
    (path := tmp_path / "v.csv").write_text("id,name\n1,Arts\n2,Money\n3,Sport\n4,State")
    model = quick(ROWS)
    coded = model.extend({"vocabulary": path}, update="heads")
    assert coded.label_sets["en"] == ["1", "2", "3", "4"] and all_scores(coded, NEW) == all_scores(model, NEW)
    corrected = model.extend(NEW, update="heads", replay=ROWS, overrides={"vocabulary": str(path)})
    (learnt,) = corrected.info()["generations"][-1]["learnt"]
    assert corrected.label_sets == coded.label_sets and (learnt["action"], learnt["replayed"]) == (
        "correct",
        80,
    )


def test_confirming_either_part_of_a_merged_label_is_no_correction(desk):
    merged = desk.extend({"labels": {"rename": {"sport": "state"}}}, update="heads")
    row = max(articles(8, 9, subjects=[2]), key=lambda row: score(desk, row, "desk", "sport"))
    confirmed = merged.extend([row], update="heads")
    assert np.abs(np.subtract(all_scores(confirmed, TEXTS), all_scores(merged, TEXTS))).max() < 0.03
