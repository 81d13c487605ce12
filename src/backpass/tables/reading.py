"""A file becomes a table of typed columns."""

import difflib
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from backpass.common.errors import InputError, OptionError
from backpass.common.text import count, listed
from backpass.tables import frames, numerals, sources
from backpass.tables.columns import CellError, Column, ColumnKind, TrainedColumn
from backpass.tables.labels import NO_LABEL, Matcher, folded
from backpass.tables.layout import LINE, Hints, Layout
from backpass.tables.parsing import TextColumn
from backpass.tables.totals import Totals

_MARKS = {"decimal-point": numerals.POINT, "decimal-comma": numerals.COMMA}


@dataclass
class _File:
    """State shared by all the chunks of one file."""

    name: str
    layout: Layout
    hints: Hints
    totals: Totals
    spellings: dict[tuple[int, ColumnKind | None], str] = field(default_factory=dict)


class Table:
    """A column gets its type only once it is asked for, so an unused one can hold anything."""

    def __init__(self, file: _File, cells: pl.DataFrame) -> None:
        self._file, self._cells, self._texts = file, cells, dict[int, TextColumn]()
        self.source, self.names = file.name, file.layout.names
        self.layout, self.has_header = file.layout, file.layout.has_header
        self.lines: NDArray[Any] = cells[LINE].to_numpy()  # each row's line in the file

    def __len__(self) -> int:
        return len(self._cells)

    @property
    def notes(self) -> list[str]:
        """What was passed over or assumed, in the columns that have been asked for so far."""
        return list(filter(None, dict.fromkeys([self.layout.advice, *self.layout.notes])))

    def column(self, name: str, kind: ColumnKind | None = None) -> Column:
        """A column by name or number, read as `kind` or else as whatever it holds."""
        return self._column(self.position(name), kind)

    def text(self, name: str) -> pl.Series:
        """A column's cells, as the file has them."""
        return self._series(self.position(name))

    def names_in(self, lists: Sequence[str]) -> list[str]:
        """Resolve comma-separated column lists. One that is itself a column name is not split."""
        parts = ([text] if folded(text) in self._by_key else text.split(",") for text in lists)
        found = (self.position(name) for names in parts for name in names if name.strip())
        return [self.names[n] for n in dict.fromkeys(found)]

    def position(self, name: str) -> int:
        """Where the column is that has this name, or else this number, counting from 1."""
        if (found := self._named(name)) is not None:
            return found
        if name.strip().isdecimal() and 0 < int(name) <= len(self.names):
            return int(name) - 1
        raise InputError(self._lacking([name]))

    def inputs(
        self, trained: Sequence[TrainedColumn], named: bool = True, targets: Sequence[str] = ()
    ) -> list[Column]:
        """A model's columns, read as they were in training. The `targets` are not among them."""
        places = self._places([column.name for column in trained], named, targets)
        return [
            Column(column.name, column.kind, np.full(len(self), np.nan))
            if column.was_empty
            else replace(self._column(n, column.kind, column.spelling), name=column.name)
            for n, column in zip(places, trained, strict=True)
        ]

    def classes(self, name: str, known: Sequence[str]) -> Column:
        """A target, whose levels are the `known` classes and then any others."""
        column, find = self._column(self.position(name), ColumnKind.CATEGORY, ""), Matcher(known)
        places = {
            text: find(text) for text in column.levels if text in known or text not in NO_LABEL
        }
        others = [text for text, place in places.items() if place < 0]
        places |= {text: len(known) + n for n, text in enumerate(others)}
        values = np.array([places.get(text, -1) for text in (*column.levels, "")], np.int32)
        return replace(column, values=values[column.values], levels=(*known, *others))

    def without_totals(self) -> Table:
        layout, numbers = self._file.layout, {}
        for n in dict.fromkeys(layout.amounts[:4] + layout.amounts[-4:]):
            numbers[n] = np.full(len(self), np.nan)
            with suppress(CellError):  # it may be the column that holds the totals' labels
                numbers[n] = self._parse(n, ColumnKind.NUMBER, None).values
        if not numbers:
            return self
        leading = range(min(len(self.names), 4))
        texts = [
            self._cells[str(n)] for n in leading if n not in numbers or np.isnan(numbers[n][0])
        ]
        found = self._file.totals.find(list(numbers.values()), texts, self.lines)
        if not found.any():
            return self
        total, lines = count(int(found.sum()), "total"), list(map(str, self.lines[found]))
        layout.notes.append(f"Passed over {total} of other rows ({layout.unit} {listed(lines)}).")
        return Table(self._file, self._cells.filter(~found))

    def _places(self, names: list[str], named: bool, targets: Sequence[str]) -> list[int]:
        width = len(self.names)
        numbers = [int(name) for name in names if name.isdecimal() and not named]
        if self.has_header and not numbers:
            places = [n for name in names if (n := self._named(name)) is not None]
            if len(set(places)) == len(names):
                return places
            if named:
                absent = [name for name in names if self._named(name) is None]
                raise InputError(self._lacking(absent or names))
        skipped = {self.position(name) for name in targets}
        if len(others := [n for n in range(width) if n not in skipped]) == len(names):
            return others
        # A model of a headerless file knows its columns' positions. They hold in a file with
        # more columns too, unless a target to their left may have been taken out.
        if len(numbers) == len(names) and 0 < min(numbers) <= max(numbers) <= width:
            places = [number - 1 for number in numbers]
            unshifted = bool(targets) or max(numbers) == len(names)
            if (unshifted or width <= max(numbers) + 1) and skipped.isdisjoint(places):
                return places
        besides = f" besides the target{'s' * (len(skipped) > 1)}" if skipped else ""
        why = "the model's columns have no names" if self.has_header else "it has no header"
        raise InputError(
            f"{self.source} has {len(others)} columns{besides}, and the model takes {len(names)}; "
            f"they are matched by position, since {why}"
        )

    @cached_property
    def _by_key(self) -> dict[str, list[int]]:
        places = defaultdict(list)
        for n, name in enumerate(self.names):
            places[folded(name)].append(n)
        return dict(places)

    def _named(self, name: str) -> int | None:
        alike = self._by_key.get(folded(name), [])
        if exact := [n for n in alike if self.names[n] == name.strip()]:
            return exact[0]
        if len(alike) > 1:
            names = " and ".join(repr(self.names[n]) for n in alike)
            raise InputError(f"{self.source} has both {names}, so {name!r} could be either")
        return alike[0] if alike else None

    def _lacking(self, names: list[str]) -> str:
        lack = f"{self.source} has no column {listed([repr(name[:60]) for name in names], 12)}"
        if not self.has_header:
            return f"{lack}; it has no header, so give a position from 1 to {len(self.names)}"
        if close := difflib.get_close_matches(folded(names[0]), self._by_key, n=1):
            return f"{lack}; did you mean {self.names[self._by_key[close[0]][0]]!r}?"
        return f"{lack}; it has {listed([repr(name[:60]) for name in self.names], 12)}"

    def _series(self, n: int) -> pl.Series:
        series = self._cells.to_series(n).alias(self.names[n])
        if series.dtype.is_nested() or series.dtype in (pl.Binary, pl.Object):
            raise InputError(
                f"{self.source}, column {self.names[n]!r} holds {series.dtype}, "
                "not single values; leave it out"
            )
        return series

    def _column(self, n: int, kind: ColumnKind | None, trained: str | None = None) -> Column:
        file, unit = self._file, self._file.layout.unit
        try:
            column = self._parse(n, kind, trained)
        except CellError as error:
            fix = "correct or empty the cell, or name it in --missing"
            if error.assumptions:
                fix = "add " + " or ".join(f"--assume {choice}" for choice in error.assumptions)
            elif kind is None:
                fix += "; or name the column in --drop or --categorical"
            cause = (
                f"{self.source}, {unit} {self.lines[error.row]}, column {self.names[n]!r} has "
                f"{error.text[:60]!r}, but {error}"
            )
            option, values = "assume", error.assumptions
            if not values:
                option, values = "missing", (error.text,)
            raise OptionError(f"{cause}; {fix}", cause, option, values, error.text) from None
        # Earlier chunks have already been returned, so the format must not change mid-file.
        way = _way(column.spelling)
        if way and _way(file.spellings.setdefault((n, column.kind), column.spelling)) != way:
            raise InputError(
                f"{self.source}, column {column.name!r} spells its {column.kind}s in another way "
                f"after {unit} {self.lines[0]} than was assumed before; add --assume"
            )
        file.layout.notes += column.notes
        return column

    def _parse(self, n: int, kind: ColumnKind | None, trained: str | None) -> Column:
        cells, file, missing = self._series(n), self._file, self._file.hints.missing
        if cells.dtype == pl.Decimal:  # NumPy has none
            cells = cells.cast(pl.Float64)
        too_long = cells.dtype.is_integer() and (cells.cast(pl.Float64).abs() > 2**53).any()
        if cells.dtype in (pl.String, pl.Int128) or too_long:
            assumed = [
                numerals.spelling(_MARKS[a], True) if a in _MARKS else a for a in file.hints.assume
            ]
            spellings = [
                file.spellings.get((n, kind), ""),
                *assumed,
                *file.layout.spellings,
                trained or "",
            ]
            if file.layout.decimal_point and _way(trained or "") != numerals.COMMA:
                spellings.append(numerals.PLAIN)
            if n not in self._texts:
                self._texts[n] = TextColumn(cells.cast(pl.String), missing)
            column = self._texts[n].typed(spellings, kind, trained)
        else:
            column = frames.typed(cells.name, cells, kind, trained)
        return column.without(missing) if missing else column


