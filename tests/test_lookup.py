"""A `Lookup` gives what its dense form gives, and its lazy updates are what the manual says."""

import pickle

import numpy as np
import oracle
import pytest

import backpass as bp
from backpass.engine import workspace


def example(layers, rows, sizes=(40, 5, 3), output="identity", dtype="float64"):
    """A network, and data with a category, a number between knots, a category and two numbers."""
    random = np.random.default_rng(0)
    indices = random.integers(0, sizes, (rows, 3))
    fractions = random.random((rows, 3)) * [0, 1, 0] * (indices < np.subtract(sizes, 1))
    X = bp.Lookup(indices, sizes, fractions, random.standard_normal((rows, 2)))
    network = bp.Network.random([X.n_inputs, *layers], output=output, seed=0, dtype=dtype)
    return network, X, random.dirichlet(np.ones(layers[-1] + 1), rows)[:, 1:]


def close(actual, expected, tolerance=1e-10):
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)


def test_dense_form():
    X = bp.Lookup([[2, 0], [0, 1], [1, 0]], [3, 2], [[0, 0.25], [0, 0], [0, 1]], [7, 8, 9])
    expected = np.array([[0, 0, 1, 0.75, 0.25, 7], [1, 0, 0, 0, 1, 8], [0, 1, 0, 0, 1, 9]])
    assert (len(X), X.n_inputs) == expected.shape
    for rows in (slice(None), slice(1, None), [2, 0], np.array([True, False, True])):
        np.testing.assert_array_equal(X[rows].dense(), expected[rows])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(X)).dense("float32"), expected)
    np.testing.assert_array_equal(bp.Lookup([1, 0], [2]).dense(), [[0, 1], [1, 0]])


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("rows", [1, 7, 33, 3000])
@pytest.mark.parametrize("layers", [[1], [3], [1, 2], [5, 1], [64, 3], [117, 40, 19]], ids=str)
def test_outputs_and_gradient_are_those_of_the_dense_form(layers, rows, dtype):
    softmax = layers[-1] == 3
    network, X, T = example(layers, rows, output="softmax" if softmax else "tanh", dtype=dtype)
    T = T / T.sum(1, keepdims=True) if softmax else T
    tolerance = 1e-10 if dtype == "float64" else 1e-4
    close(network.predict(X), network.predict(X.dense()), tolerance)
    options = {"average": True, "sample_weight": np.arange(rows) + 1.0, "weight_decay": 0.1}
    J, layers = bp.gradient(network, X, T, **options)
    dense_J, dense_layers = bp.gradient(network, X.dense(), T, **options)
    close(J, dense_J, tolerance)
    close(oracle.flat(layers), oracle.flat(dense_layers), tolerance)


def test_gradient_matches_finite_differences():
    network, X, T = example([3, 2], 20, sizes=(6, 4, 2))

    def J(step):
        return np.sum((network.with_weights(network.weights + step).predict(X) - T) ** 2) / 2

    slopes = [(J(step) - J(-step)) / 2e-6 for step in 1e-6 * np.eye(len(network.weights))]
    close(oracle.flat(bp.gradient(network, X, T)[1]), slopes, 1e-7)


@pytest.mark.parametrize(
    ("solver", "sizes", "weight_decay"),
    [
        (bp.GradientDescent(0.05, momentum=0.5), (40, 5, 3), 0.01),
        (bp.Adam(0.01), (40, 5, 3), 0.01),
        (bp.Rprop(), (40, 5, 3), 0.01),
        # With neither momentum nor decay, an untouched row would not have moved anyway.
        (bp.GradientDescent(0.05, batch_size=1), (400, 5, 3), 0),
        (bp.GradientDescent(0.05, batch_size=7, schedule="cosine"), (400, 5, 3), 0),
        (bp.GradientDescent(0.05, batch_size=1049), (400, 5, 3), 0),
        # Every batch touches every row.
        (bp.GradientDescent(0.05, momentum=0.5, batch_size=300), (4, 5, 3), 0.01),
        (bp.Adam(0.01, batch_size=300, warmup=0.3), (4, 5, 3), 0.01),
        (bp.Adam(0.01, batch_size=1050, decoupled=False), (4, 5, 3), 0.01),
    ],
    ids=str,
)
def test_training_is_that_of_the_dense_form(solver, sizes, weight_decay):
    network, X, T = example([37, 20, 2], 2100, sizes)
    options = {"sample_weight": np.arange(2100) % 3, "weight_decay": weight_decay, "average": True}
    stop = bp.Stop(epochs=3, patience=3)
    run, dense = (
        bp.train(network, x, T, solver, stop, validation=(x[:99], T[:99]), snapshots=[1], **options)
        for x in (X, X.dense())
    )
    close(run.network.weights, dense.network.weights)
    close(run.snapshots[1].weights, dense.snapshots[1].weights)
    close(run.validation_losses, dense.validation_losses)
    close(run.gradient_norms, dense.gradient_norms)
    # With mini-batches, the table's penalty is that of the epoch's start.
    close(run.losses, dense.losses, 0.02 if weight_decay and solver.batch_size else 1e-10)
    for name, value in dense.memory.items():
        close(run.memory[name], value)


