"""A typed column: the one form in which a table reaches a model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from backpass.common.errors import InputError
from backpass.tables import numerals

MOST_COLUMNS = 20_000


class ColumnKind(StrEnum):
    NUMBER = "number"
    DATE = "date"
    CATEGORY = "category"


class TrainedColumn(Protocol):
    """What a model remembers of one of its columns."""

    @property
    def name(self) -> str: ...
    @property
    def kind(self) -> ColumnKind: ...
    @property
    def spelling(self) -> str: ...
    @property
    def was_empty(self) -> bool: ...


@dataclass(frozen=True, eq=False)
class Column:
    """Numbers, or days since 1970 (UTC), with NaN for a missing value.

    A category's values are instead positions in `levels`, with −1 for a missing value.
    """

    name: str
    kind: ColumnKind
    values: NDArray[Any]
    levels: tuple[str, ...] = ()
    spelling: str = ""  # how a file wrote its numbers or dates, for reading the next one alike
    respellings: Mapping[str, str] = field(default_factory=dict)  # variant spelling -> level
    notes: tuple[str, ...] = ()  # what was assumed in reading it

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | NDArray[Any]) -> Self:
        return replace(self, values=self.values[rows])

    @property
    def was_empty(self) -> bool:
        return bool(self.missing.all()) and self.kind != ColumnKind.CATEGORY

    @property
    def missing(self) -> NDArray[np.bool_]:
        return self.values < 0 if self.kind == ColumnKind.CATEGORY else np.isnan(self.values)

    def without(self, missing: Sequence[str]) -> Self:
        """A copy in which cells that equal one of `missing`, as text or number, are missing."""
        if self.kind == ColumnKind.CATEGORY:
            gone = [n for n, level in enumerate(self.levels) if level in missing]
            return replace(self, values=np.where(np.isin(self.values, gone), -1, self.values))
        gaps = np.isin(self.values, numerals.among(missing)) & (self.kind == ColumnKind.NUMBER)
        return replace(self, values=np.where(gaps, np.nan, self.values))


class CellError(InputError):
    """A cell that cannot be read. The caller knows where `row` is, and completes the message."""

    def __init__(self, row: int, text: str, problem: str, assumptions: tuple[str, ...] = ()):
        super().__init__(problem)
        self.row, self.text, self.assumptions = row, text, assumptions


def categories(name: str, labels: list[str], codes: NDArray[Any]) -> Column:
    """The column whose row n holds `labels[codes[n]]`. The label "" is a missing value."""
    levels = {label: n for n, label in enumerate(sorted(set(labels) - {""}))}
    positions = np.array([levels.get(label, -1) for label in labels], np.int32)
    return Column(name, ColumnKind.CATEGORY, positions[codes], tuple(levels))


def finite(column: Column) -> Column:
    if (infinite := np.isinf(column.values)).any():
        row = int(infinite.argmax())
        raise CellError(row, str(column.values[row]), "a model cannot use an infinite value")
    return column
