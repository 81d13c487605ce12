"""Feature blocks: the ways in which a column becomes a network's inputs.

Each formula is written once. `xp` is NumPy, or an object with the same functions that writes
machine code (`engine/formulas.py`), ONNX or C (`export`). A formula gets the column's raw `value`
or its standardised `z`, and then the constants of one feature.
"""

import itertools
import math
from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, ClassVar

import numpy as np
from msgspec import Meta, Struct

from backpass.common.checks import Floats, Positions
from backpass.common.errors import InputError

CLIP = 3.0
FARTHEST = 1e6  # in units of the scale; soft clipping has long been flat by then
MOST_CELLS = 2**25
FINEST = 1e-9  # the smallest period, and the smallest step between knots

Constants = list[tuple[float, ...]]  # a row for each feature


def known(xp: Any, value: Any, missing: Sequence[Any]) -> Any:
    """The value, or NaN if it is one that the user has declared missing."""
    for code in missing:
        value = xp.where(xp.equal(value, code), math.nan, value)
    return value


def standardised(
    xp: Any, value: Any, centre: Any, scale: Any, sentinels: Sequence[Any] = ()
) -> Any:
    """z = (value − centre) / scale. It is 0 for a missing value, or a sentinel such as −999."""
    value = known(xp, value, sentinels)
    return xp.where(xp.isnan(value), 0.0, xp.clip((value - centre) / scale, -FARTHEST, FARTHEST))


class Block(Struct, frozen=True, tag=str.lower, forbid_unknown_fields=True):
    column: Annotated[int, Meta(ge=0)]

    reads: ClassVar[str] = "value"  # or "z"
    compiles: ClassVar[bool] = True

    @classmethod
    def name(cls) -> str:
        return cls.__name__.lower()

    @property
    def width(self) -> int:
        return len(self.constants())

    @abstractmethod
    def constants(self) -> Constants: ...

    @staticmethod
    @abstractmethod
    def formula(xp: Any, x: Any, /, *constants: Any) -> Any: ...


class Scale(Block, frozen=True):
    """The standardised number. Soft clipping keeps a mistyped one from doing much harm."""

    clipped: bool = False
    reads = "z"

    def constants(self) -> Constants:
        return [(1 / CLIP**2 if self.clipped else 0.0,)]

    @staticmethod
    def formula(xp: Any, z: Any, /, *constants: Any) -> Any:
        (softness,) = constants
        return z / xp.sqrt(z * z * softness + 1.0)


class Line(Block, frozen=True):
    """The standardised number, clipped only at ±`reach`, for the linear members."""

    reach: Annotated[float, Meta(gt=0, le=FARTHEST)]
    reads = "z"

    def constants(self) -> Constants:
        return [(-self.reach, self.reach)]

    @staticmethod
    def formula(xp: Any, z: Any, /, *constants: Any) -> Any:
        return xp.clip(z, *constants)


class Gap(Block, frozen=True):
    """A flag that is 1 where the value is missing."""

    def constants(self) -> Constants:
        return [()]

    @staticmethod
    def formula(xp: Any, value: Any, /, *constants: Any) -> Any:
        return xp.where(xp.isnan(value), 1.0, 0.0)


class Flag(Block, frozen=True):
    """A flag for each sentinel value."""

    values: tuple[float, ...]

    def constants(self) -> Constants:
        return [(value,) for value in self.values]

    @staticmethod
    def formula(xp: Any, value: Any, /, *constants: Any) -> Any:
        return xp.where(xp.equal(value, *constants), 1.0, 0.0)


class Periodic(Block, frozen=True):
    """A sine and a cosine for each period, in days. Both are 0 where the date is missing."""

    periods: tuple[Annotated[float, Meta(gt=FINEST)], ...]
    compiles = False  # the engine has no sine

    def constants(self) -> Constants:
        return [(2 * math.pi / days, is_cosine) for days in self.periods for is_cosine in (0, 1)]

    @staticmethod
    def formula(xp: Any, days: Any, /, *constants: Any) -> Any:
        frequency, is_cosine = constants
        angle = days * frequency
        wave = xp.where(xp.equal(is_cosine, 1.0), xp.cos(angle), xp.sin(angle))
        return xp.where(xp.isnan(days), 0.0, wave)


