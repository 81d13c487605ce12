"""What a solver has to provide, and what it can build on."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from backpass.common.checks import Floats
from backpass.engine.machine.memory import aligned_zeros
from backpass.engine.monitor import CURVES, HISTORY, Monitor, StopCode, close_epoch
from backpass.engine.state import Goal
from backpass.engine.workspace import Workspace
from backpass.solvers.problem import Objective, Problem
from backpass.solvers.stop import Stop

BURST_SECONDS = 0.03  # how long a search runs between checks for Ctrl-C and the time limit

#: The solver state that continues a run as if it had not stopped: numbers and arrays by name.
Memory = dict[str, Any]


def new_monitor(stop: Stop, has_validation: bool = False) -> Monitor:
    """A monitor before its first epoch. It keeps no weights until a search takes it."""
    return Monitor(
        gradient_limit=stop.gradient or 0.0,
        loss_limit=-math.inf if stop.loss is None else stop.loss,
        change_limit=stop.change or 0.0,
        epoch_limit=min(stop.epochs, 2**62),
        patience=min(stop.patience or math.inf, 2**62),
        watches_validation=bool(stop.patience and has_validation),
        best_score=math.inf,
        previous_J=math.nan,
        history=np.empty((min(stop.epochs, HISTORY), CURVES)),
        spacing=1,
    )


class Search(ABC):
    """A solver's state during one run. `train` calls `advance` until a stop rule is met.

    Parameters
    ----------
    problem : Problem
        The starting network, the data and the loss.
    stop : Stop
        The stop rules.

    Attributes
    ----------
    weights : ndarray of shape (n_weights,)
        The current weights, in the order of `Network.weights`. Change them only in place.
    monitor : Monitor
        Counts the epochs, records the curves and applies the stop rules.
    """

    workspace: Workspace

    def __init__(self, problem: Problem, stop: Stop) -> None:
        self.problem, self.dtype = problem, problem.network.dtype
        self.weights, self._before, self.best_weights = (self.vector() for _ in range(3))
        start = problem.engine_order(problem.network.weights)
        self._watch(new_monitor(stop, problem.validation is not None), start)

    def _watch(self, monitor: Monitor, weights: Floats) -> None:
        """Go on from these weights, under this monitor."""
        self.weights[:] = self._before[:] = self.best_weights[:] = weights
        self.monitor, self.history = monitor, monitor.target("history")
        monitor.set(
            size=len(weights),
            weights=self.weights,
            weights_before=self._before,
            best_weights=self.best_weights,
        )

    def vector(self) -> Floats:
        """Allocate a vector that compiled code can work on.

        Returns
        -------
        ndarray of shape (n_weights,)
            Zeros, in the network's dtype.
        """
        return aligned_zeros(len(self.problem.network.weights), self.dtype)

    @abstractmethod
    def advance(self, pause_epoch: int) -> None:
        """Train for about `BURST_SECONDS`, or until a stop rule is met.

        Parameters
        ----------
        pause_epoch : int
            Return as soon as this many epochs are done, if that comes first.
        """

    def memory(self) -> Memory:
        """Give the state that a later run needs to continue this one.

        Returns
        -------
        dict
            Numbers and arrays by name. It becomes `Run.memory`.
        """
        return {}


class Solver(ABC):
    """The base class of solvers. A solver holds only settings, so many runs can share it."""

    @abstractmethod
    def start(
        self, problem: Problem, stop: Stop, seed: int | None, threads: int | None, memory: Memory
    ) -> Search:
        """Prepare one run. `train` calls this.

        Parameters
        ----------
        problem : Problem
            The starting network, the data and the loss.
        stop : Stop
            The stop rules.
        seed : int or None
            The seed for any random choices, such as the order of mini-batches.
        threads : int or None
            The most threads to use. None means all cores.
        memory : dict
            What `Search.memory` returned at the end of the run being continued. It is empty for
            a new run, and if that run had another class of solver.

        Returns
        -------
        Search
            The run, before its first epoch.
        """


class FullBatchSearch(Search):
    """A search whose steps are chosen in Python. One accepted step is one epoch.

    A subclass defines `steps`. It gets the stop rules, curves, validation and Ctrl-C from `train`.

    Parameters
    ----------
    problem : Problem
        The starting network, the data and the loss.
    stop : Stop
        The stop rules.
    threads : int or None
        The most threads to use. None means all cores.

    Attributes
    ----------
    weights : ndarray of shape (n_weights,)
        The weights after the last accepted step.
    trial : ndarray of shape (n_weights,)
        The weights to try next. Write them in place: `self.trial[:] = ...`.
    objective : Objective
        `objective()` returns J at `trial`, and leaves −∇J in `objective.downhill`.

    Examples
    --------
    >>> import numpy as np
    >>> import backpass as bp
    >>> class FixedSteps(FullBatchSearch):
    ...     def steps(self):
    ...         while True:
    ...             J, downhill = self.objective(), self.objective.downhill
    ...             self.trial[:] = self.weights + 0.1 * downhill
    ...             self.close_epoch(J, np.linalg.norm(downhill), True)
    ...             yield
    >>> class Fixed(Solver):
    ...     def start(self, problem, stop, seed, threads, memory):
    ...         return FixedSteps(problem, stop, threads)
    >>> bp.train(bp.Network.random([1, 1], seed=0), [-1, 1], [-0.5, 0.5], Fixed()).converged
    True
    """

    def __init__(self, problem: Problem, stop: Stop, threads: int | None) -> None:
        super().__init__(problem, stop)
        # Trial steps go to a copy, so that Ctrl-C never leaves a rejected step in `weights`.
        self.trial = self.vector()
        self.trial[:] = self.weights
        self.objective = Objective(problem, self.trial, threads)
        self.workspace = self.objective.workspace
        self._validation = problem.validation and problem.patterns(problem.validation)
        self._close_epoch = close_epoch.bind(self.dtype)
        self._steps = self.steps()

    @abstractmethod
    def steps(self) -> Iterator[None]:
        """Take steps for ever, calling `close_epoch` after each.

        Yields
        ------
        None
            After each `close_epoch`, and anywhere else that `train` may pause or end the run.
        """

    def close_epoch(self, J: float, norm: float, moved: bool) -> None:
        """End an epoch: accept or reject `trial`, record the curves, and check the stop rules.

        Parameters
        ----------
        J : float
            The objective before the step.
        norm : float
            ‖∇J‖ before the step.
        moved : bool
            True accepts `trial` as the new weights. False says that no step lowers J: `trial`
            is reset, and the run stops.
        """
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
        if not moved and not monitor.stop_code:
            monitor.stop_code = StopCode.STALLED

    def advance(self, pause_epoch: int) -> None:
        monitor, deadline = self.monitor, time.perf_counter() + BURST_SECONDS
        with np.errstate(all="ignore"):  # a trial step may overflow; it is then rejected
            for _ in self._steps:
                out_of_time = time.perf_counter() > deadline
                if monitor.stop_code or monitor.epoch >= pause_epoch or out_of_time:
                    return
