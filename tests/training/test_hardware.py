"""Batches on their way to a device, launchers, threads, and what training leaves of torch's state."""

import logging
import multiprocessing
import os
import resource
import subprocess
import sys
from datetime import timedelta
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import QUICK_FLAGS, SAMPLE, all_scores, quick, sample, write_jsonl

import mhan
from mhan import MhanError
from mhan.config.loading import load_config
from mhan.network.recurrent import GRUEncoder
from mhan.operations import sizing
from mhan.operations.parts import PartsOnDisk
from mhan.system.devices import Device, become_worker
from mhan.training import data_module, examples, hardware, torch_state, trainer
from mhan.training.module import TrainingModule
from mhan.training.packing import Packed

ROWS = sample("en") + sample("es")
TASKS = {"SLURM_NTASKS": 2, "SLURM_NNODES": 1, "SLURM_PROCID": 1, "SLURM_LOCALID": 1, "SLURM_NODEID": 0}
TORCHRUN = {"TORCHELASTIC_RUN_ID": "a", "WORLD_SIZE": 2, "GROUP_WORLD_SIZE": 1, "RANK": 1, "LOCAL_RANK": 1}


def settings(**keys):
    return load_config({"training": keys}).training


def set_variables(monkeypatch, variables):
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))


def pretend_gpus(monkeypatch, count, gigabytes=80):
    properties = type("Properties", (), {"total_memory": gigabytes * 10**9})
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: properties)


def watch(monkeypatch, look):
    """`look(module, load)` runs before each step."""
    step = TrainingModule.training_step
    monkeypatch.setattr(
        TrainingModule, "training_step", lambda self, load, n: (look(self, load), step(self, load, n))[1]
    )


@pytest.fixture
def frozen(tmp_path):
    """Overrides for frozen vectors, which are looked up on the device."""
    words = sorted({word for row in ROWS for word in row["text"].lower().split() if word.isalpha()})
    vectors = np.random.default_rng(0).normal(size=(len(words), 24)).round(3)
    lines = [f"{word} {' '.join(map(str, vector))}\n" for word, vector in zip(words, vectors, strict=True)]
    (tmp_path / "words.vec").write_text(f"{len(words)} 24\n{''.join(lines)}", encoding="utf-8")
    return {"embeddings": str(tmp_path / "words.vec")}


@pytest.fixture
def two_sets(tmp_path):
    rows = [
        {
            "text": row["text"],
            "lang": "en",
            "desk": row["labels"][0],
            "tags": [*row["labels"], f"tag {n % 5}"],
        }
        for n, row in enumerate(sample("en"))
    ]
    path = write_jsonl(tmp_path / "two.jsonl", rows)
    return {"train": str(path), "label_sets": {"desk": "desk", "tags": "tags"}}


@pytest.mark.parametrize("is_frozen", [True, False])
def test_the_model_is_the_same_whatever_the_workers(frozen, is_frozen, monkeypatch):
    overrides = frozen if is_frozen else {}
    expected = quick(ROWS, **overrides)
    parent, pack = os.getpid(), Packed.of
    monkeypatch.setattr(
        Packed,
        "of",
        lambda batches, chosen: pack(batches, chosen) if chosen is not None or os.getpid() != parent else 0,
    )
    ahead = quick(ROWS, training__workers=2, **overrides)
    assert ahead.metrics["history"] == expected.metrics["history"]
    assert all_scores(ahead, ROWS) == all_scores(expected, ROWS)


