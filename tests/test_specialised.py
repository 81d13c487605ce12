"""Code specialised for one shape gives the same bits as the general code."""

import _thread
import dataclasses
import math
import os
import threading

import numpy as np
import oracle
import pytest

import backpass as bp
from backpass.engine import lanes, specialised
from backpass.solvers.first_order import MOST_BATCHES

HIDDEN = ["tanh", "logistic", "relu", "silu", "identity", bp.Tanh(1.716, 2 / 3)]
ENDS = [
    ("tanh", "squared"),
    ("identity", "huber"),
    ("identity", "absolute"),
    ("logistic", "cross_entropy"),
    ("softmax", "cross_entropy"),
    ("softmax", "squared"),
]


@pytest.fixture(autouse=True)
def nothing_compiled_yet(monkeypatch):
    for code in (specialised.propagate, lanes.propagate, lanes.propagate_alone):
        monkeypatch.setattr(code, "addresses", {})


def random_case(seed, unrolled):
    random = np.random.default_rng(seed)
    output, loss = ENDS[seed % len(ENDS)]
    batch = random.choice([1, 1, 2, 3, 4, 9, 17] if unrolled else [1, 1, 2, 7, 16, 33, 100])
    while True:
        widths = [1, 2, 3, 5, 9, 18] if unrolled else [1, 3, 8, 18, 35, 64, 131]
        sizes = [int(n) for n in random.choice(widths, random.integers(2, 5))]
        sizes[-1] += output == "softmax"
        dtype = ["float32", "float64"][random.integers(2)]
        hidden = HIDDEN[random.integers(len(HIDDEN))]
        network = bp.Network.random(sizes, hidden, output, seed=seed, dtype=dtype)
        if len(network.weights) * batch <= (300 if unrolled else specialised.MOST_PRODUCTS):
            break
    rows = batch if random.random() < 0.4 else 3 * batch + 1  # which leaves a short last batch
    X = random.normal(size=(rows, sizes[0])).astype(random.choice(["float32", "float64"]))
    X = np.asfortranarray(X) if random.random() < 0.5 else X
    T = np.eye(sizes[-1])[random.integers(sizes[-1], size=rows)]
    solver = [
        bp.GradientDescent(0.02, batch_size=batch),
        bp.GradientDescent(0.02, momentum=0.5, batch_size=batch),
        bp.Adam(0.02, batch_size=batch),
    ][random.integers(3)]
    options = {
        "sample_weight": random.uniform(0.5, 2, rows),
        "validation": (X[::-1], T),
        "weight_decay": 0.01,
        "average": True,
    }
    if not unrolled:  # wide layers would diverge
        solver = dataclasses.replace(solver, rate=1e-4, shuffle=seed % 3 > 0)
    options = {name: value for name, value in options.items() if random.random() < 0.3}
    return lambda: bp.train(network, X, T, solver, bp.Stop(epochs=12), loss=loss, **options)


@pytest.mark.parametrize("unrolled", [True, False])
@pytest.mark.parametrize("seed", range(int(os.environ.get("BACKPASS_SEEDS", 24))))
def test_same_bits_as_the_general_code(seed, unrolled, monkeypatch):
    train = random_case(seed, unrolled)
    monkeypatch.setattr(specialised, "MOST_UNROLLED", 300 if unrolled else 0)
    monkeypatch.setattr(specialised, "SECONDS_PER_FUNCTION", math.inf)
    general = train()
    assert not specialised.propagate.addresses | lanes.propagate_alone.addresses
    monkeypatch.setattr(specialised, "SECONDS_PER_FUNCTION", -math.inf)
    special = train()
    assert specialised.propagate.addresses | lanes.propagate_alone.addresses
    for name in ("losses", "gradient_norms", "validation_losses"):
        np.testing.assert_array_equal(getattr(special, name), getattr(general, name))
    np.testing.assert_array_equal(special.network.weights, general.network.weights)


@pytest.mark.parametrize("seconds", [math.inf, -math.inf], ids=["general", "specialised"])
@pytest.mark.parametrize(("sizes", "batch"), [([2, 2, 1], 1), ([3, 2, 2], 2), ([20, 40, 3], 2)])
def test_many_batches_in_one_call_follow_the_oracle(sizes, batch, seconds, monkeypatch):
    monkeypatch.setattr(specialised, "SECONDS_PER_FUNCTION", seconds)
    network, X, T = oracle.example(sizes, 2 * MOST_BATCHES + 9)
    solver = bp.GradientDescent(0.01, batch_size=batch, shuffle=False)
    run = bp.train(network, X, T, solver, bp.Stop(epochs=2))
    for loss in run.losses:
        total = 0.0
        for start in range(0, len(X), batch):
            rows = slice(start, start + batch)
            J, gradient = oracle.gradient(network, X[rows], T[rows], "squared", None)
            network = network.with_weights(network.weights - 0.01 * oracle.flat(gradient))
            total += J
        assert loss == pytest.approx(total, rel=1e-10)
    np.testing.assert_allclose(run.network.weights, network.weights, atol=1e-10)
    assert run.memory["steps"] == 2 * math.ceil(len(X) / batch)


