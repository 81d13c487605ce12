"""The columns of answers: which rows have them, what each row weighs, and the task they set."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.common.text import count, listed
from backpass.evaluation import screening
from backpass.model.sentinels import sentinels
from backpass.model.tasks import AnyTask, Classification, Regression
from backpass.tables import numerals
from backpass.tables.columns import Column, ColumnKind
from backpass.tables.labels import Matcher
from backpass.tables.reading import Table

FEWEST_ROWS = 4


class Rows(NamedTuple):
    """The rows that have every target, and a weight above 0."""

    kept: slice | NDArray[np.bool_]
    weight: str | None  # the column's name
    weights: Floats | None  # of the kept rows; the largest is 1
    unlabelled: int
    notes: list[str]


def usable_rows(table: Table, targets: Sequence[Column], weight: str | None) -> Rows:
    kept, notes, weights = ~np.any([each.missing for each in targets], 0), [], None
    if not kept.any():
        names = " and ".join(repr(each.name) for each in targets)
        raise InputError(f"{table.source} has no row with a value of {names}")
    if gaps := int(np.sum(~kept)):
        names = " or ".join(each.name for each in targets if each.missing.any())
        notes.append(f"Dropped {count(gaps, 'row')} without a value of {names}.")
    if weight is not None:
        column = table.column(weight, ColumnKind.NUMBER)
        weight, values = column.name, column.values
        if weight in [each.name for each in targets]:
            raise InputError("--weight cannot be the target")
        if (bad := kept & ~(values >= 0)).any():
            fault = "missing" if column.missing[bad][0] else "negative"
            raise InputError(
                f"--weight needs 0 or more in every row, but {weight!r} is {fault} on line "
                f"{table.lines[bad][0]}"
            )
        if zeros := int(np.sum(kept & (values == 0))):
            notes.append(f"Dropped {count(zeros, 'row')} whose weight is 0.")
        if not (kept := kept & (values > 0)).any():
            raise InputError(f"--weight needs a row above 0, and {weight!r} has none")
        weights = values[kept] / values[kept].max()
    chosen = slice(None) if kept.all() else kept  # a slice copies nothing
    return Rows(chosen, weight, weights, gaps, notes)


def stacked(targets: Sequence[Column]) -> NDArray[Any]:
    """Their values as y, which is flat for one target."""
    return targets[0].values if len(targets) == 1 else np.column_stack([t.values for t in targets])


def rarer(y: NDArray[Any], weights: Floats | None = None) -> int:
    """Of two classes. It is the second if they tie."""
    first, second = np.bincount(y, weights, 2)[:2]
    return int(second <= first)


def balanced(y: NDArray[Any], weights: Floats | None) -> Floats:
    """The weights, scaled so that each class has the same total."""
    found = (1 if weights is None else weights) / np.bincount(y, weights)[y]
    return np.asarray(found / found.max())


def task_of(
    table: Table, targets: Sequence[Column], rows: Rows, asked: str | None, real: Sequence[str]
) -> tuple[NDArray[Any], AnyTask, str]:
    """y, the task and the reason for it. `asked` and `real` are the options --task and --real."""
    targets = [each[rows.kept] for each in targets]
    for target in targets:
        _check(table, target, real)
        classes, reason = screening.has_classes(target)
        if asked:
            classes, reason = asked == "classification", "--task says so"
        if classes and len(targets) > 1:
            other = "" if target.levels else ", or add --task regression"
            raise InputError(
                f"several targets must all be quantities, and {target.name!r} has classes, "
                f"since {reason}; train a model for it alone{other}"
            )
    if not classes:
        y, reason = stacked(targets), reason if asked or len(targets) == 1 else "each is a quantity"
        return y, Regression.of(y, [each.name for each in targets]), reason

    # Numbered classes keep their order as numbers, and their spelling.
    _, first, y = np.unique(target.values, return_index=True, return_inverse=True)
    if len(first) > max(len(y) / 2, 4):
        raise InputError(
            f"{target.name!r} has {len(first):,} classes in {len(y):,} rows, so it names rows "
            "rather than groups of them; choose another target"
        )
    spelt = target if target.levels else table.column(target.name, ColumnKind.CATEGORY)[rows.kept]
    labels = np.array(spelt.levels, object)[spelt.values[first]]
    return y, Classification.of(labels, target.name), reason


def with_positive(
    task: Classification, y: NDArray[Any], label: str | None, weights: Floats | None = None
) -> Classification:
    """Of two classes, seek the one named, or else the rarer."""
    labels = task.classes.tolist()
    positive = rarer(y, weights) if label is None else Matcher(labels)(label)
    if positive < 0:
        raise InputError(f"--positive takes one of {listed(labels)}; not {label!r}")
    return msgspec.structs.replace(task, positive=positive)


def _check(table: Table, target: Column, real: Sequence[str]) -> None:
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
    if target.kind != ColumnKind.NUMBER:
        return
    declared = numerals.among(real)
    if far := [value for value in sentinels(target.values) if value not in declared]:
        value, rows = f"{far[0]:.15g}", count(int(np.sum(target.values == far[0])), "row")
        raise InputError(
            f"{name!r} is {value} in {rows}, far from all its other values. If that stands "
            f"for a missing value, add --missing {value}; if it is real, add --real {value}"
        )
