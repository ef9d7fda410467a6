import gzip
import json
import sqlite3
from contextlib import closing

import pytest
from helpers import sample, write_jsonl
from running import serving

from mhan.data.document import ReadOptions
from mhan.io.reader import read_files
from mhan.io.store import Store
from mhan.server import limits

STORY = {"id": "a", "lang": "en", "text": "The team won the match.", "labels": ["sport"]}


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "desk.db")


@pytest.fixture
def client(model_folder, store):
    with serving(model_folder, store=store) as client:
        yield client


def send(client, *documents, **headers):
    return client.post("/v1/feedback", json={"documents": documents}, headers=headers)


def read(path):
    return [
        (item.id, item.text, item.label_sets) for item in read_files([path], ReadOptions(need_labels=True))
    ]


def test_a_later_answer_wins_and_the_earlier_one_is_kept(client, store, model):
    german = {"id": "a", "lang": "de", "text": "Ein Tor.", "label_sets": {"de": ["Film; TV", "-1"]}}
    assert send(client, STORY, german).json() == {"stored": 2}
    send(client, STORY | {"text": "Shares fell.", "labels": ["business"], "model": "older"})
    send(client, german | {"label_sets": {"en": {"labels": ["sport"]}}})
    assert read(store.path) == [
        ("a", "Shares fell.", {"en": ("business",)}),
        ("a", "Ein Tor.", {"de": ("Film; TV", "-1"), "en": ("sport",)}),
    ]
    with store.reading() as database:
        rows = database.execute("SELECT source, model, datetime(time) IS NOT NULL FROM answers").fetchall()
    assert rows == [("feedback", name, 1) for name in (model.id, model.id, "older", model.id)]
    packed = store.path.with_suffix(".db.gz")
    packed.write_bytes(gzip.compress(store.path.read_bytes()))
    assert read(packed) == read(store.path)


def test_the_latest_date_and_weight_are_kept(client, store):
    send(client, STORY, STORY | {"id": "b", "date": 20240331, "weight": 0}, STORY | {"id": "c"})
    send(client, STORY | {"date": "2024-03-30", "weight": 2.5})
    documents = read_files([store.path], ReadOptions(need_labels=True))
    assert {each.id: (each.date, each.weight) for each in documents} == {
        "a": ("2024-03-30", 2.5),
        "b": ("20240331", 0),
        "c": (None, 1),
    }
    assert send(client, STORY | {"weight": -1}).status_code == 422


def test_the_store_is_input_like_a_file(client, store, run_cli, model_folder, tmp_path):
    rows = sample("en", "test") + sample("de", "test")
    send(client, *rows)
    file = write_jsonl(tmp_path / "answers.jsonl", rows)
    for command in (
        ["predict"],
        ["evaluate", "--json"],
        ["calibrate", "--json", "--overwrite", "--out", tmp_path / "new"],
    ):
        stored, plain = (run_cli(*command, model_folder, path) for path in (store.path, file))
        assert (stored.code, stored.out) == (0, plain.out)
    first = write_jsonl(tmp_path / "plain.jsonl", [row | {"lang": "en"} for row in sample("en")[:5]])
    together = json.loads(run_cli("evaluate", "--json", model_folder, first, store.path).out)
    assert sum(result["documents"] for result in together["results"]) == len(rows) + 5


def test_a_bad_document_stores_nothing(client, store, run_cli, model_folder):
    for change, reason in [
        ({"text": " "}, "document 2: has no text"),
        ({"labels": None}, "give `labels`"),
        ({"source": "llm:any"}, "people's answers"),
        ({"labels": "sport"}, "valid list"),
        ({"labels": None, "label_sets": {"enn": ["sport"]}}, 'no label set "enn"'),
        ({"label_sets": {"en": ["business"]}}, "differs"),
    ]:
        answer = send(client, STORY, STORY | change)
        assert answer.status_code == 422 and reason in answer.json()["detail"]
    assert send(client, *[STORY] * (limits.DOCUMENTS + 1)).status_code == 413
    assert "holds no answers yet" in run_cli("evaluate", model_folder, store.path).err


def test_a_foreign_origin_or_host_is_refused(client):
    port = client.base_url.port
    for headers, status in [
        ({}, 200),
        ({"Origin": f"http://127.0.0.1:{port}"}, 200),
        ({"Origin": f"http://localhost:{port}", "Host": f"localhost:{port}"}, 200),
        ({"Host": "[::1]"}, 200),
        ({"Origin": "https://news.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "news.example", "Origin": "http://news.example"}, 403),
        ({"X-Forwarded-For": "192.0.2.1"}, 403),
    ]:
        assert send(client, STORY, **headers).status_code == status, headers


def test_other_machines_need_the_token(model_folder, store, run_cli):
    token = {"Authorization": "Bearer secret", "X-Forwarded-For": "192.0.2.1"}
    with serving(model_folder, "secret", store=store, hosts=["Desk.example"]) as client:
        assert send(client, STORY).status_code == 401
        assert send(client, STORY, Host="desk.example:8000", **token).status_code == 200
        assert send(client, STORY, Host="news.example", **token).status_code == 403
    run = run_cli("serve", model_folder, "--store", store.path, "--allow-host", "desk.example")
    assert run.code == 2 and "set MHAN_TOKEN" in run.err
    with serving(model_folder) as client:
        assert "--store" in send(client, STORY).json()["detail"]


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("CREATE TABLE stories (text)", "another program's database"),
        (
            f"CREATE TABLE t (a); PRAGMA application_id = {0x6D68616E}; PRAGMA user_version = 99",
            "upgrade mhan",
        ),
        (None, "not a database"),
    ],
)
def test_a_file_that_is_no_store_is_left_alone(run_cli, model_folder, tmp_path, script, reason):
    path = tmp_path / "other.db"
    if script:
        with closing(sqlite3.connect(path)) as database:
            database.executescript(script)
    else:
        path.write_text("id,text\n" * 100)
    before = path.read_bytes()
    run = run_cli("serve", model_folder, "--store", path)
    assert run.code == 2 and reason in run.err and path.read_bytes() == before
