"""Solving (H + diag ridge + shift I) x = g for a symmetric H, on the engine's matrix product.

LAPACK rounds differently for each number of BLAS threads, and that number is one setting for the
whole process, which a thread cannot safely change. So a seed would not fix the result.
"""

import math

from backpass.engine.machine.jit import Entry, inlined
from backpass.engine.machine.matrices import Matrix, product, transposed
from backpass.engine.machine.memory import Reals, Struct, struct

BLOCK = 32


@struct
class System(Struct):
    """A x = g, where A = H + diag ridge + shift I. Only the upper triangle of H is used."""

    size: int
    H: Reals
    ridge: Reals
    shift: float
    g: Reals

    # Starts as −[A | g | I], and ends as U⁻ᵀ [A | g | I] = [U | U⁻ᵀ g | U⁻ᵀ], where A = UᵀU.
    values: Reals
    columns: int  # size + 1 leaves I out
    x: Reals
    solved: bool  # false if A is not positive definite


@inlined
def _load(s: System) -> None:
    for j in range(s.size):
        row, H = s.values + j * s.columns, s.H + j * s.size
        for k in range(s.size):
            row[k] = -H[k]
        row[j] -= s.ridge[j] + s.shift
        row[s.size] = -s.g[j]
        for k in range(s.size + 1, s.columns):
            row[k] = -1.0 if k == s.size + 1 + j else 0.0


@inlined
def _eliminate(s: System, first: int, stop: int, above: int) -> None:
    """Update rows `first` to `stop` with the already factorised rows `above` to `first`."""
    width, corner = s.columns - first, s.values + (above * s.columns + first)
    rows = Matrix(s.values + (first * s.columns + first), stop - first, width, s.columns, 1)
    multipliers = Matrix(corner, first - above, stop - first, s.columns, 1)
    product(rows, transposed(multipliers), Matrix(corner, first - above, width, s.columns, 1), rows)


@Entry
def solve(s: System) -> None:
    _load(s)
    s.solved = False
    for j in range(s.size):
        if j % BLOCK == 0:
            _eliminate(s, j, min(j + BLOCK, s.size), 0)
        _eliminate(s, j, j + 1, j - j % BLOCK)
        row = s.values + j * s.columns
        if not row[j] < 0:
            return
        factor = -1 / math.sqrt(-row[j])
        for k in range(j, s.columns):
            row[k] *= factor
    for j in range(s.size - 1, -1, -1):
        row = s.values + j * s.columns
        rest = row[s.size]
        for k in range(j + 1, s.size):
            rest -= row[k] * s.x[k]
        s.x[j] = rest / row[j]
    s.solved = True
