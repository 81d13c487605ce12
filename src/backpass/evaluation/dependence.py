"""Signs that rows are not independent: a subject with several rows, or an order in time.

These only nominate a column. Whether it matters is then measured, in `cross_validation`.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from backpass.evaluation.screening import (
    autocorrelation,
    is_quantity,
    is_whole,
    noise_share,
    thins_out,
    wanders,
    words,
)
from backpass.tables.columns import Column, ColumnKind

_PERSONS = (
    "subject|subj|patient|participant|respondent|volunteer|individual|person|user|customer|client"
    "|student|pupil|employee|worker|speaker|player|driver|donor|child|infant|household|family"
    "|animal|mouse|rat|dog|cow|pig|chick|bird|specimen"
)
_THINGS = (  # a few of these, each with many rows, are an ordinary category
    "name|member|litter|plant|tree|sample|case|unit|device|machine|engine|firm|company|account"
    "|session|batch|lot|run|plot|cluster"
)
_SUFFIX = "(id|no|nr|num|number|code|name|key)"
_PERSON_NAME = re.compile(rf"{_PERSONS}|(.* )?({_PERSONS}) ?{_SUFFIX}|id")
_THING_NAME = re.compile(
    rf"{_THINGS}|(.* )?({_THINGS}) ?{_SUFFIX}|(.* |.{{0,3}})(id|uuid|key|identifier)|id .*|nr|mrn"
)
_CATEGORY_NAME = re.compile(
    r"(.* )?(region|state|country|county|city|town|district|province|area|zone|zip|postal|postcode"
    r"|location|type|category|class|kind|product|item|sku|brand|make|model|store|shop|branch|site"
    r"|department|dept|species|colou?r|grade|group|status|zipcode|channel|industry|occupation)"
    r"( .*)?"
)
_TIME_NAME = re.compile(r"(.* )?(timestamp|datetime|date|time|epoch|unix|ts|created|updated)( .*)?")
_ELAPSED_NAME = re.compile(
    r"t|(time|elapsed|date|day|week|month"
    r"|quarter|hour|minute|second|period|step|cycle)s?( .*)?"
)
_ATTRIBUTE = re.compile(r".*(birth|born|dob|built|expir).*")  # a date of the row's subject


class Subject(NamedTuple):
    column: Column
    is_number: bool  # whether it is a mere ID, and so useless as an input for new subjects
    resemblance: int  # how many inputs are nearly constant within each subject


def subjects(columns: Sequence[Column], inputs: Sequence[Column], y: NDArray[Any]) -> list[Subject]:
    """The columns that look like a subject with several rows, the likeliest first."""
    measured = [c for c in inputs if c.kind == ColumnKind.NUMBER][:30]
    found = [each for column in columns if (each := _as_subject(column, measured, y))]
    return sorted(found, key=lambda each: -each.resemblance)


def _as_subject(column: Column, measured: list[Column], y: NDArray[Any]) -> Subject | None:
    name, is_text = words(column.name), column.kind == ColumnKind.CATEGORY
    if not (is_text or is_whole(column)) or column.missing.mean() > 0.6:
        return None
    is_person, known = _PERSON_NAME.fullmatch(name), ~column.missing
    if not is_person and (is_quantity(column) or is_calendar(column)):
        return None
    values, counts = np.unique(column.values[known], return_counts=True)
    levels, size = len(values), counts.mean()
    is_count = not is_text and values[0] <= 1 and levels < 30 and thins_out(counts)
    if levels < 4 or size < 1.1 or is_count:
        return None
    if is_text:  # such as P017, but not 10-19 or >50
        numbered = all(re.fullmatch(r"[^<>+]*\d[\w-]*", level) for level in column.levels[:20])
        numbered &= not any(re.fullmatch(r"\d+ ?- ?\d+", level) for level in column.levels[:20])
    else:
        in_blocks = np.count_nonzero(np.diff(column.values[known])) < levels
        numbered = bool(values[0] >= 0 and (in_blocks or np.ptp(values) < 1.1 * levels))
    is_category = not is_person and _CATEGORY_NAME.fullmatch(name)
    many = levels >= 15 or (levels >= 6 and size <= 20)
    named = is_person or (_THING_NAME.fullmatch(name) and many and not is_category)
    named = named and (numbered or not is_text or levels >= 20)
    could_be = (
        many and size <= (20 if is_category else 100) and counts.max() <= 10 * np.median(counts)
    )
    if not named and not (could_be and (levels >= 15 or numbered)):
        return None

    # A subject's rows resemble each other. Unlike with a quantity, neighbouring numbers do not.
    group = np.searchsorted(values, column.values[known])

    def marks(other: NDArray[Any], least: float) -> bool:
        share, means = _share_between(other[known], group)
        return share > least and (is_text or abs(autocorrelation(means)) < 0.6)

    others = [other for other in measured if other is not column]
    marked = sum(marks(other.values, 0.8) for other in others)
    if named or (
        levels >= 15 and marked >= max(len(others) / 3, 1 if numbered and not is_category else 2)
    ):
        return Subject(column, bool(named or numbered), marked)
    by_target = numbered and not (is_text or is_category) and levels >= 15 and marks(y, 0.95)
    return Subject(column, True, marked) if by_target else None


def _share_between(values: NDArray[Any], group: NDArray[Any]) -> tuple[float, NDArray[Any]]:
    """The intraclass correlation of the values' ranks, and each group's mean rank."""
    ranks, sizes = np.searchsorted(np.sort(values), values).astype(float), np.bincount(group)
    means = np.bincount(group, ranks) / sizes
    within = np.sum((ranks - means[group]) ** 2) / max(len(ranks) - len(sizes), 1)
    return (1 - within / ranks.var() if ranks.var() else 0.0), means


def time(
    columns: Sequence[Column], inputs: Sequence[Column], y: NDArray[Any], classes: bool
) -> Column | None:
    """The column that orders the rows in time. One with no name stands for the file's order."""
    if len(y) < 20:
        return None
    usable = [c for c in columns if c.kind != ColumnKind.CATEGORY and c.missing.mean() < 0.2]
    clocks = [c for c in usable if is_calendar(c) and len(np.unique(c.values)) >= 4]
    clocks = clocks or [c for c in usable[:50] if _is_elapsed(c, y, classes, len(inputs))]
    if clocks:
        clock = max(clocks, key=lambda c: (_is_sorted(c.values), c.kind == ColumnKind.DATE))
        swept = not classes and any(_is_swept(c, clock, y) for c in inputs[:50] if c is not clock)
        return None if swept else clock

    # A target that drifts from row to row, in a file that is not sorted by it or by an input.
    if autocorrelation(y) < 0.5 or _is_sorted(y) or any(map(_is_in_blocks, inputs)):
        return None
    position = np.arange(len(y), dtype=float)

    def trend(values: NDArray[Any]) -> float:
        return abs(float(np.corrcoef(position, np.searchsorted(np.sort(values), values))[0, 1]))

    if classes:  # in many runs, while an input drifts too
        drifts = _has_many_runs(y) and any(autocorrelation(c.values) > 0.8 for c in inputs)
    else:  # if an input shares a steady trend, the file was more likely sorted by something like it
        steady = trend(y) > 0.7 and all(trend(c.values) < 0.4 for c in inputs if np.ptp(c.values))
        drifts = steady or wanders(y)
    serials = (c for c in usable if is_whole(c) and (np.diff(c.values) > 0).all())
    return next(serials, Column("", ColumnKind.NUMBER, position)) if drifts else None


