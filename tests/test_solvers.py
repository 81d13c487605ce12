"""Each solver against scikit-learn, SciPy, its own equation, and the classic hard problems."""

import itertools

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from sklearn.neural_network import MLPRegressor

import backpass as bp
from backpass.solvers.curvature import Curvature, DampedSystem
from backpass.solvers.problem import Data, Problem


@pytest.mark.parametrize(
    ("solver", "settings", "decay"),
    [
        (bp.GradientDescent(0.05), {"solver": "sgd", "momentum": 0}, 0),
        (bp.GradientDescent(0.05, 0.9), {"solver": "sgd", "nesterovs_momentum": False}, 0.02),
        (bp.Adam(0.05), {"solver": "adam"}, 0),
    ],
)
def test_same_weights_as_scikit_learn(solver, settings, decay):
    _, X, T = oracle.example([5, 7, 4, 2], 40, output="identity")
    theirs = MLPRegressor(
        hidden_layer_sizes=(7, 4),
        activation="tanh",
        alpha=40 * decay,
        learning_rate_init=0.05,
        random_state=0,
        **settings,
    ).partial_fit(X, T)
    del theirs._optimizer  # so that both begin with no memory
    layers = [(W.T, b) for W, b in zip(theirs.coefs_, theirs.intercepts_, strict=True)]
    start = bp.Network(layers, output="identity")
    for _ in range(12):
        theirs.partial_fit(X, T)
    run = bp.train(start, X, T, solver, bp.Stop(epochs=12), average=True, weight_decay=decay)
    for (W, b), coefs, bias in zip(
        run.network.layers, theirs.coefs_, theirs.intercepts_, strict=True
    ):
        assert_allclose(W.T, coefs, atol=1e-10)
        assert_allclose(b, bias, atol=1e-10)


def test_adam_decay_is_decoupled_and_follows_the_schedule():
    network = bp.Network([([[2.0]], [0.0])], output="identity")
    solver = bp.Adam(0.1, schedule="cosine", warmup=0.25)
    run = bp.train(network, [0.0], [0.0], solver, bp.Stop(epochs=8), weight_decay=0.5)
    progress = (np.arange(8) + 0.5) / 8
    share = np.where(progress < 0.25, progress / 0.25, np.cos(np.pi * (progress - 0.25) / 1.5) ** 2)
    assert run.network.weights[0] == pytest.approx(2 * np.prod(1 - 0.1 * share * 0.5))


def test_gradient_descent_follows_the_schedule():
    network = bp.Network([([[1.0]], [2.0])], output="identity")
    solver = bp.GradientDescent(0.1, batch_size=1, schedule="cosine")
    run = bp.train(network, [0.0, 0.0], [0.0, 0.0], solver, bp.Stop(epochs=4))
    share = np.cos(np.pi * (np.arange(8) + 0.5) / 16) ** 2
    assert run.network.weights[1] == pytest.approx(2 * np.prod(1 - 0.1 * share))


def test_rprop_is_igel_and_huskens():
    network, X, T = oracle.example([3, 5, 2], 30)
    w, sizes = network.weights.copy(), np.full(len(network.weights), 0.01)
    last, change, last_J = 0 * w, 0 * w, np.inf
    for _ in range(40):
        J, layers = oracle.gradient(network.with_weights(w), X, T)
        g = oracle.flat(layers)
        flipped = g * last < 0
        sizes *= np.select([g * last > 0, flipped], [1.2, 0.5], 1)
        change = np.where(flipped, -change * (J > last_J), -np.sign(g) * sizes)
        w, last, last_J = w + change, np.where(flipped, 0, g), J
    assert_allclose(bp.train(network, X, T, bp.Rprop(), bp.Stop(epochs=40)).network.weights, w)


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("gradient_rule", [None, 0])  # without the rule, weights change in place
@pytest.mark.parametrize("batch_size", [1, 2, 3])
def test_an_epoch_takes_each_pattern_once(batch_size, gradient_rule, average):
    network, X, T = oracle.example([3, 20, 2], 4)
    solver, stop = bp.GradientDescent(0.2, batch_size=batch_size), bp.Stop(gradient_rule, epochs=1)
    results = []
    for order in itertools.permutations(range(4)):
        now = network
        for rows in np.split(np.array(order), range(batch_size, 4, batch_size)):
            gradient = oracle.flat(oracle.gradient(now, X[rows], T[rows])[1])
            now = now.with_weights(now.weights - 0.2 * gradient / (len(rows) if average else 1))
        results.append(now.weights)
    found = set()
    for seed in range(12):
        run = bp.train(network, X, T, solver, stop, average=average, seed=seed)
        distances = abs(np.array(results) - run.network.weights).max(1)
        assert distances.min() < 1e-13
        found.add(np.argmax(distances < 1e-13))
    assert len(found) > 2


