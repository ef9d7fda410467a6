"""The store's queue, through the routes that the review page calls."""

import itertools
import json
import re
import shlex
import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import httpx
import pytest
from helpers import QUICK_FLAGS, ROOT, quick, sample, write_jsonl
from made_up import articles
from running import listening, serving, start, wait_until

import mhan
from mhan.data.document import Document, ReadOptions
from mhan.data.label_set import LabelSet
from mhan.data.vocabulary import Concept, Vocabulary
from mhan.io.reader import read_files
from mhan.io.store import Store, queue, spot_checks
from mhan.io.store.database import digest
from mhan.server import limits
from mhan.server import listening as listening_module
from mhan.server.review.search import LabelSearch

RECEIPTS = map(str, itertools.count())


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "desk.db")


def entry(text, reason="doubt", id_=None, **more):
    return queue.Entry(Document(text, id=id_, lang="en"), reason, {"en": []}, "model", **more)


def answer(store, entries, *labels):
    queue.submit(
        store, receipt := next(RECEIPTS), {digest(each.document): {"en": labels} for each in entries}, "m"
    )
    return receipt


def read(path):
    return list(read_files([path], ReadOptions(need_labels=True)))


def without_labels(rows):
    return [{key: value for key, value in row.items() if key != "labels"} for row in rows]


def answer_everything(client, rows):
    """Play an editor who knows the rows' labels. Gives the stories as they were shown."""
    truth, shown = {row["id"]: row["labels"] for row in rows}, []
    while story := client.post("/review/next", json={"editor": "a"}).json()["story"]:
        stories = {story["key"]: {story["sets"][0]["name"]: truth[story["id"]]}}
        body = {"editor": "a", "receipt": next(RECEIPTS), "stories": stories, "model": story["model"]}
        assert client.post("/review/answer", json=body).status_code == 200
        shown.append(story)
    return shown


def test_the_manual_leads_from_an_export_to_a_better_model(run_cli, tmp_path, monkeypatch):
    import pandas

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(limits, "RELOAD_SECONDS", 0.05)
    apps = []
    monkeypatch.setattr(listening_module, "serve", lambda app, *_, **__: apps.append(app))
    monkeypatch.setattr("mhan.cli.serve.prepare_process", lambda: None)
    # The subjects have new words since the export.
    this_week, next_week = articles(60, 1, era=1), articles(50, 2, era=1)
    files = {"export": articles(150, 0), "test": articles(100, 3, era=1)}
    files |= {"this-week": without_labels(this_week), "next-week": without_labels(next_week)}
    for name, rows in files.items():
        flat = [row | {key: row[key][0] for key in row.keys() & {"labels"}} for row in rows]
        pandas.DataFrame(flat).to_csv(f"{name}.csv", index=False)

    def run(block):
        printed = ""
        for program, *words in map(shlex.split, block.splitlines()):
            if program == "ln":
                Path(words[2]).unlink(missing_ok=True)
                Path(words[2]).symlink_to(words[1])
            else:
                done = run_cli(*words, *QUICK_FLAGS * (words[0] == "train"))
                assert done.code == 0, done.err
                printed += done.out + done.err
        return printed

    def served_accuracy():
        predictions = client.post("/v1/predict", json={"documents": files["test"]}).json()["predictions"]
        return sum(
            given["labels"] == row["labels"] for given, row in zip(predictions, files["test"], strict=True)
        )

    serve, learn, draw, calibrate = re.findall(
        r"```sh\n(.*?)```", (ROOT / "docs/review.md").read_text("utf-8"), re.S
    )
    run(serve)
    with listening(apps[0]) as client:
        before = served_accuracy()
        assert len(answer_everything(client, this_week)) == 60
        refused = run_cli("calibrate", "first-model", "desk.db", "--out", "flattered")
        assert refused.code == 2 and "mhan review --random" in refused.err
        run(learn)
        second = mhan.load("second-model").id
        wait_until(lambda: client.get("/v1/model").json()["id"] == second)
        assert served_accuracy() > before + 25
        assert "has learnt" in run_cli("evaluate", "second-model", "desk.db").err
        run(draw)
        assert {story["model"] for story in answer_everything(client, next_week)} == {second}
        assert "60 documents left out" in run(calibrate)
        assert mhan.load("auto-model").metrics["calibration"][0]["documents"] == 50


