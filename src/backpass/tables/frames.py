"""NumPy arrays and pandas or Polars frames become typed columns, without importing either."""

import datetime
import decimal
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backpass.common.errors import InputError
from backpass.tables.columns import Column, Expected, Kind
from backpass.tables.numerals import PLAIN
from backpass.tables.texts import CellError, Texts, finite


def is_frame(table: Any) -> bool:
    return hasattr(table, "columns") and hasattr(table, "dtypes")


def columns_of(table: Any, like: Sequence[Expected] | None = None) -> list[Column]:
    """A frame's or a 2-D array's columns, read `like` a model's or else as whatever they hold."""
    framed = is_frame(table)
    names = [*map(str, table.columns)] if framed else [f"x{n}" for n in range(table.shape[1])]
    types = set(table.dtypes) if framed else {table.dtype}
    numeric = all(isinstance(each, np.dtype) and each.kind in "iuf" for each in types)
    if numeric and all(column.kind is Kind.NUMBER for column in like or ()):
        matrix = _floating(np.asarray(table))
        if not np.isinf(matrix).any():  # the usual case, without a check for each column
            return list(map(Column, names, itertools.repeat(Kind.NUMBER), matrix.T))

    if hasattr(table, "items"):  # pandas, whose names may repeat
        each_series = [series for _, series in table.items()]
    else:
        each_series = [table[name] for name in names] if framed else table.T
    columns = []
    for n, (name, series) in enumerate(zip(names, each_series, strict=True)):
        kind, trained = (like[n].kind, like[n].spelling) if like else (None, None)
        try:
            columns.append(typed(name, series, kind, trained))
        except CellError as error:
            raise InputError(
                f"column {name!r}, row {error.row} has {error.text!r}, but {error}; "
                "correct it (NaN is a missing value), or convert the column before fitting"
            ) from None
    return columns


def typed(name: str, series: Any, kind: Kind | None, trained: str | None) -> Column:
    values = np.asarray(series)
    if kind is None and series is not values:
        kind = Kind.CATEGORY if str(series.dtype).lower().startswith(("categor", "enum")) else None
    if values.dtype.kind == "m":
        values = values / np.timedelta64(1, "s")
    if values.dtype.kind in "iuf" and kind in (None, Kind.NUMBER):
        return finite(Column(name, Kind.NUMBER, _floating(values)))
    if values.dtype.kind == "M":
        if kind in (None, Kind.DATE):
            days = (values - np.datetime64(0, "D")) / np.timedelta64(1, "D")
            return Column(name, Kind.DATE, days)
        values = values.astype("datetime64[us]")

    places: dict[Any, int] = {}
    try:
        codes = np.array([places.setdefault(v, len(places)) for v in values.tolist()], np.int32)
    except TypeError as error:
        raise TypeError(
            f"column {name!r}: each argument must be a string, a number or a date ({error})"
        ) from None
    written = any(isinstance(value, str) for value in places)
    habits = [trained or "", PLAIN] if written else [PLAIN]
    texts = [_text(value, kind) for value in places]
    return Texts(name, texts, codes, habits).column(kind, trained)


def _floating(values: NDArray[Any]) -> NDArray[Any]:
    return values if values.dtype.char in "fd" else values.astype(float)


def _text(value: Any, kind: Kind | None) -> str:
    """The same text for 1 and 1.0, since a missing value turns a column of integers into floats."""
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    if isinstance(value, bool | np.bool_) and kind == Kind.NUMBER:
        value = int(value)
    if isinstance(value, float | np.floating | decimal.Decimal) and float(value).is_integer():
        return str(int(value))
    text = str(value)
    return "" if value is None or text in ("nan", "NaN", "NaT", "<NA>") else text
