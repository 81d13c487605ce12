"""Computing an encoding's features: each step is one operation on all the columns at once."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from backpass.common.checks import Floats

if TYPE_CHECKING:
    from backpass.model.encoding import CategoryCode, NumberCode

CLIP = 3.0
FARTHEST = 1e6  # in units of the scale; soft clipping has long been flat by then


def standardised(values: Floats, centre: Floats | float, scale: Floats | float) -> Floats:
    with np.errstate(over="ignore"):
        return np.asarray((values - centre) / scale).clip(-FARTHEST, FARTHEST)


def softly_clipped(z: Floats, softness: Floats | float) -> Floats:
    return np.asarray(z / np.sqrt(1 + z * z * softness))


class NumberFeatures:
    """`starts` are the codes' first places among the features."""

    def __init__(self, codes: Sequence["NumberCode"], starts: Sequence[int]) -> None:
        self._places = np.array(starts, int)
        self._centres = _upright([code.centre for code in codes])
        self._scales = _upright([code.scale for code in codes])
        self._softness = _upright([code.clipped / CLIP**2 for code in codes])
        self._flagged = np.flatnonzero([code.flagged for code in codes])
        self._dated = _owners([code.periods for code in codes])
        self._rates = _upright([2 * math.pi / days for code in codes for days in code.periods])
        self._sines = np.array(
            [
                start + 1 + code.flagged + 2 * n
                for code, start in zip(codes, starts, strict=True)
                for n in range(len(code.periods))
            ],
            int,
        )
        self._ramped = _owners([code.knots[1:] for code in codes])
        self._feet = _upright([knot for code in codes for knot in code.knots[:-1]])
        self._slopes = 1 / (_upright([k for code in codes for k in code.knots[1:]]) - self._feet)

    def write(self, values: Floats, features: Floats) -> None:
        """From columns × rows, to features × rows."""
        missing = np.isnan(values)
        z = standardised(values, self._centres, self._scales)
        z[missing] = 0
        features[self._places] = softly_clipped(z, self._softness)
        if len(self._flagged):
            features[self._places[self._flagged] + 1] = missing[self._flagged]
        if len(self._dated):
            angles, gaps = self._rates * values[self._dated], missing[self._dated]
            features[self._sines] = np.where(gaps, 0, np.sin(angles))
            features[self._sines + 1] = np.where(gaps, 0, np.cos(angles))
        if len(self._ramped):
            ramps = z.take(self._ramped, 0, features[-len(self._ramped) :], "clip")
            ramps -= self._feet
            ramps *= self._slopes
            ramps.clip(0, 1, ramps)


class CategoryFeatures:
    def __init__(self, codes: Sequence["CategoryCode"], starts: Sequence[int]) -> None:
        self._owners = _owners([code.levels for code in codes])
        self._levels = np.array([n for code in codes for n in range(code.width)], np.int32)
        self._places = np.array(starts, int)[self._owners] + self._levels
        self._shares = _upright([share for code in codes for share in code.shares])

    def write(self, positions: NDArray[Any], features: Floats) -> None:
        found = positions[self._owners]
        hot = found == self._levels[:, None]
        unseen = positions.min() < 0
        features[self._places] = np.where(found < 0, self._shares, hot) if unseen else hot


def _upright(values: Sequence[float]) -> Floats:
    return np.array(values, float)[:, None]


def _owners(groups: Sequence[Sequence[object]]) -> NDArray[Any]:
    """For each item of each group, the group's position."""
    return np.repeat(np.arange(len(groups)), np.array([len(group) for group in groups], int))
