"""From what a regression's members learn to the target itself: logarithms, and a floor at 0."""

from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
from msgspec import Meta, Struct
from msgspec.structs import replace

from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.model.tasks import Regression

LEAST_SPAN = 30  # of the 99th percentile over the 1st, for logarithms to be worth a trial
MOST_BIAS = 0.05  # of a typical row's prediction
HEADROOM = 4  # times the largest target; exp would turn one mistyped input into a vast prediction


class Rates(Regression, frozen=True):
    """Counts, for the Poisson loss. A network gives the logarithm of count / mean count."""

    def targets(self, y: Floats, dtype: str, smoothing: float = 0) -> Floats:
        return np.asarray(y.reshape(len(y), -1) / np.exp(self.centre), dtype)

    def expected(self, z: Floats) -> Floats:
        return np.asarray(np.exp(z.clip(max=50)))

    def losses(self, T: Floats, z: Floats) -> Floats:
        """The Poisson deviance."""
        return np.asarray(2 * (T * (np.log(T.clip(1e-30)) - z) - T + self.expected(z)).sum(1))


class Link(Struct, frozen=True, dict=True, forbid_unknown_fields=True):
    """Each field but the last has a value for each target."""

    centre: tuple[float, ...]  # of what the members learn
    scale: tuple[Annotated[float, Meta(gt=0)], ...]
    logs: tuple[bool, ...]  # whether that is the logarithm
    floors: tuple[bool, ...]  # whether the target cannot be negative
    shifts: tuple[float, ...]  # added to a mean of logarithms, to give the logarithm of the mean
    ceilings: tuple[float, ...]  # on that logarithm
    poisson: bool = False

    def __post_init__(self) -> None:
        parts = self.centre, self.scale, self.logs, self.floors, self.shifts, self.ceilings
        if len({*map(len, parts)}) > 1:
            raise InputError("the link's parts differ in length")

    @classmethod
    def of(cls, y: Floats, logs: Any = False, poisson: bool = False) -> Self:
        Y = y.reshape(len(y), -1)
        logs, zeros = np.broadcast_to(logs | poisson, Y.shape[1]), (0.0,) * Y.shape[1]
        floors = tuple(bool(log or _stops_at_zero(t)) for log, t in zip(logs, Y.T, strict=True))
        link = cls(
            zeros, (1.0,) * len(zeros), tuple(logs.tolist()), floors, zeros, _ceilings(Y), poisson
        )
        learned = link.forward(Y)
        if poisson:
            return replace(link, centre=tuple(np.log(Y.mean(0).clip(1e-30)).tolist()))
        scaled = Regression.of(learned, [""] * len(zeros))
        return replace(link, centre=scaled.centre, scale=scaled.scale)

    @cached_property
    def lowest(self) -> Floats:
        return np.where(self.floors, 0.0, -np.inf)

    def task(self, task: Regression) -> Regression:
        """The task that the members solve."""
        kind = Rates if self.poisson else Regression
        return kind(task.names, self.centre, self.scale, task.flat)

    def forward(self, y: Floats) -> Floats:
        """The targets of that task."""
        Y = y.reshape(len(y), -1)
        if self.poisson:
            if Y.min() < 0:
                raise InputError(f"the Poisson loss is for counts, but the target has {Y.min():g}")
            return y
        if (Y[:, list(self.logs)] <= 0).any():
            raise InputError("this model learned its target in logarithms, so it must be above 0")
        return np.log(Y, out=Y.astype(float), where=self.logs).reshape(y.shape)

    def inverse(self, mean: Floats) -> Floats:
        """Predictions, from the members' mean output."""
        if any(self.logs):
            mean = np.where(self.logs, np.exp((mean + self.shifts).clip(max=self.ceilings)), mean)
        return np.maximum(mean, self.lowest)

    def standardised(self, mean: Floats) -> Floats:
        return np.asarray(mean / self.scale - np.divide(self.centre, self.scale))

    def error_unit(self, predicted: Floats) -> Floats:
        """Where logarithms are learned, errors are in proportion to the prediction."""
        return np.where(self.logs, predicted, self.scale)

    def unbiased(self, y: Floats, mean: Floats) -> Self:
        """With Duan's smearing estimate, from held-out rows. A few wild ones do not sway it."""
        if self.poisson or not any(self.logs):
            return self
        errors = np.where(self.logs, self.forward(y).reshape(mean.shape) - mean, 0)
        low, middle, high = np.quantile(errors, [0.01, 0.5, 0.99], axis=0)
        errors = errors.clip(low, 2 * high - middle)  # which leaves a normal tail whole
        return replace(self, shifts=tuple(np.log(np.exp(errors.clip(-9, 9)).mean(0)).tolist()))

    def admitting(self, y: Floats) -> Self:
        """With floors and ceilings that leave room for these further rows."""
        Y = y.reshape(len(y), -1)
        floors, ceilings = (
            (Y.min(0) >= 0) & self.floors,
            map(max, self.ceilings, _ceilings(Y), strict=True),
        )
        return replace(self, floors=tuple(floors.tolist()), ceilings=tuple(ceilings))


