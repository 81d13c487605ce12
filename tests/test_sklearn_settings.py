"""scikit-learn's settings mean what they do there."""

import pickle

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose
from sklearn import datasets, linear_model, metrics, neural_network

import backpass as bp
from backpass.model.recipe import Ingredient

X, Y = datasets.load_diabetes(return_X_y=True)
PLAIN = {"members": 1, "early_stopping": False, "random_state": 0}


@pytest.mark.parametrize(
    ("solver", "settings"),
    [
        (bp.GradientDescent(0.05, 0, 16, shuffle=False), {"momentum": 0}),
        (bp.GradientDescent(0.05, 0.9, 16, shuffle=False, nesterov=True), {}),
        (
            bp.GradientDescent(0.05, 0, 16, "invscaling", shuffle=False, power=0.25),
            {"momentum": 0, "learning_rate": "invscaling", "power_t": 0.25},
        ),
        (bp.Adam(0.05, 16, shuffle=False), {"solver": "adam"}),
    ],
)
def test_unshuffled_batches_give_the_weights_of_scikit_learn(solver, settings):
    _, X, T = oracle.example([5, 7, 2], 40, output="identity")
    shared = {"solver": "sgd", "alpha": 0, "learning_rate_init": 0.05, "batch_size": 16}
    theirs = neural_network.MLPRegressor(
        hidden_layer_sizes=7, activation="tanh", shuffle=False, **shared | settings
    )
    theirs.partial_fit(X, T)
    del theirs._optimizer  # so that both begin with no memory
    theirs.t_ = 0
    layers = [(W.T, b) for W, b in zip(theirs.coefs_, theirs.intercepts_, strict=True)]
    run = bp.Network(layers, output="identity")
    for _ in range(2):
        run = bp.train(run, X, T, solver, bp.Stop(epochs=3), average=True)
    for _ in range(6):
        theirs.partial_fit(X, T)
    assert_allclose(run.network.predict(X), theirs.predict(X), atol=1e-9)


def test_a_linear_model_with_alpha_is_ridge_or_logistic_regression(monkeypatch):
    for kind in (bp.MLPRegressor, bp.MLPClassifier):
        monkeypatch.setattr(kind, "without", (Ingredient.CLIPPING,), raising=False)
    random = np.random.default_rng(0)
    X = random.uniform(size=(200, 3)) * [0.1, 1, 30]
    y, weights = X @ [900, 80, 2] + random.normal(0, 9, 200), random.uniform(1, 9, 200)
    settings = PLAIN | {"hidden_layer_sizes": (), "solver": "lbfgs", "alpha": 20}
    ours = bp.MLPRegressor(**settings).fit(X, y, weights).predict(X)
    theirs = linear_model.Ridge(20).fit(X, y, weights).predict(X)
    assert_allclose(ours, theirs, rtol=1e-5)

    ours = bp.MLPClassifier(**settings).fit(X, y > 110, weights).predict_proba(X)
    theirs = linear_model.LogisticRegression(alpha=20, tol=1e-9).fit(X, y > 110, weights)
    assert_allclose(ours, theirs.predict_proba(X), atol=1e-5)

    counts = random.poisson(y / 10)
    ours = bp.MLPRegressor(loss="poisson", **settings).fit(X, counts).predict(X)
    theirs = linear_model.PoissonRegressor(alpha=20 / 200, tol=1e-9, max_iter=999).fit(X, counts)
    assert_allclose(ours, theirs.predict(X), rtol=1e-4)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("settings", [{}, PLAIN | {"activation": "relu"}])
def test_a_strong_alpha_on_an_unscaled_target(settings):
    shared = {"solver": "lbfgs", "alpha": 1000, "random_state": 0}
    theirs = neural_network.MLPRegressor(**shared).fit(X, Y).score(X, Y)
    ours = bp.MLPRegressor(**shared | settings).fit(X, Y).score(X, Y)
    assert ours == pytest.approx(theirs, abs=0.08)


def test_a_weak_alpha_still_stops_early():
    model = bp.MLPRegressor(solver="lbfgs", alpha=1e-5, members=2, random_state=0)
    assert model.fit(X[:300], Y[:300]).score(X[300:], Y[300:]) > 0.4


def test_infinite_patience_runs_every_epoch_and_is_saved(tmp_path):
    model = bp.MLPRegressor(2, members=1, max_iter=600, n_iter_no_change=np.inf, shuffle=np.False_)
    model.fit(X, Y).save(tmp_path / "m")
    assert model.n_iter_ == 600
    assert not model.runs_[0].solver.shuffle
    assert bp.load(tmp_path / "m").n_iter_no_change == np.inf


def test_validation_fraction_0_holds_no_rows_out():
    assert bp.MLPRegressor(validation_fraction=0, max_iter=2).fit(X, Y).validation_loss_curve_ == []
    with pytest.raises(bp.InputError, match="validation_fraction above 0"):
        bp.MLPRegressor(validation_fraction=0, early_stopping=True).fit(X, Y)


@pytest.mark.parametrize(
    ("kind", "y", "score"),
    [(bp.MLPRegressor, Y, metrics.r2_score), (bp.MLPClassifier, Y > 140, metrics.accuracy_score)],
)
def test_validation_scores_are_those_of_each_epoch(kind, y, score):
    model = kind(members=1, early_stopping=True, max_iter=9, random_state=0)
    model.fit(X[:300], y[:300], X_val=X[300:], y_val=y[300:])
    kept = pickle.loads(pickle.dumps(model)).validation_scores_[model.runs_[0].best_epoch - 1]
    assert kept == pytest.approx(score(y[300:], model.predict(X[300:])), abs=1e-5)
    assert model.best_validation_score_ == max(model.validation_scores_)
    assert model.set_params(early_stopping=False).fit(X, y).validation_scores_ is None


def test_a_single_class_is_predicted_but_not_saved(tmp_path):
    model = bp.MLPClassifier(max_iter=2, class_weight="balanced").fit(X, ["a"] * len(X))
    assert model.classes_.tolist() == model.predict(X[:1]).tolist() == ["a"]
    assert model.predict_proba(X[:2]).tolist() == [[1], [1]]
    with pytest.raises(bp.InputError, match="only one class"):
        model.save(tmp_path / "m")
    with pytest.raises(bp.InputError, match="only one class"):
        bp.MLPClassifier().partial_fit(X, ["a"] * len(X))
