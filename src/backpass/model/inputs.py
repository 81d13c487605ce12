"""What a model remembers of each kind of column, and which feature blocks it gives that column."""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.model import blocks
from backpass.model.blocks import AnyBlock
from backpass.model.sentinels import sentinels
from backpass.tables import numerals
from backpass.tables.columns import Column, ColumnKind
from backpass.tables.labels import Matcher, folded

SAMPLE = 100_000  # rows that quantiles are taken from
LEAST_REACH = 6.0  # how far from the centre a line is followed, in units of the scale
LARGEST = 1e307  # so that differences do not overflow
UNSEEN = "a category that was not seen in training; the average one stood in"
OUTSIDE = "a value outside those in training, so the prediction is a guess"
UNFORESEEN_GAP = "no value; a typical one stood in"


class Context(NamedTuple):
    """What learning a column's encoding depends on, besides the column."""

    random: np.random.Generator
    bins: int = 0
    most_levels: int = 256  # that are one-hot encoded
    means: bool = False  # whether the other levels are kept too, for target encoding
    clip: bool = True
    lines: bool = False  # whether there are linear members
    quantities: Floats | None = None  # a regression's standardised targets, as rows × outputs
    missing: Sequence[str] = ()  # the values that the user has declared missing


class NumberInput(Struct, frozen=True, tag="number", forbid_unknown_fields=True):
    name: str
    centre: float
    scale: Annotated[float, Meta(gt=0)]
    unit: Literal["", "days"] = ""  # days since 1970, for a date
    spelling: str = ""
    extent: tuple[float, float] | None = None  # the lowest and the highest value in training
    missing: tuple[float, ...] = ()
    sentinels: tuple[float, ...] = ()
    has_gaps: bool = False

    @property
    def kind(self) -> ColumnKind:
        return ColumnKind.DATE if self.unit == "days" else ColumnKind.NUMBER

    @property
    def was_empty(self) -> bool:
        return self.has_gaps and self.extent is None

    def values(self, column: Column) -> NDArray[Any]:
        return column.values

    def unfamiliar(self, column: Column) -> dict[str, NDArray[np.bool_]]:
        """Masks of unexpected missing values, and of values outside those in training."""
        values = blocks.known(np, column.values, self.missing)
        low, high = np.array(self.extent or (-np.inf, np.inf))
        outside = (values < low) | (values > high)
        gaps = np.isnan(values) & (not self.has_gaps)
        return {OUTSIDE: outside & ~np.isin(values, self.sentinels), UNFORESEEN_GAP: gaps}


class CategoryInput(Struct, frozen=True, dict=True, tag="category", forbid_unknown_fields=True):
    name: str
    levels: tuple[str, ...]  # "" stands for a missing value
    respellings: tuple[tuple[str, str], ...] = ()  # those seen in training, each with its level

    kind, spelling, was_empty = ColumnKind.CATEGORY, "", False
    centre, scale, missing, sentinels = 0.0, 1.0, (), ()

    def __post_init__(self) -> None:
        if len(set(self.levels)) < len(self.levels):
            raise InputError(f"{self.name} has a level twice")

    @cached_property
    def _matcher(self) -> tuple[Matcher, dict[str, str]]:
        return Matcher(self.levels), dict(self.respellings)

    def first(self, count: int) -> CategoryInput:
        """The same input with only its first levels."""
        kept = {"", *self.levels[:count]}
        respellings = tuple(pair for pair in self.respellings if pair[1] in kept)
        return CategoryInput(self.name, self.levels[:count], respellings)

    def position(self, text: str) -> int:
        """The place of its level, or −1."""
        find, levels = self._matcher
        return find(levels.get(text, levels.get(text.strip(), text)))

    def values(self, column: Column) -> NDArray[Any]:
        positions = [self.position(text) for text in (*column.levels, "")]
        return np.array(positions, np.int32).take(column.values)

    def unfamiliar(self, column: Column) -> dict[str, NDArray[np.bool_]]:
        unknown = self.values(column) < 0
        return {UNSEEN: unknown & ~column.missing, UNFORESEEN_GAP: unknown & column.missing}


Input = NumberInput | CategoryInput


def learn(n: int, column: Column, context: Context) -> tuple[Input, list[AnyBlock]]:
    """For the table's nth column."""
    learner = _category if column.kind == ColumnKind.CATEGORY else _number
    return learner(n, column, context)