def test_a_step_is_three_copies_of_ids_and_reads_nothing_back(frozen, two_sets, monkeypatch):
    """A meta tensor has no numbers, so whatever would wait for a GPU's raises."""
    packs, seen, transfer = [], [], data_module.DataModule.transfer_batch_to_device
    monkeypatch.setattr(examples, "_SAMPLED_LABELS", 2)
    monkeypatch.setattr(
        data_module.DataModule,
        "transfer_batch_to_device",
        lambda self, *args: packs.append((self, args[0])) or transfer(self, *args),
    )
    watch(monkeypatch, lambda module, load: seen.append(module))
    quick(two_sets, training__workers=1, training__max_epochs=1, model__solver="tree", **frozen)
    (data, packed), module, meta = packs[0], seen[0], torch.device("meta")
    # Apple's GPUs have no float64.
    assert set(packed.buffers) == {torch.int64, torch.float32, torch.bool}
    assert packed.outlines[0].batch.vectors.dtype == torch.int64
    data._device_tables = None
    loss = module.to(meta).training_step(transfer(data, packed, meta, 0), 0)
    loss.backward()
    assert loss.is_meta


@pytest.mark.parametrize(
    ("gpus", "gigabytes", "keys", "largest"),
    [
        (1, 4, {}, 256),
        (1, 8, {}, 512),
        (1, 80, {}, 1024),
        (2, 80, {}, 256),
        (2, 80, {"devices": [1]}, 1024),
        (1, 80, {"accelerator": "cpu"}, 256),
    ],
)
def test_a_lone_gpu_takes_larger_batches(monkeypatch, gpus, gigabytes, keys, largest):
    pretend_gpus(monkeypatch, gpus, gigabytes)
    assert [sizing.fitting_batch(size, settings(**keys)) for size in (64, 4096)] == [64, largest]


def test_only_a_gpu_has_workers_by_default_and_they_share_the_cores(monkeypatch):
    monkeypatch.setattr(hardware, "usable_cores", lambda: 8)
    pretend_gpus(monkeypatch, 4)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    cases = [{"accelerator": "cpu"}, {"devices": 1}, {}, {"accelerator": "mps"}, {"workers": 7}]
    assert [hardware.workers(settings(**keys)) for keys in cases] == [0, 4, 1, 4, 7]


def built(tmp_path, **keys):
    module = TrainingModule(torch.nn.Identity(), settings(**keys), {}, {})
    return trainer._trainer(module, [], tmp_path)


@pytest.mark.parametrize(
    ("variables", "keys", "rank", "world", "starts_others"),
    [
        (TASKS, {}, 1, 2, False),
        (TASKS | {"SLURM_NTASKS": 1, "SLURM_PROCID": 0} | TORCHRUN, {}, 1, 2, False),
        (TASKS | {"SLURM_NTASKS": 1, "SLURM_PROCID": 0, "SLURM_LOCALID": 0}, {"devices": 2}, 0, 2, True),
        (TASKS | {"SLURM_NNODES": 2, "SLURM_NODEID": 1, "SLURM_LOCALID": 0}, {"devices": 2}, 2, 4, True),
    ],
    ids=["--ntasks", "torchrun in a job", "one task, two devices", "a task a node, two devices"],
)
def test_each_launch_gives_a_process_its_rank(
    tmp_path, monkeypatch, variables, keys, rank, world, starts_others
):
    from lightning.fabric.utilities.rank_zero import rank_zero_only
    from lightning.pytorch.strategies import ddp

    for holder in (rank_zero_only, ddp.utils_rank_zero_only):
        monkeypatch.setattr(holder, "rank", 0)
    set_variables(monkeypatch, variables)
    strategy = built(tmp_path, accelerator="cpu", **keys).strategy
    assert (strategy.global_rank, strategy.world_size) == (rank, world)
    assert strategy.cluster_environment.creates_processes_externally != starts_others


@pytest.mark.parametrize(
    ("variables", "keys", "message"),
    [
        (TASKS, {"devices": 4}, "the launcher started 2"),
        (TORCHRUN, {"devices": 1}, "the launcher started 2"),
        (TASKS, {"num_nodes": 2}, "the launcher has 1"),
        (TASKS | {"SLURM_NTASKS": 3, "SLURM_NNODES": 2}, {}, "--ntasks-per-node"),
        (TASKS | {"SLURM_NTASKS": 4, "SLURM_NNODES": 2, "SLURM_STEP_TASKS_PER_NODE": "3,1"}, {}, "unevenly"),
    ],
)
def test_a_launch_that_does_not_fit_is_refused(tmp_path, monkeypatch, variables, keys, message):
    set_variables(monkeypatch, variables)
    with pytest.raises(MhanError, match=message):
        built(tmp_path, **keys)


