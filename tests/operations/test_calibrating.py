"""Thresholds with a guarantee, and abstaining."""

import json
import pickle

import numpy as np
import pytest
from helpers import ROOT, quick, sample, write_jsonl
from made_up import articles
from scipy.stats import binomtest

import mhan
from mhan import MhanError
from mhan.batch.streaming import Request
from mhan.decision.abstention import Familiarity, Guarantee, Traits
from mhan.decision.bounds import Claims, Ladder, fewest_documents
from mhan.decision.scores import softmax
from mhan.embeddings.embedding import unit_rows
from mhan.runtime import backend
from mhan.server import schemas

SAMPLE, NEW = articles(500, 10), articles(1500, 11)


def precision(predictions, rows):
    pairs = zip(predictions, rows, strict=True)
    return np.mean([label in row["labels"] for prediction, row in pairs for label in prediction.labels])


@pytest.fixture(scope="module")
def calibrated(desk):
    return desk.calibrate(SAMPLE, precision=0.97)


@pytest.mark.parametrize(("count", "wrong"), [(44, 0), (45, 0), (76, 1), (77, 1), (500, 18), (500, 19)])
def test_one_threshold_passes_exactly_when_the_binomial_test_does(count, wrong):
    claims = Claims(np.arange(count), np.full(count, 0.99), np.arange(count) >= wrong)
    passes = binomtest(wrong, count, 0.05, alternative="less").pvalue <= 0.1
    assert (Ladder(claims).threshold(0.95, 0.9) is not None) == passes
    assert fewest_documents(0.95, 0.9) == 45


@pytest.mark.parametrize("labels_a_document", [1, 4])
def test_a_precision_that_is_just_too_low_everywhere_passes_once_in_ten(labels_a_document):
    """The worst case: every threshold is another chance to be lucky, and labels are wrong together."""
    generator, passed = np.random.default_rng(0), 0
    for _ in range(500):
        columns = np.arange(600), generator.uniform(0.9, 1, 600), generator.random(600) < 0.949
        claims = Claims(*(np.repeat(column, labels_a_document) for column in columns))
        passed += Ladder(claims).threshold(0.95, 0.9) is not None
    assert 0 < passed <= 55


def test_auto_reaches_a_precision_that_the_model_alone_does_not(desk, calibrated):
    predictions = calibrated.predict(NEW, auto=True)
    assert precision(desk.predict(NEW), NEW) < 0.97 <= precision(predictions, NEW)
    assert np.mean([bool(prediction.labels) for prediction in predictions]) > 0.5
    assert all(
        bool(prediction.labels) != bool(prediction.abstained) and prediction.scores
        for prediction in predictions
    )
    assert np.mean([prediction.abstained == "unfamiliar" for prediction in predictions]) < 0.04


def test_junk_is_unfamiliar_and_other_languages_are_uncalibrated(calibrated):
    junk = calibrated.predict(["TEST DO NOT PUBLISH", "lorem ipsum " * 50], lang="en", auto=True)
    assert [prediction.abstained for prediction in junk] == ["unfamiliar"] * 2
    assert {prediction.abstained for prediction in calibrated.predict(articles(5, 3, "de"), auto=True)} == {
        "uncalibrated"
    }


def test_a_sure_label_on_weak_evidence_is_withheld_but_not_for_being_short():
    generator = np.random.default_rng(0)
    sizes, means = generator.uniform(5, 8, 1000), unit_rows(1 + generator.random((1000, 4)))
    logits = np.column_stack([2 * sizes + generator.normal(0, 1, 1000), np.zeros(1000)])
    guarantee = Guarantee(
        0.95, 0.9, 0.9, Familiarity.of(Traits(means, sizes, np.ones(1000)), logits, multi_label=False)
    )
    new_sizes, best = np.array([[5, 7, 7, 7, 2], [10, 14, 12.2, 10, 10]])
    new_logits = np.column_stack([best, np.zeros(5)])
    _, reasons = guarantee.decide(softmax(new_logits), new_logits, Traits(means[:5], new_sizes, np.ones(5)))
    assert reasons == [None, None, "uncertain", "unfamiliar", "unfamiliar"]


def test_a_text_in_another_script_is_unfamiliar_however_usual_its_vectors_are(calibrated):
    row = next(row for row in NEW if calibrated.predict([row], auto=True)[0].labels)
    # The tokenizer reads full-width letters as plain ones.
    wide = "".join(letter if letter == " " else chr(ord(letter) + 0xFEE0) for letter in row["text"])
    assert calibrated.predict([row | {"text": wide}], auto=True)[0].abstained == "unfamiliar"


def test_without_auto_no_mean_embedding_is_computed_and_nothing_abstains(calibrated, monkeypatch):
    monkeypatch.setattr(backend, "mean_embeddings", None)
    assert all(
        prediction.labels and "abstained" not in prediction.to_dict()
        for prediction in calibrated.predict(NEW[:50])
    )


def test_it_says_how_many_documents_it_needs(desk, caplog):
    (entry,) = desk.calibrate(SAMPLE[:20]).metrics["calibration"]
    assert entry["threshold"] is None and entry["documents_needed"] >= 45
    assert f"about {entry['documents_needed']}" in caplog.text
    wrong = [row | {"labels": other["labels"]} for row, other in zip(SAMPLE, NEW, strict=False)]
    assert desk.calibrate(wrong).metrics["calibration"][0]["documents_needed"] is None


