"""Label sets that get a label tree, on made-up words."""

import logging
import pickle

import numpy as np
import pytest
from helpers import QUICK_FLAGS, all_scores, quick, write_jsonl
from made_up_tags import CLUES, LABELS, NAMES, archive, micro_f1

import mhan
from mhan.config.loading import load_config
from mhan.data.targets import Targets
from mhan.operations.sizing import takes_tree
from mhan.scorers.tree import fitting
from mhan.training import examples

TRAIN, TEST = archive(4000, 0), archive(200, 1)


@pytest.fixture(scope="module")
def large():
    """It also checks that training builds nothing of the size of documents × labels."""
    sizes, dense = [], Targets.dense
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(examples, "_SAMPLED_LABELS", 100)
        patch.setattr(
            Targets, "dense", lambda self, columns: sizes.append(len(columns)) or dense(self, columns)
        )
        model = quick(TRAIN + archive(600, 2, range(100), "de"), label_set="tags", training__batch_size=64)
    assert 0 < max(sizes) < 300
    return model


def test_it_learns_and_says_that_it_has_a_tree(large):
    assert micro_f1(large, TEST) > 0.8
    assert large.info()["label_sets"]["tags"]["solver"] == "tree"


def test_a_language_learns_from_the_documents_of_another(large):
    assert micro_f1(large, archive(200, 3, range(100, LABELS), "de")) > 0.7


def test_a_prediction_is_the_same_alone_in_a_batch_and_after_saving(large):
    again = pickle.loads(pickle.dumps(large))
    for row, expected in zip(TEST, large.predict(TEST[:8], top_k=20), strict=False):
        (alone,) = again.predict([row], top_k=20)
        assert (alone.labels, alone.scores) == (expected.labels, pytest.approx(expected.scores, abs=1e-5))


def test_only_real_candidates_are_given(large):
    predictions = large.predict(
        ["…?x", *(row["text"] for row in TEST[:9])], lang="en", top_k=5000, threshold=0
    )
    assert all(0 < len(prediction.labels) == len(prediction.scores) < 150 for prediction in predictions)


def test_evidence_is_strongest_for_a_labels_own_words_and_any_label_can_be_asked_for(large):
    for row in TEST[:8]:
        explanation = large.explain(row, labels=[*row["labels"], str(NAMES[LABELS - 1])])
        assert str(NAMES[LABELS - 1]) in explanation.evidence
        for label in set(row["labels"]) & set(explanation.labels):
            start, end, score = explanation.evidence[label][0]
            assert score > 0 and explanation.text[start:end] in [label, *CLUES[NAMES.tolist().index(label)]]


def test_an_extension_adds_labels_and_keeps_the_old_ones(large):
    newer = range(LABELS - 20, LABELS + 20)
    extended = large.extend(archive(300, 4, newer), update="heads")
    assert micro_f1(extended, archive(100, 5, newer)) > 0.7
    assert micro_f1(extended, TEST) > micro_f1(large, TEST) - 0.03
    assert micro_f1(extended, archive(100, 5, newer, "de")) > 0.6


def test_a_new_language_leaves_the_old_predictions_alone(large):
    extended = large.extend(archive(200, 6, range(30), "fr"), overrides={"label_set": "tags"})
    # Copies, since the last digit can depend on the batch in which a word was first met.
    before, after = (
        all_scores(pickle.loads(pickle.dumps(version)), TEST[:20]) for version in (large, extended)
    )
    assert after == before
    assert micro_f1(extended, archive(50, 7, range(30), "fr")) > 0.7


@pytest.mark.parametrize("keys", [{"split__dev": 0}, {"model__lexical": False, "training__max_epochs": 8}])
def test_it_works_without_dev_and_without_a_lexical_term(keys):
    rows = [{**row, "labels": row["labels"][:1]} for row in archive(400, 0, range(20))]
    model = quick(rows, model__solver="tree", **keys)
    assert micro_f1(model, rows) > 0.6 and model.explain(rows[0]).evidence


def test_parents_are_candidates_too(tmp_path):
    lines = [f"{name},group{n % 4}" for n, name in enumerate(NAMES[:200])] + [f"group{n}," for n in range(4)]
    (tmp_path / "tags.csv").write_text("\n".join(["id,parent", *lines]))
    model = quick(archive(800, 0, range(200)), model__solver="tree", vocabulary=str(tmp_path / "tags.csv"))
    for prediction in model.predict(archive(20, 1, range(200)), top_k=500):
        for number in np.flatnonzero(np.isin(NAMES, list(prediction.scores))):
            assert prediction.scores[NAMES[number]] <= prediction.scores[f"group{number % 4}"]


def test_resuming_fits_only_the_nodes_that_are_left(run_cli, tmp_path, monkeypatch):
    data, fitted, fit_node = (
        write_jsonl(tmp_path / "tags.jsonl", archive(600, 0, range(300))),
        [],
        fitting.fit_node,
    )

    def train(name, *flags):
        return run_cli(
            "train", data, "--out", tmp_path / name, *QUICK_FLAGS, "--set", "model.solver=tree", *flags
        )

    def counted(*args, **options):
        if fitted == [1, 1] and not (tmp_path / "stopped").exists():
            (tmp_path / "stopped").touch()
            raise KeyboardInterrupt
        return fitted.append(1) or fit_node(*args, **options)

    monkeypatch.setattr(fitting, "fit_node", counted)
    assert (train("broken").code, train("broken", "--resume").code) == (130, 0)
    in_two_runs = len(fitted)
    assert "get a label tree" in train("whole").err
    assert len(fitted) == 2 * in_two_runs
    assert all_scores(mhan.load(tmp_path / "broken"), TEST[:9]) == all_scores(
        mhan.load(tmp_path / "whole"), TEST[:9]
    )
    assert not list(tmp_path.glob("*checkpoint*"))


@pytest.mark.parametrize(
    ("documents", "labels", "tree"),
    [(3000, 439, False), (600_000, 20, False), (100_000, 100, True), (2000, 1000, True)],
)
def test_which_sizes_take_a_tree(documents, labels, tree):
    assert takes_tree(load_config({}), documents, labels) == tree
    assert not takes_tree(load_config({"preset": "pappas2017"}), documents, labels)


def test_defaults_follow_the_data_and_leave_what_was_set(monkeypatch, caplog):
    monkeypatch.setattr("mhan.operations.sizing._SMALL_CORPUS", 100)
    caplog.set_level(logging.INFO)
    training = quick(archive(450, 0, range(5)))._stored.spec.config.training
    assert (training.batch_size, training.word_dropout, training.max_epochs) == (128, 0.1, 2)
    assert "training.batch_size 128" in caplog.text
