"""The estimators: scikit-learn's own checks, raw tables, and failures known from other tools."""

import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, load_wine, make_friedman1, make_multilabel_classification
from sklearn.exceptions import ConvergenceWarning
from sklearn.inspection import permutation_importance
from sklearn.metrics import log_loss, r2_score, recall_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import backpass as bp

WINE = load_wine(return_X_y=True)
FRIEDMAN = make_friedman1(600, noise=0.5, random_state=0)
STOCHASTIC = "a repeated row is shuffled and held out differently from a weighted one"


@parametrize_with_checks(
    # They make hundreds of fits.
    [bp.MLPClassifier(max_iter=40), bp.MLPRegressor(max_iter=40, members=2)],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": STOCHASTIC
        for kind in ("dense", "sparse")
    },
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def classifier(**settings):
    return bp.MLPClassifier(random_state=0, **settings)


def regressor(**settings):
    return bp.MLPRegressor(random_state=0, **settings)


def raw_table(rows=600):
    random = np.random.default_rng(0)
    days = random.integers(0, 700, rows)
    table = {
        "size": random.lognormal(0, 1, rows),
        "colour": random.choice(["red", "green", "blue"], rows),
        "open": random.random(rows) < 0.5,
        "day": [datetime.date(2024, 1, 1) + datetime.timedelta(int(day)) for day in days],
        "constant": np.ones(rows),
    }
    y = np.log(table["size"]) + 2 * (table["colour"] == "red") + table["open"] + 2 * (days % 7 > 4)
    table["size"][::25], table["size"][1] = np.nan, 1e300
    table["colour"] = [None if n % 31 == 0 else str(c) for n, c in enumerate(table["colour"])]
    return table, y


def test_wine_needs_no_scaling():
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    assert cross_val_score(classifier(), *WINE, cv=folds).mean() > 0.96


def test_every_kind_of_table_gives_the_same_model():
    table, y = raw_table()
    frame = pd.DataFrame(table)
    model = regressor().fit(frame[:450], y[:450])
    assert model.score(frame[450:], y[450:]) > 0.85
    typed = frame.astype({"colour": "category", "day": "datetime64[ns]", "size": "Float64"})
    for other in (typed, pl.DataFrame(table), frame.astype({"day": str}), frame.to_numpy()):
        assert_allclose(regressor().fit(other[:450], y[:450]).predict(other), model.predict(frame))


def test_a_row_is_predicted_the_same_alone_and_with_strangers():
    table, y = raw_table(200)
    frame = pd.DataFrame(table)
    model = regressor().fit(frame, y)
    strangers = frame.assign(colour="mauve", constant=7.0, size=-1e300, day=None)
    together = model.predict(pd.concat([frame[:1], strangers]))
    assert together[0] == pytest.approx(model.predict(frame[:1])[0])
    assert np.isfinite(together).all()
    assert_allclose(model.predict(frame.assign(constant=7.0)), model.predict(frame), atol=1e-3)


def test_one_odd_cell_does_not_turn_numbers_into_categories():
    frame = pd.DataFrame({"length": [*range(1, 50), "about 39"]})
    with pytest.raises(ValueError, match=r"'length', row 49 has 'about 39', but .* numbers"):
        regressor().fit(frame, np.arange(50))


def test_thousands_of_distinct_texts_stay_small():
    frame = pd.DataFrame({"id": [f"user {n % 4000}" for n in range(8000)], "x": np.arange(8000)})
    assert regressor(max_iter=1).fit(frame, frame.x).encode(frame).shape[1] < 300


@pytest.mark.parametrize(
    "names",
    [
        np.array(["a", "b", "c"]),
        np.array([-7, 0, 10**12]),
        np.array([True, False, False]),
        np.array(["2024-01-01", "2025-01-01", "2026-01-01"], "datetime64[D]"),
        np.array(["a", 2, 3.5], object),
    ],
    ids=lambda names: str(names.dtype),
)
def test_labels_come_back_as_given(names, tmp_path):
    X, y = WINE[0], names[WINE[1]]
    model = classifier(early_stopping=True, max_iter=30).fit(X, y)
    model.save(tmp_path / "model")
    for predictions in (model.predict(X), bp.load(tmp_path / "model").predict(X)):
        assert predictions.dtype == y.dtype
        assert (predictions == y).mean() > 0.95


