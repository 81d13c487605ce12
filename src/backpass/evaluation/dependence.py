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
    thins_out,
    wanders,
    words,
)
from backpass.tables.columns import Column, ColumnKind

_SUBJECTS = (
    "subject|subj|patient|participant|respondent|individual|person|user|customer|client|member"
    "|student|pupil|employee|worker|speaker|player|driver|donor|child|infant|household|family|litter"
    "|animal|mouse|rat|dog|cow|pig|chick|bird|plant|tree|specimen|sample|case|unit|device|machine"
    "|engine|firm|company|account|session|batch|lot|run|plot|cluster"
)
_SUBJECT_NAME = re.compile(
    rf"name|{_SUBJECTS}|(.* )?({_SUBJECTS}) ?(id|no|nr|num|number|code|name|key)"
)
_ID_NAME = re.compile(r"(.* |.{0,3})(id|uuid|key|identifier)|id .*|nr|mrn")
_CATEGORY_NAME = re.compile(
    r"(.* )?(region|state|country|county|city|town|district|province|area|zone|zip|postal|postcode"
    r"|location|type|category|class|kind|product|item|sku|brand|make|model|store|shop|branch|site"
    r"|department|dept|species|colou?r|grade|group|status|code|channel|industry|occupation)( .*)?"
)
_TIME_NAME = re.compile(r"(.* )?(timestamp|datetime|date|time|epoch|unix|ts|created|updated)( .*)?")
_ELAPSED_NAME = re.compile(
    r"t|(time|day|week|month|quarter|hour|minute|second|period|step|cycle)s?( .*)?"
)
_ATTRIBUTE = re.compile(r".*(birth|born|dob|built|expir).*")  # a date of the row's subject


class Subject(NamedTuple):
    column: Column
    is_number: bool  # its values only tell subjects apart, so they say nothing of a new one


def subject(columns: Sequence[Column], inputs: Sequence[Column], y: NDArray[Any]) -> list[Subject]:
    """The columns that look like a subject with several rows, the likeliest first."""
    measured = [c for c in inputs if c.kind == ColumnKind.NUMBER][:30]
    found = [(each, c) for c in columns if (each := _as_subject(c, measured, y))]
    return [Subject(c, numbered) for (_, numbered), c in sorted(found, key=lambda pair: pair[0][0])]


def _as_subject(column: Column, measured: list[Column], y: NDArray[Any]) -> tuple[int, bool] | None:
    """A rank, and whether it holds the subjects' numbers."""
    name, is_text = words(column.name), column.kind == ColumnKind.CATEGORY
    if not (is_text or is_whole(column)) or column.missing.mean() > 0.2:
        return None
    named = _SUBJECT_NAME.fullmatch(name)
    if not named and (_CATEGORY_NAME.fullmatch(name) or is_quantity(column) or _calendar(column)):
        return None
    values, counts = np.unique(column.values[~column.missing], return_counts=True)
    if len(values) < 6 or len(values) > 0.9 * len(column):
        return None
    if is_text:
        numbered = np.mean([bool(re.search(r"\d", level)) for level in column.levels[:100]]) > 0.9
        numbered &= not any(re.search(r"\d\D+\d|[<>+]", level) for level in column.levels[:3])
    else:
        in_blocks = np.count_nonzero(np.diff(column.values)) < len(values)
        numbered = values[0] >= 0 and (in_blocks or np.ptp(values) < 1.1 * len(values))
    counted = not is_text and values[0] <= 1 and len(values) < 30 and thins_out(counts)
    if named and not counted and (numbered or not is_text or len(values) >= 20):
        return 0, True
    if _ID_NAME.fullmatch(name) and len(values) >= 15:
        return 1, True
    if len(values) < 15 or len(column) > 50 * len(values) or counts.max() > 10 * np.median(counts):
        return None

    # Without a telling name: a subject's rows resemble each other, and not the next subject's.
    group = np.unique(column.values, return_inverse=True)[1]

    def marks(values: NDArray[Any], least: float) -> bool:
        share, means = _share_between(values, group)
        return share > least and (is_text or abs(autocorrelation(means)) < 0.6)

    others = [other for other in measured if other is not column]
    fingerprints = sum(marks(other.values, 0.8) for other in others)
    if fingerprints >= max(len(others) / 2, 1 if numbered else 2):
        return 2, bool(numbered)
    return (3, True) if numbered and not is_text and marks(y, 0.95) else None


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
    clocks = [c for c in usable if _calendar(c) and len(np.unique(c.values)) >= 4]
    if not clocks and (len(inputs) > 1 or (not classes and wanders(y))):  # or it is a curve's axis
        elapsed = (c for c in usable if _ELAPSED_NAME.fullmatch(words(c.name)))
        clocks = [c for c in elapsed if _is_sorted(c.values) and len(np.unique(c.values)) >= 20]
    if clocks:
        clock = max(clocks, key=lambda c: (_is_sorted(c.values), c.kind == ColumnKind.DATE))
        swept = any(_is_swept(c, clock) for c in inputs if not _calendar(c) and c is not clock)
        return None if swept and not classes and not wanders(y) else clock

    # A target that drifts from row to row, in a file that is not sorted by it or by an input.
    if classes or _is_sorted(y) or autocorrelation(y) < 0.5 or any(map(_is_in_blocks, inputs)):
        return None
    position = np.arange(len(y), dtype=float)

    def trend(values: NDArray[Any]) -> float:
        return abs(float(np.corrcoef(position, np.searchsorted(np.sort(values), values))[0, 1]))

    # If an input shares a steady trend, the file was more likely sorted by something like it.
    drifts = trend(y) > 0.7 and all(trend(c.values) < 0.4 for c in inputs if np.ptp(c.values))
    if not (wanders(y) or drifts):
        return None
    serials = (c for c in usable if is_whole(c) and (np.diff(c.values) > 0).all())
    return next(serials, Column("", ColumnKind.NUMBER, position))


def _calendar(column: Column) -> bool:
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


def _is_swept(column: Column, clock: Column) -> bool:
    """Whether an input was stepped evenly as time went on, as in a calibration."""
    if column.kind != ColumnKind.NUMBER or _ELAPSED_NAME.fullmatch(words(column.name)):
        return False
    values = column.values[np.argsort(clock.values, kind="stable")]
    steps = np.abs(np.diff(np.unique(values)))
    return len(steps) > 4 and _is_sorted(values) and bool(steps.std() < 0.05 * steps.mean())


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
