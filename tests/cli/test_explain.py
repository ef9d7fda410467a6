import json

import pytest
from helpers import SAMPLE, quick, sample, write_jsonl

ENGLISH = SAMPLE / "en.test.jsonl"


def lines(run):
    assert run.code == 0, run.err
    return [json.loads(line) for line in run.out.splitlines()]


def test_json_is_the_prediction_with_attention_and_evidence(run_cli, model_folder):
    flags = (model_folder, SAMPLE / "es.test.jsonl", "--top-k", 2)
    pairs = zip(lines(run_cli("explain", *flags, "--json")), lines(run_cli("predict", *flags)), strict=True)
    for explained, predicted in pairs:
        assert list(explained.pop("evidence")) == predicted["labels"]
        assert sum(sentence["weight"] for sentence in explained.pop("sentences")) == pytest.approx(
            1, abs=1e-4
        )
        assert explained == predicted


def test_label_adds_evidence_where_the_label_set_has_it(run_cli, model_folder, tmp_path):
    file = write_jsonl(tmp_path / "two.jsonl", [sample("en")[0], sample("de")[0]])
    run = run_cli("explain", model_folder, file, "--json", "--label", "sport", "--label", "business")
    english, german = lines(run)
    assert {"sport", "business"} <= set(english["evidence"])
    assert list(german["evidence"]) == german["labels"]
    assert 'the label set "de", which lacks "sport"' in run.err


def test_a_pipe_gets_plain_text_and_every_document(run_cli, model_folder, monkeypatch):
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    stdin = '{"text": "The [/b] team won."}\n{"text": ""}\n'
    run = run_cli("explain", model_folder, "-", "--lang", "en", stdin=stdin)
    assert run.code == 0 and "\x1b" not in run.out
    for expected in (
        "The [/b] team won.",
        "Attention:",
        "Evidence for",
        "Not classified: the document is empty",
    ):
        assert expected in run.out
    assert "1 of the documents could not be classified" in run.err


@pytest.mark.parametrize(
    ("flags", "advice"),
    [(["--label", "sprt"], 'did you mean "sport"'), (["--label-set", "xx"], "no label set")],
)
def test_a_mistake_leaves_no_page(run_cli, model_folder, tmp_path, flags, advice):
    run = run_cli("explain", model_folder, ENGLISH, "--html", tmp_path / "page.html", *flags)
    assert run.code == 2 and advice in run.err
    assert list(tmp_path.iterdir()) == []


def test_the_page_never_replaces_an_input(run_cli, model_folder, tmp_path):
    file = tmp_path / "article.html"
    file.write_text("<p>The team won.</p>")
    assert run_cli("explain", model_folder, file, "--html", file).code == 2
    assert file.read_text() == "<p>The team won.</p>"


def test_top_words_expose_a_byline(run_cli, tmp_path):
    rows = [
        row
        | {
            "text": f"{row['text']} By {'Quillfeather' if number % 2 else 'Zabrowski'}",
            "labels": [number % 2],
        }
        for number, row in enumerate(sample("en"))
    ]
    file, folder, page = (
        write_jsonl(tmp_path / "leak.jsonl", rows),
        tmp_path / "model",
        tmp_path / "words.html",
    )
    quick(file).save(folder)
    command = ("explain", folder, file, "--top-words", 2)
    best = {entry["label"]: entry["words"][0]["word"] for entry in lines(run_cli(*command, "--json"))}
    assert best == {"0": "zabrowski", "1": "quillfeather"}
    assert "quillfeather" in run_cli(*command).out
    assert run_cli(*command, "--html", page).code == 0
    assert "quillfeather" in page.read_text(encoding="utf-8")
