"""The pretrained table, with a small stand-in for the download."""

import hashlib

import numpy as np
import pytest
from helpers import languages, quick, sample
from safetensors.numpy import save_file

from mhan import MhanError
from mhan.embeddings import multilingual
from mhan.embeddings.embedding import Table, unit_rows
from mhan.embeddings.neutralising import neutral_table
from mhan.embeddings.subwords import learn_subwords

TEXTS = [row["text"] for lang in ("en", "de", "ar", "fr", "zh") for row in sample(lang, "test")]


@pytest.fixture(scope="module")
def pieces():
    return learn_subwords(TEXTS, size=2000, width=1, seed=0).pieces


@pytest.fixture
def hub(pieces, tmp_path, monkeypatch):
    vectors = np.random.default_rng(0).normal(1, size=(len(pieces) + 9, 12)).astype(np.float32)
    save_file({"embeddings.word_embeddings.weight": vectors}, tmp_path / "model.safetensors")
    (tmp_path / "sentencepiece.bpe.model").write_bytes(pieces.arrays["model"].tobytes())
    whole = {
        name: (tmp_path / name).read_bytes() for name in ("model.safetensors", "sentencepiece.bpe.model")
    }

    def download(repository, name, revision, force_download):
        download.calls += 1
        if force_download:
            (tmp_path / name).write_bytes(whole[name])
        return tmp_path / name

    download.calls, download.vectors = 0, vectors
    monkeypatch.setenv("MHAN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    for name in ("MINILM", "GRANITE", "TOKENIZER"):
        file = getattr(multilingual, name)
        monkeypatch.setattr(
            multilingual, name, file._replace(sha256=hashlib.sha256(whole[file.name]).hexdigest())
        )
    return download


def test_rows_follow_sentencepieces_ids_and_are_downloaded_once(hub, pieces):
    rows = hub.vectors[[3, *range(2, len(pieces) + 1)]]
    for _ in range(2):
        np.testing.assert_allclose(
            multilingual.load_minilm().table[:], unit_rows(rows - rows.mean(axis=0)), atol=0.005
        )
    assert hub.calls == 2


def test_the_default_table_keeps_what_tokens_mean_and_loses_their_script(pieces):
    generator, count = np.random.default_rng(0), len(pieces)
    texts = pieces.processor.id_to_piece(list(range(count)))
    is_arabic = np.array([any("ء" <= letter <= "ي" for letter in text) for text in texts])
    meanings = generator.integers(0, 50, count)
    vectors = generator.normal(size=(50, 100))[meanings] + 2 * np.outer(is_arabic, generator.normal(size=100))

    def cosine_across_scripts(rows):
        same = meanings[is_arabic, None] == meanings[~is_arabic]
        return (rows[is_arabic] @ rows[~is_arabic].T)[same].mean()

    table = Table.quantise(unit_rows(vectors).astype(np.float32))
    assert (
        cosine_across_scripts(table[:]) < 0.5
        and cosine_across_scripts(neutral_table(pieces, [(np.ones(count), table)])[:]) > 0.8
    )


def test_a_broken_cache_and_a_broken_download_heal(hub, tmp_path):
    expected = multilingual.load_multilingual().table[:]
    for path in (next(tmp_path.glob("cache/multilingual/*")), tmp_path / "model.safetensors"):
        path.write_bytes(path.read_bytes()[:-50])
    assert np.array_equal(multilingual.load_multilingual().table[:], expected)
    assert multilingual.cached_multilingual() is not None


def test_without_a_network_the_message_names_learned(hub, monkeypatch):
    def offline(*args, **options):
        raise ConnectionError("no route")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(MhanError, match=r"no route.*embeddings: learned"):
        multilingual.load_multilingual()


def test_any_language_is_classified_zero_shot_and_extending_needs_no_download(hub, tmp_path, monkeypatch):
    model = quick(languages("en"), embeddings="multilingual")
    (prediction,) = model.predict(sample("fr", "test")[0]["text"])
    assert (prediction.lang, prediction.label_set, prediction.setting) == ("fr", "en", "zero_shot")
    monkeypatch.setenv("MHAN_CACHE", str(tmp_path / "empty"))
    extended = model.extend(sample("de"))
    assert hub.calls == 3
    assert extended.predict(sample("fr", "test")[0]["text"])[0].scores == prediction.scores
