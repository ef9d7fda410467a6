"""A vocabulary's concept needs no training document to be predicted, and training pays nothing for it."""

import numpy as np
import pytest
from helpers import QUICK, all_scores, quick
from made_up import CLUES, SUBJECTS, articles, shared_table

import mhan
from mhan.embeddings import sources
from mhan.scorers.tree.scorer import TreeScorer

TREE = {"model.solver": "tree", "label_set": "tags", "training.code_switching": False}
# Editors never use the first of these, although it is in many articles.
IGNORED, NAMES = CLUES[0, 0, 0], [f"{word}x" for word in CLUES[1, 4]]
CONCEPTS = [f"{label},,{label}" for label in SUBJECTS[:4]] + [
    f"ignored,,{IGNORED}",
    "places,,places",
    "child,sport,zebraball",
]
CONCEPTS += [f"u{number},{'places' * (number < 5)},{name}" for number, name in enumerate(NAMES)]


def about(name, row=None):
    row = row or articles(1, 7, subjects=[1])[0]
    return row | {"title": name, "text": f"{name} {row['text']} {name}"}


def vocabulary(folder, lines):
    (path := folder / f"{len(lines)}.csv").write_text("\n".join(["id,parent,name", *lines]))
    return path


def tagged(count, seed):
    return [row for row in articles(count, seed, tags=True) if row["labels"]]


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return quick(tagged(300, 0), vocabulary=vocabulary(tmp_path_factory.mktemp("concepts"), CONCEPTS), **TREE)


def test_a_concept_is_found_by_its_name_and_brings_its_parent(large, tmp_path):
    large.save(tmp_path / "model")
    found, usual = mhan.load(tmp_path / "model").predict([about(NAMES[3]), tagged(9, 1)[0]])
    assert {"u3", "places"} <= set(found.labels) and set(usual.labels) <= set(SUBJECTS)
    explanation = large.explain(about(NAMES[3]))
    start, end, _ = max(explanation.evidence["u3"], key=lambda span: span[2])
    assert explanation.text[start:end] == NAMES[3]


def test_a_name_that_editors_passed_over_counts_for_little(large):
    assert "ignored" not in large.predict([about(IGNORED)])[0].labels


def test_a_concept_is_no_likelier_than_its_learnt_parent(large):
    on_sport, on_money = (about("zebraball", articles(1, 3, subjects=[number])[0]) for number in (2, 1))
    right, wrong = large.predict([on_sport, on_money], top_k=99)
    assert {"child", "sport"} <= set(right.labels)
    assert wrong.scores["child"] <= wrong.scores["sport"] and "child" not in wrong.labels


@pytest.mark.parametrize("solver", ["flat", "tree"])
def test_a_parent_with_few_documents_does_not_hide_its_concept(solver, tmp_path):
    concepts = vocabulary(tmp_path, [*CONCEPTS, "health,,health", "diet,health,quaxodiet"])
    rows = tagged(300, 0) + articles(3, 5, subjects=[4])
    model = quick(rows, vocabulary=concepts, **TREE | {"model.solver": solver})
    named, usual = model.predict([about("quaxodiet"), tagged(9, 1)[0]], top_k=99)
    assert {"diet", "health"} <= set(named.labels) and named.scores["diet"] <= named.scores["health"]
    assert not {"diet", "health"} & set(usual.labels)


def test_the_learnt_labels_are_as_without_the_concepts(large, tmp_path):
    plain = quick(tagged(300, 0), vocabulary=vocabulary(tmp_path, CONCEPTS[:4]), **TREE)
    assert (
        large._stored.network_with_heads.heads["tags"].weight.shape[0] == len(plain.label_sets["tags"]) == 4
    )
    rows = tagged(20, 2)
    for with_them, without in zip(large.predict(rows, top_k=99), plain.predict(rows, top_k=99), strict=True):
        assert without.scores.items() <= with_them.scores.items()


