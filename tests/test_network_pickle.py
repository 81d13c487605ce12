"""A network's pickles: those of version 0.1.0, and the plain state written since."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import backpass as bp

BOOK_TANH = bp.Tanh(1.716, 2 / 3)


def assert_same(network, expected):
    for name in ("sizes", "hidden", "output", "dtype"):
        assert getattr(network, name) == getattr(expected, name)
    assert_array_equal(network.weights, expected.weights)
    X = np.random.default_rng(0).standard_normal((5, 2))
    assert_array_equal(network.predict(X), expected.predict(X))


def test_a_pickle_of_version_0_1_0_opens():
    with (Path(__file__).parent / "data/0.1.0-network.pickle").open("rb") as file:
        assert_same(pickle.load(file), bp.Network.random([2, 3, 1], BOOK_TANH, "identity", seed=0))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("hidden", "output"), [(BOOK_TANH, "softmax"), ("relu", BOOK_TANH)])
def test_the_pickled_state_is_plain_data(hidden, output, dtype):
    network = bp.Network.random([2, 3, 2], hidden, output, seed=0, dtype=dtype)
    assert network.__getstate__()["version"] == 1
    assert b"Tanh" not in pickle.dumps(network)
    assert_same(pickle.loads(pickle.dumps(network)), network)


def test_a_state_from_a_newer_version_is_refused():
    network = bp.Network.random([2, 1])
    with pytest.raises(bp.InputError, match="newer backpass"):
        network.__setstate__(network.__getstate__() | {"version": 2})
