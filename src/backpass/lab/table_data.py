"""Any table of numeric inputs and a column of classes. Nothing is dropped or filled in."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from backpass.common.errors import InputError
from backpass.common.text import count, listed
from backpass.evaluation.screening import why_useless
from backpass.lab.dataset import Dataset, Label
from backpass.lab.wine_data import LARGEST, MOST_ROWS
from backpass.tables.columns import Column, ColumnKind
from backpass.tables.labels import Matcher, folded
from backpass.tables.layout import Hints
from backpass.tables.reading import Table, read_table

MOST_CLASSES, MOST_NUMBERED_CLASSES, MOST_FEATURES = 100, 30, 1000
YES = {"1", "+1", "true", "t", "yes", "y", "positive"}
NO = {"0", "-1", "false", "f", "no", "n", "negative"}


def read(
    path: Path, target: str, classes: str | None, features: str | None, hints: Hints = Hints()
) -> Dataset:
    """`classes` and `features` are lists as they were typed. By default all of them are used."""
    table = read_table(path, hints)
    if len(table) > MOST_ROWS:
        raise InputError(f"{table.source} is larger than the lab's limit of {MOST_ROWS:,} rows")
    column = _target(table, target)
    labels, y = _labels(column)
    order = _all_classes(column, labels) if classes is None else _named_classes(classes, labels)
    rows = np.isin(y, order)
    inputs = [_input(table, name, rows) for name in _features(table, column.name, features)]
    name = Path(table.source).name
    about = f"The data is {rows.sum():,} of the {len(table):,} rows of {name}, in the file's order."
    suspect = [
        f"{each.name} is an input, though it is {why}. --features can leave it out."
        for each in inputs
        if (why := why_useless(each))
    ]
    return Dataset(
        name,
        tuple(each.name if table.has_header else f"column {each.name}" for each in inputs),
        np.column_stack([each.values for each in inputs]).astype(float),
        (y[rows, None] == order).argmax(1).astype(float),
        tuple(labels[n] for n in order),
        column.name if table.has_header else "class",
        about,
        notes=(*table.notes, *suspect[:5]),
    )


def _target(table: Table, name: str) -> Column:
    table.position(name)
    try:
        column = table.column(name)
    except InputError:  # labels may mix numbers and words, as 1, 2 and 3+ do
        column = table.column(name, ColumnKind.CATEGORY)
    if column.kind == ColumnKind.DATE:
        raise InputError(f"{column.name!r} holds dates, and --target needs a column of classes")
    _refuse_gaps(table, column, column.missing, "Fill them in, or delete those rows")
    return column


def _labels(column: Column) -> tuple[list[Label], NDArray[np.intp]]:
    """The classes in sorted order, and each row's index among them."""
    values, y = np.unique(column.values, return_inverse=True)
    if column.levels:
        return [column.levels[n] for n in values], y
    return [int(value) if value % 1 == 0 else value for value in values.tolist()], y


def _all_classes(column: Column, labels: list[Label]) -> list[int]:
    found = f"{column.name!r} has {count(len(labels), 'different value')}"
    if len(labels) < 2:
        raise InputError(f"{found}, and the lab needs at least two classes")
    too_many = len(labels) > max(len(column) / 2, 4)
    fractions = len(labels) > 2 and any(isinstance(label, float) for label in labels)
    if not column.levels and (too_many or fractions or len(labels) > MOST_NUMBERED_CLASSES):
        raise InputError(
            f"{found}, so it looks like a quantity, and the lab tells classes apart. To predict a "
            "quantity, use backpass train. If they are classes, list them in --classes"
        )
    if too_many or len(labels) > MOST_CLASSES:
        raise InputError(
            f"{found} in {len(column):,} rows, which is too many classes. Choose another "
            f"--target, or list up to {MOST_CLASSES} of them in --classes"
        )
    first, second, *others = (folded(str(label)) for label in labels)
    if not others and first in NO and second in YES:  # "yes" gets the higher target
        return [1, 0]
    return list(range(len(labels)))


def _named_classes(typed: str, labels: list[Label]) -> list[int]:
    texts = [str(label) for label in labels]
    find, order = Matcher(texts), []
    # Semicolons can part labels that have commas in them.
    for name in filter(str.strip, typed.split(";" if ";" in typed else ",")):
        if (found := find(name)) < 0:
            raise InputError(f"{name.strip()!r} is not a class. Choose from {listed(texts, 12)}.")
        order.append(found)
    if not max(len(order), 2) <= len(set(order)) <= MOST_CLASSES:
        raise InputError(f"--classes needs from 2 to {MOST_CLASSES} different classes")
    return order


def _features(table: Table, target: str, typed: str | None) -> Sequence[str]:
    others = [name for name in table.names if name != target]
    names = others if typed is None else table.names_in([typed])
    if target in names:
        raise InputError(f"{target!r} is the target, so it cannot be in --features")
    if not 0 < len(names) <= MOST_FEATURES:
        raise InputError(
            f"the lab needs 1 to {MOST_FEATURES:,} inputs beside the target, not {len(names):,}"
        )
    return names


def _input(table: Table, name: str, rows: NDArray[np.bool_]) -> Column:
    kind = ColumnKind.NUMBER
    with suppress(InputError):  # reading it as numbers, below, names the cell at fault
        if not (found := table.column(name)).missing.all():
            kind = found.kind
    if kind != ColumnKind.NUMBER:
        holds = "dates" if kind == ColumnKind.DATE else f"text, such as {found.levels[0][:40]!r}"
        raise InputError(
            f"{table.source}: {name!r} holds {holds}, and the lab's inputs must be numbers. Name "
            "the other columns in --features, or use backpass train, which takes any column"
        )
    column = table.column(name, kind)
    remedy = "Fill them in, delete those rows, or name the other columns in --features"
    _refuse_gaps(table, column, column.missing & rows, remedy)
    if np.abs(column.values[rows]).max() >= LARGEST:
        raise InputError(f"{table.source}: {name!r} has a value beyond {LARGEST:g}")
    return column[rows]


def _refuse_gaps(table: Table, column: Column, gaps: NDArray[np.bool_], remedy: str) -> None:
    if lines := [str(line) for line in table.lines[gaps]]:
        raise InputError(
            f"{table.source}: {column.name!r} has {count(len(lines), 'missing value')} (line "
            f"{listed(lines)}), and the lab neither drops rows nor guesses values. {remedy}"
        )