@pytest.mark.parametrize("name", ["mps", "gpu"])
def test_an_apple_gpu_is_taken_on_request(tmp_path, monkeypatch, name):
    from lightning.pytorch.accelerators import MPSAccelerator

    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(MPSAccelerator, "is_available", staticmethod(lambda: True))
    monkeypatch.setattr("lightning.fabric.accelerators.mps.MPSAccelerator.is_available", lambda: True)
    assert built(tmp_path, accelerator=name).strategy.root_device.type == "mps"
    assert built(tmp_path).strategy.root_device.type == "cpu"


@pytest.mark.parametrize(
    ("device", "rank", "name"),
    [
        (("auto",), 0, "cuda:0"),
        (("auto",), 4, "cuda:1"),
        (("gpu", [2, 1]), 0, "cuda:2"),
        (("cuda", [2, 1]), 1, "cuda:1"),
        (("cpu", 2), 1, "cpu"),
    ],
)
def test_a_rank_takes_the_device_that_the_settings_give_it(monkeypatch, device, rank, name):
    pretend_gpus(monkeypatch, 3)
    monkeypatch.setenv("LOCAL_RANK", str(rank))
    assert Device(*device).name == name


def test_workers_take_the_gpus_in_turn(monkeypatch):
    pretend_gpus(monkeypatch, 2)
    monkeypatch.delenv("MHAN_DEVICE", raising=False)
    monkeypatch.setenv("MHAN_WORKER", "")
    names = [become_worker(number) or Device().name for number in range(3)]
    assert names == ["cuda:0", "cuda:1", "cuda:0"]


