"""Heuristics: classification or regression, which columns are IDs, which leak the target."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backpass.tables.columns import Column, ColumnKind

SERIAL = "a serial number"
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
    r"x\d?|t|(.* )?(date|time|step|day|week|month|year|hour|minute|second|age|adc|dac|raw|counts?"
    r"|volts?|mv|temp|temperature|angle|degrees|position|freq|frequency|hz|dose|depth|dist"
    r"|distance|wavelength|nm|pwm|duty|speed|rpm|load|level|setting|percent"
    r"|size|length|height|weight|pressure)( .*)?"
)


def has_classes(target: Column) -> tuple[bool, str]:
    """Whether the target calls for classification, and why. It must have no missing values."""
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
    """Whether the frequencies fall away above the mode, as those of count data do."""
    tail = counts[counts.argmax() :]
    falls = (tail[1:] <= 2 * tail[:-1] + 5).all()
    return bool(len(counts) > 3 and tail[-1] < tail[0] / 8 and falls)


def why_useless(column: Column, y: NDArray[Any] | None = None, classes: bool = False) -> str | None:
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
    if is_quantity(column) or not _is_serial(known, classes):
        return None
    if y is not None and not classes and _is_curve(y[np.argsort(column.values)], known.min() == 0):
        return None
    return SERIAL


def _is_serial(values: NDArray[Any], classes: bool) -> bool:
    """Whether the whole numbers hardly repeat, though so close together they would by chance."""
    rows, span, distinct = len(values), np.ptp(values) + 1, np.unique(values)
    if rows < (5 if values.min() in (0, 1) else 12) or len(distinct) < 0.98 * rows:
        return False
    rising = rows >= 20 and (np.diff(values) >= 0).all()
    if span <= rows or (rising and (classes or span < values.min() / 3)):
        return True
    is_setting = not np.ptp(np.diff(distinct))  # such as 5, 10, 15
    repeats_by_chance = rows**2 / (2 * span)
    return bool(not is_setting and repeats_by_chance > 6 + 5 * (rows - len(distinct)))


def _is_curve(y: NDArray[Any], from_zero: bool) -> bool:
    """Whether these values trace a curve, as a calibration does, and are not sorted or adrift."""
    steps = np.diff(y / np.abs(y).max())
    if (steps >= 0).all() or (steps <= 0).all():  # sorted values have steps as uneven as long
        return bool(np.abs(np.diff(steps)).mean() < 0.7 * np.abs(steps).mean())
    # A sweep tends to start at 0, and a count at 1.
    return noise_share(y) < (0.5 if from_zero else 0.2) and not wanders(y)


def noise_share(y: NDArray[Any]) -> float:
    """The deviation of the noise around a curve, as a share of the values' own."""
    return float((_bending(y, 1) / 6) ** 0.5 / (np.std(y / np.abs(y).max()) or 1))


def wanders(y: NDArray[Any]) -> bool:
    """Whether it moves like a random walk, whose `_bending` grows in proportion to the lag.

    That of noise does not grow, and that of a smooth curve grows as the lag's fourth power.
    """
    lag = max(len(y) // 120, 1)
    if len(y) < 20 * lag or autocorrelation(y) < 0.7:
        return False
    short, middle, long = (_bending(y, lag * times) for times in (1, 3, 9))
    return 1.35 * short < middle < 6.5 * short and 1.4 * middle < long < 6.5 * middle


def _bending(y: NDArray[Any], lag: int) -> float:
    """The mean square of the second differences over so many rows."""
    y = y / np.abs(y).max()
    return float(np.mean((y[2 * lag :] - 2 * y[lag:-lag] + y[: -2 * lag]) ** 2))


def autocorrelation(values: NDArray[Any]) -> float:
    """Between each value and the next."""
    centred = values / (np.abs(values).max() or 1)
    centred -= centred.mean()
    return float(np.mean(centred[1:] * centred[:-1]) / (np.mean(centred**2) or 1))


def leaks(columns: list[Column], y: NDArray[Any], classes: bool, rows: NDArray[Any]) -> list[str]:
    """Inputs that may leak the target: sorted by one, adjacent rows have nearly equal targets."""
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
    name = words(column.name)
    counts_rows = column.name == "X" or re.search(r" (no|nr|num|number|id)$", name)  # R writes X
    return bool(_QUANTITY_NAME.fullmatch(name)) and not counts_rows


def is_whole(column: Column) -> bool:
    if column.kind != ColumnKind.NUMBER or (column.values[:100] % 1 > 0).any():
        return False
    return not (column.values % 1 > 0).any()


def words(name: str) -> str:
    """PassengerId, passenger_id and "Passenger ID" all give "passenger id"."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
