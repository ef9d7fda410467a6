"""A few corrections are learnt, and the rest is kept."""

import pytest
from helpers import all_scores, quick, write_jsonl
from made_up import articles

import mhan
from mhan import MhanError

OLD, OLD_TEST, GERMAN = articles(300, 0), articles(400, 30), articles(200, 1, "de")


def accuracy(model, rows):
    return model.evaluate(rows)["results"][0]["accuracy"]


def mistakes(model, rows):
    return [
        row
        for prediction, row in zip(model.predict(rows), rows, strict=True)
        if prediction.labels != row["labels"]
    ]


@pytest.mark.parametrize("replay", [None, OLD + GERMAN], ids=["alone", "replay"])
def test_newer_words_are_learnt_and_no_other_language_changes(desk, replay):
    newer, held_out = articles(80, 31, era=1), articles(200, 32, era=1)
    corrected = desk.extend(newer, update="heads", replay=replay)
    assert accuracy(corrected, held_out) > accuracy(desk, held_out) + 0.2
    assert accuracy(corrected, OLD_TEST) > accuracy(desk, OLD_TEST) - 0.05
    assert all_scores(corrected, GERMAN) == all_scores(desk, GERMAN)
    assert "de" in {result["lang"] for result in corrected.metrics["before"]}
    assert corrected.info()["languages"]["en"]["documents"] == 270 + 80


@pytest.mark.parametrize("count", [1, 6])
def test_a_batch_of_one_label_is_learnt(desk, count):
    batch = mistakes(desk, articles(40, 33, subjects=[2], era=1))[:count]
    corrected = desk.extend(batch, update="heads")
    assert not mistakes(corrected, batch)
    assert accuracy(corrected, OLD_TEST) > accuracy(desk, OLD_TEST) - 0.05


def test_not_this_label_is_learnt(desk):
    rows = mistakes(desk, articles(20, 34, era=1))[:5]
    said = [prediction.labels[0] for prediction in desk.predict(rows)]
    negatives = [row | {"labels": [f"not {label}"]} for row, label in zip(rows, said, strict=True)]
    corrected = desk.extend(negatives, update="heads")
    assert corrected.label_sets == desk.label_sets
    assert all(
        prediction.labels != [label] for prediction, label in zip(corrected.predict(rows), said, strict=True)
    )


def test_a_corrected_document_is_not_replayed_with_its_old_label(desk):
    row = OLD[0] | {
        "labels": [next(label for label in desk.label_sets["desk"] if [label] != OLD[0]["labels"])]
    }
    assert not mistakes(desk.extend([row], update="heads", replay=OLD + [OLD[0]] * 9), [row])


def test_every_language_that_changes_is_scored_or_named(desk_folder, run_cli, tmp_path):
    spoilt = [row | {"labels": other["labels"]} for row, other in zip(OLD_TEST, OLD, strict=False)]
    new, old = write_jsonl(tmp_path / "new.jsonl", spoilt), write_jsonl(tmp_path / "old.jsonl", OLD + GERMAN)
    command = "extend", desk_folder, new, "--update", "all", "--out", tmp_path / "next", "--overwrite"
    assert "de (desk) changed, with no held-out documents" in run_cli(*command).err
    run = run_cli(
        *command,
        "--replay",
        old,
        write_jsonl(tmp_path / "test.jsonl", articles(200, 40) + articles(50, 41, "de")),
    )
    assert "en (desk) fell from" in run.err and "no held-out documents" not in run.err
    assert {result["lang"] for result in mhan.load(tmp_path / "next").metrics["before"]} == {"en", "de"}


def test_a_label_tree_learns_corrections():
    model = quick(OLD, model__solver="tree")
    batch = mistakes(model, articles(30, 35, era=1))
    assert len(mistakes(model.extend(batch, update="heads", replay=OLD), batch)) < len(batch) / 2


def test_replay_needs_an_update_that_could_forget(desk):
    with pytest.raises(MhanError, match="--update heads"):
        desk.extend(articles(20, 1, "fr"), replay=OLD)


@pytest.mark.parametrize("share", ["both", "none"])
def test_corrections_keep_what_served_an_untrained_language(aligned, share, caplog):
    model, french, said = aligned(model__share=share), articles(300, 2, "fr"), {"label_set": "en"}
    for count in (1, 12):
        batch = articles(count, 3, "fr", subjects=[2])
        corrected = model.extend(batch, update="heads", overrides=said)
        assert accuracy(corrected, french) > accuracy(model, french) - 0.03
    assert "fr (en) changed, with no held-out documents" in caplog.text
    assert all_scores(corrected, OLD_TEST) == all_scores(model, OLD_TEST)
    newer = articles(200, 5, "fr", era=1)
    later = corrected.extend(articles(80, 4, "fr", era=1), update="heads")
    assert accuracy(later, newer) > accuracy(model, newer) + 0.2


@pytest.mark.parametrize("overrides", [{}, {"label_set": "tags"}])
def test_corrections_and_replayed_documents_may_be_of_different_sets(desk, overrides):
    def tagged(rows):
        return [row | {"labels": [f"tag {row['labels'][0]}"]} for row in rows]

    both = desk.extend(tagged(OLD), overrides={"label_set": "tags"})
    batch = tagged(articles(10, 36, era=1))
    corrected = both.extend(batch, update="heads", replay=OLD, overrides=overrides)
    assert corrected.label_sets == both.label_sets
    assert all_scores(corrected, OLD_TEST) == all_scores(both, OLD_TEST)
    assert [prediction.labels for prediction in corrected.predict(batch, label_set="tags")] == [
        row["labels"] for row in batch
    ]


def test_a_parent_that_comes_later_takes_its_childrens_scores(desk, tmp_path):
    (path := tmp_path / "v.csv").write_text("id,parent\nfun,\narts,fun\nsport,fun\nmoney,\nstate,\n")
    with pytest.raises(MhanError, match="vocabulary has parents"):
        desk.extend({"vocabulary": path}, update="heads")
    model = quick(articles(300, 0, tags=True))
    extended = model.extend({"vocabulary": path}, update="heads")
    for old, new in zip(*(version.predict(OLD_TEST[:40]) for version in (model, extended)), strict=True):
        assert {label: new.scores[label] for label in old.scores} == pytest.approx(old.scores, abs=1e-5)
        assert new.scores["fun"] >= max(old.scores["arts"], old.scores["sport"]) - 1e-5
