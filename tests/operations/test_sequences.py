"""Operations that follow one another, or meet a label tree, with the right result for each."""

import numpy as np
import pytest
from helpers import all_scores, quick, write_jsonl
from made_up import CLUES, SUBJECTS, articles, shared_table

from mhan import MhanError
from mhan.embeddings import sources
from mhan.model import Route

SHARED = {"embeddings": "multilingual", "training__code_switching": False}
TEST = articles(200, 9)


@pytest.fixture(scope="module", autouse=True)
def one_table():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sources, "load_multilingual", shared_table)
        yield


def filed(count, seed, lang="en", **options):
    """Articles with a section, and with two tags that follow from it."""
    return [
        {"text": row["text"], "lang": lang, "section": label, "tags": [f"{label} news", f"{label} talk"]}
        for row in articles(count, seed, lang, **options)
        for label in row["labels"]
    ]


def tags_of(model, rows):
    return [set(prediction.labels) for prediction in model.predict(rows, label_set="tags")]


@pytest.fixture(scope="module")
def desk(one_table):
    return quick(articles(300, 0), label_set="desk", **SHARED)


@pytest.fixture(scope="module")
def archive(one_table):
    return quick(filed(600, 0), label_sets={"section": {}, "tags": {}}, model__solver="tree", **SHARED)


def test_a_language_under_one_of_two_sets_keeps_the_other(archive):
    rows = [{"text": row["text"], "labels": row["tags"], "lang": "de"} for row in filed(40, 1)]
    (prediction,) = archive.extend(rows, overrides={"label_set": "tags"}).predict(TEST[0]["text"], lang="de")
    assert (prediction.label_set, list(prediction.label_sets)) == ("tags", ["tags", "section"])


def test_after_one_correction_a_language_can_still_be_adapted_and_then_trained(desk, tmp_path):
    options = {"overrides": {"label_set": "desk"}}
    corrected = desk.extend(articles(1, 1, "de"), update="heads", **options)
    text = write_jsonl(tmp_path / "de.jsonl", articles(200, 2, "de"))
    adapted = corrected.extend({"languages": {"de": {"unlabelled": text}}})
    trained = adapted.extend(articles(60, 3, "de"), **options)
    settings = [model.predict("text", lang="de")[0].setting for model in (corrected, adapted, trained)]
    assert settings == ["zero_shot", "adapted", "supervised"]


def test_many_corrections_under_one_label_do_not_draw_other_documents_to_it(desk):
    corrected = desk.extend(articles(150, 1, subjects=[2]), update="heads")
    before, after = (model.evaluate(TEST)["results"][0]["accuracy"] for model in (desk, corrected))
    assert after >= before - 0.005


def test_corrections_that_name_one_of_several_tags_leave_the_others(archive):
    rows = [{"text": row["text"], "lang": "en", "labels": row["tags"][:1]} for row in filed(150, 1)]
    models, test = (archive, archive.extend(rows, update="heads")), filed(300, 9)
    before, after = (model.evaluate(test, label_set="tags")["results"][0]["micro_f1"] for model in models)
    assert after >= before - 0.005


def test_a_tag_is_added_to_a_tree_from_ten_examples_and_no_other_set_moves(archive):
    rows = [row | {"labels": ["health"]} for row in articles(10, 1, subjects=[4])]
    model = archive.extend(rows, update="heads", overrides={"label_set": "tags"}, replay=filed(600, 0))
    assert "health" in tags_of(model, [{"text": " ".join(CLUES[0, 4, :20]), "lang": "en"}])[0]
    assert all_scores(model, TEST, label_set="section") == all_scores(archive, TEST, label_set="section")


def test_replayed_documents_are_neither_counted_again_nor_scored(archive):
    model = archive.extend(filed(20, 1), update="heads", replay=filed(600, 0))
    old, new = (each._stored.classifier(Route("en", "tags")) for each in (archive, model))
    assert sum(new.label_set.counts) == sum(old.label_set.counts) + 40
    assert new.scorers[-1].parts.counts.documents == old.scorers[-1].parts.counts.documents + 20
    assert {(score["split"], score["documents"]) for score in model.info()["scores"]} == {("new", 20)}


def test_new_documents_are_scored_before_they_are_learnt(desk):
    rows = articles(100, 1, era=1)
    (score,) = desk.extend(rows, update="heads", replay=articles(300, 0)).info()["scores"]
    assert score["accuracy"] == desk.evaluate(rows)["results"][0]["accuracy"] < 0.6


