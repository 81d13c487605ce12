"""Exercise 1: XOR."""

from dataclasses import dataclass

import numpy as np

from backpass.lab.experiment import HANDOUT_THETA, Settings, Task, Trial, has, outcome, run_trial
from backpass.lab.spread import Spread, study
from backpass.training.diagnostics import Kind
from backpass.training.runs import Reason, Run

XOR = Task(X=np.array([[-1.0, -1], [-1, 1], [1, -1], [1, 1]]), T=np.array([-1.0, 1, 1, -1]))
INPUTS = ("x1", "x2")
SOLVED, LOCAL_MINIMUM, TOO_SOON = "solved", "local minimum", "stopped too soon"
MOST_ATTEMPTS = 10
STILL_MOVING = 0.02  # with a larger ‖∇J‖, a run is in no minimum
STARTS, WORK = 1000, 4 * 10**9


@dataclass(frozen=True)
class XorResult:
    attempts: dict[int | None, Trial]  # by seed; None for given weights
    seed: int | None  # of the attempt that solved it, or else the first
    spread: Spread

    @property
    def headline(self) -> Trial:
        return self.attempts[self.seed]

    @property
    def solved(self) -> bool:
        return verdict(self.headline.run) == SOLVED


def verdict(run: Run) -> str:
    margin = float(np.min(run.network.predict(XOR.X)[:, 0] * XOR.T))
    moving = run.reason == Reason.GRADIENT and run.gradient_norms[-1] > STILL_MOVING
    if moving and (margin < 0.1 or not run.converged):
        return TOO_SOON
    if has(run, Kind.DIVERGED, Kind.SATURATED, Kind.LOCAL_MINIMUM):
        return outcome(run)
    # A run with θ = 0 never stops, but it can come to rest all the same.
    at_rest = run.reason == Reason.GRADIENT or run.gradient_norms[-1] < HANDOUT_THETA
    if at_rest and margin < 0.1:  # in a local minimum, outputs near 0 may be right by chance
        return LOCAL_MINIMUM
    return SOLVED if margin > 0 else outcome(run)


def solve_xor(settings: Settings) -> XorResult:
    """Train, going on to the next seed for as long as a random start ends in a local minimum."""
    attempts: dict[int | None, Trial] = {}
    if settings.weights:
        attempts[None] = run_trial(settings, XOR, settings.start(2))
    else:
        for seed in range(settings.seed, settings.seed + MOST_ATTEMPTS):
            attempts[seed] = run_trial(settings, XOR, settings.random_start(2, seed))
            if verdict(attempts[seed].run) != LOCAL_MINIMUM:
                break
    chosen = max(attempts, key=lambda seed: verdict(attempts[seed].run) == SOLVED)
    return XorResult(attempts, chosen, study(settings, XOR, verdict, STARTS, WORK))
