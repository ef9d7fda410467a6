"""Prediction's workers share out the GPUs, and a lack of memory or of child processes is no traceback."""

import json
import multiprocessing
import os
import sys
from concurrent.futures import wait
from types import SimpleNamespace

import pytest
import torch
from helpers import sample, write_jsonl
from running import serving, wait_until

from mhan.batch import dask_pool
from mhan.batch.pools import process_pool
from mhan.runtime.predictor import Predictor
from mhan.system.devices import Device, naming_full_gpu

GOAL = {"text": "The team won the match with a late goal.", "lang": "en"}


@pytest.fixture
def two_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.delenv("MHAN_DEVICE", raising=False)
    monkeypatch.setenv("MHAN_WORKER", "0")


def device_once_all_have_a_task(predictor, folder, workers):
    (folder / str(os.getpid())).touch()
    wait_until(lambda: len(list(folder.iterdir())) == workers)
    return Device().name


def run_out_of_gpu(*arguments, **options):
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")


def run_out_of_memory(*arguments, **options):
    raise MemoryError


@pytest.mark.skipif(sys.platform != "linux", reason="only forked workers see the pretended GPUs")
def test_a_pools_workers_take_the_gpus_in_turn(model, two_gpus, tmp_path):
    with process_pool(model._predictor, 3) as pool:
        done, _ = wait([pool.submit(device_once_all_have_a_task, tmp_path, 3) for _ in range(3)])
    assert sorted(task.result() for task in done) == ["cuda:0", "cuda:0", "cuda:1"]


def test_dasks_workers_take_each_machines_gpus_in_turn(model, two_gpus):
    addresses = ["tcp://a:40", "tcp://b:20", "tcp://a:10", "tcp://b:30"]
    plugin, devices = dask_pool._ModelPlugin(model._predictor.model, addresses, is_local=False), {}
    for address in addresses:
        plugin.setup(SimpleNamespace(address=address, port=int(address[-2:])))
        devices.setdefault(address[:-3], set()).add(Device().name)
    assert devices == {"tcp://a": {"cuda:0", "cuda:1"}, "tcp://b": {"cuda:0", "cuda:1"}}


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize(
    ("failure", "message"),
    [(run_out_of_gpu, "the GPU is out of memory"), (run_out_of_memory, "out of memory")],
)
def test_a_lack_of_memory_is_a_message(
    run_cli, model_folder, tmp_path, monkeypatch, workers, failure, message
):
    if workers > 1 and sys.platform != "linux":
        pytest.skip("only forked workers see the failure")
    monkeypatch.setattr(Predictor, "answer", failure)
    run = run_cli("predict", model_folder, write_jsonl(tmp_path / "a.jsonl", [GOAL]), "--workers", workers)
    assert (run.code, message in run.err) == (2, True)


def test_a_server_whose_gpu_is_full_does_not_blame_the_request(model_folder, monkeypatch):
    with serving(model_folder) as client:
        monkeypatch.setattr(Predictor, "answer", naming_full_gpu()(run_out_of_gpu))
        for route in ("/v1/predict", "/v1/explain"):
            answer = client.post(route, json={"documents": [GOAL]})
            assert (answer.status_code, "GPU is out of memory" in answer.json()["detail"]) == (503, True)


@pytest.mark.parametrize("flags", [["--workers", 2], ["--scheduler", "local"]])
def test_a_daemonic_process_predicts_alone(run_cli, model_folder, tmp_path, monkeypatch, flags):
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    rows = sample("en", "test")
    run = run_cli("predict", model_folder, write_jsonl(tmp_path / "a.jsonl", rows), *flags)
    assert [json.loads(line)["id"] for line in run.out.splitlines()] == [row["id"] for row in rows]
    assert "it works alone" in run.err