def test_a_concept_is_learnt_once_it_has_documents_and_can_be_retired(large):
    rows = [about(NAMES[5], row) | {"labels": ["u5"]} for row in tagged(9, 4)] + tagged(30, 5)
    updated = large.extend(rows, update="heads")
    label_set = updated._stored.spec.label_sets["tags"]
    assert "u5" in label_set.learnt.labels and sorted(label_set.labels) == sorted(large.label_sets["tags"])
    assert "u3" in updated.predict([about(NAMES[3])])[0].labels
    retired = large.extend({"labels": {"exclude": ["u3"]}}, update="heads")
    assert "u3" not in retired.label_sets["tags"] and "u4" in retired.predict([about(NAMES[4])])[0].labels


def test_many_concepts_added_later_are_not_trained(large, tmp_path):
    more = [f"n{number},,{name}" for number, name in enumerate(CLUES[1, 3])]
    extended = large.extend({"vocabulary": vocabulary(tmp_path, CONCEPTS + more)}, update="heads")
    assert len(extended._stored.spec.label_sets["tags"].learnt) == 4
    assert "n7" in extended.predict([about(CLUES[1, 3, 7])])[0].labels


def test_calibration_leaves_them_to_their_own_scorer(large):
    rows = [*tagged(150, 6), about(NAMES[3]) | {"labels": ["u3", "money"]}]
    calibrated = large.calibrate(rows, precision=0.6)
    before, after = (
        version.predict([about(NAMES[3])], top_k=99)[0].scores for version in (large, calibrated)
    )
    assert before["u3"] == after["u3"] and after["money"] > 0.5


def edited(model, **edits):
    return model.extend({"labels": edits}, update="heads")


@pytest.mark.parametrize(
    "rename",
    [{"u7": "new"}, {"u7": "u8"}, {"u7": "sport"}, {"sport": "u7"}, {"u7": "new", "u8": "new"}],
    ids=str,
)
def test_a_concept_that_is_renamed_or_merged_is_given_wherever_it_was(large, rename, tmp_path):
    rows = [about(NAMES[7]), about(NAMES[8]), *tagged(12, 2)]
    # A second run must carry the first one's edits over.
    edited(edited(large, rename=rename), exclude=["u9"]).save(tmp_path / "model")
    model = mhan.load(tmp_path / "model")
    for old, new in zip(large.predict(rows, top_k=99), model.predict(rows, top_k=99), strict=True):
        assert set(new.labels) == {rename.get(label, label) for label in old.labels}
        assert new.scores["money"] == old.scores["money"]
    explanation = model.explain(rows[0])
    start, end, _ = explanation.evidence[rename.get("u7", "u7")][0]
    assert explanation.text[start:end] == NAMES[7]


def test_a_retired_concept_is_noted_and_can_be_brought_back(flat):
    retired = edited(flat, exclude=["health"])
    assert retired.info()["generations"][-1]["labels"]["en"]["removed"]["such_as"] == ["health"]
    assert share_of("health", retired, HEALTH) == 0
    assert share_of("health", edited(retired, rename={"health": "health"}), HEALTH) > 0.8