def test_gpu_means_apples_on_a_mac_and_is_refused_where_there_is_none(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert (Device("gpu").name, Device("auto").name) == ("mps", "cpu")
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(MhanError, match=r'training\.accelerator is "gpu", but torch .* finds no such device'):
        _ = Device("gpu").name


def test_training_says_that_it_fell_back_to_the_cpu(run_cli, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    flags = [*QUICK_FLAGS, "--set", "training.accelerator=auto"]
    trained = run_cli("train", SAMPLE / "en.train.jsonl", "--out", tmp_path / "model", *flags)
    assert "Training the network on the CPU (torch finds no CUDA device)\n" in trained.err


def test_a_gpu_is_named_with_the_number_of_processes(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda device: "Some GPU")
    on_gpu = SimpleNamespace(strategy=SimpleNamespace(root_device=torch.device("cuda:1")), world_size=4)
    assert trainer._describe_hardware(on_gpu, settings()) == "cuda:1 (Some GPU), as one of 4 processes"


def test_a_full_gpu_is_a_message_about_the_batch(monkeypatch):
    def run_out(*_):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")

    watch(monkeypatch, run_out)
    with pytest.raises(MhanError, match=r"the GPU is out of memory; lower training\.batch_size"):
        quick(sample("en"))


def test_a_rank_waits_for_one_that_reads_for_hours(tmp_path):
    assert built(tmp_path, accelerator="cpu", devices=2).strategy._timeout >= timedelta(hours=12)


def test_lightnings_report_of_a_dead_rank_is_not_silenced(caplog):
    from lightning.fabric.strategies.launchers.subprocess_script import _ChildProcessObserver

    observer = _ChildProcessObserver(0, [SimpleNamespace(pid=7, returncode=-9, poll=lambda: -9)])
    observer._terminate_all = lambda: None
    logging.getLogger("lightning.fabric").addHandler(caplog.handler)
    try:
        with trainer._quiet_lightning():
            observer._run()
    finally:
        logging.getLogger("lightning.fabric").removeHandler(caplog.handler)
    assert "PID 7 terminated with code -9" in caplog.text


def test_a_daemonic_process_starts_no_workers(monkeypatch):
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    assert hardware.workers(settings(workers=2)) == 0


def test_standard_input_is_for_one_process(run_cli, tmp_path, monkeypatch):
    text = write_jsonl(tmp_path / "news.jsonl", sample("en")).read_text()
    command = ["train", "-", "--out", tmp_path / "model", *QUICK_FLAGS]
    refused = run_cli(*command, "--set", "training.devices=2", stdin=text)
    assert (refused.code, "save the documents to a file" in refused.err) == (2, True)
    monkeypatch.setattr(
        hardware, "devices_and_nodes", lambda settings: (2 if settings.devices == "auto" else 1, 1)
    )
    alone = run_cli(*command, stdin=text)
    assert (alone.code, "so one device trains" in alone.err) == (0, True)


def test_training_leaves_torch_as_it_was(monkeypatch):
    def state():
        flags = torch.are_deterministic_algorithms_enabled(), torch.backends.cudnn.benchmark
        return torch.get_rng_state().tolist(), flags, torch.get_num_threads(), os.getenv("OMP_WAIT_POLICY")

    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    # As for a GPU.
    build = trainer.lightning.Trainer
    monkeypatch.setattr(
        trainer.lightning, "Trainer", lambda **keys: build(**keys | {"deterministic": "warn"})
    )
    before, during = state(), []
    watch(monkeypatch, lambda *_: during.append(state()[1]))
    quick(sample("en"), training__max_epochs=1)
    assert (during[0], state()) == ((True, False), before)


def test_a_gru_explains_under_the_callers_cudnn_precision_and_goes_where_mhan_device_says(
    monkeypatch, tmp_path
):
    monkeypatch.setattr(torch.backends.cudnn.rnn, "fp32_precision", "ieee")
    model = quick(
        sample("en")[:20], model__encoder="gru", training__max_epochs=1, training__min_epoch_steps=1
    )
    assert model.explain(ROWS[0]).evidence
    assert torch.backends.cudnn.rnn.fp32_precision == "ieee"

    model.save(tmp_path / "model")
    expected = all_scores(model, ROWS[:2])
    pretend_gpus(monkeypatch, 1)
    monkeypatch.setenv("MHAN_DEVICE", "cpu")
    np.testing.assert_allclose(all_scores(mhan.load(tmp_path / "model"), ROWS[:2]), expected, atol=2e-3)
    monkeypatch.setenv("MHAN_DEVICE", "abacus")
    with pytest.raises(MhanError, match='MHAN_DEVICE is "abacus"'):
        mhan.load(tmp_path / "model").predict(ROWS[:2])


def test_the_gru_of_a_gpu_stays_in_float32_under_autocast():
    encoder, states, lengths = GRUEncoder(3, 4), torch.randn(8, 3), torch.tensor([3, 5])
    with torch.autocast("cpu", torch.bfloat16):
        mixed = encoder._by_library(states, lengths)
    assert torch.equal(mixed, encoder._by_library(states, lengths))


def test_torch_keeps_to_a_containers_cores(monkeypatch):
    monkeypatch.setattr(torch_state, "usable_cores", lambda: 1)
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        with torch_state.borrowing_torch():
            assert torch.get_num_threads() == 1
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(threads)


def test_torch_is_loaded_after_its_threads_are_told_not_to_spin():
    script = """
import os, sys
from threadpoolctl import threadpool_info
class Watch:
    def find_spec(self, name, *args):
        if name == "torch":
            pools = {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}
            print(os.getenv("OMP_WAIT_POLICY"), max(pools, default=1), flush=True)
            os._exit(0)
sys.meta_path.insert(0, Watch())
from helpers import quick, sample
quick(sample("en"))
"""
    variables = {key: value for key, value in os.environ.items() if not key.startswith(("OMP_", "OPENBLAS_"))}
    variables["PYTHONPATH"] = os.pathsep.join(sys.path)
    ran = subprocess.run([sys.executable, "-c", script], env=variables, capture_output=True, text=True)
    assert ran.stdout == "PASSIVE 1\n", ran.stderr


def test_mlflow_gets_a_database_or_the_users_server(tmp_path, monkeypatch):
    monkeypatch.setattr(trainer.loggers, "MLFlowLogger", lambda name, **keys: keys["tracking_uri"])
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    assert trainer._LOGGERS["mlflow"](tmp_path) == f"sqlite:///{tmp_path}/mlflow.db"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://127.0.0.1:5000")
    assert trainer._LOGGERS["mlflow"](tmp_path) == "http://127.0.0.1:5000"


@pytest.fixture
def fill_disk(monkeypatch):
    """After the call, no file can grow past 20 kB."""
    # Python would keep a module's bytecode cut short.
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    yield lambda full=True: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]) if full else limits)
    resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("name", ["model.checkpoint:", "model.checkpoint-parts"])
