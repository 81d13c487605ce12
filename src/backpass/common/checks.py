"""Checks on what callers pass in. Each error names the argument and the cause."""

import math
import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from backpass.common.errors import InputError

Floats = NDArray[np.floating[Any]]
Positions = NDArray[np.int64]


def number(name: str, value: Any, *, zero: bool = False, below: float = math.inf) -> None:
    """Require a positive number, or with `zero` one that is not negative."""
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not (0 < float(value) < below or (zero and value == 0)):
        low = "zero or positive" if zero else "positive"
        high = "finite" if below == math.inf else f"below {below:g}"
        raise InputError(f"{name} must be {low} and {high}, not {value}")


def whole(name: str, value: Any, least: int = 1) -> None:
    """Require an integer of at least `least`."""
    if not isinstance(value, numbers.Integral) or isinstance(value, bool):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if int(value) < least:
        raise InputError(f"{name} must be at least {least}, not {value}")


def choice(name: str, value: Any, choices: Iterable[str]) -> None:
    """Require one of the given strings."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}; not {value!r}")


def seed(value: Any) -> None:
    """Refuse a negative seed. NumPy raises TypeError for a seed of the wrong type."""
    if isinstance(value, numbers.Integral) and int(value) < 0:
        raise InputError(f"seed must be zero or positive, not {value}")


def floats(name: str, values: ArrayLike, dtype: np.dtype[Any]) -> Floats:
    """Convert to an array that the engine can read. float32 and float64 arrays are not copied."""
    try:
        if np.ma.isMaskedArray(values):
            values = np.ma.filled(np.ma.asarray(values, dtype), np.nan)
        array = np.asarray(values)
        if array.dtype.char in "fd" and array.dtype.isnative and array.flags.aligned:
            return array
        if array.dtype.kind not in "biufO":
            raise TypeError(f"its dtype is {array.dtype}")
        return array.astype(dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{name} must be a rectangular array of real numbers: {error}") from None


def table(name: str, values: ArrayLike, columns: int, units: str, dtype: np.dtype[Any]) -> Floats:
    """A 2-D array with a column for each of the network's input or output units."""
    array = floats(name, values, dtype)
    if array.ndim == 1 and columns == 1:
        return array[:, None]
    if array.ndim != 2 or array.shape[1] != columns:
        empty = " is empty: it" if array.size == 0 else ""
        raise InputError(
            f"{name}{empty} has shape {array.shape}, but the network has {columns} {units} "
            f"unit(s), so it needs {columns} column(s) and a row for each pattern"
        )
    return array


def finite(name: str, array: Floats, dtype: np.dtype[Any]) -> tuple[float, float]:
    """Require numbers that `dtype` can hold, and return the lowest and the highest."""
    low, high, limit = float(array.min()), float(array.max()), float(np.finfo(dtype).max)
    if -limit <= low and high <= limit:
        return low, high
    place = np.unravel_index(np.argmin(np.abs(array) <= np.float64(limit)), array.shape)
    value, cell = array[place], f"{name}[{', '.join(map(str, place))}]"
    if np.isnan(value):
        raise InputError(f"{cell} is NaN; fill in or drop missing values first")
    if np.isinf(value):
        raise InputError(f"{cell} is infinite; every value must be finite")
    raise InputError(f"{cell} is {value:g}, too large for {dtype}; scale the data")


def sample_weight(name: str, values: ArrayLike, rows: int, dtype: np.dtype[Any]) -> Floats:
    """One finite weight for each row, none negative and not all zero."""
    weights = floats(name, values, dtype)
    if weights.shape != (rows,):
        raise InputError(f"{name} has shape {weights.shape}, but there are {rows} rows")
    low, high = finite(name, weights, dtype)
    if low < 0 or high == 0:
        raise InputError(f"{name} must not be negative, nor every weight zero")
    return weights
