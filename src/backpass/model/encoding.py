"""How each column becomes a network's inputs. All of it is learned once, in `Encoding.learn`.

The inputs are every column's plain features, then every number's ramps. A member of the ensemble
takes either the plain ones or all.
"""

import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.engine.machine.jit import CORES
from backpass.model.features import (
    CLIP,
    CategoryFeatures,
    NumberFeatures,
    softly_clipped,
    standardised,
)
from backpass.tables.columns import MOST_COLUMNS, Column, Kind
from backpass.tables.labels import Matcher

SAMPLE = 100_000  # rows that quantiles are taken from
LARGEST = 1e307  # so that differences do not overflow
CELLS = 60_000_000  # optional features are given up to keep rows × features near this
MOST_LEVELS, MOST_RAMPS = 256, 1_000
CHUNK_CELLS = 2**18  # so that features are still in the cache when a network takes them
UNSEEN = "a category that was unseen or rare in training; the average one stood in"
FAR_OUTSIDE = "a value far outside those in training, so the prediction is a guess"
UNFORESEEN_GAP = "no value; a typical one stood in"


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
    extent: tuple[float, ...] = ()  # the lowest and the highest value in training

    @classmethod
    def learn(cls, column: Column, bins: int, quantities: Floats | None = None) -> Self:
        missing = column.missing
        rows = np.flatnonzero(~missing)
        extent = [float(end(column.values)) for end in (np.nanmin, np.nanmax) if len(rows)]
        if any(abs(end) > LARGEST for end in extent):
            raise InputError(f"column {column.name!r} has values beyond {LARGEST:g}; scale it")
        rows = rows[:: 1 + len(rows) // SAMPLE]
        known = column.values[rows].astype(float) if len(rows) else np.zeros(1)
        shares = np.r_[0.25, 0.5, 0.75, np.linspace(0, 1, max(bins, 1) + 1)]
        ordered = np.sort(known)
        lower, centre, upper, *edges = ordered[(shares * (len(known) - 1)).round().astype(int)]
        low, high = edges[0], edges[-1]
        scale = (upper - lower) or (high - low) / 2 or max(abs(centre), 1.0)
        z, clipped = standardised(known, centre, scale), True
        if quantities is not None and low < high and _follow_the_tails(z, quantities[rows]):
            scale, clipped = scale * max(z.std(), 1), False
        periods: tuple[float, ...] = ()
        if column.kind == Kind.DATE:  # the time of day, the weekday and the season
            cycles = [1.0, 0.5] * bool((known % 1).any()) + [7, 7 / 2, 7 / 3, 365.25, 365.25 / 2]
            periods = tuple(float(days) for days in cycles if high - low > days)
        knots = np.unique(standardised(np.array(edges), centre, scale).round(4))
        return cls(
            column.name,
            column.kind,
            float(centre),
            float(scale),
            clipped,
            bool(missing.any()),
            periods,
            tuple(knots.tolist()) if len(knots) > 2 else (),
            column.spelling,
            tuple(extent),
        )

    @property
    def width(self) -> int:
        return 1 + self.flagged + 2 * len(self.periods)

    @property
    def ramps(self) -> int:
        return max(len(self.knots) - 1, 0)

    def is_far(self, values: Floats) -> NDArray[np.bool_]:
        """Whether each lies outside the training range by over a quarter of that range."""
        low, high = np.array(self.extent or (-np.inf, np.inf))
        margin = (high - low) / 4
        return np.asarray((values < low - margin) | (values > high + margin))


def _follow_the_tails(z: Floats, quantities: Floats) -> bool:
    """Whether clipping would hide part of a target, as with sales against the size of firms."""
    T = quantities - quantities.mean(0)
    raw, clipped = (
        np.einsum("p,pk->k", x, T) ** 2 / (x.var() * T.var(0) * len(x) ** 2 + 1e-30)  # R²
        for x in (z, softly_clipped(z, 1 / CLIP**2))
    )
    return bool(np.any(raw - clipped > (0.02 + 2 / len(z)) * (1 - clipped)))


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


Code = NumberCode | CategoryCode


@dataclass(frozen=True)
class Encoding:
    codes: tuple[Code, ...]

    @classmethod
    def learn(cls, columns: Sequence[Column], bins: int, quantities: Floats | None = None) -> Self:
        """`quantities` are a regression's standardised targets, as rows × outputs."""
        if len(columns) > MOST_COLUMNS:
            raise InputError(f"{len(columns):,} columns are over the limit of {MOST_COLUMNS:,}")
        categories = sum(column.kind == Kind.CATEGORY for column in columns)
        affordable = CELLS // len(columns[0])
        levels = min(max(affordable // max(categories, 1), 32), MOST_LEVELS)
        bins = min(bins, min(affordable, MOST_RAMPS) // max(len(columns) - categories, 1))
        return cls(
            tuple(
                CategoryCode.learn(column, levels)
                if column.kind == Kind.CATEGORY
                else NumberCode.learn(column, bins if bins >= 4 else 0, quantities)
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

    @cached_property
    def owners(self) -> NDArray[np.intp]:
        """The column that each feature comes from."""
        counts = [code.width for code in self.codes] + [code.ramps for code in self.codes]
        return np.repeat(np.tile(np.arange(len(self.codes)), 2), counts)

    def unfamiliar(self, columns: Sequence[Column]) -> dict[tuple[str, str], int]:
        """How many cells of each column hold what training did not prepare for."""
        counts = {}
        for code, column in zip(self.codes, columns, strict=True):
            missing = column.missing
            if isinstance(code, CategoryCode):
                unknown = code.positions(column) < 0
                counts[code.name, UNSEEN] = np.count_nonzero(unknown & ~missing)
                missing &= unknown
            else:
                counts[code.name, FAR_OUTSIDE] = np.count_nonzero(code.is_far(column.values))
                missing &= not code.flagged
            counts[code.name, UNFORESEEN_GAP] = np.count_nonzero(missing)
        return {what: int(count) for what, count in counts.items() if count}

    def encode(self, columns: Sequence[Column], dtype: DTypeLike = "float64") -> Floats:
        return self.apply(lambda features: features, columns, self.width, dtype)

    def apply(
        self,
        work: Callable[[Floats], Floats],
        columns: Sequence[Column],
        width: int,
        dtype: DTypeLike = "float64",
    ) -> Floats:
        """What `work` makes of the rows × features. It gets them in chunks, on every core."""
        values = [
            code.positions(column) if isinstance(code, CategoryCode) else column.values
            for code, column in zip(self.codes, columns, strict=True)
        ]
        results = np.empty((len(columns[0]), width), dtype)
        step = min(max(CHUNK_CELLS // self.width // 128, 4), 64) * 128

        def do(start: int) -> None:
            chunk = results[start : start + step]
            features = np.empty((self.width, len(chunk)))
            features[0] = 0  # a table with nothing to go on has only this one
            for writer, places, kind in self._writers:
                writer.write(
                    np.array([values[n][start : start + step] for n in places], kind), features
                )
            chunk[:] = work(features.T)

        starts = range(0, len(results), step)
        for start in starts[:3]:  # anything that has to be compiled is, here, within Ctrl-C's reach
            do(start)
        if starts[3:]:
            with ThreadPoolExecutor(CORES) as pool:
                list(pool.map(do, starts[3:]))
        return results

    @cached_property
    def _writers(self) -> list[tuple[NumberFeatures | CategoryFeatures, list[int], type]]:
        starts = [0, *itertools.accumulate(code.width for code in self.codes)]
        writers: list[Any] = []
        for code_type, writer, kind in (
            (NumberCode, NumberFeatures, float),
            (CategoryCode, CategoryFeatures, np.int32),
        ):
            if places := [n for n, code in enumerate(self.codes) if isinstance(code, code_type)]:
                codes: list[Any] = [self.codes[n] for n in places]
                writers.append((writer(codes, [starts[n] for n in places]), places, kind))
        return writers
