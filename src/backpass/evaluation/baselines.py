"""The constant and the linear model that a network has to beat."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression, RidgeCV
from threadpoolctl import threadpool_limits

from backpass.common.checks import Floats
from backpass.model.blocks import BASIC, Scale
from backpass.model.encoding import Encoding
from backpass.model.ensemble import Model
from backpass.model.examples import Examples
from backpass.model.features import Features
from backpass.model.tasks import Task
from backpass.tables.columns import Column

MOST_ROWS = 100_000  # a linear model has long stopped improving by then


def constant(task: Task, y: NDArray[Any], weights: Floats | None, rows: int) -> Floats:
    """For so many rows, the outputs of the best model that ignores its inputs."""
    if weights is None:
        best = task.constant(y)
    elif task.decision:
        sizes = np.bincount(y, weights / weights.mean(), task.outputs)
        sizes[sizes == 0] = 0.5  # no class is impossible
        best = sizes / sizes.sum()
    else:
        best = np.average(y, 0, weights)
    return np.tile(best, (rows, 1))


def linear(model: Model, known: Examples, unseen: Sequence[Column], seed: int) -> Floats:
    """The outputs of ridge or logistic regression on the model's basic features, left unclipped."""
    if len(known) > MOST_ROWS:
        known = known[np.random.default_rng(seed).permutation(len(known))[:MOST_ROWS]]
    task, y = model.task, known.y
    weights = None if known.weights is None else known.weights / known.weights.mean()
    outputs = constant(task, y, weights, len(unseen[0]))
    if y.min() == y.max():
        return outputs
    own = [b for b in model.encoding.blocks if b.name() in BASIC]
    blocks = [Scale(b.column) if isinstance(b, Scale) else b for b in own]
    encoding = Encoding.of(model.encoding.inputs, blocks)
    X = Features(encoding, task, seed, threads=1).encode(known, "float64")[0].X
    new = encoding.encode(unseen, threads=1)
    mean, deviation = X.mean(0), X.std(0).clip(0.5)  # a rare category is not to be amplified
    X, new = (X - mean) / deviation, (new - mean) / deviation

    # It would warn about rare classes. On such small matrices, BLAS's threads only get in the way.
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        if not task.decision:
            centre, scale = task.scaling
            ridge = RidgeCV(np.logspace(-4, 5, 10), alpha_per_target=True)
            ridge.fit(X, task.targets(y, "float64"), weights)
            return np.asarray(centre + scale * ridge.predict(new).reshape(len(new), -1))
        logistic = LogisticRegression(max_iter=300).fit(X, y, weights)
    outputs[:, logistic.classes_] = logistic.predict_proba(new)
    return np.asarray(outputs / outputs.sum(1, keepdims=True))
