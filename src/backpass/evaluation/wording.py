"""Numbers, names and scores as text."""

import datetime
from collections.abc import Mapping, Sequence

import numpy as np

from backpass.evaluation.scores import Scores
from backpass.model.targets import Task
from backpass.reports.blocks import TextTable
from backpass.tables.columns import Column, Kind

SCORE_NAMES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "log_loss": "log-loss",
    "roc_auc": "ROC AUC",
    "rmse": "RMSE",
    "mae": "mean absolute error",
    "r2": "R²",
}
_MODELS = {
    Task.REGRESSION: {"linear": "ridge regression", "baseline": "always the mean"},
    Task.CLASSIFICATION: {
        "linear": "logistic regression",
        "baseline": "always the commonest class",
    },
}


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def some(names: Sequence[str], most: int = 6) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def number(value: float, digits: int = 4) -> str:
    whole = 10 ** (digits - 1) <= abs(value) < 1e12
    return f"{value:,.0f}" if whole else f"{value:,.{digits}g}"


def cell(column: Column, value: float) -> str:
    if column.kind == Kind.CATEGORY:
        return (*column.levels, "(missing)")[int(value)]
    if np.isnan(value):
        return "(missing)"
    if column.kind == Kind.DATE:
        moment = datetime.datetime(1970, 1, 1) + datetime.timedelta(seconds=round(86_400 * value))
        return moment.isoformat(" ", "minutes").removesuffix(" 00:00")
    return f"{value:.0f}" if value % 1 == 0 and abs(value) < 1e12 else f"{value:.6g}"


def score(name: str, value: float | None) -> str:
    if value is None:
        return "-"
    if name == "rows":
        return f"{value:,}"
    if name.endswith(("accuracy", "precision", "recall")):  # one mistake is never rounded away
        return f"{value:.1%}" if value == 1 or value < 0.9995 else ">99.9%"
    if name == "r2" and 0.999 < value < 1:  # calibrations differ only here
        return f"{value:.6f}"
    return number(value) if name in ("rmse", "mae") or abs(value) > 99 else f"{value:z.3f}"


def score_table(caption: str, models: Mapping[str, Scores], task: Task | None = None) -> TextTable:
    """With a task, the rows are models, and are called by what they are for it."""
    names = _MODELS[task] if task else {}
    header = ["", *(SCORE_NAMES.get(name, name) for name in next(iter(models.values())))]
    rows = [
        [names.get(model, model), *map(score, each, each.values())]
        for model, each in models.items()
    ]
    return TextTable(caption, header, rows)
