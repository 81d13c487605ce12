"""Backpropagation's numbers, from the same engine that trains."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from backpass.common import checks
from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.custom import Loss
from backpass.engine.state import Goal
from backpass.network import Network
from backpass.network.lookup import Lookup
from backpass.solvers.problem import Data, Objective, Problem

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
    """One layer's numbers in one epoch.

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
        The epoch's change of the weights, summed over the patterns.
    delta_b : ndarray of shape (n_units,)
        The epoch's change of the biases.
    step : float
        The factor on δ x in Δw: the learning rate η, divided by n_rows if J is averaged.
    """

    x: Floats
    net: Floats
    y: Floats
    delta: Floats
    delta_W: Floats
    delta_b: Floats
    step: float

    @property
    def delta_W_by_pattern(self) -> Floats:
        """ndarray of shape (n_rows, n_units, n_units_below): Each pattern's Δw, η δ_j x_i."""
        return self.step * self.delta[:, :, None] * self.x[:, None, :]

    @property
    def delta_b_by_pattern(self) -> Floats:
        """ndarray of shape (n_rows, n_units): Each pattern's Δb, η δ_j."""
        return self.step * self.delta


@dataclass(frozen=True, eq=False)
class Trace:
    """One epoch of batch gradient descent, with every intermediate number. `trace` returns it.

    Attributes
    ----------
    layers : list of LayerTrace
        Each layer's `x`, `net`, `y`, `delta`, `delta_W` and `delta_b`, from the first layer up.
    targets : ndarray of shape (n_rows, n_outputs)
        The targets T.
    J : float
        The loss before the update.
    gradient_norm : float
        ‖∇J‖ before the update.
    network : Network
        The network after the update.
    """

    layers: list[LayerTrace]
    targets: Floats
    J: float
    gradient_norm: float
    network: Network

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


def trace(
    network: Network,
    X: ArrayLike,
    T: ArrayLike,
    rate: float = 0.1,
    *,
    loss: str | Loss = "squared",
    average: bool = False,
) -> Trace:
    """Run one epoch of batch gradient descent, and keep net, y, δ and Δw for every pattern.

    Parameters
    ----------
    network : Network
        The network. It is not changed.
    X : array-like of shape (n_rows, n_inputs)
        The inputs, a row for each pattern. They are not scaled.
    T : array-like of shape (n_rows, n_outputs)
        The targets, within the output activation's range. For one output it may be 1-D.
    rate : float, default 0.1
        The learning rate η.
    loss : {"squared", "cross_entropy", "absolute", "huber", "poisson"} or Loss, default "squared"
        Cross-entropy needs logistic or softmax outputs.
    average : bool, default False
        Whether J is the mean over the patterns. By default it is their sum.

    Returns
    -------
    Trace
        The epoch's numbers. Print it to see them all.

    Examples
    --------
    >>> import backpass as bp
    >>> net = bp.Network([([[2.0]], [0.0])], output="identity")
    >>> epoch = bp.trace(net, [[3.0]], [4.0], rate=0.5)
    >>> epoch.z, epoch.layers[0].delta, epoch.layers[0].delta_W
    (array([[6.]]), array([[-2.]]), array([[-3.]]))
    """
    checks.number("the learning rate", rate)
    if isinstance(X, Lookup):
        raise InputError("trace shows every input, so it cannot take a Lookup; pass X.dense()")
    problem = Problem(network, Data.checked(network, X, T), loss, average)
    data, scale = problem.data, problem.scale(problem.data)
    space = problem.workspace(network.weights, problem.rows, one_tile=True)
    nets, ys = zip(*space.layer_values(data.X), strict=True)
    J = scale * space.sweep(problem.patterns(data), Goal.GRADIENT)
    step = rate * scale
    changes = network.architecture.split(step * space.negative_gradient)
    inputs = [data.X.astype(network.dtype), *ys]
    layers = [
        LayerTrace(inputs[n], nets[n], ys[n], space.tile(n + 1, "delta"), *changes[n], step)
        for n in range(len(changes))
    ]
    norm = scale * float(np.linalg.norm(space.negative_gradient))
    after = network.with_weights(network.weights + step * space.negative_gradient)
    return Trace(layers, data.T.copy(), J, norm, after)
