"""Drift, from the statistics that a model stores."""

import json

from helpers import ROOT, SAMPLE, quick, write_jsonl
from made_up import CLUES, articles

from mhan.operations.drift import drift_findings


def drifted(model, rows):
    return [entry["drifted"] for entry in model.drift(rows)]


def test_like_documents_have_not_drifted_and_newer_ones_have(desk):
    assert not any(drifted(desk, articles(100, seed))[0] for seed in range(40, 60))
    assert drifted(desk, articles(100, 1, era=1) + articles(50, 2, "de")) == [True, False]
    assert drifted(desk, articles(5, 1, era=1) * 20 + articles(30, 1, "fr")) == [None, None]


def test_new_words_are_drift_under_a_learnt_table_until_the_model_has_learnt_them():
    model = quick(articles(300, 0), embeddings="learned", training__max_epochs=4)
    assert not any(drifted(model, articles(count, seed))[0] for seed in range(40, 50) for count in (20, 200))
    (entry,) = model.drift(articles(100, 1, era=1))
    assert entry["drifted"] and 0.05 < entry["new_word_share"] < 0.2
    assert entry["words"] and {word["word"] for word in entry["words"]} <= set(CLUES[1].ravel())
    assert "% of their words are new" in drift_findings([entry | {"shift": 0.3}])[0].message
    newer = model.extend(articles(300, 3, era=1), update="heads")
    assert drifted(newer, articles(100, 4, era=1)) == [False]


def test_what_an_extension_learnt_is_no_drift(desk):
    newer = desk.extend(articles(150, 3, era=1), update="heads")
    assert [drifted(newer, articles(100, 4, era=era)) for era in (0, 1)] == [[False], [False]]
    corrected = desk.extend(articles(25, 3, era=1), update="heads")
    assert drifted(corrected, articles(100, 4, era=1)) == [True]


def test_a_string_names_a_file(desk, tmp_path):
    file = str(write_jsonl(tmp_path / "new.jsonl", articles(30, 1)))
    assert desk.drift(file)[0]["documents"] == 30
    assert len(desk.review(file, budget=3)) == 3


def test_check_reports_it_without_labels(desk_folder, run_cli, tmp_path):
    file = write_jsonl(tmp_path / "new.jsonl", [{"text": row["text"]} for row in articles(100, 1, era=1)])
    report = json.loads(run_cli("check", file, "--model", desk_folder, "--lang", "en", "--json").out)
    assert [finding["kind"] for finding in report["findings"] if finding["serious"]] == ["drift"]
    assert report["drift"][0]["shift"] > 0.5
    old = ROOT / "tests" / "storage" / "format-1" / "dense"
    assert "earlier release" in run_cli("check", SAMPLE / "en.train.jsonl", "--model", old).out