@pytest.mark.parametrize(
    ("dtype", "solver", "options"),
    [
        ("float64", bp.GradientDescent(0.1), {}),
        ("float32", bp.GradientDescent(0.3, 0.6, nesterov=True), {"average": True}),
        ("float64", bp.GradientDescent(0.05, 0.5), {"sample_weight": [1, 2, 0.5, 1]}),
    ],
)
def test_the_short_loop_gives_the_same_run(dtype, solver, options, monkeypatch):
    network = bp.Network.random([2, 3, 1], seed=1, dtype=dtype)
    X, T = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-1, 1, 1, -1]
    runs = []
    for seconds in (math.inf, -math.inf):
        monkeypatch.setattr(specialised, "SECONDS_PER_FUNCTION", seconds)
        first = bp.train(network, X, T, solver, bp.Stop(epochs=7), **options)
        runs.append(bp.train(first, X, T, solver, snapshots=[0, 5, 33], **options))
    assert lanes.propagate_alone.addresses
    general, short = runs
    for name in ("epochs", "reason", "losses", "gradient_norms", "best_epoch", "memory"):
        np.testing.assert_equal(getattr(short, name), getattr(general, name))
    np.testing.assert_array_equal(short.network.weights, general.network.weights)
    for epoch in (0, 5, 33):
        np.testing.assert_array_equal(*(run.snapshots[epoch].weights for run in runs))


def test_divergence_is_seen_in_the_same_epoch(monkeypatch):
    network = bp.Network.random([2, 3, 1], "identity", "identity", seed=0)
    runs = []
    for seconds in (math.inf, -math.inf):
        monkeypatch.setattr(specialised, "SECONDS_PER_FUNCTION", seconds)
        runs.append(bp.train(network, [[1, 2], [3, -9], [5, 1]], [1, 2, 3], bp.GradientDescent(9)))
    assert [run.reason for run in runs] == ["diverged"] * 2
    assert runs[0].epochs == runs[1].epochs


@pytest.mark.parametrize("seed", range(12))
def test_networks_in_lanes_match_a_loop_over_train(seed, monkeypatch):
    random = np.random.default_rng(seed)
    output, loss = ENDS[seed % len(ENDS)]
    rows, sizes = int(random.choice([1, 4, 9])), [2, int(random.choice([2, 5])), 2]
    hidden, dtype = HIDDEN[random.integers(len(HIDDEN))], ["float64", "float32"][seed // 6]
    starts = [bp.Network.random(sizes, hidden, output, n, dtype) for n in range(37)]
    starts[20] = starts[20].with_weights(starts[20].weights * 1e18)  # it saturates or diverges
    X, T = random.normal(size=(rows, 2)), np.eye(2)[random.integers(2, size=rows)]
    given = X, T, bp.GradientDescent(0.1, seed % 2 / 2), bp.Stop(gradient=0.03, epochs=300)
    options = {"loss": loss, "average": seed % 3 == 0}
    options |= {"sample_weight": random.uniform(0.5, 2, rows)} if seed % 4 == 0 else {}
    alone = [bp.train(start, *given, **options) for start in starts]

    monkeypatch.setattr(specialised, "SECONDS_PER_FUNCTION", -math.inf)
    together = bp.train_many(starts, *given, threads=1 + seed % 2, **options)
    assert lanes.propagate.addresses
    for ours, theirs in zip(together, alone, strict=True):
        for name in ("epochs", "reason", "losses", "gradient_norms", "best_epoch", "memory"):
            np.testing.assert_equal(getattr(ours, name), getattr(theirs, name))
        np.testing.assert_array_equal(ours.network.weights, theirs.network.weights)
        assert ours.findings == theirs.findings


@pytest.mark.parametrize("looks_up", [False, True])
@pytest.mark.parametrize(("sizes", "rows"), [([6, 3, 2], 5), ([6, 37, 3], 23), ([6, 70, 2], 1501)])
def test_a_run_leaves_nothing_behind_for_the_next(sizes, rows, looks_up):
    random = np.random.default_rng(0)
    starts = [bp.Network.random(sizes, "relu", "identity", seed) for seed in range(9)]
    starts[3] = starts[3].with_weights(starts[3].weights * 1e200)
    X = bp.Lookup(random.integers(6, size=(rows, 1)), [6])
    T = random.normal(size=(rows, sizes[-1]))
    given = X if looks_up else X.dense(), T, bp.GradientDescent(0.05, 0.5), bp.Stop(epochs=5)
    together = bp.train_many(starts, *given, average=True, threads=1)
    assert [run.reason for run in together].count("diverged") == 1
    for start, ours in zip(starts, together, strict=True):
        alone = bp.train(start, *given, average=True)
        np.testing.assert_equal((ours.losses, ours.memory), (alone.losses, alone.memory))
        np.testing.assert_array_equal(ours.network.weights, alone.network.weights)


def test_ctrl_c_keeps_the_runs_in_lanes(monkeypatch):
    starts = [bp.Network.random([2, 2, 1], seed=seed) for seed in range(40)]
    X, T = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-1, 1, 1, -1]
    starts[0] = starts[0].with_weights(0 * starts[0].weights)  # its gradient is 0, so it stops
    monkeypatch.setattr(specialised, "SECONDS_PER_FUNCTION", -math.inf)
    bp.train_many(starts, X, T, stop=bp.Stop(epochs=1), threads=1)
    threading.Timer(0.5, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt) as caught:
        bp.train_many(starts, X, T, stop=bp.Stop(gradient=1e-300, epochs=10**12), threads=1)
    first, *rest = caught.value.runs
    assert first.reason == "gradient"
    assert len(rest) > 1
    for start, run in zip(starts[1:], rest, strict=False):
        assert run.reason == "interrupted"
        assert not np.array_equal(run.network.weights, start.weights)
