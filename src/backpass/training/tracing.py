"""Backpropagation's numbers, from the same engine that trains."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from backpass.common import checks
from backpass.common.checks import Floats
from backpass.engine.state import Goal
from backpass.network import Network
from backpass.solvers.problem import Data, Objective, Problem

Layers = list[tuple[Floats, Floats]]


def gradient(
    network: Network,
    X: ArrayLike,
    T: ArrayLike,
    loss: str = "squared",
    *,
    average: bool = False,
    sample_weight: ArrayLike | None = None,
    weight_decay: float = 0.0,
) -> tuple[float, Layers]:
    """J, and ∂J/∂w in the shape of `network.layers`."""
    problem = Problem(
        network, Data.checked(network, X, T, sample_weight), loss, average, weight_decay
    )
    objective = Objective(problem, network.weights, threads=None)
    with objective.workspace:
        J = objective()
    return J, network.architecture.split(-objective.downhill)


@dataclass(frozen=True, eq=False)
class LayerTrace:
    """One layer in one epoch. The first four arrays are patterns × units."""

    x: Floats  # its inputs
    net: Floats
    y: Floats  # f(net)
    delta: Floats
    delta_W: Floats  # the epoch's Δw, summed over the patterns
    delta_b: Floats
    step: float  # what δ x is multiplied by: η, over the number of patterns if J is averaged

    @property
    def delta_W_by_pattern(self) -> Floats:
        """η δ_j x_i, as patterns × units × inputs."""
        return self.step * self.delta[:, :, None] * self.x[:, None, :]

    @property
    def delta_b_by_pattern(self) -> Floats:
        return self.step * self.delta


@dataclass(frozen=True, eq=False)
class Trace:
    """One epoch of batch gradient descent, with every intermediate number."""

    layers: list[LayerTrace]
    targets: Floats
    J: float
    gradient_norm: float
    network: Network  # after the update

    @property
    def z(self) -> Floats:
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
    loss: str = "squared",
    average: bool = False,
) -> Trace:
    """Work one epoch out in full: net, y, z, δ and Δw, pattern by pattern."""
    checks.number("the learning rate", rate)
    problem = Problem(network, Data.checked(network, X, T), loss, average)
    data, scale = problem.data, problem.scale(problem.data)
    space = problem.workspace(network.weights, problem.rows, one_tile=True)
    nets, ys = zip(*space.activity(data.X), strict=True)
    J = scale * space.sweep(problem.patterns(data), Goal.GRADIENT)
    step = rate * scale
    changes = network.architecture.split(step * space.downhill)
    inputs = [data.X.astype(network.dtype), *ys]
    layers = [
        LayerTrace(inputs[n], nets[n], ys[n], space.tile(n + 1, "delta"), *changes[n], step)
        for n in range(len(changes))
    ]
    norm = scale * float(np.linalg.norm(space.downhill))
    after = network.with_weights(network.weights + step * space.downhill)
    return Trace(layers, data.T.copy(), J, norm, after)
