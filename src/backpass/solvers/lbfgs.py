"""Limited-memory BFGS, with a line search for the weak Wolfe conditions."""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass

import numpy as np

from backpass.common import checks
from backpass.engine.machine.memory import CACHE_LINE, aligned_zeros
from backpass.engine.monitor import StopCode
from backpass.engine.quasi_newton import (
    CorrectionPairs,
    measure_descent,
    place_trial,
    update_direction,
)
from backpass.solvers.problem import Problem
from backpass.solvers.search import FullBatchSearch, Memory, Search, Solver
from backpass.solvers.stop import Stop

SUFFICIENT_DECREASE, CURVATURE_CONDITION = 1e-4, 0.9  # Wolfe's c₁ and c₂
MOST_TRIALS = 25


@dataclass(frozen=True)
class LBFGS(Solver):
    """Limited-memory BFGS: Δw = −α B⁻¹ ∇J, where B estimates the Hessian from recent steps.

    A line search finds α, so there is no learning rate. One accepted step is one epoch. Choose it
    for smooth activations and up to some tens of thousands of rows, when there are too many
    weights for Levenberg–Marquardt.

    Parameters
    ----------
    history : int, default 30
        How many recent steps B is estimated from.
    evaluations : int, optional
        End the run, with the reason "epochs", after the step that brings the evaluations of J to
        this many. `Run.memory["evaluations"]` then has their number.

    Examples
    --------
    >>> import backpass as bp
    >>> X, T = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-1, 1, 1, -1]
    >>> net = bp.Network.random([2, 4, 1], seed=0)
    >>> bp.train(net, X, T, bp.LBFGS(), bp.Stop(loss=0.01)).converged
    True
    """

    history: int = 30
    evaluations: int | None = None

    def __post_init__(self) -> None:
        checks.whole("history", self.history)
        if self.evaluations is not None:
            checks.whole("evaluations", self.evaluations)

    def start(
        self, problem: Problem, stop: Stop, seed: int | None, threads: int | None, memory: Memory
    ) -> Search:
        return _Search(problem, stop, threads, self)


class _Search(FullBatchSearch):
    def __init__(self, problem: Problem, stop: Stop, threads: int | None, solver: LBFGS) -> None:
        super().__init__(problem, stop, threads)
        self.most_evaluations = solver.evaluations or math.inf
        size = len(self.weights)
        spacing = size + -size % CACHE_LINE  # rounded up, so that each vector is aligned
        history = min(solver.history, stop.epochs)
        self.pairs = CorrectionPairs(
            size=size,
            spacing=spacing,
            capacity=history,
            s=aligned_zeros(history * spacing, self.dtype),
            y=aligned_zeros(history * spacing, self.dtype),
            rho=np.zeros(history),
            alpha=np.zeros(history),
            weights=self.weights,
            trial=self.trial,
            negative_gradient=self.objective.downhill,
            previous_negative_gradient=self.vector(),
            direction=self.vector(),
        )
        self.update_direction = update_direction.bind(self.dtype)
        self.place_trial = place_trial.bind(self.dtype)
        self.measure_descent = measure_descent.bind(self.dtype)

    def steps(self) -> Iterator[None]:
        pairs, J = self.pairs, self.objective()
        while True:
            self.update_direction(pairs.address)
            pairs.length, trial_J = yield from self._line_search(J)
            if pairs.length == 0 and pairs.count:  # no step found: restart from the plain gradient
                self.trial[:], pairs.count = self.weights, 0
                self.objective()
                continue
            self.close_epoch(J, pairs.norm, moved=pairs.length > 0)
            if self._is_spent and not self.monitor.stop_code:
                self.monitor.stop_code = StopCode.EPOCHS
            J = trial_J
            yield

    def memory(self) -> Memory:
        return {"evaluations": self.objective.calls} if self._is_spent else {}

    @property
    def _is_spent(self) -> bool:
        return self.objective.calls >= self.most_evaluations

    def _line_search(self, J: float) -> Generator[None, None, tuple[float, float]]:
        """A step length that lowers J, and J there; or 0 if there is none."""
        descent_rate = self._descent_rate()
        if not descent_rate > 0:
            return 0.0, J
        length, too_short, too_long = 1.0, 0.0, math.inf
        for trial in range(MOST_TRIALS):
            self.pairs.length = length
            self.place_trial(self.pairs.address)
            trial_J = self.objective()
            if trial_J < J and trial_J <= J - SUFFICIENT_DECREASE * length * descent_rate:
                flat_enough = self._descent_rate() <= CURVATURE_CONDITION * descent_rate
                if flat_enough or too_long < math.inf or trial == MOST_TRIALS - 1:
                    return length, trial_J
                too_short, length = length, 3 * length
            elif too_short:
                too_long, length = length, too_short
            else:  # backtrack to the minimum of the parabola that fits J, its slope and trial_J
                curvature = trial_J - J + length * descent_rate
                shrink = length * descent_rate / (2 * curvature) if curvature > 0 else 0.1
                too_long, length = length, length * min(max(shrink, 0.1), 0.5)
            yield
        return 0.0, J

    def _descent_rate(self) -> float:
        """−∇J · direction, at the weights that were last evaluated."""
        self.measure_descent(self.pairs.address)
        return self.pairs.descent_rate
