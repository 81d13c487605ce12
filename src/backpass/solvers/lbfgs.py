"""Limited-memory BFGS, with a line search for the weak Wolfe conditions."""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass

import numpy as np

from backpass.common import checks
from backpass.engine.machine.memory import CACHE_LINE, aligned_zeros
from backpass.engine.quasi_newton import Pairs, turn
from backpass.solvers.problem import Problem
from backpass.solvers.search import FullBatchSearch, Memory, Search, Solver
from backpass.solvers.stop import Stop

SUFFICIENT_DECREASE, SUFFICIENT_FLATTENING, MOST_TRIALS = 1e-4, 0.9, 25


@dataclass(frozen=True)
class LBFGS(Solver):
    """Δw = −α B⁻¹ ∇J, where B estimates the Hessian from the last `history` steps.

    A line search finds α, so there is no learning rate. Choose it for smooth activations and
    up to some tens of thousands of rows, when there are too many weights for Levenberg–Marquardt.
    """

    history: int = 30

    def __post_init__(self) -> None:
        checks.whole("history", self.history)

    def start(
        self, problem: Problem, stop: Stop, seed: int | None, threads: int | None, memory: Memory
    ) -> Search:
        return _Search(problem, stop, threads, self.history)


class _Search(FullBatchSearch):
    def __init__(self, problem: Problem, stop: Stop, threads: int | None, history: int) -> None:
        super().__init__(problem, stop, threads)
        size, self.direction = len(self.weights), self.vector()
        spacing, history = size + -size % CACHE_LINE, min(history, stop.epochs)
        self.pairs = Pairs(
            size=size,
            spacing=spacing,
            capacity=history,
            s=aligned_zeros(history * spacing, self.dtype),
            y=aligned_zeros(history * spacing, self.dtype),
            rho=np.zeros(history),
            alpha=np.zeros(history),
            downhill=self.objective.downhill,
            downhill_before=self.vector(),
            direction=self.direction,
        )
        self.turn = turn.bind(self.dtype)

    def steps(self) -> Iterator[None]:
        pairs, J = self.pairs, self.objective()
        while True:
            self.turn(pairs.address)
            pairs.length, lower = yield from self._line_search(J)
            if pairs.length == 0 and pairs.count:  # the pairs mislead; try the plain gradient
                self.trial[:], pairs.count = self.weights, 0
                self.objective()
                continue
            self.close_epoch(J, pairs.norm, moved=pairs.length > 0)
            J = lower
            yield

    def _line_search(self, J: float) -> Generator[None, None, tuple[float, float]]:
        """A step length that lowers J, and J there; or 0 if there is none."""
        descent = self._descent()
        length, short, long = 1.0, 0.0, math.inf
        for trial in range(MOST_TRIALS if descent > 0 else 0):
            np.multiply(self.direction, length, out=self.trial)
            self.trial += self.weights
            lower = self.objective()
            if lower < J and lower <= J - SUFFICIENT_DECREASE * length * descent:
                flat_enough = self._descent() <= SUFFICIENT_FLATTENING * descent
                if flat_enough or long < math.inf or trial == MOST_TRIALS - 1:
                    return length, lower
                short, length = length, 3 * length
            elif short:
                long, length = length, short
            else:  # to the lowest point of a parabola through what is known
                bend = lower - J + length * descent
                shrink = length * descent / (2 * bend) if bend > 0 else 0.1
                long, length = length, length * min(max(shrink, 0.1), 0.5)
            yield
        return 0.0, J

    def _descent(self) -> float:
        """How fast J falls along the direction, where it was last evaluated."""
        return float(np.einsum("i,i", self.direction, self.objective.downhill))
