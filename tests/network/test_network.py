"""The network against the papers: their equations in NumPy, and their parameter counts."""

from pkgutil import resolve_name

import entmax
import numpy as np
import pytest
import torch
from fake_cuda import fake_cuda

from mhan.augmented.batch import BatchMaker
from mhan.augmented.network import AugmentedMHAN
from mhan.config.choices import ATTENTIONS
from mhan.config.loading import load_config
from mhan.data.label_set import LabelSet
from mhan.embeddings.embedding import Sourced
from mhan.embeddings.tokenised import Tokenised
from mhan.embeddings.words import WordEmbedding
from mhan.model import Language, ModelSpec, Seen
from mhan.network.han import MHAN, Batch
from mhan.network.recurrent import BiGRUEncoder
from mhan.network.sharing import ALL_LANGUAGES
from mhan.training.data_module import StepBatches
from mhan.training.examples import BatchTargets, LabelledBatch
from mhan.training.module import TrainingModule

WIDTH, SCALE = 7, 4
TABLE = np.random.default_rng(0).standard_normal((30, WIDTH)).astype(np.float32) / 3
DOCUMENTS = [[[1, 2], [3, 4, 5, 2, 2, 9, 11]], [[6]], [[7, 8, 1], [2], [12, 13, 14, 15]]]
NORMALISERS = {name: resolve_name(function) for name, function in ATTENTIONS.items()}


def build(preset="default", labels=None, width=WIDTH, multi_label=False, **model):
    config, labels = load_config({"preset": preset, "model": model}), labels or {"en": 3}
    spec = ModelSpec(
        config,
        [Sourced(WordEmbedding.from_vectors(["word"], np.ones((1, width))), "test.vec", "test")],
        {lang: Language([lang], 0, {lang: Seen(1, True)}, 1) for lang in labels},
        {
            lang: LabelSet(
                list(map(str, range(n))),
                [1] * n,
                multi_label,
                lang,
                loss="sigmoid" if multi_label else "softmax",
            )
            for lang, n in labels.items()
        },
    )
    torch.manual_seed(0)
    return AugmentedMHAN(spec, dict.fromkeys(labels if config.model.residuals else (), np.arange(10))).eval()


def batch(lang="en", documents=DOCUMENTS, residuals=None):
    sentences = [sentence for document in documents for sentence in document]
    lengths = [np.array([len(each) for each in level]) for level in (sentences, documents)]
    return BatchMaker(lang, (lang,), TABLE.__getitem__, residuals)(
        Tokenised(np.concatenate(sentences), *lengths)
    )


def labelled_batch(made):
    targets = torch.eye(3)[: len(made.document_lengths)]
    return LabelledBatch(
        made,
        {
            made.lang: BatchTargets(
                torch.arange(3), targets, targets >= 0, torch.zeros(3), torch.ones(len(targets), 1)
            )
        },
    )


def loss_of(network, *batches, weights=None):
    return TrainingModule(network, load_config({}).training, weights or {"en": 1}, {}).loss(
        StepBatches(batches)
    )


def weights_of(network):
    return {name: value.double().numpy() for name, value in network.state_dict().items()}


def softmax(scores):
    return np.exp(scores) / np.exp(scores).sum()


def gru(inputs, weights, prefix, suffix=""):
    """Yang et al., eqs. 1-4, with torch's second bias."""
    w, u, b, c = (
        np.split(weights[f"{prefix}.gru.{name}_l0{suffix}"], 3)
        for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    )
    state, states = np.zeros(len(b[0])), []
    for x in inputs:
        reset, update = (1 / (1 + np.exp(-(w[i] @ x + b[i] + u[i] @ state + c[i]))) for i in (0, 1))
        state = (1 - update) * np.tanh(w[2] @ x + b[2] + reset * (u[2] @ state + c[2])) + update * state
        states.append(state)
    return np.array(states)


def yang_level(inputs, weights, level):
    prefix = f"encoders.0.{level}"
    states = np.hstack([gru(inputs, weights, prefix), gru(inputs[::-1], weights, prefix, "_reverse")[::-1]])
    layer = f"attention.0.{level}"
    hidden = np.tanh(states @ weights[f"{layer}.projection.weight"].T + weights[f"{layer}.projection.bias"])
    attention = softmax(hidden @ weights[f"{layer}.context.weight"][0])
    return attention @ states, attention


