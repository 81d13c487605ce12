"""A typed column: the one form in which a table reaches a model."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

MOST_COLUMNS = 20_000


class Kind(StrEnum):
    NUMBER = "number"
    DATE = "date"
    CATEGORY = "category"


class Expected(Protocol):
    """What a model remembers of one of its columns."""

    @property
    def name(self) -> str: ...
    @property
    def kind(self) -> Kind: ...
    @property
    def spelling(self) -> str: ...


@dataclass(frozen=True, eq=False)
class Column:
    """Numbers, or days since 1970 (UTC), with NaN for a missing value.

    A category's values are instead positions in `levels`, with −1 for a missing value.
    """

    name: str
    kind: Kind
    values: NDArray[Any]
    levels: tuple[str, ...] = ()
    spelling: str = ""  # how a file wrote its numbers or dates, for reading the next one alike

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | NDArray[Any]) -> Self:
        return replace(self, values=self.values[rows])

    @property
    def missing(self) -> NDArray[np.bool_]:
        return self.values < 0 if self.kind == Kind.CATEGORY else np.isnan(self.values)
