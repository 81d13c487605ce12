"""What a person sees at a glance: whether a target is a class, and which columns only name rows."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backpass.model.targets import Task
from backpass.tables.columns import Column, Kind

_CLASS_WORDS = "class label type category group species digit cluster kind code id status region"
_AMOUNT_WORDS = """
    count counts n num number total amount quantity qty sum age price cost salary income size
    year years month months days hours minutes duration children kids visits rooms bedrooms"""
_ROW_NAMES = re.compile(
    r"|unnamed \d+|index|idx|i|no|nr|number|obs|observation|rownames?|rowid|seq|sl? no|sr no"
    r"|(row|record|line|case|sample|serial|entry)( (no|nr|num|number|names?|index))?"
    r"|id .*|(.* )?(id|uuid|guid|key|identifier)"
)
_AXIS_NAMES = re.compile(r"x\d?|t|time|step|day|week|month|year|hour|minute|second|age")


def task_of(target: Column) -> tuple[Task, str]:
    """The task, and why. The column has no gaps."""
    if target.kind == Kind.CATEGORY:
        return Task.CLASSIFICATION, "its values are text"
    values, counts = np.unique(target.values, return_counts=True)
    words, few = set(_words(target.name)), f"its values are {len(values):,} whole numbers"
    if len(values) == 2:
        return Task.CLASSIFICATION, "it has only two values"
    if (values % 1).any():
        return Task.REGRESSION, "its values are numbers with fractions"
    if counts.mean() < 3:
        return Task.REGRESSION, "its values are numbers that seldom repeat"
    if words & set(_AMOUNT_WORDS.split()) and _words(target.name)[-1] not in _CLASS_WORDS.split():
        return Task.REGRESSION, "its values are numbers, and its name is that of an amount"
    if words & set(_CLASS_WORDS.split()) and len(values) <= 200:
        return Task.CLASSIFICATION, f"{few}, and its name is that of a class"
    if _tails_off(counts):
        return Task.REGRESSION, f"{few} that thin out as counts do"
    numbered = values[0] in (-1, 0, 1) and values[-1] <= 1.5 * len(values)
    most = 100 if counts.max() <= 1.2 * counts.min() else 12  # equal groups are by design
    if len(values) == 3 or (numbered and len(values) <= most):
        return Task.CLASSIFICATION, f"{few} that look like codes"
    return Task.REGRESSION, f"{few} that look like amounts"


def _tails_off(counts: NDArray[Any]) -> bool:
    tail = counts[counts.argmax() :]
    falls = (tail[1:] <= 2 * tail[:-1] + 5).all()
    return bool(len(counts) > 3 and tail[-1] < tail[0] / 8 and falls)


def why_useless(column: Column) -> str | None:
    """Why a column cannot say anything about a new row, if that is so."""
    known = column.values[~column.missing]
    if not len(known):
        return "empty"
    if len(known) == len(column) and known.min() == known.max():
        return "the same in every row"
    if column.kind == Kind.CATEGORY:
        unique = len(known) > 4 and np.count_nonzero(np.bincount(known)) > 0.9 * len(known)
        return "an identifier, with texts that hardly ever repeat" if unique else None
    if _ROW_NAMES.fullmatch(" ".join(_words(column.name))) and _is_whole(column):
        distinct = len(np.unique(known))
        if distinct == len(known) or distinct >= max(len(known) / 2, 20):
            return "a row number or identifier"
    return None


def counts_rows(column: Column) -> bool:
    """Whether it holds 1 to n, or 0 to n − 1, without the name of an axis to explain that."""
    values = column.values
    if column.kind != Kind.NUMBER or _AXIS_NAMES.fullmatch(column.name):
        return False
    if values.min() not in (0, 1) or np.ptp(values) != len(values) - 1 or len(values) < 5:
        return False
    return _is_whole(column) and len(np.unique(values)) == len(values)


def is_a_sweep(column: Column, y: NDArray[Any]) -> bool:
    """Whether a quantity drifts along evenly spaced values, as in a calibration.

    A table that was merely sorted by its target and then numbered does not count: its steps are
    as uneven as they are long.
    """
    along = y[np.argsort(column.values)] / np.abs(y).max()
    steps = np.diff(along)
    if (steps >= 0).all() or (steps <= 0).all():
        return bool(np.abs(np.diff(steps)).mean() < 0.7 * np.abs(steps).mean())
    trend = abs(np.corrcoef(along, np.arange(len(y)))[0, 1])
    smoothness = 1 - np.mean(steps**2) / (2 * along.var())
    return bool(max(trend, smoothness) > min(3.5 / len(y) ** 0.5, 0.7))


def _is_whole(column: Column) -> bool:
    return column.kind == Kind.NUMBER and not (column.values[~column.missing] % 1).any()


def _words(name: str) -> list[str]:
    """PassengerId, passenger_id and "Passenger ID" give the same two."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
