"""A section and tags in one model, vocabularies, and documents that have no label."""

import csv
import json

import numpy as np
import pytest
from helpers import QUICK_FLAGS, all_scores, quick, sample, write_jsonl
from sklearn.metrics import f1_score

import mhan
from mhan import MhanError
from mhan.runtime.folded import FoldedReader

VOCABULARY = """id,parent,name_en,name_de
life,,Life,Leben
s,life,Sport,Sport
state,,State,Staat
p,state,Politics,Politik
b,state,Business,Wirtschaft
t,b,Technology,Technik
"""


def tags(row):
    return [row["labels"][0], *["long"] * (len(row["text"]) > 200)]


def export(path, rows, blank=lambda number: False):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(
            [["Body", "Section", "Tags"]]
            + [
                [
                    row["text"],
                    "games" if row["labels"] == ["sport"] else "news",
                    "" if blank(n) else "|".join(tags(row)),
                ]
                for n, row in enumerate(rows)
            ]
        )
    return path


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cms")
    (folder / "topics.csv").write_text(VOCABULARY)
    export(folder / "cms.csv", sample("en"), lambda number: number % 7 == 0)
    export(folder / "new.csv", sample("en", "test"))
    return folder


@pytest.fixture(scope="module")
def both(files):
    (files / "run.yaml").write_text(
        "train: cms.csv\nlabel_sets:\n  section: {column: Section}\n  tags: Tags\n"
    )
    return quick(files / "run.yaml")


@pytest.fixture(scope="module")
def topics(files):
    return quick(sample("en"), vocabulary=str(files / "topics.csv"))


def test_a_document_is_encoded_once_and_gets_labels_from_each_set(both, monkeypatch):
    calls, original = [], FoldedReader.__call__
    monkeypatch.setattr(FoldedReader, "__call__", lambda *args: calls.append(1) or original(*args))
    row = next(row for row in sample("en", "test") if row["labels"] == ["sport"])
    (prediction,) = both.predict([row])
    assert (len(calls), prediction.label_set, prediction.labels) == (1, "section", ["games"])
    assert prediction.label_sets["section"] == {"labels": ["games"], "scores": prediction.scores}
    (alone,) = both.predict([row], label_set="tags")
    assert "sport" in alone.labels and "label_sets" not in alone.to_dict()
    assert prediction.label_sets["tags"] == {"labels": alone.labels, "scores": alone.scores}
    assert {"games", "sport"} <= set(both.explain(row).evidence)


def test_an_empty_cell_teaches_only_the_other_set(both):
    counts = {name: seen.documents for name, seen in both._stored.spec.languages["en"].seen.items()}
    assert counts["section"] == both.info()["languages"]["en"]["documents"] > counts["tags"]


def test_evaluate_gives_a_result_for_each_set_without_flags(both, files, tmp_path):
    both.save(tmp_path / "model")
    results = mhan.load(tmp_path / "model").evaluate(files / "new.csv")["results"]
    assert [(result["label_set"], result["unseen_labels"]) for result in results] == [
        ("section", []),
        ("tags", []),
    ]
    assert min(result["micro_f1"] for result in results) > 0.7


def test_one_column_of_labels_is_scored_under_the_set_that_has_them(both):
    assert [result["label_set"] for result in both.evaluate(sample("en", "test"))["results"]] == ["tags"]


def test_two_label_columns_on_the_command_line(run_cli, files, tmp_path):
    columns = ["--label-column", "Section", "--label-column", "Tags"]
    trained = run_cli("train", files / "cms.csv", *columns, "--out", tmp_path / "model", *QUICK_FLAGS)
    assert "Section" in trained.out and "Tags" in trained.out
    run_cli("predict", tmp_path / "model", files / "new.csv", "--out", tmp_path / "out.csv")
    assert "mhan_Tags_labels" in (tmp_path / "out.csv").read_text("utf-8-sig").partition("\n")[0]
    results = json.loads(run_cli("evaluate", tmp_path / "model", files / "new.csv", "--json").out)["results"]
    assert [result["label_set"] for result in results] == ["Section", "Tags"]


