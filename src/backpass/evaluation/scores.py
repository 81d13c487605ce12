"""How close outputs come to the truth, which is numbers or else the positions of classes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import metrics

from backpass.common.checks import Floats
from backpass.model.targets import Task

Scores = dict[str, float | None]
LEAST_CHANCE = 1e-15


def scores(y: NDArray[Any], outputs: Floats, task: Task) -> Scores:
    """The headline score comes first. One that these rows leave undefined is None."""
    varies = y.min() < y.max()
    if task == Task.REGRESSION:
        size = float(np.abs(y).max()) or 1.0  # squares of 1e200 would overflow
        t, z = y / size, outputs[:, 0] / size
        return {
            "rmse": size * float(metrics.root_mean_squared_error(t, z)),
            "mae": size * float(metrics.mean_absolute_error(t, z)),
            "r2": float(metrics.r2_score(t, z)) if varies else None,
        }
    right, counts = outputs.argmax(1) == y, np.bincount(y)
    found: Scores = {
        "accuracy": float(right.mean()),
        "balanced_accuracy": float(np.mean(np.bincount(y, right)[counts > 0] / counts[counts > 0])),
        "log_loss": float(errors(y, outputs, task).mean()),
    }
    if outputs.shape[1] == 2:
        found["roc_auc"] = float(metrics.roc_auc_score(y, outputs[:, 1])) if varies else None
    return found


def errors(y: NDArray[Any], outputs: Floats, task: Task) -> Floats:
    """Each row's distance from its value, or −log of the probability given to its class."""
    if task == Task.REGRESSION:
        return np.asarray(np.abs(outputs[:, 0] - y))
    return np.asarray(-np.log(outputs[np.arange(len(y)), y].clip(LEAST_CHANCE, 1)))
