"""What is to be minimised: a network, checked data and a loss."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from backpass import activations
from backpass.common import checks
from backpass.common.checks import Floats, Positions
from backpass.common.errors import InputError
from backpass.custom import Loss
from backpass.engine.lookup import transpose_first
from backpass.engine.losses import LOSSES as LOSSES
from backpass.engine.machine.memory import aligned_zeros
from backpass.engine.state import Goal, Patterns
from backpass.engine.workspace import Workspace, patterns
from backpass.network import Network
from backpass.network.lookup import Lookup, entries

MOST_ROWS = 2**31 - 1


@dataclass(frozen=True)
class Data:
    """Inputs, targets and sample weights, with a row for each pattern."""

    X: Floats
    T: Floats
    sample_weight: Floats | None
    positions: Positions | None = None  # for a `Lookup`, the inputs whose values X holds

    @classmethod
    def checked(
        cls,
        network: Network,
        X: ArrayLike | Lookup,
        T: ArrayLike,
        sample_weight: ArrayLike | None = None,
        role: str = "",
    ) -> Self:
        """Check the arrays against the network. `role` is put before their names in errors."""
        if not isinstance(network, Network):
            raise TypeError(f"network must be a Network, as from Network.random, not {network!r}")
        sizes, _, dtype = network.architecture
        if isinstance(X, Lookup):
            X, positions = entries(f"{role}X", X, sizes[0], dtype)
        else:
            X, positions = checks.table(f"{role}X", X, sizes[0], "input", dtype), None
        T = checks.table(f"{role}T", T, sizes[-1], "output", dtype)
        if len(X) != len(T):
            raise InputError(f"{role}X has {len(X)} rows but {role}T has {len(T)}")
        if len(X) == 0:
            raise InputError(f"{role}X is empty: it has no rows")
        if len(X) > MOST_ROWS:
            raise InputError(f"{role}X has more rows than the limit of {MOST_ROWS:,}")
        checks.finite(f"{role}X", X, dtype)
        if sample_weight is not None:
            name = f"{role}sample_weight"
            sample_weight = checks.sample_weight(name, sample_weight, len(X), dtype)
        return cls(X, T, sample_weight, positions)

    @property
    def looks_up(self) -> bool:
        return self.positions is not None

    @cached_property
    def total_weight(self) -> float:
        if self.sample_weight is None:
            return len(self.X)
        return float(self.sample_weight.sum(dtype=np.float64))


def _check_targets(name: str, T: Floats, network: Network, loss: str | Loss) -> None:
    low, high = checks.finite(name, T, network.dtype)
    floor, ceiling = activations.reach(network.output)
    if isinstance(loss, Loss):  # it decides what a target means, so outputs need not reach them
        loss.check_on(T, floor, ceiling)
        return
    if loss == "poisson" and low < 0:
        raise InputError(
            f"the poisson loss is for counts, but {name} has negative targets, down to {low:g}"
        )
    if low < floor - 1e-6 * abs(floor) or high > ceiling + 1e-6 * abs(ceiling):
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
    """J = Σ loss, or its mean if `average`, plus ½ Σ `weight_decay` w² over all but the biases."""

    network: Network
    data: Data
    loss: str | Loss = "squared"
    average: bool = False
    weight_decay: float | Floats = 0.0  # one λ, or one for each weight that is not a bias
    validation: Data | None = None

    def __post_init__(self) -> None:
        if callable(self.loss):
            raise InputError("loss is a function; give it as bp.Loss(term, slope)")
        if not isinstance(self.loss, Loss):
            checks.choice("loss", self.loss, LOSSES)
        _check_targets("T", self.data.T, self.network, self.loss)
        if self.validation:
            _check_targets("validation T", self.validation.T, self.network, self.loss)
        self._check_decay()
        if self.loss == "cross_entropy" and self.network.output not in ("logistic", "softmax"):
            raise InputError(
                f"cross_entropy needs logistic or softmax outputs, not {self.network.output}"
            )
        if self.validation and self.validation.looks_up != self.data.looks_up:
            raise InputError("X and validation X must both be a Lookup, or both be arrays")

    def _check_decay(self) -> None:
        decay, count = self.weight_decay, len(self.network.weights) - sum(self.network.sizes[1:])
        if not isinstance(decay, np.ndarray):
            checks.number("weight_decay", decay, zero=True)
        elif self.data.looks_up:
            raise InputError("with a Lookup, weight_decay must be one number")
        elif decay.shape != (count,) or not (np.isfinite(decay) & (decay >= 0)).all():
            raise InputError(f"weight_decay must be one number or {count:,}, each zero or positive")

    @property
    def has_decay(self) -> bool:
        return bool(np.any(self.weight_decay))

    @property
    def rows(self) -> int:
        return len(self.data.X)

    def scale(self, data: Data) -> float:
        """The factor that turns the summed loss into J: 1, or 1 / total weight if averaging."""
        return 1 / data.total_weight if self.average else 1.0

    def patterns(self, data: Data) -> Patterns:
        return patterns(self.network.dtype, data.X, data.T, data.sample_weight, data.positions)

    def engine_order(self, vector: Floats) -> Floats:
        """A value for each weight, as the passes take them: a `Lookup` transposes the first W."""
        inputs, units = self.network.sizes[:2]
        return transpose_first(vector, units, inputs) if self.data.looks_up else vector

    def network_order(self, vector: Floats) -> Floats:
        """The reverse of `engine_order`."""
        inputs, units = self.network.sizes[:2]
        return transpose_first(vector, inputs, units) if self.data.looks_up else vector

    def network_with(self, weights: Floats) -> Network:
        """The network that has these weights, which are in the engine's order."""
        return self.network.with_weights(self.network_order(weights))

    def decays(self) -> Floats:
        """Each weight's λ."""
        decays = aligned_zeros(len(self.network.weights), self.network.dtype)
        decays[: -sum(self.network.sizes[1:])] = self.weight_decay
        return decays

    def workspace(
        self, weights: Floats, batch: int, threads: int | None = None, one_tile: bool = False
    ) -> Workspace:
        architecture = self.network.architecture
        entry_count = self.data.X.shape[1] if self.data.looks_up else 0
        loss = self.loss.functions if isinstance(self.loss, Loss) else self.loss
        return Workspace(architecture, weights, batch, loss, threads, one_tile, entry_count)


