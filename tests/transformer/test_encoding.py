"""Passages and their states, against `transformers` itself."""

import numpy as np
import pytest
import torch
from helpers import sample
from transformers import AutoModel, AutoTokenizer

from mhan import MhanError
from mhan.config.schema import DEFAULT_TRANSFORMER, TransformerSettings
from mhan.scorers.transformer.cache import caching_states
from mhan.scorers.transformer.fetching import fetch
from mhan.scorers.transformer.passages import Cutter
from mhan.scorers.transformer.reader import PassageReader
from mhan.system.devices import Device

TEXTS = ["The striker scored a goal.", "Die Zentralbank senkt den Leitzins erneut.", "今天的比赛非常精彩。"]


def reference(name, pooling):
    model, tokenizer = AutoModel.from_pretrained(name, dtype="float32"), AutoTokenizer.from_pretrained(name)
    with torch.no_grad():
        states = [model(torch.tensor([tokenizer(own).input_ids])).last_hidden_state[0] for own in TEXTS]
    pooled = torch.stack([own[0] if pooling == "first" else own.mean(0) for own in states])
    return torch.nn.functional.normalize(pooled).numpy()


def reader(transformer, device="cpu", **keys):
    return PassageReader(transformer, TransformerSettings(**keys), Device(device))


@pytest.mark.parametrize(
    ("name", "pooling"),
    [(None, "mean"), (DEFAULT_TRANSFORMER, "first"), ("FacebookAI/xlm-roberta-base", "mean")],
)
def test_states_are_the_librarys(tiny, downloaded, name, pooling):
    transformer, expected = downloaded(name=name or tiny), reference(name or tiny, pooling)
    assert transformer.pooling == pooling
    for quantise, least in ((False, 0.999), (True, 0.97)):
        assert (reader(transformer, quantise=quantise)(TEXTS).states * expected).sum(axis=1).min() > least


@pytest.mark.gpu
def test_a_gpu_gives_the_states_of_a_cpu(tiny):
    transformer = fetch(TransformerSettings(name=tiny))
    on_gpu, on_cpu = (reader(transformer, own, quantise=False)(TEXTS).states for own in ("cuda", "cpu"))
    np.testing.assert_allclose(on_gpu, on_cpu, atol=0.01)


def test_passages_cover_a_long_text_and_end_with_sentences(tiny):
    text = " ".join(["The striker scored a goal in the final on Sunday."] * 30)
    transformer = fetch(TransformerSettings(name=tiny))
    passages = Cutter(transformer)(text)
    pieces = [text[own.spans[1, 0] : own.spans[-2, 1]] for own in passages]
    assert " ".join(pieces) == text and len(pieces) > 5
    assert all(own.endswith(".") for own in pieces)
    assert max(len(own.ids) for own in passages) <= transformer.config["max_position_embeddings"]
    assert len(Cutter(transformer, 2)(text)) == 2


def test_cached_states_are_not_computed_again(tiny):
    transformer, texts = fetch(TransformerSettings(name=tiny)), [own["text"] for own in sample("en")[:5]]
    second = reader(transformer)
    second._encode = lambda passages: pytest.fail("it ran again")
    with caching_states():
        np.testing.assert_array_equal(reader(transformer)(texts).states, second(texts).states)


def test_a_folder_without_an_encoder_is_named(tmp_path):
    with pytest.raises(MhanError, match=r"model\.transformer\.name: .* cannot be used"):
        fetch(TransformerSettings(name=str(tmp_path)))
