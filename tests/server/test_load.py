"""Batches, workers, reloading, metrics and clients that stall."""

import asyncio
import json
import multiprocessing
import shutil
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from helpers import languages, quick, sample
from prometheus_client.parser import text_string_to_metric_families
from running import PATIENCE_SECONDS, serving, wait_until

from experiments.serving import TOLERANCE, difference
from mhan.server import limits, worker_pool
from mhan.server.answers import answer_all
from mhan.server.batcher import Batcher
from mhan.server.connection import TimedConnection
from mhan.server.metrics import Metrics
from mhan.server.reloading import Watcher
from mhan.server.schemas import Query
from mhan.system import cores

GOAL = {"documents": [{"text": "The team won the match with a late goal.", "lang": "en"}]}


def metric(client, name, **labels):
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = [series for family in families for series in family.samples if series.name == name]
    return sum(series.value for series in samples if labels.items() <= series.labels.items())


@pytest.fixture
def gate(monkeypatch):
    """Until it is set, the server's own thread is stuck in its first batch."""
    gate = threading.Event()
    gate.entered = threading.Event()

    def held(predictor, questions):
        gate.entered.set()
        gate.wait(PATIENCE_SECONDS)
        return answer_all(predictor, questions)

    monkeypatch.setattr(
        worker_pool.WorkerPool, "_answer_here", lambda self, questions: held(self._predictor, questions)
    )
    yield gate
    gate.set()


def test_waiting_requests_are_merged_and_each_gets_its_own_answer(model, model_folder, gate):
    rows = [*sample("en", "test")[:3], *sample("de", "test")[:3]]
    queries = [{"documents": [row], "top_k": 1 + number % 2} for number, row in enumerate(rows)]
    queries.append(GOAL | {"label_set": "none"})
    with serving(model_folder) as client, ThreadPoolExecutor(8) as pool:
        pool.submit(client.post, "/v1/predict", json=GOAL)
        gate.entered.wait(PATIENCE_SECONDS)
        answers = [pool.submit(client.post, "/v1/predict", json=query) for query in queries]
        wait_until(lambda: metric(client, "mhan_waiting_requests") == 7)
        gate.set()
        assert answers.pop().result().status_code == 422
        for query, answer in zip(queries, answers, strict=False):
            (alone,) = model.predict(query["documents"], top_k=query["top_k"])
            assert difference(answer.result().json()["predictions"][0], alone.to_dict()) < TOLERANCE
        assert [metric(client, f"mhan_batch_requests_{part}") for part in ("count", "sum")] == [2, 8]


def test_a_full_queue_says_when_to_try_again(model_folder, gate, monkeypatch):
    monkeypatch.setattr(limits, "WAITING_PREDICTIONS", 1)
    with serving(model_folder) as client, ThreadPoolExecutor(2) as pool:
        pool.submit(client.post, "/v1/predict", json=GOAL)
        gate.entered.wait(PATIENCE_SECONDS)
        pool.submit(client.post, "/v1/predict", json=GOAL)
        wait_until(lambda: metric(client, "mhan_waiting_requests") == 1)
        refused = client.post("/v1/predict", json=GOAL)
        gate.set()
    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")


def test_under_load_a_process_helps_and_its_death_loses_no_request(model_folder, gate):
    others = set(multiprocessing.active_children())
    with serving(model_folder, processes=1) as client, ThreadPoolExecutor(1) as pool:
        first = pool.submit(client.post, "/v1/predict", json=GOAL)
        gate.entered.wait(PATIENCE_SECONDS)
        helped = client.post("/v1/predict", json=GOAL)
        assert metric(client, "mhan_workers") == 2
        (helper,) = set(multiprocessing.active_children()) - others
        helper.kill()
        gate.set()
        for answer in (first.result(), client.post("/v1/predict", json=GOAL)):
            assert difference(answer.json()["predictions"][0], helped.json()["predictions"][0]) < TOLERANCE


def test_a_reload_drops_no_request_and_a_broken_model_is_passed_over(model_folder, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "RELOAD_SECONDS", 0.02)
    folder = shutil.copytree(model_folder, tmp_path / "model")
    newer = quick(languages("en"), training__max_epochs=1)
    statuses, done = [], threading.Event()

    def ask(client):
        while not done.wait(0.005):
            statuses.append(client.post("/v1/predict", json=GOAL).status_code)

    watcher = Watcher(folder)
    assert watcher.new_predictor() and not watcher.new_predictor()
    with serving(folder, watcher=watcher) as client, ThreadPoolExecutor(1) as pool:
        asking = pool.submit(ask, client)
        try:
            (folder / "network.safetensors").write_bytes(b"half copied")
            wait_until(lambda: metric(client, "mhan_reloads_total", outcome="failed"))
            assert "de" in client.get("/v1/model").json()["languages"]
            newer.save(folder, overwrite=True)
            wait_until(lambda: metric(client, "mhan_reloads_total", outcome="loaded"))
        finally:
            done.set()
        asking.result()
        assert client.get("/v1/model").json()["languages"].keys() == {"en"}
        (served,) = client.post("/v1/predict", json=GOAL).json()["predictions"]
    assert difference(served, newer.predict(GOAL["documents"])[0].to_dict()) < TOLERANCE
    assert set(statuses) == {200}


