import numpy as np
import pytest

from mhan.embeddings.fasttext_training import train_vectors
from mhan.embeddings.words import WordEmbedding
from mhan.errors import MhanError

SPORT = ["goal", "keeper", "match", "striker", "league", "referee"]
MONEY = ["bank", "shares", "profit", "market", "inflation", "dividend"]
TEXTS = [" ".join(np.random.default_rng(n).choice([SPORT, MONEY][n % 2], 12)) + "." for n in range(200)]


@pytest.fixture(scope="module")
def embedding():
    return train_vectors(iter(TEXTS), width=12)


def test_words_of_one_topic_lie_together(embedding):
    sport, money = embedding.word_vectors(SPORT), embedding.word_vectors(MONEY)
    assert embedding.table.width == 12
    assert (sport @ sport.T).min() > 0.5 > (sport @ money.T).max()


def test_an_unseen_form_lies_near_its_stem_in_any_case(embedding):
    loaded = WordEmbedding.from_arrays(embedding.arrays())
    stem, lower, upper = loaded.word_vectors(["striker", "strikers", "STRIKERS"])
    assert stem @ lower > 0.8
    assert np.array_equal(lower, upper)


def test_the_seed_decides_the_vectors(embedding):
    assert np.array_equal(train_vectors(TEXTS, width=12).table.codes, embedding.table.codes)
    assert not np.array_equal(train_vectors(TEXTS, width=12, seed=1).table.codes, embedding.table.codes)


def test_two_lines_are_enough_and_are_split_as_encode_splits_them(capfd):
    texts = ["The «Cafe\u0301»,\n__label__x </s> 我们喜欢足球。", "足球，我们喜欢。 s __label__x café the"]
    embedding = train_vectors(texts, width=5)
    assert set(embedding.vocabulary()) == {"the", "café", "__label__x", "s", "我们", "喜欢", "足球"}
    assert embedding.known(embedding.encode(" ".join(texts).split())) == 1
    assert np.linalg.norm(embedding.table[:], axis=1) == pytest.approx(1, abs=0.01)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("texts", [[], ["", "…!"], ["word Word word"], ["one document alone"]])
def test_too_little_text_is_a_clear_error(texts):
    with pytest.raises(MhanError, match="too few to train"):
        train_vectors(texts)
