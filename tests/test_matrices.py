"""Every shape of block in the matrix product, with every remainder, against the oracle."""

import itertools

import oracle
import pytest
from numpy.testing import assert_allclose

import backpass as bp
from backpass.engine import lanes, specialised
from backpass.engine.machine.matrices import worth_packing

TOLERANCES = [("float32", 2e-5), ("float64", 1e-11)]


def check(sizes, rows, dtype, tolerance):
    network, X, T = oracle.example(sizes, rows, dtype=dtype)
    assert_allclose(network.predict(X), oracle.forward(network, X)[0][-1], atol=tolerance)
    found = oracle.flat(bp.gradient(network, X, T)[1])
    expected = oracle.flat(oracle.gradient(network, X, T, "squared", None)[1])
    assert_allclose(found, expected, atol=tolerance * (1 + abs(expected).max()))


@pytest.mark.parametrize(("dtype", "tolerance"), TOLERANCES)
@pytest.mark.parametrize("rows", [1, 2, 3, 5, 13, 150])
@pytest.mark.parametrize("wide", [128, 247, 256])  # 247 = 128 + 64 + 32 + 16 + 7
def test_wide_layers_follow_the_oracle(wide, rows, dtype, tolerance):
    for narrow in range(1, 14):
        check([wide, narrow, wide, narrow], rows, dtype, tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), TOLERANCES)
@pytest.mark.parametrize("rows", [16, 17, 33, 64, 100, 128, 129, 1000])
def test_panels_follow_the_oracle(rows, dtype, tolerance):
    shapes = [32, 16, 2], [17, 64, 64, 1], [101, 67, 33, 3], [128, 160, 129, 16], [301, 47, 110, 2]
    for sizes in shapes:
        check(sizes, rows, dtype, tolerance)


def test_no_unrolled_product_is_packed():
    """Padding can lengthen the patterns to a vector of 16, so that must be too short to pack."""
    assert not worth_packing(1000, 1000, 16)
    assert not worth_packing(1000, 16, 100)
    for rows, columns in itertools.product(range(1, 50), repeat=2):
        depths = range(max(specialised.MOST_UNROLLED, lanes.MOST_PRODUCTS) // (rows * columns) + 1)
        assert not any(worth_packing(rows, columns, depth) for depth in depths)