def test_a_batch_that_was_just_dealt_to_a_process_survives_a_reload(model, monkeypatch):
    monkeypatch.setattr(
        worker_pool,
        "_start_process",
        lambda predictor: worker_pool.Worker(ThreadPoolExecutor(1), partial(answer_all, predictor)),
    )

    async def ask():
        pool = worker_pool.WorkerPool(model._predictor, processes=1)
        batcher, acquire = Batcher(pool, Metrics(pool.__len__)), pool.acquire
        acquire()  # the thread is busy from now on

        def acquire_as_the_model_changes():
            if worker := acquire():
                asyncio.get_running_loop().call_soon(pool.replace, model._predictor)
            return worker

        pool.acquire = acquire_as_the_model_changes
        return await batcher.answer(Query(**GOAL).question())

    assert json.loads(asyncio.run(ask()))["predictions"][0]["labels"] == ["sport"]


def test_reload_needs_a_folder(run_cli):
    assert "--reload watches a model on disk" in run_cli("serve", "owner/name", "--reload").err


def test_metrics_count_requests_labels_and_abstentions_in_few_series(model_folder, monkeypatch):
    monkeypatch.setattr(limits, "LABEL_SERIES", 1)
    with serving(model_folder) as client:
        client.post("/v1/predict", json={"documents": [*GOAL["documents"] * 2, {"text": ""}]})
        client.post("/v1/predict", json=GOAL | {"threshold": 1})
        client.post("/v1/predict", json={"documents": sample("en", "test")})
        client.post("/v1/predict", json={})
        client.get("/no/such/route")
        assert metric(client, "mhan_requests_total", route="/v1/predict", status="200") == 3
        assert metric(client, "mhan_requests_total", route="other", status="404") == 1
        assert metric(client, "mhan_request_duration_seconds_count", route="/v1/predict") == 4
        assert (
            metric(client, "mhan_abstentions_total")
            == metric(client, "mhan_documents_total", outcome="error")
            == 1
        )
        named, others = (metric(client, "mhan_labels_total", label=label) for label in ("sport", ""))
        assert named >= 2 and others and named + others == 18


@pytest.fixture
def allow_stalls(monkeypatch):
    """Set how long a client may stall. Until then it is long, so that a busy machine drops no real client."""

    def allow(seconds):
        monkeypatch.setattr(limits, "STALLED_SECONDS", seconds)
        monkeypatch.setattr(TimedConnection, "_CHECKS", round(seconds / 0.02))

    allow(PATIENCE_SECONDS)
    return allow


@pytest.mark.parametrize("sent", [b"", b"GET /health HTTP/1.1\r\nHost"], ids=["nothing", "half a header"])
def test_connections_that_stall_are_dropped_and_free_their_places(
    model_folder, monkeypatch, allow_stalls, sent
):
    monkeypatch.setattr(limits, "CONNECTIONS", 4)
    with serving(model_folder) as client:
        idle = [
            socket.create_connection(("127.0.0.1", client.base_url.port), PATIENCE_SECONDS) for _ in range(6)
        ]
        for connection in idle:
            connection.sendall(sent)
        allow_stalls(0.1)
        for connection in idle:
            with connection:
                assert is_closed(connection)
        allow_stalls(PATIENCE_SECONDS)
        wait_until(lambda: client.get("/health", headers={"Connection": "close"}).status_code == 200)


def is_closed(connection):
    try:
        return connection.recv(1) == b""
    except ConnectionResetError:
        return True


def test_a_client_that_never_reads_is_dropped(model_folder, monkeypatch, allow_stalls):
    # Ids come back, so this makes an answer that no buffer holds.
    monkeypatch.setattr(limits, "BODY_BYTES", 20_000_000)
    body = json.dumps({"documents": [{"text": "", "id": "x" * 16_000_000}]}).encode()
    head = b"POST /v1/predict HTTP/1.1\r\nHost: x\r\nContent-Type: application/json\r\n"
    with serving(model_folder) as client, socket.socket() as deaf:
        deaf.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        deaf.connect(("127.0.0.1", client.base_url.port))
        deaf.sendall(head + b"Content-Length: %d\r\n\r\n" % len(body) + body)
        wait_until(lambda: metric(client, "mhan_requests_total", route="/v1/predict", status="200"))
        allow_stalls(0.1)
        wait_until(lambda: not client.server.server_state.connections)


def test_a_slow_answer_is_no_stall(model_folder, gate, allow_stalls):
    with serving(model_folder) as client, ThreadPoolExecutor(1) as pool:
        answer = pool.submit(client.post, "/v1/predict", json=GOAL)
        gate.entered.wait(PATIENCE_SECONDS)
        allow_stalls(0.1)
        with socket.create_connection(("127.0.0.1", client.base_url.port), PATIENCE_SECONDS) as idle:
            assert is_closed(idle)
        allow_stalls(PATIENCE_SECONDS)
        gate.set()
        assert answer.result().status_code == 200


@pytest.mark.parametrize(
    ("files", "most"),
    [
        ({"cpu.max": "150000 100000"}, 2),
        ({"cpu.max": "max 100000"}, 8),
        ({"cpu/cpu.cfs_quota_us": "300000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 8),
    ],
)
def test_a_containers_cpu_limit_bounds_the_cores(tmp_path, monkeypatch, files, most):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cores, "_CGROUP", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8), raising=False)
    assert cores.usable_cores() == most
