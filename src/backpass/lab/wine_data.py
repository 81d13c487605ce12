"""The UCI Wine data: reading it, and choosing classes and features by name."""

import difflib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.common.text import count
from backpass.lab.dataset import Dataset
from backpass.tables.columns import ColumnKind

if TYPE_CHECKING:
    from backpass.tables.layout import Hints

PACKAGED = Path(__file__).parent / "data" / "wine.csv"
CREDIT = (
    "The Wine data is by Aeberhard and Forina: Wine, UCI Machine Learning Repository, "
    "DOI 10.24432/C5PC7J, CC BY 4.0."
)
CULTIVARS = ("Barolo", "Grignolino", "Barbera")
FEATURES = (
    "alcohol",
    "malic acid",
    "ash",
    "alcalinity of ash",
    "magnesium",
    "total phenols",
    "flavanoids",
    "nonflavanoid phenols",
    "proanthocyanins",
    "color intensity",
    "hue",
    "OD280/OD315 of diluted wines",
    "proline",
)
COLUMNS = 1 + len(FEATURES)
MOST_ROWS, LARGEST = 30_000, 1e30


def select(table: Floats, classes: Sequence[str], features: Sequence[str]) -> Dataset:
    """The rows of the chosen classes, in the file's order and their own units."""
    numbers = tuple(map(_class_number, classes))
    if len(set(numbers)) < max(len(numbers), 2):
        raise InputError("--classes needs two different classes or all three: 1,3 or 1,2,3")
    columns = [_find(name, FEATURES, "feature") for name in features]
    if len(set(columns)) < max(len(columns), 2):
        raise InputError("--features needs two or more different ones, such as alcohol,malic_acid")
    for number in numbers:
        if (found := int(np.sum(table[:, 0] == number))) < 2:
            raise InputError(f"class {number} has {count(found, 'row')}; it needs at least 2")
    rows = table[np.isin(table[:, 0], numbers)]
    y = (rows[:, :1] == numbers).argmax(1).astype(float)
    names = tuple(FEATURES[n] for n in columns)
    return Dataset("Wine", names, rows[:, 1:][:, columns], y, numbers, about=CREDIT)


def _class_number(name: str) -> int:
    if digit := re.fullmatch(r"(?:class)?([123])", _key(name)):
        return int(digit[1])
    return 1 + _find(name, CULTIVARS, "class", also="1, 2, 3, ")


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold()).replace("colour", "color")


def _find(name: str, choices: Sequence[str], kind: str, also: str = "") -> int:
    """The index of the only choice that starts with `name`, ignoring case and punctuation."""
    keys = [_key(choice) for choice in choices]
    found = [n for n, key in enumerate(keys) if key.startswith(_key(name))]
    if len(found) == 1:
        return found[0]
    close = difflib.get_close_matches(_key(name), keys, n=1)
    hint = f" Did you mean {choices[keys.index(close[0])]}?" if close else ""
    problem = f"matches more than one {kind}" if found else f"is not a {kind}"
    raise InputError(f"{name!r} {problem}.{hint} Choose from {also}{', '.join(choices)}.")


def read(path: Path | None = None, hints: Hints | None = None) -> Floats:
    """A table laid out as UCI's wine.data: the class, and then the features."""
    if path is None:
        return np.loadtxt(PACKAGED, delimiter=",")
    from backpass.tables.reading import read_table  # slow to load, and seldom needed

    table = read_table(path, hints) if hints else read_table(path)
    if len(table.names) != COLUMNS:
        raise InputError(
            f"{path} has {len(table.names)} columns, not Wine's class and 13 features; "
            "for any other table, name its column of classes with --target"
        )
    if len(table) > MOST_ROWS:
        raise InputError(f"{path} is larger than the limit of {MOST_ROWS:,} rows")
    _check_order(table.names, path)
    values = np.column_stack([table.column(name, ColumnKind.NUMBER).values for name in table.names])
    for row, column in np.argwhere(~(np.abs(values) < LARGEST)):
        place = f"{path}, line {table.lines[row]}, column {column + 1}"
        raise InputError(f"{place}: the value is missing, or beyond {LARGEST:g}")
    for row in np.flatnonzero(~np.isin(values[:, 0], (1, 2, 3))):
        place = f"{path}, line {table.lines[row]}"
        raise InputError(f"{place} must start with the class, 1, 2 or 3, not {values[row, 0]:g}")
    return values


def _check_order(names: Sequence[str], path: Path) -> None:
    keys = [_key(name) for name in FEATURES]
    for column, name in enumerate(names):
        if _key(name) in keys and (expected := 1 + keys.index(_key(name))) != column:
            raise InputError(
                f"{path}: {name!r} is column {column + 1}, but in UCI's wine.data it is column "
                f"{expected + 1}. Keep that order, with the class first."
            )
