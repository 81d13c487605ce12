"""What the page can train on: the built-in sets, and columns of a user's table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.common.text import count
from backpass.evaluation.screening import has_classes, why_useless
from backpass.figures import style
from backpass.lab import wine_data
from backpass.lab.dataset import Dataset, Label
from backpass.lab.settings import Settings
from backpass.lab.xor import XOR
from backpass.tables.columns import Column, ColumnKind
from backpass.tables.reading import Table

MOST_CLASSES = 10
MOST_ROWS = 20_000  # of a larger table, a random sample is used
MOST_SHORTENED = 100  # names; the work grows as their square
LARGEST = 1e30

_SCALED = Settings(standardise=True, average=True)

#: The settings that each data set opens with, chosen so that its first run works.
PRESETS = {
    "XOR": Settings(),
    "Wine": _SCALED,
    "Circles": replace(_SCALED, hidden=(4,), held_out=0.2),
    "Two spirals": replace(_SCALED, hidden=(10, 8), solver="Adam", rate=0.01, epochs=10_000),
    "Noisy curve": replace(_SCALED, hidden=(5,), rate=0.05, momentum=0.9),
}
TABLE_PRESET = replace(  # with the lab's θ, the first run on a small table would overfit
    _SCALED, hidden=(6,), solver="Adam", rate=0.02, theta=0.01, epochs=2000, held_out=0.2
)


def built_in() -> dict[str, Dataset]:
    noise = np.random.default_rng(0).normal
    side, along = np.tile([0.0, 1.0], 100), np.linspace(0, 1, 200)

    def polar(radius: Floats, turns: Floats) -> Floats:
        points = radius * np.exp(2j * np.pi * turns)
        return np.column_stack([points.real, points.imag]).round(3)

    circles = polar(0.4 + 0.55 * side + noise(0, 0.08, 200), along)
    spirals = polar(0.1 + along + noise(0, 0.015, 200), 1.5 * along + side / 2)
    x = np.linspace(-3, 3, 60).round(3)
    y = (np.sin(2 * x) + x / 3 + noise(0, 0.2, 60)).round(3)
    names = XOR.inputs
    datasets = (
        XOR,
        wine_data.select(wine_data.read(), ("1", "3"), ("alcohol", "malic acid")),
        Dataset("Circles", names, circles, side, ("inner", "outer"), about="One ring in another."),
        Dataset("Two spirals", names, spirals, side, ("A", "B"), about="Each makes 1½ turns."),
        Dataset("Noisy curve", ("x",), x[:, None], y, (), "y", "y = sin 2x + x/3, with noise."),
    )
    return {dataset.name: _with_columns(dataset) for dataset in datasets}


def _with_columns(dataset: Dataset) -> Dataset:
    pairs = zip(dataset.inputs, dataset.X.T, strict=True)
    return replace(dataset, columns=tuple(Column(name, ColumnKind.NUMBER, x) for name, x in pairs))


def with_point(dataset: Dataset, position: tuple[float, float], y: float) -> Dataset:
    """Add a clicked row with the target y. With one input, the click's height is the target."""
    if len(dataset.inputs) == 1:
        y = position[1]
        if dataset.classes:
            y = float(np.clip(round(y), 0, len(dataset.classes) - 1))
    X = np.vstack([dataset.X, position[: len(dataset.inputs)]])
    return replace(dataset, X=X, y=np.append(dataset.y, y), added=dataset.added + 1)


def without_last_points(dataset: Dataset, most: int) -> Dataset:
    """Only clicked rows are removed."""
    removed = min(most, dataset.added)
    kept = len(dataset.y) - removed
    return replace(dataset, X=dataset.X[:kept], y=dataset.y[:kept], added=dataset.added - removed)


