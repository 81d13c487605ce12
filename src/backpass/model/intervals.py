"""Prediction intervals: normalised split conformal prediction, on held-out residuals.

A small network predicts how large a row's error tends to be. Each held-out error is divided by that
size, and the quantiles of these scores give the interval's two ends, which need not be symmetric.
"""

import math
from typing import Any, Self

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from backpass.common import checks
from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.model import splits
from backpass.model.examples import Examples
from backpass.model.members import Encoded, Job, initial_network
from backpass.model.recipe import MemberKind, MemberSpec
from backpass.model.tasks import Regression
from backpass.model.transforms import InputTransform
from backpass.network import Network
from backpass.solvers.descent import Adam
from backpass.solvers.stop import Stop
from backpass.training.many import side_by_side

MOST_SCORES, MOST_ROWS, FOLDS = 399, 20_000, 4
FEWEST_FOR_A_NETWORK = 100
FEWEST_AT_A_BOUND, LEAST_SHARE_AT_A_BOUND = 5, 0.01


class Intervals(Struct, frozen=True, eq=False, forbid_unknown_fields=True):
    scores: Floats  # in rising order, with a column for each target
    noise: Network | None = None  # from the basic features and the outputs, to log(size)
    # For each target, the ends of its scale, as of a rating from 1 to 5. None is no end.
    bounds: tuple[tuple[float | None, float | None], ...] = ()

    def __post_init__(self) -> None:
        if self.scores.ndim != 2 or not (np.diff(self.scores, axis=0) >= 0).all():
            raise InputError("the intervals' scores do not rise")
        if len(self.bounds) not in (0, self.scores.shape[1]):
            raise InputError("the intervals' bounds do not fit their scores")

    @classmethod
    def learn(
        cls,
        X: Floats,
        gains: Floats,
        errors: Floats,
        rows: Examples,
        seed: int,
        threads: int | None,
    ) -> Self:
        """From held-out rows: the inputs for `noise`, and their errors."""
        sample = np.random.default_rng(seed).permutation(len(X))[:MOST_ROWS]
        errors, rows = errors[sample], rows[sample]
        noise, sizes = error_sizes(X[sample], gains, errors, rows, seed, threads)
        return cls.of(errors / sizes, rows, noise)

    @classmethod
    def of(cls, scores: Floats, rows: Examples, noise: Network | None = None) -> Self:
        if rows.groups is not None or rows.order is not None:
            # Rows of one period or group share a bias, and the next one's may have the other sign.
            # So every second score gets the opposite bias.
            scores = scores - 2 * scores.mean(0) * (np.arange(len(scores)) % 2)[:, None]
        count = min(len(scores), MOST_SCORES)
        levels = np.arange(1, count + 1) / (count + 1)
        return cls(np.sort(np.quantile(scores, levels, 0, method="weibull"), 0), noise)

    @property
    def most_coverage(self) -> float:
        return 1 - 2 / (len(self.scores) + 1)

    def ends(self, coverage: float) -> Floats:
        """2 × targets: the scores between which that share of new rows' scores will lie."""
        checks.number("coverage", coverage, below=1)
        if coverage > self.most_coverage + 1e-12:
            needed = math.ceil(2 / (1 - coverage) - 1 - 1e-9)
            cause = f"takes {needed:,} held-out rows, and this model had {len(self.scores)}"
            raise InputError(
                f"a coverage of {coverage:g} {cause if needed <= MOST_SCORES else 'is too high'}; "
                f"ask for {max(math.floor(1000 * self.most_coverage), 0) / 1000:g} at most"
            )
        levels = [(1 - coverage) / 2, (1 + coverage) / 2]
        return np.asarray(np.quantile(self.scores, levels, 0, method="weibull"))

    def sizes(self, X: Floats) -> Floats | float:
        return np.exp(self.noise.predict(X, 1)) if self.noise else 1.0

    def bounded_by(self, y: Floats) -> Self:
        """A target's least or greatest value is a bound if many rows pile up on it."""
        many = max(FEWEST_AT_A_BOUND, LEAST_SHARE_AT_A_BOUND * len(y))

        def bound(t: Floats, end: np.floating) -> float | None:
            return float(end) if np.count_nonzero(t == end) >= many else None

        bounds = [(bound(t, t.min()), bound(t, t.max())) for t in y.reshape(len(y), -1).T]
        is_bounded = any(pair != (None, None) for pair in bounds)
        return replace(self, bounds=tuple(bounds) if is_bounded else ())

    @property
    def limits(self) -> Floats:
        """2 × targets: the bounds, infinite where there are none."""
        given = np.array(self.bounds, float).T
        return np.where(np.isnan(given), [[-np.inf], [np.inf]], given)

    def held_within(self, end: Any, predicted: Any, xp: Any = np) -> Any:
        """An end stops at a bound, unless the prediction has passed it. `xp` may build a graph."""
        if not self.bounds:
            return end
        low, high = self.limits
        end = xp.where(xp.less(predicted, low), end, xp.where(xp.less(end, low), low, end))
        return xp.where(xp.less(high, predicted), end, xp.where(xp.less(high, end), high, end))


