import numpy as np
import pytest
from helpers import outcome
from scipy.stats import binomtest
from sklearn import metrics as sk

from mhan.decision.combiner import Combiner
from mhan.decision.fitting import DevScores, fit_pooled, fit_thresholds
from mhan.decision.scores import Scores, sigmoid, softmax
from mhan.decision.thresholds import decide
from mhan.evaluation.comparison import compare
from mhan.evaluation.metrics import summarise


def dev_scores(truth, multi_label, **signals):
    scores = Scores.of_all_labels(signals)
    return DevScores(scores, truth.astype(np.float32), truth.sum(axis=0), multi_label)


def fitted_combiner(dev):
    start = Combiner(dict.fromkeys(dev.scores.signals, 1), np.zeros(len(dev.support), np.float32))
    return fit_pooled([start], [dev], keep_mix=False)[0]


def drawn(generator, probabilities):
    return (
        generator.multinomial(
            1, probabilities.astype(float) / probabilities.sum(1, keepdims=True, dtype=float)
        )
        > 0
    )


@pytest.mark.parametrize("seed", range(5))
def test_single_label_scores_equal_scikit_learns(seed):
    generator = np.random.default_rng(seed)
    # Label 4 is never true, and label 5 is not the model's.
    probabilities, true = softmax(generator.normal(size=(60, 5))), generator.choice([0, 1, 1, 2, 3, 5], 60)
    result, said = (
        summarise(outcome(probabilities, np.eye(6, dtype=bool)[true]), None),
        probabilities.argmax(1),
    )
    assert result["accuracy"] == pytest.approx(sk.accuracy_score(true, said))
    for average in ("micro", "macro", "weighted"):
        assert result[f"{average}_f1"] == pytest.approx(
            sk.f1_score(true, said, average=average, zero_division=0)
        )
    rows = np.transpose(sk.precision_recall_fscore_support(true, said, zero_division=0))
    np.testing.assert_allclose([list(scores.values()) for scores in result["per_label"].values()], rows)
    top_three = sk.top_k_accuracy_score(true, np.pad(probabilities, ((0, 0), (0, 1))), k=3, labels=range(6))
    assert result["precision_at_k"]["3"] == pytest.approx(top_three / 3)
    assert result["majority"] == pytest.approx(np.bincount(true).max() / 60)
    assert result["unseen_labels"] == ["f"]


@pytest.mark.parametrize("seed", range(5))
def test_multi_label_scores_equal_scikit_learns(seed):
    generator = np.random.default_rng(seed)
    scored = outcome(generator.random((50, 4)), generator.random((50, 4)) < 0.5, multi_label=True)
    result = summarise(scored, None)
    assert result["accuracy"] == pytest.approx(
        sk.accuracy_score(scored.truth.toarray(), scored.decided.toarray())
    )
    for average in ("micro", "macro", "weighted"):
        assert result[f"{average}_f1"] == pytest.approx(
            sk.f1_score(scored.truth.toarray(), scored.decided.toarray(), average=average)
        )


@pytest.mark.parametrize(("right", "documents"), [(320, 400), (12, 12), (11, 12), (0, 5), (1, 1)])
def test_the_interval_is_the_binomial_one(right, documents):
    truth = np.eye(2, dtype=bool)[[0] * right + [1] * (documents - right)]
    result = summarise(outcome(np.tile([0.9, 0.1], (documents, 1)), truth), None)
    expected = pytest.approx(list(binomtest(right, documents).proportion_ci()), abs=1e-6)
    assert result["intervals"] == {"accuracy": expected, "micro_f1": expected}
    assert result["calibration_error"] == pytest.approx(abs(0.9 - right / documents))


def test_a_few_documents_with_every_tag_right_leave_doubt():
    truth = np.array([[True, True, False], [True, False, False]] * 5)
    result = summarise(outcome(0.05 + 0.9 * truth, truth, multi_label=True), None)
    assert result["intervals"]["micro_f1"] == pytest.approx(list(binomtest(10, 10).proportion_ci()))


def test_automation_finds_the_lowest_threshold_that_is_precise_enough():
    confidence = np.array([0.99, 0.95, 0.9, 0.85, 0.8, 0.7, 0.6])
    scored = outcome(
        np.column_stack([confidence, 1 - confidence]), np.eye(2, dtype=bool)[[0, 0, 0, 1, 0, 1, 1]]
    )
    assert summarise(scored, None, 0.8)["automation"] == {
        "precision": 0.8,
        "threshold": 0.8,
        "documents": 5,
        "share": 5 / 7,
    }


@pytest.mark.parametrize(
    ("right", "verdict"), [(190, "better"), (156, "better"), (155, "no clear difference"), (100, "worse")]
)
def test_comparison(right, verdict):
    truth = np.eye(2, dtype=bool)[[0] * 200]
    new, old = (outcome(np.eye(2)[[0] * count + [1] * (200 - count)], truth) for count in (right, 150))
    against = compare(new, [old], "old")
    assert (against["verdict"], against["difference"]) == (verdict, pytest.approx((right - 150) / 200))


def test_calibration_recovers_the_true_mix():
    generator = np.random.default_rng(0)
    network, lexical = generator.normal(size=(2, 4000, 4)).astype(np.float32)
    truth = drawn(generator, softmax(1.5 * network + 0.7 * lexical))
    dev = dev_scores(truth, False, network=network, lexical=lexical)
    calibration = fitted_combiner(dev)
    assert calibration.weights == pytest.approx({"network": 1.5, "lexical": 0.7}, abs=0.1)
    assert (
        summarise(outcome(softmax(calibration.logits(dev.scores)), truth), None)["calibration_error"] < 0.03
    )


def test_only_a_label_with_enough_support_gets_its_own_threshold():
    generator = np.random.default_rng(0)
    network = (generator.normal(size=(1500, 4)) * 2 - [1, 1, 9, 9]).astype(np.float32)
    truth = generator.random(network.shape) < sigmoid(network + np.array([1.5, -1.5, 0, 0]))
    dev = dev_scores(truth, True, network=network)
    underrated, overrated, *rare = fit_thresholds(fitted_combiner(dev), dev)
    assert underrated < rare[0] == rare[1] < overrated


def test_a_threshold_makes_a_model_abstain():
    probabilities, tuned = np.array([[0.6, 0.4], [0.3, 0.2]]), np.array([0.9, 0.35])
    assert decide(probabilities, False, tuned).tolist() == [[True, False], [True, False]]
    assert decide(probabilities, False, tuned, 0.35).tolist() == [[True, False], [False, False]]
    assert decide(probabilities, True, tuned).tolist() == [[True, True], [True, False]]
    assert decide(probabilities, True, tuned, 0.5).tolist() == [[True, False], [False, False]]
