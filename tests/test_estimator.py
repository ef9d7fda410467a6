import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import QUICK, sample
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MultiLabelBinarizer

from mhan import MhanClassifier, MhanError

ENGLISH, SPANISH = pd.DataFrame(sample("en")), pd.DataFrame(sample("es"))
TEXTS, LABELS = ENGLISH.text.tolist(), ENGLISH.labels.str[0].tolist()


def classifier(**parameters):
    return MhanClassifier(**{"lang": "en", "max_epochs": 1, "overrides": QUICK} | parameters)


@pytest.fixture(scope="module")
def fitted():
    return classifier(lang=None, max_epochs=2).fit(TEXTS, LABELS)


def test_labels_and_probabilities_agree(fitted):
    probabilities = fitted.predict_proba(TEXTS)
    assert fitted.classes_.tolist() == sorted(set(LABELS))
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert fitted.classes_[probabilities.argmax(axis=1)].tolist() == fitted.predict(TEXTS).tolist()
    assert fitted.score(TEXTS, LABELS) > 0.8
    assert fitted.model_.predict(TEXTS[:1])[0].labels == fitted.predict(TEXTS[:1]).tolist()


@pytest.mark.parametrize(
    "wrap",
    [np.array, pd.Series, lambda texts: pd.DataFrame({"text": texts}), lambda texts: np.array([texts]).T],
)
def test_texts_come_in_any_container(fitted, wrap):
    assert fitted.predict_proba(wrap(TEXTS[:3])) == pytest.approx(fitted.predict_proba(TEXTS[:3]))


def test_it_pickles_and_clones(fitted):
    assert pickle.loads(pickle.dumps(fitted)).predict_proba(TEXTS) == pytest.approx(
        fitted.predict_proba(TEXTS)
    )
    assert clone(fitted).get_params() == fitted.get_params()
    with pytest.raises(NotFittedError):
        clone(fitted).predict(TEXTS)


def test_a_text_that_the_model_refuses_still_gets_an_answer(fitted, caplog):
    probabilities = fitted.predict_proba(["", sample("de")[0]["text"]])
    assert probabilities[0] == pytest.approx([LABELS.count(label) / len(LABELS) for label in fitted.classes_])
    assert probabilities[1] != pytest.approx(probabilities[0])
    assert "2 texts are read as" in caplog.text
    assert fitted.predict_proba([]).shape == (0, 4)


def test_languages_share_one_label_set_and_integers_keep_their_order():
    frame = pd.DataFrame(sample("en") + sample("de"))
    numbers = np.where(frame.labels.str[0].str.lower() == "sport", 10, 2)
    fitted = classifier(max_epochs=2).fit(frame, numbers)
    assert fitted.model_.languages == ["en", "de"] and len(fitted.model_.label_sets) == 1
    assert fitted.classes_.tolist() == [2, 10]
    assert (
        fitted.predict_proba(frame)[numbers == 10, 1].mean()
        > fitted.predict_proba(frame)[numbers == 2, 1].mean()
    )


def test_several_labels_are_answered_in_the_form_given():
    lists = classifier().fit(SPANISH, SPANISH.labels)
    binariser = MultiLabelBinarizer().fit(SPANISH.labels)
    truth = binariser.transform(SPANISH.labels)
    assert lists.classes_.tolist() == binariser.classes_.tolist()
    decided = binariser.transform(lists.predict(SPANISH))
    assert lists.score(SPANISH, SPANISH.labels) == (decided == truth).all(axis=1).mean()

    # A fold may have no example of a label.
    matrix = classifier().fit(SPANISH, csr_array(np.pad(truth, ((0, 0), (0, 1)))))
    probabilities = matrix.predict_proba(SPANISH)
    assert matrix.predict(SPANISH).shape == probabilities.shape == (len(truth), truth.shape[1] + 1)
    assert not probabilities[:, -1].any()
    assert probabilities[:, :-1][truth == 1].mean() > probabilities[:, :-1][truth == 0].mean()


def test_cross_validation_of_a_pipeline():
    pipeline = make_pipeline(FunctionTransformer(np.char.lower), classifier())
    scores = cross_val_score(pipeline, TEXTS, LABELS, cv=2, scoring="neg_log_loss", error_score="raise")
    assert scores.shape == (2,) and np.isfinite(scores).all()


def test_grid_search_sets_parameters_above_the_overrides():
    split = [(np.arange(40), np.arange(40, 60))]
    search = GridSearchCV(classifier(), {"share": ["none"]}, cv=split, error_score="raise").fit(TEXTS, LABELS)
    model = search.best_estimator_.model_
    assert model.info()["share"] == "none" and len(model.metrics["history"]) == 1


@pytest.mark.parametrize(
    ("texts", "labels", "reason"),
    [
        (["a", "b"], ["x"], "2 texts and y has 1"),
        (["a", "b"], ["x", None], "row 1 has a blank"),
        (["a", "b"], ["x", 1], "mixes"),
        (["a", "b"], ["x", "x "], "differ only"),
        ([], [], "y is empty"),
        (["a", "b"], None, "requires y"),
        (["a", "b"], [0.5, 1.0], "Unknown label type: continuous"),
        (["a", "b"], np.array([1, np.inf], np.float32), "Unknown label type: continuous"),
        (["a", "b"], np.array([[0.5, 1], [1, 0]]), "Unknown label type"),
        (["a", "b"], csr_array([[2, 1], [1, 0]]), "Unknown label type"),
        (pd.DataFrame({"x": ["a", "b"], "y": ["c", "d"]}), [0, 1], "no column of text"),
        (np.eye(2), [0, 1], "raw texts"),
    ],
)
def test_a_mistake_is_named(texts, labels, reason):
    with pytest.raises(MhanError, match=reason) as caught:
        classifier().fit(texts, labels)
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), ValueError)


def test_a_row_of_zeros_is_learnt_and_predicted():
    truth = np.array([[label == each for each in sorted(set(LABELS))[:2]] for label in LABELS], int)
    decided = classifier(max_epochs=2).fit(TEXTS, truth).predict(TEXTS)
    assert (~decided[~truth.any(axis=1)].any(axis=1)).mean() > 0.7
    assert (decided == truth).all(axis=1).mean() > 0.7
