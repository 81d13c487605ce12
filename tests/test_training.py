"""`train`: published values, stop rules, findings, errors and interrupts."""

import _thread
import pickle
import threading

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import XOR_T, XOR_X
from sklearn.datasets import load_wine

import backpass as bp

START = bp.Network([([[0.5, 0.4], [-0.3, -0.6]], [0.2, 0.1]), ([[0.7, 0.3]], [-0.2])])
LAB = bp.GradientDescent(0.1), bp.Stop(gradient=1e-3)
SOLVERS = [
    bp.GradientDescent(0.01, momentum=0.5),
    bp.GradientDescent(0.01, batch_size=1),
    bp.Adam(0.01, batch_size=16),
    bp.Rprop(),
    bp.LBFGS(),
    bp.LevenbergMarquardt(),
]


def wine(standardised):
    X, classes = load_wine(return_X_y=True)
    X, T = X[classes != 1, :2], 1.0 - classes[classes != 1]
    return ((X - X.mean(0)) / X.std(0) if standardised else X), T


def kinds(run):
    return {finding.kind for finding in run.findings}


def test_xor_from_the_labs_start():
    run = bp.train(START, XOR_X, XOR_T, *LAB)
    assert (run.epochs, len(run.losses), run.reason) == (4623, 4623, "gradient")
    assert run.converged
    assert not run.findings
    assert run.losses[0] == pytest.approx(1.9619046850760367, rel=1e-14)
    z = [-0.98293273, 0.9875782, 0.9875781, -0.98290485]
    assert_allclose(run.network.predict(XOR_X)[:, 0], z, atol=1e-8)
    assert bp.train(START, XOR_X, XOR_T, stop=bp.Stop(change=1e-3)).epochs == 77
    assert START.layers[0][0][0, 0] == 0.5


def test_wine_from_the_labs_start():
    raw = bp.train(START, *wine(False), *LAB)
    assert (raw.epochs, raw.reason, raw.converged) == (5, "gradient", False)
    assert raw.losses[0] == pytest.approx(53.41274065634097, rel=1e-13)
    assert kinds(raw) == {"saturated"}
    X, T = wine(True)
    assert "oscillating" in kinds(bp.train(START, X, T, *LAB))
    run = bp.train(START, X, T, *LAB, average=True)
    assert (run.epochs, run.converged, run.findings) == (67_111, True, ())
    assert run.losses[[0, -1]] == pytest.approx([0.46394121697779755, 0.16524052], abs=1e-8)
    assert (np.sign(run.network.predict(X)[:, 0]) == T).sum() == 98


def test_mazurs_example():
    layers = [([[0.15, 0.2], [0.25, 0.3]], [0.35] * 2), ([[0.4, 0.45], [0.5, 0.55]], [0.6] * 2)]
    network = bp.Network(layers, "logistic", "logistic")
    run = bp.train(
        network, [[0.05, 0.1]], [[0.01, 0.99]], bp.GradientDescent(0.5), bp.Stop(epochs=1)
    )
    assert run.losses[0] == pytest.approx(0.298371109, abs=1e-9)
    (W1, _), (W2, _) = run.network.layers
    assert_allclose(W1, [[0.149780716, 0.19956143], [0.24975114, 0.29950229]], atol=1e-8)
    assert_allclose(W2, [[0.35891648, 0.408666186], [0.511301270, 0.561370121]], atol=1e-8)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    ("sizes", "rows"), [([2, 2, 1], 4), ([5, 9, 3, 2], 37), ([9, 40, 2], 1500)]
)
def test_whole_runs_follow_the_oracle(sizes, rows, seed):
    network, X, T = oracle.example(sizes, rows, bp.Tanh(1.716, 2 / 3), seed=seed)
    epochs = 2000 // max(rows // 15, 5)
    run = bp.train(network, X, T, bp.GradientDescent(0.1 / rows), bp.Stop(epochs=epochs))
    layers, losses, norms = oracle.descend(network, X, T, 0.1 / rows, epochs)
    assert_allclose(run.network.weights, oracle.flat(layers), atol=1e-9, rtol=0)
    assert_allclose([run.losses, run.gradient_norms], [losses, norms], rtol=1e-9)


