"""What the page can train on: the built-in sets, and columns of a user's table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.evaluation.guessing import counts_rows, task_of, why_useless
from backpass.lab import wine_data, xor
from backpass.model.targets import Task
from backpass.tables.columns import Column, Kind
from backpass.tables.reading import Table

MOST_CLASSES = 10
MOST_ROWS = 20_000  # of a larger table, a random sample is used
LARGEST = 1e30

Label = str | float


@dataclass(frozen=True, eq=False)
class Dataset:
    """One or two inputs in their own units. y holds quantities, or else places in `classes`."""

    name: str
    inputs: tuple[Column, ...]
    target: str
    y: NDArray[Any]
    classes: tuple[Label, ...] = ()
    about: str = ""
    added: tuple[tuple[float, ...], ...] = ()  # clicked rows: the inputs, then y

    @property
    def rows(self) -> Floats:
        """The inputs and then y, for the given rows and then the added ones."""
        given = np.column_stack([*(column.values for column in self.inputs), self.y])
        return np.vstack([given, *self.added], dtype=float)

    @property
    def axes(self) -> list[str]:
        """What a plot has across and up. With one input, the target goes up."""
        names = [c.name + " (days since 1970)" * (c.kind == Kind.DATE) for c in self.inputs]
        return [*names, self.target][:2]

    def with_point(self, across: float, up: float, y: float) -> Self:
        """With one input, the height of the click is the target."""
        if len(self.inputs) == 2:
            return replace(self, added=(*self.added, (across, up, y)))
        y = float(np.clip(round(up), 0, len(self.classes) - 1)) if self.classes else up
        return replace(self, added=(*self.added, (across, y)))


def built_in() -> dict[str, Dataset]:
    noise = np.random.default_rng(0).normal
    wines = wine_data.select(wine_data.read(), ("1", "3"), ("alcohol", "malic acid"))
    side, along = np.arange(200) % 2, np.linspace(0, 1, 200)

    def polar(radius: Floats, turns: Floats) -> Floats:
        points = radius * np.exp(2j * np.pi * turns)
        return np.column_stack([points.real, points.imag]).round(3)

    def two_classes(
        name: str, X: Floats, y: NDArray[Any], classes: tuple[Label, ...], about: str
    ) -> Dataset:
        names = wines.features if name == "Wine" else xor.INPUTS
        inputs = tuple(Column(n, Kind.NUMBER, x) for n, x in zip(names, X.T, strict=True))
        return Dataset(name, inputs, "class", y.astype(int), classes, about)

    circles = polar(0.4 + 0.55 * side + noise(0, 0.08, 200), along)
    spirals = polar(0.1 + along + noise(0, 0.015, 200), 1.5 * along + side / 2)
    x = np.linspace(-3, 3, 60).round(3)
    curve = (np.sin(2 * x) + x / 3 + noise(0, 0.2, 60)).round(3)
    sets = (
        two_classes("XOR", xor.XOR.X, xor.XOR.T < 0, (1, -1), "The lab's first exercise."),
        two_classes("Wine", wines.X, wines.T < 0, wines.classes, wine_data.CREDIT),
        two_classes("Circles", circles, side, ("inner", "outer"), "One ring inside another."),
        two_classes("Two spirals", spirals, side, ("A", "B"), "Each makes one and a half turns."),
        Dataset(
            "Noisy curve",
            (Column("x", Kind.NUMBER, x),),
            "y",
            curve,
            about="y = sin 2x + x/3, with noise.",
        ),
    )
    return {dataset.name: dataset for dataset in sets}


@dataclass(frozen=True, eq=False)
class Sheet:
    """A user's table, from which a target and one or two inputs are chosen."""

    name: str
    columns: dict[str, Column]
    notes: str = ""

    @classmethod
    def of(cls, table: Table) -> Self:
        """Keeps the columns that can be read, and that vary."""
        columns, problems = {}, []
        for name in table.names:
            try:
                column = table.find(name)
            except ValueError as error:
                problems.append(f"A column is left out: {error}")
                continue
            if _varies(column.values[~column.missing]):
                columns[name] = column
        notes = [*problems[:3], *table.notes[:3]]
        return cls(table.source, columns, "".join(f" {n.removesuffix('.')}." for n in notes))

    @property
    def numeric(self) -> list[str]:
        return [name for name, column in self.columns.items() if column.kind != Kind.CATEGORY]

    @property
    def targets(self) -> list[str]:
        return [name for name, column in self.columns.items() if column.kind != Kind.DATE]

    def first_choice(self) -> Dataset:
        """The last column that can be learned, unless one is named or typed as a target."""

        def promise(name: str) -> tuple[bool, ...]:
            column = self.columns[name]
            return (
                len(column.levels) <= MOST_CLASSES and bool(set(self.numeric) - {name}),
                name.casefold() in ("target", "class", "label", "species", "outcome"),
                not _names_rows(column),
                name == self.targets[-1] and _has_classes(column),
                column.kind == Kind.CATEGORY,
            )

        if not self.numeric or not self.targets or len(self.columns) < 2:
            raise InputError(
                f"{self.name} needs a column of numbers to use as an input, and another column "
                f"to predict, each with at least two different values.{self.notes}"
            )
        target = max(reversed(self.targets), key=promise)
        inputs = self.inputs_for(target, [])
        telling = [name for name in inputs if not _names_rows(self.columns[name])]
        return self.choose(target, telling or inputs)

    def inputs_for(self, target: str, preferred: Sequence[str], count: int = 2) -> list[str]:
        """The preferred inputs, filled up with others. Row numbers come last."""
        others = sorted(self.numeric, key=lambda name: _names_rows(self.columns[name]))
        return [name for name in dict.fromkeys([*preferred, *others]) if name != target][:count]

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
        *chosen, goal = (column[rows] for column in columns)
        for column in (*chosen, goal):
            if not _varies(column.values):
                raise InputError(
                    f"{column.name} has fewer than two different values in the {len(rows):,} "
                    "row(s) that have all the chosen columns"
                )
            if not 1 / LARGEST < np.abs(column.values).max() < LARGEST:
                raise InputError(f"{column.name} has numbers too large or small to draw; scale it")
        if not _has_classes(goal):
            return Dataset(self.name, tuple(chosen), target, goal.values, about=about)
        found, y = np.unique(goal.values, return_inverse=True)
        if len(found) > MOST_CLASSES:
            raise InputError(
                f"{target} has {len(found):,} classes, and the page can draw {MOST_CLASSES}; "
                "choose another target, or use backpass train"
            )
        classes = tuple(_label(goal, value) for value in found.tolist())
        return Dataset(self.name, tuple(chosen), target, y, classes, about)


def _varies(values: NDArray[Any]) -> bool:
    return len(values) > 1 and values.min() < values.max()


def _names_rows(column: Column) -> bool:
    return bool(why_useless(column)) or counts_rows(column)


def _has_classes(column: Column) -> bool:
    """Numbers that stand for more classes than can be drawn are taken as a quantity."""
    known = column[~column.missing]
    few = len(np.unique(known.values)) <= MOST_CLASSES
    return column.kind == Kind.CATEGORY or (few and task_of(known)[0] == Task.CLASSIFICATION)


def _label(column: Column, value: float) -> Label:
    if column.levels:
        return column.levels[int(value)]
    return int(value) if value % 1 == 0 else value