@pytest.mark.parametrize("decoupled", [True, False])
def test_a_lazy_update_leaves_untouched_rows_and_their_state_alone(decoupled):
    X, T = bp.Lookup([0, 1], [3]), np.array([[1.0], [-1.0]])
    network = bp.Network.random([3, 2, 1], seed=0)
    solver = bp.Adam(0.1, batch_size=1, decoupled=decoupled)
    run = bp.train(network, X, T, solver, bp.Stop(epochs=1), weight_decay=0.2)

    def lazy_adam(order):
        w, m, v = network.weights, 0.0, 0.0
        decays = np.r_[np.full(8, 0.2), np.zeros(3)]
        for step, p in enumerate(order, start=1):
            x = X[[p]].dense()
            g = oracle.flat(oracle.gradient(network.with_weights(w), x, T[[p]])[1])
            g += 0 if decoupled else decays * w / 2
            touched = np.r_[x[0], x[0], np.ones(5)] != 0
            m = np.where(touched, 0.9 * m + 0.1 * g, m)
            v = np.where(touched, 0.999 * v + 0.001 * g**2, v)
            change = np.sqrt(1 - 0.999**step) / (1 - 0.9**step) * m / (np.sqrt(v) + 1e-8)
            w = np.where(touched, w - 0.1 * (change + decoupled * decays * w), w)
        return w

    assert min(abs(run.network.weights - lazy_adam(o)).max() for o in ([0, 1], [1, 0])) < 1e-12


def test_J_includes_the_penalty_of_untouched_rows():
    network, X, T = example([4, 1], 30, sizes=(400, 5, 3))
    solver = bp.GradientDescent(1e-12, batch_size=4)
    run = bp.train(network, X, T, solver, bp.Stop(epochs=1), weight_decay=3)
    close(run.losses[0], bp.gradient(network, X, T, weight_decay=3)[0], 1e-8)


@pytest.mark.parametrize("batch_size", [256, 2048, None])
def test_threads_never_change_the_result(batch_size, monkeypatch):
    monkeypatch.setattr(workspace, "WORKER_WORK", 0)
    network, X, T = example([50, 30, 1], 8195, sizes=(3000, 20, 3), dtype="float32")
    solver, stop = bp.Adam(0.01, batch_size), bp.Stop(epochs=5)
    one, *others = (
        bp.train(network, X, T, solver, stop, weight_decay=0.01, threads=n) for n in (1, 2, 5)
    )
    for run in others:
        np.testing.assert_array_equal(run.network.weights, one.network.weights)
        np.testing.assert_array_equal(run.gradient_norms, one.gradient_norms)
    np.testing.assert_array_equal(network.predict(X, threads=1), network.predict(X, threads=3))


def test_a_batch_may_be_cut_into_chunks(monkeypatch):
    network, X, T = example([50, 30, 1], 12000, sizes=(3000, 20, 3))
    solver, stop = bp.Adam(0.01, batch_size=9000), bp.Stop(epochs=2)
    whole = bp.train(network, X, T, solver, stop)
    monkeypatch.setattr(workspace, "CHUNK_WORK", 1)
    close(bp.train(network, X, T, solver, stop).network.weights, whole.network.weights)


@pytest.mark.parametrize(
    "solver",
    [
        bp.Adam(0.01, 16),
        bp.GradientDescent(0.01, 0.9, 16),
        bp.GradientDescent(0.01, 0, 1),
        bp.Rprop(),
    ],
    ids=str,
)
def test_a_resumed_run_is_the_same_run(solver):
    network, X, T = example([9, 1], 100)
    whole = bp.train(network, X, T, solver, bp.Stop(epochs=6))
    run = bp.train(network, X, T, solver, bp.Stop(epochs=2))
    run = bp.train(pickle.loads(pickle.dumps(run)), X, T, solver, bp.Stop(epochs=4))
    np.testing.assert_array_equal(run.network.weights, whole.network.weights)