def test_converged_means_that_xor_is_solved():
    starts = [bp.Network.random([2, 2, 1], seed=seed) for seed in range(200)]
    runs = bp.train_many(starts, XOR_X, XOR_T, *LAB)
    solved = [abs(run.network.predict(XOR_X) - XOR_T).max() < 0.5 for run in runs]
    assert [run.converged for run in runs] == solved
    assert 0.68 < np.mean(solved) < 0.88


def test_raw_wine_is_never_called_converged():
    starts = [bp.Network.random([2, 2, 1], seed=seed) for seed in range(24)]
    runs = bp.train_many(starts, *wine(False), *LAB)
    assert all("saturated" in kinds(run) and not run.converged for run in runs)


@pytest.mark.parametrize("batch_size", [None, 1, 8])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_divergence_is_named_and_the_best_weights_are_kept(dtype, batch_size):
    network, X, T = oracle.example([3, 8, 1], 50, "relu", "identity", dtype=dtype)
    run = bp.train(network, 10 * X, T, bp.GradientDescent(5, batch_size=batch_size))
    assert (run.reason, kinds(run)) == ("diverged", {"diverged"})
    assert bp.gradient(run.network, 10 * X, T)[0] <= bp.gradient(network, 10 * X, T)[0]


@pytest.mark.parametrize("solver", SOLVERS, ids=repr)
def test_stop_rules(solver):
    network, X, T = oracle.example([3, 6, 1], 60)
    goal = bp.gradient(network, X, T)[0] / 10
    run = bp.train(network, X, T, solver, bp.Stop(loss=goal))
    assert (run.reason, run.losses[-1] <= goal < run.losses[-2]) == ("loss", True)
    run = bp.train(network, X, T, solver, bp.Stop(epochs=7), snapshots=[0, 3, 7, 9])
    assert (run.reason, run.epochs, list(run.snapshots)) == ("epochs", 7, [0, 3, 7])
    third = bp.train(network, X, T, solver, bp.Stop(epochs=3)).network
    assert_array_equal(run.snapshots[3].weights, third.weights)
    assert_array_equal(pickle.loads(pickle.dumps(run)).network.predict(X), run.network.predict(X))


def test_findings_are_not_fooled_by_rows_that_repeat_with_a_period():
    # Saturated at +1, which is right for the even rows only.
    T = np.resize([1.0, -1.0], 1023)
    run = bp.train(bp.Network([([[0.0]], [30.0])]), T, T)
    assert kinds(run) == {"saturated"}


def test_theta_zero_runs_to_the_limit_and_says_why():
    run = bp.train(START, XOR_X, XOR_T, stop=bp.Stop(gradient=0, epochs=50))
    assert run.reason == "epochs"
    assert "can never fire" in str(run)


def test_time_limit_and_callback():
    forever = bp.Stop(epochs=10**12, seconds=0.05)
    assert bp.train(START, XOR_X, XOR_T, stop=forever).reason == "time"
    run = bp.train(START, XOR_X, XOR_T, stop=bp.Stop(epochs=10**12), callback=lambda p: p.epoch > 9)
    assert run.reason == "interrupted"


@pytest.mark.parametrize("solver", SOLVERS, ids=repr)
def test_early_stopping_returns_the_best_weights(solver):
    network, X, T = oracle.example([4, 30, 1], 80, output="identity")
    T = T + np.random.default_rng(0).normal(0, 0.5, T.shape)
    held_out = X[30:], T[30:]
    run = bp.train(network, X[:30], T[:30], solver, bp.Stop(patience=12), validation=held_out)
    assert (run.reason, run.epochs) == ("validation", run.best_epoch + 12)
    assert bp.gradient(run.network, *held_out)[0] == pytest.approx(run.validation_losses.min())


def test_validation_only_watches_unless_there_is_patience():
    network, X, T = oracle.example([4, 30, 1], 60, output="identity")
    T = T + np.random.default_rng(0).normal(0, 0.5, T.shape)
    given = network, X[:30], T[:30], bp.Rprop(), bp.Stop(epochs=500)
    watched = bp.train(*given, validation=(X[30:], T[30:]))
    assert_array_equal(watched.network.weights, bp.train(*given).network.weights)
    assert "overfitting" in kinds(watched)


