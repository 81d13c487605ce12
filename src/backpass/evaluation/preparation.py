"""What is to be predicted, from which columns, and how rows may be held out."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.evaluation import dependence, screening, targets
from backpass.model.examples import Examples
from backpass.model.tasks import AnyTask, Classification
from backpass.tables.columns import Column, ColumnKind
from backpass.tables.reading import Table

_PERIOD = re.compile(r"(?i)\d{4}\W?([qh]\d|[wm]\d\d)")
MOST_SUBJECTS = 3  # each costs another cross-validation


@dataclass(frozen=True)
class Choices:
    """What the user has said, under the names of `backpass train`'s options."""

    target: str | Sequence[str]
    task: str | None = None
    columns: Sequence[str] = ()
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    group: str | None = None
    time: str | None = None
    split: str | None = None
    missing: Sequence[str] = ()
    real: Sequence[str] = ()
    weight: str | None = None
    class_weight: str | None = None
    positive: str | None = None
    threshold: float | str | None = None


class Scheme(NamedTuple):
    """A way of holding rows out: at random, by the groups of a column, or forward in its time."""

    group: Column | None = None
    time: Column | None = None

    @property
    def split(self) -> str:
        return "time" if self.time else "group" if self.group else "random"

    @property
    def by(self) -> str | None:
        column = self.time or self.group
        return (column.name or None) if column else None


@dataclass(frozen=True, eq=False)
class Prepared:
    """The rows that have a target."""

    examples: Examples  # their weights are for training, and include any class weights
    task: AnyTask
    task_reason: str
    schemes: list[Scheme]  # the one asked for, and then any more cautious ones to try
    named: bool
    missing: Sequence[str]
    lines: NDArray[Any]  # each row's line number in the file
    left_out: dict[str, str]  # columns, with the reason
    unlabelled: int
    notes: list[str]
    choices: Choices
    weight: str | None  # the column's name
    weights: Floats | None  # its values, which weigh the scores


def prepare(table: Table, choices: Choices) -> Prepared:
    kind = {"classification": ColumnKind.CATEGORY, "regression": ColumnKind.NUMBER}.get(
        choices.task or ""
    )
    given = [choices.target] if isinstance(choices.target, str) else choices.target
    answers = [table.column(name, kind) for name in table.names_in(given)]
    if not answers:
        raise InputError("--target needs the name of a column")
    rows = targets.usable_rows(table, answers, choices.weight)
    y, task, reason = targets.task_of(table, answers, rows, choices.task, choices.real)
    task, labelled = _for_classes(task, y, rows.weights, choices), rows.kept
    each_y, classes = list(y.reshape(len(y), -1).T), bool(task.decision)
    reserved = {*task.names, *([rows.weight] if rows.weight else [])}

    categorical = table.names_in(choices.categorical)
    names = table.names_in(choices.columns) or table.names
    if choices.columns and rows.weight in names:
        raise InputError(f"{rows.weight!r} cannot be both the --weight and one of the --columns")
    dropped = {*reserved, *table.names_in(choices.drop)}
    inputs = [
        table.column(name, ColumnKind.CATEGORY if name in categorical else None)[labelled]
        for name in names
        if name not in dropped
    ]
    asked = Scheme(
        _split_column(table, choices.group, "--group", labelled, task),
        _split_column(table, choices.time, "--time", labelled, task),
    )
    notes = [*table.notes, *rows.notes]
    # A column that the user left out may still give a row's subject or time.
    known, chosen = list(inputs), {*reserved, *(column.name for column in inputs)}
    for name in [name for name in table.names if name not in chosen][:50]:
        with suppress(InputError):
            known.append(table.column(name)[labelled])

    subjects = dependence.subjects(known, inputs, each_y[0])
    left_out = {} if choices.columns else _unhelpful(inputs, each_y, classes)
    numbers = [s.column.name for s in subjects if s.is_number and s.column.name not in categorical]
    if choices.split == "random" and not choices.columns:  # new rows have the same subjects
        inputs = [
            table.column(c.name, ColumnKind.CATEGORY)[labelled] if c.name in numbers else c
            for c in inputs
        ]
        numbers = []
    for name in [*numbers, *([asked.group.name] if asked.group else [])]:
        if not choices.columns and name in chosen and len(left_out) < len(inputs) - 1:
            left_out[name] = "it tells subjects apart, and says nothing of a new one"
    inputs = [column for column in inputs if column.name not in left_out]
    if not inputs:
        reasons = "".join(f"; {name!r} is {why}" for name, why in [*left_out.items()][:5])
        raise InputError(f"there is no column to predict {task.name!r} from{reasons}")

    schemes = [asked]
    if choices.split != "random":
        if not asked.group:
            schemes += [asked._replace(group=each.column) for each in subjects[:MOST_SUBJECTS]]
        clocks = (dependence.time(known, inputs, one, classes) for one in each_y)
        clock = None if asked.time else next(filter(None, clocks), None)
        # Subjects also make the target drift along the file, so with them drift does not mean time.
        if clock and (clock.name or not (subjects or asked.group)):
            schemes.append(asked._replace(time=clock))
    weights = targets.balanced(y, rows.weights) if choices.class_weight else rows.weights
    return Prepared(
        Examples(inputs, y, weights),
        task,
        task_reason=reason,
        schemes=schemes,
        named=table.has_header,
        missing=choices.missing,
        lines=table.lines[labelled],
        left_out=left_out,
        unlabelled=rows.unlabelled,
        notes=notes,
        choices=choices,
        weight=rows.weight,
        weights=rows.weights,
    )


