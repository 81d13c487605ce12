"""The Gauss–Newton matrix GᵀG, summed in tiles so that memory does not grow with the rows."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from backpass.common.checks import Floats
from backpass.engine.jacobian import Jacobian, add_curvature
from backpass.engine.machine import cholesky
from backpass.engine.machine.jit import CORES
from backpass.engine.machine.memory import aligned_zeros
from backpass.engine.state import Goal
from backpass.solvers.problem import Problem

TILE = 240  # not a power of two, which would put every row of Gᵀ in the same cache sets
THREAD_WORK = 1e7  # the least work, as rows × outputs × weights², that is worth a thread
ROUND_WORK = 1e9  # the most that a thread does without a chance to pause


class Curvature:
    """The upper triangle of the Gauss–Newton matrix, at the current contents of `weights`."""

    def __init__(self, problem: Problem, weights: Floats, threads: int | None) -> None:
        size, rows = len(weights), problem.rows
        per_row = problem.network.sizes[-1] * size**2
        if rows * per_row > 100 * THREAD_WORK and size < 1000:
            count = 4
        else:
            count = 2 if rows * per_row > 2 * THREAD_WORK else 1
        tile = min(TILE, -(-rows // count))
        part_rows = min(tile * max(int(ROUND_WORK // (tile * per_row)), 1), -(-rows // count))
        self._rounds = [
            [range(rows)[first + n * part_rows :][:part_rows] for n in range(count)]
            for first in range(0, rows, count * part_rows)
        ]
        self._parts = [_PartialSum(problem, weights, tile) for _ in range(count)]
        self.H = np.zeros((size, size))
        self._scale = problem.scale(problem.data)
        workers = min(threads or CORES, count)
        self._map = ThreadPoolExecutor(workers).map if workers > 1 else map

    def __call__(self) -> Iterator[None]:
        """Compute `H` in place, yielding wherever the caller may pause."""
        self.H.fill(0)
        for ranges in self._rounds:
            for sums in self._map(_PartialSum.compute, self._parts, ranges):
                self.H += sums
            yield
        self.H *= self._scale


class _PartialSum:
    def __init__(self, problem: Problem, weights: Floats, tile: int) -> None:
        size, dtype = len(weights), weights.dtype
        self.shard = problem.workspace(weights, tile, one_tile=True).shards[0]
        self.shard.set(patterns=problem.patterns(problem.data), goal=Goal.JACOBIAN)
        self.sums = aligned_zeros(size * size, dtype).reshape(size, size)
        self.job = Jacobian(
            shard=self.shard,
            size=size,
            first_bias=size - sum(problem.network.sizes[1:]),
            values=aligned_zeros(size * self.shard.capacity, dtype),
            sums=self.sums,
        )
        self.add_curvature = add_curvature.bind(dtype)

    def compute(self, rows: range) -> Floats:
        self.sums.fill(0)
        self.shard.start, self.shard.stop = rows.start, rows.stop
        self.add_curvature(self.job.address)
        return self.sums


class DampedSystem:
    """(H + diag ridge + shift I) x = g, at the current contents of these float64 arrays."""

    def __init__(self, H: Floats, ridge: Floats, g: Floats, with_trace: bool = False) -> None:
        size = len(H)
        columns = 2 * size + 1 if with_trace else size + 1
        self._values = aligned_zeros(size * columns, H.dtype).reshape(size, columns)
        self._x = np.empty(size)
        self._system = cholesky.System(size=size, H=H, ridge=ridge, g=g, x=self._x)
        self._system.set(values=self._values)
        self._solve = cholesky.solve.bind(H.dtype)

    def solve(self, shift: float) -> Floats | None:
        """x, which the next call overwrites; or None if the matrix is not positive definite."""
        return self._x if self._factorise(shift, len(self._x) + 1) else None

    def trace_of_inverse(self, shift: float) -> float | None:
        """None if the matrix is not positive definite. It needs `with_trace`."""
        if not self._factorise(shift, self._values.shape[1]):
            return None
        inverse_factor = self._values[:, len(self._x) + 1 :]
        return float(np.einsum("ij,ij", inverse_factor, inverse_factor))

    def _factorise(self, shift: float, columns: int) -> bool:
        self._system.shift, self._system.columns = shift, columns
        self._solve(self._system.address)
        return bool(self._system.solved)
