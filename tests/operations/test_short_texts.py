from dataclasses import replace

import numpy as np
import pytest
from helpers import all_scores, quick
from made_up import CLUES, COMMON, SUBJECTS, articles

import mhan
from mhan.data.document import Document
from mhan.scorers.linear.openings import openings


def titled(count, seed, **options):
    filler = " ".join(COMMON)
    return [
        row | {"title": " ".join(row["text"].split()[-5:]), "text": f"{row['text']} {filler}"}
        for row in articles(count, seed, **options)
    ]


def plain(model):
    classifiers = {
        route: replace(classifier, combiner=replace(classifier.combiner, short=None))
        for route, classifier in model._stored.classifiers.items()
    }
    return mhan.Model(replace(model._stored, classifiers=classifiers))


@pytest.fixture(scope="module")
def model():
    return quick(titled(600, 0), label_set="desk")


def snippets(count, seed):
    return [row | {"text": " ".join(row["text"].split()[:5])} for row in articles(count, seed)]


def test_snippets_are_as_sure_as_they_are_right_and_articles_stay_as_they_were(model):
    rows = snippets(500, 1)
    truth = np.array([SUBJECTS.index(row["labels"][0]) for row in rows])
    new, old = (np.array(all_scores(version, rows)) for version in (model, plain(model)))
    assert np.log(new[range(500), truth] + 1e-6).mean() > np.log(old[range(500), truth] + 1e-6).mean()
    assert new.max(axis=1).mean() == pytest.approx((new.argmax(axis=1) == truth).mean(), abs=0.1)
    assert all_scores(model, titled(20, 2)) == all_scores(plain(model), titled(20, 2))


def test_the_scores_depend_on_no_batch_markup_or_saving(model, tmp_path):
    rows = snippets(3, 3)
    expected = np.array(all_scores(model, rows))
    marked = [row | {"text": f'<p class="{"x" * 3000}">{row["text"]}</p>'} for row in rows]
    model.save(tmp_path / "model")
    assert all_scores(model, [*titled(2, 4), *marked])[2:] == pytest.approx(expected, abs=1e-5)
    assert all_scores(mhan.load(tmp_path / "model"), rows) == pytest.approx(expected, abs=1e-5)


def test_a_headline_is_explained_by_the_word_that_decided(model):
    text = f"{COMMON[0]} {CLUES[0, 2, 0]} {COMMON[1]}"
    explanation = model.explain(text, lang="en")
    start, end, _ = explanation.evidence["sport"][0]
    assert (explanation.labels, text[start:end]) == (["sport"], CLUES[0, 2, 0])


def test_corrected_headlines_and_new_labels_are_learnt(model):
    rows = [{"text": f"zebra{number} quartz", "labels": ["money"], "lang": "en"} for number in range(5)]
    corrected = model.extend(rows, update="heads", replay=titled(600, 0))
    assert [prediction.labels for prediction in corrected.predict(rows)] == [["money"]] * 5
    grown = model.extend(titled(100, 5, subjects=range(5)), update="heads")
    assert grown.predict(" ".join(CLUES[0, 4, :4]), lang="en")[0].labels == ["health"]


def test_a_model_of_short_documents_needs_none_of_this():
    assert not any(
        classifier.combiner.short for classifier in quick(snippets(60, 0))._stored.classifiers.values()
    )


def test_openings_are_whole_words_or_a_headline_of_characters():
    pieces = openings(Document("abcdefg " * 40, "Title"), 3)
    assert [piece.text.split() for piece in pieces] == [["Title"], ["abcdefg"] * 8, ["abcdefg"] * 8]
    assert [piece.text for piece in openings(Document("字" * 50), 2)] == ["字" * 20] * 2
