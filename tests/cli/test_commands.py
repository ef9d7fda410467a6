import csv
import gzip
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import QUICK_FLAGS, SAMPLE, sample, write_jsonl
from running import start, wait_until

import mhan
from mhan.cli.main import COMMANDS

ENGLISH = SAMPLE / "en.test.jsonl"
LINE = json.dumps({"text": "The striker scored a goal.", "lang": "en"}).encode() + b"\n"


def test_train_from_bare_files_finds_columns_languages_and_splits(run_cli, tmp_path):
    with gzip.open(tmp_path / "news.tsv.gz", "wt", encoding="utf-8", newline="") as file:
        rows = [[row["title"], row["text"], row["labels"][0]] for row in sample("en") + sample("de")]
        csv.writer(file, delimiter="\t").writerows([["Headline", "BODY", "Section"], *rows])
    run = run_cli("train", tmp_path / "news.tsv.gz", ENGLISH, "--out", tmp_path / "model", *QUICK_FLAGS)
    assert [line.split()[:5] for line in run.out.splitlines()[2:]] == [
        ["en", "en", "supervised", "accuracy", "6"],
        ["de", "de", "supervised", "accuracy", "4"],
    ]
    results = json.loads((tmp_path / "model" / "metrics.json").read_text("utf-8"))["results"]
    assert [(result["lang"], result["split"], result["documents"]) for result in results] == [
        ("en", "dev", 6),
        ("en", "test", 16),
        ("de", "dev", 4),
    ]


def test_extend_reports_before_and_after_and_never_touches_its_source(run_cli, model_folder, tmp_path):
    before = (model_folder / "mhan.json").read_bytes()
    refused = run_cli(
        "extend", model_folder, ENGLISH, "--update", "heads", "--out", model_folder, "--overwrite"
    )
    assert (refused.code, "is an input" in refused.err) == (2, True)
    replay = "--replay", SAMPLE / "en.train.jsonl"
    run = run_cli("extend", model_folder, ENGLISH, "--update", "heads", *replay, "--out", tmp_path / "new")
    assert "test before  test after" in run.out
    assert (model_folder / "mhan.json").read_bytes() == before
    compared = json.loads(
        run_cli("evaluate", tmp_path / "new", ENGLISH, "--against", model_folder, "--json").out
    )
    assert compared["results"][0]["against"]["documents"] == 16
    assert "Against " in run_cli("evaluate", tmp_path / "new", ENGLISH, "--against", model_folder).out


def test_predict_keeps_every_line_in_order_and_counts_the_failures(run_cli, model, model_folder):
    rows = [sample("de", "test")[0], {"id": "007", "text": None}, sample("ar", "test")[0]]
    run = run_cli(
        "predict", model_folder, "-", "--top-k", "2", stdin="".join(json.dumps(row) + "\n" for row in rows)
    )
    first, empty, last = map(json.loads, run.out.splitlines())
    assert list(first) == ["id", "lang", "label_set", "setting", "labels", "scores", "model"]
    assert (empty["id"], empty["labels"], empty["error"]) == ("007", [], "the document is empty")
    assert last["scores"] == pytest.approx(model.predict(rows[2], top_k=2)[0].scores, abs=1e-5)
    assert (run.code, "1 of 3 documents could not be classified" in run.err) == (0, True)


def test_evaluate_and_info(run_cli, model, model_folder):
    (result,) = json.loads(run_cli("evaluate", model_folder, ENGLISH, "--json").out)["results"]
    right = [
        result.labels == row["labels"]
        for result, row in zip(model.predict(ENGLISH), sample("en", "test"), strict=True)
    ]
    assert (result["model"], result["accuracy"], result["majority"]) == (
        str(model_folder),
        sum(right) / 16,
        0.25,
    )
    assert f"{100 * result['accuracy']:.1f}" in run_cli("evaluate", model_folder, ENGLISH).out
    assert json.loads(run_cli("info", model_folder, "--json").out) == model.info()
    assert "Label set es (multi-label, 4 labels): clima" in run_cli("info", model_folder).out


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("map.yaml", "Sport: sport\nWirtschaft: [x, business]\nKultur:"),
        ("map.csv", "Sport;sport\nWirtschaft;business\nKultur;\n"),
    ],
)
def test_transfer_maps_labels_and_says_where_none_is_shared(run_cli, model_folder, tmp_path, name, text):
    (tmp_path / name).write_text(text)
    arguments = [
        "transfer",
        ENGLISH,
        SAMPLE / "de.test.jsonl",
        "--model",
        model_folder,
        "--label-map",
        tmp_path / name,
    ]
    run = run_cli(*arguments, "--json")
    results = {(result["label_set"], result["lang"]): result for result in json.loads(run.out)["results"]}
    assert [
        (results[key]["setting"], results[key]["documents"], results[key]["shared_labels"])
        for key in [("en", "de"), ("de", "de")]
    ] == [
        ("cross_label_set", 8, 2),
        ("supervised", 12, 3),
    ]
    assert 'the "en" documents share no label with the label set "de"' in run.err
    table = run_cli(*arguments, "--plot", tmp_path / "matrix.png").out.splitlines()
    assert table[3].split() == ["de", "–", f"{100 * results['de', 'de']['accuracy']:.1f}*"]
    assert table[6].split() == ["majority", "class", "25.0", "33.3"]
    assert (tmp_path / "matrix.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("predict {model} missing.csv", "missing.csv"),
        ("predict nowhere {file}", "nowhere: no such model"),
        ("predict . {file}", "is not a model"),
        ("predict {model} {file} --label-set ed", "the model has no label set"),
        ("predict {model} {file} --out {file}", "input"),
        ("predict {model} {file} --top-k 0", "1 or more"),
        ("train {file} --out {model}", "--overwrite"),
        ("train {file} --out new --set model.shares=none", 'did you mean "share"'),
        ("train {file} --out new --set seed", "KEY=VALUE"),
        ("train {file} --out new --set embeddings=lerned", 'did you mean "learned"'),
        ("check run.yaml", "no such file"),
        ("train missing.yaml --out new", "missing.yaml: no such file"),
        ("transfer {file} --model {model} --plot x.gif", ".png"),
    ],
)
def test_a_mistake_ends_with_status_2_and_a_message(
    run_cli, model_folder, tmp_path, monkeypatch, arguments, message
):
    monkeypatch.chdir(tmp_path)
    run = run_cli(
        *arguments.format(model=model_folder, file=write_jsonl(Path("news.jsonl"), sample("en"))).split()
    )
    assert (run.code, run.out, message in run.err) == (2, "", True), run.err
    assert [path.name for path in tmp_path.iterdir()] == ["news.jsonl"]


