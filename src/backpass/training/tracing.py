"""Backpropagation's numbers, from the same engine that trains."""

from dataclasses import dataclass, replace
from typing import overload

import numpy as np
from numpy.typing import ArrayLike

from backpass.common import checks
from backpass.common.checks import Floats, Positions
from backpass.common.display import Displayed
from backpass.common.errors import InputError
from backpass.common.text import count
from backpass.custom import Loss
from backpass.engine.state import Goal
from backpass.engine.workspace import Workspace
from backpass.network import Network
from backpass.network.lookup import Lookup
from backpass.solvers.descent import GradientDescent
from backpass.solvers.first_order import FirstOrderSearch
from backpass.solvers.problem import Data, Objective, Problem
from backpass.solvers.search import Search, Solver
from backpass.solvers.stop import Stop
from backpass.training.driver import begin

Layers = list[tuple[Floats, Floats]]


def gradient(
    network: Network,
    X: ArrayLike | Lookup,
    T: ArrayLike,
    loss: str | Loss = "squared",
    *,
    average: bool = False,
    sample_weight: ArrayLike | None = None,
    weight_decay: float = 0.0,
) -> tuple[float, Layers]:
    """Compute J and its gradient by backpropagation.

    Parameters
    ----------
    network : Network
        The network. It is not changed.
    X : array-like of shape (n_rows, n_inputs), or Lookup
        The inputs, a row for each pattern. They are not scaled.
    T : array-like of shape (n_rows, n_outputs)
        The targets, within the output activation's range. For one output it may be 1-D.
    loss : {"squared", "cross_entropy", "absolute", "huber", "poisson"} or Loss, default "squared"
        Cross-entropy needs logistic or softmax outputs.
    average : bool, default False
        Whether J is the mean over the patterns. By default it is their sum.
    sample_weight : array-like of shape (n_rows,), optional
        A factor on each pattern's loss. A weight of 2 counts the pattern twice.
    weight_decay : float, default 0.0
        λ in the penalty ½ λ Σ w², which leaves out the biases.

    Returns
    -------
    J : float
        The loss, plus any penalty.
    layers : list of (ndarray, ndarray)
        (∂J/∂W, ∂J/∂b) for each layer, in the shapes of `network.layers`.

    Examples
    --------
    >>> import backpass as bp
    >>> net = bp.Network([([[2.0]], [0.0])], output="identity")
    >>> bp.gradient(net, [[3.0]], [4.0])
    (2.0, [(array([[6.]]), array([2.]))])
    """
    problem = Problem(
        network, Data.checked(network, X, T, sample_weight), loss, average, weight_decay
    )
    objective = Objective(problem, problem.engine_order(network.weights), threads=None)
    with objective.workspace:
        J = objective()
    return J, network.architecture.split(-problem.network_order(objective.downhill))


@dataclass(frozen=True, eq=False)
class LayerTrace:
    """One layer's numbers in one update.

    Attributes
    ----------
    x : ndarray of shape (n_rows, n_units_below)
        The layer's inputs.
    net : ndarray of shape (n_rows, n_units)
        Each unit's weighted sum of its inputs, plus its bias.
    y : ndarray of shape (n_rows, n_units)
        The layer's outputs, f(net).
    delta : ndarray of shape (n_rows, n_units)
        The sensitivities δ: the negative derivative of each pattern's loss by net.
    delta_W : ndarray of shape (n_units, n_units_below)
        The change of the weights that the solver made, with any momentum.
    delta_b : ndarray of shape (n_units,)
        The change of the biases.
    step : float or None
        The factor on δ x in Δw: the learning rate η, divided by n_rows if J is averaged. It is
        None, and there are no shares by pattern, unless the solver is gradient descent with a
        constant η and no Nesterov momentum.
    """

    x: Floats
    net: Floats
    y: Floats
    delta: Floats
    delta_W: Floats
    delta_b: Floats
    step: float | None

    @property
    def delta_W_by_pattern(self) -> Floats:
        """ndarray of shape (n_rows, n_units, n_units_below): Each pattern's Δw, η δ_j x_i."""
        return self.delta_b_by_pattern[:, :, None] * self.x[:, None, :]

    @property
    def delta_b_by_pattern(self) -> Floats:
        """ndarray of shape (n_rows, n_units): Each pattern's Δb, η δ_j."""
        if self.step is None:
            raise InputError("this solver's Δw is not a sum of η δ x; use delta and x, or delta_W")
        return self.step * self.delta


