"""A scorer that the package knows nothing of works in every operation."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from helpers import all_scores, quick, scorer_of
from made_up import articles

import mhan
from mhan.model import Route
from mhan.scorers.base import Scorer, State, UsualWeight

TEST = [{"text": "zebra " + row["text"], "lang": "en"} for row in articles(20, 1)]


@dataclass(frozen=True, eq=False)
class ZebraScorer(Scorer):
    """Each zebra in a text adds `worth` (labels,) to the logits."""

    worth: np.ndarray
    kind = "zebra"
    usual_weights = {"zebra": UsualWeight(1, 1, 1)}  # noqa: RUF012
    multilingual = True

    def score(self, batch, candidates):
        zebras = np.float32([document.full_text.count("zebra") for document in batch.documents])
        return {"zebra": zebras[:, None] * (self.worth if candidates is None else self.worth[candidates])}

    def evidence(self, batch, attribution):
        text = batch.documents[0].full_text
        is_zebra = np.float32([text[start:end] == "zebra" for start, end in batch.spans])
        return np.outer(is_zebra, self.worth[attribution.candidates] @ attribution.directions["zebra"])

    def with_labels(self, label_set):
        return ZebraScorer(np.pad(self.worth, (0, len(label_set) - len(self.worth))))

    def state(self):
        return State({}, {"worth": self.worth})

    @classmethod
    def from_state(cls, state, sizes):
        return cls(state.arrays["worth"])


@pytest.fixture(scope="module", params=["flat", "tree"])
def model(request):
    stored = quick(articles(100, 0), model__solver=request.param)._stored
    classifier, zebra = stored.classifier(Route("en", "en")), ZebraScorer(np.float32([0, 0, 40, 0]))
    combiner = classifier.combiner.with_weights({"zebra": 1})
    classifier = replace(classifier, scorers=(*classifier.scorers, zebra), combiner=combiner)
    return mhan.Model(replace(stored, classifiers=stored.classifiers | {Route("en", "en"): classifier}))


def says_sport(model):
    return all(prediction.labels == ["sport"] for prediction in model.predict(TEST))


def test_it_predicts_and_explains(model):
    start, end, _ = model.explain(TEST[0]).evidence["sport"][0]
    assert says_sport(model) and TEST[0]["text"][start:end] == "zebra"


def test_it_is_saved_and_described(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = mhan.load(tmp_path / "model")
    assert all_scores(loaded, TEST) == all_scores(model, TEST)
    assert loaded.info()["parameters"]["zebra"] == 4


def test_calibration_weighs_it(model):
    misleading = [row | {"text": "zebra " + row["text"]} for row in articles(200, 2)]
    assert not says_sport(model.calibrate(misleading, precision=0.6))


def test_an_extension_keeps_it_and_gives_it_to_a_new_language(model):
    grown = model.extend(articles(60, 3, subjects=range(5)), update="heads")
    assert says_sport(grown) and scorer_of(grown, "zebra").worth.tolist() == [0, 0, 40, 0, 0]
    assert scorer_of(model.extend(articles(40, 4, "de"), overrides={"label_set": "en"}), "zebra", "de", "en")