def test_a_missing_extra_names_its_install_command(run_cli, model_folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert (
        'pip install ".[plot]"'
        in run_cli("transfer", ENGLISH, "--model", model_folder, "--plot", "x.png").err
    )


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(run_cli, command):
    assert f"mhan {command}" in run_cli(command, "--help").out.partition("example:")[2]


def test_completion_knows_the_flags(run_cli):
    assert "--label-map" in run_cli("--completion", "bash").out


def test_predict_imports_nothing_heavy(model_folder):
    code = (
        "import sys; from mhan.cli.main import main; main(sys.argv[1:]); print(*sys.modules, file=sys.stderr)"
    )
    run = subprocess.run(
        [sys.executable, "-c", code, "predict", model_folder, "-"], input=LINE, capture_output=True
    )
    assert json.loads(run.stdout)["labels"] == ["sport"]
    assert not {"torch", "lightning", "scipy.sparse", "rich"} & set(run.stderr.decode().split())


@pytest.mark.parametrize("workers", [1, 2])
def test_a_pipe_gets_answers_as_it_goes_and_may_close_early(model_folder, workers):
    with start("predict", model_folder, "-", "--workers", workers, bufsize=0) as process:
        for _ in range(2):
            process.stdin.write(LINE)
            assert json.loads(process.stdout.readline())["labels"] == ["sport"]
        process.stdout.close()
        process.stdin.write(LINE)
        assert (process.wait(120), process.stderr.read()) == (0, b"")


def test_workers_keep_the_input_order(model, model_folder, tmp_path):
    rows = [{**row, "id": str(number)} for number, row in enumerate((sample("en") + sample("ar")) * 20)]
    out, _ = start(
        "predict", model_folder, write_jsonl(tmp_path / "many.jsonl", rows), "--workers", 2
    ).communicate()
    assert [(result["id"], result["labels"]) for result in map(json.loads, out.splitlines())] == [
        (result.id, result.labels) for result in model.predict(rows)
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="finds the workers in /proc")
@pytest.mark.parametrize(
    ("victim", "code", "message"), [("worker", 2, b"worker process died"), ("main", 130, b"interrupted")]
)
def test_a_broken_run_fails_loudly_and_leaves_no_file(model_folder, tmp_path, victim, code, message):
    with start(
        "predict", model_folder, "-", "--workers", 2, "--out", tmp_path / "out.jsonl", bufsize=0
    ) as process:
        process.stdin.write(LINE)
        wait_until(lambda: any(path.stat().st_size for path in tmp_path.rglob("out.jsonl")))
        if victim == "main":
            process.send_signal(signal.SIGINT)
        else:
            workers = Path(f"/proc/{process.pid}/task/{process.pid}/children")
            os.kill(int(workers.read_text().split()[0]), signal.SIGKILL)
            wait_until(lambda: not workers.read_text())
            process.stdin.write(LINE)
        assert (process.wait(120), message in process.stderr.read()) == (code, True)
    assert not list(tmp_path.iterdir())


def test_the_demo_trains_says_what_it_is_and_replaces_only_what_it_wrote(run_cli, tmp_path):
    assert run_cli("demo", "--out", tmp_path, *QUICK_FLAGS).code == 0
    run = run_cli("demo", "--out", tmp_path, *QUICK_FLAGS)
    assert "no benchmark" in run.out
    assert sample("zh", "test")[0]["title"] in run.out
    assert "<html" in (tmp_path / "explanation.html").read_text("utf-8")
    assert mhan.load(tmp_path / "model").languages == ["en", "de", "es", "ar", "fr", "zh"]
    (tmp_path / "model" / "README.md").write_text("My own card.")
    assert "README.md: is in the way" in run_cli("demo", "--out", tmp_path, *QUICK_FLAGS).err
