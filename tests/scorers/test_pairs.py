"""Reviews for and against that have the same words, and differ only in their order."""

import random
from dataclasses import replace

import numpy as np
import pytest
from helpers import all_scores, linear_alone, quick, scorer_of, write_jsonl

import mhan
from mhan.data.document import Document
from mhan.data.label_set import LabelSet
from mhan.data.targets import Targets
from mhan.scorers.base import Labelled
from mhan.scorers.linear.design import count
from mhan.scorers.linear.features import FeatureSpec, hash_words
from mhan.scorers.linear.fitting import CorrectionStep, Recipe, fit_linear
from mhan.scorers.linear.pairs import NO_PAIR, pair_buckets
from mhan.text.word_cache import WordCache
from mhan.text.word_list import Words

ORDER = {"for": "not bad but good", "against": "not good but bad"}
FILLERS = [f"{start}{end}" for start in ("tab", "sou", "wai", "din", "men") for end in "abcdefghijklmnop"]
WITH_PAIRS = Recipe(spec=FeatureSpec(pairs=True))


def reviews(number, seed, phrases=ORDER):
    draw, rows = random.Random(seed), []
    for _ in range(number // len(phrases)):
        for label, phrase in phrases.items():
            words = [*draw.sample(FILLERS, 4), phrase, *draw.sample(FILLERS, 4)]
            rows.append({"text": " ".join(words), "lang": "en", "labels": [label]})
    return rows


TRAIN, DEV, TEST = reviews(100, 0), reviews(250, 1), reviews(20, 2)


def fitted(rows, recipe=WITH_PAIRS, dev=None, prior=None, labels=tuple(ORDER)):
    label_set = LabelSet(list(labels), [], False, "en")

    def labelled(rows):
        targets = Targets.of([row["labels"] for row in rows], label_set.columns)
        return Labelled([Document(row["text"]) for row in rows], targets)

    return fit_linear(labelled(rows), label_set.named_documents(), recipe, dev and labelled(dev), prior)


def buckets_of(text):
    (hashes,) = hash_words(Words.of(text.split()))
    return pair_buckets(hashes, np.array([len(hashes)]))[1:]


def pair_weights(linear, text):
    """The weights (pairs, labels) of the text's pairs that the model has."""
    return linear.matrix.floats[linear.space.find(buckets_of(text))[1]]


def margins(linear, texts):
    return linear.margins(WordCache("en").segment([Document(text) for text in texts]))


def accuracy(model):
    return model.evaluate(TEST)["results"][0]["accuracy"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reviews")
    files = {
        split: write_jsonl(folder / f"{split}.jsonl", rows)
        for split, rows in (("train", TRAIN), ("dev", DEV))
    }
    return quick({"languages": {"en": files}})


def test_the_default_model_reads_word_order_also_once_saved(model, tmp_path):
    model.save(tmp_path / "model")
    assert accuracy(model) == 1
    assert all_scores(mhan.load(tmp_path / "model"), TEST) == all_scores(model, TEST)


def test_pairs_stay_out_where_dev_gains_nothing_or_is_too_small_to_tell():
    recipe, words = Recipe(try_pairs=True), {"for": "good", "against": "bad"}
    assert not fitted(reviews(100, 0, words), recipe, reviews(250, 1, words)).space.spec.pairs
    assert not fitted(TRAIN, recipe, DEV[:100]).space.spec.pairs


def test_the_hashes_are_those_of_stored_models():
    assert buckets_of("not good not").tolist() == [19930436, 19452040]


def test_a_pair_ignores_case_and_punctuation_and_needs_two_spaced_words():
    assert buckets_of("“Not GOOD,”") == buckets_of("not good") != buckets_of("good not")
    assert buckets_of("not 好 good").tolist() == [NO_PAIR, NO_PAIR]


def test_a_margin_depends_on_no_other_document():
    linear, texts = fitted(TRAIN), ["", "it is not", "good", "", "but bad", "你好", "not", ""]
    alone = [margins(linear, [text])[0] for text in texts]
    np.testing.assert_allclose(margins(linear, texts), alone, atol=1e-6)


def test_prediction_sees_the_pairs_that_training_did():
    linear, texts = fitted(TRAIN), [row["text"] for row in TEST]
    terms, features = count(linear.space.spec, map(Document, texts)).design(linear.space)
    weights = linear.matrix.floats / linear.space.scales[:, None]
    np.testing.assert_allclose(terms @ (features @ weights) + linear.bias, margins(linear, texts), atol=1e-4)


def test_evidence_gives_half_of_a_pairs_share_to_each_word(model):
    explanation = linear_alone(model, "en").explain(TEST[0])
    log_odds = np.log(explanation.scores["for"] / explanation.scores["against"])
    assert sum(word.score for word in explanation.evidence["for"]) == pytest.approx(log_odds, abs=1e-3)

    linear, direction = scorer_of(model, "linear").model, np.array([[1], [-1]], np.float32)

    def shares(text):
        places, found = linear.evidence(WordCache("en").segment([Document(text)]), np.arange(2), direction)
        return np.bincount(places, found[:, 0])

    # The model has never seen "good not", so the difference is what "not good" adds.
    first, second = shares("not good") - shares("good not")[::-1]
    assert first == pytest.approx(second) and abs(first) > 0.05


def test_an_extension_keeps_the_pairs(model):
    corrected = model.extend([{"text": "never again", "lang": "en", "labels": ["against"]}], update="heads")
    assert accuracy(corrected) == 1


def test_many_corrections_teach_a_pair_and_leave_the_average_document_alone():
    prior, phrases = fitted(TRAIN), {"for": "cold beer warm soup", "against": "warm beer cold soup"}
    recipe = Recipe(correction=CorrectionStep(moves_bias=False))
    linear = fitted(reviews(24, 3, phrases), recipe, prior=prior)
    assert margins(linear, phrases.values()).argmax(axis=1).tolist() == [0, 1]
    averages = [
        each.mean @ (each.matrix.floats / each.space.scales[:, None]) + each.bias for each in (prior, linear)
    ]
    np.testing.assert_allclose(*averages, atol=0.01)


def test_only_pairs_of_three_different_documents_are_kept():
    secret, common = "meet me behind old mill", "see you soon"
    texts = [f"{secret} " * 5] * 4 + [
        f"{secret} today",
        *(f"{name} {common}" for name in ("ann", "bo", "cy")),
    ]
    linear = fitted(TRAIN + [{"text": text, "labels": ["for"]} for text in texts])
    assert (len(pair_weights(linear, secret)), len(pair_weights(linear, common))) == (0, 2)


def test_a_label_of_few_documents_does_not_show_their_wording():
    rare = {"text": "but good not bad", "labels": ["rare"]}
    weights = pair_weights(fitted([*TRAIN, rare], labels=(*ORDER, "rare")), rare["text"])
    assert weights[:, :2].all() and not weights[:, 2].any()


@pytest.mark.parametrize("correction", [None, CorrectionStep(moves_bias=False)])
def test_an_update_does_not_show_one_documents_wording(correction):
    prior, wrong = fitted(TRAIN), {"text": ORDER["for"], "labels": ["against"]}
    rows = [*reviews(24, 3, {"for": "very nice", "against": "too slow"}), wrong]
    linear = fitted(rows, replace(WITH_PAIRS, correction=correction), prior=prior)
    np.testing.assert_array_equal(pair_weights(linear, wrong["text"]), pair_weights(prior, wrong["text"]))
    assert margins(linear, [wrong["text"]])[0, 1] > margins(prior, [wrong["text"]])[0, 1]


@pytest.mark.parametrize("style", [False, True])
def test_an_update_with_more_documents_than_a_trial_takes_gains_pairs(monkeypatch, style):
    monkeypatch.setattr("mhan.scorers.linear.fitting._TRIAL_DOCUMENTS", 60)
    prior = fitted(TRAIN[:20], Recipe(spec=FeatureSpec(style=style)))
    updated = fitted(TRAIN, Recipe(try_pairs=True, replayed=np.arange(len(TRAIN)) < 20), DEV, prior)
    assert margins(updated, [row["text"] for row in TEST]).argmax(axis=1).tolist() == [0, 1] * 10
