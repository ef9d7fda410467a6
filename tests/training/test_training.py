import csv
import logging
import sys
from collections import Counter

import numpy as np
import pytest
from helpers import SAMPLE, all_scores, languages, quick, sample, write_jsonl

import mhan
from mhan import MhanError
from mhan.config.schema import TrainingSettings
from mhan.embeddings.tokenised import Tokenised
from mhan.storage.layout import network_arrays
from mhan.training import module
from mhan.training.examples import Examples
from mhan.training.schedule import epoch_steps


def same_weights(first, second):
    ours, theirs = (network_arrays(version._stored.network_with_heads) for version in (first, second))
    return all(np.array_equal(array, theirs[name]) for name, array in ours.items())


def test_the_same_seed_gives_the_same_model():
    first, again, other = (quick(languages("en", "es"), training__seed=seed) for seed in (1, 1, 2))
    assert same_weights(first, again)
    assert all_scores(first, sample("es", "test")) == all_scores(again, sample("es", "test"))
    assert all_scores(first, sample("es", "test")) != all_scores(other, sample("es", "test"))


def test_the_best_weights_on_dev_are_kept(monkeypatch):
    def train(epochs):
        scores = iter([0.5, 0.9, 0.6])
        monkeypatch.setattr(module, "_score", lambda *args: next(scores))
        return quick(sample("en"), training__max_epochs=epochs, training__schedule="constant")

    longer = train(3)
    assert longer.metrics["best_epoch"] == 2
    assert same_weights(longer, train(2))


def test_test_documents_and_zero_shot_languages_choose_nothing(tmp_path):
    wrong = write_jsonl(
        tmp_path / "wrong.jsonl", [{**row, "labels": ["sport"]} for row in sample("fr", "test")]
    )
    first, second = (
        quick(languages("en", fr={"dev": str(path), "test": str(path), "label_set": "en"}))
        for path in (SAMPLE / "fr.test.jsonl", wrong)
    )
    assert all_scores(first, sample("fr", "test")) == all_scores(second, sample("fr", "test"))


def test_one_export_is_routed_by_row_and_its_columns_are_remembered(tmp_path):
    rows = [*sample("en"), *sample("de")]
    with (tmp_path / "cms.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(
            [["Nr", "Dienst", "Wann", "Zeile", "Vorn", "Rest", "Fach"]]
            + [
                [
                    row["id"],
                    row["lang"].upper(),
                    f"{1900 + number}-01-01",
                    row["title"],
                    *row["text"].split(" ", 1),
                    row["labels"][0],
                ]
                for number, row in enumerate(rows)
            ]
        )
    columns = {
        "id": "Nr",
        "lang": "Dienst",
        "date": "Wann",
        "title": "Zeile",
        "text": ["Vorn", "Rest"],
        "labels": "Fach",
    }
    model = quick(
        {
            "train": tmp_path / "cms.csv",
            "columns": columns,
            "split": {"by": "date", "dev": 0.2, "test": 0.2},
            "labels": {"exclude": ["Kultur"], "rename": {"technology": "business"}},
            "languages": {"de": {"weight": 2, "sample": 10}},
        }
    )
    assert model.label_sets == {"de": ["Sport", "Wirtschaft"], "en": ["business", "politics", "sport"]}
    # A dev split by date is learnt in the end, unless the language is sampled.
    assert {lang: entry["documents"] for lang, entry in model.info()["languages"].items()} == {
        "de": 10,
        "en": 48,
    }
    newest = Counter(row["labels"][0].replace("technology", "business") for row in sample("en")[-12:])
    test = next(
        result for result in model.metrics["results"] if (result["lang"], result["split"]) == ("en", "test")
    )
    assert {
        label: scores["support"] for label, scores in test["per_label"].items() if scores["support"]
    } == newest
    assert [prediction.id for prediction in model.predict(tmp_path / "cms.csv")] == [
        row["id"] for row in rows
    ]
    assert [result["unseen_labels"] for result in model.evaluate(tmp_path / "cms.csv")["results"]] == [[], []]


def test_a_stray_detection_does_not_become_a_language(caplog):
    rows = [
        {"text": row["text"], "labels": row["labels"]}
        for row in [*sample("en"), *sample("de"), sample("fr", "test")[0]]
    ]
    model = quick([*rows, {"text": "", "labels": ["sport"]}, {"text": "No label here."}])
    assert model.languages == ["en", "de"]
    assert '1 detected as "fr" and taken for "en", the first at document 97' in caplog.text
    assert "1 skipped (no text)" in caplog.text
    assert "1 skipped (no label)" in caplog.text


