"""NumPy arrays and pandas or Polars frames become typed columns. Labels are taken as they are."""

import datetime
import decimal
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backpass.common.errors import InputError
from backpass.tables.columns import (
    CellError,
    Column,
    ColumnKind,
    TrainedColumn,
    categories,
    finite,
)
from backpass.tables.numerals import PLAIN


def is_frame(table: Any) -> bool:
    # The class is asked first, since pandas takes long to list a frame's dtypes.
    return all(hasattr(type(table), name) or hasattr(table, name) for name in ("columns", "dtypes"))


def columns_of(table: Any, like: Sequence[TrainedColumn] | None = None) -> list[Column]:
    """The columns of a frame or 2-D array. Types come from `like` if given, or are inferred."""
    framed = is_frame(table)
    names = [*map(str, table.columns)] if framed else [f"x{n}" for n in range(table.shape[1])]
    types = set(table.dtypes) if framed else {table.dtype}
    numeric = all(isinstance(each, np.dtype) and each.kind in "iuf" for each in types)
    if numeric and all(column.kind is ColumnKind.NUMBER for column in like or ()):
        matrix = _floating(np.asarray(table))
        if not np.isinf(matrix).any():  # the usual case, without a check for each column
            return list(map(Column, names, itertools.repeat(ColumnKind.NUMBER), matrix.T))

    if hasattr(table, "items"):  # pandas, whose names may repeat
        each_series = [series for _, series in table.items()]
    else:
        each_series = [table[name] for name in names] if framed else table.T
    columns = []
    for n, (name, series) in enumerate(zip(names, each_series, strict=True)):
        try:
            if not like:
                columns.append(typed(name, series))
            elif like[n].was_empty and np.asarray(series).dtype.kind not in "iuf":
                columns.append(Column(name, like[n].kind, np.full(len(series), np.nan)))
            else:
                columns.append(typed(name, series, like[n].kind, like[n].spelling))
        except CellError as error:
            raise InputError(
                f"column {name!r}, row {error.row} has {error.text!r}, but {error}; "
                "correct it (NaN is a missing value), or convert the column before fitting"
            ) from None
    return columns


def typed(
    name: str, series: Any, kind: ColumnKind | None = None, trained: str | None = None
) -> Column:
    """Convert one series or 1-D array. Text that is nearly all numbers or dates is parsed."""
    if kind is None and str(series.dtype).lower().startswith(("categor", "enum")):
        kind = ColumnKind.CATEGORY
    if kind != ColumnKind.CATEGORY:
        values = np.asarray(series)
        if values.dtype.kind == "m":
            values = values / np.timedelta64(1, "s")
        if values.dtype.kind in "iuf" and kind != ColumnKind.DATE:
            return finite(Column(name, ColumnKind.NUMBER, _floating(values)))
        if values.dtype.kind == "M" and kind != ColumnKind.NUMBER:
            days = (values - np.datetime64(0, "D")) / np.timedelta64(1, "D")
            return Column(name, ColumnKind.DATE, days)

    try:
        distinct, codes = _factorised(series)
    except TypeError as error:
        raise TypeError(
            f"column {name!r}: each argument must be a string, a number or a date ({error})"
        ) from None
    texts = [_text(value, kind) for value in distinct]
    if kind != ColumnKind.CATEGORY:
        import polars as pl  # slow to load, and most frames do without it

        from backpass.tables.parsing import TextColumn

        written = any(isinstance(value, str) for value in distinct)
        spellings = [trained or "", PLAIN] if written else [PLAIN]
        cells = pl.Series(name, texts, pl.String).gather(codes)
        column = TextColumn(cells).typed(spellings, kind, trained)
        if column.kind != ColumnKind.CATEGORY:
            return column
    return categories(name, texts, codes)


def _factorised(series: Any) -> tuple[list[Any], NDArray[Any]]:
    """The distinct values, and each row's position among them. Integers never become floats."""
    if hasattr(series, "iloc") and hasattr(series.dtype, "categories"):
        codes, levels = series.array.codes.astype(np.intp) + 1, series.dtype.categories
        used = np.bincount(codes, minlength=1) > 0
        used[0] = True  # a missing value
        return [None, *levels[np.flatnonzero(used[1:])].tolist()], (used.cumsum() - 1).take(codes)
    if hasattr(series, "factorize"):
        codes, distinct = series.factorize()
        return [*distinct.tolist(), None], codes % (len(distinct) + 1)  # pandas codes missing as −1
    if isinstance(series, np.ndarray) and series.dtype.kind == "M":
        series = series.astype("datetime64[us]")
    values = series.tolist() if isinstance(series, np.ndarray) else series.to_list()
    places: dict[Any, int] = {}
    codes = np.array([places.setdefault(value, len(places)) for value in values], np.int32)
    return list(places), codes


def _floating(values: NDArray[Any]) -> NDArray[Any]:
    return values if values.dtype.char in "fd" else values.astype(float)


def _text(value: Any, kind: ColumnKind | None) -> str:
    """The same text for 1 and 1.0, since a missing value turns a column of integers into floats."""
    if isinstance(value, str):
        return value
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    if isinstance(value, bool | np.bool_) and kind == ColumnKind.NUMBER:
        value = int(value)
    if isinstance(value, float | np.floating | decimal.Decimal) and float(value).is_integer():
        return str(int(value))
    text = str(value)
    return "" if text in ("None", "nan", "NaN", "NaT", "<NA>") else text