@dataclass(frozen=True, eq=False)
class Trace(Displayed):
    """One update of the weights, with every intermediate number. `trace` returns it.

    Attributes
    ----------
    layers : list of LayerTrace
        Each layer's `x`, `net`, `y`, `delta`, `delta_W` and `delta_b`, from the first layer up.
    targets : ndarray of shape (n_rows, n_outputs)
        The targets of the batch.
    J : float
        The batch's loss before the update.
    gradient_norm : float
        ‖∇J‖ before the update.
    network : Network
        The network after the update.
    rows : ndarray of shape (n_rows,)
        Which rows of X were in the batch, counting from 0.
    """

    layers: list[LayerTrace]
    targets: Floats
    J: float
    gradient_norm: float
    network: Network
    rows: Positions

    @property
    def z(self) -> Floats:
        """ndarray of shape (n_rows, n_outputs): The network's outputs before the update."""
        return self.layers[-1].y

    def __str__(self) -> str:
        lines = [f"J = {self.J:.9g}, ‖∇J‖ = {self.gradient_norm:.9g}"]
        for n, layer in enumerate(self.layers, start=1):
            rows = {
                "net": layer.net,
                "z" if layer is self.layers[-1] else "y": layer.y,
                "δ": layer.delta,
                "Δw": layer.delta_W,
                "Δb": layer.delta_b,
            }
            lines += [f"layer {n} {name}:\n{values}" for name, values in rows.items()]
        return "\n".join(lines)


class Steps(list[Trace], Displayed):
    """A list of traces, which a notebook shows as tables."""

    def __repr__(self) -> str:
        return f"<list of {count(len(self), 'Trace')}>"