@pytest.mark.parametrize("solver", [bp.Rprop(), bp.LBFGS(), bp.LevenbergMarquardt()], ids=repr)
def test_a_weight_of_two_is_a_repeated_row(solver):
    network, X, T = oracle.example([3, 4, 2], 20)
    counts, stop = np.arange(20) % 3, bp.Stop(epochs=6)
    weighted = bp.train(network, X, T, solver, stop, sample_weight=counts, average=True)
    repeated = bp.train(
        network, X.repeat(counts, 0), T.repeat(counts, 0), solver, stop, average=True
    )
    assert_allclose(weighted.network.weights, repeated.network.weights, atol=1e-8)


@pytest.mark.parametrize("solver", [bp.Adam(0.01, 7), bp.GradientDescent(0.01, 0.9, 7), bp.Rprop()])
def test_going_on_from_a_run_is_as_if_it_had_not_stopped(solver):
    network, X, T = oracle.example([3, 4, 2], 20)
    first = bp.train(network, X, T, solver, bp.Stop(epochs=5))
    whole = bp.train(network, X, T, solver, bp.Stop(epochs=9))
    for _ in range(2):
        rest = bp.train(first, X, T, solver, bp.Stop(epochs=4))
        assert_array_equal(rest.network.weights, whole.network.weights)


@pytest.mark.parametrize(
    ("solver", "names"),
    [
        (bp.GradientDescent(), set()),
        (bp.GradientDescent(momentum=0.5), {"velocity"}),
        (bp.Adam(), {"mean", "variance"}),
        (bp.Rprop(), {"last_sign", "step_size", "last_change", "previous_J"}),
    ],
)
def test_a_runs_memory_names_the_solvers_state(solver, names):
    run = bp.train(*oracle.example([3, 4, 2], 20), solver, bp.Stop(epochs=3))
    assert set(run.memory) == names | {"steps", "random_state"}


@pytest.mark.parametrize("solver", [bp.LBFGS(), bp.LevenbergMarquardt()], ids=repr)
@pytest.mark.parametrize("output", ["softmax", "logistic"])
def test_a_convex_problem_ends_at_scipys_minimum(solver, output):
    network, X, T = oracle.example([6, 3], 700, output=output)
    options = {"loss": "cross_entropy", "weight_decay": 0.5}

    def objective(w):
        J, layers = bp.gradient(network.with_weights(w), X, T, **options)
        return J, oracle.flat(layers)

    best = minimize(objective, network.weights, jac=True, tol=1e-10)
    run = bp.train(network, X, T, solver, bp.Stop(gradient=1e-4), **options)
    assert run.reason == "gradient"
    assert (np.diff(run.losses) < 0).all()
    assert_allclose(run.network.predict(X), network.with_weights(best.x).predict(X), atol=1e-5)


@pytest.mark.parametrize("output", ["tanh", "softmax"])
@pytest.mark.parametrize("rows", [1, 17, 1001])
def test_gauss_newton_matrix_against_finite_differences(rows, output):
    network, X, T = oracle.example([3, 17, 5, 2], rows, output=output)
    w, nudges = network.weights, 1e-6 * np.eye(len(network.weights))
    moved = [
        network.with_weights(w + h).predict(X) - network.with_weights(w - h).predict(X)
        for h in nudges
    ]
    J = np.reshape(moved, (len(w), -1)) / 2e-6
    curvature = Curvature(Problem(network, Data.checked(network, X, T)), w, None)
    for _ in range(2):  # the second must not add to the first
        list(curvature())
    assert_allclose(np.triu(curvature.H), np.triu(J @ J.T), atol=1e-7 * rows)