def spans_magnitudes(y: Floats) -> Any:
    """For each target, whether it is positive, and wide enough to try logarithms."""
    Y = y.reshape(len(y), -1)
    low, high = np.quantile(Y, [0.01, 0.99], axis=0)
    return (Y.min(0) > 0) & (high / LEAST_SPAN > low)


def is_uneven(errors: Floats, sizes: Floats) -> Any:
    """For each target, whether one smearing shift would bias some kinds of row.

    The mean is exp(m + σ² / 2), so it matters how far σ² varies with the errors' expected `sizes`.
    """
    squares = (errors - errors.mean(0)) ** 2
    squares, expected = squares.clip(max=np.quantile(squares, 0.99, axis=0)), sizes**2
    trend = (expected - expected.mean(0)) / (expected.std(0) + 1e-300)
    varies = (trend * squares).mean(0) - squares.std(0) / np.sqrt(len(errors))
    return varies / 2 > MOST_BIAS


def favours_logs(y: Floats, plain: Floats, logged: Floats, uneven: Any) -> Any:
    """For each target, from held-out predictions without logarithms and with them.

    The errors in logarithms must be likelier, and the squared error no worse than noise explains.
    Where their spread is `uneven`, it must be clearly better.
    """
    Y = y.reshape(plain.shape)
    with np.errstate(all="ignore"):
        Y, plain, logged = (each / np.abs(Y).max(0) for each in (Y, plain, logged))
        spread = np.abs(np.log(Y / logged)).mean(0) * np.exp(np.log(Y).mean(0))
        excess = (Y - logged) ** 2 - (Y - plain) ** 2
        ratio = spread / np.abs(Y - plain).mean(0)
        # One huge row can make a standard error, so a clear case is allowed two.
        allowed = np.select([uneven, ratio < 0.5], [-2, 2], 1) * excess.std(0) / np.sqrt(len(Y))
        return (ratio < 1) & (excess.mean(0) <= allowed)


def _ceilings(Y: Floats) -> tuple[float, ...]:
    return tuple(np.log(HEADROOM * Y.max(0).astype(float).clip(1e-300, 1e300)).tolist())


def _stops_at_zero(t: Floats) -> bool:
    """Whether it looks like a count or an amount, unlike a temperature that stayed above 0."""
    if t.min() < 0 or not t.any():
        return False
    sample = t[:: len(t) // 20_000 + 1] / t.max()
    is_count = not (t[:20_000] % 1).any() and len(np.unique(sample)) < len(sample)
    is_skewed = np.mean((sample - sample.mean()) ** 3) > 0.7 * sample.std() ** 3
    return bool(is_count or is_skewed or np.count_nonzero(t == 0) > 2)