def test_a_full_disk_is_named_and_the_last_checkpoint_stays(run_cli, tmp_path, monkeypatch, fill_disk, name):
    command = ["train", write_jsonl(tmp_path / "news.jsonl", sample("en")), "--out", tmp_path / "model"]
    command += [*QUICK_FLAGS, "--set", "training.checkpoint_seconds=0"]
    with monkeypatch.context() as patch:
        if name.endswith("parts"):
            store = PartsOnDisk.__setitem__
            patch.setattr(PartsOnDisk, "__setitem__", lambda *args: (fill_disk(), store(*args)))
        else:
            watch(patch, lambda module, _: fill_disk(module.position.total == 2))
        failed = run_cli(*command)
        fill_disk(False)
    assert failed.code == 2
    assert name in failed.err.splitlines()[-1]
    assert not list(tmp_path.rglob("*.partial"))
    resumed = run_cli(*command, "--resume")
    assert (resumed.code, "Resuming" in resumed.err) == (0, True)


ON_CUDA = {"training__accelerator": "cuda", "training__devices": 1}


@pytest.mark.gpu
def test_cuda_gives_one_model_whatever_the_workers_and_keeps_the_callers_generator(frozen):
    before = torch.cuda.get_rng_state()
    alone, ahead = (quick(ROWS, training__workers=count, **ON_CUDA, **frozen) for count in (0, 2))
    assert all_scores(ahead, ROWS) == all_scores(alone, ROWS)
    assert torch.equal(torch.cuda.get_rng_state(), before)


@pytest.mark.gpu
def test_a_cuda_step_comes_pinned_and_never_waits(frozen, monkeypatch):
    pinned, unpack = [], Packed.batches_on

    def unpacking(self, device):
        pinned.extend(buffer.is_pinned() for buffer in self.buffers.values())
        return unpack(self, device)

    # From the third step to the sixth, copies and optimiser included.
    monkeypatch.setattr(Packed, "batches_on", unpacking)
    watch(monkeypatch, lambda module, _: torch.cuda.set_sync_debug_mode(2 * (2 <= module.position.total < 6)))
    try:
        quick(ROWS, training__workers=2, **ON_CUDA, **frozen)
    finally:
        torch.cuda.set_sync_debug_mode(0)
    assert set(pinned) == {True}


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("solver", ["auto", "tree"])
def test_packed_batches_teach_several_label_sets_and_a_tree(two_sets, monkeypatch, solver, device):
    monkeypatch.setattr(examples, "_SAMPLED_LABELS", 4)
    keys = {"model__solver": solver, "training__precision": "32-true", "model__dropout": 0}
    expected = quick(two_sets, **keys).metrics["history"]
    history = quick(two_sets, **keys, training__workers=1, training__accelerator=device).metrics["history"]
    assert [epoch["loss"] for epoch in history] == pytest.approx(
        [epoch["loss"] for epoch in expected], rel=0.05
    )
    assert history[-1]["loss"] < history[0]["loss"]
