"""Compiled code on disk is reused, and is never stale, damaged or another kernel's."""

import errno
import importlib
import logging
import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import numba
import pytest
from helpers import ROOT

from mhan.kernels import cache

HEADER = "from mhan.kernels.compiled import inlined, kernel\n"
SOURCES = {
    "made_up_constants": "STEP = 100\n",
    "made_up_inner": f"{HEADER}@inlined\ndef base(): return 10\n",
    "made_up_outer": f"{HEADER}from made_up_constants import STEP\nfrom made_up_inner import base\n"
    "@kernel\ndef add(number): return number + base() + STEP\n",
}


@pytest.fixture
def project(tmp_path, monkeypatch):
    (folder := tmp_path / "project").mkdir()
    for name, source in SOURCES.items():
        (folder / f"{name}.py").write_text(source)
    monkeypatch.setattr(cache, "_PLACES", (tmp_path,))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(folder)
    cache._tell_once.cache_clear()
    return folder


def imported():
    """The kernel, as a new process would find it."""
    for name in SOURCES:
        sys.modules.pop(name, None)
    importlib.invalidate_caches()
    return importlib.import_module("made_up_outer").add


def run(number=1):
    """The kernel's answer, and whether its code came from the disk."""
    add = imported()
    return add(number), not add.stats.cache_misses


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def entries(project):
    return sorted((project.parent / "mhan-kernels").iterdir())


def test_code_is_reused_even_by_a_copy_of_the_sources(project, monkeypatch):
    assert [run(), run()] == [(111, False), (111, True)]
    monkeypatch.syspath_prepend(shutil.copytree(project, project.with_name("copy")))
    assert run() == (111, True)
    assert len(entries(project)) == 1


@pytest.mark.parametrize(
    ("name", "old", "new", "answer"), [("inner", "10", "20", 121), ("constants", "100", "200", 211)]
)
def test_an_edit_of_another_file_renews_the_kernel(project, name, old, new, answer):
    run()
    edit(project / f"made_up_{name}.py", old, new)
    assert run() == (answer, False)


def test_a_process_that_outlives_an_upgrade_does_not_store_its_code_as_the_new(project):
    old = imported()
    edit(project / "made_up_inner.py", "10", "20")
    assert (old(1), run()) == (111, (121, False))


def test_a_damaged_or_swapped_entry_is_compiled_again(project):
    run(1), run(0.5)
    first, second = entries(project)
    whole, other = first.read_bytes(), second.read_bytes()
    for damaged in (b"", whole[:-1], whole[:2000] + bytes(500) + whole[2500:], other):
        first.write_bytes(damaged)
        (whole_number, was_kept), (fraction, was_kept_too) = run(1), run(0.5)
        assert (whole_number, fraction, was_kept + was_kept_too) == (111, 110.5, 1)


@pytest.mark.parametrize("step", ["os.replace", "pathlib.Path.write_bytes", "os.mkdir"])
def test_a_full_disk_gives_the_new_kernel_now_and_later(project, monkeypatch, step):
    run()
    edit(project / "made_up_outer.py", "number +", "2 * number +")
    with monkeypatch.context() as patch:
        patch.setattr(step, Mock(side_effect=OSError(errno.ENOSPC, "No space left on device")))
        assert run() == (112, False)
    assert run() == (112, False)


def test_compiling_is_announced_once_and_needs_no_folder_to_write_to(project, monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    run(1), run(0.5)
    # No user, however privileged, can make a folder where a file is.
    monkeypatch.setattr(cache, "_PLACES", ("", project / "made_up_outer.py"))
    assert run() == (111, False)
    first, second = caplog.messages
    assert "Compiling for this machine" in first and "set NUMBA_CACHE_DIR" in second


def test_what_has_long_been_unused_is_removed(project):
    run(1)
    (used,) = entries(project)
    (old := used.with_name("old")).touch()
    (abandoned := used.with_name("scratch")).mkdir()
    for path in (used, old, abandoned):
        os.utime(path, (0, 0))
    run(1)
    cache._remove_unused.cache_clear()
    run(0.5)
    assert (used.exists(), old.exists(), abandoned.exists()) == (True, False, False)


def test_a_users_function_keeps_its_cache_place(project):
    before = Path(numba.njit(cache=True)(edit).stats.cache_path)
    run()
    assert Path(numba.njit(cache=True)(edit).stats.cache_path) == before


def test_every_process_names_a_kernel_of_the_package_alike():
    code = (
        "import importlib, pathlib, mhan; from mhan.kernels import cache\n"
        "for path in sorted((root := pathlib.Path(mhan.__file__).parent).rglob('*.py')):\n"
        "    if 'kernel\\ndef ' in path.read_text('utf-8'):\n"
        "        name = '.'.join(path.relative_to(root.parent).with_suffix('').parts)\n"
        "        print(name, cache._fingerprint(importlib.import_module(name)))"
    )
    command = [sys.executable, "-c", code]
    first, second = (
        subprocess.check_output(command, cwd=ROOT, env=os.environ | {"PYTHONHASHSEED": seed}) for seed in "12"
    )
    assert first == second and b"mhan.kernels.ragged" in first
