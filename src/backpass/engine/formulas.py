"""A formula of one number and some constants, compiled to run along the rows of a matrix.

It is computed in float64 and rounded after every operation, so the bits are NumPy's. Compiling
one takes milliseconds, since Numba plays no part.
"""

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from backpass.common.checks import Floats
from backpass.engine.machine.mapping import LANES, compile_map
from backpass.engine.machine.memory import CACHE_LINE, address_of

_SIGNATURE = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 7)


def padded(rows: int, columns: int, dtype: DTypeLike) -> Floats:
    """An empty matrix. Rows are an odd number of vectors long, to spread over the cache's sets."""
    step = (-(-columns // LANES) | 1) * LANES
    block = np.empty(rows * step + LANES, dtype)
    skip = -address_of(block) % CACHE_LINE // block.itemsize
    return block[skip : skip + rows * step].reshape(rows, step)


@functools.cache
def _compiled(formula: Callable[..., Any], constants: int, bits: int) -> Callable[..., None]:
    return _SIGNATURE(compile_map(formula, constants, bits))


class Formula:
    """Sets `target[places[n]]` to `formula(xp, source[origins[n]], *constants[:, n])`."""

    def __init__(
        self,
        formula: Callable[..., Any],
        places: Sequence[int] | NDArray[np.intp],
        origins: Sequence[int] | NDArray[np.intp],
        constants: Floats,
    ) -> None:
        self._formula = formula
        self._places, self._origins = np.array(places, np.int64), np.array(origins, np.int64)
        self._constants = np.ascontiguousarray(constants.T, float)

    def __call__(self, target: Floats, source: Floats) -> None:
        """Both come from `padded`, with as many columns. The source is float64."""
        run = _compiled(self._formula, self._constants.shape[1], 8 * target.itemsize)
        arrays = target, source, self._places, self._origins, self._constants
        run(*map(address_of, arrays), len(self._places), source.shape[1])
