"""No command replaces an input, a model's file, or a user's file under a name that mhan chose."""

import argparse
import os
import shutil
from pathlib import Path

import pytest
from helpers import QUICK_FLAGS, sample, write_jsonl

from mhan import MhanError
from mhan.cli.main import build_parser
from mhan.cli.paths import INPUTS, OUTPUTS
from mhan.io.store import Store
from mhan.system.outputs import check_output

# For each flag that writes, the rest of a command that has every kind of input.
WRITERS = {
    "annotate --out": "news.jsonl --vocabulary map.csv --llm unused --llm-model unused --budget 1",
    "calibrate --out": "model news.jsonl --overwrite",
    "demo --out": "",
    "discover --html": "model news.jsonl",
    "discover --out": "model news.jsonl --overwrite",
    "distil --out": "model news.jsonl --overwrite",
    "evaluate --html": "model news.jsonl --against older",
    "explain --html": "model news.jsonl",
    "extend --out": "model news.jsonl --replay old.jsonl --update heads --overwrite",
    "predict --out": "model news.jsonl",
    "predict --store": "model news.jsonl --auto --out tags.db --table tags",
    "review --out": "model news.jsonl --overwrite",
    "serve --store": "model",
    "train --out": "run.yaml --overwrite",
    "transfer --plot": "news.jsonl --model model older --label-map map.csv",
    "vectors align --out": "de.vec en.vec --dictionary words.tsv",
    "vectors train --out": "news.jsonl",
}
# For each of those flags, what it is given, and the user's files where mhan would choose to write.
_BESIDE_A_MODEL = ("new", ["new/README.md", "new.checkpoint", "new.checkpoint-parts/notes.txt"])
CHOSEN_NAMES = {
    "calibrate --out": ("new", ["new/README.md"]),
    "demo --out": (".", ["explanation.html", "model/README.md"]),
    "distil --out": _BESIDE_A_MODEL,
    "extend --out": _BESIDE_A_MODEL,
    "predict --out": ("tagged/", ["tagged/news.jsonl"]),
    "review --out": ("queue.json", ["queue.label-studio.xml"]),
    "train --out": _BESIDE_A_MODEL,
}
# A flag that takes a number or one of some choices needs no place here.
NEITHER_READ_NOR_WRITTEN = {
    "auto", "delimiter", "encoding", "help", "host", "id_column", "json", "label", "label_column",
    "label_separator", "label_set", "lang", "lang_column", "overwrite", "prefix", "reload", "resume",
    "scheduler", "set", "sheet", "text_column", "title_column", "token",
    "dry_run", "llm", "llm_model", "one_label", "allow_host", "query", "random", "table",
}  # fmt: skip


@pytest.fixture
def desk(model_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("model", "older", "bystander"):
        shutil.copytree(model_folder, name)
    for name in ("news.jsonl", "old.jsonl"):
        write_jsonl(Path(name), sample("en"))
    for name in ("map.csv", "de.vec", "en.vec", "words.tsv"):
        Path(name).write_text("mine\n")
    Path("run.yaml").write_text("train: news.jsonl\n")
    Path("sample").mkdir()
    return tmp_path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def spellings(name):
    link = Path(f"link-to-{name.replace('/', '-')}")
    link.symlink_to(name)
    return [name, f"missing/../{name}", str(Path(name).absolute()), str(link)]


def flags(parser, command=""):
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, subparser in action.choices.items():
                yield from flags(subparser, f"{command}{name} ")
        elif command:
            yield command + (action.option_strings or [action.dest])[0], action


def test_every_argument_is_known_to_be_read_written_or_neither():
    """A new command or flag fails here until `mhan/cli/paths.py` and the tables above know it."""
    found = dict(flags(build_parser()))
    assert {name for name, action in found.items() if action.dest in OUTPUTS} == set(WRITERS)
    free_text = {
        action.dest for action in found.values() if action.type in (None, str, Path) and not action.choices
    }
    assert free_text - {*INPUTS, *OUTPUTS, *NEITHER_READ_NOR_WRITTEN} == set()


@pytest.mark.parametrize("writer", WRITERS)
def test_no_command_replaces_what_is_not_its_own(desk, run_cli, writer):
    *command, flag = writer.split()
    arguments = WRITERS[writer].split()

    def assert_refused(out, reason):
        before = contents(desk)
        run = run_cli(*command, *arguments, flag, out)
        assert (run.code, reason in run.err) == (2, True), (out, run.err)
        assert contents(desk) == before

    inputs = [name for name in arguments if Path(name).exists()]
    for name in inputs:
        if Path(name).is_file() or writer in CHOSEN_NAMES.keys() - {"predict --out", "review --out"}:
            for out in spellings(name):
                assert_refused(out, "input")
    for folder in ("model", "bystander"):
        for file in sorted(Path(folder).iterdir()):
            assert_refused(file, "is a file of the model")
    for out in spellings("bystander/mhan.json"):
        assert_refused(out, "is a file of the model")
    out, names = CHOSEN_NAMES.get(writer, ("", []))
    for file in map(Path, names):
        file.parent.mkdir(exist_ok=True)
        file.write_text("mine\n")
        assert_refused(out, file.parts[0])
        file.unlink()


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("predict model news.jsonl --table tags --out news.jsonl", "one of the input files"),
        ("predict model news.jsonl --table tags --out bystander/mhan.json", "a file of the model"),
        ("discover model news.jsonl --html desk.db", "is a database"),
        ("vectors train news.jsonl --epochs 1 --width 4 --out desk.db", "is a database"),
        ("discover model news.jsonl --html new.csv --out ./new.csv", "--out and --html are both"),
        ("predict model news.jsonl --auto --store new.csv --out new.csv", "--out and --store are both"),
        ("predict model news.jsonl --table tags --out new.csv", "end its name in .db"),
        ("predict model news.jsonl --out new.db", "--table NAME"),
    ],
)
def test_no_output_replaces_a_store_or_another_output(desk, run_cli, command, reason):
    Store(Path("desk.db"))
    before, run = contents(desk), run_cli(*command.split())
    assert (run.code, reason in run.err) == (2, True), run.err
    assert contents(desk) == before


