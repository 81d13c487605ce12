"""Milliseconds to bring the squared error down to a goal, from the same starts.

The goal is a quarter above the worst contestant's loss after its allowance of steps, so all reach
it. Each is then timed for just the steps that it needs. Times are summed over three starts.
"""

import io
import shutil
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
from scipy.optimize import least_squares
from sklearn.neural_network import MLPRegressor

import backpass as bp
from benchmarks.timing import best, heading, row

SMALL = [(1, 10, 200), (8, 10, 1000), (4, 15, 3001)]  # inputs, hidden units, rows
LARGE = [(13, 25, 500), (19, 20, 6543)]  # SciPy's least squares takes many minutes on these


def problem(inputs, rows):
    generator = np.random.default_rng(0)
    X = generator.uniform(-1.7, 1.7, (rows, inputs))
    u, v = (X @ generator.standard_normal((inputs, 2)) / np.sqrt(inputs)).T
    t = np.sin(3 * u) + u * v / 2 + generator.normal(0, 0.05, rows)
    return X, (t - t.mean()) / t.std()


def J(start, weights, X, t):
    return bp.gradient(start.with_weights(weights), X, t)[0]


# A contestant maps (start, X, t, steps) to (J, seconds or None if it is to be timed from outside).


def ours(solver):
    def fit(start, X, t, steps):
        def train():
            return bp.train(start, X, t, solver, bp.Stop(epochs=steps))

        return J(start, train().network.weights, X, t), best(train, 2)  # the peers' J is free

    return fit


def sklearn_lbfgs(start, X, t, steps):
    waiting = iter(start.layers)

    class Started(MLPRegressor):
        def _init_coef(self, *_):
            W, b = next(waiting)
            return W.T.copy(), b.copy()

    settings = {"activation": "tanh", "solver": "lbfgs", "alpha": 0, "tol": 0, "max_iter": steps}
    with warnings.catch_warnings(action="ignore"):
        return Started(hidden_layer_sizes=start.sizes[1], **settings).fit(X, t).loss_ * len(X), None


NNET = """
library(nnet); a <- commandArgs(TRUE); d <- as.matrix(read.table(a[1])); w <- scan(a[2], quiet=TRUE)
began <- Sys.time()
m <- nnet(d[, -1, drop=FALSE], d[, 1], size=as.integer(a[3]), Wts=w, linout=TRUE, MaxNWts=1e5,
          maxit=as.integer(a[4]), abstol=0, reltol=0, trace=FALSE)
cat(m$value / 2, as.numeric(Sys.time() - began, units="secs"))
"""


def r_nnet(start, X, t, steps):
    """Its units are logistic; tanh x = 2 σ(2x) − 1 gives it the same starting function."""
    (W, b), (V, c) = start.layers
    weights = np.concatenate([2 * np.column_stack([b, W]).ravel(), c - V.sum(), 2 * V[0]])
    with tempfile.TemporaryDirectory() as folder:
        script, data, initial = (Path(folder, name) for name in ("fit.R", "data", "weights"))
        script.write_text(NNET)
        np.savetxt(data, np.column_stack([t, X]))
        np.savetxt(initial, weights)
        output = subprocess.check_output(
            ["Rscript", script, data, initial, str(len(b)), str(steps)]
        )
    return tuple(np.loadtxt(io.BytesIO(output)))


def scipy_least_squares(method):
    def fit(start, X, t, steps):
        def residuals(w):
            (W, b), (V, c) = start.architecture.split(w)
            return np.tanh(X @ W.T + b) @ V[0] + c - t

        def jacobian(w):
            (W, b), (V, _) = start.architecture.split(w)
            y = np.tanh(X @ W.T + b)
            delta = (1 - y * y) * V
            by_W = (delta[:, :, None] * X[:, None, :]).reshape(len(X), -1)
            return np.column_stack([by_W, y, delta, np.ones(len(X))])

        found = least_squares(
            residuals, start.weights, jacobian, method=method, max_nfev=steps, x_scale=1
        )
        return found.cost, None

    return fit


def torch_lm(start, X, t, steps):
    import torch
    import torch_levenberg_marquardt as tlm

    first, last = (torch.nn.Linear(*W.shape[::-1], dtype=torch.float64) for W, _ in start.layers)
    for layer, (W, b) in zip((first, last), start.layers, strict=True):
        layer.weight.data, layer.bias.data = torch.tensor(W), torch.tensor(b)
    model = torch.nn.Sequential(first, torch.nn.Tanh(), last)
    module = tlm.training.LevenbergMarquardtModule(model, tlm.loss.MSELoss())
    inputs, targets = torch.tensor(X), torch.tensor(t[:, None])
    for _ in range(steps):
        module.training_step(inputs, targets)
    return 0.5 * (model(inputs) - targets).square().sum().item(), None


RACES = {
    "L-BFGS": (
        400,
        SMALL + LARGE,
        {"scikit-learn": sklearn_lbfgs, "R nnet": r_nnet, "backpass": ours(bp.LBFGS())},
    ),
    "Levenberg–Marquardt": (
        32,
        SMALL,
        {
            "SciPy lm": scipy_least_squares("lm"),
            "SciPy trf": scipy_least_squares("trf"),
            "torch-lm": torch_lm,
            "backpass": ours(bp.LevenbergMarquardt()),
        },
    ),
}


def time_to(goal, fit, given, allowance):
    few, enough = 0, allowance
    while enough - few > max(enough // 8, 1):
        middle = (few + enough) // 2
        few, enough = (few, middle) if fit(*given, middle)[0] <= goal else (middle, enough)
    return fit(*given, enough)[1] or best(lambda: fit(*given, enough), 2)


def main(wanted):
    for race, (allowance, cases, everyone) in RACES.items():
        fits = {
            k: fit for k, fit in everyone.items() if fit is not r_nnet or shutil.which("Rscript")
        }
        heading(race, "Rows", *fits, "Lead")
        for inputs, hidden, rows in cases:
            if not wanted(f"{race}/{inputs}-{hidden}-1"):
                continue
            totals = np.zeros(len(fits))
            for seed in range(3):
                start = bp.Network.random([inputs, hidden, 1], output="identity", seed=seed)
                given = start, *problem(inputs, rows)
                goal = 1.25 * max(fit(*given, allowance)[0] for fit in fits.values())
                totals += [1e3 * time_to(goal, fit, given, allowance) for fit in fits.values()]
            row(f"{inputs}-{hidden}-1", rows, *totals, f"{totals[:-1].min() / totals[-1]:.1f}×")
        print()
