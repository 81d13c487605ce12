"""What is to be predicted, from what."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from backpass.common.errors import InputError
from backpass.evaluation import guessing
from backpass.model.fitting import Examples
from backpass.model.targets import Target, Task
from backpass.tables.columns import Column, Kind
from backpass.tables.reading import Table

FEWEST_ROWS = 4


@dataclass(frozen=True, eq=False)
class Question:
    """The rows that have a target. `y` holds its numbers, or the positions of its classes."""

    columns: list[Column]
    y: NDArray[Any]
    target: Target
    why: str  # it is this task
    named: bool
    lines: NDArray[Any]  # each row's in the file
    left_out: dict[str, str]  # columns, with the reason
    unlabelled: int
    notes: list[str]

    def examples(self, rows: slice | NDArray[Any]) -> Examples:
        return Examples([column[rows] for column in self.columns], self.y[rows])


def pose(table: Table, name: str, task: Task | None = None, screen: bool = True) -> Question:
    """Predict that column from the table's chosen ones; with `screen`, only those that can help."""
    kinds = {Task.CLASSIFICATION: Kind.CATEGORY, Task.REGRESSION: Kind.NUMBER}
    answers = table.find(name, kinds[task] if task else None)
    labelled, notes = rows_with(answers)
    answers, why = answers[labelled], "--task says so"
    if len(answers) < FEWEST_ROWS:
        raise InputError(
            f"it takes at least {FEWEST_ROWS} rows with a value of {answers.name!r} to train and "
            f"score a model, and {table.source} has {len(answers)}"
        )
    if answers.values.min() == answers.values.max():
        raise InputError(f"{answers.name!r} is the same in every row: there is nothing to learn")
    if answers.kind == Kind.DATE:
        raise InputError(
            f"{answers.name!r} holds dates; predict a column such as the days until then, "
            "or add --task classification to take each date as a class"
        )
    if not task:
        task, why = guessing.task_of(answers)
    if task == Task.REGRESSION:
        y, target = answers.values, Target.numbers(answers.values, answers.name)
    else:
        y, target = _classes(answers, table.find(name, Kind.CATEGORY)[labelled])

    columns, left_out = table.select(drop=[name]).columns, {}
    if screen:
        left_out = _unhelpful(columns, labelled, y if task == Task.REGRESSION else None)
    columns = [column[labelled] for column in columns if column.name not in left_out]
    if not columns:
        reasons = "".join(f"; {name!r} is {why}" for name, why in [*left_out.items()][:5])
        raise InputError(f"there is no column to predict {answers.name!r} from{reasons}")
    lines, unlabelled = table.lines[labelled], len(table) - len(y)
    notes = [*table.notes, *notes]
    return Question(columns, y, target, why, table.has_header, lines, left_out, unlabelled, notes)


def rows_with(answers: Column) -> tuple[slice | NDArray[np.bool_], list[str]]:
    """The rows that have a target, and a note on any others."""
    if not (gaps := int(answers.missing.sum())):
        return slice(None), []  # which copies nothing
    rows = "row" if gaps == 1 else "rows"
    return ~answers.missing, [f"Dropped {gaps:,} {rows} without a value of {answers.name}."]


def _classes(answers: Column, spelt: Column) -> tuple[NDArray[Any], Target]:
    """Numbered classes keep their order as numbers, and their spelling."""
    _, first, y = np.unique(answers.values, return_index=True, return_inverse=True)
    if len(first) > max(len(y) / 2, 4):
        raise InputError(
            f"{answers.name!r} has {len(first):,} classes in {len(y):,} rows, so it names rows "
            "rather than groups of them; choose another target"
        )
    classes = np.array(spelt.levels, object)[spelt.values[first]]
    return y, replace(Target.labels(classes, answers.name), classes=classes)


def _unhelpful(
    columns: list[Column], labelled: slice | NDArray[Any], quantity: NDArray[Any] | None
) -> dict[str, str]:
    if len(columns) == 1 and columns[0].kind == Kind.NUMBER and np.nanstd(columns[0].values):
        return {}  # the only input is meant as one, whatever it looks like
    found = {c.name: why for c in columns if (why := guessing.why_useless(c[labelled]))}
    rest = [column for column in columns if column.name not in found]
    for column in filter(guessing.counts_rows, rest):
        swept = quantity is not None and guessing.is_a_sweep(column[labelled], quantity)
        if not swept and len(found) < len(columns) - 1:
            found[column.name] = "a row number"
    return found