def test_a_few_foreign_articles_under_the_same_labels_get_no_classifier():
    rows = [{**row, "lang": ""} for row in [*sample("en"), *sample("fr", "test")[:6]]]
    assert quick(rows, training__max_epochs=1).languages == ["en"]


def test_a_label_set_may_be_named_as_its_language_is_written():
    french = {"train": str(SAMPLE / "fr.test.jsonl"), "label_set": "en-GB", "embeddings": {"width": 24}}
    model = quick({"languages": {"en-GB": {"train": str(SAMPLE / "en.train.jsonl")}, "fr": french}})
    assert (list(model.label_sets), model.info()["languages"]["fr"]["embeddings"]) == (["en"], "learned")


def test_a_folders_test_file_is_held_out_and_a_label_separator_is_remembered(tmp_path):
    for split in ("train", "test"):
        write_jsonl(
            tmp_path / f"{split}.jsonl",
            [{**row, "labels": f"{row['labels'][0]};news"} for row in sample("en", split)],
        )
    model = quick(tmp_path, label_separator="none", training__max_epochs=1)
    assert [(result["split"], result["documents"]) for result in model.metrics["results"]] == [
        ("dev", 6),
        ("test", 16),
    ]
    assert model.evaluate(tmp_path / "test.jsonl")["results"][0]["unseen_labels"] == []


def test_a_language_that_the_detector_lacks_is_found_by_what_it_is_taken_for():
    model = quick([{**row, "lang": "gsw"} for row in sample("de")] + sample("en"), training__max_epochs=1)
    assert model.predict(sample("de", "test")[0]["text"])[0].lang == "gsw"


@pytest.mark.parametrize(
    "rows",
    [
        [("Goal", "sport")],
        [("Goal", "sport"), ("Vote", "politics")],
        [("word " * 3000, "long"), ("".join(map(chr, range(0x4E00, 0x5E00))), "wide")],
        [(row["text"], row["labels"]) for row in sample("en")[:17]],
    ],
    ids=["one", "two", "long lines and many characters", "seventeen"],
)
def test_tiny_and_odd_corpora(rows):
    model = quick(rows, training__batch_size=16, training__max_epochs=1)
    predictions = model.predict([text for text, _ in rows])
    right = [
        prediction.labels == np.ravel(row[1]).tolist()
        for prediction, row in zip(predictions, rows, strict=True)
    ]
    assert np.mean(right) > 0.8


def test_a_hundred_languages_share_one_label_set():
    codes = [f"q{first}{second}" for first in "abcd" for second in "abcdefghijklmnopqrstuvwxy"]
    rows = [
        {"text": f"{word} {code}", "labels": [word], "lang": code}
        for code in codes
        for word in ("goal", "vote")
    ]
    model = quick(rows, label_set="all", model__lexical=False)
    assert (len(model.languages), list(model.label_sets)) == (100, ["all"])
    assert [prediction.labels for prediction in model.predict(rows)] == [row["labels"] for row in rows]


def corpus(**sizes):
    def examples(count):
        documents = Tokenised(np.zeros(10 * count, int), np.full(count, 10), np.ones(count, int))
        return Examples(documents, {}, False, None)

    return {lang: examples(count) for lang, count in sizes.items()}


def test_steps_mix_languages_and_small_ones_are_repeated_within_bounds():
    steps = epoch_steps(corpus(en=3000, de=2500, fr=2000, fa=40), TrainingSettings(batch_tokens=100), epoch=0)
    batches = [batch for step in steps for batch in step]
    drawn = {
        lang: np.bincount(np.concatenate([chosen for code, chosen in batches if code == lang]))
        for lang in ("en", "fa")
    }
    assert set(drawn["en"]) == {1}
    assert set(drawn["fa"]) == {3}
    assert max(len(documents) for _, documents in batches) == 10
    assert np.mean([len({lang for lang, _ in step}) == 2 for step in steps]) > 0.9


def test_with_full_balance_every_step_holds_every_language():
    steps = epoch_steps(
        corpus(en=800, de=100, ar=50), TrainingSettings(balance=1, languages_per_step=8, batch_size=16), 0
    )
    assert {tuple(lang for lang, _ in step) for step in steps} == {("en", "de", "ar")}