def test_several_labels_and_several_outputs():
    X, labels = make_multilabel_classification(400, n_classes=3, length=300, random_state=0)
    assert (classifier().fit(X[:300], labels[:300]).predict(X[300:]) == labels[300:]).mean() > 0.9
    X, y = FRIEDMAN
    Y = np.column_stack([1e-9 * y, 1e9 + 1e6 * X[:, 0]])
    predictions = regressor().fit(X[:450], Y[:450]).predict(X[450:])
    assert r2_score(Y[450:], predictions, multioutput="raw_values").min() > 0.9


@pytest.mark.parametrize("size", [1e-300, 1e300])
def test_extreme_units(size):
    X, y = FRIEDMAN
    assert (
        r2_score(y, regressor(max_iter=50).fit(size * X, size * y).predict(size * X) / size) > 0.9
    )


@pytest.mark.parametrize("solver", ["adam", "sgd", "rprop", "lbfgs", "lm", "bayesian"])
def test_one_member_is_one_plain_network(solver):
    X, y = FRIEDMAN
    model = regressor(members=1, hidden_layer_sizes=10, activation="tanh", solver=solver).fit(X, y)
    (W1, W2), (b1, b2) = model.coefs_, model.intercepts_
    assert_allclose((np.tanh(model.encode(X) @ W1 + b1) @ W2 + b2)[:, 0], model.predict(X))
    assert model.score(X, y) > 0.9
    assert classifier(members=1, solver=solver).fit(*WINE).score(*WINE) > 0.95


def test_it_fits_the_ecosystem():
    pipeline = make_pipeline(StandardScaler(), regressor(max_iter=20))
    search = GridSearchCV(pipeline, {"mlpregressor__alpha": [1e-4, 1e3]}, cv=2, n_jobs=2)
    assert search.fit(*FRIEDMAN).best_params_ == {"mlpregressor__alpha": 1e-4}
    importance = permutation_importance(search, *FRIEDMAN, n_repeats=2, random_state=0)
    assert set(np.argsort(importance.importances_mean)[-5:]) == set(range(5))


def test_a_scikit_learn_script_runs():
    settings = {"hidden_layer_sizes": (20, 10), "activation": "relu", "max_iter": 100_000}
    grid = {"solver": ["sgd", "adam"], "learning_rate": ["constant", "adaptive"]}
    search = GridSearchCV(classifier(members=1, **settings), grid, cv=2).fit(*WINE)
    assert search.cv_results_["mean_test_score"].min() > 0.9
    model = search.best_estimator_
    assert (model.n_layers_, model.n_outputs_, model.out_activation_) == (4, 3, "softmax")
    assert model.n_iter_ <= 1000  # max_iter is a limit, not a budget to spend


def test_a_smooth_curve_is_fitted_closely_and_can_go_on_in_batches():
    x = np.random.default_rng(0).uniform(-3, 3, (400, 1))
    model = regressor().fit(x[:200], np.exp(x[:200, 0]))
    assert np.median(np.abs(model.predict(x[200:]) - np.exp(x[200:, 0]))) < 1e-4
    assert model.partial_fit(x[:5], np.exp(x[:5, 0])).score(x, np.exp(x[:, 0])) > 0.99


def test_a_straight_line_is_followed_beyond_the_data():
    x = np.linspace(0, 10, 100)[:, None]
    assert regressor().fit(x, 2 * x[:, 0] + 1).predict([[12]]) == pytest.approx(25, abs=0.2)


def test_sgd_with_a_large_rate_trains_as_one_network():
    X, y = load_digits(return_X_y=True)
    settings = {"learning_rate": "constant", "learning_rate_init": 0.2, "max_iter": 15}
    assert classifier(solver="sgd", **settings).fit(X / 16, y).loss_ < 0.1


def test_columns_of_noise_do_little_harm():
    X, y = make_friedman1(1500, n_features=40, noise=0.5, random_state=0)
    assert regressor().fit(X[:700], y[:700]).score(X[700:], y[700:]) > 0.92


def test_a_long_tail_is_kept_if_the_target_follows_it_and_clipped_if_not():
    random = np.random.default_rng(0)
    X = np.column_stack([random.lognormal(0, 2, 2000), random.normal(size=2000)])
    y = X[:, 0] + 10 * X[:, 1]
    X[:1000:200, 1] = 99_999
    assert regressor().fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.98


@pytest.mark.parametrize("size", [1e300, 1e-300])
@pytest.mark.parametrize("solver", ["adam", "sgd", "rprop", "lbfgs", "lm", "bayesian"])
def test_extreme_sizes_are_scaled_away(solver, size):
    X, y = FRIEDMAN
    model = regressor(solver=solver, members=1, max_iter=40).fit(X * size, y * size)
    assert r2_score(y, model.predict(X * size) / size) > 0.7


