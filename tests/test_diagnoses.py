"""Findings are true, and their advice can be followed."""

import itertools

import numpy as np
import pytest
from sklearn.datasets import load_wine, make_circles, make_moons
from sklearn.preprocessing import scale

import backpass as bp
from backpass.training import trends

XOR = np.array([[-1.0, -1], [-1, 1], [1, -1], [1, 1]]), np.array([-1.0, 1, 1, -1])
SOLVERS = [
    bp.GradientDescent(0.1),
    bp.GradientDescent(3.0),
    bp.Adam(0.01, batch_size=16),
    bp.Rprop(),
    bp.LBFGS(),
    bp.LevenbergMarquardt(),
]
STUCK = {"local_minimum", "underfitting", "saturated"}


def signed(X, classes):
    return scale(X), np.where(classes == 0, 1.0, -1.0)


def spirals():
    along, side = np.linspace(0, 1, 200), np.arange(200) % 2
    points = (0.1 + along) * np.exp(2j * np.pi * (1.5 * along + side / 2))
    return signed(np.column_stack([points.real, points.imag]), side)


def raw_wine():
    X, classes = load_wine(return_X_y=True)
    return X[classes != 1, :2], 1.0 - classes[classes != 1]


def noisy_curve(rows, seed=0):
    x = np.linspace(-3, 3, rows)
    return scale(x[:, None]), np.sin(2 * x) + x / 3 + np.random.default_rng(seed).normal(
        0, 0.2, rows
    )


# With the share of each one's error that is noise.
DATA = {
    "xor": (*XOR, 0),
    "spirals": (*spirals(), 0),
    "circles": (*signed(*make_circles(150, noise=0.05, factor=0.4, random_state=0)), 0),
    "moons": (*signed(*make_moons(150, noise=0.1, random_state=0)), 0),
    "wine": (scale(raw_wine()[0]), raw_wine()[1], 0.38),
    "raw wine": (*raw_wine(), 0.38),
    "curve": (*noisy_curve(60), 0.05),
}


def kinds(run):
    return {finding.kind for finding in run.findings}


def error_left(run, X, T):
    return np.mean((run.network.predict(X)[:, 0] - T) ** 2) / T.var()


@pytest.mark.parametrize("name", DATA)
def test_findings_over_a_grid(name):
    X, T, noise = DATA[name]
    shapes = [([], "tanh"), *itertools.product([[2], [7]], ["tanh", "logistic", "relu"])]
    for solver, (hidden, f) in itertools.product(SOLVERS, shapes):
        output = "identity" if name == "curve" else "tanh"
        start = bp.Network.random([X.shape[1], *hidden, 1], f, output, seed=0)
        run = bp.train(start, X, T, solver, bp.Stop(gradient=1e-3, epochs=300), average=True)
        left, text, case = error_left(run, X, T), str(run), (solver, start, str(run))
        assert left < noise + 0.3 or not run.converged, case
        assert left > noise + 0.05 or not kinds(run) & STUCK, case
        assert hidden or "local minimum" not in text, case
        assert name == "raw wine" or "standardis" not in text, case
        assert solver in SOLVERS[:3] or "learning rate" not in text, case
        assert run.reason == "gradient" or "smaller θ" not in text, case


def test_a_plateau_is_not_convergence_and_the_advice_leaves_it():
    X, T = spirals()

    def train(theta):
        start = bp.Network.random([2, 10, 8, 1], "logistic", seed=0)
        return bp.train(start, X, T, bp.LBFGS(), bp.Stop(gradient=theta, epochs=500), average=True)

    run = train(1e-2)
    assert (run.reason, run.converged, kinds(run)) == ("gradient", False, {"local_minimum"})
    assert "a smaller θ" in str(run)
    assert error_left(train(1e-7), X, T) < error_left(run, X, T) / 2


@pytest.mark.parametrize("solver", [*SOLVERS[:1], *SOLVERS[3:], bp.GradientDescent(0.1, 0, 1)])
@pytest.mark.parametrize(("sizes", "f"), [([2, 1], "tanh"), ([2, 3, 1], "identity")])
def test_a_linear_network_on_xor_is_told_to_add_a_hidden_layer(sizes, f, solver):
    start = bp.Network.random(sizes, f, seed=0)
    run = bp.train(start, *XOR, solver, bp.Stop(gradient=1e-3, epochs=500))
    assert (run.findings[0].kind, run.converged) == ("underfitting", False)
    assert "Try a hidden layer" in str(run)


