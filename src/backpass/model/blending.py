"""Which rows each member is judged on, and how much each style of member is then trusted."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backpass.common.checks import Floats
from backpass.model import copies
from backpass.model.members import Encoded, View
from backpass.model.targets import Task
from backpass.tables.columns import Column
from backpass.training.runs import Run

FEW_AXES = 3
MOST_HELD_OUT = 20_000  # rows per member; more would not choose a better epoch


def held_out_rows(
    columns: Sequence[Column],
    data: Encoded,
    task: Task,
    folds: int,
    fraction: float | None,
    random: np.random.Generator,
) -> list[NDArray[Any]]:
    """Rows for each fold, spread evenly over the classes. Copies go with their original.

    A class's only row is never among them, nor the ends of a curve, which no other row implies.
    """
    T, order = data.T, random.permutation(len(data.T))
    inputs = [column.values for column in columns]
    targets = [T.argmax(1)] if task == Task.CLASSIFICATION else list(T.T)
    copied = copies.were_copied(inputs, targets)
    original = copies.originals(inputs + targets) if copied else np.arange(len(T))
    order = order[original[order] == order]
    if task == Task.REGRESSION:
        axes = [values for values in (T, data.X) if values.shape[1] <= FEW_AXES]
        order = order[~np.isin(order, [n for a in axes for n in (*a.argmin(0), *a.argmax(0))])]
    if task == Task.CLASSIFICATION:
        (classes,) = targets
        order = order[np.bincount(classes[order])[classes[order]] > 1]
        order = order[np.argsort(classes[order], kind="stable")]
    if len(order) < 2:
        return []
    share = fraction or min(1 / folds if folds >= 4 else 1 / 8, MOST_HELD_OUT / len(T))
    places = np.arange(0, len(order), 1 / share)[: len(order) - 1]  # one is left to train on
    offsets = [fold / share / folds for fold in range(folds)]
    chosen = (order[(places + at + 1e-9).astype(int) % len(order)] for at in offsets)
    return [np.flatnonzero(np.isin(original, rows, kind="table")) for rows in chosen]


def shares(
    runs: Sequence[Run], views: Sequence[View], checks: Sequence[Encoded], task: Task
) -> tuple[float, ...]:
    """Members of a style count the same; the styles are weighed on rows that none trained on."""
    styles = [runs[style :: len(views)] for style in range(len(views))]
    checks = checks[: len(styles[-1])]
    blend, *others = (
        np.concatenate(
            [
                run.network.predict(view(check.X, run.network.dtype.name))
                for run, check in zip(members, checks, strict=False)
            ]
        )
        for members, view in zip(styles, views, strict=True)
    )
    T = np.concatenate([check.T for check in checks])
    given = [check.weights for check in checks if check.weights is not None]
    found = [1.0]
    for outputs in others:
        kept = trust(blend, outputs, T, task, np.concatenate(given) if given else None)
        blend = kept * blend + (1 - kept) * outputs
        found = [kept * share for share in found] + [1 - kept]
    each = [share / len(members) for share, members in zip(found, styles, strict=True)]
    return tuple(each[m % len(views)] for m in range(len(runs)))


def trust(first: Floats, second: Floats, T: Floats, task: Task, importance: Floats | None) -> float:
    """The share of the first outputs in the blend with the lowest held-out loss."""

    def loss(share: float) -> float:
        z = share * first + (1 - share) * second
        if task == Task.REGRESSION:
            losses = (T - z) ** 2
        else:
            losses = -T * np.log(z + 1e-9)
            if task == Task.MULTILABEL:
                losses -= (1 - T) * np.log((1 - z).clip(0) + 1e-9)
        mean = float(np.average(losses.sum(1), weights=importance))
        return mean if math.isfinite(mean) else math.inf

    even_first = sorted((n / 20 for n in range(21)), key=lambda share: abs(share - 0.5))
    return min(even_first, key=loss)
