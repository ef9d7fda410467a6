import numpy as np
import pytest
from scipy.special import expit

from mhan.decision.fitting import DevScores, fit_stacker
from mhan.decision.scores import Scores


def scores(**signals):
    return Scores.of_all_labels({name: np.float32(values).reshape(-1, 1) for name, values in signals.items()})


def fit(truth, **signals):
    truth = np.float32(truth).reshape(-1, 1)
    return fit_stacker(DevScores(scores(**signals), truth, truth.sum(axis=0), True), seed=0)


@pytest.fixture(scope="module")
def fitted():
    random = np.random.default_rng(0)
    signals = {"score": random.uniform(-2, 2, 30_000), "flag": random.integers(0, 2, 30_000)}
    signals["constant"] = np.full(30_000, 0.1)
    chances = expit(2 * signals["flag"] * signals["score"] - 2)
    return fit(random.random(30_000) < chances, **signals), signals, chances


def test_it_recovers_the_chances_that_made_the_data(fitted):
    stacker, signals, chances = fitted
    assert np.abs(expit(stacker(scores(**dict(reversed(signals.items())))))[:, 0] - chances).mean() < 0.015


def test_slopes_are_those_of_finite_differences(fitted):
    stacker, signals, _ = fitted
    change = (
        stacker(scores(**signals | {"score": signals["score"] + 1e-3})) - stacker(scores(**signals))
    ) / 1e-3
    assert np.quantile(np.abs(stacker.slopes(scores(**signals))["score"] - change), 0.95) < 1e-2


def test_a_signal_beyond_what_was_seen_counts_as_the_extreme(fitted):
    extreme, beyond = fitted[0](scores(score=[2, 50], flag=[1, 1], constant=[0.1, 9]))
    assert extreme == pytest.approx(beyond)


def test_few_pairs_that_can_be_separated_give_finite_rising_odds():
    logits = fit(np.arange(6) > 3, score=range(6))(scores(score=range(6)))[:, 0]
    assert np.isfinite(logits).all() and (np.diff(logits) > 0).all()


def test_an_old_stacker_keeps_what_it_knew_and_learns_a_signal_that_was_constant(fitted):
    old, signals, chances = fitted
    random, count = np.random.default_rng(1), 20_000
    signals = {name: values[:count] for name, values in signals.items()} | {"new": np.zeros(count)}
    few = np.float32(random.random(50) < chances[:50]).reshape(-1, 1)
    first = scores(**{name: values[:50] for name, values in signals.items()})
    kept = fit_stacker(DevScores(first, few, few.sum(axis=0), True), 0, old)(scores(**signals))
    assert np.corrcoef(kept[:, 0], old(scores(**signals))[:, 0])[0, 1] > 0.99

    signals["constant"] = random.uniform(-1, 1, count)
    chances = expit(2 * signals["flag"] * signals["score"] - 2 + 2 * signals["constant"])
    truth = np.float32(random.random(count) < chances).reshape(-1, 1)
    moved = fit_stacker(DevScores(scores(**signals), truth, truth.sum(axis=0), True), 0, old)
    assert np.abs(expit(moved(scores(**signals)))[:, 0] - chances).mean() < 0.03
