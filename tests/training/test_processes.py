"""Stopping and resuming, and training on several processes."""

import json
import multiprocessing
import os
import signal
import socket
import subprocess
import sys

import numpy as np
import pytest
from helpers import QUICK_FLAGS, SAMPLE, all_scores, languages, quick, sample, write_jsonl

import mhan
from mhan.training import cluster
from mhan.training.module import TrainingModule

# Each rank leaves its last weights behind.
RECORDING = """
import os, signal, sys, torch
from mhan.cli.main import main
from mhan.training.module import TrainingModule
def record(self):
    torch.save(self.network.state_dict(), f"rank-{self.global_rank}.pt")
TrainingModule.on_train_end = record
def stop(self, *args):
    if os.environ.get("STOP_AT") == str(self.position.total):
        signal.raise_signal(signal.SIGTERM)
    if os.environ.get("DIE_AT") == str(self.position.total):
        os._exit(137)
TrainingModule.on_before_backward = stop
sys.exit(main())
"""


@pytest.fixture
def train(run_cli, tmp_path):
    data = write_jsonl(tmp_path / "news.jsonl", sample("en") + sample("es"))
    return lambda name, *flags: run_cli("train", data, "--out", tmp_path / name, *QUICK_FLAGS, *flags)


def stop_at(monkeypatch, step, stop):
    original = TrainingModule.training_step

    def stopping(self, *args):
        if self.position.total == step:
            monkeypatch.setattr(TrainingModule, "training_step", original)
            stop()
        return original(self, *args)

    monkeypatch.setattr(TrainingModule, "training_step", stopping)


def killed():
    raise SystemExit(137)


