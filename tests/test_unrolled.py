"""Code unrolled for one shape gives the same bits as the general code."""

import math

import numpy as np
import pytest

import backpass as bp
from backpass.engine import unrolled

HIDDEN = ["tanh", "logistic", "relu", "silu", "identity", bp.Tanh(1.716, 2 / 3)]
ENDS = [
    ("tanh", "squared"),
    ("identity", "huber"),
    ("identity", "absolute"),
    ("logistic", "cross_entropy"),
    ("softmax", "cross_entropy"),
    ("softmax", "squared"),
]


def random_case(seed):
    random = np.random.default_rng(seed)
    output, loss = ENDS[seed % len(ENDS)]
    batch = int(random.choice([1, 1, 2, 3, 4, 9, 17]))
    while True:
        sizes = [int(n) for n in random.choice([1, 2, 3, 5, 9, 18], random.integers(2, 5))]
        sizes[-1] += output == "softmax"
        dtype = ["float32", "float64"][random.integers(2)]
        hidden = HIDDEN[random.integers(len(HIDDEN))]
        network = bp.Network.random(sizes, hidden, output, seed=seed, dtype=dtype)
        if len(network.weights) * batch <= 300:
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
    options = {name: value for name, value in options.items() if random.random() < 0.3}
    return lambda: bp.train(network, X, T, solver, bp.Stop(epochs=12), loss=loss, **options)


@pytest.mark.parametrize("seed", range(48))
def test_same_bits_as_the_general_code(seed, monkeypatch):
    train = random_case(seed)
    monkeypatch.setattr(unrolled, "_addresses", {})
    monkeypatch.setattr(unrolled, "SECONDS_PER_FUNCTION", math.inf)
    general = train()
    assert not unrolled._addresses
    monkeypatch.setattr(unrolled, "SECONDS_PER_FUNCTION", -math.inf)
    special = train()
    assert unrolled._addresses
    for name in ("losses", "gradient_norms", "validation_losses"):
        np.testing.assert_array_equal(getattr(special, name), getattr(general, name))
    np.testing.assert_array_equal(special.network.weights, general.network.weights)


def test_divergence_is_seen_in_the_same_epoch(monkeypatch):
    network = bp.Network.random([2, 3, 1], "identity", "identity", seed=0)
    runs = []
    for seconds in (math.inf, -math.inf):
        monkeypatch.setattr(unrolled, "SECONDS_PER_FUNCTION", seconds)
        runs.append(bp.train(network, [[1, 2], [3, -9], [5, 1]], [1, 2, 3], bp.GradientDescent(9)))
    assert [run.reason for run in runs] == ["diverged"] * 2
    assert runs[0].epochs == runs[1].epochs
