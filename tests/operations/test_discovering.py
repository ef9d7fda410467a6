"""New subjects, among articles of made-up words."""

import csv
import json
import random
from dataclasses import replace

import pytest
from helpers import quick, write_jsonl
from made_up import CLUES, COMMON, articles

import mhan
from mhan.data.document import ReadOptions
from mhan.io.reader import read_files, read_objects


def on_health(count, seed, era=0):
    """Stories with a few of eight words that no training document has."""
    generator = random.Random(seed)
    return [
        {
            "id": f"new{seed}-{number}",
            "lang": "en",
            "text": " ".join(
                [*generator.sample(list(CLUES[era, 4, :8]), 4), *generator.choices(COMMON, k=20)]
            ),
        }
        for number in range(count)
    ]


USUAL = [{key: row[key] for key in ("id", "lang", "text")} for row in articles(200, 50)]
NEW = on_health(40, 1)


def groups(model, rows, **options):
    return [set(subject["documents"]) for subject in model.discover(rows, **options)["subjects"]]


def ids(rows):
    return {row["id"] for row in rows}


def test_new_subjects_come_largest_first_with_their_words(desk):
    smaller = on_health(25, 2, era=1)
    first, second = desk.discover(smaller + USUAL + NEW)["subjects"]
    assert len(first["documents"]) > 35 and set(first["documents"]) <= ids(NEW)
    assert len(second["documents"]) > 20 and set(second["documents"]) <= ids(smaller)
    assert set(first["name"].split()) <= set(CLUES[0, 4]) and first["name"] == first["words"][0]
    assert len(groups(desk, smaller + USUAL + NEW, min_documents=30)) == 1


def test_what_is_no_new_subject(desk):
    assert groups(desk, USUAL) == groups(desk, articles(200, 51, subjects=[2])) == groups(desk, NEW[:2]) == []
    footer = "\nSubscribe to our weekly newsletter for more stories."
    assert groups(desk, [row | {"text": row["text"] + footer} for row in USUAL[:60]] + USUAL[60:]) == []
    assert groups(desk, [row | {"text": row["text"] + " 2031"} for row in USUAL[:60]] + USUAL[60:]) == []
    assert groups(desk, USUAL + NEW[:1] * 30) == []
    with pytest.raises(mhan.MhanError, match="1 document left out: the document is empty"):
        desk.discover([""])


def test_new_words_under_a_label_that_the_model_is_sure_of_are_covered(desk):
    sport = " ".join(CLUES[0, 2, :12])
    assert groups(desk, USUAL + [row | {"text": f"{row['text']} {sport}"} for row in NEW]) == []


def test_a_broad_tag_covers_no_new_subject():
    tagger = quick([row | {"labels": [*row["labels"], "news"]} for row in articles(200, 0, tags=True)])
    (subject,) = tagger.discover(USUAL + NEW)["subjects"]
    assert set(subject["documents"]) <= ids(NEW) and "news" in subject["nearest_labels"]


def test_without_statistics_the_sure_documents_stand_in(desk):
    older = mhan.Model(replace(desk._stored, statistics=replace(desk._stored.statistics, terms={})))
    (found,) = groups(older, USUAL + NEW)
    assert len(found & ids(NEW)) > 30 and groups(older, USUAL) == []


def test_one_answer_in_the_queue_teaches_the_subject(desk, desk_folder, run_cli, tmp_path):
    hostile = [row | {"title": "<script>" * (not number)} for number, row in enumerate(NEW)]
    month, queue, page = (
        write_jsonl(tmp_path / "m.jsonl", USUAL + hostile),
        tmp_path / "q.csv",
        tmp_path / "p.html",
    )
    run = run_cli("discover", desk_folder, month, "--json", "--html", page, "--out", queue)
    assert json.loads(run.out) == desk.discover(month)
    assert "&lt;script&gt;" in page.read_text("utf-8") and "<script>" not in page.read_text("utf-8")
    assert "--overwrite" in run_cli("discover", desk_folder, month, "--out", queue).err
    rows = list(csv.DictReader(queue.read_text("utf-8-sig").splitlines()))
    rows[0]["mhan_correct"], rows[7]["mhan_correct"] = "not sport", "health"
    answered = write_jsonl(tmp_path / "answered.jsonl", rows)
    labels = [document.labels for document in read_files([answered], ReadOptions(need_labels=True))]
    assert labels == [("not sport",)] + [("health",)] * (len(rows) - 1)
    taught = desk.extend(answered, update="heads", replay=articles(300, 0))
    later = on_health(40, 3)
    assert sum(prediction.labels == ["health"] for prediction in taught.predict(later)) > 35
    assert groups(taught, USUAL + later) == []


def test_an_answer_stays_in_its_subject():
    cells = [
        ("1. a", ""),
        ("1. a", "x"),
        ("1. a", "y"),
        ("1. a", "y"),
        ("2. b", ""),
        ("2. b", "not x"),
        ("", ""),
    ]
    rows = [{"text": "A text", "mhan_subject": subject, "mhan_correct": answer} for subject, answer in cells]
    labels = ["".join(document.labels) for document in read_objects(rows, ReadOptions(need_labels=True))]
    assert labels == ["y", "x", "y", "y", "", "not x", ""]


def test_a_store_lends_a_subject_whole(desk_folder, run_cli, tmp_path):
    from mhan.io.store import Store
    from mhan.io.store.queue import take

    run = run_cli(
        "discover", desk_folder, write_jsonl(tmp_path / "m.jsonl", USUAL + NEW), "--out", tmp_path / "d.db"
    )
    entries = take(Store(tmp_path / "d.db"), "editor")
    assert f"1. {entries[0].subject['name']}: {len(entries)} documents in en" in run.out


def test_drift_names_the_words_that_have_risen(desk, desk_folder, run_cli, tmp_path):
    rows = USUAL[:15] + NEW
    (entry,) = desk.drift(rows)
    assert entry["words"] and all(set(each["word"].split()) <= set(CLUES[0, 4]) for each in entry["words"])
    assert all(each["share"] > 0.15 and each["usual_share"] < 0.01 for each in entry["words"])
    printed = run_cli("check", write_jsonl(tmp_path / "m.jsonl", rows), "--model", desk_folder).out
    assert entry["words"][0]["word"] in printed
