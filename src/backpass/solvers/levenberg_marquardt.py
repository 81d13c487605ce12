"""Levenberg–Marquardt, and MacKay's evidence updates on top of it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.solvers.curvature import Curvature, DampedSystem
from backpass.solvers.problem import Problem
from backpass.solvers.search import FullBatchSearch, Memory, Search, Solver
from backpass.solvers.stop import Stop

WEIGHT_LIMIT = 4_000


@dataclass(frozen=True)
class LevenbergMarquardt(Solver):
    """Levenberg–Marquardt: Δw = −(GᵀG + μ I)⁻¹ ∇J, where G is the Jacobian of the outputs.

    The damping μ falls while steps lower J as predicted, and rises when one fails. One accepted
    step is one epoch. Choose it for the closest fit of a small network to smooth data. It takes
    at most 4,000 weights, and the squared or cross-entropy loss.

    Parameters
    ----------
    bayesian : bool, default False
        Whether to estimate the weight decay from the data during training, by MacKay's evidence
        framework. `train`'s `weight_decay` must then be 0.

    Examples
    --------
    >>> import backpass as bp
    >>> X, T = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-1, 1, 1, -1]
    >>> net = bp.Network.random([2, 4, 1], seed=0)
    >>> bp.train(net, X, T, bp.LevenbergMarquardt(), bp.Stop(loss=0.01)).converged
    True
    """

    bayesian: bool = False

    def start(
        self, problem: Problem, stop: Stop, seed: int | None, threads: int | None, memory: Memory
    ) -> Search:
        if (size := len(problem.network.weights)) > WEIGHT_LIMIT:
            raise InputError(
                f"Levenberg–Marquardt takes at most {WEIGHT_LIMIT:,} weights, and this network "
                f"has {size:,}; use LBFGS or Adam, or fewer hidden units"
            )
        if problem.loss not in ("squared", "cross_entropy"):
            loss = problem.loss if isinstance(problem.loss, str) else "a custom loss"
            raise InputError(
                f"Levenberg–Marquardt needs the squared or cross_entropy loss; for {loss}, "
                "use LBFGS or Adam"
            )
        if self.bayesian and problem.has_decay:
            raise InputError("bayesian=True finds the weight decay itself; leave weight_decay out")
        return _Search(problem, stop, threads, self.bayesian, memory)


class _Search(FullBatchSearch):
    def __init__(
        self, problem: Problem, stop: Stop, threads: int | None, bayesian: bool, memory: Memory
    ) -> None:
        super().__init__(problem, stop, threads)
        self.curvature = Curvature(problem, self.trial, threads)
        self.negative_gradient = np.empty(len(self.weights))
        fixed_decays = problem.decays().astype(np.float64)
        self.system = DampedSystem(self.curvature.H, fixed_decays, self.negative_gradient, bayesian)
        self.bayesian = bayesian
        self.decay: float = memory.get("decay", 0.0) if bayesian else 0.0  # the estimated λ
        self.effective_parameters: float | None = None

    def steps(self) -> Iterator[None]:
        damping, g, diagonal = 0.0, self.negative_gradient, self.curvature.H.diagonal()
        J, downhill = self.objective(), self.objective.downhill.copy()
        while True:
            self.workspace.stop_workers()  # free the cores for GᵀG
            yield from self.curvature()
            w, max_diagonal = self.weights.astype(np.float64), max(float(diagonal.max()), 1e-30)
            if self.bayesian:
                self._update_decay(J, w, max_diagonal)
            np.subtract(downhill, self.decay * w, out=g)
            penalised_J = J + self._penalty(w)

            damping, growth, moved = damping or 1e-3 * max_diagonal, 2.0, False
            while not moved and damping < 1e12 * max_diagonal:
                step = self.system.solve(self.decay + damping)
                if step is not None:
                    self.trial[:] = new_w = w + step
                    trial_J = self.objective()  # with the gradient, which the next step needs
                    decrease = penalised_J - trial_J - self._penalty(new_w)
                    moved = decrease > 1e-14 * penalised_J
                if step is not None and moved:
                    # Nielsen's rule, from the ratio of the actual decrease to the predicted one.
                    ratio = decrease / (0.5 * (step.dot(g) + damping * step.dot(step)))
                    damping = max(
                        damping * max(1 / 3, 1 - (2 * ratio - 1) ** 3), 1e-20 * max_diagonal
                    )
                else:
                    damping, growth = damping * growth, 2 * growth
                    yield
            J_before = J
            if moved:
                J, downhill[:] = trial_J, self.objective.downhill
            self.close_epoch(J_before, math.sqrt(g.dot(g)), moved)
            yield

    def _penalty(self, w: Floats) -> float:
        return 0.5 * self.decay * float(w.dot(w)) if self.decay else 0.0

    def _update_decay(self, J: float, w: Floats, max_diagonal: float) -> None:
        """MacKay's update λ = γ σ² / Σ w², with γ = N − λ tr (H + λ I)⁻¹ effective parameters."""
        problem = self.problem
        decay = self.decay or 1e-9 * max_diagonal
        trace_of_inverse = self.system.trace_of_inverse(decay)
        if trace_of_inverse is None:
            self.decay = 10 * decay
            return
        gamma = max(len(w) - decay * trace_of_inverse, 0.0)
        if problem.loss == "squared":
            given = problem.data.sample_weight
            rows = problem.rows if given is None else int(np.count_nonzero(given))
            noise = 2 * J / max(rows * problem.network.sizes[-1] - gamma, 1.0)
        else:
            noise = problem.scale(problem.data)
        # λ may only rise gradually. While the fit is poor, the estimate mistakes signal for noise,
        # and would shrink the network to a straight line from which it could not recover.
        wanted = gamma * noise / max(float(w @ w), 1e-30)
        self.decay = float(np.clip(wanted, 1e-14 * max_diagonal, 1.5 * decay))
        self.effective_parameters = gamma

    def memory(self) -> Memory:
        return {"decay": self.decay, "effective_parameters": self.effective_parameters}