def test_a_test_file_that_the_model_has_learnt_gives_no_score(desk, tmp_path):
    learnt = write_jsonl(tmp_path / "test.jsonl", articles(300, 0))
    new = write_jsonl(tmp_path / "new.jsonl", articles(5, 1))
    results = desk.extend({"train": new, "test": learnt}, update="heads").metrics["results"]
    # Only the tenth that was held out as dev is left.
    assert [result["documents"] for result in results] == [30]


def test_a_tree_learns_a_label_and_a_negative_one_from_the_same_answer(archive):
    (row,) = articles(1, 1, subjects=[2])
    rows = [
        row | {"text": f"{row['text']} {number}", "labels": ["arts talk", "not sport talk"]}
        for number in range(5)
    ]
    model = archive.extend(rows, update="heads", overrides={"label_set": "tags"})
    old, new = (each.predict([row], label_set="tags", top_k=99)[0].scores for each in (archive, model))
    assert new["arts talk"] > old["arts talk"] and new["sport talk"] < old["sport talk"]
    assert new["sport news"] > new["sport talk"]


def test_a_student_of_few_documents_has_a_tree_if_its_teacher_has_many_labels(archive, monkeypatch):
    monkeypatch.setattr("mhan.operations.sizing._ALWAYS_TREE_LABELS", 8)
    texts = [{"text": row["text"], "lang": "en"} for row in articles(20, 1, subjects=[0])]
    student = archive.distil(texts, overrides={"training.max_epochs": 1, "training.code_switching": False})
    assert [about["solver"] for about in student.info()["label_sets"].values()] == ["flat", "tree"]


def test_merging_and_retiring_tags_moves_no_other_score(archive):
    edits = {
        "rename": {"sport news": "games", "sport talk": "games", "arts news": "culture"},
        "exclude": "state talk",
    }
    edited = archive.extend({"labels": edits}, update="heads")
    for old, new in zip(
        *(model.predict(TEST[:30], label_set="tags", top_k=99) for model in (archive, edited)), strict=True
    ):
        scores, _ = dict(old.scores), old.scores.pop("state talk")
        expected = {edits["rename"].get(label, label): score for label, score in reversed(old.scores.items())}
        assert new.scores == expected and len(new.scores) == len(scores) - 2
        assert ("games" in new.labels) >= bool({"sport news", "sport talk"} & set(old.labels))
    later = edited.extend(filed(20, 2), update="heads")
    assert later.label_sets == edited.label_sets
    assert later.evaluate(filed(50, 3), label_set="tags")["results"][0]["micro_f1"] > 0.8


@pytest.mark.parametrize(
    ("config", "update", "message"),
    [
        ({"labels": {"rename": {"sport": "games"}}}, "new", "would change nothing.*--update heads"),
        ({"labels": {"exclude": "spotr"}}, "heads", 'no label "spotr".*"sport"'),
        ({"labels": {"exclude": SUBJECTS[:4]}}, "heads", "with no label"),
    ],
)
def test_an_edit_that_cannot_be_made_is_refused(desk, config, update, message):
    with pytest.raises(MhanError, match=message):
        desk.extend(config, update=update)


def test_a_tree_serves_an_untrained_language_and_adapts_to_it(archive, tmp_path):
    text = write_jsonl(tmp_path / "de.jsonl", articles(100, 1, "de"))
    adapted, rows = archive.extend({"languages": {"de": {"unlabelled": text}}}), filed(100, 2, "de")
    (old,), (new,) = (model.evaluate(rows, label_set="tags")["results"] for model in (archive, adapted))
    assert (old["setting"], new["setting"]) == ("zero_shot", "adapted") and old["micro_f1"] > 0.8
    assert np.mean([len(tags) for tags in tags_of(adapted, rows)]) == pytest.approx(2, abs=0.2)


def test_a_silent_linear_model_changes_no_headline(one_table):
    long = [row | {"text": " ".join([row["text"]] * 4)} for row in articles(200, 0)]
    model, headlines = (
        quick(long, label_set="desk", **SHARED),
        [{"text": word, "lang": "de"} for word in CLUES[0, :4, 0]],
    )
    corrected = model.extend(articles(1, 1, "de"), update="heads", overrides={"label_set": "desk"})
    assert model._stored.fallback("desk").combiner.short
    np.testing.assert_allclose(all_scores(corrected, headlines), all_scores(model, headlines), atol=0.03)
