"""Under `auto`, documents that have drifted from the calibration sample lose their weaker labels."""

import json
import pickle

import numpy as np
import pytest
from fastapi.testclient import TestClient
from helpers import quick, write_jsonl
from made_up import CLUES, articles

import mhan
from mhan.decision.bounds import Claims, Ladder
from mhan.server.app import create_app

USUAL = articles(300, 11)


def on_new_subject(rows):
    return [row | {"text": row["text"] + " " + " ".join(CLUES[1, 4, :2])} for row in rows]


# Every story has two words that the model never saw, and no two stories have the same.
LATER = [
    row | {"text": f"{row['text']} new{number} word{number}"} for number, row in enumerate(articles(120, 12))
]


def drifted(predictions):
    return np.mean([prediction.abstained == "drifted" for prediction in predictions])


@pytest.fixture(scope="module")
def calibrated(desk):
    return desk.calibrate(articles(400, 10), precision=0.9)


def test_usual_documents_have_not_drifted_in_any_order(calibrated):
    for rows in (USUAL, sorted(USUAL, key=lambda row: row["labels"]), LATER[:1] * 100):
        assert drifted(calibrated.predict(rows, auto=True)) == 0


def test_later_documents_keep_only_their_strongest_labels(calibrated):
    predictions = calibrated.predict(LATER, auto=True)
    assert 0.2 < drifted(predictions) < 0.7
    kept = [each.labels == row["labels"] for each, row in zip(predictions, LATER, strict=True) if each.labels]
    assert len(kept) > 20 and np.mean(kept) >= 0.9
    assert all(not each.labels and each.scores for each in predictions if each.abstained)
    assert pickle.loads(pickle.dumps(calibrated)).predict(LATER, auto=True) == predictions
    # One call is not judged by another, and a new sample ends the drift.
    assert drifted([calibrated.predict(row, auto=True)[0] for row in LATER[:30]]) == 0
    assert drifted(calibrated.calibrate(LATER[:80], precision=0.8).predict(LATER[80:], auto=True)) == 0


def test_a_new_subject_gets_no_old_tags_and_the_rest_keep_theirs():
    tagger = quick(articles(400, 0, tags=True), labels__empty="negative")
    tagger = tagger.calibrate(articles(400, 1, tags=True), precision=0.7)
    rows = articles(200, 2, tags=True)
    predictions = tagger.predict(on_new_subject(rows[:10]) + rows[10:], auto=True)
    assert drifted(predictions[:10]) > 0 and not any(each.labels for each in predictions[:10])
    assert predictions[40:] == tagger.predict(rows, auto=True)[40:]


def test_a_file_a_pipe_and_the_server_withhold(calibrated, run_cli, tmp_path):
    calibrated.save(folder := tmp_path / "model")
    file = write_jsonl(tmp_path / "later.jsonl", LATER)
    for source in (file, "-"):
        run = run_cli("predict", folder, source, "--auto", stdin=file.read_text())
        assert sum(json.loads(line).get("abstained") == "drifted" for line in run.out.splitlines()) > 20
    with TestClient(create_app(mhan.load(folder)._predictor), base_url="http://127.0.0.1") as client:

        def reasons(rows):
            answer = client.post("/v1/predict", json={"documents": rows, "auto": True}).json()
            return [prediction.get("abstained") for prediction in answer["predictions"]]

        assert [reasons([row])[0] for row in LATER[:50]].count("drifted") > 8
        reasons(USUAL)
        assert "drifted" not in reasons(articles(50, 13))


def test_sure_labels_with_a_floor_of_mistakes_get_a_threshold():
    """The model is far too sure, so its probabilities would have the search start where it must fail."""
    generator, found = np.random.default_rng(0), 0
    for _ in range(20):
        chances = np.sort(1 - generator.uniform(0, 0.15, 1000) ** 2)[::-1]
        right = generator.random(1000) < np.where(np.arange(1000) < 450, 0.955, 0.7)
        found += Ladder(Claims(np.arange(1000), chances, right)).threshold(0.9, 0.9) is not None
    assert found >= 17


def test_calibrate_always_shows_what_can_be_had(desk_folder, desk, run_cli, tmp_path):
    file = write_jsonl(tmp_path / "sample.jsonl", USUAL[:100])
    run = run_cli("calibrate", desk_folder, file, "--precision", 0.999, "--out", tmp_path / "model")
    (entry,) = mhan.load(tmp_path / "model").metrics["calibration"]
    best = entry["attainable"][-1]
    assert entry["threshold"] is None and f"can show --precision {best['precision']}" in run.err
    assert f"{100 * best['share']:.1f}" in run.out
    (taken,) = desk.calibrate(file, precision=best["precision"]).metrics["calibration"]
    assert taken["share"] == pytest.approx(best["share"], abs=0.02)