class Objective:
    """J and its gradient over all the patterns, at the current contents of `weights`.

    Parameters
    ----------
    problem : Problem
        The network, the data and the loss.
    weights : ndarray of shape (n_weights,)
        The vector to read at each call, from `Search.vector`. It is not copied.
    threads : int or None
        The most threads to use. None means all cores.

    Attributes
    ----------
    downhill : ndarray of shape (n_weights,)
        The negative gradient −∇J from the latest call. The next call overwrites it.
    calls : int
        How many times it has been evaluated.
    """

    def __init__(self, problem: Problem, weights: Floats, threads: int | None) -> None:
        self.workspace = problem.workspace(weights, problem.rows, threads)
        self.patterns, self.scale = problem.patterns(problem.data), problem.scale(problem.data)
        self.decays = problem.decays() if problem.has_decay else None
        self.downhill = self.workspace.negative_gradient
        self.calls = 0

    def __call__(self, goal: Goal = Goal.GRADIENT) -> float:
        """Return J. With the default goal, also leave −∇J in `downhill`."""
        self.calls += 1
        J = self.scale * self.workspace.sweep(self.patterns, goal, self.scale)
        if self.decays is not None:
            penalty_gradient = self.decays * self.workspace.weights
            J += 0.5 * float(np.einsum("i,i", penalty_gradient, self.workspace.weights))
            if goal == Goal.GRADIENT:
                self.downhill -= penalty_gradient
        return J
