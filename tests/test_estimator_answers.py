"""Intervals, range checks, counts, thresholds and the report, through the estimators."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import backpass as bp

RANDOM = np.random.default_rng(0)
X, NEW = RANDOM.uniform(size=(600, 2)), RANDOM.uniform(size=(3000, 2))
QUICK = {"members": 2, "max_iter": 20, "random_state": 0}


def noisy(X):
    return X[:, 0] + np.random.default_rng(len(X)).normal(0, 0.2, len(X))


def test_intervals_cover_new_rows_and_follow_the_shape_of_y():
    low, high = bp.MLPRegressor(random_state=0).fit(X, noisy(X)).predict_interval(NEW, 0.8).T
    assert np.mean((low <= noisy(NEW)) & (noisy(NEW) <= high)) == pytest.approx(0.8, abs=0.05)
    model = bp.MLPRegressor(**QUICK).fit(X, np.c_[noisy(X), X])
    assert model.predict_interval(NEW[:5]).shape == (5, 3, 2)
    with pytest.raises(bp.InputError, match="coverage"):
        model.predict_interval(NEW, 90)


def test_in_range_refuses_far_values_and_new_gaps():
    model = bp.MLPClassifier(**QUICK).fit(X, noisy(X) > 0.5)
    assert model.in_range([[0.5, 0.5], [9, 0.5], [0.5, np.nan]]).tolist() == [True, False, False]


def test_the_poisson_loss_finds_the_rate_and_is_saved(tmp_path):
    counts = np.random.default_rng(1).poisson(np.exp(4 * X[:, 0] - 2))
    bp.MLPRegressor(loss="poisson", **QUICK).fit(X, counts).save(tmp_path / "m")
    model = bp.load(tmp_path / "m")
    assert model.loss == "poisson"
    assert model.predict(NEW).min() > 0
    assert model.score(NEW, np.exp(4 * NEW[:, 0] - 2)) > 0.95


def test_the_threshold_is_followed_saved_and_changed_after_fit(tmp_path):
    fitted = bp.MLPClassifier(threshold=0.2, **QUICK).fit(X, noisy(X) > 0.8)
    fitted.save(tmp_path / "m")
    p = fitted.predict_proba(NEW)[:, 1]
    for model in (bp.load(tmp_path / "m"), pickle.loads(pickle.dumps(fitted)), fitted):
        assert model.threshold == 0.2
        assert_array_equal(model.predict(NEW), p >= 0.2)
        assert_array_equal(model.set_params(threshold=0.4).predict(NEW), p >= 0.4)
        model.threshold = None
        assert_array_equal(model.predict(NEW), p > 0.5)
    assert fitted.set_params(threshold=0).partial_fit(X, noisy(X) > 0.8).predict(NEW).all()


def test_a_threshold_can_be_on_the_first_class(tmp_path):
    y = np.where(noisy(X) > 0.2, "good", "bad")
    fitted = bp.MLPClassifier(threshold=0.25, pos_label="bad", **QUICK).fit(X, y)
    fitted.save(tmp_path / "m")
    bad, good = fitted.predict_proba(NEW).T
    for model in (bp.load(tmp_path / "m"), fitted):
        assert (model.threshold, model.pos_label) == (0.25, "bad")
        assert_array_equal(model.predict(NEW) == "bad", bad >= 0.25)
        assert_array_equal(model.set_params(pos_label=None).predict(NEW) == "good", good >= 0.25)
    with pytest.raises(bp.InputError, match="classes are 'bad', 'good'"):
        fitted.set_params(pos_label="Bad")


@pytest.mark.parametrize(
    ("threshold", "y", "message"),
    [(20, X[:, 0] > 0.5, "0 to 1"), (0.2, np.arange(600) % 3, "has 3"), (0.2, X > 0.5, "labels")],
)
def test_a_threshold_that_cannot_apply_is_refused(threshold, y, message):
    with pytest.raises(bp.InputError, match=message):
        bp.MLPClassifier(threshold=threshold).fit(X, y)


def test_the_report_uses_the_rows_of_the_fit_which_no_pickle_holds(tmp_path):
    model = bp.MLPClassifier(**QUICK).fit(X, noisy(X) > 0.5)
    model.report(tmp_path / "page.html")
    assert "How good it is" in (tmp_path / "page.html").read_text()
    assert b"Examples" not in pickle.dumps(model)
    with pytest.raises(bp.InputError, match="pass X and y"):
        pickle.loads(pickle.dumps(model)).report(tmp_path / "page.html")
    with pytest.raises(bp.InputError, match="together"):
        model.report(tmp_path / "page.html", X)