def test_a_trained_language_gains_a_set_and_keeps_its_predictions():
    base, rows = quick(sample("en")), sample("en", "test")
    extended = base.extend(
        [{**row, "labels": tags(row)} for row in sample("en")], overrides={"label_set": "tags"}
    )
    assert all_scores(extended, rows) == all_scores(base, rows)
    assert list(extended.predict(rows)[0].label_sets) == ["en", "tags"]


def test_newer_documents_teach_both_sets(both, files):
    extended = both.extend(files / "new.csv", update="heads")
    before, after = (model._stored.spec.languages["en"].seen for model in (both, extended))
    assert list(after) == list(before) and all(
        after[name].documents > before[name].documents for name in before
    )


def test_names_become_ids_and_ids_have_names_in_the_documents_language(topics):
    assert sorted(topics.label_sets["en"]) == ["b", "life", "p", "s", "state", "t"]
    row = next(row for row in sample("en", "test") if row["labels"] == ["technology"])
    (prediction,) = topics.predict([row])
    assert sorted(prediction.labels) == ["b", "state", "t"]
    assert prediction.names["t"] == "Technology"
    assert topics._stored.spec.label_sets["en"].names(["t", "x"], "de") == {"t": "Technik"}
    assert "t" in topics.explain(sample("en", "test")[0], labels="technology").evidence


def test_no_label_scores_above_its_parent(topics):
    words = " ".join(row["text"] for row in sample("en")).split()
    for prediction in topics.predict(words[::9], lang="en", top_k=9):
        for child, parent in (("s", "life"), ("p", "state"), ("b", "state"), ("t", "b")):
            assert prediction.scores[child] <= prediction.scores[parent]
            assert child not in prediction.labels or parent in prediction.labels


def test_each_level_is_scored_as_scikit_learn_would(topics):
    rows = sample("en", "test")
    (result,) = topics.evaluate(rows)["results"]
    assert [(level["level"], level["labels"]) for level in result["levels"]] == [(1, 2), (2, 3), (3, 1)]
    truth = [[row["labels"] == ["sport"], row["labels"] != ["sport"]] for row in rows]
    said = [
        [label in prediction.labels for label in ("life", "state")] for prediction in topics.predict(rows)
    ]
    assert result["levels"][0]["micro_f1"] == pytest.approx(
        f1_score(np.array(truth), np.array(said), average="micro")
    )


def test_a_label_that_the_vocabulary_lacks_is_kept_and_named(files, caplog):
    model = quick(sample("de"), vocabulary=str(files / "topics.csv"), training__max_epochs=1)
    assert "Kultur" in model.label_sets["de"] and "learnt as they are written: Kultur" in caplog.text


def test_no_label_is_an_answer_when_the_config_says_so(tmp_path):
    def flagged(rows):
        return [{**row, "labels": row["labels"] if row["labels"] == ["sport"] else []} for row in rows]

    path, test = write_jsonl(tmp_path / "flags.jsonl", flagged(sample("en"))), flagged(sample("en", "test"))
    model = quick(path, labels__empty="negative")
    assert (
        np.mean(
            [
                prediction.labels == row["labels"]
                for prediction, row in zip(model.predict(test), test, strict=True)
            ]
        )
        > 0.85
    )
    assert model.evaluate(test)["results"][0]["documents"] == len(test)
    assert model.evaluate([row for row in test if not row["labels"]])["results"][0]["accuracy"] > 0.85
    assert all(prediction.labels for prediction in quick(path, training__max_epochs=1).predict(test))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"label_sets": {"a": "Section", "b": "Tags"}, "vocabulary": "topics.csv"}, "move it under one"),
        (
            {"label_sets": {"a": "Section", "b": "Tags"}, "label_set": "all"},
            "have the label sets a, b already",
        ),
        (
            {"label_sets": {"a": {"colum": "Section"}}},
            'label_sets.a.colum: unknown key; did you mean "column"',
        ),
        ({"label_sets": {"a": "Sektion"}}, "Sektion"),
    ],
)
def test_mistakes_in_the_config_are_named(files, keys, message):
    with pytest.raises(MhanError, match=message):
        quick({"train": files / "cms.csv", **keys})
