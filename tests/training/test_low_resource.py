from collections import Counter

import numpy as np
import pytest
from helpers import languages, quick, sample

from mhan.training.examples import Examples

GERMAN = sample("de")[:12]


@pytest.fixture
def drawn(monkeypatch):
    """For each language, how often training drew each document."""
    counts, original = {}, Examples.labelled_batch

    def recording(self, chosen, *args):
        counts.setdefault(self.make_batch.lang, Counter()).update(chosen.tolist())
        return original(self, chosen, *args)

    monkeypatch.setattr(Examples, "labelled_batch", recording)
    return counts


def mixed(below, **overrides):
    return quick(sample("en") + GERMAN, split__dev=0, training__scarce_below=below, **overrides)


def with_residuals(model):
    return list(model._stored.network.residuals)


@pytest.mark.parametrize(
    ("below", "repeats", "expected"), [(12, 3, {"en", "de"}), (13, 3, {"en"}), (12, 1, {"en"})]
)
def test_a_language_with_few_documents_or_few_tokens_has_no_residuals(below, repeats, expected):
    german = [row | {"text": " ".join([row["text"]] * repeats)} for row in GERMAN]
    model = quick(sample("en") + german, split__dev=0, training__scarce_below=below)
    assert set(with_residuals(model)) == expected


def test_a_scarce_language_fills_an_epoch_and_learns_from_its_labels_names(drawn):
    model = mixed(13, training__max_epochs=1, training__min_epoch_steps=1)
    assert len(drawn["de"]) == len(GERMAN) + len(model.label_sets["de"])
    assert drawn["de"].total() == drawn["en"].total() == len(sample("en"))
    assert model._stored.spec.languages["de"].documents == len(GERMAN)


def test_the_network_knows_a_label_by_a_name_that_no_document_holds():
    names = {"Sport": "qqq", "Wirtschaft": "1234", "Kultur": "xyxy"}
    rows = [{**row, "labels": [names[row["labels"][0]]]} for row in GERMAN]
    rows.append({**rows[0], "id": "letters", "text": "q x y 1 2 3 4"})
    model = quick(rows, split__dev=0, training__scarce_below=50, model__lexical=False, training__max_epochs=6)
    assert [each.labels[0] for each in model.predict(list(names.values()), lang="de")] == list(names.values())


def test_a_language_gains_residuals_only_from_enough_documents_to_choose_their_tokens():
    low_resource = mixed(13)
    assert "de" not in with_residuals(low_resource.extend(sample("de")[12:20], update="heads"))
    assert "de" in with_residuals(low_resource.extend(sample("de")[12:], update="heads"))


def test_without_balance_a_scarce_language_is_not_repeated(drawn):
    mixed(13, training__max_epochs=1, training__min_epoch_steps=1, training__balance=0)
    assert set(drawn["de"].values()) == {1}


def test_under_frozen_layers_and_old_labels_a_scarce_language_keeps_its_residuals():
    rows = [{**row, "labels": ["sport" if row["labels"] == ["Sport"] else "business"]} for row in GERMAN]
    base = quick(languages("en"), training__scarce_below=30)
    extended = base.extend(rows, overrides={"label_set": "en"})
    assert np.abs(extended._stored.network.residuals["de"].rows).max() > 0
    assert with_residuals(base.extend(GERMAN)) == ["en"]


def test_labels_whose_names_have_no_token_do_no_harm():
    rows = [{**row, "labels": ["-" if row["labels"] == ["Sport"] else "_"]} for row in sample("de")]
    assert quick(rows, training__scarce_below=300).evaluate(rows)["results"][0]["accuracy"] > 0.9
