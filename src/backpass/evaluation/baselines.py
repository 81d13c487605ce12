"""What a network has to beat. Like a model, each gives rows × outputs: probabilities, or values."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression, RidgeCV
from threadpoolctl import threadpool_limits

from backpass.common.checks import Floats
from backpass.model.encoding import Encoding, NumberCode
from backpass.model.fitting import Examples
from backpass.model.targets import Target, Task
from backpass.tables.columns import Column

MOST_ROWS = 100_000  # a linear model has long stopped improving by then


def trivial(y: NDArray[Any], task: Task, shape: tuple[int, ...]) -> Floats:
    """The mean, or the classes' shares, for every row. Classes are given by their positions."""
    if task == Task.REGRESSION:
        return np.full(shape, Target.numbers(y).centre)
    counts = np.bincount(y, minlength=shape[1]).clip(0.5)  # an absent class is not impossible
    return np.full(shape, counts / counts.sum())


def linear(known: Examples, target: Target, unseen: Sequence[Column]) -> Floats:
    """Ridge or logistic regression on the networks' plain features, left unclipped."""
    chosen = np.random.default_rng(0).permutation(len(known.y))[:MOST_ROWS]
    columns, y = [column[chosen] for column in known.columns], known.y[chosen]
    outputs = trivial(y, target.task, (len(unseen[0]), len(target.classes) or 1))
    if y.min() == y.max():
        return outputs
    codes = Encoding.learn(columns, bins=0).codes
    encoding = Encoding(
        tuple(replace(c, clipped=False) if isinstance(c, NumberCode) else c for c in codes)
    )
    X, new = encoding.encode(columns), encoding.encode(unseen)
    centre, scale = X.mean(0), X.std(0).clip(0.5)  # a rare category is not to be amplified
    X, new = (X - centre) / scale, (new - centre) / scale

    # It would warn about rare classes. On such small matrices, BLAS's threads only get in the way.
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        if target.task == Task.REGRESSION:
            ridge = RidgeCV(np.logspace(-4, 5, 10)).fit(X, target.encode(y, "float64")[:, 0])
            return np.asarray(target.centre + target.scale * ridge.predict(new)[:, None])
        logistic = LogisticRegression(max_iter=300).fit(X, y)
    outputs[:, logistic.classes_] = logistic.predict_proba(new)
    return np.asarray(outputs / outputs.sum(1, keepdims=True))