class Category(Block, frozen=True):
    """One-hot encoding of the first levels. An unseen one, −1, gets their frequencies instead."""

    shares: tuple[Annotated[float, Meta(ge=0, le=1)], ...]  # of the training rows, for each level

    def constants(self) -> Constants:
        return list(enumerate(self.shares))

    @staticmethod
    def formula(xp: Any, position: Any, /, *constants: Any) -> Any:
        level, share = constants
        return xp.where(
            xp.equal(position, level), 1.0, xp.where(xp.equal(position, -1.0), share, 0.0)
        )


class Piecewise(Block, frozen=True):
    """Piecewise-linear encoding: each feature rises from 0 to 1 between two neighbouring knots."""

    knots: tuple[Annotated[float, Meta(ge=-FARTHEST, le=FARTHEST)], ...]
    reads = "z"

    def __post_init__(self) -> None:
        if any(high - low <= FINEST for low, high in itertools.pairwise(self.knots)):
            raise InputError("the knots do not rise")

    def constants(self) -> Constants:
        return [(low, 1 / (high - low)) for low, high in itertools.pairwise(self.knots)]

    @staticmethod
    def formula(xp: Any, z: Any, /, *constants: Any) -> Any:
        low, slope = constants
        return xp.clip((z - low) * slope, 0.0, 1.0)


class Axis(Struct, frozen=True, forbid_unknown_fields=True):
    """One side of a grid: a number cut into bins, or else a category's levels."""

    column: Annotated[int, Meta(ge=0)]
    cuts: tuple[float, ...] = ()
    levels: Annotated[int, Meta(ge=0)] = 0

    def __post_init__(self) -> None:
        if not all(low < high for low, high in itertools.pairwise(self.cuts)):
            raise InputError("the cuts do not rise")

    @property
    def size(self) -> int:
        return 1 + (self.levels or len(self.cuts) + 1)

    def place(self, xp: Any, value: Any) -> Any:
        """From 1 up. An unseen level or a missing number is at 0."""
        return value + 1.0 if self.levels else binned(xp, value, *self.cuts)


def binned(xp: Any, value: Any, /, *cuts: Any) -> Any:
    """The bin that a number falls in, from 1 up, or 0 if it is missing."""
    return xp.where(xp.isnan(value), 0.0, xp.searchsorted(cuts, value) + 1.0)


class Means(Struct, frozen=True, eq=False, dict=True, tag=str.lower, forbid_unknown_fields=True):
    """Target encoding: features looked up by the cell of a grid that a row falls in.

    `means.py` fills them in. A cell that had no rows gives zeros.
    """

    axes: Annotated[tuple[Axis, ...], Meta(min_length=1)]
    outputs: tuple[Annotated[int, Meta(ge=0)], ...]  # those whose means are taken
    priors: tuple[Annotated[float, Meta(gt=0)], ...]  # for the target, and then for the residual
    cells: Positions  # those that had rows, in order
    features: Floats  # a row for each of them

    def __post_init__(self) -> None:
        inside = np.diff(self.cells.ravel(), prepend=-1, append=self.size) > 0
        fits = self.features.shape == (*self.cells.shape, self.width)
        if not (fits and inside.all() and self.cells.dtype.kind == "i" and self.size <= MOST_CELLS):
            raise InputError("the means do not fit their grid")
        if not np.isfinite(self.features).all():
            raise InputError("a mean is not finite")

    @classmethod
    def name(cls) -> str:
        return cls.__name__.lower()

    @property
    def width(self) -> int:
        return len(self.outputs) * len(self.priors) + 1

    @property
    def size(self) -> int:
        return math.prod(axis.size for axis in self.axes)

    @cached_property
    def padded(self) -> Floats:
        """The features, after a row of zeros."""
        return np.vstack([np.zeros_like(self.features, shape=self.width), self.features])

    @cached_property
    def rows(self) -> Positions:
        """Each cell's row of `padded`."""
        rows = np.zeros(self.size, np.int32)
        rows[self.cells] = np.arange(1, len(self.cells) + 1)
        return rows  # type: ignore[return-value]


class Cross(Means, frozen=True, eq=False):
    """The same for columns that act together, with the means of the pilots' residuals too."""


def cell(axes: Sequence[Axis], places: Sequence[Any]) -> Any:
    """The number of a grid's cell, from its place on each axis."""
    number = places[0]
    for axis, place in zip(axes[1:], places[1:], strict=True):
        number = number * axis.size + place
    return number


AnyBlock = Scale | Gap | Flag | Periodic | Category | Means | Cross | Piecewise | Line
BASIC = ("scale", "gap", "flag", "periodic", "category", "means")
BENDING = (*BASIC, "cross", "piecewise")
STRAIGHT = (*BASIC[1:], "line")
