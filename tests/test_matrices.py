"""Every shape of block in the matrix product, with every remainder, against the oracle."""

import oracle
import pytest
from numpy.testing import assert_allclose

import backpass as bp


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-5), ("float64", 1e-11)])
@pytest.mark.parametrize("rows", [1, 2, 3, 5, 13, 150])
@pytest.mark.parametrize("wide", [128, 247, 256])  # 247 = 128 + 64 + 32 + 16 + 7
def test_wide_layers_follow_the_oracle(wide, rows, dtype, tolerance):
    for narrow in range(1, 14):
        network, X, T = oracle.example([wide, narrow, wide, narrow], rows, dtype=dtype)
        assert_allclose(network.predict(X), oracle.forward(network, X)[0][-1], atol=tolerance)
        found = oracle.flat(bp.gradient(network, X, T)[1])
        expected = oracle.flat(oracle.gradient(network, X, T, "squared", None)[1])
        assert_allclose(found, expected, atol=tolerance * (1 + abs(expected).max()))