def read_table(source: Path | bytes, hints: Hints = Hints(), name: str = "") -> Table:
    """The whole of a file, of standard input (`Path("-")`), or of an upload called `name`."""
    (table,) = read_parts(source, hints, name, fewest_rows=sys.maxsize)
    return table


def read_parts(
    source: Path | bytes, hints: Hints = Hints(), name: str = "", fewest_rows: int = 500
) -> Iterator[Table]:
    """The same table, a few megabytes at a time."""
    name = name or ("the table" if isinstance(source, bytes) else str(source))
    name = "standard input" if name == "-" else name
    try:
        with sources.opened(source, hints) as (layout, batches):
            file, held, empty = (
                _File(name, layout, hints, Totals(hints.labels, layout.unit)),
                [],
                True,
            )
            for batch in filter(len, batches):
                held.append(batch)
                empty = False
                if sum(map(len, held)) >= fewest_rows:
                    yield Table(file, pl.concat(held)).without_totals()
                    held.clear()
            if empty:
                raise InputError("it has no rows of data")
            if held:
                yield Table(file, pl.concat(held)).without_totals()
    except OptionError as error:
        message, cause = (f"{name} cannot be read: {why}" for why in (error, error.cause))
        raise OptionError(message, cause, error.option, error.values, error.cell) from None
    except InputError as error:
        raise InputError(f"{name} cannot be read: {error}") from None


def _way(spelling: str) -> str:
    """The decimal mark, or the order of day and month."""
    return numerals.marks_and_unit(spelling)[0][-1:] or spelling
