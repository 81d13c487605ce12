"""Checking a derivative against finite differences, wherever those can be trusted."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from backpass.common.checks import Floats
from backpass.engine.machine.expressions import Expression

STEPS = np.geomspace(1e-3, 1e-12, 11)[:, None]  # as fractions of the point's size
TOLERANCE = 1e-3  # so that constants may be typed to four digits


class Differences:
    """A function's slope by its first argument, at some points."""

    def __init__(self, function: Expression, x: Floats, *others: Floats) -> None:
        central, doubts = _estimates(function, x, others)
        best = doubts.argmin(0), np.arange(len(x))
        self.slopes, self._doubts, self._x = central[best], doubts[best], x
        self._central = central
        self._trusted = np.isfinite(self._doubts)
        sizes = np.abs(self.slopes[self._trusted & (np.abs(x) < 2)])
        self._usual = float(np.median(sizes)) if len(sizes) else 0.0

    def errors(self, claimed: Floats) -> NDArray[np.bool_]:
        """Where the claimed slopes are surely wrong."""
        with np.errstate(all="ignore"):
            allowed = 4 * self._doubts + TOLERANCE * (np.abs(self.slopes) + 0.1 * self._usual)
            wrong = np.abs(claimed - self.slopes) > allowed
            # Rounding may spoil the step that looks best, but no step agrees by chance.
            wrong &= ~(np.abs(claimed - self._central) < TOLERANCE * np.abs(claimed)).any(0)
            # Far out or on a flat tail, a right formula may overflow.
            matters = (np.abs(self._x) < 1) & (np.abs(self.slopes) > allowed + 1e-6)
        return np.asarray(self._trusted & np.where(np.isfinite(claimed), wrong, matters))

    def complaint(
        self, claimed: Floats, points: Mapping[str, Floats], mistakes: Mapping[str, Floats]
    ) -> str | None:
        """Say where the claimed slopes are wrong, if they are.

        `mistakes` has, for each piece of advice, the slopes that following it would give.
        """
        wrong = self.errors(claimed)
        if not wrong.any():
            return None
        with np.errstate(all="ignore"):
            gaps = np.nan_to_num(np.abs(claimed - self.slopes) / (1 + self._x**6), nan=np.inf)
            n = int(np.where(wrong, gaps, -1).argmax())  # a large error, at a modest point
            if 0 < (factor := claimed[n] / self.slopes[n]) < np.inf:
                advice = f"It is {factor:.4g} times what it should be: check the constant factors"
                mistakes = {**mistakes, advice: claimed / factor}
        where = ", ".join(f"{name} = {values[n]:.6g}" for name, values in points.items())
        text = (
            f"at {where} it gives {claimed[n] + 0:.6g}, "
            f"but finite differences give {self.slopes[n] + 0:.6g}"
        )
        fitting = [advice for advice, slopes in mistakes.items() if not self.errors(slopes).any()]
        return ". ".join([text, *fitting[:1]])


def _estimates(function: Expression, x: Floats, others: Sequence[Floats]) -> tuple[Floats, Floats]:
    """Central differences, and how far off each may be. Both are steps × points."""
    h = STEPS * np.abs(x)
    left, middle, right = (function(x + side * h, *others) for side in (-1, 0, 1))
    with np.errstate(all="ignore"):
        central = (right - left) / (2 * h)
        # Rounding is that of the largest number inside the formula, which may have cancelled.
        heights = np.abs(middle[0])
        inside = 1 + heights + np.quantile(np.r_[0, heights[np.isfinite(heights)]], 0.75)
        inside += np.abs([x, *others]).sum(0) * np.abs(central).max(0)
        # A kink or a jump sets the two sides apart.
        doubts = (np.abs(right - 2 * middle + left) + 1e-15 * inside) / h
        # A long step can miss a narrow bump or a fast wave, which a shorter one then shows.
        for n in range(len(STEPS) - 1):
            gaps = np.abs(central[n + 1 :] - central[n])
            doubts[n] += gaps[0] + np.maximum(gaps - doubts[n + 1 :], 0).max(0)
    return central[:-1], np.where(np.isfinite(doubts), doubts, np.inf)[:-1]