def test_divergence_stops_with_advice():
    with pytest.raises(MhanError, match=r"diverged.*learning_rate"):
        quick(sample("en"), preset="pappas2017", training__learning_rate=1e30)


def test_the_preset_of_pappas_reads_thirty_whole_words_of_a_sentence():
    model = quick(sample("de"), preset="pappas2017", training__max_epochs=1)
    text = " ".join(["Urteilsgründe"] * 29 + ["Tor", "Bank"])
    (sentence,) = model.explain(text, lang="de").sentences
    assert [text[word.start : word.end] for word in sentence.words] == text.split()[:30]


def test_more_labels_than_the_solver_takes_at_once():
    rows = [
        {"text": f"w{n}x and {word}", "labels": [f"{n}"], "lang": "en"} for n in range(150) for word in "ab"
    ]
    model = quick(rows, split__dev=0, training__max_epochs=1)
    assert [prediction.labels for prediction in model.predict(rows)] == [row["labels"] for row in rows]


def test_length_limits_are_reported(caplog):
    model = quick(sample("en"), model__max_sentences=1, model__lexical=False, training__max_epochs=1)
    assert caplog.text.count("limits") == 1 and "54 of 54 in en" in caplog.text
    assert all_scores(model, ["A goal. A vote."], lang="en") == all_scores(
        model, ["A goal. A bank."], lang="en"
    )


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({}, "nothing to train on"),
        ({"train": "missing.csv"}, "missing.csv"),
        (
            languages("en", fr={"test": str(SAMPLE / "fr.test.jsonl"), "label_set": "enn"}),
            'did you mean "en"',
        ),
        (
            languages("en", "de", fr={"test": str(SAMPLE / "fr.test.jsonl")}),
            "languages.fr: it has no training documents",
        ),
        (languages("es", es={"multi_label": False}), r"es.train.jsonl:\d+: has the labels"),
        (languages("en", en={"labels": {"min_count": 99}}), "no document in .en. is left"),
        (languages("en", en={"split": {"by": "date"}}), "en.train.jsonl:1: no date"),
        (languages("en", EN={}), "stands twice"),
        ({**languages("en"), "model": {"encoder": "bigur"}}, 'did you mean "bigru"'),
        ({**languages("en"), "training": {"logger": "wandb"}}, "pip install wandb"),
        ({**languages("en"), "training": {"precision": "8"}}, "training.precision"),
    ],
)
def test_mistakes_are_found_before_training(config, message, caplog, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    caplog.set_level(logging.INFO)
    with pytest.raises(MhanError, match=message):
        quick(config)
    assert "Epoch" not in caplog.text


def test_an_installed_encoder_plugs_in(tmp_path, monkeypatch):
    (tmp_path / "gated.py").write_text(
        "import torch\n"
        "class Gated(torch.nn.Linear):\n"
        "    def __init__(self, input_size, hidden_size, factor):\n"
        "        super().__init__(input_size, 2 * hidden_size * factor)\n"
        "        self.output_size = hidden_size * factor\n"
        "    def forward(self, states, lengths):\n"
        "        assert lengths.sum() == len(states)\n"
        "        return torch.nn.functional.glu(super().forward(states))\n"
    )
    (installed := tmp_path / "gated-1.0.dist-info").mkdir()
    (installed / "METADATA").write_text("Metadata-Version: 2.1\nName: gated\nVersion: 1.0\n")
    (installed / "entry_points.txt").write_text("[mhan.encoders]\nglu = gated:Gated\n")
    with monkeypatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        quick(sample("en"), model__encoder={"name": "glu", "factor": "3"}).save(tmp_path / "model")
        model = mhan.load(tmp_path / "model")
        assert model._stored.network_with_heads.heads["en"].weight.shape == (4, 60)
        assert model.evaluate(sample("en", "test"))["results"][0]["accuracy"] > 0.7
    assert "Gated" not in (tmp_path / "model" / "mhan.json").read_text()
    with pytest.raises(MhanError, match='no encoder "glu" is installed'):
        mhan.load(tmp_path / "model").predict("A goal.")


def test_labels_are_judged_as_they_will_be_learnt(caplog):
    rows = [row | {"labels": [row["labels"][0].title()]} for row in sample("en")[::2]] + sample("en")[1::2]
    rename = {label.title(): label for row in rows[-30:] for label in row["labels"]}
    quick(rows, labels={"rename": rename, "exclude": ["sport"]})
    assert "Politics" not in caplog.text and "with no labels" not in caplog.text
    quick(rows)
    assert "Politics" in caplog.text
