"""The trend of a learning curve, apart from the jitter that mini-batches give it."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from backpass.common.checks import Floats


def is_level(losses: Floats) -> bool:
    """Whether the second half of a run took less than 2% off J."""
    tenth = len(losses) // 10
    if tenth < 2:
        return False
    midway, last = np.median(losses[4 * tenth : 5 * tenth]), np.median(losses[-tenth:])
    return bool(midway - last < 0.02 * abs(midway))


class Rise(NamedTuple):
    lowest: slice  # the points at which the curve was at its lowest level
    last: slice
    excess: float  # of the last level over the lowest, as a fraction
    beyond_jitter: float  # the part of that which stands out from the jitter


def rise(losses: Floats) -> Rise:
    """Compare a curve's last level with its lowest. A level is the median of a stretch.

    Stretches are equally long on a logarithmic axis, since a curve changes fastest at first.
    """
    logs = np.log(np.maximum(losses, 1e-300))
    count = math.ceil(math.log(len(logs) + 1, 1.25))
    ends = np.unique(np.geomspace(1, len(logs) + 1, count + 1).round().astype(int)) - 1
    stretches = [slice(*pair) for pair in itertools.pairwise(ends.tolist())]
    levels = np.array([np.median(logs[stretch]) for stretch in stretches])
    # Second differences leave out the trend. For normal noise, their median size is 1.65 σ.
    bends = np.abs(np.diff(logs[len(logs) // 2 :], 2))
    jitter = np.median(bends) / 1.65 if len(bends) else 0
    margins = 3 * jitter / np.sqrt(np.diff(ends))  # for the chance in each level
    lowest = int(np.argmin(levels + margins))
    gap = levels[-1] - levels[lowest]
    sure = gap - max(margins[lowest] + margins[-1], jitter)
    return Rise(stretches[lowest], stretches[-1], float(np.expm1(gap)), float(np.expm1(sure)))
