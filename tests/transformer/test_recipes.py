"""An encoder is read as its sentence-transformers files say, or is refused with the reason."""

import json
import shutil

import numpy as np
import pytest
import torch
from helpers import sample
from huggingface_hub import constants
from safetensors.torch import load_file, save_file
from torch.nn.functional import normalize
from transformers import AutoModel, AutoTokenizer

from mhan import MhanError
from mhan.config.schema import TransformerSettings
from mhan.scorers.transformer import converting
from mhan.scorers.transformer.centring import relative_error
from mhan.scorers.transformer.fetching import fetch
from mhan.scorers.transformer.passages import Cutter
from mhan.scorers.transformer.pretrained import Transformer
from mhan.scorers.transformer.reader import PassageReader
from mhan.system.devices import Device

# Their lengths differ, so that some are padded.
TEXTS = [" ".join(row["text"].split()[: 4 + n]) for n, row in enumerate(sample("en")[:6])]
POOLING, DENSE = "1_Pooling/config.json", "2_Dense/config.json"
PROMPTS = {"prompts": {"passage": "the new ", "query": "a "}, "default_prompt_name": "passage"}


def modules(*kinds):
    paths = ["", *(f"{number}_{kind}" for number, kind in enumerate(kinds, 1))]
    return [
        {"idx": number, "name": str(number), "path": path, "type": f"sentence_transformers.models.{kind}"}
        for number, (path, kind) in enumerate(zip(paths, ["Transformer", *kinds], strict=True))
    ]


@pytest.fixture
def encoder(tiny, tmp_path):
    """Makes a copy of the tiny encoder with mean pooling, and with these JSON files added or replaced."""

    def write(files):
        folder = shutil.copytree(tiny, tmp_path / "encoder")
        usual = {"modules.json": modules("Pooling"), POOLING: {"pooling_mode_mean_tokens": True}}
        for name, content in (usual | files).items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(json.dumps(content))
        return folder

    return write


def fetched(folder, **keys):
    """The encoder as a saved model holds it."""
    return Transformer.from_arrays(fetch(TransformerSettings(name=str(folder), **keys)).arrays())


def assert_reads_as(folder, pool, texts=TEXTS, **keys):
    """Asserts that mhan's states for TEXTS are `pool` of the library's token states for `texts`."""
    model, tokenizer = AutoModel.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    with torch.no_grad():
        tokens = [model(torch.tensor([tokenizer(text).input_ids])).last_hidden_state[0] for text in texts]
        expected = normalize(torch.stack([pool(states) for states in tokens])).numpy()
    read = PassageReader(fetched(folder, **keys), TransformerSettings(quantise=False), Device("cpu"))
    assert relative_error(read(TEXTS).states, expected) < 0.1


def mean(states):
    return states.mean(0)


@pytest.mark.parametrize(
    ("pooling", "pool"),
    [
        ({"pooling_mode_lasttoken": True}, lambda states: states[-1]),
        ({"pooling_mode": "lasttoken"}, lambda states: states[-1]),
        ({"pooling_mode_max_tokens": True}, lambda states: states.amax(0)),
        ({"pooling_mode": "weightedmean"}, lambda states: torch.arange(1.0, len(states) + 1) @ states),
        (
            {"pooling_mode_cls_token": True, "pooling_mode_mean_sqrt_len_tokens": True},
            lambda states: torch.cat([states[0], states.sum(0) / len(states) ** 0.5]),
        ),
    ],
)
def test_the_pooling_is_followed(encoder, pooling, pool):
    assert_reads_as(encoder({POOLING: pooling}), pool)