@overload
def trace(
    network: Network,
    X: ArrayLike,
    T: ArrayLike,
    solver: Solver | float | None = ...,
    *,
    steps: None = ...,
    rate: float | None = ...,
    loss: str | Loss = ...,
    average: bool = ...,
    seed: int | None = ...,
) -> Trace: ...
@overload
def trace(
    network: Network,
    X: ArrayLike,
    T: ArrayLike,
    solver: Solver | float | None = ...,
    *,
    steps: int,
    rate: float | None = ...,
    loss: str | Loss = ...,
    average: bool = ...,
    seed: int | None = ...,
) -> list[Trace]: ...
def trace(
    network: Network,
    X: ArrayLike,
    T: ArrayLike,
    solver: Solver | float | None = None,
    *,
    steps: int | None = None,
    rate: float | None = None,
    loss: str | Loss = "squared",
    average: bool = False,
    seed: int | None = 0,
) -> Trace | list[Trace]:
    """Make the updates that `train` would, and keep net, y, δ and Δw for every pattern.

    Parameters
    ----------
    network : Network
        The network. It is not changed.
    X : array-like of shape (n_rows, n_inputs)
        The inputs, a row for each pattern. They are not scaled.
    T : array-like of shape (n_rows, n_outputs)
        The targets, within the output activation's range. For one output it may be 1-D.
    solver : Solver or float, default GradientDescent(rate=0.1)
        Any solver that `train` takes. A number is taken as `rate`.
    steps : int, optional
        How many updates to make. A step is one batch, so without mini-batches it is one epoch.
        A schedule's epoch limit is the number of epochs that these steps reach into.
    rate : float, optional
        Short for `solver=GradientDescent(rate)`.
    loss : {"squared", "cross_entropy", "absolute", "huber", "poisson"} or Loss, default "squared"
        Cross-entropy needs logistic or softmax outputs.
    average : bool, default False
        Whether J is the mean over a batch's patterns. By default it is their sum.
    seed : int or None, default 0
        Decides the order of shuffled mini-batches, as in `train`.

    Returns
    -------
    Trace or list of Trace
        The first update's numbers; print it to see them all. With `steps`, a list of one for
        each update. The list ends early if training diverges, or the solver finds no step.

    Examples
    --------
    >>> import backpass as bp
    >>> net = bp.Network([([[2.0]], [0.0])], output="identity")
    >>> epoch = bp.trace(net, [[3.0]], [4.0], rate=0.5)
    >>> epoch.z, epoch.layers[0].delta, epoch.layers[0].delta_W
    (array([[6.]]), array([[-2.]]), array([[-3.]]))
    >>> solver = bp.GradientDescent(0.1, momentum=0.9, batch_size=1, shuffle=False)
    >>> [step.rows.tolist() for step in bp.trace(net, [[3.0], [1.0]], [4.0, 1.0], solver, steps=3)]
    [[0], [1], [0]]
    """
    if isinstance(X, Lookup):
        raise InputError("trace shows every input, so it cannot take a Lookup; pass X.dense()")
    solver, wanted = _chosen_solver(solver, rate), 1 if steps is None else steps
    checks.whole("steps", wanted)
    data = Data.checked(network, X, T)
    rows = len(data.X)
    batch = int(min(getattr(solver, "batch_size", None) or rows, rows))
    batches = -(-rows // batch)
    stop = Stop(gradient=0.0, epochs=-(-wanted // batches))
    search = begin(network, data.X, data.T, solver, stop, loss, average, seed=seed)
    space = search.problem.workspace(search.vector(), batch, one_tile=True)
    traces = Steps()
    with search.workspace, np.errstate(all="ignore"):  # a run that diverges overflows
        while len(traces) < wanted and not search.monitor.stop_code:
            traces.append(_trace_step(search, solver, space))
    return traces[0] if steps is None else traces


def _chosen_solver(solver: Solver | float | None, rate: float | None) -> Solver:
    if solver is None:
        return GradientDescent() if rate is None else GradientDescent(rate)
    if rate is not None:
        raise InputError("give a solver or a rate, not both; a solver has its own rate")
    return solver if isinstance(solver, Solver) else GradientDescent(solver)


def _trace_step(search: Search, solver: Solver, space: Workspace) -> Trace:
    """Let the solver make one update, then repeat its passes in `space`, which keeps each value."""
    problem = search.problem
    space.weights[:] = search.weights
    rows = _step(search)
    batch = Data(problem.data.X[rows], problem.data.T[rows], None)
    scale = problem.scale(batch)
    nets, ys = zip(*space.layer_values(batch.X), strict=True)
    J = scale * space.sweep(problem.patterns(batch), Goal.GRADIENT)

    step, change = None, search.weights - space.weights
    if isinstance(solver, GradientDescent) and replace(solver, momentum=0.0).is_plain:
        step = solver.rate * scale
        if not solver.momentum:  # subtracting the weights would round a small change
            change = step * space.negative_gradient
    changes = problem.network.architecture.split(change)
    inputs = [batch.X.astype(problem.network.dtype), *ys]
    layers = [
        LayerTrace(inputs[n], nets[n], ys[n], space.tile(n + 1, "delta"), *changes[n], step)
        for n in range(len(changes))
    ]
    norm = scale * float(np.linalg.norm(space.negative_gradient))
    return Trace(layers, batch.T, J, norm, problem.network_with(search.weights), rows)


def _step(search: Search) -> Positions:
    """Make one update, and return the rows that it used."""
    if isinstance(search, FirstOrderSearch):
        return search.step()
    done = search.monitor.epoch
    while search.monitor.epoch == done and not search.monitor.stop_code:
        search.advance(done + 1)
    return np.arange(search.problem.rows)