def test_the_python_api_replaces_nothing_either(desk, model):
    before = contents(desk)
    for out in [*spellings("news.jsonl"), *spellings("bystander/mhan.json")]:
        with pytest.raises(MhanError, match="exists"):
            model.review(Path("news.jsonl"), out=out)
    for out in [*spellings("old.jsonl"), "bystander/README.md", "."]:
        with pytest.raises(MhanError, match=r"not a model|working folder"):
            model.save(out, overwrite=True)
    assert {path: data for path, data in contents(desk).items() if not path.is_symlink()} == before


@pytest.mark.parametrize(
    "key",
    [
        "train: {}",
        "languages: {{de: {{dev: {}}}}}",
        "vocabulary: {}",
        "label_sets: {{tags: {{vocabulary: {}}}}}",
        "embeddings: {}",
        "embeddings: {{source: fasttext, align: {{to: multilingual, dictionary: {}}}}}",
    ],
)
def test_a_file_that_a_config_names_is_an_input(desk, run_cli, key):
    Path("run.yaml").write_text(key.format("older/history.csv"))
    assert "history.csv is an input" in run_cli("train", "run.yaml", "--out", "older", "--overwrite").err


@pytest.mark.parametrize("given", ["in", "in/*.csv", "in/1.txt", "hard-link.csv", "-"])
def test_an_input_is_found_however_it_is_given(desk, run_cli, monkeypatch, given):
    Path("in").mkdir()
    Path("in/1.txt").write_text("A late goal.")
    out = Path("in/1.tsv" if given == "in/1.txt" else "in/news.csv")
    out.write_text("<sport>\n")
    Path("hard-link.csv").hardlink_to(out)
    if given != "-":
        assert "never overwritten" in run_cli("predict", "model", given, "--out", out).err
        return
    with out.open() as redirected, pytest.raises(MhanError, match="never overwritten"):
        monkeypatch.setattr("sys.stdin", redirected)
        check_output(out, [Path("-")])


@pytest.mark.parametrize("out", ["tagged.csv", "model/tagged.csv"])
def test_a_file_that_the_user_names_is_written_again(desk, run_cli, out):
    Path(out).write_text("last week's")
    Path(out).chmod(0o600)
    assert run_cli("predict", "model", "news.jsonl", "--out", out).code == 0
    assert "mhan_labels" in Path(out).read_text("utf-8")
    assert Path(out).stat().st_mode & 0o777 == 0o600


def test_a_labelling_config_is_written_again_unless_somebody_edited_it(desk, run_cli):
    command = ["review", "model", "news.jsonl", "--out", "queue.json", "--overwrite", "--budget", 2]
    assert [run_cli(*command).code, run_cli(*command).code] == [0, 0]
    config = Path("queue.label-studio.xml")
    config.write_bytes(edited := config.read_bytes().replace(b"<View>", b'<View style="margin: 1em">'))
    assert (run_cli(*command).code, config.read_bytes()) == (2, edited)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="there are no named pipes")
def test_a_pipe_is_not_replaced_by_a_file(desk, run_cli):
    os.mkfifo("page.html")
    assert "a pipe" in run_cli("explain", "model", "news.jsonl", "--html", "page.html").err
    assert Path("page.html").is_fifo()


def test_training_leaves_the_users_files_beside_the_model_and_among_its_logs(desk, run_cli):
    for name in (".new.previous/a", ".new.partial/a", ".new.lock", "new.logs/csv/version_0/metrics.csv"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text("mine\n")
    before = contents(desk)
    shutil.copytree("model", "new")
    shutil.copy(Path(__file__).parent.parent / "training" / "released.checkpoint", "new.checkpoint")
    options = ["--overwrite", "--set", "training.logger=csv", *QUICK_FLAGS]
    assert run_cli("train", "news.jsonl", "--out", "new", *options).code == 0
    assert before.items() <= contents(desk).items()
    assert not Path("new.checkpoint").exists()
