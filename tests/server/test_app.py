import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from http.client import HTTPConnection

import pytest
from helpers import SAMPLE, sample, write_jsonl
from running import serving

from experiments.serving import TOLERANCE, difference, measure
from mhan.explain.explainer import Explainer
from mhan.server import limits, schemas

JSON = {"Content-Type": "application/json"}
QUERY = {"documents": [{"text": "The team won the match.", "lang": "en"}]}
DOCUMENTS = [
    *(sample(lang, "test")[0] for lang in ("en", "es", "ar", "zh")),
    {"text": sample("de")[0]["text"]},
    {"id": 7, "lang": "EN_gb", "text": "A clipped \ud83d emoji and a \0 goal"},
    {"text": None},
    {"lang": "tlh", "text": "nuqneH"},
]


@pytest.fixture(scope="module")
def client(model_folder):
    with serving(model_folder) as client:
        yield client


def post(client, path, query):
    return client.post(path, content=json.dumps(query), headers=JSON)


@pytest.mark.parametrize("command", [["predict"], ["explain", "--json"]])
def test_answers_are_those_of_the_commands(client, run_cli, model_folder, tmp_path, command):
    query = {"documents": DOCUMENTS, "top_k": 2, "threshold": 0.4, "label_set": "en"}
    answer = post(client, f"/v1/{command[0]}", query).json()
    file = write_jsonl(tmp_path / "documents.jsonl", DOCUMENTS)
    run = run_cli(*command, model_folder, file, "--top-k", 2, "--threshold", 0.4, "--label-set", "en")
    for served, line in zip(answer["predictions"], run.out.splitlines(), strict=True):
        expected = json.loads(line)
        assert list(served.pop("evidence", ())) == list(expected.pop("evidence", ()))
        assert difference(served, expected) < TOLERANCE


@pytest.mark.parametrize(
    ("path", "schema"), [("predict", schemas.Predictions), ("explain", schemas.Explanations)]
)
def test_answers_fit_their_published_schemas(client, path, schema):
    answer = post(client, f"/v1/{path}", {"documents": DOCUMENTS}).json()
    assert schema.model_validate(answer).model_dump(exclude_unset=True) == answer
    assert post(client, f"/v1/{path}", {"documents": []}).json() == {"predictions": []}


def test_the_other_routes(client, model):
    assert client.get("/health").json() == {"status": "ok"}
    assert client.get("/v1/model").json() == model.info()
    assert set(client.get("/openapi.json").json()["paths"]) >= {
        "/v1/predict",
        "/v1/explain",
        "/v1/model",
        "/v1/feedback",
        "/health",
        "/metrics",
    }
    assert [client.get(path).status_code for path in ("/", "/docs", "/v1/predict")] == [200, 404, 405]


BAD = {
    "empty": (b"", 422, "the body"),
    "cut": (b'{"documents": [', 400, "not JSON"),
    "not UTF-8": (b'{"documents": "\xff"}', 400, "UTF-8"),
    "deep": (b"[" * 100_000, 400, "nested too deeply"),
    "long number": (b'{"top_k": ' + b"9" * 5000 + b"}", 400, "digits"),
    "array": (b"[]", 422, "the body"),
    "no text": (b'{"documents": [{"body": "a"}]}', 422, "documents.0.text"),
    "NaN text": (b'{"documents": [{"text": NaN}]}', 422, "documents.0.text"),
    "NaN": (b'{"documents": [], "threshold": NaN}', 422, "threshold"),
    "top_k": (b'{"documents": [], "top_k": 0}', 422, "top_k"),
    "misspelt": (b'{"documents": [], "topk": 1}', 422, "topk"),
    "label set": (b'{"documents": [], "label_set": "enn"}', 422, 'did you mean "en"'),
    "surrogate name": (b'{"documents": [], "label_set": "\\ud83d"}', 422, "label_set"),
    "surrogate lang": (b'{"documents": [{"text": "a", "lang": "\\ud83d"}]}', 422, "lang"),
    "surrogate key": (b'{"documents": [], "\\ud83d": 1}', 422, "string"),
    "many": (json.dumps({"documents": [{"text": "a"}] * 1001}), 413, "1,000 documents"),
}


