"""Where least squares is right, the default model is not far behind."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import BayesianRidge

import backpass as bp
from backpass.model.linear import ridge

pytestmark = pytest.mark.parametrize("seed", range(3))


@pytest.fixture
def random(seed):
    return np.random.default_rng(seed)


def score(X, y, rows, estimator=bp.MLPRegressor):
    return estimator(random_state=0).fit(X[:rows], y[:rows]).score(X[rows:], y[rows:])


def test_a_sum_of_skewed_columns(random):
    X = random.lognormal(size=(1300, 20))
    assert score(X, X.sum(1) + random.normal(0, 0.1, 1300), 300) > 0.999


@pytest.mark.parametrize("rows", [200, 8_000])
def test_a_line_goes_on_beyond_the_rows(random, rows):
    x = random.uniform(0, 10, (rows, 1))
    model = bp.MLPRegressor(random_state=0).fit(x, 3 * x[:, 0] + random.normal(size=rows))
    assert model.predict([[20], [-10]]) == pytest.approx([60, -30], abs=1.5)


def test_the_difference_of_two_unix_times(random):
    start, duration = 1.7e9 + random.uniform(0, 3e7, 1000), random.uniform(1, 60, 1000)
    assert score(np.column_stack([start, start + duration]), duration, 500) > 0.999


def test_one_column_that_matters_among_many(random):
    X = random.normal(size=(300, 1200))
    assert score(X, X[:, 7] + random.normal(0, 0.1, 300), 100) > 0.97
    assert score(X, X[:, 7] > 0, 100, bp.MLPClassifier) > 0.93


def test_a_smooth_decay_is_fitted_within_its_noise(random):
    x, between = np.linspace(0, 5, 30), np.linspace(0, 5, 200)
    y = np.exp(-x) + random.normal(0, 0.01, 30)
    for state in range(4):
        model = bp.MLPRegressor(random_state=state).fit(x[:, None], y)
        assert np.sqrt(np.mean((model.predict(between[:, None]) - np.exp(-between)) ** 2)) < 0.01


def test_a_mistyped_value_does_little_harm(random):
    X = random.normal(10, 2, (900, 5))
    y, mistyped = X @ [1, 2, 3, 1, 0] + random.normal(size=900), X.copy()
    mistyped[0, 1] *= 1000
    assert score(mistyped, y, 300) > 0.95
    model = bp.MLPRegressor(random_state=0).fit(X[300:], y[300:])
    assert abs(model.predict(mistyped[:1])[0] - y[0]) < 5 * y.std()


def test_ridge_agrees_with_scikit_learns_evidence(random):
    X = random.normal(size=(80, 30))
    y, weights = X @ random.normal(0, 0.2, 30) + random.normal(size=80), random.uniform(0.5, 2, 80)
    network, _ = ridge(X, y[:, None], weights)
    expected = BayesianRidge().fit(X, y, weights / weights.mean()).predict(X)
    assert_allclose(network.predict(X)[:, 0], expected, atol=0.2 * expected.std())


def test_a_line_is_found_from_a_dozen_rows(random):
    celsius = random.uniform(0, 40, (12, 1))
    model = bp.MLPRegressor(random_state=0).fit(celsius, 1.8 * celsius[:, 0] + 32)
    assert model.predict([[-40]]) == pytest.approx(-40, abs=0.01)
