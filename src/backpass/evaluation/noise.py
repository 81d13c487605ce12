"""Standard errors of scores."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from backpass.common.checks import Floats
from backpass.model.tasks import Task


def standard_error(values: Floats, clusters: NDArray[Any] | None = None) -> float:
    """Of their mean. The rows of one cluster count as one observation."""
    if len(values) < 2:
        return 0.0
    size = np.abs(values).max() or 1.0
    deviations = (values - values.mean()) / size
    error = deviations.std(ddof=1) / len(values) ** 0.5
    if clusters is not None:
        sums = np.bincount(np.unique(clusters, return_inverse=True)[1], deviations)
        error = max(
            error, np.sqrt(np.sum(sums**2) * len(sums) / max(len(sums) - 1, 1)) / len(values)
        )
    return float(size * error)


def headline_error(task: Task, mistakes: Floats, clusters: NDArray[Any] | None = None) -> float:
    """The standard error of the accuracy or the RMSE that these `Task.mistakes` add up to."""
    error = standard_error(mistakes, clusters)
    if task.decision:
        return max(error, 1 / (len(mistakes) + 2))  # no mistake so far does not mean none ever
    return float(task.scaling[1][0] * error / (2 * mistakes.mean() ** 0.5 or 1))