@pytest.mark.parametrize(("body", "status", "reason"), BAD.values(), ids=BAD)
@pytest.mark.parametrize("path", ["/v1/predict", "/v1/explain"])
def test_a_bad_request_gets_its_reason(client, path, body, status, reason):
    answer = client.post(path, content=body, headers=JSON)
    assert answer.status_code == status
    assert reason in answer.json()["detail"]


def test_a_form_is_refused(client):
    assert client.post("/v1/predict", data={"text": "a"}).status_code == 415


@pytest.mark.parametrize(
    ("header", "start", "status"),
    [
        (("Content-Length", "2000"), b"", 413),
        (("Transfer-Encoding", "chunked"), b"7d0\r\n" + b" " * 2000 + b"\r\n", 413),
        (("Content-Length", "100"), b"{", 408),
    ],
    ids=["declared", "chunked", "stalled"],
)
def test_a_body_is_refused_before_its_end(client, monkeypatch, header, start, status):
    monkeypatch.setattr(limits, "BODY_BYTES", 1000)
    if status == 408:
        monkeypatch.setattr(limits, "BODY_SECONDS", 0.05)
    with closing(HTTPConnection("127.0.0.1", client.base_url.port, timeout=20)) as connection:
        connection.request("POST", "/v1/predict", start, dict([header], **JSON))
        assert connection.getresponse().status == status


@pytest.mark.parametrize("limit", ["EXPLAINED_CHARACTERS", "EXPLAINED_CHARACTERS_BY_LABELS"])
def test_explaining_has_tighter_limits(client, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 10)
    assert [post(client, path, QUERY).status_code for path in ("/v1/explain", "/v1/predict")] == [413, 200]


def test_the_token_guards_all_that_tells_of_the_model(model_folder):
    with serving(model_folder, "sesame") as client:
        statuses = [client.get(path).status_code for path in ("/health", "/", "/v1/model", "/metrics")]
        assert statuses == [200, 200, 401, 401]
        assert "HTTPBearer" in client.get("/openapi.json").text
        for path in ("/v1/predict", "/v1/explain", "/cards"):
            for given, status in [
                (b"Bearer sesam\xe9", 401),
                (b"Basic sesame", 401),
                (b"Bearer sesame", 200),
            ]:
                assert client.post(path, json=QUERY, headers={b"Authorization": given}).status_code == status


def test_slow_explanations_fill_their_own_queue_and_block_nothing_else(model_folder, monkeypatch):
    release = threading.Event()
    monkeypatch.setattr(limits, "WAITING_EXPLANATIONS", 2)
    monkeypatch.setattr(Explainer, "explain", lambda *args, **options: release.wait(120) and [])
    with serving(model_folder) as client, ThreadPoolExecutor(3) as pool:
        try:
            answers = as_completed([pool.submit(post, client, "/v1/explain", QUERY) for _ in range(3)])
            refused = next(answers).result()
            assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
            assert client.get("/health").status_code == post(client, "/v1/predict", QUERY).status_code == 200
        finally:
            release.set()
        assert [answer.result().status_code for answer in answers] == [200, 200]
        assert post(client, "/v1/explain", QUERY).status_code == 200


def test_sixteen_clients_of_the_command_get_the_scores_of_predict(model_folder):
    result = measure(str(model_folder), str(SAMPLE / "es.test.jsonl"), seconds=0.3)
    assert result["requests"] >= 16 and result["errors"] == 0
    assert result["largest_score_difference"] < TOLERANCE


def test_a_busy_port_is_a_plain_error(run_cli, model_folder):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        run = run_cli("serve", model_folder, "--port", taken.getsockname()[1])
    assert run.code == 2 and "choose another --host or --port" in run.err


def test_an_empty_token_does_not_open_the_server(run_cli, model_folder, monkeypatch):
    monkeypatch.setenv("MHAN_TOKEN", "")
    run = run_cli("serve", model_folder)
    assert run.code == 2 and "MHAN_TOKEN" in run.err
