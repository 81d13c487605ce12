"""Standard errors of scores."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from backpass.common.checks import Floats


def standard_error(
    values: Floats, clusters: NDArray[Any] | None = None, weights: Floats | None = None
) -> float:
    """Of their weighted mean. The rows of one cluster count as one observation."""
    if len(values) < 2:
        return 0.0
    size = np.abs(values).max() or 1.0
    deviations = (values - np.average(values, weights=weights)) / size
    if weights is not None:
        deviations *= weights / weights.mean()
    error = deviations.std(ddof=1) / len(values) ** 0.5
    if clusters is not None:
        sums = np.bincount(np.unique(clusters, return_inverse=True)[1], deviations)
        error = max(
            error, np.sqrt(np.sum(sums**2) * len(sums) / max(len(sums) - 1, 1)) / len(values)
        )
    return float(size * error)
