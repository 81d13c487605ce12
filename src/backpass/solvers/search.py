"""What a solver has to provide, and what it can build on."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from backpass.common.checks import Floats
from backpass.engine.machine.memory import aligned_zeros
from backpass.engine.monitor import CURVES, HISTORY, Monitor, Verdict, close_epoch
from backpass.engine.state import Goal
from backpass.engine.workspace import Workspace
from backpass.solvers.problem import Objective, Problem
from backpass.solvers.stop import Stop

BURST_SECONDS = 0.03  # how long a search works before it looks for Ctrl-C and the time limit

#: What a solver needs to go on from a run as if it had not stopped: numbers and arrays by name.
Memory = dict[str, Any]


class Search(ABC):
    """A run in progress: the weights, and the monitor that closes each epoch."""

    workspace: Workspace

    def __init__(self, problem: Problem, stop: Stop) -> None:
        self.problem, self.dtype = problem, problem.network.dtype
        self.weights, before, self.best_weights = (self.vector() for _ in range(3))
        self.weights[:] = before[:] = self.best_weights[:] = problem.network.weights
        self.history = np.empty((min(stop.epochs, HISTORY), CURVES))
        self.monitor = Monitor(
            gradient_limit=stop.gradient or 0.0,
            loss_limit=-math.inf if stop.loss is None else stop.loss,
            change_limit=stop.change or 0.0,
            epoch_limit=min(stop.epochs, 2**62),
            patience=min(stop.patience or math.inf, 2**62),
            judged_on_validation=bool(stop.patience and problem.validation),
            size=len(self.weights),
            weights=self.weights,
            weights_before=before,
            best_weights=self.best_weights,
            best_score=math.inf,
            previous_J=math.nan,
            history=self.history,
            spacing=1,
        )

    def vector(self) -> Floats:
        """A zero for each weight."""
        return aligned_zeros(len(self.problem.network.weights), self.dtype)

    @abstractmethod
    def advance(self, pause_epoch: int) -> None:
        """Work for about `BURST_SECONDS`, but not past a verdict or the end of `pause_epoch`."""

    def memory(self) -> Memory:
        return {}


class Solver(ABC):
    @abstractmethod
    def start(
        self, problem: Problem, stop: Stop, seed: int | None, threads: int | None, memory: Memory
    ) -> Search:
        """Prepare a run. `memory` is empty, or what an earlier search of this kind left."""


class FullBatchSearch(Search):
    """A search whose steps are chosen in Python. One accepted step is one epoch."""

    def __init__(self, problem: Problem, stop: Stop, threads: int | None) -> None:
        super().__init__(problem, stop)
        # Trial steps go to a copy, so `weights` is sound wherever an interrupt lands.
        self.trial = self.vector()
        self.trial[:] = self.weights
        self.objective = Objective(problem, self.trial, threads)
        self.workspace = self.objective.workspace
        self._validation = problem.validation and problem.patterns(problem.validation)
        self._close_epoch = close_epoch.bind(self.dtype)
        self._steps = self.steps()

    @abstractmethod
    def steps(self) -> Iterator[None]:
        """Call `close_epoch` after each step, and yield whenever it would be fine to pause."""

    def close_epoch(self, J: float, norm: float, moved: bool) -> None:
        """Record J and ‖∇J‖ from before a step to `trial`, or from before finding none."""
        monitor, problem = self.monitor, self.problem
        if moved:
            self.weights[:] = self.trial
        else:
            self.trial[:] = self.weights
        if problem.validation and self._validation:
            total = self.workspace.sweep(self._validation, Goal.LOSS)
            monitor.validation_J = problem.scale(problem.validation) * total
        monitor.J, monitor.norm = J, norm
        self._close_epoch(monitor.address)
        if not moved and not monitor.verdict:
            monitor.verdict = Verdict.STALLED

    def advance(self, pause_epoch: int) -> None:
        monitor, deadline = self.monitor, time.perf_counter() + BURST_SECONDS
        with np.errstate(all="ignore"):  # a trial step may overflow; it is then rejected
            for _ in self._steps:
                if (
                    monitor.verdict
                    or monitor.epoch >= pause_epoch
                    or time.perf_counter() > deadline
                ):
                    return
