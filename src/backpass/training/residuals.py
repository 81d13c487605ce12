"""How much error a network has left on some rows, and whether that error is only noise."""

from functools import cached_property

import numpy as np

from backpass.common.checks import Floats
from backpass.custom import Loss
from backpass.solvers.problem import Data
from backpass.solvers.search import Search

SAMPLE = 512  # rows examined: enough to estimate a fraction, and cheap compared with training
NOTABLE = 0.1  # of the targets' variance
SIGNIFICANT = 3.5  # standard errors
OUTLIER = 5  # times the median error
FEW = 20  # patterns, as in a truth table; more may well hold noise


def sample(data: Data, most: int = SAMPLE) -> Data:
    """At most so many of the rows that have weight. The same data always give the same rows."""
    weight = data.sample_weight
    if weight is None and len(data.X) <= most:
        return data
    rows = np.arange(len(data.X)) if weight is None else np.flatnonzero(weight)
    if len(rows) > most:
        rows = np.random.default_rng(0).choice(rows, most, replace=False)
    weight = None if weight is None else weight[rows]
    positions = None if data.positions is None else data.positions[rows]
    return Data(data.X[rows], data.T[rows], weight, positions)


class Residuals:
    """The errors T − z. Their sizes are given as shares of the error of a constant answer."""

    def __init__(self, search: Search, weights: Floats, data: Data) -> None:
        self.rows = rows = sample(data)
        self.is_whole, loss = len(data.X) <= SAMPLE, search.problem.loss
        with search.workspace as space:  # a new one would cost as much as a short run
            space.weights[:] = weights
            z = space.outputs(rows.X, rows.positions).astype(np.float64)
        self.T = rows.T.astype(np.float64)
        self.errors = self.T - (np.exp(z) if loss == "poisson" else z)
        weight = np.ones(len(z)) if rows.sample_weight is None else rows.sample_weight
        if loss in ("absolute", "huber") and np.ptp(self.T):
            # These ignore outliers, and do not aim at the mean.
            sizes = np.abs(self.errors).max(1)
            weight = weight * ~(sizes > OUTLIER * np.median(sizes))
            self.errors -= np.average(self.errors, 0, weight)
        self.shares = (weight / weight.sum(dtype=np.float64))[:, None]

        variance = self._mean_square(self.T - (self.shares * self.T).sum(0))
        size = float((self.T**2).mean())
        self._unit = variance if variance > 1e-12 * size else max(size, 1)  # T may be constant
        self.unexplained = self._mean_square(self.errors) / self._unit
        if isinstance(loss, Loss):
            self.unexplained = loss.unexplained(z, self.T, self.shares)
        # A user's loss need not bring z near T, and a Lookup's values are no coordinates.
        self._is_plain = not (isinstance(loss, Loss) or rows.looks_up)

    def _mean_square(self, values: Floats) -> float:
        return float((self.shares * values**2).sum())

    @cached_property
    def _standardised(self) -> Floats:
        X = self.rows.X.astype(np.float64)
        X = X[:, np.ptp(X, axis=0) > 0]
        return np.asarray((X - X.mean(0)) / X.std(0))

    @cached_property
    def lead_over_linear(self) -> float:
        """How much less error is left than by least squares. NaN if that is not known."""
        rows, terms = len(self.T), self.rows.X.shape[1] + 1
        if not self._is_plain or 8 * terms > SAMPLE:
            return np.nan
        root = np.sqrt(self.shares)
        A = np.column_stack([self._standardised, np.ones(rows)])
        line = A @ np.linalg.lstsq(root * A, root * self.T)[0]
        # Fitted to a sample, the line follows its noise more closely than the network could.
        correction = 1 if self.is_whole else rows / max(rows - terms, 1)
        return correction * self._mean_square(self.T - line) / self._unit - self.unexplained

    @cached_property
    def are_systematic(self) -> bool:
        """Whether nearest neighbours share a notable part of the error. Noise is not shared."""
        if not self._is_plain or not self.unexplained > NOTABLE:
            return False
        kept = self._distinct  # a copy of a row shares its noise too
        X, errors = self._standardised[kept], (self.shares * self.errors)[kept]
        errors -= errors.mean(0)
        distances = (X**2).sum(1) - 2 * X @ X.T  # squared, less a constant in each row
        np.fill_diagonal(distances, np.inf)
        products = (errors * errors[distances.argmin(1)]).sum(1)
        shared = self.unexplained * products.sum() / (errors**2).sum()
        return bool(shared > NOTABLE and products.sum() > SIGNIFICANT * np.linalg.norm(products))

    def could_vanish(self, weights: float) -> bool:
        """Whether the patterns are few, never contradict each other, and have weights enough."""
        patterns = len(self._distinct)
        few = self.is_whole and patterns <= min(FEW, weights / self.T.shape[1])
        return few and patterns == len(set(self._inputs))

    @cached_property
    def _inputs(self) -> list[bytes]:
        X, positions = self.rows.X, self.rows.positions
        return [x.tobytes() for x in (X if positions is None else np.hstack([X, positions]))]

    @cached_property
    def _distinct(self) -> list[int]:
        """One row for each pattern, however often it is repeated."""
        return [*{(x, self.T[n].tobytes()): n for n, x in enumerate(self._inputs)}.values()]
