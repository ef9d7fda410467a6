"""With MHAN_TEST_ANNIF_SPEC, the path of Annif's annif.yaml, every answer is also held to that file."""

import json
import os
import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
from annif_client import AnnifClient
from helpers import sample, write_jsonl
from ruamel.yaml import YAML
from running import listening, serving

from mhan.cli.options import open_predictor
from mhan.data.document import ReadOptions
from mhan.data.vocabulary import Concept, Vocabulary
from mhan.io.reader import read_files
from mhan.io.store import Store
from mhan.server import limits
from mhan.server.app import create_app

SPEC = os.environ.get("MHAN_TEST_ANNIF_SPEC")
PROJECT = "/v1/projects/en-en"
TEXT = "The team won the match & the cup: 100% of the café's fans cheered."
LESSON = [{"text": TEXT, "subjects": [{"uri": "sport", "label": "Sport"}, {"uri": "http://example.org/1"}]}]


@cache
def specification():
    def with_nulls(node):
        if not isinstance(node, dict | list):
            return node
        if isinstance(node, list):
            return list(map(with_nulls, node))
        node = {str(key): with_nulls(value) for key, value in node.items()}
        if node.get("exclusiveMaximum") is True:
            node["exclusiveMaximum"] = node.pop("maximum")
        return {"anyOf": [node, {"type": "null"}]} if node.pop("nullable", False) else node

    return with_nulls(YAML(typ="safe").load(Path(SPEC)))


def hold_to_specification(response):
    import jsonschema

    spec, request = specification(), response.request
    path = re.sub(r"(?<=/projects/)[^/]+", "{project_id}", request.url.path.removeprefix("/v1"))
    statuses = spec["paths"][path][request.method.lower()]["responses"]
    # The file lists no refusal that Annif's framework makes, such as 415.
    if (status := str(response.status_code)) not in statuses:
        assert status in ("400", "401", "413", "415")
    described = statuses.get(status, {"$ref": "BadRequest"})
    described = spec["components"]["responses"].get(described.get("$ref", "").rpartition("/")[2], described)
    if schema := described["content"][response.headers["content-type"]].get("schema"):
        jsonschema.validate(json.loads(response.read()), schema | {"components": spec["components"]})


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return Store(tmp_path_factory.mktemp("annif") / "desk.db")


@pytest.fixture(scope="module")
def client(model_folder, store):
    with serving(model_folder, store=store) as client:
        client.event_hooks["response"] = [hold_to_specification] if SPEC else []
        yield client


