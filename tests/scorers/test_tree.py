"""The label tree against liblinear, and against dense arithmetic on tiny made-up data."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array, hstack
from scipy.special import log_expit
from sklearn.svm import LinearSVC

from mhan.scorers.tree import LabelTree, TreeSettings
from mhan.scorers.tree.fitting import fit_tree
from mhan.scorers.tree.searching import SHARPNESS, Walk, log_likelihoods, margin_gradient, search
from mhan.scorers.tree.solver import fit_node
from mhan.scorers.tree.structure import Node
from mhan.scorers.tree.updating import update_tree

LABELS, FEATURES, TOPICS = 36, 150, 6
SMALL = TreeSettings(leaf_size=4, branching=4)


def score_pairs(tree, rows, documents, labels):
    return log_likelihoods(Walk(tree, rows).path_margins(documents, labels)).sum(axis=1)


def corpus(documents, seed):
    """A label has three features of its own, and five of its topic."""
    random = np.random.default_rng(seed)
    truth = np.eye(LABELS)[np.arange(documents) % LABELS]
    truth[::5] = np.maximum(truth[::5], np.roll(truth[::5], 7, axis=1))
    signs = np.zeros((LABELS, FEATURES))
    signs[:, : 3 * LABELS] = np.repeat(np.eye(LABELS), 3, axis=1)
    signs[:, -5 * TOPICS :] = np.repeat(np.eye(TOPICS), 5, axis=1)[np.arange(LABELS) % TOPICS]
    rows = (truth @ signs + (random.random((documents, FEATURES)) < 0.02)) * random.uniform(0.5, 1, FEATURES)
    return csr_array(rows / np.linalg.norm(rows, axis=1, keepdims=True), dtype=np.float32), csr_array(truth)


@pytest.fixture(scope="module")
def tree():
    return fit_tree(*corpus(300, 0), SMALL, seed=0)


def dense_weights(node, features):
    weights = np.zeros((features, len(node.biases)))
    weights[np.repeat(node.features, node.counts), node.places] = node.codes
    return weights * node.scales


def dense_scores(tree, rows):
    """Every label's score, by walking the whole tree, (documents, labels)."""

    def walk(number, level, totals):
        node = tree.node(number)
        onward = totals + log_expit(SHARPNESS * (rows @ dense_weights(node, FEATURES) + node.biases)).T
        for child, scores in zip(tree.children[number], onward, strict=False):
            yield from [(child, scores)] if level == tree.depth else walk(child, level + 1, scores)

    scores = dict(walk(0, 1, 0))
    return np.stack([scores[label] for label in range(len(scores))], axis=1)


def test_a_node_is_liblinear():
    rows, targets = corpus(100, 0)
    truth, nothing = targets.toarray() > 0, np.zeros(0, np.int32)
    settings = TreeSettings(cost=0.7, bias_feature=0.5, epochs=50, smallest_weight=0.0)
    zero = Node(nothing, nothing, nothing, nothing, np.ones(LABELS), np.zeros(LABELS))
    node = fit_node(rows, np.arange(100), truth, settings, np.random.default_rng(0), zero)
    weights = dense_weights(node, FEATURES)
    for label in range(LABELS):
        peer = LinearSVC(C=0.7, intercept_scaling=0.5).fit(rows, truth[:, label])
        np.testing.assert_allclose(weights[:, label], peer.coef_[0], atol=0.02)
        np.testing.assert_allclose(node.biases[label], peer.intercept_[0], atol=0.02)


