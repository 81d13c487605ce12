"""Finding columns that act together, such as month and day, or latitude and longitude.

A network learns sharp, local effects slowly, but the mean in each cell of a grid catches them at
once. The search is greedy. It starts from single columns and pairs, and refines the grid that best
predicts the pilots' residuals: finer, coarser, or with one more column.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from backpass.common.checks import Floats
from backpass.model import blocks, means
from backpass.model.blocks import Axis, Cross
from backpass.model.encoding import Encoding
from backpass.model.inputs import CategoryInput
from backpass.model.means import PRIORS, Cells, Folds
from backpass.tables.columns import Column

MOST_CROSSES, MOST_FEATURES, MOST_AXES, MOST_CELLS = 12, 100, 4, 2**16
SINGLES, PAIRED, ADDED = 200, 20, 12  # how many leading columns are tried in each role
FIRST_BINS, ADDED_BINS, MOST_BINS = 16, 4, 128
LEAST_GAIN, LEAST_ROWS_GAINED = 5e-4, 20  # as a share of the squared residuals; and in rows' worth

Plan = tuple[tuple[int, int], ...]  # each axis's column, and its number of bins


def find(
    encoding: Encoding,
    columns: Sequence[Column],
    ranked: Sequence[int],
    outputs: Sequence[int],
    folds: Folds,
    T: Floats,
    residuals: Floats,
) -> list[Cross]:
    """The grids worth having. `ranked` lists the columns, the most relevant first."""
    grids, left = _Grids(encoding, columns), residuals.copy()
    least = max(LEAST_ROWS_GAINED / len(folds.fold), LEAST_GAIN)
    gains: dict[Plan, float] = {}
    tried, current, refined = set[Plan](), set[Plan](), set[Plan]()

    def measure(plan: Plan) -> None:
        gains[plan] = _gain(grids.cells(plan), left)
        tried.add(plan), current.add(plan)  # type: ignore[func-returns-value]

    def offer(plans: Iterator[Plan]) -> None:
        for plan in map(grids.simplest, plans):
            if plan not in tried and (len(plan) == 1 or grids.size(plan) <= MOST_CELLS):
                measure(plan)

    offer(((n, 2 * FIRST_BINS),) for n in ranked[:SINGLES])
    offer(((a, FIRST_BINS), (b, FIRST_BINS)) for a, b in itertools.combinations(ranked[:PAIRED], 2))
    found: list[Cross] = []
    wanted, attempts = min(MOST_CROSSES, MOST_FEATURES // (2 * len(outputs) + 1)), 2 * MOST_CROSSES
    while attempts and len(found) < wanted and max(gains.values(), default=0) > least:
        plan = max(gains, key=gains.__getitem__)
        if plan not in current:  # its gain is from before the last cross was taken out
            measure(plan)
        elif plan not in refined:
            refined.add(plan)
            offer(_neighbours(plan, ranked[:ADDED]))
        else:
            del gains[plan]
            attempts, cells = attempts - 1, grids.cells(plan)
            # Leaving out one row is quick, but only whole folds respect groups and time.
            prior, gain = folds.best_prior(cells, left)
            if gain > least / 4:
                priors = folds.best_prior(cells, T)[0], prior
                found.append(means.empty(Cross, grids.axes(plan), outputs, *priors))
            counts = np.bincount(cells)
            left -= [(np.bincount(cells, each) / (counts + prior)).take(cells) for each in left]
            current.clear()
    return found


def _neighbours(plan: Plan, columns: Sequence[int]) -> Iterator[Plan]:
    for factor in (2, 0.5):
        rescaled = [(n, int(min(max(bins * factor, 2), MOST_BINS))) for n, bins in plan]
        yield tuple(rescaled)
        for a, axis in enumerate(rescaled):
            yield (*plan[:a], axis, *plan[a + 1 :])
    if len(plan) < MOST_AXES:
        yield from ((*plan, (n, ADDED_BINS)) for n in columns if n not in dict(plan))


def _gain(cells: Cells, residuals: Floats) -> float:
    """The share of Σ r² that the other rows in each row's cell explain, with the best prior."""
    counts = np.bincount(cells)
    shared = np.flatnonzero(counts > 1)
    squares = np.einsum("kp,kp->p", residuals, residuals)
    Q = np.bincount(cells, squares).take(shared)
    S2 = sum(np.bincount(cells, each).take(shared) ** 2 for each in residuals)
    # Cells of equal size share their terms. Row p's mean is (S − r_p) / (n − 1 + prior).
    counts = counts.take(shared)
    n = np.flatnonzero(np.bincount(counts))
    Q, S2 = np.bincount(counts, Q).take(n), np.bincount(counts, S2).take(n)
    divisor = n - 1 + PRIORS[:, None]
    gains = ((2 * (S2 - Q) - ((n - 2) * S2 + Q) / divisor) / divisor).sum(1)
    return float(gains.max() / (squares.sum() + 1e-30))


class _Grids:
    """Turns plans into axes and cells. Each column is sorted once, and binned once at each size."""

    def __init__(self, encoding: Encoding, columns: Sequence[Column]) -> None:
        @cache
        def distinct(n: int) -> tuple[Floats, Cells, Cells]:
            return np.unique(encoding.values(columns, n), return_inverse=True, return_counts=True)

        @cache
        def binned(n: int, bins: int) -> tuple[Axis, Cells]:
            values, inverse, counts = distinct(n)
            if isinstance(each := encoding.inputs[n], CategoryInput):
                axis = Axis(n, levels=len(each.levels))
            else:
                known = ~np.isnan(values)
                axis = Axis(n, _cuts(values[known], counts[known], bins))
            return axis, axis.place(np, values).astype(np.intp).take(inverse)

        @cache
        def fewest_bins(n: int, bins: int) -> int:
            if isinstance(encoding.inputs[n], CategoryInput):
                return 2
            return min(bins, 1 << max(len(distinct(n)[0]) - 1, 1).bit_length())

        self._binned, self._fewest_bins = binned, fewest_bins

    def simplest(self, plan: Plan) -> Plan:
        """One spelling for all plans that make the same grid."""
        return tuple(sorted((n, self._fewest_bins(n, bins)) for n, bins in plan))

    def axes(self, plan: Plan) -> list[Axis]:
        return [self._binned(*axis)[0] for axis in plan]

    def size(self, plan: Plan) -> int:
        return math.prod(axis.size for axis in self.axes(plan))

    def cells(self, plan: Plan) -> Cells:
        return np.asarray(blocks.cell(self.axes(plan), [self._binned(*axis)[1] for axis in plan]))


def _cuts(values: Floats, counts: Cells, bins: int) -> tuple[float, ...]:
    """Halfway between distinct values, so that the bins hold about as many rows each."""
    above = np.arange(1, len(values))
    if len(values) > bins:
        quantiles = np.arange(1, bins) * counts.sum() // bins
        above = np.unique(np.searchsorted(counts.cumsum(), quantiles, "right").clip(1))
    return tuple(np.unique(values[above - 1] / 2 + values[above] / 2).tolist())
