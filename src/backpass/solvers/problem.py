"""What is to be minimised: a network, checked data and a loss."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from backpass import activations
from backpass.common import checks
from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.engine.losses import LOSSES as LOSSES
from backpass.engine.machine.memory import aligned_zeros
from backpass.engine.state import Goal, Patterns
from backpass.engine.workspace import Workspace, patterns
from backpass.network import Network

MOST_ROWS = 2**31 - 1


@dataclass(frozen=True)
class Data:
    """Inputs, targets and sample weights, with a row for each pattern."""

    X: Floats
    T: Floats
    sample_weight: Floats | None

    @classmethod
    def checked(
        cls,
        network: Network,
        X: ArrayLike,
        T: ArrayLike,
        sample_weight: ArrayLike | None = None,
        role: str = "",
    ) -> Self:
        """Check the arrays against the network. `role` is put before their names in errors."""
        if not isinstance(network, Network):
            raise TypeError(f"network must be a Network, as from Network.random, not {network!r}")
        sizes, _, dtype = network.architecture
        X = checks.table(f"{role}X", X, sizes[0], "input", dtype)
        T = checks.table(f"{role}T", T, sizes[-1], "output", dtype)
        if len(X) != len(T):
            raise InputError(f"{role}X has {len(X)} rows but {role}T has {len(T)}")
        if len(X) == 0:
            raise InputError(f"{role}X is empty: it has no rows")
        if len(X) > MOST_ROWS:
            raise InputError(f"{role}X has more rows than the limit of {MOST_ROWS:,}")
        checks.finite(f"{role}X", X, dtype)
        _check_targets(f"{role}T", T, network)
        if sample_weight is None:
            return cls(X, T, None)
        return cls(X, T, checks.sample_weight(f"{role}sample_weight", sample_weight, len(X), dtype))

    @cached_property
    def total_weight(self) -> float:
        if self.sample_weight is None:
            return len(self.X)
        return float(self.sample_weight.sum(dtype=np.float64))


def _check_targets(name: str, T: Floats, network: Network) -> None:
    low, high = checks.finite(name, T, network.dtype)
    floor, ceiling = activations.reach(network.output)
    if low < floor * (1 + 1e-6) or high > ceiling * (1 + 1e-6):
        raise InputError(
            f"the targets in {name} run from {low:g} to {high:g}, but {network.output} outputs "
            f"can only reach {floor:g} to {ceiling:g}; rescale them, or use output='identity'"
        )
    if network.output == "softmax":
        for start in range(0, len(T), 2**16):
            sums = np.einsum("pk->p", T[start : start + 2**16])
            row = np.abs(sums - 1).argmax()
            if abs(sums[row] - 1) > 1e-4:
                raise InputError(
                    f"the targets in row {start + row} of {name} sum to {sums[row]:g}, but softmax "
                    "outputs sum to 1; for independent labels, use output='logistic'"
                )


@dataclass(frozen=True)
class Problem:
    """J = Σ loss, or its mean if `average`, plus ½ `weight_decay` Σ w² over all but the biases."""

    network: Network
    data: Data
    loss: str = "squared"
    average: bool = False
    weight_decay: float = 0.0
    validation: Data | None = None

    def __post_init__(self) -> None:
        checks.choice("loss", self.loss, LOSSES)
        checks.number("weight_decay", self.weight_decay, zero=True)
        if self.loss == "cross_entropy" and self.network.output not in ("logistic", "softmax"):
            raise InputError(
                f"cross_entropy needs logistic or softmax outputs, not {self.network.output}"
            )

    @property
    def rows(self) -> int:
        return len(self.data.X)

    def scale(self, data: Data) -> float:
        """The factor that turns the summed loss into J: 1, or 1 / total weight if averaging."""
        return 1 / data.total_weight if self.average else 1.0

    def patterns(self, data: Data) -> Patterns:
        return patterns(self.network.dtype, data.X, data.T, data.sample_weight)

    def decays(self) -> Floats:
        """Each weight's λ."""
        decays = aligned_zeros(len(self.network.weights), self.network.dtype)
        decays[: -sum(self.network.sizes[1:])] = self.weight_decay
        return decays

    def workspace(
        self, weights: Floats, batch: int, threads: int | None = None, one_tile: bool = False
    ) -> Workspace:
        return Workspace(self.network.architecture, weights, batch, self.loss, threads, one_tile)


class Objective:
    """J and its gradient over all the patterns, at the current contents of `weights`.

    Parameters
    ----------
    problem : Problem
        The network, the data and the loss.
    weights : ndarray of shape (n_weights,)
        The vector to read at each call. It is not copied.
    threads : int or None
        The most threads to use. None means all cores.

    Attributes
    ----------
    downhill : ndarray of shape (n_weights,)
        The negative gradient −∇J from the latest call. The next call overwrites it.
    """

    def __init__(self, problem: Problem, weights: Floats, threads: int | None) -> None:
        self.workspace = problem.workspace(weights, problem.rows, threads)
        self.patterns, self.scale = problem.patterns(problem.data), problem.scale(problem.data)
        self.decays = problem.decays() if problem.weight_decay else None
        self.downhill = self.workspace.negative_gradient

    def __call__(self, goal: Goal = Goal.GRADIENT) -> float:
        """Return J. With the default goal, also leave −∇J in `downhill`."""
        J = self.scale * self.workspace.sweep(self.patterns, goal, self.scale)
        if self.decays is not None:
            penalty_gradient = self.decays * self.workspace.weights
            J += 0.5 * float(np.einsum("i,i", penalty_gradient, self.workspace.weights))
            if goal == Goal.GRADIENT:
                self.downhill -= penalty_gradient
        return J
