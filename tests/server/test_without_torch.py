"""The install of requirements-serve.txt, rebuilt from links to the packages that are installed here."""

import json
import os
import re
import subprocess
import sys
import tomllib
from importlib import metadata

import httpx
import pytest
from helpers import ROOT, SAMPLE
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from running import PATIENCE_SECONDS

LINES = (ROOT / "requirements-serve.txt").read_text().splitlines()
LISTED = {Requirement(line).name for line in LINES if line[0] != "#"}
FOR_TRAINING = {"entmax", "fasttext-community", "lightning", "torch"}


def test_the_list_is_the_projects_own_without_training():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    needed = project["dependencies"] + project["optional-dependencies"]["serve"]
    assert {Requirement(line).name for line in needed} - FOR_TRAINING == LISTED


def test_the_dockerfile_runs_the_commands_of_the_manual():
    commands = re.findall(r"RUN (pip .*)", (ROOT / "Dockerfile").read_text())
    assert "\n".join(commands).replace(" --no-cache-dir", "") in (ROOT / "docs/server.md").read_text("utf-8")


def with_dependencies(names):
    found, waiting = {}, list(names)
    while waiting:
        if (name := canonicalize_name(waiting.pop())) not in found:
            found[name] = metadata.distribution(name)
            required = map(Requirement, found[name].requires or ())
            waiting += [
                item.name for item in required if not item.marker or item.marker.evaluate({"extra": ""})
            ]
    return found


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    site, packages = tmp_path_factory.mktemp("site"), with_dependencies(LISTED)
    assert not FOR_TRAINING & set(packages)
    tops = {file.parts[0]: item for item in packages.values() for file in item.files}
    for top in set(tops) - {"..", "__pycache__"}:
        (site / top).symlink_to(tops[top].locate_file(top))
    (site / "mhan").symlink_to(ROOT / "mhan")
    environment = {**os.environ, "PYTHONPATH": str(site)}
    options = {
        "cwd": site,
        "env": environment,
        "text": True,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.PIPE,
    }
    # With -S, Python sees no other package.
    return lambda *words: subprocess.Popen([sys.executable, "-S", "-m", "mhan", *map(str, words)], **options)


def test_it_predicts_and_says_what_training_needs(start, model, model_folder, tmp_path):
    file = SAMPLE / "de.test.jsonl"
    lines = start("predict", model_folder, file).communicate()[0].splitlines()
    assert [json.loads(line)["labels"] for line in lines] == [item.labels for item in model.predict(file)]
    for words in (["train", file, "--out", tmp_path / "new"], ["explain", model_folder, file]):
        process = start(*words)
        assert "run `pip install .`" in process.communicate()[1] and process.returncode == 2


def test_it_serves_and_its_page_gives_labels_without_evidence(start, model_folder):
    query = {"documents": [{"text": "The team won the match with a late goal."}]}
    with start("serve", model_folder, "--port", 0) as server:
        try:
            url = next(found[0] for line in server.stderr if (found := re.search(r"http://[\d.:]+", line)))
            with httpx.Client(base_url=url, timeout=PATIENCE_SECONDS, trust_env=False) as client:
                assert client.post("/v1/predict", json=query).json()["predictions"][0]["labels"] == ["sport"]
                assert client.post("/v1/explain", json=query).status_code == 501
                assert "<bdi>sport</bdi>" in client.post("/cards", json=query).text
        finally:
            server.terminate()
