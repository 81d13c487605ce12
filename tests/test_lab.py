"""The exercises, against values from a plain NumPy version and against scikit-learn."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics, model_selection, preprocessing

import backpass as bp
from backpass.lab import summary, wine, wine_data, xor
from backpass.lab.experiment import Experiment
from backpass.lab.first_epoch import FirstEpoch
from backpass.lab.held_out import stratified_folds
from backpass.lab.results import Result, outcome
from backpass.lab.settings import Settings
from backpass.lab.spread import measure_spread

START = [
    (np.array([[0.5, 0.4], [-0.3, -0.6]]), np.array([0.2, 0.1])),
    (np.array([[0.7, 0.3]]), np.array([-0.2])),
]
WINES = wine_data.select(wine_data.read(), ["1", "3"], ["alcohol", "malic acid"])


@pytest.fixture(autouse=True)
def few_starts(monkeypatch):
    monkeypatch.setattr(xor, "STARTS", 4)
    monkeypatch.setattr(wine, "STARTS", 2)


def seed_of_a_local_minimum():
    spread = measure_spread(Experiment(xor.XOR, Settings()), xor.xor_outcome, 30, xor.BUDGET)
    return [ending.outcome for ending in spread.endings].index("local minimum")


def test_a_local_minimum_is_listed_and_the_next_seed_is_tried():
    seed = seed_of_a_local_minimum()
    result = xor.solve_xor(Settings(seed=seed))
    assert [attempt.seed for attempt in result.attempts] == list(range(seed, result.main.seed + 1))
    assert result.solved
    assert not result.attempts[0].run.converged
    assert f"Seed {seed} ended in a local minimum" in summary.xor_answer(result)[0].text


def test_a_local_minimum_is_seen_even_if_the_rule_cannot_fire():
    seed = seed_of_a_local_minimum()
    result = xor.solve_xor(Settings(seed=seed, theta=0))
    assert result.main.seed > seed
    assert result.solved


def test_given_weights_are_never_swapped_for_others():
    stuck = bp.Network.random([2, 2, 1], seed=seed_of_a_local_minimum())
    result = xor.solve_xor(Settings(weights=stuck.layers))
    assert [attempt.seed for attempt in result.attempts] == [None]
    assert "does not compute XOR (local minimum)" in summary.xor_answer(result)[0]


def test_one_hidden_unit_is_given_up_on():
    result = xor.solve_xor(Settings(hidden=(1,)))
    assert (result.solved, result.main.seed, len(result.attempts)) == (False, 0, 1)
    assert xor.xor_outcome(result.main.run) == "underfitting"  # so no other start could help


def test_many_starts_keep_to_their_budget_and_say_so():
    settings = Settings(theta=0, epochs=10**9)
    spread = measure_spread(Experiment(xor.XOR, settings), outcome, starts=1000, budget=10**7)
    assert 5 <= len(spread.endings) < 1000
    assert sum(ending.epochs for ending in spread.endings) * 4 * 9 <= 10**7
    assert f"each cut to {spread.epoch_limit:,} epochs" in summary.many_starts(settings, spread)


def test_the_explanation_follows_the_runs():
    usual = summary.why_variants_differ(wine.WineResults(Settings(weights=START), WINES))
    assert "saturation" in usual
    assert "overshoots" in usual
    small = wine_data.select(wine_data.read(), ["1", "3"], ["hue", "nonflavanoid"])
    gentle = wine.WineResults(Settings(weights=START, rate=1e-3, epochs=500), small)
    words = summary.why_variants_differ(gentle)
    assert "saturation" not in words
    assert "overshoots" not in words


def test_cross_validation_matches_one_built_on_scikit_learn():
    settings = Settings(weights=START, epochs=300)
    result, expected = wine.WineResults(settings, WINES), np.zeros(107)
    T = np.repeat([1.0, -1.0], [59, 48])
    for seen, unseen in model_selection.PredefinedSplit(stratified_folds(WINES, 5, 0)).split():
        X = preprocessing.StandardScaler().fit(WINES.X[seen]).transform(WINES.X)
        run = bp.train(bp.Network(START), X[seen], T[seen], stop=settings.stop, average=True)
        expected[unseen] = np.sign(run.network.predict(X[unseen])[:, 0])
    assert np.sign(result.held_out_outputs).tolist() == expected.tolist()
    assert result.held_out_accuracy == metrics.accuracy_score(T, expected)
    scaled = preprocessing.scale(WINES.X)
    np.testing.assert_allclose(result.main.experiment.X, scaled, atol=1e-12)


@pytest.mark.parametrize("seed", range(10))
def test_folds_and_confusion_agree_with_scikit_learn(seed):
    random = np.random.default_rng(seed)
    T = random.permutation(np.repeat([-1.0, 1.0], random.integers(5, 60, 2)))
    folds = stratified_folds(replace(WINES, y=(1 - T) / 2), wine.FOLDS, seed)
    theirs = [rows for _, rows in model_selection.StratifiedKFold(wine.FOLDS).split(T, T)]
    for t in (-1, 1):
        assert sorted(np.bincount(folds[T == t])) == sorted(sum(T[rows] == t) for rows in theirs)
    called = random.choice([-1.0, 1.0], len(T))
    expected = metrics.confusion_matrix(T, called, labels=[1, -1])
    assert (
        wine.confusion_matrix((T < 0).astype(int), (called < 0).astype(int), 2) == expected.tolist()
    )


def test_a_constant_feature_is_only_centred():
    X = np.column_stack([np.full(7, 0.1), np.arange(7.0)])
    experiment = Experiment(replace(WINES, X=X, y=np.arange(7.0) % 2), Settings(standardise=True))
    np.testing.assert_allclose(experiment.X, preprocessing.scale(X), atol=1e-12)


def test_the_worked_epoch_follows_the_handout_under_the_right_names():
    result = Result(Experiment(xor.XOR, Settings(epochs=1, weights=START)))
    worked = FirstEpoch(result.experiment)
    (x1, x2), t = xor.XOR.X.T, xor.T
    y1, y2 = np.tanh(0.5 * x1 + 0.4 * x2 + 0.2), np.tanh(-0.3 * x1 - 0.6 * x2 + 0.1)
    z = np.tanh(0.7 * y1 + 0.3 * y2 - 0.2)
    delta_z = (t - z) * (1 - z**2)
    delta_2 = (1 - y2**2) * 0.3 * delta_z
    expected = {
        "net(y2)": np.arctanh(y2),
        "y1": y1,
        "z": z,
        "δ(z)": delta_z,
        "δ(y2)": delta_2,
        "Δw(y2←x1)": 0.1 * delta_2 * x1,
        "Δw(z←y1)": 0.1 * delta_z * y1,
        "Δb(y2)": 0.1 * delta_2,
        "Δb(z)": 0.1 * delta_z,
    }
    for name, values in expected.items():
        np.testing.assert_allclose(worked.columns[name], values, rtol=1e-12, err_msg=name)
    update = {name: list(map(float, cells)) for name, *cells in worked.blocks()[-1].rows}
    assert update["w(y2←x1)"][0] == -0.3
    before, change, after = np.array(list(update.values())).T
    np.testing.assert_allclose(
        [before + change, after], [result.run.network.weights] * 2, atol=2e-8
    )