def _is_elapsed(column: Column, y: NDArray[Any], classes: bool, inputs: int) -> bool:
    """Whether a number counts time: by its name and order, or by how the target follows it."""
    named, in_order = _ELAPSED_NAME.fullmatch(words(column.name)), _is_sorted(column.values)
    if not named and (is_quantity(column) or not (in_order or is_whole(column))):
        return False
    if (distinct := len(np.unique(column.values))) < (20 if named else len(y) / 2):
        return False
    if named and in_order and inputs > 1:  # a sole input is more likely the axis of a curve
        return True
    along = y[np.argsort(column.values, kind="stable")]
    if classes:
        return distinct >= 20 and autocorrelation(along) > 0.8 and _has_many_runs(along)
    return wanders(along)


def _has_many_runs(y: NDArray[Any]) -> bool:
    return bool(np.count_nonzero(np.diff(y)) > 3 * len(np.unique(y)))


def is_calendar(column: Column) -> bool:
    """Whether it holds dates, Unix times, numbers such as 20240131, or years."""
    name = words(column.name)
    if column.kind == ColumnKind.CATEGORY or _ATTRIBUTE.fullmatch(name):
        return False
    if column.kind == ColumnKind.DATE:
        return True
    start = column.values[:1000]
    low, high = np.fmin.reduce(start), np.fmax.reduce(start)
    if any(6e8 * unit < low and high < 2.6e9 * unit for unit in (1, 1e3, 1e6, 1e9)):
        return bool(_TIME_NAME.fullmatch(name)) or (_is_sorted(column.values) and "id" not in name)
    is_year = re.fullmatch(r"(.* )?(year|yr|season|date|time|period|month|day|quarter)", name)
    return bool(is_year) and any(1700 * unit < low and high < 2100 * unit for unit in (1, 1e2, 1e4))


def _is_swept(column: Column, clock: Column, y: NDArray[Any]) -> bool:
    """Whether an input changed slowly in time, and the target is a curve of it: a calibration."""
    if (
        column.kind != ColumnKind.NUMBER
        or is_calendar(column)
        or _ELAPSED_NAME.fullmatch(words(column.name))
    ):
        return False
    if not autocorrelation(column.values[np.argsort(clock.values, kind="stable")]) > 0.8:
        return False
    along = y[np.argsort(column.values, kind="stable")]
    return noise_share(along) < 0.2 and not wanders(along) and len(np.unique(column.values)) > 4


def _is_sorted(values: NDArray[Any]) -> bool:
    steps = np.diff(values)
    return not (steps < 0).any() or not (steps > 0).any()


def _is_in_blocks(column: Column) -> bool:
    """Whether the file is sorted by it, at least in part."""
    if column.kind != ColumnKind.CATEGORY and _is_sorted(column.values):
        return True
    shares = np.unique(column.values, return_counts=True)[1] / len(column)
    by_chance = len(column) * (1 - np.sum(shares**2))
    return bool(np.count_nonzero(np.diff(column.values)) < by_chance / 4)
