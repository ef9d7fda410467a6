import json
from dataclasses import replace

import helpers
import numpy as np
from helpers import sample, write_jsonl

from mhan.report.charts import training_charts
from mhan.report.evaluation_page import confident_mistakes, confusion


def outcome(truth, probabilities, multi_label=False):
    probabilities = np.array(probabilities)
    return helpers.outcome(probabilities, np.array(truth), multi_label, probabilities > 0.5)


def test_confusion_has_true_labels_in_rows_and_a_column_for_no_label():
    scored = outcome([[1, 0, 0]] * 3 + [[0, 1, 0]], [[0.9, 0.1, 0], [0.3, 0.7, 0], [0.5, 0.5, 0], [0, 1, 0]])
    assert confusion(scored) == (["a", "b", None], {"a": [1, 1, 1], "b": [0, 1, 0]})


def test_the_surest_mistake_comes_first():
    scored = outcome([[1, 0, 0]] * 4, [[0.3, 0.7, 0], [0.9, 0.1, 0], [0, 0.1, 0.9], [0.4, 0.3, 0.3]])
    assert confident_mistakes(scored).tolist() == [2, 0]


def test_a_missed_label_is_a_mistake_where_there_may_be_several():
    scored = outcome([[1, 1, 0]] * 3, [[0.9, 0.9, 0.6], [0.9, 0.9, 0], [0.9, 0.1, 0]], multi_label=True)
    assert confident_mistakes(scored).tolist() == [2, 0]
    assert confusion(scored) is None


def test_a_missed_label_that_is_not_even_ranked_is_a_mistake():
    scored = outcome([[1, 0, 0], [1, 0, 1]], [[0.9, 0.2, 0.1]] * 2, multi_label=True)
    best_two = replace(scored, ranked=scored.ranked[:, :2], probabilities=scored.probabilities[:, :2])
    assert confident_mistakes(best_two).tolist() == [1]


def test_curves_need_a_history_and_the_second_needs_dev():
    assert training_charts([]) == {}
    (chart,) = training_charts([{"epoch": 1, "loss": 0.0, "dev": {}}]).values()
    assert chart.x(1) < chart.x(2) and chart.y(0) > chart.y(0.01)


def test_the_report_explains_a_wrong_label(run_cli, model_folder, tmp_path):
    rows = sample("en")[:12]
    wrong = next(row for row in rows if row["labels"] != ["sport"]) | {"id": "wrong", "labels": ["sport"]}
    rows = [{"text": "", "labels": ["sport"]}, *rows, wrong, rows[0] | {"id": "new", "labels": ["<odd>"]}]
    page = tmp_path / "report.html"
    file = write_jsonl(tmp_path / "test.jsonl", rows)
    run = run_cli("evaluate", model_folder, file, "--html", page, "--json", "--against", model_folder)
    (result,) = json.loads(run.out)["results"]
    html = page.read_text(encoding="utf-8")
    assert f"<td>{100 * result['accuracy']:.1f}</td>" in html and "no clear difference" in html
    assert "1 more could not be scored" in html
    assert "<bdi>wrong</bdi>" in html and "Labelled <bdi>sport</bdi>" in html
    assert "&lt;odd&gt;</bdi> <small>(unknown to the model)" in html and "<odd>" not in html
