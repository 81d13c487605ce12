"""Rows to learn from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from numpy.typing import NDArray

from backpass.common.checks import Floats
from backpass.model import splits
from backpass.tables.columns import Column


@dataclass(frozen=True, eq=False)
class Examples:
    """Each array has a value for each row."""

    columns: Sequence[Column]
    y: NDArray[Any]
    weights: Floats | None = None
    groups: NDArray[Any] | None = None  # rows of one group are held out together
    order: NDArray[Any] | None = None  # in time

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: slice | NDArray[Any]) -> Self:
        extras = (None if v is None else v[rows] for v in (self.weights, self.groups, self.order))
        return type(self)([column[rows] for column in self.columns], self.y[rows], *extras)

    def without_zero_weights(self) -> Self:
        return self if self.weights is None or self.weights.all() else self[self.weights > 0]

    @cached_property
    def split_groups(self) -> NDArray[Any] | None:
        """What a split must keep together: the groups, or else any copies of a row."""
        if self.groups is None and self.order is None:
            return splits.copies(self.columns, self.y)
        return self.groups
