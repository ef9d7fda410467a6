"""Models of format 1, which every release must open with the same scores. Never regenerate them.

`dense` has subword and fastText embeddings, multi-label, sparse and unspaced lexical terms, and an adapted
language. `recurrent` has a vector file, GRUs and entmax. They were trained on the model-written sample.
"""

import json
from pathlib import Path

import pytest
from helpers import sample

import mhan

FOLDER = Path(__file__).parent / "format-1"
EXPECTED = json.loads((FOLDER / "expected.json").read_bytes())


@pytest.mark.parametrize("name", EXPECTED)
def test_a_stored_model_gives_its_scores_also_after_saving_again(name, tmp_path):
    mhan.load(FOLDER / name).save(tmp_path / name)
    for model in (mhan.load(FOLDER / name), mhan.load(tmp_path / name)):
        for case in EXPECTED[name]:
            (prediction,) = model.predict(case["document"], label_set=case["label_set"], top_k=99)
            assert (prediction.setting, prediction.labels) == (case["setting"], case["labels"])
            assert prediction.scores == pytest.approx(case["scores"], abs=1e-4)


def test_a_stored_model_can_be_described_explained_and_extended():
    model = mhan.load(FOLDER / "dense")
    assert model.info()["versions"]["format"] == 1
    assert model.explain(sample("en", "test")[0]).evidence
    assert model.extend(sample("en", "test"), update="all").label_sets == model.label_sets
