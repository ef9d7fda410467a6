"""Two desks that write the same stories, and differ only in capitals and punctuation."""

import numpy as np
import pytest
from helpers import all_scores, linear_alone, quick, sample, scorer_of, write_jsonl
from sklearn.feature_extraction.text import TfidfTransformer

import mhan
from mhan.data.document import Document
from mhan.scorers.linear.design import count
from mhan.scorers.linear.features import FeatureSpec, count_terms, weigh
from mhan.scorers.linear.hashing import SHAPE_BUCKETS
from mhan.scorers.linear.style import shape_buckets, shapes_of, short_buckets
from mhan.text.word_cache import WordCache


def desks(rows):
    texts = [row["text"] for row in rows]
    return [{"text": text, "lang": "en", "labels": ["features"]} for text in texts] + [
        {"text": text.title().replace(". ", "! "), "lang": "en", "labels": ["alerts"]} for text in texts
    ]


TRAIN, DEV, TEST = desks(sample("en")[:30]), desks(sample("en")[30:]), desks(sample("en", "test"))


def trained(folder, train=TRAIN, dev=DEV, **overrides):
    files = {
        "train": write_jsonl(folder / "train.jsonl", train),
        "dev": write_jsonl(folder / "dev.jsonl", dev),
    }
    return quick({"languages": {"en": files}}, **overrides)


def linear_model(model, lang="en"):
    return scorer_of(model, "linear", lang).model


def accuracy(model):
    return model.evaluate(TEST)["results"][0]["accuracy"]


@pytest.fixture(scope="module")
def styled(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("desks"))


def test_style_tells_the_desks_apart_and_can_be_turned_off(styled, tmp_path):
    plain = trained(tmp_path, model__style=False)
    assert accuracy(styled) == 1 > accuracy(plain)
    assert not linear_model(plain).space.spec.style


def test_style_stays_out_where_dev_speaks_against_it(tmp_path):
    def by_topic(rows, shouted):
        return [{**row, "text": row["text"].upper()} if row["labels"] == [shouted] else row for row in rows]

    rows = sample("en") + sample("en", "test")
    assert not linear_model(
        trained(tmp_path, by_topic(rows[:24], "sport"), by_topic(rows[24:], "business"))
    ).space.spec.style


def test_style_stays_out_where_dev_is_too_small_to_tell(tmp_path):
    assert not linear_model(trained(tmp_path, dev=DEV[::4])).space.spec.style


def test_an_update_without_dev_keeps_the_style(styled):
    updated = styled.extend(DEV[::3], update="heads")
    assert (linear_model(updated).space.spec.style, accuracy(updated)) == (True, 1)


@pytest.mark.parametrize("style", [False, True])
def test_an_extension_may_choose_for_its_new_language(styled, tmp_path, style):
    files = {
        split: write_jsonl(tmp_path / f"{split}.jsonl", [{**row, "lang": "pcm"} for row in rows])
        for split, rows in (("train", TRAIN), ("dev", DEV))
    }
    extended = styled.extend({"languages": {"pcm": files}, "model": {"style": style}})
    assert linear_model(extended, "pcm").space.spec.style == style
    assert all_scores(extended, TEST) == all_scores(styled, TEST)


def test_style_frequencies_are_scikit_learns():
    texts = ["A B, c d d d 12.5% (NATO)", "…", "longer"]
    spec, segmented = FeatureSpec(style=True), WordCache("en").segment([Document(text) for text in texts])
    ones = np.ones(len(segmented.cache.words))
    counts = count_terms(spec, segmented, ones, lambda buckets: (buckets >= 0, buckets))
    bags = weigh(spec, counts, ones, np.broadcast_to(1.0, 2**26))
    for bag, length, buckets_of in (
        (bags.shapes, spec.shape_length, lambda words: shape_buckets(shapes_of(words), (1, 2, 3))[0]),
        (bags.short, spec.short_length, lambda words: short_buckets(words, 4)),
    ):
        rows = [[bucket for bucket in buckets_of(text.split()).tolist() if bucket] for text in texts]
        columns = sorted(set().union(*rows))
        counts = np.array([[row.count(bucket) for bucket in columns] for row in rows])
        expected = TfidfTransformer(use_idf=False, sublinear_tf=True).fit_transform(counts)
        order = np.lexsort((bag.terms, np.repeat(np.arange(len(texts)), bag.lengths)))
        assert bag.terms[order].tolist() == [columns[column] for column in expected.indices]
        assert bag.lengths.tolist() == np.diff(expected.indptr).tolist()
        np.testing.assert_allclose(bag.weights[order], length * expected.data, rtol=1e-6)


def test_prediction_sees_the_style_that_training_did(styled):
    term, documents = linear_model(styled), [Document(row["text"]) for row in TEST]
    space, spec = term.space, term.space.spec
    terms, features = count(spec, documents).design(space)
    design, margins = (terms @ features).toarray(), term.margins(WordCache("en").segment(documents))
    np.testing.assert_allclose(
        design @ (term.matrix.floats / space.scales[:, None]) + term.bias, margins, atol=1e-4
    )
    lengths = np.linalg.norm(design[:, space.buckets >= SHAPE_BUCKETS], axis=1)
    np.testing.assert_allclose(lengths, np.hypot(spec.shape_length, spec.short_length), rtol=1e-4)


def test_a_score_depends_on_no_other_document(styled):
    documents = [*TEST[:3], *({"text": text, "lang": "en"} for text in ("longer", "€", "你好"))]
    alone = [all_scores(mhan.Model(styled._stored), [document])[0] for document in documents]
    np.testing.assert_allclose(all_scores(styled, documents), alone, atol=1e-5)


def test_evidence_includes_the_style(styled):
    explanation = linear_alone(styled, "en").explain(TEST[-1])
    log_odds = np.log(explanation.scores["alerts"] / explanation.scores["features"])
    assert sum(word.score for word in explanation.evidence["alerts"]) == pytest.approx(log_odds, abs=1e-3)
