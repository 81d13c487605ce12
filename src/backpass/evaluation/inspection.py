"""What the model relies on, and how it responds to an input."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from backpass.common.checks import Floats
from backpass.evaluation.cross_validation import Outcome
from backpass.model.ensemble import Model
from backpass.model.relevance import split_first_weights
from backpass.model.tasks import Task
from backpass.tables.columns import Column, ColumnKind

SHUFFLED_CELLS = 200_000  # rows × columns; it bounds the time that a wide table takes
BACKGROUND_ROWS, POINTS, MOST_LEVELS = 100, 30, 8


def importances(outcome: Outcome) -> Floats:
    """For each column, how far the held-out RMSE or log-loss rises once it is shuffled.

    With several targets it is their mean rise, each in units of its standard deviation.
    """
    rises = importances_by_target(outcome)
    if rises.shape[1] == 1:
        return rises[:, 0]
    return np.asarray((rises / outcome.headline.task.scaling[1]).mean(1))


def importances_by_target(outcome: Outcome) -> Floats:
    """Columns × targets: the rise in each target's own RMSE, or in the log-loss."""
    held, random = outcome.headline, np.random.default_rng(outcome.seed)
    wanted = np.clip(SHUFFLED_CELLS // len(held.examples.columns), 250, 5000) // len(held.folds)
    losses, shares, weights = [], [], outcome.prepared.weights
    for (model, _), fold in zip(held.fits, held.folds, strict=True):
        # If the fold has too few rows, `resize` repeats them.
        chosen = np.resize(random.permutation(fold.test), max(wanted, 20))
        rows, own = held.examples[chosen], None if weights is None else weights[chosen]
        each = shuffled_outputs(model, rows.columns, random.permutation(len(rows)))
        with threadpool_limits(1):  # BLAS's idle threads would spin against the engine's
            errors = (errors_by_target(held.task, rows.y, z) for z in each)
            losses.append([np.average(e, 0, own) for e in errors])
        shares.append(1 if own is None else own.mean())
    means = np.average(np.array(losses), 0, np.array(shares))
    if held.task.loss_name == "rmse":
        means = held.task.scaling[1] * np.sqrt(means)
    return np.asarray(means[1:] - means[0])


def errors_by_target(task: Task, y: NDArray[Any], outputs: Floats) -> Floats:
    """Rows × targets: the parts of `task.errors`."""
    if task.decision:
        return task.errors(y, outputs)[:, None]
    scale = task.scaling[1]
    return np.asarray((y.reshape(len(y), -1) / scale - outputs / scale) ** 2)


def shuffled_outputs(
    model: Model, columns: Sequence[Column], order: NDArray[Any]
) -> Iterator[Floats]:
    """The outputs as they are, and then with each column in turn put in that order.

    Only that column's part of the first layer's sums is redone, so wide tables stay quick.
    """
    encoding = model.encoding
    X, members = encoding.encode(columns, threads=1), []
    for share, member, own in model.voters:
        first, onwards = split_first_weights(member)
        W = np.zeros((len(first), X.shape[1]))
        W[:, own] = first
        members.append((share, W, X @ W.T, onwards))
    for n in range(-1, len(columns)):
        features = np.flatnonzero(encoding.sources == n)
        change = X[:, features][order] - X[:, features]
        shuffled = [column[order] if m == n else column for m, column in enumerate(columns)]
        for grid, part in encoding.grids:
            if any(axis.column == n for axis in grid.axes):
                moved = grid.padded[grid.rows[encoding.cells(grid, shuffled)]] - X[:, part]
                features, change = np.r_[features, part], np.hstack([change, moved])
        votes = [
            s * rest.predict(net + change @ W[:, features].T, 1) for s, W, net, rest in members
        ]
        yield model.linked(np.sum(votes, 0))


def partial_dependence(outcome: Outcome, n: int) -> tuple[Column, Floats]:
    """Values of the nth column, and the mean outputs when sample rows are all given each one."""
    columns = outcome.prepared.examples.columns
    column, sentinels = columns[n], outcome.model.encoding.inputs[n].sentinels
    known = column.values[~column.missing & ~np.isin(column.values, sentinels)]
    if column.kind == ColumnKind.CATEGORY:
        values, counts = np.unique(column.values, return_counts=True)
        grid = np.sort(values[np.argsort(-counts, kind="stable")[:MOST_LEVELS]])
    elif len(grid := np.unique(known)) > POINTS:
        points = 3 * POINTS if column.kind == ColumnKind.DATE else POINTS  # for the seasons
        low, high = np.quantile(known, [0.02, 0.98])
        low, high = (low, high) if low < high else (grid[0], grid[-1])
        grid = np.linspace(low, high, points)
    grid = grid if len(grid) else np.array([np.nan])
    random, weights = np.random.default_rng(outcome.seed), outcome.prepared.weights
    if weights is None:
        sample = random.permutation(len(column))[:BACKGROUND_ROWS]
    else:
        sample = random.choice(len(column), BACKGROUND_ROWS, p=weights / weights.sum())
    rows = np.tile(sample, len(grid))
    varied = [each[rows] for each in columns]
    values = grid.repeat(len(sample))
    if column.kind == ColumnKind.DATE and np.ptp(grid) > 60:
        # Rows keep their weekday and hour, or the grid would turn those cycles into false waves.
        values += np.nan_to_num((varied[n].values - values + 3.5) % 7 - 3.5)
    varied[n] = replace(column, values=values)
    outputs = outcome.model.outputs(varied, 1).reshape(len(grid), len(sample), -1)
    return replace(column, values=grid), outputs.mean(1)
