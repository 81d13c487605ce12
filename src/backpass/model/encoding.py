"""How each column becomes a network's inputs. All of it is learned once, in `Encoding.learn`.

The inputs are every column's plain features, then every number's ramps. A member of the ensemble
takes either the plain ones or all.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from backpass.checks import Floats
from backpass.tables.columns import MOST_COLUMNS, Column, Kind
from backpass.tables.labels import Matcher

CLIP = 3.0
FARTHEST = 1e6  # in units of the scale; soft clipping has long been flat by then
SAMPLE = 100_000  # rows that quantiles are taken from
CELLS = 60_000_000  # optional features are given up to keep rows × features near this
MOST_LEVELS, MOST_RAMPS = 256, 1_000
CHUNK_CELLS = 2**20
UNSEEN = "a category that was unseen or rare in training, and count as an average one"
UNFORESEEN_GAP = "no value, and count as a typical one"


@dataclass(frozen=True)
class NumberCode:
    """With z = (value − centre) / scale, or 0 where it is missing, the plain features are:

    z / √(1 + (z / 3)²) if `clipped`, or else z; 1 where it is missing, if `flagged`; and for each
    period, in days, the sine and cosine of 2π value / period, or 0 where it is missing.
    A ramp rises from 0 to 1 as z goes from one knot to the next.
    """

    name: str
    kind: Kind
    centre: float
    scale: float
    clipped: bool = False
    flagged: bool = False
    periods: tuple[float, ...] = ()
    knots: tuple[float, ...] = ()
    spelling: str = ""

    @classmethod
    def learn(cls, column: Column, bins: int) -> Self:
        missing = column.missing
        known = column.values[~missing] if missing.any() else column.values
        known = known[:: 1 + len(known) // SAMPLE].astype(float) if len(known) else np.zeros(1)
        low, lower, centre, upper, high = map(float, np.quantile(known, [0, 0.25, 0.5, 0.75, 1]))
        scale = (upper - lower) or (high / 2 - low / 2) or abs(centre) or 1.0
        periods: tuple[float, ...] = ()
        if column.kind == Kind.DATE:  # the time of day, the weekday and the season
            cycles = [1.0, 0.5] * bool((known % 1).any()) + [7, 7 / 2, 7 / 3, 365.25, 365.25 / 2]
            periods = tuple(float(days) for days in cycles if high - low > days)
        knots = np.quantile(known, np.linspace(0, 1, bins + 1), method="nearest")
        knots = np.unique(((knots - centre) / scale).clip(-FARTHEST, FARTHEST).round(4))
        kept = tuple(knots.tolist()) if len(knots) > 2 else ()
        flagged = bool(missing.any())
        return cls(
            column.name, column.kind, centre, scale, True, flagged, periods, kept, column.spelling
        )

    @property
    def width(self) -> int:
        return 1 + self.flagged + 2 * len(self.periods)

    @property
    def ramps(self) -> int:
        return max(len(self.knots) - 1, 0)

    def write(self, column: Column, plain: Floats, ramps: Floats) -> None:
        """Fill in this column's features, each of which is a row."""
        missing, values = column.missing, column.values.astype(float)
        with np.errstate(over="ignore"):
            z = ((values - self.centre) / self.scale).clip(-FARTHEST, FARTHEST)
        z[missing] = 0
        plain[0] = z / np.sqrt(1 + (z / CLIP) ** 2) if self.clipped else z
        if self.flagged:
            plain[1] = missing
        waves = itertools.product(self.periods, (np.sin, np.cos))
        for row, (period, wave) in enumerate(waves, start=1 + self.flagged):
            plain[row] = np.where(missing, 0, wave(2 * math.pi / period * values))
        if len(ramps):
            knots = np.array(self.knots)[:, None]
            np.clip((z - knots[:-1]) / np.diff(knots, axis=0), 0, 1, out=ramps)


