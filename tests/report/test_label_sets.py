"""Several label sets, a vocabulary's names and levels, and very many labels, wherever they are shown."""

import json

import pytest
from helpers import quick, sample, write_jsonl
from playwright.sync_api import expect
from running import serving

from mhan.data.document import Document
from mhan.data.label_set import LabelSet
from mhan.evaluation.metrics import summarise
from mhan.evaluation.outcomes import collect
from mhan.report.description import label_examples
from mhan.report.evaluation_page import write_evaluation
from mhan.report.explanation_card import Card
from mhan.report.tables import print_evaluation
from mhan.runtime.results import Evidence, Explanation
from mhan.server import schemas

VOCABULARY = """id,parent,name
01,,Life
02,01,Sport
03,,State
04,03,Politics
05,03,Business
06,05,Technology
"""


def with_desk(rows):
    return [
        {
            "text": row["text"],
            "Desk": "games" if row["labels"] == ["sport"] else "news",
            "Topics": row["labels"],
        }
        for row in rows
    ]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sets")
    (folder / "topics.csv").write_text(VOCABULARY)
    write_jsonl(
        folder / "new.jsonl", with_desk(row for row in sample("en") if row["labels"] == ["sport"])[:2]
    )
    sets = {
        "desk": {"column": "Desk"},
        "topics": {"column": "Topics", "vocabulary": str(folder / "topics.csv")},
    }
    train = write_jsonl(folder / "train.jsonl", with_desk(sample("en")))
    quick({"train": str(train), "label_sets": sets}).save(folder / "model")
    return folder


@pytest.fixture
def run(run_cli, folder):
    def run(command, *flags):
        done = run_cli(command, folder / "model", *[folder / "new.jsonl"] * (command != "info"), *flags)
        assert done.code == 0 and "lacks" not in done.err, done.err
        return done.out

    return run


def test_the_terminal_and_the_model_card_have_each_set_by_name(run, folder):
    info, card = run("info"), (folder / "model" / "README.md").read_text("utf-8")
    assert "desk, topics" in info and "6 labels, 3 levels): Life, Sport" in info
    assert [line.split()[1] for line in info.splitlines() if line.startswith("en ")][-2:] == [
        "desk",
        "topics",
    ]
    assert "| Life, Sport, State" in card and "| en | topics | dev |" in card
    scores = run("evaluate")
    assert "nDCG is" in scores and "level  labels" in scores and "\nSport " in scores
    explained = run("explain", "--label", "Politics")
    for line in ("desk:  ✓ games", "✓ Sport", "Labelled Sport, Life in the file.", "Evidence for Politics"):
        assert line in explained
    entries = [json.loads(line) for line in run("explain", "--top-words", 1, "--json").splitlines()]
    assert {("desk", "games", None), ("topics", "02", "Sport")} <= {
        (entry["label_set"], entry["label"], entry.get("name")) for entry in entries
    }


def test_the_pages_and_the_server_have_each_set_by_name(run, folder, browser, tmp_path):
    page = browser.new_page()
    run("explain", "--html", tmp_path / "why.html")
    page.goto((tmp_path / "why.html").as_uri())
    card = page.locator(".mhan-card").first
    expect(card.locator(".mhan-set-name")).to_have_text(["desk", "topics"])
    card.locator(".mhan-tab", has_text="✓ Sport").click()
    expect(card.locator(".mhan-layer:visible")).to_contain_text("against Sport")

    run("evaluate", "--html", tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator("header")).to_contain_text("on 2 documents.")
    expect(page.locator("#result-2 .figures")).to_contain_text("nDCG@5")
    expect(page.locator("#result-2 .levels tbody th").first).to_have_text("1")
    expect(page.locator("#result-2 .labels")).to_contain_text("Sport")

    with serving(folder / "model") as client:
        for path, schema in (("predict", schemas.Predictions), ("explain", schemas.Explanations)):
            answer = client.post(f"/v1/{path}", json={"documents": sample("en")[:1]}).json()
            assert schema.model_validate(answer).model_dump(exclude_unset=True) == answer
            assert {"label_sets", "names"} <= set(answer["predictions"][0])
        assert 'label_set="topics"' in client.get("/metrics").text
        page.goto(str(client.base_url))
        expect(page.locator("#label-set option").last).to_have_text("topics: 6 labels")
        page.get_by_label("Text").fill(sample("en")[0]["text"])
        page.get_by_role("button", name="Explain").click()
        expect(page.locator(".mhan-set-name")).to_have_text(["desk", "topics"])
        page.close()


def test_a_label_of_two_sets_keeps_its_own_evidence_in_each():
    answer = {"labels": ["x"], "scores": {"x": 0.9}}
    explanation = Explanation(
        None, "en", "a", "supervised", ["x"], {"x": 0.9}, label_sets={"a": answer, "b": answer}, text="Goal",
        sentences=[], evidence={key: [Evidence(0, 4, n)] for n, key in enumerate(["x", "b: x", "y"], 1)},
    )  # fmt: skip
    parts = Card(explanation, truth={"a": ["x"], "b": ["y"]}).parts
    assert [[(shown.label, shown.verdict, shown.layer.total) for shown in part.labels] for part in parts] == [
        [("x", "right", 1)],
        [("x", "wrong", 2), ("y", "missed", 3)],
    ]


def test_35000_labels_make_short_reports(model, tmp_path, capsys):
    labels = [f"label{number}" for number in range(35_000)]
    assert label_examples(LabelSet(labels, list(range(35_000)), True, "en"), 2) == "label34999, label34998, …"
    documents = [Document("The team won the match with a late goal.", labels=("sport",), lang="en")]
    (outcome,) = collect(model._predictor, documents)
    per_label = {label: {"precision": 1, "recall": 1, "f1": 1, "support": 1} for label in labels}
    results = [summarise(outcome, "model") | {"per_label": per_label}]
    print_evaluation(results)
    write_evaluation(tmp_path / "page.html", model._predictor, documents, [outcome], results, None, None)
    assert len(capsys.readouterr().out) < 3000 and (tmp_path / "page.html").stat().st_size < 80_000
