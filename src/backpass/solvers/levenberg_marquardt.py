"""Levenberg–Marquardt, and MacKay's evidence updates on top of it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.engine.state import Goal
from backpass.solvers.curvature import Curvature, solve
from backpass.solvers.problem import Problem
from backpass.solvers.search import FullBatchSearch, Memory, Search, Solver
from backpass.solvers.stop import Stop

MOST_WEIGHTS = 4_000


@dataclass(frozen=True)
class LevenbergMarquardt(Solver):
    """Δw = −(JᵀJ + μ I)⁻¹ ∇J, where J is the outputs' Jacobian. MATLAB's `trainlm`.

    The damping μ falls while steps do as predicted, and rises when one fails. With
    `bayesian=True` the weight decay is estimated from the data as it goes, as `trainbr` does.
    Choose it for the closest fit of a small network to smooth data.
    """

    bayesian: bool = False

    def start(
        self, problem: Problem, stop: Stop, seed: int | None, threads: int | None, memory: Memory
    ) -> Search:
        if (size := len(problem.network.weights)) > MOST_WEIGHTS:
            raise InputError(
                f"Levenberg–Marquardt takes at most {MOST_WEIGHTS:,} weights, and this network "
                f"has {size:,}; use LBFGS or Adam, or fewer hidden units"
            )
        if problem.loss not in ("squared", "cross_entropy"):
            raise InputError(
                f"Levenberg–Marquardt needs the squared or cross_entropy loss; for {problem.loss}, "
                "use LBFGS or Adam"
            )
        if self.bayesian and problem.weight_decay:
            raise InputError("bayesian=True finds the weight decay itself; leave weight_decay out")
        return _Search(problem, stop, threads, self.bayesian, memory)


class _Search(FullBatchSearch):
    def __init__(
        self, problem: Problem, stop: Stop, threads: int | None, bayesian: bool, memory: Memory
    ) -> None:
        super().__init__(problem, stop, threads)
        self.curvature = Curvature(problem, self.trial, threads)
        self.bayesian = bayesian
        self.decay: float = memory.get("decay", 0.0) if bayesian else 0.0  # the evidence's λ
        self.effective_parameters: float | None = None

    def steps(self) -> Iterator[None]:
        damping, fixed_decays = 0.0, self.problem.decays().astype(np.float64)
        while True:
            J, w = self.objective(), self.weights.astype(np.float64)
            self.workspace.dismiss()  # the cores are wanted for JᵀJ
            H = yield from self.curvature()
            peak = max(float(H.diagonal().max()), 1e-30)
            if self.bayesian:
                self._weigh_evidence(H, J, w, peak)
            downhill = self.objective.downhill - self.decay * w
            before = J + 0.5 * self.decay * (w @ w)

            damping, growth, moved = damping or 1e-3 * peak, 2.0, False
            while not moved and damping < 1e12 * peak:
                step, _ = solve(H, fixed_decays + self.decay + damping, downhill)
                if step is not None:
                    self.trial[:] = to = w + step
                    gain = before - self.objective(Goal.LOSS) - 0.5 * self.decay * (to @ to)
                    moved = bool(gain > 1e-14 * before)
                if step is not None and moved:  # Nielsen's rule, by how well the gain was foreseen
                    ratio = gain / (0.5 * step @ (downhill + damping * step))
                    damping = max(damping * max(1 / 3, 1 - (2 * ratio - 1) ** 3), 1e-20 * peak)
                else:
                    damping, growth = damping * growth, 2 * growth
                    yield
            self.close_epoch(J, float(np.linalg.norm(downhill)), moved)
            yield

    def _weigh_evidence(self, H: Floats, J: float, w: Floats, peak: float) -> None:
        """γ = N − λ tr (H + λ I)⁻¹ weights are well determined; then λ = γ σ² / Σ w²."""
        problem = self.problem
        decay = self.decay or 1e-9 * peak
        solved, trace_of_inverse = solve(H, decay, w, with_trace=True)
        if solved is None:
            self.decay = 10 * decay
            return
        gamma = max(len(w) - decay * trace_of_inverse, 0.0)
        if problem.loss == "squared":
            given = problem.data.sample_weight
            rows = problem.rows if given is None else int(np.count_nonzero(given))
            noise = 2 * J / max(rows * problem.network.sizes[-1] - gamma, 1.0)
        else:
            noise = problem.scale(problem.data)
        # λ rises gradually: while the fit is poor the evidence takes the signal for noise, and
        # would shrink the network to a straight line that it could not leave.
        wanted = gamma * noise / max(float(w @ w), 1e-30)
        self.decay = float(np.clip(wanted, 1e-14 * peak, 1.5 * decay))
        self.effective_parameters = gamma

    def memory(self) -> Memory:
        return {"decay": self.decay, "effective_parameters": self.effective_parameters}