def test_callbacks_and_train_many_give_ordinary_networks():
    network, X, T = example([9, 1], 100)
    solver, stop, seen = bp.Adam(0.01, 16), bp.Stop(epochs=3), []
    run = bp.train(network, X, T, solver, stop, callback=seen.append, snapshots=True)
    (same,) = bp.train_many([network], X, T, solver, stop)
    for other in (seen[-1].network, run.snapshots[3], same.network):
        np.testing.assert_array_equal(other.weights, run.network.weights)


def test_validation_may_have_fractions_where_training_has_none():
    X, held_out = bp.Lookup([0, 1, 2], [3]), bp.Lookup([0, 1], [3], [0.5, 0.25])
    network, solver = bp.Network.random([3, 4, 1], seed=0), bp.Adam(batch_size=2)
    run = bp.train(network, X, [0, 1, 0], solver, bp.Stop(epochs=1), validation=(held_out, [0, 0]))
    close(run.validation_losses[0], np.sum(run.network.predict(held_out.dense()) ** 2) / 2)


def test_predict_sees_changed_weights_and_takes_no_rows():
    network, X, _ = example([4, 2], 5)
    network.predict(X)
    network.weights[:] *= 2
    close(network.predict(X), network.predict(X.dense()))
    assert network.predict(X[:0]).shape == (0, 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 3], [3]), r"indices\[1, 0\] is 3, but it must be a whole number from 0 to 2"),
        (([[0, -1]], [3, 3]), r"indices\[0, 1\] is -1"),
        (([0.5], [3]), "is 0.5"),
        (([np.nan], [3]), "is nan"),
        ((np.array([2**64 - 1], np.uint64), [3]), "whole number from 0 to 2"),
        ((["a"], [3]), "real numbers"),
        (([[0, 1]], [3]), "sizes lists 1 column"),
        (([0], 3), "sizes must list"),
        (([0], [0]), "at least 1"),
        (([[0, 0]], [2**63, 2**63]), "add up to"),
        (([0], [3], [1.5]), "from 0 to 1"),
        (([0], [3], [np.nan]), "from 0 to 1"),
        (([2], [3], [0.5]), "0 at a column's last index"),
        (([0], [3], [0, 0]), "fractions has shape"),
        (([0], [3], None, [np.inf]), "infinite"),
        (([0], [3], None, [1, 2]), "numbers has shape"),
    ],
)
def test_bad_inputs_are_refused(arguments, message):
    with pytest.raises(bp.InputError, match=message):
        bp.Lookup(*arguments)


def test_later_changes_to_the_indices_do_not_reach_the_engine():
    indices = np.array([[0], [1]])
    X = bp.Lookup(indices, [2])
    indices[:] = 10**9
    np.testing.assert_array_equal(X.dense(), np.eye(2))


def test_what_cannot_take_a_lookup_says_so():
    network, X, T = example([3, 1], 10)
    narrow, huge = bp.Network.random([4, 1], dtype="float32"), bp.Lookup([0], [3], None, [1e300])
    for call, message in [
        (lambda: bp.train(network, X, T, bp.LBFGS()), "LBFGS cannot train on a Lookup"),
        (lambda: bp.train(network, X, T, bp.LevenbergMarquardt()), r"X\.dense\(\)"),
        (lambda: bp.trace(network, X, T), r"X\.dense\(\)"),
        (lambda: bp.train(network, X, X), "a Lookup is not an array"),
        (lambda: bp.train(network, X, T, validation=(X.dense(), T)), "both be a Lookup"),
        (lambda: bp.train(network, X.dense(), T, validation=(X, T)), "both be a Lookup"),
        (lambda: bp.train(network, X, T, validation=(huge, [0])), "validation X is a Lookup for 4"),
        (lambda: bp.train(network, X[:0], T[:0]), "empty"),
        (lambda: bp.train(narrow, X, T), "the network has 4 input"),
        (lambda: narrow.predict(X), "the network has 4 input"),
        (lambda: narrow.predict(huge), "too large for float32"),
    ]:
        with pytest.raises(bp.InputError, match=message):
            call()