def test_training_documents_and_copies_prove_nothing(desk):
    (entry,) = desk.calibrate(SAMPLE[:20] * 10 + articles(300, 0)).metrics["calibration"]
    assert entry["documents"] == 20 + 30  # a tenth was dev


def test_near_copies_prove_nothing_either(desk):
    credited = [row | {"text": row["text"] + " (APA)"} for row in SAMPLE[:20] + articles(300, 0)]
    (entry,) = desk.calibrate(SAMPLE[:20] + credited).metrics["calibration"]
    assert entry["documents"] == 20 + 30


def test_a_guarantee_is_saved_and_lasts_until_its_scores_change(calibrated, caplog):
    expected = calibrated.predict(NEW[:50], auto=True)
    assert pickle.loads(pickle.dumps(calibrated)).predict(NEW[:50], auto=True) == expected
    wider = calibrated.extend(articles(40, 4, "fr"))
    assert wider.predict(NEW[:50], auto=True) == expected and wider.info()["calibration"]
    moved = calibrated.extend(articles(40, 4, "de"), update="all")
    assert {prediction.abstained for prediction in moved.predict(NEW[:50], auto=True)} == {"uncalibrated"}
    assert "en (desk) have changed" in caplog.text and not moved.info()["calibration"]


def test_a_zero_shot_language_gets_a_guarantee_of_its_own(aligned):
    old = aligned()
    new, rows = old.calibrate(articles(500, 1, "fr"), precision=0.8), articles(500, 2, "fr")
    predictions = new.predict(rows, auto=True)
    assert predictions[0].setting == "zero_shot" and precision(predictions, rows) >= 0.8
    assert new.predict(articles(9, 3, "it")) == old.predict(articles(9, 3, "it"))


def test_a_model_of_format_1_can_be_calibrated(caplog):
    old = mhan.load(ROOT / "tests" / "storage" / "format-1" / "dense")
    assert old.calibrate(sample("en"), precision=0.6).metrics["calibration"][0]["threshold"]
    assert "cannot recognise" in caplog.text


@pytest.mark.parametrize("solver", ["flat", "tree"])
def test_tags_with_parents_may_be_answered_with_none(solver, tmp_path):
    (tmp_path / "v.csv").write_text("id,parent\nfun,\narts,fun\nsport,fun\nmoney,\nstate,\n")
    settings = {"vocabulary": str(tmp_path / "v.csv"), "labels__empty": "negative", "model__solver": solver}
    model = quick(articles(600, 0, tags=True), **settings).calibrate(
        articles(900, 1, tags=True), precision=0.8
    )
    rows = articles(600, 2, tags=True)
    predictions = model.predict(rows, auto=True)
    assert all(
        "fun" in prediction.labels for prediction in predictions if {"arts", "sport"} & set(prediction.labels)
    )
    rows = [
        row | {"labels": row["labels"] + ["fun"] * bool({"arts", "sport"} & set(row["labels"]))}
        for row in rows
    ]
    assert precision(predictions, rows) >= 0.8
    none = [
        not row["labels"]
        for prediction, row in zip(predictions, rows, strict=True)
        if not (prediction.labels or prediction.abstained)
    ]
    assert len(none) > 20 and np.mean(none) >= 0.8


def test_each_label_set_abstains_by_itself():
    def both(rows):
        return [
            {"text": row["text"], "lang": "en", "desk": row["labels"], "day": str(n % 3)}
            for n, row in enumerate(rows)
        ]

    model = quick(both(articles(300, 0)), label_sets={"desk": "desk", "day": "day"}).calibrate(both(SAMPLE))
    answers = [prediction.label_sets for prediction in model.predict(NEW[:20], auto=True)]
    assert any(answer["desk"]["labels"] and "abstained" not in answer["desk"] for answer in answers)
    assert {answer["day"]["abstained"] for answer in answers} == {"uncalibrated"}


def test_the_commands_and_the_servers_request(desk_folder, calibrated, run_cli, tmp_path):
    file, new = write_jsonl(tmp_path / "sample.jsonl", SAMPLE), write_jsonl(tmp_path / "new.jsonl", NEW[:60])
    run = run_cli("calibrate", desk_folder, file, "--precision", 0.97, "--out", tmp_path / "auto", "--json")
    assert json.loads(run.out)["calibration"] == calibrated.metrics["calibration"]
    assert "threshold" in run_cli("info", tmp_path / "auto").out
    run = run_cli("predict", tmp_path / "auto", new, "--auto")
    lines = list(map(json.loads, run.out.splitlines()))
    assert f"No label for {sum(not line['labels'] for line in lines)} of 60 documents" in run.err
    assert lines == [prediction.to_dict() for prediction in calibrated.predict(NEW[:60], auto=True)]
    assert "uncertain" in {
        prediction.abstained for prediction in schemas.Predictions(predictions=lines).predictions
    }
    assert schemas.Query(documents=[], auto=True).question().request == Request(
        None, 5, None, True, live=True
    )
    assert run_cli("predict", tmp_path / "auto", new, "--auto", "--threshold", 0.5).code == 2
    with pytest.raises(MhanError, match="less than 1"):
        calibrated.calibrate(SAMPLE, precision=95)
