import errno
import json
import os
import shutil
from pathlib import Path

import pytest
from helpers import all_scores, sample
from safetensors.numpy import load_file

import mhan
from mhan import MhanError
from mhan.storage.destination import claim
from mhan.storage.layout import FORMAT

FILES = [
    "mhan.json",
    "metrics.json",
    "network.safetensors",
    "scorers.safetensors",
    "decisions.safetensors",
    "embedding-0.safetensors",
]


@pytest.fixture
def copy(model_folder, tmp_path):
    return shutil.copytree(model_folder, tmp_path / "model")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_folder_holds_json_safetensors_and_a_card(model, model_folder):
    assert set(contents(model_folder)) == {*FILES, "README.md", "history.csv"}
    assert load_file(model_folder / "scorers.safetensors")["0.network.weight"].shape == (4, 24)
    assert "| es | several | 4 | 1 | clima, educación, salud, transporte |" in (
        model_folder / "README.md"
    ).read_text("utf-8")
    assert (model_folder / "history.csv").read_text().splitlines()[
        0
    ] == "epoch,loss,dev_en,dev_de,dev_es,dev_ar"


@pytest.mark.parametrize("damage", ["cut", "altered", "missing"])
@pytest.mark.parametrize("name", FILES)
def test_a_damaged_file_is_refused_by_name(copy, name, damage):
    data = (copy / name).read_bytes()
    (copy / name).unlink()
    if damage != "missing":
        (copy / name).write_bytes(data[:-9] if damage == "cut" else data[::-1].replace(b"2", b"3", 1)[::-1])
    with pytest.raises(MhanError, match=name):
        mhan.load(copy)


def test_a_newer_format_is_refused(copy):
    (copy / "mhan.json").write_text(json.dumps({"format": FORMAT + 1}))
    with pytest.raises(MhanError, match=rf"mhan.json has format version {FORMAT + 1}.*upgrade"):
        mhan.load(copy)


def test_nothing_outside_the_folder_is_read(copy, tmp_path):
    (copy / "network.safetensors").rename(tmp_path / "elsewhere")
    (copy / "network.safetensors").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(MhanError, match="link out of the model's folder"):
        mhan.load(copy)


def test_a_loaded_model_outlives_its_folder_and_the_cache(model, copy, monkeypatch, tmp_path):
    monkeypatch.setenv("MHAN_CACHE", str(tmp_path / "empty"))
    loaded = mhan.load(copy)
    shutil.rmtree(copy)
    assert loaded.predict(sample("de", "test"))[0].labels == model.predict(sample("de", "test"))[0].labels


def test_only_a_model_is_replaced_and_only_when_asked(model, copy, tmp_path):
    with pytest.raises(MhanError, match="--overwrite"):
        model.save(copy)
    with pytest.raises(MhanError, match="is not a model"):
        model.save(tmp_path, overwrite=True)
    model.save(copy, overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    (copy / "notes.txt").write_text("mine")
    with pytest.raises(MhanError, match=r"notes\.txt is no part of the model"):
        model.save(copy, overwrite=True)


def test_a_full_disk_leaves_the_old_model(model, copy, monkeypatch):
    def full(*args, **options):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = contents(copy)
    monkeypatch.setattr(Path, "write_text", full)
    with pytest.raises(MhanError, match="No space left"):
        model.save(copy, overwrite=True)
    assert contents(copy) == before
    assert [path.name for path in copy.parent.iterdir()] == ["model"]


def test_a_kill_between_the_renames_leaves_a_whole_model(model, copy, monkeypatch):
    rename = Path.rename

    def dying(path, target):
        if Path(target) == copy:
            raise KeyboardInterrupt
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", dying)
    with pytest.raises(KeyboardInterrupt):
        model.save(copy, overwrite=True)
    assert all_scores(mhan.load(copy), ["A goal."], lang="en") == all_scores(model, ["A goal."], lang="en")


def test_two_runs_cannot_share_a_destination(model, tmp_path):
    with claim(tmp_path / "out", overwrite=False), pytest.raises(MhanError, match="another run is writing"):
        model.save(tmp_path / "out")
