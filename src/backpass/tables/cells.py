"""A Polars series becomes a typed column. Plain numbers, the usual case, never meet Python."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import polars as pl

from backpass.tables import frames, labels, numerals, texts
from backpass.tables.columns import Column, Kind


def typed(
    name: str,
    cells: pl.Series,
    kind: Kind | None,
    trained: str | None,
    habits: Sequence[str],
    notes: list[str],
) -> Column:
    if cells.dtype != pl.String:
        if cells.dtype in (pl.Decimal, pl.Int128):  # NumPy has neither
            cells = cells.cast(pl.Float64)
        if cells.dtype not in (pl.Categorical, pl.Enum):
            return frames.typed(name, cells, kind, trained)
        cells, kind = cells.cast(pl.String), kind or Kind.CATEGORY
    if kind in (None, Kind.NUMBER) and not (trained or "").endswith("%"):
        mark = next((marks[-1] for spelt in habits if (marks := numerals.habit(spelt)[0])), "")
        values = _plain_numbers(cells, mark)
        if values is not None and (kind or not _may_be_codes(cells, values)):
            spelling = numerals.spelling(mark, False) if mark else ""
            return texts.finite(Column(name, Kind.NUMBER, values.to_numpy(), spelling=spelling))
    if kind in (None, Kind.DATE) and (moments := _plain_moments(cells)) is not None:
        return frames.typed(name, moments, Kind.DATE, trained)
    cells = cells.fill_null("")
    distinct = cells.unique(maintain_order=True)
    codes = cells.cast(pl.Enum(distinct)).to_physical().to_numpy()
    return texts.Texts(name, distinct.to_list(), codes, habits, notes).column(kind, trained)


def _plain_numbers(cells: pl.Series, mark: str) -> pl.Series | None:
    """The values, if every cell is missing or is digits with no other mark than this."""
    if mark == numerals.COMMA:
        if cells.str.contains(".", literal=True).any():
            return None
        cells = cells.str.replace(",", ".", literal=True)
    dtype = pl.Float64 if mark else pl.Int64
    values = cells.cast(dtype, strict=False)
    if values.null_count() > cells.null_count():
        values = cells.str.strip_chars().cast(dtype, strict=False)
    if values.null_count() > cells.null_count():
        others = cells.filter(values.is_null()).drop_nulls().unique()
        if len(others) > 50 or not all(labels.is_no_value(text.strip()) for text in others):
            return None
    return values.cast(pl.Float64) if values.null_count() < len(values) else None


def _may_be_codes(cells: pl.Series, values: pl.Series) -> bool:
    if np.nansum(np.modf(values.to_numpy()[:100])[0]) or not cells.str.contains(r"^\s*0\d").any():
        return False
    return texts.are_codes(Counter(cells.filter(values.is_not_null()).str.strip_chars()))


def _plain_moments(cells: pl.Series) -> pl.Series | None:
    """The values, if every cell is empty or like 2024-02-01 12:30:00."""
    first = re.fullmatch(r"\d{4}-\d\d-\d\d([T ])\d\d:\d\d:[\d.]+(Z?)", cells[0] or "")
    if not first:
        return None
    form = f"%Y-%m-%d{first[1]}%H:%M:%S%.f{first[2]}"
    values = cells.str.to_datetime(form, time_unit="us", strict=False, cache=False)
    whole = values.null_count() == cells.null_count() and cells.str.contains(r"^\d{4}").all()
    return values if whole else None
