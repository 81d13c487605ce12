"""Milliseconds per epoch through `bp.train`, as one column of a `Lookup` gains levels."""

from functools import partial

import numpy as np

import backpass as bp
from benchmarks.timing import heading, row, seconds

ROWS, EPOCHS, KNOTS, ROUNDS = 100_000, 10, 16, 5
LEVELS = [10, 10_000]
ADAM = bp.Adam(0.001, batch_size=256)
CASES = {  # the layers after the inputs, the numeric columns beside the category, the solver
    "64-64-1 Adam": ([64, 64, 1], 8, ADAM),
    "128-128-1 Adam": ([128, 128, 1], 8, ADAM),
    "32-1 Adam": ([32, 1], 8, ADAM),
    "64-64-1 descent": ([64, 64, 1], 8, bp.GradientDescent(0.01, batch_size=32)),
    "64-64-1 alone": ([64, 64, 1], 0, ADAM),
}


def inputs(levels, numeric):
    """Evenly used levels, which is the worst case: nearly every pattern touches another row."""
    random = np.random.default_rng(0)
    indices = random.integers(0, [levels] + [KNOTS - 1] * numeric, (ROWS, 1 + numeric))
    fractions = random.random(indices.shape) * ([0] + [1] * numeric)
    return bp.Lookup(indices, [levels] + [KNOTS] * numeric, fractions)


def training(X, width, layers, solver, threads):
    network = bp.Network.random([width, *layers], "relu", "identity", seed=0, dtype="float32")
    T = np.random.default_rng(1).standard_normal(len(X)).astype("float32")
    options = {"average": True, "threads": threads}
    return lambda epochs: bp.train(network, X, T, solver, bp.Stop(epochs=epochs), **options)


def main(wanted):
    heading("Case", "Threads", "Dense, 10", *(f"{n:,} levels" for n in LEVELS), "Ratio")
    for name, (layers, numeric, solver) in CASES.items():
        if not wanted(name):
            continue
        few, many = (inputs(levels, numeric) for levels in LEVELS)
        given = [(few.dense("float32"), few.n_inputs), (few, few.n_inputs), (many, many.n_inputs)]
        for threads in (1, None):
            runs = [training(X, width, layers, solver, threads) for X, width in given]
            # They take turns, and the best round counts, so compiling is left out.
            rounds = [[seconds(partial(run, EPOCHS)) for run in runs] for _ in range(ROUNDS)]
            times = 1e3 * np.min(rounds, axis=0) / EPOCHS
            row(name, threads or "all", *times, f"{times[2] / times[1]:.2f}×")
