"""Totals and subtotals: rows whose numbers really are the sums of the rows that they cover."""

import re
from collections import defaultdict
from collections.abc import Collection
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.tables.labels import folded

_SUM = (
    r"\b((sub|zwischen)?(totals?|totale|totaal|sum|summe|somme|suma)|(ins)?gesamt\w*|all|overall)\b"
)
_MEAN = r"\b(average|avg|mean)\b"
LONGEST_GROUP = 5_000  # rows that a subtotal without a label may cover
LEAST_ODDS = 10_000  # against the sums of an unlabelled total agreeing by chance


class Totals:
    """Finds the totals in each part of a file in turn. A model's `known` labels mark data."""

    def __init__(self, known: Collection[str], unit: str) -> None:
        self._known, self._unit = known, unit
        self._earlier: Any = []  # two rows of sums: up to the last total so far, and since

    @np.errstate(all="ignore")
    def find(self, numbers: list[Floats], texts: list[pl.Series], lines: Any) -> NDArray[np.bool_]:
        carried = len(self._earlier)
        amounts = np.c_[np.reshape(self._earlier, (carried, len(numbers))).T, numbers].T
        values, totals = np.nan_to_num(amounts), np.zeros(len(amounts), bool)
        labelled: dict[str, list[int]] = defaultdict(list)
        for cells in (cells for cells in texts if cells.dtype == pl.String):
            for row in cells.str.contains(f"(?i){_SUM}|{_MEAN}").arg_true():
                labelled[cells[row]].append(row + carried)
        labelled = {k: rows for k, rows in labelled.items() if folded(k) not in self._known}
        if labelled:
            totals[_labelled(amounts, values, labelled, carried)] = True
        rest = np.flatnonzero(~totals)
        totals[rest[_unlabelled(values[rest] if totals.any() else values)]] = True
        totals[:carried] = False

        for label, rows in labelled.items():
            last = rows == [len(values) - 1] and len(values) > 5 and not totals[-1]
            if last and (values[-1] > 3 * np.abs(values[:-1]).max(0)).any():
                raise InputError(
                    f"{self._unit} {lines[-1]} is labelled {label!r}, but is not the sum of the "
                    "rows above; delete it, or move it up if it is data"
                )
        since = 1 + np.flatnonzero(totals).max(initial=0 if carried else -1)
        values[totals] = 0
        self._earlier = [values[:since].sum(0), values[since:].sum(0)]
        return totals[carried:]


def _labelled(
    amounts: Floats, values: Floats, labelled: dict[str, list[int]], carried: int
) -> list[int]:
    """A total covers the data from some other total, or from an end of the table, up to itself.

    A label marks totals only if most of its rows add up: Total is also the name of a brand.
    """
    is_data = np.ones(len(values), bool)
    is_data[np.concatenate(list(labelled.values()))] = False
    sums, sizes = (
        np.pad(np.cumsum(each * is_data[:, None], 0), [(1, 0), (0, 0)])
        for each in (values, ~np.isnan(amounts))
    )
    edges = np.unique([*range(carried + 1), *np.flatnonzero(~is_data), len(values)])
    found = []
    for label, rows in labelled.items():
        is_mean, right = re.search(_MEAN, label.lower()), []
        for row in rows[:20]:
            near = np.searchsorted(edges, row)
            others = np.r_[0, edges[max(near - 200, 0) : near + 200], len(values)]
            covered = sizes[others] - sizes[row]
            expected = (sums[others] - sums[row]) / (covered if is_mean else np.sign(covered))
            rounding = 0.05 if is_mean else 1e-9  # the file may show fewer decimals than it added
            agree = np.isclose(expected, amounts[row], 2e-3, rounding) & (values[row] != 0)
            right.append(3 * agree.sum(1).max() >= max(np.count_nonzero(values[row]), 1))
        if np.mean(right) > 0.75:
            found += rows
    return found


def _unlabelled(values: Floats) -> list[int]:
    """Subtotals one after another from the top, and a grand total in the last or the first row."""
    found, start = [], 0
    while start < len(values):
        group = values[start : start + LONGEST_GROUP]
        above, sizes = np.cumsum(group, 0) - group, np.abs(group)
        peaks = (
            np.isclose(above, group, 1e-4) & (sizes == np.maximum.accumulate(sizes)) & (sizes > 0)
        )
        suspects = np.flatnonzero(peaks.any(1))[:20].tolist()
        if (n := next((n for n in suspects if _adds_up(group[n], group[:n])), None)) is None:
            break
        found.append(start + n)
        start += n + 1
    data = np.delete(values, found, 0) if found else values
    if start < len(values) and _adds_up(data[-1], data[:-1]):
        found.append(len(values) - 1)
    elif len(data) and _adds_up(data[0], data[1:]):
        found.append(0)
    return found


def _adds_up(row: Floats, covered: Floats) -> bool:
    """Small round numbers add up by chance, as in 1, 2, 3, 6; so this counts the odds."""
    odds = 1.0
    for n in np.flatnonzero(np.isclose(covered.sum(0), row, 1e-4) & (row != 0)):
        parts = np.abs(covered[:, n])
        if np.count_nonzero(parts) >= 3 and parts.max() < abs(row[n]) < 1e12:
            step = max(np.gcd.reduce((parts * 1e4).round().astype(np.int64)), 1) / 1e4
            odds *= min(abs(row[n]) / step, 1e3) * (10 if len(parts) >= 10 else 1)
    return odds >= LEAST_ODDS
