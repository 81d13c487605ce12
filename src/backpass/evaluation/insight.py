"""What the model relies on, and how it responds to an input."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from backpass.common.checks import Floats
from backpass.evaluation.scores import errors
from backpass.evaluation.trial import Trial
from backpass.model.ensemble import Model
from backpass.model.relevance import split_first_weights
from backpass.model.targets import Task
from backpass.tables.columns import Column, Kind

SHUFFLED_CELLS = 200_000  # rows × columns; it bounds the time that a wide table takes
BACKGROUND_ROWS, POINTS, MOST_LEVELS = 100, 30, 8


def importances(trial: Trial) -> Floats:
    """For each column, how far the held-out RMSE or log-loss rises once it is shuffled."""
    question, random = trial.question, np.random.default_rng(trial.seed)
    task, wanted = question.target.task, np.clip(SHUFFLED_CELLS // len(question.columns), 250, 5000)
    size = question.target.scale[0]
    losses = []
    for model, rows in zip(trial.scored, trial.split.folds, strict=True):
        rows = np.resize(random.permutation(rows), wanted // len(trial.scored))  # few are repeated
        examples = question.examples(rows)
        each = shuffled_outputs(model, examples.columns, random.permutation(len(rows)))
        power = 2 if task == Task.REGRESSION else 1
        with threadpool_limits(1):  # BLAS's idle threads would spin against the engine's
            losses.append([np.mean((errors(examples.y, z, task) / size) ** power) for z in each])
    intact, *shuffled = size * np.mean(losses, 0) ** (1 / power)
    return np.asarray(np.array(shuffled) - intact)


def shuffled_outputs(
    model: Model, columns: Sequence[Column], order: NDArray[Any]
) -> Iterator[Floats]:
    """The outputs as they are, and then with each column in turn put in that order.

    Only that column's part of the first layer's sums is redone, so wide tables stay quick.
    """
    encoding = model.encoding
    X = encoding.encode(columns)
    members = []
    for member in model.members:
        W, onwards = split_first_weights(member)
        members.append((W, X[:, : W.shape[1]] @ W.T, onwards))
    for n in range(-1, len(columns)):
        features = np.flatnonzero(encoding.owners == n)
        change = X[:, features][order] - X[:, features]
        outputs = np.zeros((len(X), model.members[0].sizes[-1]))
        for share, (W, sums, onwards) in zip(model.shares, members, strict=True):
            seen = features < W.shape[1]
            outputs += share * onwards.predict(sums + change[:, seen] @ W[:, features[seen]].T)
        yield outputs


def response(trial: Trial, n: int) -> tuple[Column, Floats]:
    """Values of the nth column, and the mean outputs when sample rows are all given each one."""
    columns = trial.question.columns
    column, known = columns[n], columns[n].values[~columns[n].missing]
    if column.kind == Kind.CATEGORY:
        values, counts = np.unique(column.values, return_counts=True)
        grid = np.sort(values[np.argsort(-counts, kind="stable")[:MOST_LEVELS]])
    elif len(grid := np.unique(known)) > POINTS:
        points = 3 * POINTS if column.kind == Kind.DATE else POINTS  # for the seasons
        low, high = np.quantile(known, [0.02, 0.98])
        low, high = (low, high) if low < high else (grid[0], grid[-1])
        grid = np.linspace(low, high, points)
    grid = grid if len(grid) else np.array([np.nan])
    sample = np.random.default_rng(trial.seed).permutation(len(column))[:BACKGROUND_ROWS]
    rows = np.tile(sample, len(grid))
    varied = [each[rows] for each in columns]
    values = grid.repeat(len(sample))
    if column.kind == Kind.DATE and np.ptp(grid) > 60:
        # Rows keep their weekday and hour, or the grid would turn those cycles into false waves.
        values += np.nan_to_num((varied[n].values - values + 3.5) % 7 - 3.5)
    varied[n] = replace(column, values=values)
    outputs = trial.fit.model.outputs(varied).reshape(len(grid), len(sample), -1)
    return replace(column, values=grid), outputs.mean(1)