@pytest.mark.parametrize(
    ("step", "stop", "code", "resumed"),
    [
        (3, lambda: signal.raise_signal(signal.SIGINT), 130, "step 4 of epoch 1"),
        (13, lambda: signal.raise_signal(signal.SIGTERM), 143, "of epoch 2"),
        (11, killed, 137, "of epoch 2"),
    ],
)
def test_a_resumed_run_ends_with_the_same_model(train, tmp_path, monkeypatch, step, stop, code, resumed):
    train("unbroken")
    stop_at(monkeypatch, step, stop)
    assert train("broken", *["--set", "training.checkpoint_seconds=0"] * (stop is killed)).code == code
    assert not (tmp_path / "broken").exists()
    assert resumed in train("broken", "--resume").err
    assert (tmp_path / "broken" / "mhan.json").read_bytes() == (
        tmp_path / "unbroken" / "mhan.json"
    ).read_bytes()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["broken", "news.jsonl", "unbroken"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_that_reaches_the_workers_too_leaves_a_checkpoint(train, tmp_path, monkeypatch, number):
    others = set(multiprocessing.active_children())

    def signal_all():
        (worker,) = set(multiprocessing.active_children()) - others
        # From another process, as a scheduler's is.
        subprocess.run([sys.executable, "-c", f"import os; os.kill({worker.pid}, {int(number)})"], check=True)
        worker.join(0.3)
        assert worker.is_alive()
        signal.raise_signal(number)

    stop_at(monkeypatch, 3, signal_all)
    assert train("broken", "--set", "training.workers=1").code == 128 + number
    assert set(multiprocessing.active_children()) == others
    assert "step 4 of epoch 1" in train("broken", "--resume").err
    train("unbroken")
    assert (tmp_path / "broken" / "mhan.json").read_bytes() == (
        tmp_path / "unbroken" / "mhan.json"
    ).read_bytes()


def test_a_run_that_stopped_after_its_last_epoch_only_finishes(train, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("mhan.operations.apply.teach_scorers", lambda *args: killed())
        assert train("model").code == 137
    resumed = train("model", "--resume")
    assert (resumed.code, "Epoch" in resumed.err) == (0, False)
    assert len(mhan.load(tmp_path / "model").metrics["history"]) == 2


def test_resuming_is_refused_if_the_config_or_the_data_changed(train, tmp_path, monkeypatch):
    stop_at(monkeypatch, 2, lambda: signal.raise_signal(signal.SIGINT))
    train("model")
    refused = train("model", "--resume", "--set", "training.batch_size=5")
    assert "have changed: training.batch_size" in refused.err
    assert "the checkpoint has --set training.batch_size=32" in refused.err
    write_jsonl(tmp_path / "news.jsonl", sample("en") + sample("es")[1:])
    refused = train("model", "--resume")
    assert (refused.code, "the training documents of es" in refused.err) == (2, True)
    (tmp_path / "model.checkpoint").write_bytes(b"cut")
    assert "model.checkpoint is damaged" in train("model", "--resume").err


def test_ctrl_c_in_python_is_a_keyboard_interrupt_and_the_handlers_come_back(monkeypatch):
    before = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    quick(sample("en"), training__max_epochs=1)
    stop_at(monkeypatch, 2, lambda: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        quick(sample("en"))
    assert [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)] == before


def test_a_run_resumed_with_fewer_steps_an_epoch_still_trains_every_epoch(train, tmp_path, monkeypatch):
    import torch

    stop_at(monkeypatch, 2, lambda: signal.raise_signal(signal.SIGINT))
    train("model")
    saved = torch.load(tmp_path / "model.checkpoint")
    saved["position"].update(step=95, steps=100)
    torch.save(saved, tmp_path / "model.checkpoint")
    assert train("model", "--resume").err.count("Epoch") == 2


def test_metrics_go_to_lightnings_logger(train, tmp_path):
    train("model", "--set", "training.logger=csv")
    (path,) = tmp_path.glob("model.logs/csv/*/metrics.csv")
    assert path.read_text().splitlines()[0] == "dev_en,dev_es,loss,step"


def free_port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return str(free.getsockname()[1])


def side_by_side(folder, launches, codes, stream=0):
    """Runs Python for each pair of arguments and variables. Gives their output (0) or their errors (1)."""
    environment = {**os.environ, **({"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {})}
    processes = [
        subprocess.Popen(
            [sys.executable, *map(str, arguments)], cwd=folder, env=environment | variables,
            stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8",
        )
        for arguments, variables in launches
    ]  # fmt: skip
    try:
        outputs = [process.communicate(timeout=400) for process in processes]
    finally:
        for process in processes:
            process.terminate()
    assert [process.returncode for process in processes] == codes, outputs
    return "".join(output[stream] for output in outputs)


def slurm(tasks):
    """The variables of each task that `srun --ntasks` starts on one node."""
    job = {"SLURM_NTASKS": str(tasks), "SLURM_NNODES": "1", "SLURM_NODEID": "0", "SLURM_JOB_NAME": "mhan"}
    job |= {"SLURM_NODELIST": "127.0.0.1", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    return [job | {"SLURM_PROCID": str(rank), "SLURM_LOCALID": str(rank)} for rank in range(tasks)]


def torchrun(folder, *launches, command):
    """One torchrun for each list of flags, inside a SLURM job, whose ranks must not count."""
    start = ["-m", "torch.distributed.run", "--master-addr", "127.0.0.1", "--master-port", free_port()]
    (job,) = slurm(1)
    return side_by_side(
        folder, [([*start, *flags, *command], job) for flags in launches], [0] * len(launches)
    )


def test_slurms_tasks_stop_on_one_step_and_one_task_with_two_devices_goes_on(tmp_path):
    import torch

    (tmp_path / "recording.py").write_text(RECORDING)
    command = ["recording.py", "train", SAMPLE / "en.train.jsonl", "--out", "model", *QUICK_FLAGS]
    first, second = slurm(2)
    side_by_side(
        tmp_path, [(command, first | {"STOP_AT": "6"}), (command, second | {"STOP_AT": "3"})], [143, 0]
    )
    assert torch.load(tmp_path / "model.checkpoint")["position"]["total"] == 3

    side_by_side(tmp_path, [([*command, "--resume", "--set", "training.devices=2"], *slurm(1))], [0])
    torch.testing.assert_close(*(torch.load(tmp_path / f"rank-{rank}.pt") for rank in (0, 1)), rtol=0, atol=0)
    assert len(mhan.load(tmp_path / "model").metrics["history"]) == 2


def test_a_rank_that_dies_ends_the_run_with_a_message(tmp_path):
    (tmp_path / "recording.py").write_text(RECORDING)
    command = ["recording.py", "train", SAMPLE / "en.train.jsonl", "--out", "model", *QUICK_FLAGS]
    first, second = slurm(2)
    errors = side_by_side(
        tmp_path, [(command, first), (command, second | {"DIE_AT": "2"})], [2, 137], stream=1
    )
    assert "on the CPU, as one of 2 processes" in errors
    assert "rank 0 lost another of the 2 training processes" in errors
    assert "Traceback" not in errors


# One language a step leaves the other classifiers without a batch; two is the default.
@pytest.mark.parametrize(
    ("launches", "mixed"),
    [([["--nproc-per-node", "2"]], 2), ([["--nnodes", "2", "--node-rank", rank] for rank in "01"], 1)],
    ids=["two processes", "two nodes"],
)
def test_two_ranks_train_one_model(tmp_path, launches, mixed):
    import torch

    (tmp_path / "recording.py").write_text(RECORDING)
    config = languages(
        "en", "de", "es", en={"dev": str(write_jsonl(tmp_path / "five.jsonl", sample("en", "test")[:5]))}
    )
    (tmp_path / "run.yaml").write_text(json.dumps(config))
    flags = [*QUICK_FLAGS, "--set", f"training.languages_per_step={mixed}", "--set", "training.max_epochs=3"]
    printed = torchrun(
        tmp_path, *launches, command=["recording.py", "train", "run.yaml", "--out", "model", *flags]
    )
    assert printed.count("dev documents") == 1
    torch.testing.assert_close(*(torch.load(tmp_path / f"rank-{rank}.pt") for rank in (0, 1)), rtol=0, atol=0)

    two, one = (
        mhan.load(tmp_path / "model").metrics,
        quick(config, training__languages_per_step=mixed, training__max_epochs=3).metrics,
    )
    assert two["history"][-1]["documents"] == one["history"][-1]["documents"] == {"en": 5, "de": 4, "es": 4}
    # Of four labels, chance gets a quarter right.
    assert two["history"][-1]["mean"] > 1 / 3
    scores = [
        np.mean([result["micro_f1"] for result in metrics["results"] if result["split"] == "test"])
        for metrics in (one, two)
    ]
    assert scores[1] == pytest.approx(scores[0], abs=0.1)


def test_predict_splits_its_input_among_the_ranks(model_folder, run_cli, tmp_path):
    path = write_jsonl(
        tmp_path / "many.jsonl", [{**row, "id": str(number)} for number, row in enumerate(sample("en") * 25)]
    )
    printed = torchrun(
        tmp_path, ["--nproc-per-node", "2"], command=["-m", "mhan", "predict", model_folder, path]
    )
    ours, expected = (
        [(line["id"], line["labels"]) for line in map(json.loads, out.splitlines())]
        for out in (printed, run_cli("predict", model_folder, path).out)
    )
    assert ours == expected


def test_gradients_are_dense_as_nccl_needs(monkeypatch):
    layouts = set()
    monkeypatch.setattr(
        TrainingModule,
        "on_after_backward",
        lambda self: layouts.update(
            str(parameter.grad.layout) for parameter in self.parameters() if parameter.grad is not None
        ),
    )
    quick(sample("en"), training__max_epochs=1, training__precision="bf16-mixed")
    assert layouts == {"torch.strided"}


def test_slurm_says_how_many_processes_there_are(monkeypatch):
    for name, value in {"SLURM_NTASKS": "8", "SLURM_NNODES": "2", "SLURM_PROCID": "5"}.items():
        monkeypatch.setenv(name, value)
    assert (cluster.launched(), cluster.is_first_process()) == ((4, 2), False)


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["32-true", "bf16-mixed", "16-mixed"])
@pytest.mark.parametrize("model", [{}, {"encoder": "bigru"}, {"attention": "entmax"}])
def test_cuda_training_learns_and_predicts_as_the_cpu_does(precision, model, monkeypatch, tmp_path):
    overrides = {f"model__{key}": value for key, value in model.items()}
    trained = quick(
        SAMPLE / "en.train.jsonl",
        training__accelerator="cuda",
        training__devices=1,
        training__precision=precision,
        **overrides,
    )
    rows = sample("en", "test")
    assert trained.evaluate(rows)["results"][0]["accuracy"] > 0.7
    assert trained.explain(rows[0]).evidence
    on_gpu = all_scores(trained, rows)
    trained.save(tmp_path / "model")
    monkeypatch.setenv("MHAN_DEVICE", "cpu")
    np.testing.assert_allclose(all_scores(mhan.load(tmp_path / "model"), rows), on_gpu, atol=2e-3)


def test_resuming_minds_only_what_changes_the_network(train, monkeypatch):
    stop_at(monkeypatch, 2, lambda: signal.raise_signal(signal.SIGINT))
    train("model")
    refused = train("model", "--resume", "--set", "training.scarce_below=300")
    assert "have changed: the low-resource languages (training.scarce_below)" in refused.err
    resumed = train("model", "--resume", "--set", "training.scarce_below=5", "--set", "model.style=false")
    assert (resumed.code, "Resuming after step 3" in resumed.err) == (0, True)
