"""A full disk or a signal during `mhan predict --out`."""

import json
import signal
import subprocess
import sys

import pytest
from helpers import sample, write_jsonl
from running import PATIENCE_SECONDS, start, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits and signals")
LINE = json.dumps({"text": "The striker scored a goal.", "lang": "en"}).encode() + b"\n"


# Once the compiled code is loaded, every write past a file's first kilobyte fails, as on a full disk.
ON_A_FULL_DISK = """
import resource, sys, mhan
from mhan.cli.main import main
mhan.load(sys.argv[2]).predict(["A goal."], lang="en")
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
sys.exit(main(sys.argv[1:]))
"""


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv", "out.xlsx", "out.parquet", "out/"])
def test_a_full_disk_names_the_file_and_keeps_the_old_one(run_cli, model_folder, tmp_path, monkeypatch, name):
    # Python would keep a module's bytecode cut short.
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    # One row fits the spool, so the write that fails is that of the format's library.
    rows = [{"text": "A goal.", "lang": "en"}] if name.endswith((".xlsx", ".parquet")) else sample("en")
    news = write_jsonl(tmp_path / "news.jsonl", rows)
    old = tmp_path / (name + "news.jsonl" * name.endswith("/"))
    if name.endswith("/"):
        run_cli("predict", model_folder, news, "--out", f"{tmp_path}/{name}", "--top-k", 1)
    else:
        old.write_text("old")
    before = old.read_bytes()
    command = (
        sys.executable,
        "-c",
        ON_A_FULL_DISK,
        "predict",
        model_folder,
        news,
        "--out",
        f"{tmp_path}/{name}",
    )
    message = (process := subprocess.run(command, capture_output=True, text=True, check=False)).stderr
    assert (process.returncode, old.read_bytes()) == (2, before)
    assert f"{old}: cannot be written" in message and "Traceback" not in message
    assert not list(tmp_path.rglob("*.partial"))


def test_a_full_standard_output_is_named(model_folder):
    with open("/dev/full", "wb") as full:  # noqa: PTH123
        process = start("predict", model_folder, "-", stdout=full)
        message = process.communicate(LINE)[1].decode()
    assert process.returncode == 2
    assert message.splitlines()[-1].startswith("mhan: error: standard output: cannot be written (No space")


@pytest.mark.parametrize(("name", "workers"), [("out.jsonl", 1), ("out.jsonl", 2), ("out.xlsx", 1)])
def test_sigterm_leaves_no_file(model_folder, tmp_path, name, workers):
    with start("predict", model_folder, "-", "--workers", workers, "--out", tmp_path / name) as process:
        process.stdin.write(LINE)
        process.stdin.flush()
        wait_until(lambda: list(tmp_path.rglob(name if name.endswith(".jsonl") else "work")))
        process.terminate()
        assert process.wait(PATIENCE_SECONDS) == -signal.SIGTERM
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_leaves_no_half_shard(model_folder, tmp_path, workers):
    (tmp_path / "long.jsonl").write_bytes(LINE * 500_000)
    out = tmp_path / "out"
    with start(
        "predict", model_folder, tmp_path / "long.jsonl", "--workers", workers, "--out", f"{out}/"
    ) as run:
        wait_until(lambda: list(out.glob(".*.partial/work/*")))
        run.terminate()
        assert run.wait(PATIENCE_SECONDS) == -signal.SIGTERM
    assert not list(out.iterdir())


def test_the_next_run_removes_what_a_killed_one_left_and_spares_a_live_one(run_cli, model_folder, tmp_path):
    def run_beside_it():
        assert run_cli("predict", model_folder, "-", "--out", tmp_path / "b.jsonl", stdin=LINE).code == 0
        return list(tmp_path.rglob("a.jsonl"))

    with start("predict", model_folder, "-", "--out", tmp_path / "a.jsonl") as process:
        wait_until(lambda: list(tmp_path.rglob("a.jsonl")))
        assert run_beside_it()
        process.kill()
    assert not run_beside_it()
    assert [path.name for path in tmp_path.iterdir()] == ["b.jsonl"]