@pytest.fixture
def annif(client, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return AnnifClient(f"{client.base_url}/v1/")


@pytest.mark.parametrize("project", ["de-de", "en-zh", "en-de"])
def test_the_real_client_gets_the_scores_of_predict(annif, run_cli, model_folder, tmp_path, project):
    label_set, lang = project.split("-")
    rows = [*sample(lang, "test")[:3], {"id": "plain", "lang": lang, "title": "", "text": TEXT}]
    run = run_cli(
        "predict",
        model_folder,
        write_jsonl(tmp_path / "a.jsonl", rows),
        "--label-set",
        label_set,
        "--top-k",
        3,
    )
    expected = [json.loads(line)["scores"] for line in run.out.splitlines()]
    documents = [
        {"document_id": row["id"], "text": row["text"], "metadata": {"title": row["title"]}} for row in rows
    ]
    answers = annif.suggest_batch(project, documents, limit=3)
    assert [answer["document_id"] for answer in answers] == [row["id"] for row in rows]
    suggested = [*(answer["results"] for answer in answers), annif.suggest(project, TEXT, limit=3)]
    for results, scores in zip(suggested, [*expected, expected[-1]], strict=True):
        assert [result["uri"] for result in results] == list(scores)
        assert [result["score"] for result in results] == pytest.approx(list(scores.values()), abs=1e-4)


def test_limit_and_threshold_cut_the_suggestions(client):
    def suggest(text=TEXT, **form):
        return client.post(f"{PROJECT}/suggest", data={"text": text, **form}).json()["results"]

    everything = suggest()
    assert suggest(threshold=everything[1]["score"]) == suggest(limit=2) == everything[:2] != everything
    assert suggest(limit=0) == suggest("") == []
    assert suggest("", metadata_title=TEXT, metadata_year="2020") != []
    batch = client.post(
        f"{PROJECT}/suggest-batch?limit=1", json={"documents": [{"text": ""}, {"text": TEXT}]}
    )
    assert [(len(each["results"]), each["document_id"]) for each in batch.json()] == [(0, None), (1, None)]


def test_projects_are_label_sets_in_languages(client, annif, model):
    projects = client.get("/v1/projects").json()["projects"]
    assert {each["project_id"] for each in projects} == {"en-en", "de-de", "es-es", "ar-ar", "en-fr", "en-zh"}
    assert client.get(PROJECT).json() == annif.get_project("en-en") in annif.projects
    english = {
        "vocab_id": "en",
        "languages": ["en", "fr", "zh"],
        "size": len(model.label_sets["en"]),
        "loaded": True,
    }
    assert english in client.get("/v1/vocabs").json()["vocabs"]
    assert client.get("/v1/").json() == annif.api_info
    with pytest.raises(ValueError, match="Project 'yso-en' not found"):
        annif.suggest("yso-en", TEXT)


def test_labels_are_named_in_the_language_asked_for(model_folder, model):
    predictor = open_predictor(str(model_folder))
    label_sets = predictor.model.spec.label_sets
    concepts = (
        Concept(label, names={"en": label.upper(), "fi": f"{label}ä"}) for label in model.label_sets["en"]
    )
    label_sets["en"] = replace(label_sets["en"], vocabulary=Vocabulary.of(concepts))
    with listening(create_app(predictor)) as client:
        usual, finnish = (
            client.post(f"{PROJECT}/suggest", data={"text": TEXT, **form}).json()["results"][0]
            for form in ({}, {"language": "fi"})
        )
    assert (usual["label"], finnish["label"]) == (usual["uri"].upper(), usual["uri"] + "ä")


@pytest.mark.parametrize(("candidates", "first"), [(["fi", "eng", "sv"], "eng"), (["fi", "de"], None)])
def test_a_language_is_detected_among_candidates(client, annif, candidates, first):
    text = sample("en")[0]["text"]
    answer = client.post("/v1/detect-language", json={"text": text, "languages": candidates}).json()
    assert answer == annif.detect_language(text, candidates)
    assert answer["results"][0] == {"language": first, "score": 1}
    assert {result["language"] for result in answer["results"]} == {*candidates, None}


def test_learning_goes_to_the_store(client, annif, store):
    assert annif.learn("en-fr", [*LESSON, {"text": "No subjects."}, {"subjects": []}]).status_code == 204
    assert client.post(f"{PROJECT}/learn", json=[]).status_code == 204
    (document,) = read_files([store.path], ReadOptions(need_labels=True))
    assert (document.text, document.lang) == (TEXT, "fr")
    assert document.label_sets == {"en": ("sport", "http://example.org/1")}


@pytest.mark.parametrize(
    ("path", "options", "status", "cause"),
    [
        ("/v1/projects/en-xx/suggest", {"data": {"text": TEXT}}, 404, "'en-xx' not found"),
        ("/v1/projects/yso/suggest-batch", {"json": {"documents": []}}, 404, "'yso' not found"),
        ("/v1/projects/yso/learn", {"json": LESSON}, 404, "'yso' not found"),
        (f"{PROJECT}/suggest", {"data": {"limit": 1}}, 400, "text"),
        (f"{PROJECT}/suggest", {"data": {"text": TEXT, "limit": -1}}, 400, "limit"),
        (f"{PROJECT}/suggest", {"data": {"text": TEXT, "threshold": "nan"}}, 400, "threshold"),
        (
            f"{PROJECT}/suggest",
            {"data": {"text": TEXT, "language": "fi"}},
            400,
            "not supported by vocabulary",
        ),
        (f"{PROJECT}/suggest", {"json": {"text": TEXT}}, 415, "a form"),
        (f"{PROJECT}/suggest-batch", {"json": {"documents": [{"text": "a"}] * 33}}, 400, "too many items"),
        (f"{PROJECT}/suggest-batch", {"json": {"documents": [{"text": 1}]}}, 400, "documents.0.text"),
        (f"{PROJECT}/suggest-batch?threshold=2", {"json": {"documents": []}}, 400, "threshold"),
        (f"{PROJECT}/learn", {"json": [{"text": TEXT, "subjects": [{}]}]}, 400, "subjects.0"),
        (f"{PROJECT}/learn", {"json": LESSON * (limits.DOCUMENTS + 1)}, 413, "1,000 documents"),
        (f"{PROJECT}/learn", {"json": LESSON, "headers": {"Origin": "http://other.example"}}, 403, "may not"),
        (f"{PROJECT}/learn", {"data": {"text": TEXT}}, 415, "JSON"),
        ("/v1/detect-language", {"json": {"text": TEXT, "languages": []}}, 400, "from 1 to 5"),
        ("/v1/detect-language", {"json": {"text": TEXT, "languages": ["xx"]}}, 400, "unsupported"),
    ],
)
def test_a_refusal_has_the_form_of_annifs(client, path, options, status, cause):
    response = client.post(path, **options)
    assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json")
    assert (response.json()["status"], cause in response.json()["detail"]) == (status, True), response.text


def test_the_token_is_a_password_and_learning_needs_a_store(model_folder, annif):
    with serving(model_folder, "sesame") as client:
        assert client.get("/v1/projects", auth=("mhan", "wrong")).json()["status"] == 401
        assert AnnifClient(f"http://mhan:sesame@127.0.0.1:{client.base_url.port}/v1/").suggest("en-en", TEXT)
        assert client.post(f"{PROJECT}/learn", json=LESSON, auth=("", "sesame")).json()["status"] == 403
