"""The UCI Wine data: reading it, and choosing classes and features by name."""

import csv
import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from backpass.checks import Floats
from backpass.lab import typed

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


@dataclass(frozen=True, eq=False)
class Wines:
    """The rows of two classes in original units. The first class has the target +1."""

    X: Floats
    T: Floats
    classes: tuple[int, ...]
    features: tuple[str, ...]

    @property
    def class_names(self) -> list[str]:
        return [f"class {number}" for number in self.classes]


def select(table: Floats, classes: Sequence[str], features: Sequence[str]) -> Wines:
    numbers = tuple(map(_class_number, classes))
    if len(numbers) != 2 or numbers[0] == numbers[1]:
        raise ValueError("--classes needs two different classes, such as 1,3")
    columns = [_find(name, FEATURES, "feature") for name in features]
    if len(set(columns)) < max(len(columns), 2):
        raise ValueError("--features needs two or more different ones, such as alcohol,malic_acid")
    for number in numbers:
        if (count := np.sum(table[:, 0] == number)) < 2:
            raise ValueError(f"the data has {count} row(s) of class {number}; it needs at least 2")
    rows = table[np.isin(table[:, 0], numbers)]
    T = np.where(rows[:, 0] == numbers[0], 1.0, -1.0)
    return Wines(rows[:, 1:][:, columns], T, numbers, tuple(FEATURES[n] for n in columns))


def _class_number(name: str) -> int:
    if digit := re.fullmatch(r"(?:class)?([123])", _key(name)):
        return int(digit[1])
    return 1 + _find(name, CULTIVARS, "class", also="1, 2, 3, ")


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold()).replace("colour", "color")


def _find(name: str, choices: Sequence[str], kind: str, also: str = "") -> int:
    """The place of the one choice that starts so, whatever the case and punctuation."""
    keys = [_key(choice) for choice in choices]
    found = [n for n, key in enumerate(keys) if key.startswith(_key(name))]
    if len(found) == 1:
        return found[0]
    close = difflib.get_close_matches(_key(name), keys, n=1)
    hint = f" Did you mean {choices[keys.index(close[0])]}?" if close else ""
    raise ValueError(f"{name!r} names no one {kind}.{hint} Choose from {also}{', '.join(choices)}.")


def read(path: Path | None = None) -> Floats:
    """A table laid out as UCI's wine.data. A title, a header and empty rows are passed over."""
    path = path or PACKAGED
    rows: list[tuple[str, list[str]]] = []
    for n, line in enumerate(typed.read_text(path).split("\n"), start=1):
        place = f"{path}, line {n}"
        if line.lstrip().startswith(("#", "```")) or not (cells := _cells(line, place)):
            continue
        if rows or _is_data(cells):
            rows.append((place, cells))
        else:
            _check_header(cells, place)
    if not rows:
        raise ValueError(f"{path} has no rows of a class and 13 features, as UCI's wine.data has")
    point, comma = (next((c for _, row in rows for c in row if mark in c), "") for mark in ".,")
    if point and comma:
        raise ValueError(
            f"{path} has numbers with points ({point[:20]}) and with commas ({comma[:20]}); "
            "save it with one decimal mark and no thousands separator"
        )
    return np.array([_row([c.replace(",", ".") for c in cells], place) for place, cells in rows])


def _cells(line: str, place: str) -> list[str]:
    separator = next((mark for mark in ";\t|," if line.count(mark) >= COLUMNS / 2), None)
    if separator is None:
        return line.replace(",", " ").replace(";", " ").split()
    try:
        [cells] = csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True)
    except csv.Error as error:
        raise ValueError(f"{place}: {error}") from None
    while cells and not cells[-1].strip():
        cells.pop()
    return [cell.strip() for cell in cells]


def _is_data(cells: list[str]) -> bool:
    numbered_header = cells == [str(n) for n in range(COLUMNS)]  # as pandas writes
    numbers = sum(typed.is_number(cell.replace(",", ".")) for cell in cells)
    return numbers > COLUMNS / 2 and not numbered_header


def _check_header(cells: list[str], place: str) -> None:
    keys = [_key(name) for name in FEATURES]
    for column, cell in enumerate(cells if len(cells) == COLUMNS else []):
        if _key(cell) in keys and (expected := 1 + keys.index(_key(cell))) != column:
            raise ValueError(
                f"{place}: {cell!r} is column {column + 1}, but in UCI's wine.data it is column "
                f"{expected + 1}. Keep that order, with the class first."
            )


def _row(cells: list[str], place: str) -> list[float]:
    if len(cells) != COLUMNS:
        raise ValueError(f"{place} has {len(cells)} values, not the class and 13 features")
    values = [typed.number(cell, f"{place}, column {n}") for n, cell in enumerate(cells, start=1)]
    if values[0] not in (1, 2, 3):
        raise ValueError(f"{place} must start with the class, 1, 2 or 3, not {values[0]:g}")
    return values