@dataclass(frozen=True, eq=False)
class LoadedTable:
    """A user's table, from which a target and one or two inputs are chosen."""

    name: str
    columns: dict[str, Column]
    labels: dict[str, str]  # each column's name in the controls
    notes: str
    problems: list[InputError]  # one for each column that cannot be read

    @classmethod
    def of(cls, table: Table, sheet: str = "") -> Self:
        """Keep the columns that can be read and are not constant."""
        columns, problems = {}, []
        for name in table.names:
            try:
                column = table.column(name)
            except InputError as error:
                problems.append(error)
                continue
            if _varies(column.values[~column.missing]):
                columns[name] = column
        notes = [*dict.fromkeys(table.layout.notes)][:3]
        if problems:
            notes.insert(0, f"{count(len(problems), 'column')} could not be read")
        return cls(
            f"{table.source} ({sheet})" if sheet else table.source,
            columns,
            _labels([*columns]),
            "".join(f" {note.removesuffix('.')}." for note in notes),
            problems,
        )

    @property
    def numeric(self) -> list[str]:
        return [name for name, column in self.columns.items() if column.kind != ColumnKind.CATEGORY]

    @property
    def targets(self) -> list[str]:
        return [name for name, column in self.columns.items() if column.kind != ColumnKind.DATE]

    def first_choice(self) -> Dataset:
        """Guess the target and the inputs. Of equally likely targets, take the last column."""

        def suitability(name: str) -> tuple[bool, ...]:
            """The signs that a column is the target, the most important first."""
            column = self.columns[name]
            return (
                len(column.levels) <= MOST_CLASSES and bool(set(self.numeric) - {name}),
                name.casefold() in ("target", "class", "label", "species", "outcome"),
                not _is_identifier(column),
                name == self.targets[-1] and _has_classes(column),
                column.kind == ColumnKind.CATEGORY,
            )

        if not self.numeric or not self.targets or len(self.columns) < 2:
            raise InputError(
                f"{self.name} needs a column of numbers to use as an input, and another column "
                f"to predict, each with at least two different values.{self.notes}"
            )
        target = max(reversed(self.targets), key=suitability)
        inputs = self.inputs_for(target, [])
        informative = [name for name in inputs if not _is_identifier(self.columns[name])]
        return self.choose(target, informative or inputs)

    def inputs_for(self, target: str, preferred: Sequence[str], most: int = 2) -> list[str]:
        """The preferred inputs, then other columns, and last identifiers such as row numbers."""
        others = sorted(self.numeric, key=lambda name: _is_identifier(self.columns[name]))
        return [name for name in dict.fromkeys([*preferred, *others]) if name != target][:most]

    def choose(self, target: str, inputs: Sequence[str]) -> Dataset:
        if not inputs:
            raise InputError(f"{self.name} has no other column of numbers to predict {target} from")
        columns = [self.columns[name] for name in (*inputs, target)]
        rows = np.flatnonzero(~np.any([column.missing for column in columns], axis=0))
        about = f"{len(rows):,} rows."
        if len(rows) > MOST_ROWS:
            about = f"A random {MOST_ROWS:,} of {about}"
        if gaps := len(columns[0]) - len(rows):
            about += f" {gaps:,} with a missing value left out."
        about += self.notes
        if len(rows) > MOST_ROWS:
            rows = np.sort(np.random.default_rng(0).choice(rows, MOST_ROWS, replace=False))
        *chosen, target_column = (column[rows] for column in columns)
        for column in (*chosen, target_column):
            if not _varies(column.values):
                raise InputError(
                    f"{column.name} has fewer than two different values in the "
                    f"{count(len(rows), 'row')} where no chosen column is missing"
                )
            if not 1 / LARGEST < np.abs(column.values).max() < LARGEST:
                raise InputError(f"{column.name} has numbers too large or small to draw; scale it")
        X = np.column_stack([column.values for column in chosen]).astype(float)
        y = target_column.values.astype(float)
        dataset = Dataset(self.name, tuple(inputs), X, y, (), target, about, tuple(chosen))
        if not _has_classes(target_column):
            return dataset
        found, indices = np.unique(target_column.values, return_inverse=True)
        if len(found) > MOST_CLASSES:
            raise InputError(
                f"{target} has {len(found):,} classes, and the page can draw {MOST_CLASSES}; "
                "choose another target, or use backpass train"
            )
        classes = tuple(_label(target_column, value) for value in found.tolist())
        return replace(dataset, y=indices.astype(float), classes=classes)


def _labels(names: list[str]) -> dict[str, str]:
    """A closed list shows only a name's start, so names that start alike are shortened."""
    starts = Counter(name[:10] for name in names)
    alike = [name for name in names if starts[name[:10]] > 1]
    short = style.fitted(alike, 26) if len(alike) <= MOST_SHORTENED else alike
    return {name: name for name in names} | dict(zip(alike, short, strict=True))


def _varies(values: NDArray[Any]) -> bool:
    return len(values) > 1 and values.min() < values.max()


def _is_identifier(column: Column) -> bool:
    return bool(why_useless(column))


def _has_classes(column: Column) -> bool:
    """A column of numbers with more values than MOST_CLASSES is a numeric target."""
    known = column[~column.missing]
    few = len(np.unique(known.values)) <= MOST_CLASSES
    return column.kind == ColumnKind.CATEGORY or (few and has_classes(known)[0])


def _label(column: Column, value: float) -> Label:
    if column.levels:
        return column.levels[int(value)]
    return int(value) if value % 1 == 0 else value
