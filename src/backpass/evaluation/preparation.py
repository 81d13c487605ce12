"""What is to be predicted, from which columns, and how rows may be held out."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from backpass.common.errors import InputError
from backpass.common.text import count
from backpass.evaluation import dependence, screening
from backpass.model.examples import Examples
from backpass.model.sentinels import sentinels
from backpass.model.tasks import AnyTask, Classification, Regression
from backpass.tables import numerals
from backpass.tables.columns import Column, ColumnKind
from backpass.tables.reading import Table

FEWEST_ROWS = 4
_PERIOD = re.compile(r"(?i)\d{4}\W?([qh]\d|[wm]\d\d)")
MOST_SUBJECTS = 3  # each costs another cross-validation


@dataclass(frozen=True)
class Choices:
    """What the user has said, under the names of `backpass train`'s options."""

    target: str
    task: str | None = None
    columns: Sequence[str] = ()
    drop: Sequence[str] = ()
    categorical: Sequence[str] = ()
    group: str | None = None
    time: str | None = None
    split: str | None = None
    missing: Sequence[str] = ()
    real: Sequence[str] = ()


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

    examples: Examples
    task: AnyTask
    task_reason: str
    schemes: list[Scheme]  # the one asked for, and then any more cautious ones to try
    named: bool
    missing: Sequence[str]
    lines: NDArray[Any]  # each row's line number in the file
    left_out: dict[str, str]  # columns, with the reason
    unlabelled: int
    notes: list[str]


def prepare(table: Table, choices: Choices) -> Prepared:
    kind = {"classification": ColumnKind.CATEGORY, "regression": ColumnKind.NUMBER}.get(
        choices.task or ""
    )
    target = table.column(choices.target, kind)
    labelled, notes = rows_with(target)
    y, task, reason = _task(table, target[labelled], labelled, choices)

    categorical = table.names_in(choices.categorical)
    names = table.names_in(choices.columns) or table.names
    dropped = {target.name, *table.names_in(choices.drop)}
    inputs = [
        table.column(name, ColumnKind.CATEGORY if name in categorical else None)[labelled]
        for name in names
        if name not in dropped
    ]
    asked = Scheme(
        _structure(table, choices.group, "--group", labelled, target),
        _structure(table, choices.time, "--time", labelled, target),
    )
    notes = [*table.notes, *notes]
    # A column that the user left out may still give a row's subject or time.
    known, chosen = list(inputs), {target.name, *(column.name for column in inputs)}
    for name in [name for name in table.names if name not in chosen][:50]:
        with suppress(InputError):
            known.append(table.column(name)[labelled])

    subjects = dependence.subjects(known, inputs, y)
    left_out = {} if choices.columns else _unhelpful(inputs, y, bool(task.decision))
    numbers = [s.column.name for s in subjects if s.is_number and s.column.name not in categorical]
    for name in [*numbers, *([asked.group.name] if asked.group else [])]:
        if not choices.columns and name in chosen and len(left_out) < len(inputs) - 1:
            left_out[name] = "it tells subjects apart, and says nothing of a new one"
    inputs = [column for column in inputs if column.name not in left_out]
    if not inputs:
        reasons = "".join(f"; {name!r} is {why}" for name, why in [*left_out.items()][:5])
        raise InputError(f"there is no column to predict {target.name!r} from{reasons}")

    schemes = [asked]
    if choices.split != "random":
        if not asked.group:
            schemes += [asked._replace(group=each.column) for each in subjects[:MOST_SUBJECTS]]
        clock = None if asked.time else dependence.time(known, inputs, y, bool(task.decision))
        # A subject's rows also make the target drift along the file, so that alone is no time.
        if clock and (clock.name or not (subjects or asked.group)):
            schemes.append(asked._replace(time=clock))
    facts = table.has_header, choices.missing, table.lines[labelled], left_out, len(table) - len(y)
    return Prepared(Examples(inputs, y), task, reason, schemes, *facts, notes)


def rows_with(target: Column) -> tuple[slice | NDArray[np.bool_], list[str]]:
    """The rows that have a target, and a note on any others."""
    if not (gaps := int(target.missing.sum())):
        return slice(None), []  # which copies nothing
    return ~target.missing, [f"Dropped {count(gaps, 'row')} without a value of {target.name}."]


def check_sentinels(target: Column, real: Sequence[str]) -> None:
    declared = numerals.among(real)
    if far := [value for value in sentinels(target.values) if value not in declared]:
        value, rows = f"{far[0]:.15g}", count(int(np.sum(target.values == far[0])), "row")
        raise InputError(
            f"{target.name!r} is {value} in {rows}, far from all its other values. If that stands "
            f"for a missing value, add --missing {value}; if it is real, add --real {value}"
        )


def _task(
    table: Table, target: Column, labelled: Any, choices: Choices
) -> tuple[NDArray[Any], AnyTask, str]:
    name = target.name
    if len(target) < FEWEST_ROWS:
        raise InputError(
            f"it takes at least {FEWEST_ROWS} rows with a value of {name!r} to train and "
            f"score a model, and {table.source} has {len(target)}"
        )
    if target.values.min() == target.values.max():
        raise InputError(f"{name!r} is the same in every row: there is nothing to learn")
    if target.kind == ColumnKind.DATE:
        raise InputError(
            f"{name!r} holds dates; predict a column such as the days until then, "
            "or add --task classification to take each date as a class"
        )
    classes, reason = screening.has_classes(target)
    if choices.task:
        classes, reason = choices.task == "classification", "--task says so"
    if target.kind == ColumnKind.NUMBER:
        check_sentinels(target, choices.real)
    if not classes:
        return target.values, Regression.of(target.values, [name]), reason

    # Numbered classes keep their order as numbers, and their spelling.
    _, first, y = np.unique(target.values, return_index=True, return_inverse=True)
    if len(first) > max(len(y) / 2, 4):
        raise InputError(
            f"{name!r} has {len(first):,} classes in {len(y):,} rows, so it names rows "
            "rather than groups of them; choose another target"
        )
    spelt = target if target.levels else table.column(choices.target, ColumnKind.CATEGORY)[labelled]
    return y, Classification.of(np.array(spelt.levels, object)[spelt.values[first]], name), reason


def _structure(
    table: Table, name: str | None, option: str, labelled: Any, target: Column
) -> Column | None:
    if name is None:
        return None
    column = table.column(name, ColumnKind.CATEGORY if option == "--group" else None)[labelled]
    if column.name == target.name:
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


def _unhelpful(inputs: list[Column], y: NDArray[Any], classes: bool) -> dict[str, str]:
    found = {c.name: why for c in inputs if (why := screening.why_useless(c, y, classes))}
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
