"""Each source of embeddings, through training and zero-shot prediction."""

import numpy as np
import pytest
from helpers import quick, sample, write_jsonl

import mhan
from mhan import MhanError
from mhan.embeddings.embedding import unit_rows
from mhan.embeddings.vector_files import write_vectors
from mhan.embeddings.words import WordEmbedding

TOPICS = ["money", "sport", "vote"]
WORDS = [f"{topic}{letter}" for topic in [*TOPICS, "filler"] for letter in "abcdefghijklmno"]


def documents(lang, count, seed):
    """Language xx writes each English word backwards."""
    generator = np.random.default_rng(seed)
    rows = []
    for topic in generator.integers(0, 3, count):
        words = generator.choice(WORDS[15 * topic : 15 * topic + 15] + WORDS[45:], 12)
        text = " ".join(word if lang == "en" else word[::-1] for word in words)
        rows.append({"text": text, "lang": lang, "labels": [TOPICS[topic]]})
    return rows


@pytest.fixture
def files(tmp_path):
    generator = np.random.default_rng(0)
    vectors = unit_rows(
        np.repeat(generator.normal(size=(4, 16)), 15, axis=0) + generator.normal(size=(60, 16)) / 2
    )
    rotation, foreign = np.linalg.qr(generator.normal(size=(16, 16)))[0], [word[::-1] for word in WORDS]
    # Both languages have these, which show whether two files are aligned.
    numbers, shared = [str(number) for number in range(30)], generator.normal(size=(30, 16))
    whole = np.vstack([vectors, shared])
    for name, words, table in [
        ("en", WORDS, whole),
        ("xx", foreign, whole @ rotation),
        ("xx-aligned", foreign, whole),
        ("narrow", foreign, whole[:, :9]),
    ]:
        write_vectors(
            WordEmbedding.from_vectors(words + numbers, table.astype(np.float32)), tmp_path / f"{name}.vec"
        )
    (tmp_path / "en-xx.tsv").write_text("".join(f"{word}\t{word[::-1]}\n" for word in WORDS))
    for lang in ("en", "xx"):
        write_jsonl(tmp_path / f"{lang}.jsonl", documents(lang, 90, len(lang) + ord(lang[0])))
    return tmp_path


def train(files, source, split="test", align=None, **overrides):
    english = {"train": files / "en.jsonl", "embeddings": str(files / "en.vec")}
    embeddings = {"source": source if source == "fasttext" else str(files / source), "align": align}
    return quick(
        {"languages": {"en": english, "xx": {split: files / "xx.jsonl", "embeddings": embeddings}}},
        **overrides,
    )


@pytest.mark.parametrize("share", ["none", "encoders", "attention", "both"])
def test_alignment_in_the_config_gives_zero_shot_transfer(files, share, caplog):
    train(
        files, "xx.vec", align={"to": "en", "dictionary": str(files / "en-xx.tsv")}, model__share=share
    ).save(files / "model")
    for path in files.glob("*.vec"):
        path.unlink()
    model = mhan.load(files / "model")
    (result,) = model.evaluate(documents("xx", 50, 1))["results"]
    assert (result["setting"], model.info()["languages"]["xx"]["coverage"]) == ("zero_shot", 1)
    assert result["accuracy"] > 0.9
    assert "not aligned" not in caplog.text


@pytest.mark.parametrize(
    ("split", "warning"), [("test", "poor zero-shot results"), ("train", "feed shared layers")]
)
def test_unaligned_files_are_noticed_and_aligned_ones_are_not(files, split, warning, caplog):
    train(files, "xx-aligned.vec", split)
    assert "not aligned" not in caplog.text
    train(files, "xx.vec", split)
    assert warning in caplog.text


def test_different_widths_need_encoders_of_their_own(files):
    with pytest.raises(MhanError, match=r"narrow.vec\) are 9 wide and those of .en. 16"):
        train(files, "narrow.vec", "train")
    model = train(files, "narrow.vec", "train", model__share="attention")
    assert model.evaluate(documents("xx", 50, 1))["results"][0]["accuracy"] > 0.9
    assert "are 9 wide" in model.predict(documents("xx", 1, 1), label_set="en")[0].error


def test_vectors_of_another_language_are_refused(files):
    with pytest.raises(MhanError, match="know no word of its documents"):
        train(files, "en.vec", "train")


def test_fasttext_vectors_cover_words_that_training_never_saw():
    model = quick(sample("en"), embeddings="fasttext", model__lexical=False)
    explanation = model.explain("Strikerish goalscoring", lang="en")
    assert min(word.weight for word in explanation.sentences[0].words) > 0
    assert model.predict("Strikerish goalscoring", lang="en")[0].scores == explanation.scores


def test_alignment_without_a_dictionary_uses_identical_strings(files):
    assert train(files, "xx.vec", align={"to": "EN"}).metrics["results"][-1]["accuracy"] > 0.9


def test_the_target_of_an_alignment_must_be_in_the_model(files):
    with pytest.raises(MhanError, match='"fr" is not in the model'):
        train(files, "xx.vec", align={"to": "fr"})
