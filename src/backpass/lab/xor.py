"""Exercise 1: XOR."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from backpass.lab.dataset import Dataset
from backpass.lab.experiment import Experiment
from backpass.lab.results import FAILURES, Result, has_finding, outcome
from backpass.lab.settings import CODINGS, Settings
from backpass.lab.spread import Spread, measure_spread
from backpass.training.runs import Reason, Run

X, T = np.array([[-1.0, -1], [-1, 1], [1, -1], [1, 1]]), np.array([-1.0, 1, 1, -1])
XOR = Dataset("XOR", ("x1", "x2"), X, (1 - T) / 2, (1, -1), about="The lab's first exercise.")
SOLVED, LOCAL_MINIMUM, TOO_SOON = "solved", "local minimum", "stopped too soon"
MOST_ATTEMPTS = 10
STILL_MOVING = 0.02  # a run with a larger ‖∇J‖ is not at a minimum
STARTS, BUDGET = 1000, 4 * 10**9


@dataclass(frozen=True)
class XorResults:
    attempts: list[Result]
    main: Result  # the attempt that solved XOR, or else the first
    solved: bool
    spread: Spread


def coded_xor(coding: str) -> Dataset:
    low, high = CODINGS[coding]
    return replace(XOR, X=np.where(X > 0, high, low), classes=(int(high), int(low)))


def xor_outcome(run: Run, coding: str = Settings.coding) -> str:
    low, high = CODINGS[coding]
    z = run.network.predict(np.where(X > 0, high, low))[:, 0]
    margin = float(np.min((2 * z - low - high) / (high - low) * T))  # as if the targets were ±1
    moving = run.reason == Reason.GRADIENT and run.gradient_norms[-1] > STILL_MOVING
    if moving and (margin < 0.1 or not run.converged):
        return TOO_SOON
    if has_finding(run, *FAILURES):
        return outcome(run)
    # With θ = 0 the stop rule never fires, so the default θ tells whether the run has settled.
    settled = run.reason == Reason.GRADIENT or run.gradient_norms[-1] < Settings.theta
    if settled and margin < 0.1:  # outputs so near the middle are right only by chance
        return LOCAL_MINIMUM
    return SOLVED if margin > 0 else outcome(run)


def solve_xor(settings: Settings) -> XorResults:
    """Train, and try the next seed whenever a random start ends in a local minimum."""
    attempts, dataset = [], coded_xor(settings.coding)
    ending = partial(xor_outcome, coding=settings.coding)
    for seed in range(settings.seed, settings.seed + MOST_ATTEMPTS):
        attempts.append(Result(Experiment(dataset, replace(settings, seed=seed))))
        if settings.weights or ending(attempts[-1].run) != LOCAL_MINIMUM:
            break
    solved = ending(attempts[-1].run) == SOLVED
    spread = measure_spread(attempts[0].experiment, ending, STARTS, BUDGET)
    return XorResults(attempts, attempts[-1] if solved else attempts[0], solved, spread)