def test_a_dense_module_is_applied(encoder):
    dense = {"in_features": 32, "out_features": 9, "activation_function": "torch.nn.modules.activation.Tanh"}
    folder = encoder({"modules.json": modules("Pooling", "Dense", "Normalize"), DENSE: dense})
    weight, bias = torch.randn(9, 32, generator=torch.Generator().manual_seed(0)) / 4, torch.linspace(0, 1, 9)
    save_file({"linear.weight": weight, "linear.bias": bias}, folder / "2_Dense/model.safetensors")
    assert_reads_as(folder, lambda states: torch.tanh(weight @ mean(states) + bias))


@pytest.mark.parametrize(("setting", "prefix"), [(None, "the new "), ("in ", "in "), ("", "")])
def test_the_prefix_is_the_default_prompt_unless_it_is_set(encoder, setting, prefix):
    folder = encoder({"config_sentence_transformers.json": PROMPTS})
    assert_reads_as(folder, mean, [prefix + text for text in TEXTS], prefix=setting)


def test_the_pooling_can_leave_the_prompt_out(encoder):
    pooling = {"pooling_mode": "mean", "include_prompt": False}
    folder = encoder({"config_sentence_transformers.json": PROMPTS, POOLING: pooling})
    assert_reads_as(folder, lambda states: mean(states[3:]), [f"the new {text}" for text in TEXTS])


def test_every_passage_has_the_prefix_and_keeps_to_the_maximum_length(encoder):
    transformer = fetched(encoder({"sentence_bert_config.json": {"max_seq_length": 16}}), prefix="the new ")
    text = " ".join(TEXTS * 3)
    passages = Cutter(transformer)(text)
    assert max(len(passage.ids) for passage in passages) <= 16
    assert {tuple(passage.ids[:3]) for passage in passages} == {tuple(Cutter(transformer)("")[0].ids[:3])}
    words = [text[start:end] for passage in passages for start, end in passage.spans]
    assert "".join(words) == text.replace(" ", "")


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({POOLING: {"pooling_mode": "median"}}, "lacks its pooling, median"),
        ({"modules.json": modules("Pooling", "LSTM")}, "lacks its module LSTM"),
        (
            {"modules.json": modules("Pooling", "Dense"), DENSE: {"bias": True}},
            "weights of 2_Dense are missing",
        ),
        ({"modules.json": [{"path": "", "type": "custom.Encoder"}]}, "needs code of its own"),
        (
            {"sentence_bert_config.json": {"transformer_task": "fill-mask"}},
            "cannot follow `transformer_task`",
        ),
    ],
)
def test_what_cannot_be_followed_is_refused(encoder, files, reason):
    with pytest.raises(MhanError, match=reason):
        fetched(encoder(files))


def test_missing_weights_are_refused(encoder):
    path = encoder({}) / "model.safetensors"
    weights = {name: weight.clone() for name, weight in load_file(path).items() if "layer.1." not in name}
    save_file(weights, path, metadata={"format": "pt"})
    with pytest.raises(MhanError, match=r"lack 16 of its weights, such as encoder\.layer\.1"):
        fetched(path.parent)


def test_offline_no_pooling_is_guessed(tiny, tmp_path, monkeypatch):
    """The Hub's cache has an encoder's weights, and does not know whether it has other files."""
    repository, commit = tmp_path / "hub" / "models--someone--encoder", "a" * 40
    shutil.copytree(tiny, repository / "snapshots" / commit)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(MhanError, match=r"no connection to look for its modules\.json"):
        fetch(TransformerSettings(name="someone/encoder", revision=commit))


def test_offline_the_default_encoder_keeps_its_pooling(tiny, tmp_path, monkeypatch):
    stand_in = fetched(tiny).arrays()

    def convert(files, recipe):
        return Transformer(**vars(Transformer.from_arrays(stand_in)) | {"pooling": recipe.pooling})

    monkeypatch.setenv("MHAN_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(converting, "convert", convert)
    converted, cached = fetch(TransformerSettings()), fetch(TransformerSettings())
    assert (converted.pooling, cached.pooling) == ("first", "first")
    np.testing.assert_array_equal(cached.table.codes, converted.table.codes)
