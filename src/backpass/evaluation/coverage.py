"""How often prediction intervals hold the right answer."""

import numpy as np

from backpass.common.checks import Floats
from backpass.evaluation.scoring import Scored
from backpass.model.tasks import Scores

NOMINAL = 0.9


def measured(scored: Scored, bounds: Floats) -> Scores:
    """For one target, whose `bounds` are rows × 2."""
    lower, upper = bounds.T
    return {
        "nominal": NOMINAL,
        "coverage": scored.mean((lower <= scored.y) & (scored.y <= upper)),
        "median_width": float(np.median(upper - lower)),
    }