@pytest.mark.parametrize(
    ("X", "cause"),
    [
        (np.array([[-1.7e308], [1.7e308]]), "'x0' has values beyond"),
        (np.array([[1, 2], [3, np.inf]]), "'x1', row 1 has 'inf'"),
        (np.zeros((2, 20_001)), "20,001 columns are over the limit"),
        (scipy.sparse.eye(2, 10**9), "a sparse matrix is made dense"),
    ],
)
def test_what_is_past_a_limit_is_refused(X, cause):
    with pytest.raises(ValueError, match=cause):
        regressor().fit(X, [0, 1])


def test_partial_fit_learns_from_one_row_at_a_time():
    X = np.random.default_rng(0).normal(size=(400, 2))
    X[0] = 1e-4  # all that the scaling has to go by
    model = regressor(members=1, learning_rate_init=0.003)
    for row in X:
        model.partial_fit([row], [row.sum()])
    assert model.score(X, X.sum(1)) > 0.95


def test_threads_do_not_change_the_model():
    one, two = (regressor(n_jobs=n, max_iter=20).fit(*FRIEDMAN) for n in (1, 2))
    assert_array_equal(one.predict(FRIEDMAN[0]), two.predict(FRIEDMAN[0]))


def test_class_weight_finds_the_rare_class():
    random = np.random.default_rng(0)
    y = np.where(random.random(2000) < 0.05, "rare", "usual")
    X = random.normal(size=(2000, 2)) + (y == "rare")[:, None]
    recalls = [
        recall_score(y, classifier(class_weight=given).fit(X, y).predict(X), pos_label="rare")
        for given in (None, "balanced", {"rare": 20})
    ]
    assert recalls[0] < 0.4 < 0.65 < min(recalls[1:])


@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
def test_robust_losses_resist_wild_targets(loss):
    X, y = FRIEDMAN
    wild = y + 60 * (np.arange(len(y)) % 12 == 0)
    robust, squared = (regressor(loss=name).fit(X, wild).score(X, y) for name in (loss, "squared"))
    assert robust > squared + 0.2


def test_own_validation_set_curves_spread_and_progress(capsys):
    X, y = FRIEDMAN
    model = regressor(verbose=True, max_iter=40)
    model.fit(X[:400], y[:400], X_val=X[400:], y_val=y[400:])
    assert "100%" in capsys.readouterr().err
    assert len(model.loss_curve_) == len(model.validation_loss_curve_) == model.n_iter_ == 40
    first = model.model_.members[0]
    errors = first.predict(model.encode(X[400:])[:, : first.sizes[0]])[:, 0] - y[400:]
    assert min(model.validation_loss_curve_) == pytest.approx(
        np.mean(errors**2) / 2 / y[:400].var(), 1e-3
    )
    assert model.stop_reason_ == "epochs"
    assert model.predict_spread(X + 3).mean() > 2 * model.predict_spread(X).mean() > 0
    assert model.plot_curves()._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize("low", [-1, 0])
@pytest.mark.parametrize(("hidden", "least"), [(3, 0.95), (None, 0.99)])
def test_quadrant_xor(hidden, least, low):
    X = np.random.default_rng(0).uniform(low, 1, (12_000, 2))
    y = (X > (low + 1) / 2).sum(1) == 1
    model = classifier(hidden_layer_sizes=hidden).fit(X[:10_000], y[:10_000])
    assert model.score(X[10_000:], y[10_000:]) >= least


def test_a_fit_that_diverges_says_so():
    with pytest.warns(ConvergenceWarning, match="diverged"):
        model = regressor(solver="sgd", learning_rate_init=1e3).fit(*FRIEDMAN)
    assert model.stop_reason_ == "diverged"
    assert np.isfinite(model.predict(FRIEDMAN[0])).all()


def test_tiny_tables():
    assert classifier(early_stopping=True).fit([[0], [1]], ["a", "b"]).predict([[1]]) == ["b"]
    X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    assert classifier().fit(X, [0, 1, 1, 0]).predict(X).tolist() == [0, 1, 1, 0]
    assert regressor().fit([[3.0]], [5.0]).predict([[4.0]]) == pytest.approx([5.0])


def test_a_class_with_one_row_stays_in_training():
    X, y = np.vstack([WINE[0], 3 * WINE[0][0]]), np.append(WINE[1], 9)
    assert classifier(early_stopping=True).fit(X, y).predict(X[-1:]) == [9]


def test_each_warm_start_gets_its_budget():
    model = regressor(warm_start=True, max_iter=5)
    scores = [model.fit(*FRIEDMAN).score(*FRIEDMAN) for _ in range(3)]
    assert (model.n_iter_, len(model.loss_curve_)) == (5, 15)
    assert scores == sorted(scores)


