"""Cells, scores and splits as text."""

import datetime
from collections.abc import Mapping

import numpy as np

from backpass.common.text import rounded
from backpass.evaluation.preparation import Scheme
from backpass.model.tasks import Scores, Task
from backpass.reports.blocks import TextTable
from backpass.tables.columns import Column, ColumnKind

SCORE_NAMES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "log_loss": "log-loss",
    "roc_auc": "ROC AUC",
    "rmse": "RMSE",
    "mae": "mean absolute error",
    "r2": "R²",
    "mean_r2": "mean R²",
    "recall": "recall",
    "precision": "precision",
    "average_precision": "average precision",
    "flagged": "rows flagged",
    "false_alarms": "false alarms",
}
_SHARES = "accuracy", "balanced_accuracy", "precision", "recall", "flagged"
_FULL = {"full": "full model"}
_FOR_VALUES = _FULL | {"linear": "ridge regression", "baseline": "always the mean"}
_FOR_CLASSES = _FULL | {"linear": "logistic regression", "baseline": "always the commonest class"}


def held_out(scheme: Scheme) -> str:
    parts = [f"all the rows of a {scheme.group.name!r} together"] if scheme.group else []
    if scheme.time:
        parts.append(
            f"the later rows by {scheme.time.name!r}"
            if scheme.time.name
            else "the file's later rows"
        )
    return " and ".join(parts) or "random rows"


def headline(scores: Scores, error: float | None = None) -> str:
    """Such as "accuracy 93.1%", or with its standard error "accuracy 93.1% ± 1.2%"."""
    name, value = next(iter(scores.items()))
    said = f"{SCORE_NAMES[name]} {score(name, value)}"
    if error is None:
        return said
    margin = f"{rounded(100 * error, 2)}%" if name in _SHARES else rounded(error, 2)
    return f"{said} ± {margin} (standard error)"


def named(scores: Scores, *names: str) -> str:
    """Such as "recall 80.0% and precision 12.5%"."""
    return " and ".join(headline({name: scores[name]}) for name in names)


def weighted(column: str | None) -> str:
    return f", weighted by {column}" if column else ""


def cell(column: Column, value: float) -> str:
    if column.kind == ColumnKind.CATEGORY:
        return (*column.levels, "(missing)")[int(value)]
    if np.isnan(value):
        return "(missing)"
    if column.kind == ColumnKind.DATE:
        moment = datetime.datetime(1970, 1, 1) + datetime.timedelta(seconds=round(86_400 * value))
        return moment.isoformat(" ", "minutes").removesuffix(" 00:00")
    return f"{value:.0f}" if value % 1 == 0 and abs(value) < 1e12 else f"{value:.6g}"


def score(name: str, value: float | None) -> str:
    if value is None:
        return "-"
    if name == "threshold":  # in full, to be typed in
        return str(value)
    if name in ("rows", "found", "false_alarms"):
        return f"{value:,}"
    if name in _SHARES:  # one mistake is never rounded away
        return f"{value:.1%}" if value == 1 or value < 0.9995 else ">99.9%"
    if name.endswith("r2") and 0.999 < value < 1:  # calibrations differ only here
        return f"{value:.6f}"
    return rounded(value) if name in ("rmse", "mae") or abs(value) > 99 else f"{value:z.3f}"


def score_table(caption: str, models: Mapping[str, Scores], task: Task | None = None) -> TextTable:
    """A row for each entry. With a task, baselines get names such as "ridge regression"."""
    names = {} if task is None else _FOR_CLASSES if task.decision else _FOR_VALUES
    header = ["", *(SCORE_NAMES.get(name, name) for name in next(iter(models.values())))]
    rows = [
        [names.get(model, model), *map(score, each, each.values(), strict=True)]
        for model, each in models.items()
    ]
    return TextTable(caption, header, rows)
