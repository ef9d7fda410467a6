"""`mhan predict --out FOLDER/`, in one process, in several, and on Dask."""

import gzip
import json
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
from distributed import Client, WorkerPlugin, get_worker
from filelock import FileLock
from helpers import sample, write_jsonl

from mhan.batch import dask_pool, shards

LANGUAGES = ("en", "de", "ar")


@pytest.fixture
def archive(tmp_path):
    (folder := tmp_path / "archive").mkdir()
    for lang in LANGUAGES:
        write_jsonl(folder / f"{lang}.jsonl", sample(lang, "test"))
    return folder


@pytest.fixture
def out(tmp_path):
    return tmp_path / "tagged"


@pytest.fixture
def tag(run_cli, model_folder, archive, out):
    return lambda *flags: run_cli("predict", model_folder, archive, "--out", f"{out}/", *flags)


@pytest.fixture
def expected(run_cli, model_folder, archive):
    return {path.name: run_cli("predict", model_folder, path).out for path in archive.iterdir()}


def outputs(folder):
    """With whatever half-written files are there."""
    files = (path for path in folder.rglob("*") if path.is_file() and not path.name.startswith(".mhan-"))
    return {path.relative_to(folder).as_posix(): path.read_text("utf-8") for path in files}


def assert_same(folder, expected):
    """Sums in float32 depend a little on which words a process has met before."""
    found = outputs(folder)
    assert set(found) == set(expected)
    for name, text in expected.items():
        for ours, theirs in zip(found[name].splitlines(), text.splitlines(), strict=True):
            ours, theirs = json.loads(ours), json.loads(theirs)
            assert ours == theirs | {"scores": pytest.approx(theirs["scores"], abs=1e-4)}


def redone(run):
    return sorted(Path(line.split()[1]).stem for line in run.err.splitlines() if line.startswith("["))


@pytest.mark.parametrize("flags", [[], ["--workers", 2]], ids=["one process", "two"])
def test_each_shard_gets_what_predict_says_of_it(tag, out, expected, flags):
    assert tag(*flags).code == 0
    assert_same(out, expected)


def test_a_second_run_does_only_what_is_missing_changed_or_cut(tag, archive, out):
    assert redone(tag()) == ["ar", "de", "en"]
    (archive / "ar.jsonl").touch()
    again = tag()
    assert (again.code, redone(again), "3 of 3 shards are done" in again.err) == (0, [], True)
    (out / "ar.jsonl").unlink()
    write_jsonl(archive / "es.jsonl", sample("es", "test"))
    assert redone(tag()) == ["ar", "es"]
    write_jsonl(archive / "de.jsonl", sample("de", "test")[:2])
    os.truncate(out / "en.jsonl", 100)
    assert redone(tag()) == ["de", "en"]
    assert [len(outputs(out)[name].splitlines()) for name in ("de.jsonl", "en.jsonl")] == [2, 16]


def test_other_options_or_another_model_redo_all(tag, run_cli, model_folder, archive, out, tmp_path):
    tag()
    assert len(redone(tag("--top-k", 1))) == 3
    copy = shutil.copytree(model_folder, tmp_path / "copy")
    command = ["predict", copy, archive, "--out", out, "--top-k", 1]
    assert redone(run_cli(*command)) == []
    (copy / "mhan.json").write_bytes((copy / "mhan.json").read_bytes() + b"\n")
    assert len(redone(run_cli(*command))) == 3


def test_a_moved_archive_is_not_redone(tag, run_cli, model_folder, archive, out):
    tag()
    run = run_cli("predict", model_folder, archive.rename(archive.with_name("moved")), "--out", out)
    assert (run.code, redone(run)) == (0, [])


@pytest.mark.parametrize("flags", [[], ["--workers", 2]], ids=["one process", "two"])
def test_a_damaged_shard_is_named_and_the_rest_are_done(tag, archive, out, expected, flags):
    whole = gzip.compress((archive / "en.jsonl").read_bytes())
    (archive / "cut.jsonl.gz").write_bytes(whole[:-200])
    run = tag(*flags)
    assert run.code == 2 and "1 of 4 shards failed" in run.err and "cut.jsonl.gz" in run.err
    assert_same(out, expected)
    (archive / "cut.jsonl.gz").write_bytes(whole)
    run = tag(*flags)
    assert (run.code, redone(run)) == (0, ["cut.jsonl"])


