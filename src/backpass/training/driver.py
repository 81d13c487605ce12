"""`train`: the one driver. It owns the clock, Ctrl-C, the callback and the snapshots."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from backpass.common import checks
from backpass.common.errors import InputError
from backpass.engine.monitor import Verdict
from backpass.network import Network
from backpass.solvers.descent import GradientDescent
from backpass.solvers.problem import Data, Problem
from backpass.solvers.search import Search, Solver
from backpass.solvers.stop import Stop
from backpass.training import diagnostics
from backpass.training.diagnostics import Finding
from backpass.training.runs import Progress, Reason, Run


def train(
    network: Network | Run,
    X: ArrayLike,
    T: ArrayLike,
    solver: Solver = GradientDescent(),
    stop: Stop = Stop(gradient=1e-3),
    *,
    loss: str = "squared",
    average: bool = False,
    validation: Sequence[ArrayLike] | None = None,
    sample_weight: ArrayLike | None = None,
    weight_decay: float = 0.0,
    seed: int | None = 0,
    threads: int | None = None,
    callback: Callable[[Progress], object] | None = None,
    snapshots: bool | Iterable[int] = False,
) -> Run:
    """Train a copy of the network on inputs X and targets T, a row of each per pattern.

    network: where to start. Given an earlier run, go on from it with the solver's memory.
    loss: squared, cross_entropy, absolute or huber.
    average: take J as the mean over the patterns, not the book's sum.
    validation: (X, T) or (X, T, sample_weight), scored after every epoch.
    weight_decay: λ in the penalty ½ λ Σ w², which leaves out the biases.
    seed: decides the order of mini-batches.
    threads: at most so many; it never changes the result.
    callback: is told the `Progress` about 30 times a second. Returning True stops the run.
    snapshots: the epochs after which to keep the weights, or True for a series to animate.

    Ctrl-C ends training and returns the run so far, with the reason `interrupted`.
    """
    earlier, network = (network, network.network) if isinstance(network, Run) else (None, network)
    _check_kinds(network, solver, stop, threads)
    problem = Problem(
        network,
        Data.checked(network, X, T, sample_weight),
        loss,
        average,
        weight_decay,
        _validation_data(network, validation),
    )
    memory = earlier.memory if earlier and type(earlier.solver) is type(solver) else {}
    search = solver.start(problem, stop, seed, threads, memory)
    kept: dict[int, Network] = {}
    began = time.perf_counter()
    try:
        with search.workspace:
            reason = _drive(search, stop, callback, _snapshot_epochs(snapshots), kept)
    except KeyboardInterrupt:
        reason = Reason.INTERRUPTED
    if snapshots is True and reason != Reason.DIVERGED:
        kept[search.monitor.epoch] = network.with_weights(search.weights)
    return _conclude(search, solver, stop, reason, time.perf_counter() - began, kept)


def _check_kinds(network: Any, solver: Any, stop: Any, threads: int | None) -> None:
    if not isinstance(network, Network):
        raise TypeError(f"network must be a Network, such as Network.random(...), not {network!r}")
    if not isinstance(solver, Solver):
        raise TypeError(f"solver must be one such as GradientDescent(rate=0.1), not {solver!r}")
    if not isinstance(stop, Stop):
        raise TypeError(f"stop must be a Stop, such as Stop(epochs=100), not {stop!r}")
    if threads is not None:
        checks.whole("threads", threads)


def _validation_data(network: Network, validation: Sequence[ArrayLike] | None) -> Data | None:
    if validation is None:
        return None
    if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
        raise InputError("validation must be (X, T) or (X, T, sample_weight)")
    X, T, *weights = validation
    return Data.checked(network, X, T, weights[0] if weights else None, role="validation ")


def _snapshot_epochs(snapshots: bool | Iterable[int]) -> Iterator[int]:
    if snapshots is True:  # every epoch at first, then 5% apart, so that any run gives few
        epoch = 0
        while True:
            yield epoch
            epoch += 1 + epoch // 20
    elif snapshots is not False:
        if not isinstance(snapshots, Iterable):
            raise TypeError("snapshots must be True, or epochs such as range(0, 1000, 10)")
        for epoch in sorted(set(snapshots)):
            checks.whole("each of the snapshots", epoch, least=0)
            yield epoch


def _drive(
    search: Search,
    stop: Stop,
    callback: Callable[[Progress], object] | None,
    wanted: Iterator[int],
    kept: dict[int, Network],
) -> Reason:
    monitor, network = search.monitor, search.problem.network
    began, never = time.perf_counter(), monitor.epoch_limit + 1
    pause = next(wanted, never)
    while True:
        if monitor.epoch < pause:
            search.advance(min(pause, never))
        if monitor.epoch == pause and monitor.verdict != Verdict.DIVERGED:
            kept[pause], pause = network.with_weights(search.weights), next(wanted, never)
        seconds, halt = time.perf_counter() - began, None
        if callback:
            J, norm = (monitor.J, monitor.norm) if monitor.epoch else (math.nan, math.nan)
            held_out = monitor.validation_J if search.problem.validation and monitor.epoch else None
            now = network.with_weights(search.weights)
            halt = callback(Progress(monitor.epoch, J, norm, held_out, seconds, now))
        if monitor.verdict:
            return Reason[Verdict(monitor.verdict).name]
        if halt is True or halt is np.True_:
            return Reason.INTERRUPTED
        if stop.seconds is not None and seconds >= stop.seconds:
            return Reason.TIME


def _conclude(
    search: Search,
    solver: Solver,
    stop: Stop,
    reason: Reason,
    seconds: float,
    snapshots: dict[int, Network],
) -> Run:
    monitor, problem = search.monitor, search.problem
    history = search.history[: monitor.recorded]
    if (monitor.epoch - 1) % monitor.spacing:
        history = np.vstack([history, [monitor.J, monitor.norm, monitor.validation_J]])
    losses, norms, validation_losses = history.T
    if not np.isfinite(search.weights).all():
        reason = Reason.DIVERGED
    take_best = reason == Reason.DIVERGED or (monitor.judged_on_validation and monitor.best_epoch)
    weights = search.best_weights if take_best else search.weights

    found: list[Finding] = []
    if reason == Reason.DIVERGED:
        found.append(diagnostics.diverged(monitor.epoch))
    elif monitor.epoch and reason != Reason.INTERRUPTED:
        with np.errstate(all="ignore"):
            found += diagnostics.stuck(
                problem, weights, reason in (Reason.GRADIENT, Reason.STALLED)
            )
            if problem.validation and not take_best:
                found += diagnostics.overfitting(validation_losses, losses)
        if isinstance(solver, GradientDescent) and (solver.batch_size or math.inf) >= problem.rows:
            found += diagnostics.oscillating(monitor.rises, monitor.epoch, problem.average)
        if reason == Reason.EPOCHS and stop.gradient is not None:
            found.append(diagnostics.unfinished(stop.gradient, monitor.norm))
    return Run(
        network=problem.network.with_weights(weights),
        epochs=monitor.epoch,
        reason=reason,
        losses=losses.copy(),
        gradient_norms=norms.copy(),
        validation_losses=validation_losses.copy() if problem.validation else None,
        spacing=monitor.spacing,
        best_epoch=monitor.best_epoch,
        rises=monitor.rises,
        seconds=seconds,
        findings=tuple(found),
        snapshots=snapshots,
        solver=solver,
        memory={} if reason == Reason.DIVERGED else search.memory(),
    )
