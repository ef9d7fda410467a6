import json
import os
import subprocess
from contextlib import suppress

import httpx
import pytest
from helpers import SAMPLE, sample
from running import PATIENCE_SECONDS, free_port, serving, wait_until

from mhan.data.document import ReadOptions
from mhan.io.reader import read_files
from mhan.io.store import Store

PROGRAM = os.environ.get("MHAN_TEST_LABEL_STUDIO")
STORY = {key: value for key, value in sample("en")[0].items() if key != "labels"}
LABELS = sorted({label for row in sample("en") for label in row["labels"]})
CHOICES = "".join(f'<Choice value="{label}"/>' for label in LABELS)
MOODS = "".join(f'<Choice value="{mood}"/>' for mood in ("glad", "sad", "sport"))
MOOD = f'<Choices name="mood" toName="story">{MOODS}</Choices>'


def config(choices=CHOICES, tag="Choices"):
    topic = f'<{tag} name="topic" toName="story" choice="multiple">{choices}</{tag}>'
    return f'<View><Text name="story" value="$text"/>{MOOD}{topic}</View>'


def chosen(*labels, name="topic", kind="choices"):
    return {"from_name": name, "to_name": "story", "type": kind, "value": {kind: list(labels)}}


@pytest.fixture(scope="module")
def client(model_folder, tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("studio") / "desk.db")
    with serving(model_folder, store=store) as client:
        client.store = store
        yield client


def predict(client, label_config, *stories):
    tasks = [{"id": number, "data": story} for number, story in enumerate(stories)]
    return client.post("/label-studio/predict", json={"tasks": tasks, "label_config": label_config})


def stored(store, story=STORY):
    documents = read_files([store.path], ReadOptions(need_labels=True))
    return [(each.title, each.text, each.label_sets) for each in documents if each.id == story["id"]]


def test_suggestions_are_those_of_predict(client, model):
    assert client.get("/label-studio/health").json()["status"] == "UP"
    assert client.post("/label-studio/setup", json={"schema": config()}).json() == {"model_version": model.id}
    stories = [STORY, sample("de")[0], {"text": STORY["text"]}]
    *results, empty = predict(client, config(), *stories, {"text": ""}).json()["results"]
    assert empty["result"] == []
    for result, expected in zip(results, model.predict(stories, label_set="en"), strict=True):
        assert (result["result"], result["model_version"]) == ([chosen(*expected.labels)], model.id)
        assert result["score"] == pytest.approx(max(expected.scores.values()), abs=1e-4)


def test_only_the_configs_choices_are_suggested_and_as_it_writes_them(client, model):
    (label,) = model.predict([STORY])[0].labels

    def suggested(*arguments):
        return predict(client, config(*arguments), STORY).json()["results"][0]["result"]

    assert suggested(CHOICES.replace(f'"{label}"', '"unknown"')) == []
    assert suggested(CHOICES.replace(f'"{label}"', f'"{label}" alias="7"')) == [chosen("7")]
    nested = f'<Choice value="news">{CHOICES}</Choice>'
    assert suggested(nested, "Taxonomy") == [chosen(["news", label], kind="taxonomy")]


@pytest.mark.parametrize(
    ("label_config", "story", "cause"),
    [("<View>", STORY, "not XML"), (config(""), STORY, "no Choices"), (config(), {"body": "A"}, '"text"')],
    ids=["broken", "other labels", "other field"],
)
def test_a_config_that_does_not_fit_is_refused(client, label_config, story, cause):
    response = predict(client, label_config, story)
    assert (response.status_code, cause in response.json()["detail"]) == (422, True), response.text


def test_the_store_follows_the_annotations(client):
    def send(action, number, *result, headers=None, **keys):
        event = {"action": action, "project": {"id": 1, "label_config": config()}, "task": {"data": STORY}}
        event |= {"annotation": {"id": number, "result": result, **keys}, "annotations": [{"id": number}]}
        status = client.post("/label-studio/webhook", json=event, headers=headers).status_code
        assert status == (403 if headers else 200)
        ((title, text, label_sets),) = stored(client.store)
        assert (title, text) == (STORY["title"], STORY["text"])
        return label_sets

    first = {"en": ("sport", "curling")}
    assert send("ANNOTATION_CREATED", 1, chosen("sad", name="mood"), chosen("sport", "curling")) == first
    assert send("ANNOTATION_CREATED", 2, was_cancelled=True) == first
    assert send("ANNOTATIONS_CREATED", 3, chosen("a suggestion")) == first
    assert send("ANNOTATION_CREATED", 4, chosen("x"), headers={"Origin": "http://other.example"}) == first
    assert send("ANNOTATION_CREATED", 5) == {"en": ()}
    assert send("ANNOTATION_UPDATED", 5, chosen("sport")) == {"en": ("sport",)}
    assert send("ANNOTATIONS_DELETED", 5) == first


