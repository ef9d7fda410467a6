import io
import logging
import os
import sys
from typing import NamedTuple

import pytest

# The tensors here are tiny, and tests start processes of their own.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from helpers import SAMPLE, quick, sample

import mhan
from mhan.cli.main import main
from mhan.config.schema import TransformerSettings
from mhan.scorers.transformer.fetching import fetch


class Run(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MHAN_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory, own_cache):
    folder = tmp_path_factory.mktemp("trained") / "model"
    quick(SAMPLE / "config.yaml", training__max_epochs=4).save(folder)
    return folder


@pytest.fixture(scope="session")
def model(model_folder):
    return mhan.load(model_folder)


@pytest.fixture(scope="session")
def downloaded(own_cache):
    """Fetches a transformer, or skips the test where the Hub cannot be reached."""

    def transformer(**keys):
        try:
            return fetch(TransformerSettings(**keys))
        except mhan.MhanError as error:
            if "connect" not in str(error).lower():
                raise
            pytest.skip("the transformer cannot be downloaded")

    return transformer


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The folder of a BERT with random weights, which knows the sample's words."""
    import torch
    from tokenizers import Tokenizer, models, pre_tokenizers, processors, trainers
    from transformers import BertConfig, BertModel, PreTrainedTokenizerFast

    folder, special = tmp_path_factory.mktemp("tiny"), ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
    tokenizer = Tokenizer(models.WordLevel(unk_token="[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    texts = [row["text"] for path in sorted(SAMPLE.glob("*.train.jsonl")) for row in sample(path.name[:2])]
    tokenizer.train_from_iterator(
        texts, trainers.WordLevelTrainer(special_tokens=special, show_progress=False)
    )
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    PreTrainedTokenizerFast(tokenizer_object=tokenizer, unk_token="[UNK]").save_pretrained(folder)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        config = BertConfig(vocab_size=tokenizer.get_vocab_size(), max_position_embeddings=42, **sizes)
        BertModel(config).save_pretrained(folder)
    return str(folder)


@pytest.fixture
def run_cli(capsys, monkeypatch):
    def run(*args, stdin=""):
        data = stdin if isinstance(stdin, bytes) else stdin.encode()
        monkeypatch.setattr(
            sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(data)), encoding="utf-8")
        )
        capsys.readouterr()
        try:
            code = main([str(arg) for arg in args])
        except SystemExit as stop:
            code = stop.code
        return Run(code, *capsys.readouterr())

    return run


@pytest.fixture(autouse=True)
def plain_logging():
    """Undo what any earlier command has set up, so that no test depends on the order."""
    logging.getLogger("mhan").handlers.clear()
    logging.getLogger("mhan").setLevel(logging.NOTSET)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no CUDA device")
