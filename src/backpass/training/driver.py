"""`train`, which runs any solver. It handles the clock, Ctrl-C, the callback and snapshots."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from backpass.common import checks
from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.custom import Loss
from backpass.engine.monitor import StopCode
from backpass.network import Network
from backpass.network.lookup import Lookup
from backpass.solvers.descent import GradientDescent
from backpass.solvers.first_order import FirstOrder
from backpass.solvers.problem import Data, Problem
from backpass.solvers.search import Search, Solver
from backpass.solvers.stop import Stop
from backpass.training.diagnostics import Diagnosis, Finding
from backpass.training.halting import is_halted
from backpass.training.runs import Progress, Reason, Run
from backpass.training.trends import is_level


def train(
    network: Network | Run,
    X: ArrayLike | Lookup,
    T: ArrayLike,
    solver: Solver = GradientDescent(),
    stop: Stop = Stop(gradient=1e-3),
    *,
    loss: str | Loss = "squared",
    average: bool = False,
    validation: Sequence[ArrayLike | Lookup] | None = None,
    sample_weight: ArrayLike | None = None,
    weight_decay: float | Floats = 0.0,
    seed: int | None = 0,
    threads: int | None = None,
    callback: Callable[[Progress], object] | None = None,
    snapshots: bool | Iterable[int] = False,
) -> Run:
    """Train a copy of a network.

    Ctrl-C ends training and returns the run so far, with the reason "interrupted".

    Parameters
    ----------
    network : Network or Run
        The starting weights, which are not changed. A `Run` is continued: the same class of
        solver also takes over its state, such as Adam's moving averages.
    X : array-like of shape (n_rows, n_inputs), or Lookup
        The inputs, a row for each pattern. They are not scaled. A `Lookup` needs `GradientDescent`,
        `Adam` or `Rprop`. Its mini-batch updates are lazy: the weights from an input that is 0
        throughout a batch get no momentum and no decay from that batch.
    T : array-like of shape (n_rows, n_outputs)
        The targets, within the output activation's range. For one output it may be 1-D.
    solver : Solver, default GradientDescent(rate=0.1)
        `GradientDescent`, `Adam`, `Rprop`, `LBFGS`, `LevenbergMarquardt`, or your own.
    stop : Stop, default Stop(gradient=1e-3)
        When to stop.
    loss : {"squared", "cross_entropy", "absolute", "huber", "poisson"} or Loss, default "squared"
        Cross-entropy needs logistic or softmax outputs.
    average : bool, default False
        Whether J is the mean over the patterns. By default it is their sum.
    validation : (X, T) or (X, T, sample_weight), optional
        Held-out data, scored after every epoch. `Stop(patience=...)` stops early on it.
    sample_weight : array-like of shape (n_rows,), optional
        A factor on each pattern's loss. A weight of 2 counts the pattern twice.
    weight_decay : float or ndarray, default 0.0
        λ in the penalty ½ λ Σ w², which leaves out the biases. An array has a λ for each weight
        that is not a bias, in the order of `Network.weights`.
    seed : int or None, default 0
        Decides the order of the mini-batches. None gives a new order at each call.
    threads : int, optional
        The most threads to use; by default, all cores. It never changes the result.
    callback : callable, optional
        Called with a `Progress` about 30 times a second. Returning True stops the run.
    snapshots : bool or iterable of int, default False
        The epochs after which to keep the network, in `Run.snapshots`. True keeps a series for
        an animation: every epoch at first, then epochs 5% apart.

    Returns
    -------
    Run
        The trained network, its learning curves, and why training stopped.

    Raises
    ------
    InputError
        If the data or a setting cannot be used. The message names the cause.

    Examples
    --------
    >>> import backpass as bp
    >>> X, T = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-1, 1, 1, -1]
    >>> run = bp.train(bp.Network.random([2, 4, 1], seed=0), X, T)
    >>> run.converged
    True
    >>> run.network.predict(X).round().ravel()
    array([-1.,  1.,  1., -1.])
    """
    options = loss, average, validation, sample_weight, weight_decay, seed, threads
    search = begin(network, X, T, solver, stop, *options)
    return finish(search, solver, stop, callback, snapshots)


def begin(
    network: Network | Run,
    X: Any,
    T: ArrayLike,
    solver: Solver,
    stop: Stop,
    loss: str | Loss = "squared",
    average: bool = False,
    validation: Sequence[Any] | None = None,
    sample_weight: ArrayLike | None = None,
    weight_decay: float | Floats = 0.0,
    seed: int | None = 0,
    threads: int | None = None,
) -> Search:
    """The first half of `train`: check everything, and set the solver up."""
    memory = {}
    if isinstance(network, Run):
        if type(network.solver) is type(solver):
            memory = network.memory
        network = network.network
    _check_settings(solver, stop, seed, threads)
    if isinstance(X, Lookup) and not isinstance(solver, FirstOrder):
        raise InputError(
            f"{type(solver).__name__} cannot train on a Lookup; use Adam, GradientDescent or "
            "Rprop, or pass X.dense()"
        )
    problem = Problem(
        network,
        Data.checked(network, X, T, sample_weight),
        loss,
        average,
        weight_decay,
        _validation_data(network, validation),
    )
    return solver.start(problem, stop, seed, threads, memory)


def finish(
    search: Search,
    solver: Solver,
    stop: Stop,
    callback: Callable[[Progress], object] | None = None,
    snapshots: bool | Iterable[int] = False,
) -> Run:
    """The second half of `train`: go on until a stop rule is met, and describe the run."""
    kept: dict[int, Network] = {}
    began = time.perf_counter()
    try:
        with search.workspace:
            reason = _drive(search, stop, callback, _snapshot_epochs(snapshots), kept)
    except KeyboardInterrupt:
        reason = Reason.INTERRUPTED
    if snapshots is True and reason != Reason.DIVERGED:
        kept[search.monitor.epoch] = search.problem.network_with(search.weights)
    return _make_run(search, solver, stop, reason, time.perf_counter() - began, kept)


def asks_to_stop(answer: object) -> bool:
    """Whether a callback returned True. Other values, however truthy, do not stop a run."""
    return answer is True or answer is np.True_


def _check_settings(solver: Any, stop: Any, seed: int | None, threads: int | None) -> None:
    checks.seed(seed)
    if not isinstance(solver, Solver):
        raise TypeError(f"solver must be one such as GradientDescent(rate=0.1), not {solver!r}")
    if not isinstance(stop, Stop):
        raise TypeError(f"stop must be a Stop, such as Stop(epochs=100), not {stop!r}")
    if threads is not None:
        checks.whole("threads", threads)


def _validation_data(network: Network, validation: Sequence[Any] | None) -> Data | None:
    if validation is None:
        return None
    if not isinstance(validation, tuple | list) or len(validation) not in (2, 3):
        raise InputError("validation must be (X, T) or (X, T, sample_weight)")
    X, T, *weights = validation
    return Data.checked(network, X, T, weights[0] if weights else None, role="validation ")


def _snapshot_epochs(snapshots: bool | Iterable[int]) -> Iterator[int]:
    if snapshots is True:  # every epoch at first, then 5% apart, so that a long run keeps few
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
    monitor, problem = search.monitor, search.problem
    began, never = time.perf_counter(), monitor.epoch_limit + 1
    pause = next(wanted, never)
    while True:
        if monitor.epoch < pause:
            search.advance(min(pause, never))
        if monitor.epoch == pause and monitor.stop_code != StopCode.DIVERGED:
            kept[pause] = problem.network_with(search.weights)
            pause = next(wanted, never)
        seconds = time.perf_counter() - began
        answer = callback(_progress(search, seconds)) if callback else None
        if monitor.stop_code:
            return Reason[StopCode(monitor.stop_code).name]
        if asks_to_stop(answer) or is_halted():
            return Reason.INTERRUPTED
        if stop.seconds is not None and seconds >= stop.seconds:
            return Reason.TIME


def _progress(search: Search, seconds: float) -> Progress:
    monitor, network = search.monitor, search.problem.network_with(search.weights)
    if monitor.epoch == 0:
        return Progress(0, math.nan, math.nan, None, seconds, network)
    validation_loss = monitor.validation_J if search.problem.validation else None
    return Progress(monitor.epoch, monitor.J, monitor.norm, validation_loss, seconds, network)


def _make_run(
    search: Search,
    solver: Solver,
    stop: Stop,
    reason: Reason,
    seconds: float,
    snapshots: dict[int, Network],
) -> Run:
    monitor, problem = search.monitor, search.problem
    history = search.history[: monitor.recorded]
    if (monitor.epoch - 1) % monitor.spacing:  # thinning skipped the last epoch
        history = np.vstack([history, [monitor.J, monitor.norm, monitor.validation_J]])
    losses, norms, validation_losses = history.T
    if not np.isfinite(search.weights).all():
        reason = Reason.DIVERGED
    take_best = reason == Reason.DIVERGED or (monitor.watches_validation and monitor.best_epoch)
    weights = search.best_weights if take_best else search.weights

    with np.errstate(all="ignore"):
        watched = validation_losses if problem.validation and not take_best else None
        found = _findings(Diagnosis(search, solver, weights), stop, reason, losses, watched)
    return Run(
        network=problem.network_with(weights),
        epochs=monitor.epoch,
        reason=reason,
        losses=losses.copy(),
        gradient_norms=norms.copy(),
        validation_losses=validation_losses.copy() if problem.validation else None,
        spacing=monitor.spacing,
        best_epoch=monitor.best_epoch,
        rises=monitor.rises,
        seconds=seconds,
        findings=tuple(filter(None, found)),
        snapshots=snapshots,
        solver=solver,
        memory={} if reason == Reason.DIVERGED else search.memory(),
    )


def _findings(
    diagnosis: Diagnosis, stop: Stop, reason: Reason, losses: Floats, validation: Floats | None
) -> list[Finding | None]:
    if reason == Reason.DIVERGED:
        return [diagnosis.diverged()]
    if reason == Reason.INTERRUPTED or not len(losses):
        return []
    at_rest = reason in (Reason.GRADIENT, Reason.STALLED)
    trouble, oscillating = diagnosis.saturated(at_rest), diagnosis.oscillating(losses)
    # Mini-batches keep the gradient from vanishing, so such a run shows only by J that it is stuck.
    short_of_goal = reason == Reason.EPOCHS and (stop.gradient, stop.loss) != (None, None)
    if not trouble and reason in (Reason.GRADIENT, Reason.LOSS):
        oscillating = None  # it died down, and did no harm
    if not trouble and (at_rest or (short_of_goal and not oscillating and is_level(losses))):
        trouble = diagnosis.cycling(losses) or diagnosis.stuck(by_theta=reason == Reason.GRADIENT)
    overfitting = None if validation is None else diagnosis.overfitting(validation, losses)
    found = [trouble, overfitting, oscillating]
    if reason == Reason.EPOCHS and stop.gradient is not None:
        found.append(diagnosis.unfinished(stop.gradient, losses, explained=any(found)))
    return found
