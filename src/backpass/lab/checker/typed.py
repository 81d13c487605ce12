"""Which numbers agree with those that a student typed, given how many digits they have."""

from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Self

import numpy as np
from numpy.typing import NDArray

from backpass.common.checks import Floats

ENOUGH_DECIMALS = 4


@dataclass(frozen=True, eq=False)
class Typed:
    values: Floats
    decimals: NDArray[np.int64]  # the last place that each value is known to
    slack: float = 0.0  # the error allowed beyond that of the typing

    @classmethod
    def of(cls, values: Floats) -> Self:
        """Read the precision from the digits.

        A short number among long ones has lost its final zeros: 0.2 beside 0.5123 is 0.2000.
        Numbers may also be cut to significant digits, as 1.234 is beside 0.05123.
        """
        numbers = _as_printed(values)
        digits = np.array([len(number.as_tuple().digits) for number in numbers])
        leading = np.array([number.adjusted() for number in numbers])  # its power of 10
        own = digits - 1 - leading
        long = own >= ENOUGH_DECIMALS
        usual = own[long].min() if long.any() else max(own.max(), 1)
        significant = max(digits.max(), ENOUGH_DECIMALS) - 1 - leading
        padded = np.where(values == 0, usual, np.maximum(own, np.minimum(usual, significant)))
        return cls(values, np.where(long, own, padded))

    def padded(self, decimals: int) -> Self:
        return replace(self, decimals=np.maximum(self.decimals, decimals))

    def allowing(self, slack: float | np.floating) -> Self:
        return replace(self, slack=float(slack))

    @property
    def places(self) -> int:
        """The decimals of a typical value."""
        return int(np.median(self.decimals).round())

    @property
    def unit(self) -> Floats:
        """A 1 in each value's last place."""
        return 10.0**-self.decimals

    @property
    def width(self) -> Floats:
        """The length of the interval that agrees with each value."""
        return 1.5 * self.unit + 2 * self.slack

    def agrees(self, weights: Floats) -> NDArray[np.bool_]:
        """Whether each weight, rounded or cut short, gives the typed value. Rows broadcast."""
        away_from_zero = np.copysign(1, np.where(self.values == 0, weights, self.values))
        excess = (weights - self.values) * away_from_zero
        slack = self.slack + 1e-12 * np.abs(self.values)
        return (excess >= -self.unit / 2 - slack) & (excess <= self.unit + slack)

    def fits(self, weights: Floats) -> NDArray[np.bool_]:
        """Whether all of the weights agree, for each row."""
        return np.asarray(self.agrees(weights).all(-1))


def _as_printed(values: Floats) -> list[Decimal]:
    """Without the digits that only binary arithmetic adds, as in 0.47179999947547913."""
    with np.errstate(over="ignore"):
        singles = values.astype(np.float32)
    texts = map(str, singles) if (singles == values).all() else map("{:.15g}".format, values)
    return [Decimal(text).normalize() for text in texts]
