"""A released checkpoint resumes. A damaged one is refused by name, and never resumes as another network.

`released.checkpoint` is what commit a039d06 left of `command` when SIGTERM came in its third step.
"""

import logging
import random
import shutil
import zipfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import mhan
from mhan import MhanError
from mhan.operations import apply
from mhan.operations.parts import PartsOnDisk
from mhan.storage.migrations.checkpoints import current_identity
from mhan.training.checkpoints import Checkpoints
from mhan.training.data_module import Position

RELEASED = Path(__file__).with_name("released.checkpoint")
WORDS = ["goal", "match", "team", "vote", "law", "party"]
# Of that release's unbroken run.
LOSSES = [0.81418, 0.67093]


def command(folder):
    vectors = "".join(
        f"{word} {' '.join(map(str, row))}\n" for word, row in zip(WORDS, np.eye(6), strict=True)
    )
    (folder / "words.vec").write_text(f"6 6\n{vectors}")
    rows = [
        f"{' '.join(WORDS[n % 2 * 3 + n // 2 // 3**place % 3] for place in range(3))},{'ab'[n % 2]}\n"
        for n in range(40)
    ]
    (folder / "news.csv").write_text("text,label\n" + "".join(rows))
    keys = ["embeddings=words.vec", "model.hidden_size=4", "training.scarce_below=0", "training.max_epochs=2"]
    keys += ["training.min_epoch_steps=5", "training.accelerator=cpu"]
    return ["train", "news.csv", "--lang", "en", "--out", "model", *(f"--set={key}" for key in keys)]


def test_it_goes_on_as_that_release_would_have(run_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(RELEASED, "model.checkpoint")
    resumed = run_cli(*command(tmp_path), "--resume")
    assert (resumed.code, "Resuming after step 3 of epoch 1" in resumed.err) == (0, True), resumed.err
    losses = [epoch["loss"] for epoch in mhan.load("model").metrics["history"]]
    assert losses == pytest.approx(LOSSES, rel=1e-3)


def test_it_resumes_again_after_a_second_stop(run_cli, tmp_path, monkeypatch):
    def stop(*_):
        raise MhanError("stopped after the network")

    monkeypatch.chdir(tmp_path)
    shutil.copy(RELEASED, "model.checkpoint")
    with monkeypatch.context() as patch:
        patch.setattr(apply, "teach_scorers", stop)
        assert "stopped after the network" in run_cli(*command(tmp_path), "--resume").err
    resumed = run_cli(*command(tmp_path), "--resume")
    assert (resumed.code, "Resuming after step 0 of epoch 3" in resumed.err) == (0, True), resumed.err


@pytest.mark.parametrize("source", ["learned", "fasttext"])
def test_a_vocabulary_that_an_earlier_release_built_is_named_as_the_cause(tmp_path, source):
    saved, vectors = torch.load(RELEASED), f"the vectors of {source}"
    saved["identity"][vectors] = "then"
    torch.save(saved, path := tmp_path / "model.checkpoint")
    now = current_identity(saved["identity"], {}) | {vectors: "now"}
    with pytest.raises(MhanError, match="Finish the run with that release"):
        Checkpoints(path, now, 60).resume(SimpleNamespace())
    torch.save(saved | {"identity": now | {vectors: "then"}}, path)
    with pytest.raises(MhanError, match=f"have changed: {vectors}. Restore"):
        Checkpoints(path, now, 60).resume(SimpleNamespace())


def plain(value):
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return value.tolist() if isinstance(value, torch.Tensor) else value


def flipped(content, at, bit=0):
    return content[:at] + bytes([content[at] ^ 1 << bit]) + content[at + 1 :]


def test_a_flipped_bit_is_refused_or_changes_nothing(tmp_path):
    content, expected, path = RELEASED.read_bytes(), torch.load(RELEASED), tmp_path / "model.checkpoint"
    restored, refused, generator = [], 0, random.Random(0)
    module = SimpleNamespace(restore=restored.append, position=Position())
    for at in generator.sample(range(len(content)), 150):
        path.write_bytes(flipped(content, at, generator.randrange(8)))
        try:
            Checkpoints(path, current_identity(expected["identity"], {}), 60).resume(module)
        except MhanError as error:
            assert f"{path} is damaged" in str(error)
            refused += 1
    # Padding and dates take up much of so small an archive.
    assert refused > 40 and restored
    assert all(plain(saved) == plain(expected) for saved in restored)


def flip_a_weight(path):
    with zipfile.ZipFile(path) as archive:
        weights = archive.read("archive/data/0")
    path.write_bytes(flipped(path.read_bytes(), path.read_bytes().index(weights) + 2))


def saved_again(change):
    def damage(path):
        change(saved := torch.load(path))
        torch.save(saved, path)

    return damage


@pytest.mark.parametrize(
    "damage",
    [
        flip_a_weight,
        saved_again(lambda saved: next(iter(saved["network"].values())).fill_(torch.nan)),
        saved_again(lambda saved: saved["optimizer"]["state"][0]["exp_avg"].fill_(torch.inf)),
        saved_again(lambda saved: saved["network"].popitem()),
        lambda path: torch.save([1, 2], path),
    ],
    ids=["a bit", "a weight is NaN", "a moment is infinite", "a weight is missing", "no checkpoint"],
)
def test_the_command_names_it(run_cli, tmp_path, monkeypatch, damage):
    monkeypatch.chdir(tmp_path)
    damage(Path(shutil.copy(RELEASED, "model.checkpoint")))
    refused = run_cli(*command(tmp_path), "--resume")
    assert refused.code == 2
    assert "model.checkpoint is damaged" in refused.err
    assert not Path("model").exists()


def test_a_damaged_part_is_named_and_fitted_again(tmp_path, caplog):
    parts, weights = PartsOnDisk(tmp_path), np.arange(50, dtype=np.float32)
    parts["node"] = {"weights": weights}
    np.testing.assert_array_equal(parts["node"]["weights"], weights)
    assert parts["node"]["weights"].flags.writeable
    content = (tmp_path / "node").read_bytes()
    for at in range(len(content)):
        (tmp_path / "node").write_bytes(flipped(content, at))
        with caplog.at_level(logging.WARNING):
            assert "node" not in parts
    assert f"{tmp_path / 'node'} is damaged" in caplog.text
