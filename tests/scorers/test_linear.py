from collections import Counter

import numpy as np
import pytest
from helpers import sample
from scipy.sparse import eye_array, random_array
from sklearn.svm import LinearSVC

from mhan.data.document import Document
from mhan.data.label_set import LabelSet
from mhan.data.targets import Targets
from mhan.scorers.base import Labelled
from mhan.scorers.linear import fitting, svm
from mhan.scorers.linear.design import count
from mhan.scorers.linear.fitting import Recipe, fit_linear
from mhan.text.word_cache import WordCache


def fitted(rows, lang):
    documents = [Document(row["text"], row["title"]) for row in rows]
    label_set = LabelSet(sorted({label for row in rows for label in row["labels"] or ()}), [], False, lang)
    targets = Targets.of([row["labels"] for row in rows], label_set.columns)
    term = fit_linear(Labelled(documents, targets), label_set.named_documents(), Recipe())
    return documents, targets.dense()[0] > 0, term, term.margins(WordCache(lang).segment(documents))


@pytest.mark.parametrize("gram", [0, 1000])
def test_the_solver_finds_liblinears_solution(gram, monkeypatch):
    monkeypatch.setattr(svm, "MAX_GRAM", gram)
    monkeypatch.setattr(svm, "_TOLERANCE", 1e-6)
    generator = np.random.default_rng(0)
    design = random_array((80, 200), density=0.05, format="csr", dtype=np.float32, rng=generator)
    signs = generator.choice(np.array([-1, 1, -1], np.float32), (80, 3))
    kernel = svm.linear_kernel(design, eye_array(200, dtype=np.float32, format="csr"), 3)
    margins = kernel(svm.fit_duals(kernel, signs, np.zeros_like(signs), np.full((len(signs), 1), 2.0)))
    expected = [
        LinearSVC(C=2, tol=1e-8).fit(design.toarray(), column).decision_function(design.toarray())
        for column in signs.T
    ]
    np.testing.assert_allclose(margins.T, expected, atol=0.005)


def test_margins_follow_the_formula():
    documents, _, term, margins = fitted(sample("en"), "en")
    counts = Counter(documents[0].title.split() * term.space.spec.title_count + documents[0].text.split())
    total, squares = 0, 0
    for word, occurrences in counts.items():
        features, *_ = term.space.word_features([word])
        if norm := np.linalg.norm(term.space.scales[features]):
            total += (1 + np.log(occurrences)) * term.matrix.floats[features].sum(axis=0) / np.sqrt(norm)
            squares += (1 + np.log(occurrences)) ** 2 * norm
    np.testing.assert_allclose(margins[0], total / np.sqrt(squares) + term.bias, atol=1e-4)


@pytest.mark.parametrize(("lang", "split"), [("es", "train"), ("zh", "test")])
def test_prediction_sees_the_features_that_training_did(lang, split):
    documents, truth, term, margins = fitted(sample(lang, split), lang)
    terms, features = count(term.space.spec, documents).design(term.space)
    np.testing.assert_allclose(
        terms @ (features @ (term.matrix.floats / term.space.scales[:, None])) + term.bias, margins, atol=1e-4
    )
    assert np.array_equal(margins > 0, truth)


def test_many_labels_are_pruned_to_a_sparse_matrix_that_still_fits(monkeypatch):
    monkeypatch.setattr(fitting, "_UNPRUNED_LABELS", 0)
    monkeypatch.setattr(fitting, "_FEWEST_WEIGHTS", 300)
    _, truth, term, margins = fitted(sample("en"), "en")
    assert term.matrix.size == 4 * 300
    assert np.array_equal(margins.argmax(axis=1), truth.argmax(axis=1))


def test_margins_depend_on_no_earlier_call():
    documents, _, term, margins = fitted(sample("en"), "en")
    cache = WordCache("en")
    first, second = cache.segment(documents[:5]), cache.segment(documents[5:])
    for segmented, expected in ((second, margins[5:]), (first, margins[:5]), (first, margins[:5])):
        np.testing.assert_allclose(term.margins(segmented), expected, atol=1e-5)


def test_a_document_whose_labels_are_not_known_teaches_nothing():
    rows = sample("en")
    _, truth, _, margins = fitted(rows + [{**row, "labels": None} for row in rows] * 3, "en")
    assert np.array_equal(margins[: len(rows)] > 0, truth[: len(rows)])
