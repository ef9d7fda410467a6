"""A vocabulary's concept needs no training document to be predicted, and training pays nothing for it."""

import numpy as np
import pytest
from helpers import all_scores, quick
from made_up import CLUES, SUBJECTS, articles, shared_table

import mhan
from mhan.embeddings import sources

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


def test_beside_a_flat_set_a_concept_needs_no_name_in_the_text(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "load_multilingual", shared_table)
    lines = [*CONCEPTS[:4], f"health,,{' '.join(CLUES[0, 4, :3])}"]
    model = quick(articles(200, 0), embeddings="multilingual", vocabulary=vocabulary(tmp_path, lines))
    health = [
        row | {"text": " ".join([row["text"], *CLUES[0, 4, 10:22]])} for row in articles(30, 1, subjects=[4])
    ]
    shares = [
        np.mean([each.labels == ["health"] for each in model.predict(rows)])
        for rows in (health, articles(200, 2))
    ]
    assert shares[0] > 0.8 and shares[1] < 0.02
    np.testing.assert_allclose(np.sum(all_scores(model, health), axis=1), 1, atol=1e-4)
