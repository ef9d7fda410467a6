"""A document's weight, and labels that a language model gave."""

import math

import numpy as np
import pytest
import torch
from helpers import quick, sample, write_jsonl
from made_up import articles
from scipy.sparse import csr_array

import mhan
from mhan.data.document import Columns, ReadOptions
from mhan.data.label_set import LabelSet
from mhan.io.reader import read_files, read_objects
from mhan.model import Route
from mhan.scorers.linear.svm import fit_duals
from mhan.training.examples import BatchTargets
from mhan.training.module import _label_loss

FROM_LLM = {"source": "llm:tiny", "weight": 0.5}


def read(rows, column=None):
    return list(read_objects(rows, ReadOptions(Columns(weight=column), need_labels=True)))


def test_a_records_weight_and_source_are_read():
    extras = [
        {},
        {"weight": 2},
        {"weight": "0,25"},
        {"weight": None},
        {"weight": "3 kg", "source": "AP"},
        FROM_LLM,
    ]
    rows = [{"text": "A text.", "labels": ["a"], **extra} for extra in extras]
    assert [document.weight for document in read(rows)] == [1, 2, 0.25, 1, 1, 0.5]
    assert [document.source for document in read(rows)] == [None] * 5 + ["llm:tiny"]
    assert {document.weight for document in read(rows, "none")} == {1}


def test_a_tables_weight_counts_only_where_it_is_named(tmp_path):
    path = tmp_path / "parcels.csv"
    path.write_text("text,label,weight,Trust\nA heavy box.,a,12,0.5\nA letter.,b,0.02,\n")

    def weights(column):
        options = ReadOptions(Columns(weight=column), need_labels=True)
        return [document.weight for document in read_files([path], options)]

    assert (weights(None), weights("trust")) == ([1, 1], [0.5, 1])
    with pytest.raises(mhan.MhanError, match='no column "votes"'):
        weights("votes")


@pytest.mark.parametrize("weight", [-1, math.inf, "heavy"])
def test_a_bad_weight_is_refused_with_its_place(weight):
    with pytest.raises(mhan.MhanError, match=r"document 1: the weight is .* 0 or more"):
        read([{"text": "A text.", "labels": ["a"], "w": weight}], "w")


def test_an_answer_in_a_queue_is_a_persons():
    row = {"text": "A text.", "labels": ["a"], "mhan_suggestion": "b", "mhan_correct": "b", **FROM_LLM}
    (document,) = read([row])
    assert (document.labels, document.weight, document.source) == (("b",), 1, None)


def test_to_the_svm_a_weight_of_two_is_the_document_twice():
    generator = np.random.default_rng(0)
    rows, signs = generator.normal(size=(12, 3)), generator.choice([-1.0, 1.0], (12, 1))

    def solved(chosen, costs):
        design = csr_array(rows[chosen])
        duals = fit_duals(lambda duals: design @ (design.T @ duals), signs[chosen], 0 * signs[chosen], costs)
        return design.T @ duals

    weighted = solved(np.arange(12), np.repeat([2.0, 1.0], 6)[:, None])
    np.testing.assert_allclose(weighted, solved(np.r_[:6, :12], np.ones((18, 1))), atol=0.01)


@pytest.mark.parametrize("loss", ["softmax", "sigmoid", "sampled softmax"])
def test_to_the_network_a_weight_of_two_is_the_document_twice(loss):
    label_set = LabelSet(list("abc"), [1] * 3, loss != "softmax", "en", loss=loss)
    logits, values = torch.arange(6.0).reshape(2, 3).sin(), torch.eye(3)[:2]

    def total(rows, weights):
        known, weights = values[rows] >= 0, torch.tensor(weights)[:, None]
        return _label_loss(
            label_set,
            logits[rows],
            BatchTargets(torch.arange(3), values[rows], known, torch.zeros(3), weights),
        )

    torch.testing.assert_close(total([0, 1], [2.0, 1.0]), total([0, 0, 1], [1.0] * 3))


@pytest.mark.parametrize("solver", ["flat", "tree"])
def test_few_heavy_documents_outweigh_many_light_ones(solver):
    swapped = {"arts": "money", "money": "arts"}
    wrong = [
        row | {"labels": [swapped[row["labels"][0]]], "weight": 0.01}
        for row in articles(150, 1, subjects=range(2))
    ]
    model = quick(articles(50, 2, subjects=range(2)) + wrong, model__solver=solver, split__dev=0)
    assert model.evaluate(articles(100, 3, subjects=range(2)))["results"][0]["accuracy"] > 0.65


def test_peoples_labels_replace_a_language_models_and_its_scores_are_agreement(tmp_path, run_cli):
    rows = articles(80, 1)
    guessed = [row | {"labels": ["guess"], **FROM_LLM} for row in rows[:10]]
    ignored = [row | {"labels": ["ignored"], "weight": 0} for row in articles(5, 2)]
    model = quick([*guessed, *rows[:10], *(row | FROM_LLM for row in rows[10:]), *ignored])
    assert sorted(model.label_sets["en"]) == ["arts", "money", "sport", "state"]
    assert model._stored.spec.seen(Route("en", "en")).documents <= len(rows)
    model.save(tmp_path / "model")
    assert "agreement with it" in (tmp_path / "model" / "README.md").read_text("utf-8")
    assert "accuracy" not in run_cli("info", tmp_path / "model").out


def test_a_language_models_labels_give_agreement_and_no_guarantee(model, model_folder, tmp_path, run_cli):
    rows = sample("en", "test")
    path = write_jsonl(tmp_path / "llm.jsonl", [row | FROM_LLM for row in rows])
    run = run_cli("evaluate", model_folder, path, "--html", tmp_path / "page.html")
    assert "agreement" in run.out and "accuracy" not in run.out
    assert "<th>agreement</th>" in (tmp_path / "page.html").read_text("utf-8")
    (mixed,) = model.evaluate([*(row | FROM_LLM for row in rows), *rows[:4]])["results"]
    assert (mixed["documents"], mixed["llm_labelled"]) == (len(rows), len(rows) - 4)
    with pytest.raises(mhan.MhanError, match="a guarantee needs people's labels"):
        model.calibrate(path)
