"""The Gauss–Newton matrix GᵀG, summed in tiles so that memory does not grow with the rows."""

from collections.abc import Generator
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
        self._scale = problem.scale(problem.data)
        workers = min(threads or CORES, count)
        self._map = ThreadPoolExecutor(workers).map if workers > 1 else map

    def __call__(self) -> Generator[None, None, Floats]:
        """Return the matrix, yielding wherever the caller may pause."""
        H = np.zeros(self._parts[0].sums.shape)
        for ranges in self._rounds:
            for sums in self._map(_PartialSum.compute, self._parts, ranges):
                H += sums
            yield
        H *= self._scale
        return H


class _PartialSum:
    def __init__(self, problem: Problem, weights: Floats, tile: int) -> None:
        size, dtype = len(weights), weights.dtype
        self.shard = problem.workspace(weights, tile, one_tile=True).shards[0]
        self.shard.set(patterns=problem.patterns(problem.data), goal=Goal.JACOBIAN)
        self.sums = np.zeros((size, size), dtype)
        self.job = Jacobian(
            shard=self.shard,
            size=size,
            first_bias=size - sum(problem.network.sizes[1:]),
            values=aligned_zeros(size * self.shard.capacity, dtype),
            sums=self.sums,
        )
        self.add_curvature = add_curvature.bind(dtype)

    def compute(self, rows: range) -> Floats:
        self.sums[:] = 0
        self.shard.start, self.shard.stop = rows.start, rows.stop
        self.add_curvature(self.job.address)
        return self.sums


def solve(
    H: Floats, ridge: Floats | float, g: Floats, with_trace: bool = False
) -> tuple[Floats | None, float]:
    """(H + ridge)⁻¹ g, or None if that is not positive definite; and the inverse's trace, or 0."""
    size = len(H)
    columns = 2 * size + 1 if with_trace else size + 1  # H, g, and for the trace an identity
    values, x = np.zeros((size, columns)), np.empty(size)
    np.negative(H, out=values[:, :size])
    values[:, size] = -g
    diagonal, inverse_factor = np.arange(size), values[:, size + 1 :]
    values[diagonal, diagonal] -= ridge
    np.fill_diagonal(inverse_factor, -1)
    system = cholesky.System(values=values, size=size, columns=columns, x=x)
    cholesky.solve.bind(values.dtype)(system.address)
    return x if system.solved else None, float(np.einsum("ij,ij", inverse_factor, inverse_factor))
