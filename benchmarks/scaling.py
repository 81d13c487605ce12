"""Memory and time as rows grow, sharing the cores, and compiling. Each case is a new process."""

import multiprocessing
import os
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import backpass as bp
from benchmarks.epochs import ours, problem
from benchmarks.timing import best, heading, row, seconds

SOLVERS = {
    "gradient descent": bp.GradientDescent(),
    "Adam, batches of 256": bp.Adam(batch_size=256),
    "Rprop": bp.Rprop(),
    "L-BFGS": bp.LBFGS(),
    "Levenberg–Marquardt": bp.LevenbergMarquardt(),
}


def apart(function, *arguments, copies=1):
    with ProcessPoolExecutor(copies, multiprocessing.get_context("spawn")) as pool:
        futures = [pool.submit(function, *arguments) for _ in range(copies)]
        return [future.result() for future in futures]


def grow(solver, rows):
    def peak():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

    def fit(X):
        return bp.train(network, X, X[:, 0], solver, bp.Stop(epochs=2), average=True)

    network = bp.Network.random([20, 8, 1], output="identity", seed=0, dtype="float32")
    fit(np.ones((100_000, 20), "float32"))
    X = np.random.default_rng(0).standard_normal((rows, 20), "float32")
    before = peak()
    return X.nbytes / 2**20, seconds(lambda: fit(X)), peak() - before, peak()


def epochs_per_second(shape, rows, batch, begin_at):
    network, X, T = problem(shape, rows, "float32")
    ours(network, X, T, batch)(2)
    time.sleep(max(begin_at - time.time(), 0))
    run = bp.train(network, X, T, bp.GradientDescent(1e-5, 0, batch), bp.Stop(seconds=1.5))
    return run.epochs / run.seconds


def many(shape, rows, count, epochs):
    network, X, T = problem(shape, rows, "float64")
    given = X, T, bp.GradientDescent(1e-4), bp.Stop(epochs=epochs)
    loop = best(lambda: [bp.train(network, *given) for _ in range(count)], 5)
    return loop, best(lambda: bp.train_many([network] * count, *given), 5)


def compile_all():
    def fit(solver, dtype, rows):
        bp.train(*problem("8-8-1", rows, dtype), solver, bp.Stop(epochs=2))

    lab = seconds(lambda: fit(bp.GradientDescent(), "float64", 4))
    cases = [(solver, dtype) for solver in SOLVERS.values() for dtype in ("float64", "float32")]
    return lab, lab + seconds(lambda: [fit(*case, 50_000) for case in cases])


def main(wanted):
    if wanted("rows"):
        heading("20-8-1, two epochs", "Rows", "Data MB", "Seconds", "Added MB", "Peak MB")
        for name, solver in SOLVERS.items():
            for rows in (1_000_000, 10_000_000):
                row(name, f"{rows:,}", *apart(grow, solver, rows)[0])
    if wanted("sharing"):
        heading("Shape", "Batch", "Epochs/s alone", "Two processes at once, in sum")
        for case in [("20-64-64-1", 51_200, 256), ("64-32-10", 1797, 1797)]:
            rates = [
                sum(apart(epochs_per_second, *case, time.time() + 3, copies=n)) for n in (1, 2)
            ]
            row(case[0], case[2], *rates)
    if wanted("many"):
        heading("train_many", "Epochs", "A loop over train, s", "train_many, s", "Gain")
        cases = [("2-2-1", 4, 200, 20_000), ("2-2-1", 4, 200, 2000), ("20-32-1", 5000, 8, 300)]
        for shape, rows, count, epochs in cases:
            loop, together = many(shape, rows, count, epochs)
            row(f"{count} × {shape}", epochs, loop, together, f"{loop / together:.1f}×")
    if wanted("compile"):
        with tempfile.TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"]:
            heading("Compiling for the lab, s", "Everything, s")
            row(*apart(compile_all)[0])
