"""A file becomes a table. docs/tables.md gives the rules."""

import difflib
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from backpass.common.errors import InputError
from backpass.tables import cells, numerals, sources
from backpass.tables.columns import Column, Expected, Kind
from backpass.tables.grid import LINE, Grid
from backpass.tables.labels import Matcher, is_no_label
from backpass.tables.layout import key
from backpass.tables.texts import CellError

_ASSUMPTIONS = {
    "decimal-point": numerals.spelling(numerals.POINT, True),
    "decimal-comma": numerals.spelling(numerals.COMMA, True),
    "day-first": "day-first",
    "month-first": "month-first",
}


@dataclass(frozen=True, eq=False)
class Table:
    """A column gets its type only once it is asked for, so an unused one can hold anything."""

    source: str  # the file's name, for messages
    _grid: Grid
    _cells: pl.DataFrame
    _chosen: Sequence[int]
    _categorical: frozenset[int] = frozenset()
    _typed: dict[tuple[int, Kind | None, str | None], Column] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self._cells)

    @property
    def names(self) -> list[str]:
        return [self._grid.names[n] for n in self._chosen]

    @property
    def has_header(self) -> bool:
        return self._grid.has_header

    @property
    def notes(self) -> list[str]:
        """What was passed over or assumed, in the columns that have been asked for so far."""
        return list(dict.fromkeys(self._grid.notes))

    @property
    def lines(self) -> NDArray[Any]:
        """Each row's line in the file."""
        return self._cells[LINE].to_numpy()

    @cached_property
    def columns(self) -> list[Column]:
        return [self._column(n) for n in self._chosen]

    def select(
        self, keep: Sequence[str] = (), drop: Sequence[str] = (), categorical: Sequence[str] = ()
    ) -> Self:
        """Only the columns to `keep`, if any are named, without those to `drop`."""
        dropped = set(map(self.position, drop))
        kept = dict.fromkeys(map(self.position, keep)) or self._chosen
        forced = self._categorical.union(map(self.position, categorical))
        return replace(self, _chosen=[n for n in kept if n not in dropped], _categorical=forced)

    def find(self, name: str, kind: Kind | None = None) -> Column:
        """Any of the file's columns, read as `kind` or else as whatever it holds."""
        return self._column(self.position(name), kind)

    def text(self, name: str) -> pl.Series:
        """A column's cells, as the file has them."""
        n = self.position(name)
        return self._series(n).alias(self._grid.names[n])

    def listed(self, names: str) -> list[str]:
        """The names in a list with commas, unless the whole of it is one name."""
        parts = [names] if key(names) in self._by_key else names.split(",")
        return [part for part in parts if part.strip()]

    def position(self, name: str) -> int:
        """Where the column is that has this name, or else this number, counting from 1."""
        found = self._named(name)
        if found is None and name.strip().isdecimal() and 0 < int(name) <= len(self._grid.names):
            return int(name) - 1
        if found is None:
            raise InputError(self._lacking([name]))
        return found

    def inputs(
        self, expected: Sequence[Expected], named: bool = True, target: str | None = None
    ) -> list[Column]:
        """A model's columns, read as they were in training. `target` is not one of them."""
        places = self._places([column.name for column in expected], named, target)
        return [
            replace(self._column(n, column.kind, column.spelling), name=column.name)
            for n, column in zip(places, expected, strict=True)
        ]

    def classes(self, name: str, known: Sequence[str]) -> Column:
        """A target, whose levels are the `known` classes and then any others."""
        column, find = self._column(self.position(name), Kind.CATEGORY, ""), Matcher(known)
        levels, places = list(known), []
        for text in column.levels:
            if (place := find(text)) < 0 and not is_no_label(text):
                place = len(levels)
                levels.append(text)
            places.append(place)
        values = np.array([*places, -1], np.int32)[column.values]
        return replace(column, values=values, levels=tuple(levels))

    def _places(self, names: list[str], named: bool, target: str | None) -> list[int]:
        count = len(self._grid.names)
        numbers = [int(name) for name in names if name.isdecimal() and not named]
        if self.has_header and not numbers:
            places = [n for name in names if (n := self._named(name)) is not None]
            if len(set(places)) == len(names):
                return places
            if named:
                raise InputError(
                    self._lacking([a for a in names if self._named(a) is None] or names)
                )
        skipped = None if target is None else self.position(target)
        if len(others := [n for n in range(count) if n != skipped]) == len(names):
            return others
        # A model of a headerless file knows its columns' positions. They hold in a file with
        # more columns too, unless a target to their left may have been taken out.
        if len(numbers) == len(names) and 0 < min(numbers) <= max(numbers) <= count:
            unshifted = target is not None or max(numbers) == len(names)
            if unshifted or count <= max(numbers) + 1:
                return [number - 1 for number in numbers]
        why = "the model's columns have no names" if self.has_header else "it has no header"
        raise InputError(
            f"{self.source} has {len(others)} columns, and the model takes {len(names)}; "
            f"they are matched by position, since {why}"
        )

    @cached_property
    def _by_key(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for n, name in enumerate(self._grid.names):
            places[key(name)].append(n)
        return dict(places)

    def _named(self, name: str) -> int | None:
        alike = self._by_key.get(key(name), [])
        if exact := [n for n in alike if self._grid.names[n] == name.strip()]:
            return exact[0]
        if len(alike) > 1:
            names = " and ".join(repr(self._grid.names[n]) for n in alike)
            raise InputError(f"{self.source} has both {names}, so {name!r} could be either")
        return alike[0] if alike else None

    def _lacking(self, names: list[str]) -> str:
        known = self._grid.names
        lack = f"{self.source} has no column {_listed(names)}"
        if not self.has_header:
            return f"{lack}; it has no header, so give a position from 1 to {len(known)}"
        if close := difflib.get_close_matches(key(names[0]), self._by_key, n=1):
            return f"{lack}; did you mean {known[self._by_key[close[0]][0]]!r}?"
        return f"{lack}; it has {_listed(known)}"

    def _series(self, n: int) -> pl.Series:
        series = self._cells.to_series(n)
        if series.dtype.is_nested() or series.dtype in (pl.Binary, pl.Object):
            raise InputError(
                f"{self.source}, column {self._grid.names[n]!r} holds {series.dtype}, "
                "not single values; leave it out"
            )
        return series

    def _column(self, n: int, kind: Kind | None = None, trained: str | None = None) -> Column:
        kind = kind or (Kind.CATEGORY if n in self._categorical else None)
        if (n, kind, trained) not in self._typed:
            grid, name = self._grid, self._grid.names[n]
            habits = [grid.spellings.get((n, kind), ""), *grid.habits, trained or ""]
            if _way(trained or "") != numerals.COMMA:  # or 1.500 may well be thousands
                habits += grid.fallback
            try:
                column = cells.typed(name, self._series(n), kind, trained, habits, grid.notes)
            except CellError as error:
                fix = "correct or empty the cell"
                if error.choices:
                    fix = "add " + " or ".join(f"--assume {choice}" for choice in error.choices)
                elif kind is None:
                    fix += ", or name the column in --drop or --categorical"
                raise InputError(
                    f"{self.source}, {grid.unit} {self.lines[error.row]}, column {name!r} has "
                    f"{error.text[:60]!r}, but {error}; {fix}"
                ) from None
            if trained is None and _ends_in_its_sum(column):
                raise InputError(
                    f"{self.source}, {grid.unit} {self.lines[-1]}, column {name!r} has the total "
                    "of the rows above; delete that row, or move it up if it is data"
                )
            self._hold_to_one_spelling(n, column)
            self._typed[n, kind, trained] = column
        return self._typed[n, kind, trained]

    def _hold_to_one_spelling(self, n: int, column: Column) -> None:
        """Parts that were read earlier, in another way, cannot be taken back."""
        if not (way := _way(column.spelling)):
            return
        if _way(self._grid.spellings.setdefault((n, column.kind), column.spelling)) != way:
            raise InputError(
                f"{self.source}, column {column.name!r} spells its {column.kind}s in another way "
                f"after {self._grid.unit} {self.lines[0]} than was assumed before; add --assume"
            )


def read_table(
    source: Path | bytes,
    *,
    name: str = "",
    expected: Sequence[str] = (),
    sheet: str = "",
    assume: Sequence[str] = (),
) -> Table:
    """The whole of a file, of standard input (`Path("-")`), or of an upload called `name`.

    `expected` column names help to find the header and the sheet. `assume` settles what is
    ambiguous: decimal-point or decimal-comma, and day-first or month-first.
    """
    (table,) = read_parts(
        source, name=name, expected=expected, sheet=sheet, assume=assume, fewest_rows=sys.maxsize
    )
    return table


def read_parts(
    source: Path | bytes,
    *,
    name: str = "",
    expected: Sequence[str] = (),
    sheet: str = "",
    assume: Sequence[str] = (),
    fewest_rows: int = 500,
) -> Iterator[Table]:
    """The same table, a few megabytes at a time."""
    if unknown := set(assume) - set(_ASSUMPTIONS):
        raise InputError(f"--assume takes {_listed(list(_ASSUMPTIONS))}, not {min(unknown)!r}")
    name = name or ("the table" if isinstance(source, bytes) else str(source))
    name = "standard input" if name == "-" else name
    with _naming(name), sources.opened(source, expected, sheet) as grid:
        grid.habits = [*(_ASSUMPTIONS[choice] for choice in assume), *grid.habits]
        held, rows = [], 0
        for batch in filter(len, grid.batches):
            held.append(batch)
            rows += len(batch)
            if sum(map(len, held)) >= fewest_rows:
                yield Table(name, grid, pl.concat(held), range(len(grid.names)))
                held.clear()
        if not rows:
            raise InputError("it has no rows of data")
        if held:
            yield Table(name, grid, pl.concat(held), range(len(grid.names)))


def _way(spelling: str) -> str:
    """The decimal mark, or the order of day and month."""
    return numerals.habit(spelling)[0][-1:] or spelling


def _ends_in_its_sum(column: Column) -> bool:
    """A total that has no telling label. Among a few small numbers it could be chance."""
    above, last = column.values[:-1], column.values[-1]
    if column.kind != Kind.NUMBER or not last / 2 > np.fmax.reduce(above, initial=0) > 0:
        return False
    with np.errstate(all="ignore"):
        return bool(abs(np.nansum(above) / last - 1) < 1e-6) and len(set(above[above > 0])) >= 5


@contextmanager
def _naming(source: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(f"{source} cannot be read: {error}") from None


def _listed(names: Sequence[str], most: int = 12) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(name[:60]) for name in names[:most]) + more