def test_a_review_queue_and_its_config_fit(client, run_cli, model_folder, tmp_path):
    run_cli("review", model_folder, SAMPLE / "de.test.jsonl", "--budget", 1, "--out", tmp_path / "tasks.json")
    (task,) = json.loads((tmp_path / "tasks.json").read_bytes())
    label_config, story = (tmp_path / "tasks.label-studio.xml").read_text("utf-8"), task["data"]
    result = predict(client, label_config, story).json()["results"][0]["result"]
    assert result == task["predictions"][0]["result"]
    event = {"action": "ANNOTATION_CREATED", "task": task, "annotation": {"id": 9, "result": result}}
    client.post("/label-studio/webhook", json=event | {"project": {"label_config": label_config}})
    labels = tuple(result[0]["value"]["choices"])
    assert stored(client.store, story) == [(story["title"], story["text"], {"de": labels})]


@pytest.fixture
def studio(tmp_path):
    """A client of a new Label Studio, which reports to nobody and may call loopback."""
    port = str(free_port())
    switches = ("COLLECT_ANALYTICS", "LATEST_VERSION_CHECK", "ML_BLOCK_LOCAL_IP", "SSRF_PROTECTION_ENABLED")
    environment = dict.fromkeys(switches, "false") | {"SENTRY_DSN": "", "FRONTEND_SENTRY_DSN": ""}
    environment |= {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "FEATURE_FLAGS_OFFLINE": "true"}
    command = [PROGRAM, "start", "--no-browser", "--internal-host", "127.0.0.1", "--port", port]
    command += ["--data-dir", tmp_path, "--username", "ann@example.org", "--password", "a-test-password"]
    command += ["--user-token", "studio-token", "--enable-legacy-api-token"]
    options = {
        "headers": {"Authorization": "Token studio-token"},
        "timeout": PATIENCE_SECONDS,
        "trust_env": False,
    }
    with (
        subprocess.Popen(command, env=environment, cwd=tmp_path) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", **options) as studio,
    ):

        def is_up():
            assert process.poll() is None
            with suppress(httpx.TransportError):
                return studio.get("/health/")

        try:
            wait_until(is_up)
            yield studio
        finally:
            process.terminate()


@pytest.mark.skipif(not PROGRAM, reason="set MHAN_TEST_LABEL_STUDIO to the label-studio program")
def test_a_real_label_studio_shows_a_suggestion_and_returns_an_annotation(
    studio, model_folder, model, tmp_path
):
    def call(method, path, body=None):
        response = studio.request(method, path, json=body)
        assert response.is_success, response.text
        return response.content and response.json()

    (label,), store = model.predict([STORY])[0].labels, Store(tmp_path / "desk.db")
    with serving(model_folder, "sesame", store=store) as client:
        url = f"http://mhan:sesame@127.0.0.1:{client.base_url.port}/label-studio/"
        for tag, suggestion, answer in [("Choices", label, "politics"), ("Taxonomy", [label], ["business"])]:
            project = call("POST", "/api/projects/", {"title": tag, "label_config": config(tag=tag)})["id"]
            call("POST", "/api/ml/", {"project": project, "url": url, "title": "mhan"})
            call("POST", f"/api/projects/{project}/import", [STORY])
            task = call("GET", f"/api/projects/{project}/next/")
            (prediction,) = task["predictions"]
            assert prediction["result"] == [chosen(suggestion, kind=tag.lower())]
            result = [chosen(answer, kind=tag.lower())]
            annotation = call("POST", f"/api/tasks/{task['id']}/annotations/", {"result": result})["id"]
            assert stored(store)[0][2] == {"en": ("".join(answer),)}
        call("PATCH", f"/api/annotations/{annotation}/", {"result": [chosen(["sport"], kind="taxonomy")]})
        assert stored(store)[0][2] == {"en": ("sport",)}
        call("DELETE", f"/api/annotations/{annotation}/")
        assert stored(store) == [(STORY["title"], STORY["text"], {"en": ("politics",)})]
