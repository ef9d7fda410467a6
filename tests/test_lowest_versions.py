"""The lowest versions that pyproject.toml allows can be installed together, and work. Run `make lowest`."""

import os
import subprocess
import sys
import tomllib

import pytest
from helpers import ROOT
from packaging.requirements import Requirement

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
EXTRAS = [
    line
    for name, requirements in PROJECT["optional-dependencies"].items()
    if name not in ("all", "dev", "peers")
    for line in requirements
]
# Between them, these call every dependency.
TESTS = [
    "tests/io", "tests/text", "tests/config", "tests/embeddings", "tests/storage", "tests/server",
    "tests/cli", "tests/test_estimator.py",
]  # fmt: skip


def lowest(line):
    requirement = Requirement(line)
    (floor,) = (each.version for each in requirement.specifier if each.operator == ">=")
    return line.replace(">=" + floor, "==" + floor)


def test_every_dependency_has_a_floor():
    assert all("==" in lowest(line) for line in PROJECT["dependencies"] + EXTRAS)


@pytest.mark.skipif(not os.environ.get("MHAN_TEST_LOWEST"), reason="installs everything; run `make lowest`")
def test_the_lowest_versions_work(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path], check=True)
    python = tmp_path / ("Scripts" if os.name == "nt" else "bin") / "python"
    tools = [line for line in PROJECT["optional-dependencies"]["dev"] if Requirement(line).name != "mhan"]
    pins = map(lowest, PROJECT["dependencies"] + EXTRAS)
    subprocess.run(
        [python, "-m", "pip", "install", "--quiet", "--no-compile", "--only-binary=:all:", *pins, *tools],
        check=True,
    )
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    assert subprocess.run([python, "-m", "pytest", "-q", *TESTS], cwd=ROOT, env=environment).returncode == 0