def test_shards_of_one_name_keep_apart_and_keep_their_outputs(run_cli, model_folder, tmp_path, out):
    for name in ("2023/part.jsonl", "2024/part.jsonl", "2024/part.json"):
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        write_jsonl(tmp_path / "in" / name, [{"id": name, "text": "A late goal won the match."}])
        assert run_cli("predict", model_folder, tmp_path / "in/*/*", "--out", f"{out}/").code == 0
    assert {name: json.loads(text)["id"] for name, text in outputs(out).items()} == {
        "part.jsonl": "2023/part.jsonl",
        "2024/part.jsonl": "2024/part.jsonl",
        "2024/part.json.jsonl": "2024/part.json",
    }


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("archive --out archive/tagged/", "outside archive"),
        ("archive/en.jsonl --out archive/", "holds input files"),
        ("archive --out archive/en.jsonl/", "is a file"),
        ("- --out tagged/", "no shard"),
        ("archive --scheduler tcp://127.0.0.1:1 --workers 2", "its own workers"),
    ],
)
def test_a_mistake_loses_no_input(run_cli, model_folder, archive, monkeypatch, arguments, message):
    monkeypatch.chdir(archive.parent)
    before = outputs(archive)
    run = run_cli("predict", model_folder, *arguments.split())
    assert (run.code, message in run.err, outputs(archive)) == (2, True, before), run.err


def test_two_runs_do_not_share_a_folder(tag, out):
    with FileLock(out / ".mhan-lock"):
        assert "another run is writing" in tag().err


def test_half_a_receipt_is_passed_over(tag, out, expected):
    out.mkdir()
    (out / ".mhan-receipts").write_text('["en.jsonl", "half a li')
    assert tag().code == 0
    assert_same(out, expected)
    assert redone(tag()) == []


@pytest.mark.parametrize("is_renamed", [False, True])
def test_a_run_that_ends_as_it_puts_an_output_in_place_is_taken_up(tag, out, expected, is_renamed):
    def dying(partial, output, rename=Path.replace):
        if is_renamed:
            rename(partial, output)
        raise KeyboardInterrupt

    tag("--top-k", 1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "replace", dying)
        assert tag().code == 130
    assert tag().code == 0
    assert_same(out, expected)


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace('"labels": ["', '"labels": ["mine", "', 1),
        lambda text: text.replace("}\n", ', "checked": true}\n', 1),
        lambda text: text.partition("\n")[2],
        lambda text: text + '{"text": "One more."}\n',
    ],
    ids=["a label", "a field", "a line less", "a line more"],
)
def test_an_output_that_somebody_edited_is_kept(tag, out, edit):
    tag()
    edited = edit(outputs(out)["en.jsonl"])
    (out / "en.jsonl").write_text(edited, encoding="utf-8")
    (out / "de.jsonl").unlink()
    run = tag()
    assert (run.code, redone(run), outputs(out)["en.jsonl"]) == (2, ["de"], edited)
    assert "en.jsonl: is in the way" in run.err


def test_a_missing_dask_names_its_extra(tag, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert 'pip install ".[dask]"' in tag("--scheduler", "local").err


def test_a_local_dask_cluster_keeps_the_order_of_one_file(run_cli, model_folder, archive, out, expected):
    run = run_cli(
        "predict", model_folder, archive, "--out", out / "all.jsonl", "--scheduler", "local", "--workers", 1
    )
    assert run.code == 0, run.err
    assert_same(out, {"all.jsonl": "".join(text for _, text in sorted(expected.items()))})


def test_a_killed_dask_worker_loses_nothing_and_each_gets_the_model_once(tag, out, expected, tmp_path):
    log = tmp_path / "log"

    class Saboteur(WorkerPlugin):
        """Notes each model that arrives, and kills the first worker that has a shard half written."""

        def setup(self, worker):
            build, write = dask_pool.Predictor, shards.write_answers

            def noting(model):
                with log.open("a") as file:
                    print(os.getpid(), file=file)
                return build(model)

            def dying(answers, writer):
                tally = write(answers, writer)
                if not log.with_name("killed").exists():
                    log.with_name("killed").write_text(get_worker().address)
                    os.kill(os.getpid(), signal.SIGKILL)
                return tally

            dask_pool.Predictor, shards.write_answers = noting, dying

    with dask_pool.local_cluster(1) as cluster, Client(cluster, set_as_default=False) as client:
        client.register_plugin(Saboteur())
        run = tag("--scheduler", cluster.scheduler_address)
        assert [name for name in cluster.scheduler.worker_plugins if name.startswith("mhan-")] == []
    assert run.code == 0, run.err
    assert_same(out, expected)
    first, second = log.read_text().split()
    assert first != second
