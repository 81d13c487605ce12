"""Learning curves on logarithmic axes: the points to draw, the limits and the ticks."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from backpass.common.checks import Floats

Curve = tuple[NDArray[Any], Floats]  # the epochs, and a value for each
NO_CURVE: Curve = np.empty(0), np.empty(0)


class LogAxis(NamedTuple):
    low: float
    high: float
    ticks: dict[float, str]  # each tick's label


def log_plot(
    curves: Iterable[Curve], threshold: float | None, intervals: int
) -> tuple[list[Curve], LogAxis, LogAxis]:
    """The thinned curves, and an x and a y axis that hold them and the threshold."""
    thinned = [_thinned(epochs, values, intervals) for epochs, values in curves]
    heights = np.concatenate([[threshold] if threshold else [], *(y for _, y in thinned)])
    low, high = (heights.min(), heights.max()) if len(heights) else (0.1, 1)
    last = max(x.max(initial=10) for x, _ in thinned)
    # Limits at half-decades seldom change, so the axes of a live plot hold still.
    low = 10 ** (math.floor(2 * math.log10(low / 1.2)) / 2)
    high = 10 ** (math.ceil(2 * math.log10(high * 1.2)) / 2)
    last = 10 ** (math.ceil(2 * math.log10(last * 1.1)) / 2)
    multiples = (1,) if high > 50 * low else (1, 2, 5)
    return thinned, _axis(1, last, (1,)), _axis(low, high, multiples)


def _thinned(epochs: NDArray[Any], values: Floats, intervals: int) -> Curve:
    """Of a long curve, keep the lowest and the highest point in each interval of the log axis."""
    kept = np.flatnonzero(np.abs(values) < 1e100)
    if len(kept) > 2 * intervals:
        cuts = np.unique(np.geomspace(1, len(kept) - 1, intervals).astype(int))
        parts = np.split(kept, cuts)
        kept = np.unique([(p[values[p].argmin()], p[values[p].argmax()]) for p in parts])
    return epochs[kept], values[kept].clip(1e-30)  # a log axis has no 0


def _axis(low: float, high: float, multiples: tuple[int, ...]) -> LogAxis:
    """At most 7 ticks, at these multiples of powers of ten, so that they fit a small plot."""
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    ticks = [multiple * 10.0**power for power in powers for multiple in multiples]
    ticks = [tick for tick in ticks if low <= tick <= high]
    ticks = ticks[:: 1 + len(ticks) // 7]
    return LogAxis(low, high, {x: f"{x / 1e3:g}k" if 1e3 <= x < 1e6 else f"{x:g}" for x in ticks})
