"""Labels and documents share one space, so a label needs few documents, and no document in a language."""

import numpy as np
import pytest
from helpers import all_scores, quick, scorer_of
from made_up import CLUES, COMMON, SUBJECTS, articles, shared_table

import mhan
from mhan.embeddings import sources

ONE_STEP = {"training__max_epochs": 1, "training__min_epoch_steps": 1, "training__learning_rate": 1e-9}


@pytest.fixture(autouse=True)
def one_table(monkeypatch):
    monkeypatch.setattr(sources, "load_multilingual", shared_table)


def network_only(rows, **settings):
    return quick(rows, embeddings="multilingual", model__lexical=False, label_set="desk", **settings)


@pytest.mark.parametrize("solver", ["flat", "tree"])
def test_the_network_knows_its_labels_from_their_documents_before_it_has_learnt_anything(solver):
    def coded(rows):
        return [row | {"labels": [str(SUBJECTS.index(row["labels"][0]))]} for row in rows]

    def accuracy(**settings):
        model = network_only(coded(articles(100, 0)), model__solver=solver, **ONE_STEP, **settings)
        return model.evaluate(coded(articles(200, 1, "de")))["results"][0]["accuracy"]

    assert accuracy() > 0.7 > 0.5 > accuracy(model__label_vectors=False)


def test_a_label_is_found_by_its_name_where_its_one_document_says_nothing():
    name = " ".join(CLUES[0, 4, :3])
    model = network_only([*articles(100, 0), {"text": " ".join(COMMON[:9]), "labels": [name], "lang": "en"}])
    assert model.predict(" ".join(CLUES[0, 4, 3:12]), lang="de")[0].labels == [name]


def test_a_label_that_is_added_without_training_gets_the_vector_of_its_examples():
    base = quick(articles(100, 0), embeddings="multilingual")
    model = base.extend(articles(10, 1, subjects=[4]), update="heads")
    old, new = (scorer_of(version, "network").heads["network"].weight for version in (base, model))
    assert np.array_equal(new[:4], old)
    assert (new @ model.embed(" ".join(CLUES[0, 4]), lang="en")[0]).argmax() == 4


@pytest.mark.parametrize("from_dev", [False, True])
def test_such_a_label_takes_few_documents_of_the_others_in_any_language(from_dev, tmp_path):
    old, examples = articles(195, 0), articles(5, 1, subjects=[4])
    if from_dev:
        rows = [row | {"date": f"{1800 + number}-01-01"} for number, row in enumerate(old + examples)]
        model = quick(rows, embeddings="multilingual", split__by="date")
    else:
        quick(old, embeddings="multilingual").save(tmp_path / "model")
        model = mhan.load(tmp_path / "model").extend(examples, update="heads")

    def share(*arguments):
        return np.mean([each.labels == ["health"] for each in model.predict(articles(100, 2, *arguments))])

    assert share("en") < 0.1 and share("de") < 0.1 and share("de", [4]) > 0.6


def test_an_untrained_language_gets_about_as_many_tags_as_editors_give(tmp_path):
    rows = [
        row | {"labels": [f"{label} {kind}" for label in row["labels"] for kind in "abc"]}
        for row in articles(200, 0)
    ]
    quick(rows, embeddings="multilingual").save(tmp_path / "model")
    vague = " ".join(COMMON[:20])
    assert len(mhan.load(tmp_path / "model").predict(vague, lang="de")[0].labels) >= 3


def test_languages_with_vectors_of_different_widths_share_the_attention(tmp_path):
    widths = {"en": 24, "de": 10, "fr": 40}
    languages = {
        lang: {"embeddings": {"source": "learned", "width": width}} for lang, width in widths.items()
    }
    rows = [row for lang in widths for row in articles(60, 0, lang)]
    model = quick(rows, model__share="attention", languages=languages)
    model.save(tmp_path / "model")
    assert all_scores(mhan.load(tmp_path / "model"), rows[::30]) == all_scores(model, rows[::30])
    assert [explanation.labels for explanation in model.explain(rows[::30])] == [
        row["labels"] for row in rows[::30]
    ]


def test_a_label_with_one_document_learns_from_a_like_label_of_another_set():
    def cosine(more):
        few = [
            row | {"labels": [row["labels"][0].upper()]}
            for subject in range(4)
            for row in articles(1, subject, "de", [subject])
        ]
        model = quick(few + more, embeddings="multilingual", model__lexical=False, split__dev=0, **ONE_STEP)
        typical = model.embed(articles(200, 9, "de"))
        sport = model.embed(articles(100, 8, "de", [2])).mean(axis=0) - typical.mean(axis=0)
        row = scorer_of(model, "network", "de").heads["network"].weight[2]
        return row @ sport / np.linalg.norm(row) / np.linalg.norm(sport)

    assert cosine(articles(200, 5)) > cosine([]) + 0.03