def test_no_acknowledged_answer_is_lost_when_the_server_is_killed(model_folder, store):
    entries = [entry(f"Story {number}", id_=f"page {number}") for number in range(2000)]
    queue.enqueue(store, entries)
    acknowledged = []

    def post(number):
        """Half of the clients send feedback, and half answer as the page does."""
        with (
            httpx.Client(base_url=address, trust_env=False, timeout=60, verify=False) as client,
            suppress(httpx.TransportError),
        ):
            for document, *_ in entries[number::8]:
                body = {"editor": "a", "receipt": document.id, "stories": {digest(document): {"en": ["a"]}}}
                feedback = {
                    "documents": [{"id": document.id, "text": "A text.", "lang": "en", "labels": ["a"]}]
                }
                path, body = ("/review/answer", body) if number % 2 else ("/v1/feedback", feedback)
                assert client.post(path, json=body).status_code == 200
                acknowledged.append(document.id)

    with (
        start("serve", model_folder, "--port", 0, "--store", store.path, text=True) as server,
        ThreadPoolExecutor(8) as pool,
    ):
        try:
            address = next(found[0] for line in server.stderr if (found := re.search(r"http://\S+", line)))
            clients = [pool.submit(post, number) for number in range(8)]
            wait_until(lambda: len(acknowledged) > 80 or any(client.done() for client in clients))
        finally:
            server.kill()
    assert [client.result() for client in clients] == [None] * 8
    assert 80 < len(acknowledged) < len(entries)
    assert set(acknowledged) <= {document.id for document in read(store.path)}


def test_two_editors_never_hold_one_story(store, monkeypatch):
    queue.enqueue(store, [entry(f"Story {number}") for number in range(8)])
    together = threading.Barrier(8)

    def take(editor):
        together.wait()
        return queue.take(store, editor)[0].document.text

    with ThreadPoolExecutor(8) as pool:
        held = dict(zip("abcdefgh", pool.map(take, "abcdefgh"), strict=True))
    assert len(set(held.values())) == 8 and queue.take(store, "late") == []
    (story,) = queue.take(store, "a")
    assert story.document.text == held["a"]

    monkeypatch.setattr(queue, "HOLD_SECONDS", -1)
    assert queue.hold(store, "a")
    assert queue.take(store, "late") == [story] and not queue.hold(store, "a")
    answer(store, [story], "sport")
    assert [document.labels for document in read(store.path)] == [("sport",)]


def test_an_answer_counts_once_and_can_be_undone(store):
    stories = [entry("Week one", id_="1"), entry("Week two", id_="1")]
    assert (queue.enqueue(store, stories), queue.enqueue(store, stories)) == (2, 0)
    answer(store, stories[:1], "sport")
    receipt = answer(store, stories[1:], "arts")
    assert [document.labels for document in read(store.path)] == [("sport",), ("arts",)]
    queue.undo(store, receipt, "a")
    queue.submit(store, receipt, {digest(stories[1].document): {"en": ["arts"]}}, "m")
    assert [document.labels for document in read(store.path)] == [("sport",)]
    assert queue.take(store, "b") == [] and queue.take(store, "a")[0].document.text == "Week two"


def test_a_doubtful_story_that_chance_draws_too_is_in_the_sample(store):
    queue.enqueue(store, stories := [entry("One"), entry("Two")])
    answer(store, stories, "sport")
    assert queue.enqueue(store, [entry("Two", "random")]) == 0
    assert [document.selected for document in read(store.path)] == [True, False]


def test_a_new_model_learns_the_store_but_no_rejection_as_a_label(store, tmp_path):
    queue.enqueue(store, stories := [entry("The river rose."), entry("A painter ran a race.")])
    answer(store, stories[:1], "floods")
    queue.submit(store, "rejected", {digest(stories[1].document): {"en": {"not": ["sport"]}}}, "m")
    export = write_jsonl(tmp_path / "export.jsonl", rows := articles(30, 0))
    trained = quick({"train": [str(export), str(store.path)]}, training__max_epochs=1)
    assert set(trained.label_sets["en"]) == {"floods", *(row["labels"][0] for row in rows)}


