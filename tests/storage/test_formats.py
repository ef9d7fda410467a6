"""Models of each format, which every release must open with the same scores. Never regenerate them.

`dense` has subword and fastText embeddings, multi-label, sparse and unspaced lexical terms, and an adapted
language. `recurrent` has a vector file, GRUs and entmax. `style` has style features, and a language without
residuals. `archive` has two label sets with label trees, a vocabulary and thresholds for `auto`. They
were trained on the model-written sample. `short` learnt from made-up words, and treats short texts apart.
"""

import json
import pickle
from pathlib import Path

import pytest
from helpers import sample

import mhan
from mhan.storage.layout import FORMAT

HERE = Path(__file__).parent
EXPECTED = {
    f"format-{version}/{name}": cases
    for version in range(1, FORMAT)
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