def pappas_level(inputs, weights, level):
    def dense(x, name):
        return np.maximum(x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"], 0)

    states = dense(inputs, f"encoders.0.{level}.linear")
    attention = softmax(
        dense(dense(states, f"attention.0.{level}.projection"), f"attention.0.{level}.context")[:, 0]
    )
    return attention @ states, attention


@pytest.mark.parametrize(("preset", "level"), [("yang2016", yang_level), ("pappas2017", pappas_level)])
def test_both_attention_levels_follow_the_equations(preset, level):
    network = build(preset, hidden_size=5)
    weights = weights_of(network)
    logits, word_weights, sentence_weights = [], [], []
    for document in DOCUMENTS:
        sentences, attention = zip(*(level(TABLE[ids], weights, "word") for ids in document), strict=True)
        vector, over_sentences = level(np.array(sentences), weights, "sentence")
        logits.append(weights["heads.0.weight"] @ vector + weights["heads.0.bias"])
        word_weights += attention
        sentence_weights.append(over_sentences)
    expected = np.array(logits), np.concatenate(word_weights), np.concatenate(sentence_weights)
    # The plain network takes a vector for every word, and must agree with the one that training runs.
    plain, made = MHAN(network.settings, {"en": WIDTH}, {"en": 3}), batch()
    plain.load_state_dict(network.state_dict())
    words = Batch("en", ("en",), made.vectors[made.tokens], made.sentence_lengths, made.document_lengths)
    for output in (plain(words), network(made)):
        ours = output.logits["en"], output.word_weights, output.sentence_weights
        for mine, theirs in zip(ours, expected, strict=True):
            np.testing.assert_allclose(mine.detach(), theirs, atol=1e-5)


@pytest.mark.parametrize("attention", NORMALISERS)
@pytest.mark.parametrize("preset", ["default", "yang2016", "pappas2017"])
def test_a_zero_context_vector_is_mean_pooling(preset, attention):
    attending, averaging = (
        build(preset, attention=attention, attention_prior=False),
        build(preset, pooling="mean"),
    )
    averaging.load_state_dict(attending.state_dict(), strict=False)
    assert not torch.allclose(attending(batch()).word_weights, averaging(batch()).word_weights, atol=1e-5)
    for level in attending.attention[ALL_LANGUAGES].children():
        torch.nn.init.zeros_(level.context.weight)
    torch.testing.assert_close(tuple(attending(batch())), tuple(averaging(batch())))


@pytest.mark.parametrize(
    ("encoder", "share", "labels", "count"),
    [
        ("dense", "attention", {"en": 327, "ar": 91}, 91_020),
        ("gru", "attention", {"en": 327, "ar": 91}, 269_020),
        ("bigru", "attention", {"en": 327, "ar": 91}, 697_620),
        ("dense", "attention", {"en": 327, "de": 367}, 118_896),
        ("dense", "encoders", {"en": 327, "es": 159}, 104_090),
        ("dense", "both", {"en": 327, "ru": 102}, 77_931),
        ("dense", "none", {"en": 327, "ar": 91}, 2 * (14_200 + 20_402) + 101 * 418),
    ],
)
def test_sizes_are_those_of_the_released_models(encoder, share, labels, count):
    network = build("pappas2017", labels, width=40, encoder=encoder, share=share)
    assert sum(parameter.numel() for parameter in network.parameters()) == count


def test_size_of_the_model_of_yang_et_al():
    network = build("yang2016", {"en": 5}, width=200)
    assert sum(parameter.numel() for parameter in network.parameters()) == 141_000 + 101 * 5 + 600


@pytest.mark.parametrize(
    ("share", "shared"),
    [
        ("none", set()),
        ("encoders", {"encoders"}),
        ("attention", {"attention"}),
        ("both", {"encoders", "attention"}),
    ],
)
def test_a_step_in_one_language_moves_only_its_own_and_the_shared_layers(share, shared):
    network = build(labels={"en": 3, "de": 3}, share=share)
    optimizer = torch.optim.SGD(network.parameters(), 0.5)
    before = weights_of(network)
    # An adapter's output and the residuals' rows start at zero, and each holds back a gradient for a step.
    for _ in range(3):
        loss_of(network, labelled_batch(batch("de", residuals=np.arange(10))), weights={"de": 1}).backward()
        optimizer.step()
    moved = {name for name, value in weights_of(network).items() if not np.array_equal(value, before[name])}
    prefixes = [
        f"{part}.{0 if part in shared else 1}." for part in ("encoders", "attention", "residuals", "heads")
    ]
    assert moved == {name for name in before if name.startswith(tuple(prefixes))}


@pytest.mark.parametrize(
    ("name", "expected"),
    [("softmax", [0.0486, 0.3592, 0.5922]), ("entmax", [0, 0.3260, 0.6740]), ("sparsemax", [0, 0.25, 0.75])],
)
def test_normalisers_give_the_published_values_in_each_segment(name, expected):
    weights = NORMALISERS[name](torch.tensor([900, -2, 0, 0.5, -900, -900]), torch.tensor([1, 3, 2]))
    np.testing.assert_allclose(weights, [1, *expected, 0.5, 0.5], atol=1e-4)
    assert (weights[1] == 0) == (name != "softmax")


def test_sparse_gradients_ignore_the_neighbouring_segments():
    scores = torch.tensor([0.3, -2, 0, 0.5], requires_grad=True)
    (NORMALISERS["entmax"](scores, torch.tensor([1, 3])) @ torch.arange(4.0)).backward()
    alone = scores.detach()[1:].requires_grad_()
    (entmax.entmax15(alone) @ torch.arange(1.0, 4)).backward()
    torch.testing.assert_close(scores.grad, torch.cat([torch.zeros(1), alone.grad]))


def test_max_pooling_takes_each_dimensions_maximum():
    network = build(pooling="max", encoder="identity", layer_norm=False)
    documents = np.array([TABLE[np.concatenate(document)].max(axis=0) for document in DOCUMENTS]) * SCALE
    torch.testing.assert_close(network(batch()).documents, torch.tensor(documents))


def test_the_backward_gru_starts_at_the_last_real_token():
    encoder, states = BiGRUEncoder(3, 4), torch.randn(42, 3)
    torch.testing.assert_close(encoder(states, torch.tensor([2, 40]))[:2], encoder.gru(states[:2])[0])


def test_the_gru_of_a_cpu_and_that_of_a_gpu_agree():
    encoder, states = BiGRUEncoder(3, 4), torch.randn(8, 3)

    def run(forward):
        outputs = forward(states, torch.tensor([2, 1, 5]))
        return outputs, torch.autograd.grad(outputs.square().sum(), list(encoder.parameters()))

    torch.testing.assert_close(run(encoder), run(encoder._by_library))


def test_the_loss_weighs_each_language():
    network, batches = (
        build(labels={"en": 3, "de": 3}),
        [labelled_batch(batch("en")), labelled_batch(batch("de", DOCUMENTS[:1]))],
    )
    sums = [
        torch.nn.functional.cross_entropy(
            network(made).logits[made.lang], targets[made.lang].values, reduction="sum"
        )
        for made, targets in batches
    ]
    torch.testing.assert_close(
        loss_of(network, *batches, weights={"en": 1, "de": 3}), (sums[0] + 3 * sums[1]) / 4
    )


def test_a_soft_target_is_learnt_as_it_is_and_a_masked_one_not_at_all():
    network, made = build(multi_label=True), batch(documents=DOCUMENTS[:1])
    wanted = BatchTargets(
        torch.arange(3),
        torch.tensor([[0.3, 0, 0]]),
        torch.tensor([[True, True, False]]),
        torch.zeros(3),
        torch.ones(1, 1),
    )
    loss_of(network, LabelledBatch(made, {"en": wanted})).backward()
    errors = (network(made).logits["en"].sigmoid() - wanted.values) * wanted.known
    torch.testing.assert_close(network.heads["en"].bias.grad, errors[0])


@pytest.mark.parametrize("pooling", ["attention", "mean", "max"])
@pytest.mark.parametrize("multi_label", [False, True])
def test_the_loss_runs_under_cudas_autocast_and_no_tensor_stays_on_the_cpu(pooling, multi_label):
    network, made = (
        build(pooling=pooling, multi_label=multi_label),
        labelled_batch(batch(residuals=np.arange(10))),
    )
    with fake_cuda(network) as to_cuda:
        loss = loss_of(network, made.map(to_cuda))
        # These two show that the check can fail.
        assert network.heads["en"](to_cuda(torch.ones(1, network.output_size))).dtype == torch.bfloat16
        with pytest.raises(RuntimeError, match="same device"):
            loss.expand(2) + torch.ones(2)
    assert (loss.device.type, loss.dtype) == ("cuda", torch.float32)


@pytest.mark.parametrize("settings", [{"encoder": "bigru"}, {"attention": "entmax"}])
def test_layers_whose_shapes_depend_on_the_data_create_no_tensor_on_the_default_device(settings):
    network, made = build(**settings), batch(residuals=np.arange(10))
    expected = network(made).logits["en"]
    with torch.device("meta"):
        logits = network(made).logits["en"]
    torch.testing.assert_close(logits, expected)


@pytest.mark.parametrize("settings", [{}, {"encoder": "bigru"}, {"attention": "entmax"}, {"pooling": "max"}])
def test_bfloat16_agrees_with_float32(settings):
    network, made = build(**settings), batch(residuals=np.arange(10))
    with torch.autocast("cpu", torch.bfloat16):
        mixed = network(made).logits["en"]
    mixed.sum().backward()
    torch.testing.assert_close(mixed, network(made).logits["en"], atol=0.1, rtol=0)


def test_an_untrained_network_gives_the_mean_of_its_tokens_by_their_priors():
    network, documents = build(layer_norm=False), [[[1, 20], [3, 4, 29]]]
    for level in network.attention[ALL_LANGUAGES].children():
        torch.nn.init.zeros_(level.context.weight)
    sentences = [
        np.average(TABLE[ids], axis=0, weights=[(n + 1) / (n + 2500) for n in ids]) for ids in documents[0]
    ]
    expected = SCALE * np.average(sentences, axis=0, weights=[3 * 2**0.5, (3 / 1.25) ** 0.5])
    np.testing.assert_allclose(network(batch(documents=documents)).documents.detach()[0], expected, atol=1e-5)