def test_a_student_learns_the_concepts_of_its_documents_and_gets_none_that_was_kept_out(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(sources, "load_multilingual", shared_table)
    path = vocabulary(tmp_path, CONCEPTS)
    teacher = quick(tagged(40, 0), embeddings="multilingual", vocabulary=path, labels__exclude=["u9"])
    rows = [about(NAMES[5], row) | {"labels": ["u5"]} for row in tagged(9, 4)] + tagged(30, 5)
    student = teacher.distil([row | {"lang": "de"} for row in rows], overrides=QUICK | {"label_set": "en"})
    assert "u5" in student._stored.spec.label_sets["en"].learnt.labels
    assert sorted(student.label_sets["en"]) == sorted(teacher.label_sets["en"])


def test_review_does_not_train_on_the_concepts_and_still_finds_them(large, monkeypatch):
    sizes, fit = set(), TreeScorer.fit
    monkeypatch.setattr(TreeScorer, "fit", lambda task: sizes.add(len(task.label_set)) or fit(task))
    rows = tagged(300, 0)[:60]
    rows[0] = rows[0] | {"text": f"{NAMES[7]} {rows[0]['text']}", "title": NAMES[7]}
    queue = large.review(rows, budget=60)
    assert sizes == {4}
    assert NAMES[7] in next(row for row in queue if row["id"] == rows[0]["id"])["mhan_suggestion"]


HEALTH = [
    row | {"text": " ".join([row["text"], *CLUES[0, 4, 10:22]])} for row in articles(30, 1, subjects=[4])
]


@pytest.fixture(scope="module")
def flat(tmp_path_factory):
    path = vocabulary(
        tmp_path_factory.mktemp("flat"), [*CONCEPTS[:4], f"health,,{' '.join(CLUES[0, 4, :3])}"]
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sources, "load_multilingual", shared_table)
        return quick(articles(200, 0), embeddings="multilingual", vocabulary=path, model__share="none")


def share_of(label, model, rows):
    return np.mean([each.labels == [label] for each in model.predict(rows)])


def test_beside_a_flat_set_a_concept_needs_no_name_in_the_text(flat):
    assert share_of("health", flat, HEALTH) > 0.8 and share_of("health", flat, articles(200, 2)) < 0.02
    np.testing.assert_allclose(np.sum(all_scores(flat, HEALTH), axis=1), 1, atol=1e-4)


@pytest.mark.parametrize("name", ["new", "sport"])
def test_nor_does_one_that_was_renamed_or_merged(flat, name):
    model = edited(flat, rename={"health": name})
    assert (
        share_of(name, model, HEALTH) > 0.8 and share_of("sport", model, articles(30, 2, subjects=[2])) > 0.8
    )


@pytest.mark.parametrize("count", [1, 12])
def test_a_concept_that_editors_confirm_is_not_lost(flat, count, caplog):
    model = flat.extend(HEALTH[:count] + articles(5, 6), update="heads")
    assert model.info()["generations"][-1]["learnt"][0]["action"] == "correct" and "hardly" not in caplog.text
    assert share_of("health", model, HEALTH[count:]) > 0.8
    assert share_of("health", model, articles(99, 2)) < 0.05
    assert model.label_sets == flat.label_sets
    assert model._stored.spec.label_sets["en"].unused == (count < 10)


def test_a_wrongly_given_concept_can_be_corrected(large, flat):
    for model, row, label in ((large, about(NAMES[7]), "u7"), (flat, HEALTH[0], "health")):
        for answer, is_kept in ((f"not {label}", False), ("money", False), ("not arts", True)):
            corrected = model.extend([row | {"labels": [answer]}], update="heads")
            assert (label in corrected.predict([row])[0].labels) == is_kept


def test_a_rename_keeps_the_guarantee(flat):
    calibrated, rows = flat.calibrate(articles(100, 3), precision=0.6), articles(20, 4)
    before, after = (
        [bool(each.labels) for each in model.predict(rows, auto=True)]
        for model in (calibrated, edited(calibrated, rename={"arts": "culture"}))
    )
    assert any(before) and after == before


def test_a_new_description_replaces_a_concepts_prototype(flat, tmp_path):
    path = vocabulary(tmp_path, [*CONCEPTS[:4], f"health,,{' '.join(CLUES[1, 0, :3])}"])
    assert share_of("health", flat.extend({"vocabulary": path}, update="heads"), HEALTH) < 0.2


def test_a_language_with_vectors_of_its_own_finds_a_concept_by_its_name(flat):
    keys = {"label_set": "en", "embeddings": QUICK["embeddings"]}
    model = flat.extend(articles(40, 5, "de"), overrides=keys)
    assert model.predict([about(" ".join(CLUES[0, 4, :3])) | {"lang": "de"}])[0].labels == ["health"]
    assert all_scores(model, HEALTH) == all_scores(flat, HEALTH)


def test_a_correction_does_not_give_an_older_model_its_concepts(flat):
    older, german = mhan.Model(flat._stored.learnt), [row | {"lang": "de"} for row in HEALTH]
    corrected = older.extend(articles(2, 6), update="heads")
    assert all_scores(corrected, german) == all_scores(older, german)
