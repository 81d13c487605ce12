"""NumPy arrays and pandas or Polars frames become typed columns, without importing either."""

import datetime
import decimal
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from backpass.tables.columns import Column, Kind

_BLANKS = {"", "nan", "nat", "<na>"}  # what a missing value turns into in an array of text
_NO_NUMBER = {"none", "null", "na", "n/a", "?", "-"}
_CODE = re.compile(r"0\d")  # 007 is a name, not seven


def is_frame(table: Any) -> bool:
    return hasattr(table, "columns") and hasattr(table, "dtypes")


def columns_of(table: Any, kinds: Sequence[Kind] | None = None) -> list[Column]:
    """A frame's or a 2-D array's columns, read as `kinds` or else as whatever they hold."""
    if not is_frame(table):
        named = [(f"x{n}", values) for n, values in enumerate(table.T)]
    elif hasattr(table, "items"):
        named = list(table.items())
    else:
        named = [(name, table[name]) for name in table.columns]
    wanted: Sequence[Kind | None] = kinds or [None] * len(named)
    return [column(str(n), series, kind) for (n, series), kind in zip(named, wanted, strict=True)]


def column(name: str, series: Any, kind: Kind | None = None) -> Column:
    if kind is None and str(series.dtype).lower().startswith(("categor", "enum")):
        kind = Kind.CATEGORY
    values = np.asarray(series)
    if values.dtype.kind == "m":
        values = values / np.timedelta64(1, "s")
    if values.dtype.kind in "iuf" and kind in (None, Kind.NUMBER):
        return _finite(
            Column(name, Kind.NUMBER, values if values.dtype.char in "fd" else values * 1.0)
        )
    if values.dtype.kind == "M":
        if kind in (None, Kind.DATE):
            return Column(
                name, Kind.DATE, (values - np.datetime64(0, "D")) / np.timedelta64(1, "D")
            )
        values = values.astype("datetime64[us]")

    places: dict[Any, int] = {}
    try:
        codes = np.array([places.setdefault(v, len(places)) for v in values.tolist()], np.int32)
    except TypeError as error:
        raise TypeError(
            f"column {name!r}: each argument must be a string, a number or a date ({error})"
        ) from None
    distinct = [None if _is_missing(value) else value for value in places]
    kind = kind or _kind_of([value for value in distinct if value is not None])
    if kind == Kind.CATEGORY:
        texts = [None if value is None else _text(value) for value in distinct]
        levels = {text: n for n, text in enumerate(sorted(set(texts) - {None}))}  # type: ignore[type-var]
        positions = np.array([levels.get(text, -1) for text in texts], np.int32)
        return Column(name, kind, positions[codes], tuple(map(str, levels)))
    read = [_read(_READERS[kind], value) for value in distinct]
    if None in read:
        odd = read.index(None)
        raise ValueError(
            f"column {name!r} holds {kind}s, but row {np.argmax(codes == odd)} has "
            f"{distinct[odd]!r}; correct it, or make the column categorical before fitting"
        )
    return _finite(Column(name, kind, np.array(read, float)[codes]))


def _finite(numeric: Column) -> Column:
    if (infinite := np.isinf(numeric.values)).any():
        raise ValueError(
            f"column {numeric.name!r} has an infinite value in row {infinite.argmax()}; "
            "replace it with a number, or with NaN if it is missing"
        )
    return numeric


def _is_missing(value: Any) -> bool:
    return value is None or str(value).strip().lower() in _BLANKS


def _kind_of(distinct: list[Any]) -> Kind:
    """Text that is nearly all numbers is numbers, so that one odd cell is refused, not obeyed."""
    sample = distinct[:: 1 + len(distinct) // 2000]
    if any(
        isinstance(v, bool | np.bool_) or (isinstance(v, str) and _CODE.match(v)) for v in sample
    ):
        return Kind.CATEGORY
    for kind, reader in _READERS.items():
        read = [_read(reader, value) for value in sample]
        good = sum(number is not None and not math.isnan(number) for number in read)
        if (good or not sample) and good >= 9 * read.count(None):
            return kind
    return Kind.CATEGORY


def _read(reader: Callable[[Any], float], value: Any) -> float | None:
    if value is None or (isinstance(value, str) and value.strip().lower() in _NO_NUMBER):
        return math.nan
    try:
        return reader(value)
    except (TypeError, ValueError):
        return None


def _number(value: Any) -> float:
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, datetime.time):
        return 3600 * value.hour + 60 * value.minute + value.second
    if isinstance(value, str) and "_" in value:
        raise ValueError  # Python would read 1_2 as twelve
    return float(value)


def _days(value: Any) -> float:
    if not isinstance(value, str | datetime.date | np.datetime64):
        raise TypeError
    moment = datetime.datetime.fromisoformat(str(value).strip())
    return moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp() / 86_400


_READERS = {Kind.NUMBER: _number, Kind.DATE: _days}


def _text(value: Any) -> str:
    """The same text for 1 and 1.0, since a missing value turns a column of integers into floats."""
    if isinstance(value, float | np.floating | decimal.Decimal) and float(value).is_integer():
        return str(int(value))
    return str(value).strip()
