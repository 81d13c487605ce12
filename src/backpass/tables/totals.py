"""Totals and subtotals: rows whose numbers really are the sums of the rows that they cover."""

import re
import warnings
from collections import defaultdict
from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.tables.labels import folded

_SUM = r"(\b|_)(sub|zwischen)?(totals?|totale|totaal|sum|summe|somme|suma|gesamt|ergebnis)(\b|_)"
_MEAN = r"^\W*(average|avg|mean)\W*$| (average|avg|mean)$"
_STATISTICS: dict[str, Any] = {"median": np.nanmedian, "min": np.nanmin, "max": np.nanmax}
_STATISTICS |= {"count": lambda x, axis: np.sum(x == x, axis), "std": partial(np.nanstd, ddof=1)}
_LABEL = rf"(?i){_SUM}|{_MEAN}|\(all\)|^\W*(all|overall|median|min|max|count|std)\w{{0,4}}\W*$"
LONGEST_GROUP = 5_000  # rows that a subtotal without a label may cover
LEAST_ODDS = 10_000  # against the sums of an unlabelled total agreeing by chance


class Totals:
    """Finds total rows, chunk by chunk. A label in `known` (seen in training) marks no total."""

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
            for row in cells.str.contains(_LABEL).arg_true():
                labelled[cells[row]].append(row + carried)
        labelled = {k: rows for k, rows in labelled.items() if folded(k) not in self._known}
        if labelled:
            totals[_labelled(amounts, values, labelled, carried)] = True
        for direction in (1, -1):  # a total may stand below its rows, or above them
            rest = np.flatnonzero(~totals)[::direction]
            totals[rest[_unlabelled(values[rest] if totals.any() else values[::direction])]] = True
        totals[:carried] = False

        for label, rows in labelled.items():
            last = (
                re.search(_SUM, label.lower())
                and rows == [len(values) - 1]
                and len(values) > 5
                and not totals[-1]
            )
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
    found, lone = list[int](), list[int]()
    for label, rows in labelled.items():
        statistic = next(
            (f for name, f in _STATISTICS.items() if label.lower().startswith(name)), None
        )
        is_mean, spans = re.search(_MEAN, label.lower()), []
        for row in rows[:20]:
            near = np.searchsorted(edges, row)
            others = np.r_[0, edges[max(near - 200, 0) : near + 200], len(values)]
            covered = sizes[others] - sizes[row]
            expected = (sums[others] - sums[row]) / (covered if is_mean else np.sign(covered))
            if statistic and len(rows) == 1 and is_data.sum() > 5:
                with warnings.catch_warnings(action="ignore"):  # a column may have no number
                    expected[:] = statistic(amounts[is_data], axis=0)
            rounding = 0.05 if is_mean else 1e-9  # the file may show fewer decimals than it added
            agree = np.isclose(expected, amounts[row], 2e-3, rounding) & (values[row] != 0)
            needed = max(np.count_nonzero(values[row]) / (1 if statistic else 3), 1)
            spans.append(np.abs(covered)[agree.sum(1) >= needed].max(initial=0))
        if np.mean(np.array(spans) > 0) > 0.75:
            (found if max(spans) > 1 else lone).extend(rows)
    return found + lone if found else []  # a row that equals one other is no evidence by itself


def _unlabelled(values: Floats) -> list[int]:
    """Subtotals one after another from the top, and a grand total in the last row."""
    found, start, odds = [], 0, 1.0
    while start < len(values):
        group = values[start : start + LONGEST_GROUP]
        sizes = np.abs(group)
        peaks = np.isclose(np.cumsum(group, 0), 2 * group, 1e-4) & (
            sizes == np.maximum.accumulate(sizes)
        )
        each = {
            n: _odds(group[n], group[:n]) for n in np.flatnonzero((peaks & (sizes > 0)).any(1))[:20]
        }
        if max(each.values(), default=0) < 30:
            break
        n = max(each, key=each.__getitem__)
        found.append(start + int(n))
        start, odds = found[-1] + 1, odds * each[n]
    found = found if odds >= LEAST_ODDS else []
    data = np.delete(values, found, 0) if found else values
    if len(values) - 1 not in found and len(data) and _odds(data[-1], data[:-1]) >= LEAST_ODDS:
        found.append(len(values) - 1)
    return found


def _odds(row: Floats, covered: Floats) -> float:
    """Against its being their sum by chance, as small round numbers often are: 1, 2, 3, 6."""
    odds = 1.0
    for n in np.flatnonzero(np.isclose(covered.sum(0), row, 1e-4) & (row != 0)):
        parts = np.abs(covered[:, n])
        if np.count_nonzero(parts) >= 3 and parts.max() < abs(row[n]) < 1e12:
            step = max(np.gcd.reduce((parts * 1e4).round().astype(np.int64)), 1) / 1e4
            odds *= min(abs(row[n]) / step, 1e3) * (10 if len(parts) >= 10 else 1)
    return odds
