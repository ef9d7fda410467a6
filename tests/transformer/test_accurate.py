"""A model on a transformer does all that any other does."""

import json
import pickle
import shutil

import numpy as np
import pytest
import torch
from helpers import QUICK, SAMPLE, all_scores, languages, quick, sample
from made_up import articles
from running import listening
from scipy.sparse import csr_array
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import mhan
from mhan.data.label_set import LabelSet
from mhan.scorers.transformer import probes
from mhan.server.app import create_app

TEST = sample("en", "test")


def test_the_folder_needs_neither_the_encoders_files_nor_the_cache(tiny, tmp_path, monkeypatch):
    copy = shutil.copytree(tiny, tmp_path / "encoder")
    model = quick(languages("en"), model__transformer={"name": str(copy), "quantise": False})
    model.save(tmp_path / "model")
    shutil.rmtree(copy)
    monkeypatch.setenv("MHAN_CACHE", str(tmp_path / "empty"))
    assert {file.suffix for file in (tmp_path / "model").iterdir()} == {
        ".safetensors",
        ".json",
        ".md",
        ".csv",
    }
    for other in (mhan.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert all_scores(other, TEST) == all_scores(model, TEST)


def test_a_score_does_not_depend_on_the_batch(accurate):
    alone = [all_scores(accurate, [row])[0] for row in TEST[:4]]
    np.testing.assert_allclose(all_scores(accurate, TEST)[:4], alone, atol=1e-5)


def test_the_end_of_a_long_document_is_read(accurate):
    start = " ".join(row["text"] for row in TEST[:3])
    first, second = accurate.embed([f"{start} {row['text']}" for row in TEST[-2:]], lang="en")
    assert not np.allclose(first, second, atol=1e-3)


def test_only_fine_tuning_moves_the_transformer(accurate, tiny):
    keys = {"name": tiny, "fine_tune": True, "learning_rate": 1e-3, "quantise": False}
    tuned, frozen = quick(languages("en"), model__transformer=keys), accurate._stored.spec.transformer
    moved = tuned._stored.spec.transformer
    assert any((moved.weights[name] != array).any() for name, array in frozen.weights.items())
    np.testing.assert_array_equal(moved.table.codes, frozen.table.codes)
    assert tuned.evaluate(TEST)["results"][0]["accuracy"] >= 0.7


def test_a_new_language_leaves_the_old_ones_as_they_were(accurate):
    extended = accurate.extend(languages("ar"))
    assert all_scores(extended, TEST) == all_scores(accurate, TEST)
    assert extended.evaluate(sample("ar", "test"))["results"][0]["accuracy"] >= 0.5


@pytest.mark.parametrize("solver", ["flat", "tree"])
def test_section_and_tags_are_learnt_and_explained(tiny, solver):
    rows = [
        {
            "text": f"{one['text']} {two['text']}",
            "lang": "en",
            "section": one["labels"],
            "tags": two["labels"],
        }
        for one, two in zip(sample("en") * 3, articles(500, 0, tags=True), strict=False)
    ]
    keys = {"name": tiny, "quantise": False}
    model = quick(rows, model__transformer=keys, model__solver=solver, label_sets={"section": {}, "tags": {}})
    explanation = model.explain(rows[0])
    assert explanation.label_sets["section"]["labels"] == rows[0]["section"]
    assert len(explanation.evidence) >= 2 and all(explanation.evidence.values())


def test_the_commands_and_the_server_take_it(accurate, tmp_path, run_cli):
    accurate.save(folder := tmp_path / "model")
    test = SAMPLE / "en.test.jsonl"
    for command in (
        ["transfer", test, "--model", folder],
        ["explain", folder, test, "--html", tmp_path / "why.html"],
    ):
        assert run_cli(*command).code == 0
    assert json.loads(run_cli("info", folder, "--json").out)["parameters"]["transformer"] > 0
    with listening(create_app(accurate._predictor)) as client:
        (answer,) = client.post("/v1/predict", json={"documents": TEST[:1]}).json()["predictions"]
    assert answer["scores"] == accurate.predict(TEST[:1])[0].scores


def test_the_network_is_a_module_whose_head_takes_the_embedded_documents(accurate, model):
    assert any(name.startswith("passages.transformer.") for name, _ in accurate.network.named_parameters())
    vectors = model.embed([*TEST, {"text": ""}])
    assert vectors.shape == (len(TEST) + 1, QUICK["embeddings"]["width"]) and not vectors[-1].any()
    (read,), _ = model._predictor.read(list(model._read(TEST, None)))
    logits = model.network.heads["en"](torch.from_numpy(vectors[:-1]))
    np.testing.assert_allclose(logits.detach(), read.scores.signals["network"], atol=1e-4)


def test_without_its_ridge_a_probe_is_fishers_discriminant(monkeypatch):
    generator = np.random.default_rng(0)
    classes = generator.choice(3, 6000, p=[0.6, 0.3, 0.1])
    states = (np.eye(3, 5)[classes] + generator.normal(size=(6000, 5)) @ generator.random((5, 5))).astype("f")
    monkeypatch.setattr(probes, "_RIDGE", 0)
    monkeypatch.setattr(probes, "embedded_names", lambda *_: np.zeros((3, 5), "f"))
    label_set = LabelSet(list("abc"), np.bincount(classes).tolist(), False, "en")
    probe = probes._from_documents(label_set, iter([(states, csr_array(np.eye(3)[classes]))]), None)
    expected = LinearDiscriminantAnalysis().fit(states, classes).predict(states)
    assert (probe(states).argmax(axis=1) == expected).mean() > 0.995


def test_a_set_from_names_joins_the_trained_ones(accurate, tmp_path):
    (path := tmp_path / "sky.csv").write_text("id,name\nw,weather\nf,football\n")
    extended = accurate.extend({"vocabulary": path, "label_set": "sky"})
    assert list(extended.predict(TEST[:1])[0].label_sets) == ["en", "sky"]
    assert all_scores(extended, TEST) == all_scores(accurate, TEST)


def test_the_probe_learns_an_added_label(tiny):
    model = quick(articles(200, 0), model__transformer={"name": tiny, "quantise": False})
    extended = model.extend(articles(250, 1, subjects=range(5)), update="heads")
    old, new = (
        version._stored.network_with_heads.passages.probes["en"].weight for version in (model, extended)
    )
    np.testing.assert_array_equal(new[:4], old)
    assert (
        np.linalg.norm(new[4] - old.mean(axis=0)) > np.linalg.norm(old - old.mean(axis=0), axis=1).min() / 2
    )


def test_a_student_reads_its_teachers_columns(tmp_path):
    rows = [f"{row['text']},{row['labels'][0]},{len(row['text']) % 2}" for row in articles(120, 0)]
    (path := tmp_path / "cms.csv").write_text("\n".join(["text,section,tags", *rows]))
    sets = {"section": "section", "tags": "tags"}
    teacher = quick({"languages": {"en": {"train": path, "label_sets": sets}}})
    student = teacher.distil([{"text": row["text"], "lang": "en"} for row in articles(120, 1)])
    assert [result["label_set"] for result in student.evaluate(path, lang="en")["results"]] == list(sets)