@dataclass(frozen=True)
class CategoryCode:
    """A feature for each level, which is 1 in its rows; the level "" stands for missing.

    Any other text is taken as the average row: each feature is its level's share.
    """

    name: str
    levels: tuple[str, ...]
    shares: tuple[float, ...]
    kind: Kind = Kind.CATEGORY

    @classmethod
    def learn(cls, column: Column, most: int) -> Self:
        names = ("", *column.levels)
        counts = np.bincount(column.values + 1, minlength=len(names))
        least = 2 if np.count_nonzero(counts) > 20 else 1  # among many, one row teaches nothing
        commonest = np.argsort(-counts, kind="stable")[:most]
        kept = sorted(n for n in commonest.tolist() if counts[n] >= least)
        shares = tuple((counts[kept] / len(column)).tolist())
        return cls(column.name, tuple(names[n] for n in kept), shares)

    @property
    def width(self) -> int:
        return len(self.levels)

    @property
    def ramps(self) -> int:
        return 0

    @property
    def spelling(self) -> str:
        return ""

    @cached_property
    def _find(self) -> Matcher:
        return Matcher(self.levels)

    def positions(self, column: Column) -> NDArray[Any]:
        """Each row's place in `levels`, or −1. Letter case counts only where it did in training."""
        found = [self._find(text) for text in (*column.levels, "")]
        return np.array(found, np.int32).take(column.values)

    def write(self, column: Column, plain: Floats, ramps: Floats) -> None:
        plain[:] = column.values == np.arange(self.width)[:, None]
        plain[:, column.values < 0] = np.array(self.shares)[:, None]


Code = NumberCode | CategoryCode


@dataclass(frozen=True)
class Encoding:
    codes: tuple[Code, ...]

    @classmethod
    def learn(cls, columns: Sequence[Column], bins: int) -> Self:
        if len(columns) > MOST_COLUMNS:
            raise ValueError(f"{len(columns):,} columns are over the limit of {MOST_COLUMNS:,}")
        categories = sum(column.kind == Kind.CATEGORY for column in columns)
        affordable = CELLS // len(columns[0])
        levels = min(max(affordable // max(categories, 1), 32), MOST_LEVELS)
        bins = min(bins, min(affordable, MOST_RAMPS) // max(len(columns) - categories, 1))
        return cls(
            tuple(
                CategoryCode.learn(column, levels)
                if column.kind == Kind.CATEGORY
                else NumberCode.learn(column, bins if bins >= 4 else 0)
                for column in columns
            )
        )

    @cached_property
    def plain_width(self) -> int:
        """At least 1, so that a table with nothing to go on still makes a network."""
        return max(sum(code.width for code in self.codes), 1)

    @cached_property
    def width(self) -> int:
        return self.plain_width + sum(code.ramps for code in self.codes)

    def unfamiliar(self, columns: Sequence[Column]) -> dict[tuple[str, str], int]:
        """How many cells of each column hold what training did not prepare for."""
        counts = {}
        for code, column in zip(self.codes, columns, strict=True):
            missing = column.missing
            if isinstance(code, CategoryCode):
                unknown = code.positions(column) < 0
                counts[code.name, UNSEEN] = np.count_nonzero(unknown & ~missing)
                missing &= unknown
            elif code.flagged:
                continue
            counts[code.name, UNFORESEEN_GAP] = np.count_nonzero(missing)
        return {what: int(count) for what, count in counts.items() if count}

    def chunks(self, columns: Sequence[Column]) -> Iterator[tuple[slice, Floats]]:
        """Rows × features, a few thousand rows at a time."""
        placed = [
            Column(code.name, code.kind, code.positions(column))
            if isinstance(code, CategoryCode)
            else column
            for code, column in zip(self.codes, columns, strict=True)
        ]
        step = min(max(CHUNK_CELLS // self.width, 1000), 16_000)
        for start in range(0, len(columns[0]), step):
            rows = slice(start, start + step)
            features = np.zeros((self.width, len(columns[0][rows])))
            plain, ramps = features, features[self.plain_width :]
            for code, column in zip(self.codes, placed, strict=True):
                code.write(column[rows], plain[: code.width], ramps[: code.ramps])
                plain, ramps = plain[code.width :], ramps[code.ramps :]
            yield rows, features.T

    def encode(self, columns: Sequence[Column], dtype: DTypeLike = "float64") -> Floats:
        features = np.empty((len(columns[0]), self.width), dtype)
        for rows, chunk in self.chunks(columns):
            features[rows] = chunk
        return features
