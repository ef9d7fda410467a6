"""The cache's size and privacy, leftovers, and full disks."""

import errno
import io
import os
import sqlite3
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import pytest

from mhan import MhanError
from mhan.cli import info
from mhan.scorers.transformer.cache import cached, caching_states
from mhan.system import files
from mhan.system.arrays import from_bytes, read_cached, to_bytes, write_cached

ARRAYS = {"numbers": np.arange(100_000, dtype=np.uint8)}
PASSAGES = [np.array([number]) for number in range(40)]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MHAN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def size(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def grow_old(folder):
    for path in folder.rglob("*"):
        os.utime(path, (path.stat().st_mtime / 2,) * 2)


def full_disk(*arguments, **options):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def computed_states():
    """How many passages had to be computed. Their states take about as much room as ARRAYS."""
    asked = []
    with caching_states():
        cached(
            "encoder", PASSAGES, lambda missing: asked.extend(missing) or np.ones((len(missing), 1000), "f2")
        )
    return len(asked)


def test_all_kinds_share_one_limit_and_the_least_recently_used_go_first(cache, monkeypatch):
    monkeypatch.setenv("MHAN_CACHE_GB", "0.00035")
    for step in (
        lambda: write_cached("multilingual", "table", ARRAYS),
        computed_states,
        lambda: write_cached("tries", "a", ARRAYS),
        lambda: read_cached("multilingual", "table"),
        lambda: write_cached("transformers", "b", ARRAYS),
    ):
        grow_old(cache)
        step()
        assert size(cache) <= 350_000
    assert [path.parent.name for path in sorted(cache.glob("*/*"))] == [
        "multilingual",
        "transformers",
        "tries",
    ]
    assert (computed_states(), computed_states()) == (len(PASSAGES), 0)


def test_an_entry_over_the_limit_pushes_no_other_out(cache, monkeypatch):
    monkeypatch.setenv("MHAN_CACHE_GB", "0.00005")
    write_cached("tries", "small", {"numbers": np.arange(3)})
    write_cached("tries", "large", ARRAYS)
    assert read_cached("tries", "small") and not read_cached("tries", "large")


def test_trimming_spares_the_users_files(cache, monkeypatch):
    monkeypatch.setenv("MHAN_CACHE_GB", "0")
    mine = [
        cache / name for name in ("a.txt", "models/news/mhan.json", f"runs/{'a' * 32}", "tries/a.safetensors")
    ]
    for path in mine:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    write_cached("tries", "a", ARRAYS)
    assert {path for path in cache.rglob("*") if path.is_file()} == set(mine)


@pytest.mark.parametrize("limit", ["10GB", "-1", "nan"])
def test_a_limit_that_is_no_size_is_refused(cache, monkeypatch, limit):
    monkeypatch.setenv("MHAN_CACHE_GB", limit)
    with pytest.raises(MhanError, match="MHAN_CACHE_GB"):
        write_cached("tries", "a", ARRAYS)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_only_its_owner_can_read_the_cache(cache, tmp_path, monkeypatch):
    write_cached("tries", "a", ARRAYS), computed_states()
    assert {path.stat().st_mode & 0o077 for path in (cache, *cache.glob("*"), *cache.glob("*/*"))} == {0}
    monkeypatch.delenv("MHAN_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (tmp_path / "mhan").mkdir(0o755)
    write_cached("tries", "a", ARRAYS)
    assert (tmp_path / "mhan").stat().st_mode & 0o077 == 0


def test_damaged_states_heal(cache):
    computed_states()
    next(cache.rglob("states.sqlite")).write_bytes(b"not a database" * 100)
    assert (computed_states(), computed_states()) == (len(PASSAGES), 0)


def test_a_full_cache_is_named_once(cache, monkeypatch, caplog):
    monkeypatch.setattr(Path, "write_bytes", full_disk)
    write_cached("tries", "a", ARRAYS), write_cached("tries", "b", ARRAYS)
    (message,) = caplog.messages
    assert str(cache) in message and "MHAN_CACHE" in message


def test_a_full_database_of_states_is_named(cache, monkeypatch, caplog):
    def small(*arguments, connect=sqlite3.connect):
        (database := connect(*arguments)).execute("PRAGMA max_page_count = 4")
        return database

    monkeypatch.setattr(sqlite3, "connect", small)
    assert computed_states() == len(PASSAGES)
    assert f"{cache} is out of space" in caplog.text


def test_a_full_tmpdir_is_named(run_cli, monkeypatch):
    monkeypatch.setattr(info, "open_predictor", full_disk)
    run = run_cli("info", "model")
    assert run.code == 2 and tempfile.gettempdir() in run.err and "TMPDIR" in run.err


def test_a_full_tmpdir_is_not_blamed_on_the_output(run_cli, model_folder, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", full_disk)
    # A zip's index is at its end, so a piped one is copied to TMPDIR.
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("news.txt", "A late goal.")
    run = run_cli("predict", model_folder, "-", "--out", tmp_path / "a.jsonl", stdin=packed.getvalue())
    assert run.code == 2 and "TMPDIR" in run.err and "a.jsonl" not in run.err


def test_another_machines_scratch_folder_is_spared_for_a_day(tmp_path):
    (work := tmp_path / ".mhan.another-machine.0123abcd.partial" / "work").mkdir(parents=True)
    files.remove_leftovers(tmp_path)
    assert work.exists()
    grow_old(tmp_path)
    files.remove_leftovers(tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_temporary_folder_is_private_and_outlives_its_neighbours(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with files.temporary_folder() as outer:
        with files.temporary_folder():
            assert outer.parent.stat().st_mode & 0o077 == 0
        assert outer.exists()
    assert not list(tmp_path.iterdir())


def test_arrays_come_back_writable_and_in_the_order_of_their_names():
    arrays = {
        name: np.arange(length, dtype=kind)
        for name, length, kind in zip("dcba", range(4), "bifd", strict=True)
    }
    read = from_bytes(to_bytes(arrays))
    assert list(read) == list("abcd") and all(array.flags.writeable for array in read.values())
    np.testing.assert_equal(read, arrays)
    with pytest.raises(ValueError, match="header"):
        from_bytes(to_bytes(arrays)[:20])
