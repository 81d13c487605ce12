"""The one splitter: which rows are held out, given copies, groups and order in time."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from backpass.tables.columns import Column

Rows = NDArray[np.intp]
Cells = Sequence[NDArray[Any]]  # columns of numbers

FEWEST_CASES = 20  # fewer distinct rows than this are a lookup table, however often they repeat
MOST_TO_SEARCH = 200_000


class Fold(NamedTuple):
    train: Rows
    test: Rows


def split(
    rows: int,
    folds: int,
    seed: int,
    *,
    share: float | None = None,
    strata: NDArray[Any] | None = None,
    groups: NDArray[Any] | None = None,
    order: NDArray[Any] | None = None,
    forward: bool = False,
    keep: Sequence[int] = (),
) -> list[Fold]:
    """At most `folds` folds. Each holds out `share` of the rows; without it they partition them.

    The rows of a group stay on one side, and each of the `strata` is spread evenly. With an `order`
    in time, a fold holds out one stretch of it; with `forward`, it trains on earlier rows alone.
    The rows to `keep` are never held out.
    """
    if order is not None and forward:
        return _forward(order, folds, share or 0.5 / folds, seed, groups)
    units = order if groups is None else groups  # rows of one moment stay together too
    if units is None:
        first = unit = np.arange(rows)
    else:
        _, first, unit = np.unique(units, return_index=True, return_inverse=True)
    free = np.delete(np.arange(len(first)), unit[list(keep)])
    if len(free) < 2:
        return []
    folds = folds if share else min(folds, len(free))
    share = share or 1 / folds
    phase: NDArray[Any]
    if order is not None:  # the latest stretch comes first
        free = free[np.argsort(-order[first[free]], kind="stable")]
        phase = np.arange(len(free)) / len(free)
    else:  # round-robin, which unlike scikit-learn's splitters accepts classes of any size
        keys = np.random.default_rng(seed).random(len(free))
        free = free[np.argsort(keys) if strata is None else np.lexsort((keys, strata[first[free]]))]
        phase = np.arange(len(free)) * share

    found = []
    for fold in range(folds):
        distance = (phase - fold / folds + 1e-9) % 1
        chosen = free[distance < share] if distance.min() < share else free[[distance.argmin()]]
        held = np.isin(unit, chosen[: len(free) - 1], kind="table")  # one is left to train on
        found.append(Fold(np.flatnonzero(~held), np.flatnonzero(held)))
    return found


def _forward(
    order: NDArray[Any], folds: int, share: float, seed: int, groups: NDArray[Any] | None
) -> list[Fold]:
    """The last stretches of time, each predicted from all that came before it."""
    from sklearn.model_selection import TimeSeriesSplit

    moments, moment = np.unique(order, return_inverse=True)
    stretches = [[len(moments) - 1]]
    if len(moments) > 2:
        folds = min(folds, len(moments) // 2)
        size = min(max(int(share * len(moments)), 1), (len(moments) - 1) // max(folds, 2))
        splitter = TimeSeriesSplit(max(folds, 2), test_size=size)
        stretches = [test for _, test in splitter.split(moments)][-folds:]
    found = []
    for n, stretch in enumerate(stretches):
        train, test = moment < stretch[0], (stretch[0] <= moment) & (moment <= stretch[-1])
        if groups is not None:
            if np.isin(groups[train], groups[test]).mean() > 0.5:  # they recur, as in panel data
                by_group = split(len(order), 3, seed, groups=groups)
                chosen = by_group[n % len(by_group)].test if by_group else np.zeros(0, np.intp)
                test &= np.isin(np.arange(len(order)), chosen)
            train &= ~np.isin(groups, groups[test])
        if train.any() and test.any():
            found.append(Fold(np.flatnonzero(train), np.flatnonzero(test)))
    return found


def copies(columns: Sequence[Column], y: NDArray[Any]) -> NDArray[Any] | None:
    """Group ids that keep duplicate rows together, or None if chance explains any repeats.

    Duplicates come from a bootstrap, an oversampled class or a join. Splitting them between
    training and validation would reward memorisation.
    """
    plain = [column for column in columns if not _never_repeats(column.values)] or columns
    if (groups := _copies(plain, y)) is not None or len(y) > MOST_TO_SEARCH:
        return groups
    # Copies may differ in a column such as their source. They still share their finer values.
    fine = [c for c in plain[:50] if FEWEST_CASES <= _distinct(c.values) <= 0.8 * len(y)]
    return _copies(fine, y) if 2 <= len(fine) < len(plain) else None


def _copies(columns: Sequence[Column], y: NDArray[Any]) -> NDArray[Any] | None:
    inputs = [column.values for column in columns]
    targets = list(y.reshape(len(y), -1).T)
    case = _fingerprints(inputs)
    if (cases := _distinct(case)) == len(y) or cases < FEWEST_CASES:
        return None
    if any(column.levels and _distinct(column.values) == cases for column in columns):
        return None  # one category fixes the whole row, as a product fixes its price
    row = _fingerprints([case, *targets])
    _, group, counts = np.unique(row, return_inverse=True, return_counts=True)

    random = np.random.default_rng(0)
    by_chance = _distinct(_fingerprints([random.permutation(values) for values in inputs]))
    too_many = len(y) - cases > 2 * (len(y) - by_chance) or cases < 0.8 * by_chance
    # Separate cases with the same inputs differ in their targets, about as any two rows would.
    shuffled = _distinct(_fingerprints([case, *map(random.permutation, targets)]))
    same_targets = 3 * (len(counts) - cases) <= shuffled - cases
    if too_many and same_targets:
        return case
    if (times := np.gcd.reduce(counts)) > 1 and np.ptp(counts):  # the whole table, several times
        ranks = np.argsort(np.argsort(group, kind="stable"))
        return np.asarray(ranks // times)
    return None


def repeats(cells: Cells) -> int:
    """How many rows equal an earlier one."""
    return len(cells[0]) - _distinct(_fingerprints(cells))


def _never_repeats(values: NDArray[Any]) -> bool:
    """Whole numbers that all differ, which would make every copy look new."""
    start = values[:1000]
    return (
        not (start % 1).any()
        and _distinct(start) == len(start)
        and _distinct(values) == len(values)
    )


def _distinct(values: NDArray[Any]) -> int:
    ordered = np.sort(values)
    return int(1 + np.count_nonzero(ordered[1:] != ordered[:-1]))


def _fingerprints(cells: Cells) -> NDArray[np.uint64]:
    """A hash of each row, since sorting whole rows takes many times as long."""
    hashes = np.zeros(len(cells[0]), np.uint64)
    for values in cells:
        is_hash = values.dtype == np.uint64
        hashes ^= values if is_hash else np.add(values, 0.0, dtype=float).view(np.uint64)  # −0 is 0
        hashes ^= hashes >> 32
        hashes *= 0x9E3779B97F4A7C15
    return hashes
