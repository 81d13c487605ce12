"""Microseconds per epoch of gradient descent, through `bp.train`, against every peer."""

import itertools
import statistics

import numpy as np

import backpass as bp
from benchmarks.peers import PEERS, numpy_descent
from benchmarks.timing import heading, per_unit, row

RATE, SIDE = 0.02, 1536
SHAPES = [  # sizes, rows, batch, dtype
    ("2-2-1", 4, 4, "float64"),
    ("2-2-1", 107, 107, "float64"),
    ("13-16-3", 178, 178, "float64"),
    ("64-32-10", 1797, 1797, "float32"),
    ("4-32-16-4", 10_000, 10_000, "float32"),
    ("20-32-1", 51_200, 32, "float32"),
    ("20-64-64-1", 51_200, 256, "float32"),
    ("784-128-10", 10_240, 128, "float32"),
    ("2-2-1", 107, 1, "float64"),
    ("13-16-3", 178, 1, "float64"),
    ("64-32-10", 1797, 1, "float32"),
    ("784-128-10", 500, 1, "float32"),
    ("7-19-5-2", 1003, 1003, "float64"),
    ("101-67-3", 5001, 5001, "float32"),
    ("33-50-17-1", 7000, 50, "float32"),
    ("9-100-1", 3003, 7, "float64"),
    ("300-257-129-5", 2000, 2000, "float32"),
]


def problem(shape, rows, dtype):
    sizes = [int(size) for size in shape.split("-")]
    X = np.random.default_rng(0).standard_normal((rows, sizes[0])).astype(dtype)
    T = np.sign(bp.Network.random(sizes, seed=1, dtype=dtype).predict(3 * X))
    return bp.Network.random(sizes, seed=2, dtype=dtype), X, T


def ours(network, X, T, batch, **options):
    solver = bp.GradientDescent(RATE, batch_size=batch)
    return lambda n: bp.train(network, X, T, solver, bp.Stop(epochs=n), average=True, **options)


def matrix_products(dtype):
    """BLAS on all cores. Each unit is 2 × SIDE³ operations."""
    A = np.random.default_rng(0).standard_normal((SIDE, SIDE)).astype(dtype)
    return lambda n: [A @ A for _ in range(n)]


def main(wanted):
    heading("Shape", "Rows / batch", "Type", *PEERS, "backpass", "Lead", "Of BLAS")
    leads = []
    for shape, rows, batch, dtype in SHAPES:
        if not wanted(f"{shape}/{rows}/{batch}/"):
            continue
        network, X, T = problem(shape, rows, dtype)
        work = network.layers, X, T, batch, RATE
        if batch == rows:  # the same work, to the same weights
            theirs, mine = numpy_descent(*work)(3), ours(network, X, T, batch)(3).network.layers
            np.testing.assert_allclose(mine[0][0], theirs[0][0], atol=1e-5)
        runs = [peer(*work) for peer in PEERS.values()] + [ours(network, X, T, batch)]
        timed = iter(1e6 * t for t in per_unit([*filter(None, runs), matrix_products(dtype)]))
        *times, time = [run and next(timed) for run in runs]
        leads.append(min(filter(None, times)) / time)
        products = [a * b for a, b in itertools.pairwise(network.sizes)]
        share = rows * (6 * sum(products) - 2 * products[0]) / time / (2 * SIDE**3 / next(timed))
        size = f"{rows:,} / {'all' if batch == rows else batch}"
        row(shape, size, f"f{dtype[-2:]}", *times, time, f"{leads[-1]:.1f}×", f"{share:.0%}")
    print(f"\nGeometric mean of the leads: {statistics.geometric_mean(leads):.1f}×")
    # Each step needs the last one's weights, so no network of two tanh layers can step sooner.
    [epoch] = per_unit([ours(*problem("1-1-1", 1000, "float64"), 1)])
    print(f"One step of 1-1-1 in float64: {1e6 * epoch:.0f} ns")