def error_sizes(
    X: Floats, gains: Floats, errors: Floats, rows: Examples, seed: int, threads: int | None
) -> tuple[Network | None, Floats]:
    """The noise network and each row's expected error size; or None and ones, for too few rows."""
    folds = splits.split(len(X), FOLDS, seed, groups=rows.split_groups)
    if len(X) >= FEWEST_FOR_A_NETWORK and folds and errors.any(0).all():
        return _noise(X, gains, np.abs(errors), folds, seed, threads)
    return None, np.ones(errors.shape)


def _spec(rows: int) -> MemberSpec:
    """Small and brief, since errors are noisy. With tanh, a wild input gives no wild size."""
    epochs = min(max(150_000 // rows, 8), 80)
    solver = Adam(0.02, 64 if rows < 2_000 else 128, "cosine", 0.05, beta2=0.95)
    return MemberSpec(
        MemberKind.PLAIN, (12,), "tanh", solver, Stop(epochs=epochs, patience=epochs), 0.2
    )


def _noise(
    X: Floats,
    gains: Floats,
    errors: Floats,
    folds: list[splits.Fold],
    seed: int,
    threads: int | None,
) -> tuple[Network, Floats]:
    """A network for the log of the mean absolute error, and each row's size from the other folds.

    The Poisson loss fits a mean on a log scale, whatever the errors' distribution.
    """
    typical, random = errors.mean(0), np.random.default_rng(seed)
    data = Encoded(X, np.minimum(errors / typical, 20).astype("f"), None)
    spec, transform = _spec(len(X)), InputTransform(X.mean(0, dtype=float), gains)
    ones = (1.0,) * len(typical)
    task = Regression(("",) * len(ones), tuple(np.log(typical).tolist()), ones, flat=False)
    starts = [initial_network(spec, task, np.ptp(X, axis=0) > 0, data.T, random) for _ in folds]
    jobs = [
        Job(start, spec, transform, data, "poisson", seed, fold)
        for start, fold in zip(starts, folds, strict=True)
    ]
    networks = [transform.folded(run.network, task) for run in side_by_side(jobs, threads)]
    sizes = np.ones(errors.shape)
    for network, fold in zip(networks, folds, strict=True):
        sizes[fold.test] = np.exp(network.predict(X[fold.test], 1))
    # Their mean is one network, with all of their hidden units.
    hidden, outputs = zip(*(network.layers for network in networks), strict=True)
    first = np.vstack([W for W, _ in hidden]), np.hstack([b for _, b in hidden])
    second = np.hstack([W for W, _ in outputs]) / len(folds), np.mean([b for _, b in outputs], 0)
    return Network([first, second], spec.activation, "identity"), sizes