@pytest.mark.parametrize("solver", [bp.LBFGS(), bp.LevenbergMarquardt()], ids=repr)
def test_a_validation_set_does_not_change_the_steps(solver):
    network, X, T = oracle.example([8, 10, 1], 3000)  # enough rows for several shards
    plain, watched = (
        bp.train(network, X, T, solver, bp.Stop(epochs=10), validation=validation)
        for validation in (None, (X[:100], T[:100]))
    )
    assert_array_equal(watched.network.weights, plain.network.weights)


def test_two_spirals():
    turn = np.arange(97)
    radius, angle = (104 - turn) / 104, turn * np.pi / 16
    arm = np.column_stack([radius * np.sin(angle), radius * np.cos(angle)])
    X, T = 3 * np.vstack([arm, -arm]), np.repeat([1.0, 0.0], 97)
    # Without decay, two starts in three saturate, and rounding decides which.
    starts = [bp.Network.random([2, 20, 20, 1], output="logistic", seed=n) for n in range(6)]
    options = {"loss": "cross_entropy", "weight_decay": 1e-3}
    runs = bp.train_many(starts, X, T, bp.LBFGS(), bp.Stop(epochs=3000), **options)
    assert sum(np.array_equal(run.network.predict(X)[:, 0].round(), T) for run in runs) >= 4


def test_eight_bit_parity():
    X = np.array(list(itertools.product([-1.0, 1], repeat=8)))
    network = bp.Network.random([8, 16, 1], seed=0)
    run = bp.train(network, X, X.prod(1), bp.LevenbergMarquardt(), bp.Stop(loss=0.1, epochs=1000))
    assert_array_equal(np.sign(run.network.predict(X)[:, 0]), X.prod(1))


@pytest.mark.parametrize("seed", range(5))
def test_bayesian_regularisation_recovers_a_noisy_sine(seed):
    x, grid = np.linspace(-1, 1, 41), np.linspace(-1, 1, 500)
    t = np.sin(2 * np.pi * x) + np.random.default_rng(seed).normal(0, 0.15, 41)
    network = bp.Network.random([1, 30, 1], output="identity", seed=seed)
    plain, bayesian = (
        bp.train(network, x, t, bp.LevenbergMarquardt(flag), bp.Stop(epochs=1000))
        for flag in (False, True)
    )
    errors = [
        np.std(run.network.predict(grid)[:, 0] - np.sin(2 * np.pi * grid))
        for run in (plain, bayesian)
    ]
    assert errors[1] < 0.1 < errors[0]
    assert 6 < bayesian.effective_parameters < 16
    assert plain.effective_parameters is None


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_levenberg_marquardt_goes_on_past_a_singular_matrix(dtype):
    network, X, T = oracle.example([19, 6, 1], 6543, output="identity", dtype=dtype)
    X = np.column_stack([X[:, :9], X[:, :9], 0 * X[:, 0]])
    run = bp.train(network, X, X[:, 0], bp.LevenbergMarquardt(), bp.Stop(epochs=60))
    assert run.losses[-1] < 1e-4 * run.losses[0]
    assert T.dtype == run.network.dtype


def test_levenberg_marquardt_refuses_what_it_cannot_do():
    with pytest.raises(ValueError, match=r"at most 4,000 weights.*LBFGS or Adam"):
        bp.train(*oracle.example([100, 100, 1], 3), bp.LevenbergMarquardt())
    with pytest.raises(ValueError, match="for huber, use LBFGS"):
        bp.train(*oracle.example([2, 1], 3), bp.LevenbergMarquardt(), loss="huber")


@pytest.mark.parametrize("size", [1, 7, 33, 129])
def test_linear_systems_against_lapack(size):
    J = np.random.default_rng(size).standard_normal((size, 20))
    H, g, ridge = J @ J.T, J[:, 0].copy(), np.linspace(0, 0.2, size)
    system = DampedSystem(np.triu(H), ridge, g, with_trace=True)
    for shift in (0.1, 2.0):
        inverse = np.linalg.inv(H + np.diag(ridge + shift))
        assert_allclose(system.solve(shift), inverse @ g, atol=1e-11)
        assert system.trace_of_inverse(shift) == pytest.approx(np.trace(inverse))
        assert system.solve(-1e4) is None
        assert system.trace_of_inverse(-1e4) is None
