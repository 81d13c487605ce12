"""Totals and subtotals: rows whose numbers really are the sums of the rows that they cover."""

from collections.abc import Collection

import numpy as np
import polars as pl
from numpy.typing import NDArray

from backpass.common.checks import Floats
from backpass.tables.labels import folded

_SUM = (
    r"\b((sub|zwischen)?(totals?|totale|totaal|sum|summe|somme|suma)|(ins)?gesamt\w*|all|overall)\b"
)
_MEAN = r"\b(average|avg|mean)\b"
LONGEST_GROUP = 5_000  # rows that a subtotal without a label may cover
LEAST_ODDS = 10_000  # against the sums of an unlabelled total agreeing by chance


def labels_of(texts: list[pl.Series], known: Collection[str]) -> dict[str, NDArray[np.intp]]:
    """The rows of each label that may mark a total. A model's own labels mark data."""
    found = {}
    for cells in texts:
        rows = cells.str.contains(f"(?i){_SUM}|{_MEAN}").arg_true()
        for (label,), group in pl.DataFrame({"label": cells[rows], "row": rows}).group_by("label"):
            if folded(str(label)) not in known:
                found[str(label)] = group["row"].to_numpy().astype(np.intp)
    return found


def find(amounts: Floats, labelled: dict[str, NDArray[np.intp]], carried: int) -> NDArray[np.bool_]:
    """Which of the rows × columns are totals. The first `carried` rows sum up earlier parts."""
    totals, values = np.zeros(len(amounts), bool), np.nan_to_num(amounts)
    with np.errstate(all="ignore"):
        if labelled:
            totals[_labelled(amounts, values, labelled, carried)] = True
        rest = np.flatnonzero(~totals)
        totals[rest[_unlabelled(values[rest] if totals.any() else values)]] = True
    totals[:carried] = False
    return totals


def towers(amounts: Floats) -> bool:
    """Whether the last row is far above all others, as a total that is out of date would be."""
    return len(amounts) > 5 and bool((amounts[-1] > 3 * np.fmax.reduce(np.abs(amounts[:-1]))).any())


def _labelled(
    amounts: Floats, values: Floats, labelled: dict[str, NDArray[np.intp]], carried: int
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
        is_mean, right = bool(pl.Series([label]).str.contains(f"(?i){_MEAN}")[0]), []
        for row in rows[:20].tolist():
            near = np.searchsorted(edges, row)
            others = np.r_[0, edges[max(near - 200, 0) : near + 200], len(values)]
            covered = sizes[others] - sizes[row]
            expected = (sums[others] - sums[row]) / (covered if is_mean else np.sign(covered))
            rounding = 0.05 if is_mean else 1e-9  # the file may show fewer decimals than it added
            agree = np.isclose(expected, amounts[row], 2e-3, rounding) & (values[row] != 0)
            right.append(3 * agree.sum(1).max() >= max(np.count_nonzero(values[row]), 1))
        if np.mean(right) > 0.75:
            found += rows.tolist()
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
