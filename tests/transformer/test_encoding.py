"""Passages and their states, against `transformers` itself."""

import numpy as np
import pytest
import torch
from fake_cuda import fake_cuda
from helpers import sample
from transformers import AutoModel, AutoTokenizer

from mhan import MhanError
from mhan.augmented.batch import BatchMaker
from mhan.augmented.passages import PassageNetwork
from mhan.config.schema import DEFAULT_TRANSFORMER, TransformerSettings
from mhan.data.document import Document
from mhan.embeddings.tokenised import Tokenised
from mhan.scorers.transformer.cache import caching_states
from mhan.scorers.transformer.centring import centre_and_spread, centred_table, relative_error
from mhan.scorers.transformer.fetching import fetch
from mhan.scorers.transformer.module import PassageEncoder
from mhan.scorers.transformer.passages import Cutter
from mhan.scorers.transformer.reader import PassageReader
from mhan.system.devices import Device

TEXTS = ["The striker scored a goal.", "Die Zentralbank senkt den Leitzins erneut.", "今天的比赛非常精彩。"]


def reference(name, pooling):
    model, tokenizer = AutoModel.from_pretrained(name, dtype="float32"), AutoTokenizer.from_pretrained(name)
    with torch.no_grad():
        states = [model(torch.tensor([tokenizer(text).input_ids])).last_hidden_state[0] for text in TEXTS]
    pooled = torch.stack([tokens[0] if pooling == "first" else tokens.mean(0) for tokens in states])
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
    # A cosine would prove nothing, since XLM-R gives any two texts one of 0.99.
    for quantise, most in ((False, 0.1), (True, 0.35)):
        assert relative_error(reader(transformer, quantise=quantise)(TEXTS).states, expected) < most


def test_states_that_lie_close_together_survive_8_bits():
    states = np.random.default_rng(0).normal(scale=0.002, size=(200, 64))
    states[:, 0] = 1
    blocks = np.split(states.astype(np.float16), [150])
    centre, spread = centre_and_spread(blocks)
    assert spread == pytest.approx(0.002 * 63**0.5, rel=0.05)
    assert relative_error(centred_table(blocks, centre)[:] + centre, states) < 0.02


def test_under_cudas_autocast_states_are_32_bits_and_nothing_stays_on_the_cpu(tiny):
    encoder = PassageEncoder(fetch(TransformerSettings(name=tiny)))
    with fake_cuda(encoder) as to_cuda:
        states = encoder.encode(to_cuda(torch.zeros(2, 5, 32)), to_cuda(torch.ones(2, 5, dtype=torch.bool)))
    assert (states.device.type, states.dtype, states.shape) == ("cuda", torch.float32, (2, 32))


def test_so_do_the_layers_above_the_transformer(accurate):
    network = PassageNetwork.from_weights(accurate._stored.spec, accurate._stored.network.passages)
    passages = Tokenised(np.arange(3), np.ones(3, int), np.array([2, 1]))
    batch = BatchMaker("en", ("en",), np.ones((3, 32), np.float32).__getitem__, None)(passages)
    with fake_cuda(network) as to_cuda:
        logits = network(batch.map(to_cuda)).logits["en"]
    assert (logits.device.type, logits.dtype, len(logits)) == ("cuda", torch.float32, 2)


def test_batching_passages_by_length_creates_no_tensor_on_the_default_device(tiny):
    """That step depends on the data, and so cannot run under fake CUDA."""
    encoder, inputs = (
        PassageEncoder(fetch(TransformerSettings(name=tiny))),
        (torch.rand(9, 32), torch.tensor([2, 7])),
    )
    expected = encoder(*inputs)
    with torch.device("meta"):
        states = encoder(*inputs)
    torch.testing.assert_close(states, expected)


@pytest.mark.gpu
def test_a_gpu_gives_the_states_of_a_cpu(tiny):
    transformer = fetch(TransformerSettings(name=tiny))
    on_gpu, on_cpu = (reader(transformer, name, quantise=False)(TEXTS).states for name in ("cuda", "cpu"))
    np.testing.assert_allclose(on_gpu, on_cpu, atol=0.01)


def test_passages_cover_a_long_text_and_end_with_sentences(tiny):
    text = " ".join(["The striker scored a goal in the final on Sunday."] * 30)
    transformer = fetch(TransformerSettings(name=tiny))
    passages = Cutter(transformer)(text)
    pieces = [text[passage.spans[1, 0] : passage.spans[-2, 1]] for passage in passages]
    assert " ".join(pieces) == text and len(pieces) > 5
    assert all(piece.endswith(".") for piece in pieces)
    assert max(len(passage.ids) for passage in passages) <= transformer.config["max_position_embeddings"]
    assert len(Cutter(transformer, TransformerSettings(max_passages=2)).document(Document(text))) == 2


def test_a_title_is_also_read_by_itself(tiny):
    transformer, document = fetch(TransformerSettings(name=tiny)), Document("The striker scored.", "A final")

    def read(document, **keys):
        passages = Cutter(transformer, TransformerSettings(**keys)).document(document)
        return [document.full_text[passage.spans[1, 0] : passage.spans.max()] for passage in passages]

    assert read(document) == read(document, max_passages=1) == ["A final", document.full_text]
    assert read(document, title_passage=False) == [document.full_text]
    assert read(Document("", "A final")) == ["A final"]


def test_cached_states_are_not_computed_again(tiny):
    transformer, texts = fetch(TransformerSettings(name=tiny)), [row["text"] for row in sample("en")[:5]]
    second = reader(transformer)
    second._encode = lambda passages: pytest.fail("it ran again")
    with caching_states():
        np.testing.assert_array_equal(reader(transformer)(texts).states, second(texts).states)


def test_a_folder_without_an_encoder_is_named(tmp_path):
    with pytest.raises(MhanError, match=r"model\.transformer\.name: .* cannot be used"):
        fetch(TransformerSettings(name=str(tmp_path)))