def test_equal_starting_weights_are_named():
    start = bp.Network.random([2, 3, 1]).with_weights(np.full(13, 0.5))
    assert "all alike" in str(bp.train(start, *XOR))


def test_too_much_weight_decay_is_named():
    start = bp.Network.random([2, 4, 1], seed=0)
    assert "less weight decay" in str(bp.train(start, *XOR, weight_decay=2.0))
    assert bp.train(start, *XOR, weight_decay=0.01).converged


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("case", ["noise", "copies", "weights", "outliers", "counts", "wide"])
def test_the_right_model_of_noisy_data_has_no_finding(case, seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(900, 40) if case == "wide" else (150, 2))
    T, options = X[:, 0] + random.normal(0, 1.5, len(X)), {}
    if case == "copies":
        X, T = np.tile(X, (3, 1)), np.tile(T, 3)
    elif case == "weights":
        options = {"sample_weight": np.where(T > 1, 8, 1)}
    elif case == "outliers":
        T[::10], options = 1000, {"loss": "huber"}
    elif case == "counts":
        T, options = random.poisson(np.exp(2 + X[:, 0] / 2)), {"loss": "poisson"}
    start = bp.Network.random([X.shape[1], 1], output="identity", seed=seed)
    run = bp.train(start, X, T, bp.LBFGS(), average=True, **options)
    assert (run.converged, run.findings) == (True, ())


def test_an_autoencoder_may_leave_what_its_middle_cannot_hold():
    X = np.random.default_rng(0).normal(size=(200, 5)) * [3, 2, 2, 1, 1]
    start = bp.Network.random([5, 2, 5], "identity", "identity", seed=0)
    assert bp.train(start, X, X, bp.LBFGS(), average=True).converged


def test_each_layer_is_judged_by_its_own_activation():
    start = bp.Network.random([2, 3, 3, 1], ["identity", "tanh"], "identity", seed=0)
    X, T = raw_wine()
    run = bp.train(start, 1000 * X, T, bp.LBFGS(), average=True)
    assert kinds(run) == {"saturated"}
    assert "standardising the inputs" in str(run)
    assert not bp.train(start, scale(X), T, bp.LBFGS(), average=True).findings


@pytest.mark.parametrize("seed", range(10))
def test_small_batches_on_a_level_curve_do_not_overfit(seed):
    start = bp.Network.random([1, 5, 1], output="identity", seed=seed)
    solver, held = bp.GradientDescent(0.05, 0.5, 4), noisy_curve(15, seed=1)
    run = bp.train(
        start, *noisy_curve(60), solver, bp.Stop(epochs=3000), average=True, validation=held
    )
    sixths = run.validation_losses.reshape(6, -1).mean(1)
    assert sixths[-1] < 1.15 * sixths.min()
    assert "overfitting" not in kinds(run)


@pytest.mark.parametrize("solver", [bp.LBFGS(), bp.Adam(0.01, batch_size=4)], ids=repr)
def test_overfitting_is_found_and_the_advice_cures_it(solver):
    random = np.random.default_rng(0)
    X = random.normal(size=(120, 4))
    T = X[:, 0] + random.normal(0, 0.5, 120)
    start = bp.Network.random([4, 20, 1], output="identity", seed=0)
    options = {"validation": (X[40:], T[40:]), "average": True}
    run = bp.train(start, X[:40], T[:40], solver, bp.Stop(epochs=400), **options)
    assert kinds(run) == {"overfitting"}
    cured = bp.train(start, X[:40], T[:40], solver, bp.Stop(patience=20), **options)
    assert error_left(cured, X[40:], T[40:]) < 0.8 * error_left(run, X[40:], T[40:])


@pytest.mark.parametrize("length", [1, 2, 3, 30, 300, 30_000])
def test_jitter_is_no_rise(length):
    for seed in range(30):
        jitter = np.random.default_rng(seed).lognormal(0, 0.3 if length > 3 else 0, length)
        assert trends.rise(jitter).beyond_jitter < 0.2
        if length >= 300:
            assert trends.rise(jitter * np.linspace(1, 4, length)).beyond_jitter > 0.2


def test_batches_that_undo_each_other_have_not_converged():
    x = np.linspace(-1, 1, 50)[:, None]
    t = x**2
    line, stop = bp.Network.random([1, 1], output="identity", seed=0), bp.Stop(1e-3, epochs=500)
    run = bp.train(line, x, t, bp.GradientDescent(0.5, batch_size=1, shuffle=False), stop)
    assert (run.reason, run.converged) == ("gradient", False)
    assert f"J is {((run.network.predict(x) - t) ** 2).sum() / 2:.3g} at the final" in str(run)