def _for_classes(
    task: AnyTask, y: NDArray[Any], weights: Floats | None, choices: Choices
) -> AnyTask:
    """The task with its positive class. Options that do not apply to it are refused."""
    if isinstance(task, Classification) and task.outputs == 2:
        return targets.with_positive(task, y, choices.positive, weights)
    has = f"has {task.outputs:,}" if task.decision else "is for regression"
    for option, value in ("--positive", choices.positive), ("--threshold", choices.threshold):
        if value is not None:
            raise InputError(f"{option} needs two classes, and {task.name!r} {has}")
    if choices.class_weight and not task.decision:
        raise InputError(f"--class-weight needs classes, and {task.name!r} {has}")
    return task


def _split_column(
    table: Table, name: str | None, option: str, labelled: Any, task: AnyTask
) -> Column | None:
    if name is None:
        return None
    column = table.column(name, ColumnKind.CATEGORY if option == "--group" else None)[labelled]
    if column.name in task.names:
        raise InputError(f"{option} cannot be the target")
    if option == "--time" and column.levels and all(map(_PERIOD.fullmatch, column.levels)):
        positions = np.where(column.missing, np.nan, column.values)  # such texts sort in time
        column = Column(column.name, ColumnKind.NUMBER, positions)
    if option == "--time" and column.kind == ColumnKind.CATEGORY:
        raise InputError(f"--time needs dates or numbers, and {column.name!r} holds text")
    if len(np.unique(column.values[~column.missing])) < 2:
        raise InputError(
            f"{option} needs a column with at least two values, unlike {column.name!r}"
        )
    return column


def _unhelpful(inputs: list[Column], each_y: list[NDArray[Any]], classes: bool) -> dict[str, str]:
    found = {c.name: why for c in inputs if (why := screening.why_useless(c, each_y[0], classes))}
    for column in [c for c in inputs if c.name in found]:
        if not all(screening.why_useless(column, y, classes) for y in each_y[1:]):
            del found[column.name]
    for column in inputs:
        if found.get(column.name) == screening.SERIAL and dependence.is_calendar(column):
            del found[column.name]
    varying = [
        c
        for c in inputs
        if c.kind == ColumnKind.NUMBER and np.fmin.reduce(c.values) < np.fmax.reduce(c.values)
    ]
    if len(found) == len(inputs) and len(varying) == 1:
        del found[varying[0].name]  # the only input is meant as one, whatever it looks like
    return found