def test_labels_of_one_topic_share_a_leaf():
    grouped = fit_tree(*corpus(300, 0), TreeSettings(leaf_size=LABELS // TOPICS), seed=0)
    leaves = grouped.paths[:, -1] // grouped.children.shape[1]
    together = leaves[:, None] == leaves
    topics = np.arange(LABELS) % TOPICS
    assert (topics[:, None] == topics)[together].mean() > 0.6


def test_a_wide_beam_and_given_pairs_score_as_brute_force(tree):
    rows, _ = corpus(20, 1)
    expected = dense_scores(tree, rows.toarray())
    columns, scores = search(tree, rows, candidates=LABELS + 2, beam=100)
    assert tree.depth == 3
    assert (columns[:, LABELS:] == -1).all() and np.isneginf(scores[:, LABELS:]).all()
    np.testing.assert_allclose(scores[:, :LABELS], -np.sort(-expected), atol=1e-4)
    np.testing.assert_allclose(
        scores[:, :LABELS], np.take_along_axis(expected, columns[:, :-2], 1), atol=1e-4
    )
    documents, labels = np.random.default_rng(0).integers((20, LABELS), size=(90, 2)).T
    np.testing.assert_allclose(
        score_pairs(tree, rows, documents, labels), expected[documents, labels], atol=1e-4
    )


def test_a_narrow_beam_finds_the_labels_of_new_documents(tree):
    rows, targets = corpus(72, 2)
    columns, _ = search(LabelTree(**tree.arrays()), rows, candidates=1, beam=2)
    assert targets.toarray()[np.arange(72), columns[:, 0]].mean() > 0.95


def test_the_gradient_is_that_of_finite_differences(tree):
    row = corpus(4, 3)[0][[3]]
    moved = csr_array(row.toarray() + np.eye(FEATURES)[row.indices], dtype=np.float32)
    for label in (3, 20):
        before, after = (
            Walk(tree, features)
            .path_margins(np.arange(features.shape[0]), np.full(features.shape[0], label))
            .sum(axis=1)
            for features in (row, moved)
        )
        np.testing.assert_allclose(margin_gradient(tree, row, label), after - before, atol=1e-4)


def test_an_interrupted_fit_resumes_to_the_same_tree(tree):
    def interrupt(share):
        if share > 0.7:
            raise KeyboardInterrupt

    parts, shares = {}, []
    with pytest.raises(KeyboardInterrupt):
        fit_tree(*corpus(300, 0), SMALL, seed=0, parts=parts, progress=interrupt)
    finished = dict(parts)
    resumed = fit_tree(*corpus(300, 0), SMALL, seed=0, parts=parts, progress=shares.append)
    assert len(finished) < len(parts) and all(parts[key] is part for key, part in finished.items())
    assert shares == sorted(shares) and shares[-1] == 1
    np.testing.assert_equal(resumed.arrays(), tree.arrays())


def test_empty_rows_unused_labels_and_no_documents():
    rows, targets = corpus(10, 0)
    rows = csr_array(rows.toarray() * (np.arange(10) > 0)[:, None], dtype=np.float32)
    sparse = fit_tree(rows, targets, SMALL, seed=0)
    assert np.isfinite(score_pairs(sparse, rows, np.zeros(LABELS, int), np.arange(LABELS))).all()
    assert search(sparse, rows, candidates=1)[0][1:5, 0].tolist() == [1, 2, 3, 4]
    assert search(sparse, rows[:0], candidates=7)[0].shape == (0, 7)
    assert score_pairs(sparse, rows, np.zeros(0, int), np.zeros(0, int)).shape == (0,)


def test_an_update_learns_a_new_label_from_new_features_and_keeps_the_old(tree):
    old, _ = corpus(72, 2)
    novel = np.zeros((3, FEATURES + 100), np.float32)
    novel[:, FEATURES - 5 : FEATURES], novel[:, -4:] = 0.25, 0.42
    targets = csr_array(np.eye(LABELS + 2)[[LABELS] * 3])
    updated = update_tree(tree, csr_array(novel), targets, SMALL, seed=0)
    assert updated.labels == LABELS + 2
    assert search(updated, csr_array(novel), candidates=1)[0].tolist() == [[LABELS]] * 3
    wider = hstack([old, csr_array((72, 100), dtype=np.float32)], format="csr")
    assert (search(updated, wider, candidates=1)[0] == search(tree, old, candidates=1)[0]).mean() > 0.95
    with pytest.raises(ValueError, match="250 features"):
        search(tree, wider)


def test_an_update_corrects_a_wrong_label(tree):
    row = corpus(4, 3)[0][[3]]
    updated = update_tree(tree, row, csr_array(np.eye(LABELS)[[20]]), replace(SMALL, cost=5.0), seed=0)
    assert [search(each, row, candidates=1)[0].item() for each in (tree, updated)] == [3, 20]
