"""`Lookup`: one-hot and piecewise-linear inputs, given by their indices."""

import copy
from collections.abc import Sequence
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from backpass.common import checks
from backpass.common.checks import Floats, Positions
from backpass.common.errors import InputError

_DOUBLE = np.dtype(np.float64)


class Lookup:
    """Inputs given by index, to pass as X. Their cost does not grow with the number of levels.

    Column c stands for `sizes[c]` inputs of the network. Input `index` of them is 1 − fraction,
    the next is the fraction, and the rest are 0. Without fractions, that is one-hot encoding.
    With them, the first layer interpolates linearly between the weights of two knots.

    `train`, `gradient` and `Network.predict` take it. `len(X)` counts its rows, and `X[rows]`
    selects some by a slice, a mask or their numbers.

    Parameters
    ----------
    indices : array-like of int, of shape (n_rows, n_columns)
        Each category's level, or the knot at or below each number, from 0. For one column it
        may be 1-D.
    sizes : sequence of int
        The number of levels or knots in each column.
    fractions : array-like of shape (n_rows, n_columns), optional
        How far each number lies towards the next knot, from 0 to 1. It is 0 for a category, and
        at the last knot.
    numbers : array-like of shape (n_rows, n_numbers), optional
        Ordinary inputs, which follow those of the columns. For one it may be 1-D.

    Raises
    ------
    InputError
        If an index or a fraction is out of range, a number is not finite, or the shapes differ.

    Examples
    --------
    >>> import backpass as bp
    >>> X = bp.Lookup([[2, 0], [0, 1]], sizes=[3, 2], fractions=[[0, 0.25], [0, 0]])
    >>> X.dense().tolist()
    [[0.0, 0.0, 1.0, 0.75, 0.25], [1.0, 0.0, 0.0, 0.0, 1.0]]
    >>> bp.Network.random([X.n_inputs, 4, 1], seed=0).predict(X).shape
    (2, 1)
    """

    def __init__(
        self,
        indices: ArrayLike,
        sizes: Sequence[int],
        fractions: ArrayLike | None = None,
        numbers: ArrayLike | None = None,
    ) -> None:
        counts = _checked_sizes(sizes)
        index = _checked_indices(indices, counts)
        fraction = _checked_fractions(fractions, index, counts)
        plain = _checked_numbers(numbers, len(index))
        self._n_numbers: int = plain.shape[1]
        self._n_inputs: int = int(counts.sum()) + self._n_numbers

        # Each row becomes entries: the positions of the inputs that may not be 0, and their values.
        lower, between = index + (counts.cumsum() - counts), fraction.any(axis=0)
        upper = (lower + (fraction > 0))[:, between]  # so that the last knot names none beyond it
        last = np.broadcast_to(np.arange(counts.sum(), self._n_inputs), plain.shape)
        self._positions = np.ascontiguousarray(np.hstack([lower, upper, last]))
        self._values = np.ascontiguousarray(np.hstack([1 - fraction, fraction[:, between], plain]))

    @property
    def n_inputs(self) -> int:
        """int: The number of input units that a network needs: the width of `dense()`."""
        return self._n_inputs

    def dense(self, dtype: DTypeLike = "float64") -> Floats:
        """Write out the same inputs as an ordinary array.

        Parameters
        ----------
        dtype : {"float64", "float32"}, default "float64"
            The precision of the array.

        Returns
        -------
        ndarray of shape (n_rows, n_inputs)
            The inputs of each column in turn, and then the numbers.
        """
        checks.choice("dtype", np.dtype(dtype).name, ("float32", "float64"))
        X = np.zeros((len(self), self.n_inputs), dtype)
        np.add.at(X, (np.arange(len(self))[:, None], self._positions), self._values)
        return X

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, rows: slice | ArrayLike) -> Self:
        chosen = np.arange(len(self))[rows]  # type: ignore[index]
        if chosen.ndim != 1:
            raise TypeError(f"select a Lookup's rows by a slice, a mask or a list, not {rows!r}")
        part = copy.copy(self)
        part._positions, part._values = self._positions[chosen], self._values[chosen]
        return part

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("a Lookup is not an array; its dense() gives one")

    def __repr__(self) -> str:
        return f"<Lookup of {len(self):,} rows, for {self.n_inputs:,} inputs>"


def entries(name: str, X: Lookup, n_inputs: int, dtype: np.dtype[Any]) -> tuple[Floats, Positions]:
    """The entries' values and positions, as the engine reads them, checked against a network."""
    if X.n_inputs != n_inputs:
        raise InputError(
            f"{name} is a Lookup for {X.n_inputs:,} input(s), but the network has {n_inputs:,} "
            "input unit(s)"
        )
    if len(X) and X._n_numbers and dtype != _DOUBLE:
        checks.finite(f"{name}'s numbers", X._values[:, -X._n_numbers :], dtype)
    return np.ascontiguousarray(X._values, dtype), np.ascontiguousarray(X._positions)


def _columns(array: Any) -> Any:
    return array[:, None] if array.ndim == 1 else array


def _checked_sizes(sizes: Sequence[int]) -> Positions:
    if np.ndim(sizes) != 1 or len(sizes) == 0:
        raise InputError(f"sizes must list the levels or knots of each column, not {sizes!r}")
    for size in sizes:
        checks.whole("each of the sizes", size)
    if (total := sum(map(int, sizes))) >= 2**31:
        raise InputError(f"the sizes add up to {total:,}, which is more than any network's inputs")
    return np.array(sizes, np.int64)


def _checked_indices(indices: ArrayLike, sizes: Positions) -> Positions:
    # float64 holds every valid index exactly, and a data frame may well give them as floats.
    index = _columns(checks.floats("indices", indices, _DOUBLE))
    if index.shape[1:] != sizes.shape:
        raise InputError(f"indices has shape {index.shape}, but sizes lists {len(sizes)} column(s)")
    valid = (index >= 0) & (index < sizes) & (index == np.floor(index))
    if not valid.all():
        row, column = np.argwhere(~valid)[0]
        raise InputError(
            f"indices[{row}, {column}] is {index[row, column]:.15g}, but it must be a whole number "
            f"from 0 to {sizes[column] - 1}"
        )
    return np.asarray(index, np.int64)


def _checked_fractions(fractions: ArrayLike | None, index: Positions, sizes: Positions) -> Floats:
    if fractions is None:
        return np.zeros(index.shape)
    fraction = _columns(checks.floats("fractions", fractions, _DOUBLE))
    if fraction.shape != index.shape:
        raise InputError(f"fractions has shape {fraction.shape}, but indices has {index.shape}")
    has_next = index < sizes - 1
    valid = (fraction >= 0) & (fraction <= has_next)
    if not valid.all():
        row, column = np.argwhere(~valid)[0]
        allowed = "from 0 to 1" if has_next[row, column] else "0 at a column's last index"
        raise InputError(
            f"fractions[{row}, {column}] is {fraction[row, column]:g}, but it must be {allowed}"
        )
    return np.asarray(fraction, _DOUBLE)


def _checked_numbers(numbers: ArrayLike | None, rows: int) -> Floats:
    if numbers is None:
        return np.zeros((rows, 0))
    plain: Floats = _columns(checks.floats("numbers", numbers, _DOUBLE))
    if plain.ndim != 2 or len(plain) != rows:
        raise InputError(f"numbers has shape {plain.shape}, but indices has {rows} row(s)")
    if plain.size:
        checks.finite("numbers", plain, _DOUBLE)
    return plain