def test_history_stays_small():
    long = bp.train(START, XOR_X, XOR_T, stop=bp.Stop(epochs=1_200_002))
    short = bp.train(START, XOR_X, XOR_T, stop=bp.Stop(epochs=500_000))
    assert len(long.losses) <= 2**19
    assert long.recorded_epochs[[0, 1, -2, -1]].tolist() == [1, 5, 1_200_001, 1_200_002]
    assert_array_equal(long.losses[:125_000], short.losses[::4])


@pytest.mark.parametrize("solver", SOLVERS, ids=repr)
def test_ctrl_c_returns_the_run_so_far(solver):
    network, X, T = oracle.example([10, 20, 1], 20_000)
    timer = threading.Timer(0.01, _thread.interrupt_main)

    def arm(progress):
        if progress.epoch and timer.ident is None:
            timer.start()

    run = bp.train(
        network, X, np.sign(T), solver, bp.Stop(epochs=10**9), average=True, callback=arm
    )
    assert run.reason == "interrupted"
    assert run.epochs == len(run.losses) > 0
    assert np.isfinite(run.network.weights).all()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: bp.train(START, np.ones((4, 3)), XOR_T), r"shape \(4, 3\).*2 input"),
        (lambda: bp.train(START, XOR_X, XOR_X), "1 output"),
        (lambda: bp.train(START, XOR_X, XOR_T[:3]), "4 rows but T has 3"),
        (lambda: bp.train(START, XOR_X[:0], XOR_T[:0]), "empty"),
        (lambda: bp.train(START, [], []), "empty"),
        (lambda: bp.train(START, [[0, 1], [1, np.nan]], [1, 1]), r"X\[1, 1\] is NaN"),
        (lambda: bp.train(START, [[0, 1], [1, None]], [1, 1]), "NaN"),
        (lambda: bp.train(START, [["a", "b"]], [1]), "real numbers"),
        (lambda: bp.train(START, XOR_X, 3 * XOR_T), "can only reach -1 to 1"),
        (lambda: bp.train(START, XOR_X, XOR_T, loss="cross_entropy"), "logistic or softmax"),
        (lambda: bp.train(START, XOR_X, XOR_T, sample_weight=[1, -1, 1, 1]), "negative"),
        (lambda: bp.train(START, XOR_X, XOR_T, validation=(XOR_X, XOR_T[:2])), "validation X"),
        (lambda: bp.train(START, XOR_X, XOR_T, "adam"), "solver must be"),
        (
            lambda: bp.gradient(bp.Network.random([2, 2], output="softmax"), [[0, 0]], [[1, 1]]),
            "sum",
        ),
        (lambda: bp.Network.random([2, 1], dtype="float32").predict([[1e300, 0]]), "too large"),
        (lambda: bp.GradientDescent(rate=-0.1), "learning rate must be positive"),
        (lambda: bp.GradientDescent(momentum=1), "below 1"),
        (lambda: bp.train(START, XOR_X, XOR_T, seed=-1), "seed must be"),
        (lambda: bp.Network.random([2, 1], seed=-1), "seed must be"),
        (lambda: bp.gradient([2, 1], XOR_X, XOR_T), "network must be a Network"),
        (lambda: START.with_weights(["a"] * 9), "real numbers"),
        (lambda: START.predict([[10**400, 0]]), "real numbers"),
        (lambda: START.predict(XOR_X, threads=0), "threads must be at least 1"),
        (lambda: bp.Stop(epochs=0), "at least 1"),
        (lambda: bp.Network.random([2, 0, 1]), "at least 1"),
        (lambda: bp.Network.random([2, 2, 1], hidden="softmax"), "hidden must be one of"),
        (lambda: bp.Network.random([10**5, 10**5]), "limit"),
        (lambda: bp.Network([([[1, 2]], [0]), ([[1, 2]], [0])]), "layer 1 has 1 unit"),
    ],
)
def test_errors_name_the_cause(call, cause):
    with pytest.raises((bp.InputError, TypeError), match=cause):
        call()