def _number(n: int, column: Column, context: Context) -> tuple[Input, list[AnyBlock]]:
    is_date, rows = column.kind == ColumnKind.DATE, np.flatnonzero(~column.missing)
    has_gaps = len(rows) < len(column)
    if len(rows) > SAMPLE:
        rows = rows[context.random.integers(len(rows), size=SAMPLE)]
    flagged = sentinels(column.values[rows].astype(float))
    ordinary = blocks.known(np, column.values, flagged)
    rows = rows[~np.isnan(ordinary[rows])]
    extent = (float(np.nanmin(ordinary)), float(np.nanmax(ordinary))) if len(rows) else None
    if extent and max(map(abs, (*extent, *flagged))) > LARGEST:
        raise InputError(f"column {column.name!r} has values beyond {LARGEST:g}; scale it")

    sample = column.values[rows].astype(float) if len(rows) else np.zeros(1)
    shares = np.r_[0.25, 0.5, 0.75, np.linspace(0, 1, max(context.bins, 1) + 1)]
    ordered = np.sort(sample)
    lower, centre, upper, *edges = ordered[(shares * (len(sample) - 1)).round().astype(int)]
    span = edges[-1] - edges[0]
    if context.bins:
        edges += _sides_of_a_gap(ordered)
    scale, clipped = (upper - lower) or span / 2 or max(abs(centre), 1.0), context.clip
    with np.errstate(over="ignore"):
        z = blocks.standardised(np, sample, centre, scale)
        if (
            context.quantities is not None
            and span
            and _follows_the_tails(z, context.quantities[rows])
        ):
            scale, clipped = scale * max(z.std(), 1), False
        knots = np.unique(blocks.standardised(np, np.array(edges), centre, scale).round(4))

    found: list[AnyBlock] = [blocks.Scale(n, clipped)]
    if has_gaps:
        found.append(blocks.Gap(n))
    if flagged:
        found.append(blocks.Flag(n, flagged))
    if is_date:
        hours = [1, 1 / 2] if (sample % 1).any() else []
        cycles = [*hours, 7, 7 / 2, 7 / 3, 365.25, 365.25 / 2]  # daily, weekly and yearly
        found.append(blocks.Periodic(n, tuple(float(days) for days in cycles if span > days)))
    if len(knots) > 2:
        found.append(blocks.Piecewise(n, tuple(knots.tolist())))
    if context.lines and extent:
        ends = blocks.standardised(np, np.array(extent), centre, scale)
        # Far values are plausible in a long-tailed column, and otherwise likelier typing errors.
        reach = min(max(np.abs(ends).max() ** 2, LEAST_REACH), blocks.FARTHEST)
        found.append(blocks.Line(n, float(reach)))
    remembered = NumberInput(
        column.name,
        float(centre),
        float(scale),
        unit="days" if is_date else "",
        spelling=column.spelling,
        extent=extent,
        missing=() if is_date else tuple(numerals.among(context.missing)),
        sentinels=flagged,
        has_gaps=has_gaps,
    )
    return remembered, found


def _sides_of_a_gap(ordered: Floats) -> list[float]:
    """Extra knots at both edges of a wide empty interval in the values, so no bin spans it."""
    middle = ordered[len(ordered) // 20 : len(ordered) - len(ordered) // 20]
    steps = np.diff(middle)
    if not len(steps) or steps.max() <= np.ptp(middle) / 4:
        return []
    return list(middle[steps.argmax() : steps.argmax() + 2])


def _follows_the_tails(z: Floats, quantities: Floats) -> bool:
    """Whether clipping would hide part of a target, as with sales against the size of firms."""
    T = quantities - quantities.mean(0)
    r2_raw, r2_clipped = (
        np.einsum("p,pk->k", x, T) ** 2 / (x.var() * T.var(0) * len(x) ** 2 + 1e-30)
        for x in (z, blocks.Scale.formula(np, z, 1 / blocks.CLIP**2))
    )
    return bool(np.any(r2_raw - r2_clipped > (0.02 + 2 / len(z)) * (1 - r2_clipped)))


def _category(n: int, column: Column, context: Context) -> tuple[Input, list[AnyBlock]]:
    names = ("", *column.levels)
    counts = np.bincount(column.values + 1, minlength=len(names))
    seen = np.flatnonzero(counts).tolist()
    least = 2 if len(seen) > 20 else 1  # with many levels, drop singletons
    if context.means and len(seen) > context.most_levels:
        least = max(least, len(column) // 500)  # a mean serves the rarer ones better
    commonest = np.argsort(-counts, kind="stable")[: context.most_levels].tolist()
    kept = {place for place in commonest if counts[place] >= least}
    # A rare level stays if it could be taken for a respelling of a common one, as aa for AA.
    lookalikes = {folded(names[place]).strip("0") for place in kept}
    kept.update(p for p in seen if folded(names[p]).strip("0") in lookalikes)
    places = sorted(kept)
    shares = tuple((counts[places] / len(column)).tolist())
    if context.means and len(seen) > context.most_levels:
        places += [place for place in seen if place not in kept]

    levels = tuple(names[place] for place in places)
    respellings = column.respellings | dict.fromkeys(context.missing, "")  # type: ignore[operator]
    remembered = CategoryInput(column.name, levels, tuple(respellings.items()))
    return remembered.first(len(levels)), [blocks.Category(n, shares)]
