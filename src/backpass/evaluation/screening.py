"""What a person sees at a glance: whether a target is a class, and which columns only name rows."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backpass.tables.columns import Column, ColumnKind

_CLASS_WORD = re.compile(
    r"class|label|type|category|group|species|digit|cluster|kind|code|id|status|region"
)
_AMOUNT_WORD = re.compile(
    r"counts?|n|num|number|total|amount|quantity|qty|sum|age|price|cost|salary|income|size|years?"
    r"|months?|days|hours|minutes|duration|children|kids|visits|rooms|bedrooms"
)
_ROW_NAME = re.compile(
    r"|unnamed \d+|index|idx|i|no|nr|number|obs|observation|rownames?|rowid|seq|sl? no|sr no|ref"
    r"|(row|record|line|case|sample|serial|entry|invoice|ticket|receipt|order|reference)"
    r"( (no|nr|num|number|names?|index))?|id .*|(.* )?(id|uuid|guid|key|identifier)"
)
_QUANTITY_NAME = re.compile(
    r"x\d?|t|(.* )?(date|time|step|day|week|month|year|hour|minute|second|age|adc|raw|counts?"
    r"|volts?|mv|temp|temperature|angle|degrees|position|freq|frequency|hz|dose|depth|dist"
    r"|distance|wavelength|nm|pwm|duty|speed|rpm|load|level|setting|percent"
    r"|size|length|height|weight|pressure)( .*)?"
)


def has_classes(target: Column) -> tuple[bool, str]:
    """Whether it calls for classification and not regression, and why. It has no gaps."""
    if target.kind == ColumnKind.CATEGORY:
        return True, "its values are text"
    values, counts = np.unique(target.values, return_counts=True)
    name, few = words(target.name).split(), f"its values are {len(values):,} whole numbers"
    if len(values) == 2:
        return True, "it has only two values"
    if (values % 1).any():
        return False, "its values are numbers with fractions"
    if counts.mean() < 3:
        return False, "its values are numbers that seldom repeat"
    if any(map(_AMOUNT_WORD.fullmatch, name)) and not _CLASS_WORD.fullmatch(name[-1]):
        return False, "its values are numbers, and its name is that of an amount"
    if any(map(_CLASS_WORD.fullmatch, name)) and len(values) <= 200:
        return True, f"{few}, and its name is that of a class"
    if thins_out(counts):
        return False, f"{few} that thin out as counts do"
    numbered = values[0] in (-1, 0, 1) and values[-1] <= 1.5 * len(values)
    most = 100 if counts.max() <= 1.2 * counts.min() else 12  # equal groups are by design
    if len(values) == 3 or (numbered and len(values) <= most):
        return True, f"{few} that look like codes"
    return False, f"{few} that look like amounts"


def thins_out(counts: NDArray[Any]) -> bool:
    """Whether ever higher values are ever rarer."""
    tail = counts[counts.argmax() :]
    falls = (tail[1:] <= 2 * tail[:-1] + 5).all()
    return bool(len(counts) > 3 and tail[-1] < tail[0] / 8 and falls)


def why_useless(column: Column, quantity: NDArray[Any] | None = None) -> str | None:
    """Why a column cannot say anything about a new row, if that is so."""
    known = column.values[~column.missing]
    if not len(known):
        return "empty"
    if len(known) == len(column) and known.min() == known.max():
        return "the same in every row"
    if column.kind == ColumnKind.CATEGORY:
        unique = len(known) > 4 and np.count_nonzero(np.bincount(known)) > 0.9 * len(known)
        return "an identifier, with texts that hardly ever repeat" if unique else None
    if not is_whole(column):
        return None
    if _ROW_NAME.fullmatch(words(column.name)):
        distinct = len(np.unique(known))
        if distinct == len(known) or distinct >= max(len(known) / 2, 20):
            return "a row number or identifier"
    if _is_serial(known) and not is_quantity(column):
        swept = quantity is not None and _is_smooth(quantity[np.argsort(column.values)])
        return None if swept else "a serial number"
    return None


def _is_serial(values: NDArray[Any]) -> bool:
    """Whether the whole numbers all differ, though they lie too close for chance to explain it."""
    span, steps = np.ptp(values) + 1, np.diff(values)
    if len(values) < (5 if values.min() in (0, 1) else 12) or len(np.unique(values)) < len(values):
        return False
    rising = (steps > 0).all()
    if span == len(values) or not np.ptp(np.diff(np.sort(values))):  # 5, 10, 15 is a setting
        return bool(span == len(values))
    expected_repeats = len(values) ** 2 / (2 * span)
    return bool(expected_repeats > 10 or (rising and span < values.min() / 5 and len(values) >= 20))


def _is_smooth(y: NDArray[Any]) -> bool:
    """Whether these values trace a curve, as a calibration does, and are not sorted or adrift."""
    y = y / np.abs(y).max()
    steps = np.diff(y)
    if (steps >= 0).all() or (
        steps <= 0
    ).all():  # sorted values have steps as uneven as they are long
        return bool(np.abs(np.diff(steps)).mean() < 0.7 * np.abs(steps).mean())
    noise = np.diff(steps).std() / 6**0.5
    return bool(noise < 0.1 * y.std() and not wanders(y))


def wanders(y: NDArray[Any]) -> bool:
    """Whether each step is independent of the last, as in a random walk.

    A smooth curve's steps follow each other. Those of noise around a curve undo each other.
    """
    return abs(autocorrelation(np.diff(y))) < 0.25 and autocorrelation(y) > 0.8


def autocorrelation(values: NDArray[Any]) -> float:
    """Between each value and the next."""
    centred = values / (np.abs(values).max() or 1)
    centred -= centred.mean()
    return float(np.mean(centred[1:] * centred[:-1]) / (np.mean(centred**2) or 1))


def giveaways(
    columns: list[Column], y: NDArray[Any], classes: bool, rows: NDArray[Any]
) -> list[str]:
    """The inputs that sort these rows so that each has nearly its neighbour's target."""
    if len(columns) < 2 or len(rows) < 30:
        return []
    t = y[rows] if classes else np.searchsorted(np.sort(y[rows]), y[rows]).astype(float)

    def roughness(t: NDArray[Any]) -> float:
        return float(np.mean(np.diff(t) != 0 if classes else np.diff(t) ** 2))

    # Even a perfect input has a change at each border between classes.
    borders = (len(np.unique(t)) - 1) / (len(t) - 1) if classes else 0
    limit = borders + (0.03 if classes else 0.005) * roughness(t)
    if not limit < roughness(t) / 2:
        return []
    return [
        c.name for c in columns if roughness(t[np.argsort(c.values[rows], kind="stable")]) <= limit
    ]


def is_quantity(column: Column) -> bool:
    """Whether it is named like something that is measured or set."""
    return bool(_QUANTITY_NAME.fullmatch(words(column.name))) and column.name != "X"


def is_whole(column: Column) -> bool:
    if column.kind != ColumnKind.NUMBER or (column.values[:100] % 1 > 0).any():
        return False
    return not (column.values % 1 > 0).any()


def words(name: str) -> str:
    """PassengerId, passenger_id and "Passenger ID" all give "passenger id"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