def test_a_second_queue_has_other_stories(model, store):
    rows = without_labels(sample("en", "test"))
    first, second = (model.review(rows, budget=5, out=store.path) for _ in range(2))
    assert len({row["text"] for row in first + second}) == queue.count_stories(store)["waiting"] == 10


def test_spot_checks_show_the_precision_that_is_reached(store, tmp_path, run_cli, monkeypatch):
    monkeypatch.setattr(limits, "SPOT_CHECK_SECONDS", 0.02)
    monkeypatch.setattr(spot_checks, "MOST_WAITING", 12)
    model = quick(articles(200, 0)).calibrate(articles(200, 1), precision=0.8)
    model.save(folder := tmp_path / "model")
    rows = articles(10, 2)
    given = [prediction.labels for prediction in model.predict(rows, auto=True)]
    rows[next(place for place, labels in enumerate(given) if labels)]["labels"] = ["health"]
    right = sum(labels == row["labels"] for labels, row in zip(given, rows, strict=True))
    with serving(folder, store=store, spot_checks=1) as client:
        client.post("/v1/predict", json={"documents": articles(5, 3)})
        client.post("/v1/predict", json={"documents": [*rows, {"text": None}], "auto": True})
        wait_until(lambda: queue.count_stories(store)["waiting"])
        assert len(answer_everything(client, rows)) == 10
        series = f'mhan_spot_check_precision{{label_set="en",model="{model.id}"}}'
        assert f"{series} {right / sum(map(len, given))}\n" in client.get("/metrics").text
    assert not any(document.selected for document in read(store.path))

    file = write_jsonl(tmp_path / "archive.jsonl", articles(400, 4))
    assert run_cli("predict", folder, file, "--auto", "--store", store.path, "--spot-checks", 0.5).code == 0
    with store.reading() as database:
        drawn = [
            int(id_[4:]) for (id_,) in database.execute("SELECT id FROM documents WHERE id LIKE 'en4-%'")
        ]
    assert len(drawn) == 12 and max(drawn) > 100


@pytest.mark.parametrize(
    ("typed", "found"),
    [
        ("fussb", ["1"]),
        ("CÔTE d", ["2"]),
        ("ivoire cote", ["2"]),
        ("القَدَم", ["1"]),
        ("足", ["1"]),
        ("soccer", ["1"]),
        ("ball", ["3", "1"]),
        ("lodz", ["Łódź"]),
        ("2", ["2"]),
        ("-", []),
    ],
)
def test_a_label_is_found_by_a_part_of_any_name(typed, found):
    names = {"en": "football", "de": "Fußball", "ar": "كرة القدم", "zh": "足球"}
    concepts = [Concept("1", names=names, aliases=("soccer",)), Concept("2", names={"fr": "Côte d'Ivoire"})]
    vocabulary = Vocabulary.of([*concepts, Concept("3", names={"en": "ballet"})])
    search = LabelSearch(LabelSet(["1", "2"], [9, 1], True, "en", vocabulary=vocabulary))
    assert [match.label for match in search(typed, 8, ["Łódź"])] == found


def test_a_store_of_version_1_opens(tmp_path):
    """Users have such files. Never write this one again; add another for a later version."""
    path = shutil.copy(Path(__file__).with_name("store-1.db"), tmp_path / "old.db")
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (1,)
    assert [(item.id, item.lang, item.label_sets, item.selected) for item in read(path)] == [
        ("a", "de", {"section": ("Sport",), "tags": ("FC Basel", "Film; TV")}, False),
        ("doubt", "en", {"en": ("not arts",)}, True),
        ("check", "en", {"en": ("sport",)}, False),
    ]
    store = Store(path)
    assert spot_checks.reached_precision(store, {}) == [("0123456789ab", "en", 1, 2)]
    subject = queue.take(store, "a")
    assert [json.dumps(story.subject) for story in subject] == ['{"name": "floods", "words": ["river"]}'] * 2
    answer(store, subject, "floods")
    assert queue.take(store, "a")[0].document.id == "undone"
