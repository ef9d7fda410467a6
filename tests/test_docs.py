"""Run what the manual tells a newcomer to type."""

import json
import re
import shlex
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import httpx
import pytest
from helpers import ROOT, SAMPLE

from docs.config_tables import reference
from mhan import MhanError
from mhan.embeddings import multilingual, sources
from mhan.embeddings.embedding import Table, unit_rows
from mhan.embeddings.subwords import SubwordEmbedding, learn_subwords

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(scope="module")
def table():
    """Stands in for the download: random vectors for the sample's own subwords."""
    lines = [line for path in sorted(SAMPLE.glob("*.jsonl")) for line in path.read_text("utf-8").splitlines()]
    learnt = learn_subwords([json.loads(line)["text"] for line in lines], size=4000, width=32, seed=0)
    return SubwordEmbedding(learnt.pieces, Table.quantise(unit_rows(learnt.table[:])))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("newcomer")


def serve(stack, words):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = str(free.getsockname()[1])
    server = stack.enter_context(
        subprocess.Popen([sys.executable, "-m", *[word.replace("8000", port) for word in words]])
    )
    stack.callback(server.terminate)
    while server.poll() is None:
        try:
            httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False)
            return port
        except httpx.TransportError:
            time.sleep(0.2)
    pytest.fail("the server did not start")


@pytest.mark.parametrize(
    "page",
    ["README.md", "docs/tutorial.md", "docs/add-a-language.md", "docs/python.md", "docs/transformer.md"],
)
def test_the_commands_of_a_page_run(page, table, folder, run_cli, monkeypatch, downloaded):
    if page == "docs/transformer.md":
        downloaded()
    monkeypatch.setattr(sources, "load_multilingual", lambda: table)
    monkeypatch.chdir(folder)
    if not (folder / "mhan-demo").exists():
        assert run_cli("demo").code == 0
    namespace, ran = {}, 0
    with ExitStack() as stack:
        for kind, block in re.findall(r"```(\w+)\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL):
            if kind == "yaml":
                (folder / block.split()[1]).write_text(block, encoding="utf-8")
            elif kind == "python":
                exec(block, namespace)
                ran += 1
            for words in (shlex.split(line, comments=True) for line in block.splitlines() if kind == "sh"):
                stdin, words = (words[1], words[3:]) if words[0] == "echo" else ("", words)
                if words[:2] == ["mhan", "serve"]:
                    port = serve(stack, words)
                elif words[0] == "curl":
                    answer = httpx.post(
                        words[1].replace("8000", port), json=json.loads(words[-1]), trust_env=False
                    )
                    assert answer.json()["predictions"][0]["labels"] == ["Sport"]
                elif words[0] == "mhan" and words[1] != "demo":
                    run = run_cli(*words[1:], stdin=stdin)
                    assert (run.code, "could not be classified" in run.err) == (0, False), (words, run.err)
                    ran += 1
    assert ran


def test_with_the_real_table_the_demo_classifies_languages_that_it_never_saw(run_cli, tmp_path):
    try:
        multilingual.load_multilingual()
    except MhanError:
        pytest.skip("the multilingual table cannot be downloaded")
    assert run_cli("demo", "--out", tmp_path).code == 0
    results = json.loads((tmp_path / "model" / "metrics.json").read_bytes())["results"]
    zero_shot = {result["lang"]: result["accuracy"] for result in results if result["setting"] == "zero_shot"}
    assert list(zero_shot) == ["fr", "zh"]
    assert min(zero_shot.values()) >= 0.75


def test_the_config_reference_is_the_schemas():
    assert (ROOT / "docs" / "config.md").read_text("utf-8").endswith(reference())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.+)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