def test_partial_fit_continues_as_if_never_pickled():
    X, y = WINE
    model = classifier(early_stopping=True, n_iter_no_change=2, max_iter=3).fit(X, y)
    before, thawed = model.predict_proba(X), pickle.loads(pickle.dumps(model))
    for each in (model, thawed):
        each.partial_fit(X[y == 1], y[y == 1]).partial_fit(X, y)
    assert_array_equal(thawed.predict_proba(X), model.predict_proba(X))
    assert not np.allclose(model.predict_proba(X), before)


def test_partial_fit_learns_from_a_stream():
    X, y = FRIEDMAN
    model = regressor(members=2)
    for start in list(range(0, 500, 100)) * 30:
        model.partial_fit(X[start : start + 100], y[start : start + 100])
    assert model.score(X[500:], y[500:]) > 0.85


def test_swapped_columns_are_refused():
    frame = load_wine(as_frame=True).data
    model = classifier(max_iter=1).fit(frame, WINE[1])
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[frame.columns[::-1]])


def test_seeds_agree_on_twenty_rows():
    X, y = FRIEDMAN[0][:20, :5], 1000 * FRIEDMAN[1][:20]
    fits = [bp.MLPRegressor(random_state=seed).fit(X, y) for seed in range(13)]
    assert min(model.score(X, y) for model in fits) > 0.98
    assert (
        np.std([model.predict(FRIEDMAN[0][20:, :5]) for model in fits], axis=0).mean()
        < 0.1 * y.std()
    )


def test_copies_of_rows_do_not_fool_early_stopping():
    random = np.random.default_rng(0)
    X = random.normal(size=(3200, 10))
    y = X[:, 0] + random.normal(size=len(X)) > 0
    once, thrice = (
        log_loss(y[200:], classifier().fit(X[rows], y[rows]).predict_proba(X[200:]))
        for rows in (np.arange(200), np.arange(600) % 200)
    )
    assert thrice < 1.1 * once


@pytest.mark.parametrize("repeats", [3, 10])
def test_cases_that_come_again_and_again_are_learned(repeats):
    values, cases = np.random.default_rng(0).normal(size=40), np.arange(40 * repeats) % 40
    X = pd.DataFrame({"product": cases.astype(str)}, dtype="category")
    if repeats > 4:
        X["price"] = cases * 1.5
    assert regressor().fit(X, values[cases]).score(X, values[cases]) > 0.95


def test_a_failed_fit_leaves_the_earlier_one_whole():
    X, y = pd.DataFrame(FRIEDMAN[0]).add_prefix("x"), FRIEDMAN[1]
    model = regressor(members=1, max_iter=5).fit(X, y)
    before = model.predict(X)
    with pytest.raises(ValueError, match="inconsistent"):
        model.fit(X.iloc[:, ::-1], y[:10])
    assert_array_equal(model.predict(X), before)


def test_rows_of_no_weight_do_not_set_the_targets_scale():
    X, y = FRIEDMAN
    kept = np.arange(len(y)) >= 5
    weighted = regressor(members=1).fit(X, np.where(kept, y, -999_999), sample_weight=kept * 1.0)
    assert_allclose(weighted.predict(X), regressor(members=1).fit(X[5:], y[5:]).predict(X), 1e-3)


def test_balanced_classes_count_the_sample_weights():
    X, y = np.zeros((300, 1)), np.arange(300) % 2
    model = classifier(class_weight="balanced", members=1).fit(X, y, sample_weight=1 + 8 * y)
    assert_allclose(model.predict_proba(X[:1]), 0.5, atol=0.05)


def test_later_targets_must_match_the_first():
    X, y = FRIEDMAN
    with pytest.raises(ValueError, match="2 outputs, but y has 1"):
        regressor().partial_fit(X, np.c_[y, y]).partial_fit(X, y)
    with pytest.raises(ValueError, match="not among the classes"):
        classifier().partial_fit(*WINE).partial_fit(*WINE, classes=[0, 1, 2, 3])
    with pytest.raises(ValueError, match="as a dict"):
        classifier(class_weight="balanced").partial_fit(*WINE)


def test_sizes_in_an_array_and_nearly_every_row_held_out():
    X, y = FRIEDMAN[0][:12], np.arange(12) % 2
    assert regressor(hidden_layer_sizes=np.array([5, 4])).fit(X, y).n_layers_ == 4
    assert classifier(validation_fraction=0.95, early_stopping=True).fit(X, y).n_iter_
