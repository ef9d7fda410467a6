"""Models of each format, which every release must open with the same scores. Never regenerate them.

`dense` has subword and fastText embeddings, multi-label, sparse and unspaced lexical terms, and an adapted
language. `recurrent` has a vector file, GRUs and entmax. `style` has style features, and a language without
residuals. `archive` has two label sets with label trees, a vocabulary and thresholds for `auto`. They
were trained on the model-written sample. `short` learnt from made-up words, and treats short texts apart.
`edited` learnt from made-up words too, split by date. It has a flat set with word pairs and a set with a
label tree, each with a cascade, unused concepts, merged labels and a guarantee.
"""

import json
import pickle
from pathlib import Path

import pytest
from helpers import all_scores, sample
from made_up import SUBJECTS, articles

import mhan
from mhan.storage.layout import FORMAT

HERE = Path(__file__).parent
EXPECTED = {
    f"format-{version}/{name}": cases
    for version in range(1, FORMAT + 1)
    for name, cases in json.loads((HERE / f"format-{version}" / "expected.json").read_bytes()).items()
}


@pytest.mark.parametrize("name", EXPECTED)
def test_a_stored_model_gives_its_scores_also_after_saving_again(name, tmp_path):
    mhan.load(HERE / name).save(tmp_path / "again")
    for model in (mhan.load(HERE / name), mhan.load(tmp_path / "again")):
        for case in EXPECTED[name]:
            (prediction,) = model.predict(case["document"], label_set=case["label_set"], top_k=99)
            assert (prediction.setting, prediction.labels) == (case["setting"], case["labels"])
            assert prediction.scores == pytest.approx(case["scores"], abs=1e-4)
            assert prediction.names == case.get("names")
            if "auto" in case:
                assert (
                    model.predict(case["document"], label_set=case["label_set"], auto=True)[0].labels
                    == case["auto"]
                )


def test_a_stored_model_can_be_described_explained_and_extended():
    model = mhan.load(HERE / "format-1" / "dense")
    assert model.info()["versions"]["format"] == 1
    assert model.explain(sample("en", "test")[0]).evidence
    extended = model.extend(sample("en", "test"), update="all")
    assert (extended.label_sets, extended.info()["versions"]["format"]) == (model.label_sets, FORMAT)


@pytest.mark.parametrize(
    ("name", "label_set"),
    [("format-2/style", "en"), ("format-3/combined", "tags"), ("format-3/accurate", "desk")],
)
def test_an_old_model_takes_a_split_by_date_a_vocabulary_and_a_rename_at_once(name, label_set, tmp_path):
    old = mhan.load(HERE / name)
    labels = old.label_sets[label_set]
    rows = [
        row | {"labels": [labels[SUBJECTS.index(row["labels"][0])]], "date": f"{1900 + number}-01-01"}
        for number, row in enumerate(articles(80, 11, subjects=range(len(labels))))
    ]
    rows[0]["labels"], rows[-1]["labels"] = ["oldest"], ["newest"]
    (vocabulary := tmp_path / "v.csv").write_text(
        "\n".join(["id", *labels, *(f"idea{n}" for n in range(30))])
    )
    overrides = {"vocabulary": str(vocabulary), "split.by": "date", "labels.rename": {labels[0]: "first"}}
    model = old.extend(rows, update="heads", overrides=overrides | {"label_set": label_set})
    assert {"first", "oldest", "newest", "idea7"} <= set(model.label_sets[label_set])
    assert sum(model.predict(row)[0].labels[0] == "first" for row in rows if row["labels"] == labels[:1]) > 10
    model.save(tmp_path / "new")
    assert all_scores(mhan.load(tmp_path / "new"), rows) == all_scores(model, rows)


def test_a_model_of_format_1_is_extended_as_it_was_trained():
    extended = mhan.load(HERE / "format-1" / "dense").extend(sample("en", "test"), update="heads")
    config = extended._stored.spec.config
    assert (config.model.style, config.training.scarce_below) == (False, 0)


def test_a_model_that_was_pickled_in_format_2_loads():
    """As `pickle.dumps` wrote it then: a call of `_from_files` with the folder's files and a name."""
    files = {path.name: path.read_bytes() for path in (HERE / "format-2" / "style").iterdir()}
    arguments = pickle.dumps((files, "style"), protocol=3)[2:-1]
    model = pickle.loads(b"\x80\x03cmhan.api\n_from_files\n" + arguments + b"R.")
    for case in EXPECTED["format-2/style"]:
        assert model.predict(case["document"], label_set=case["label_set"])[0].labels == case["labels"]
