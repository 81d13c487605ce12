"""Gradient descent, Adam and Rprop. Their rules are in `engine.updates`."""

from dataclasses import dataclass, replace
from typing import Any

from backpass.common import checks
from backpass.engine import updates
from backpass.solvers.first_order import FirstOrder
from backpass.solvers.problem import Problem


@dataclass(frozen=True)
class GradientDescent(FirstOrder):
    """Gradient descent with momentum: Δw = −η ∇J + α Δw(previous).

    Choose it to follow a textbook. The other solvers usually converge sooner.

    Parameters
    ----------
    rate : float, default 0.1
        The learning rate η.
    momentum : float, default 0.0
        α, at least 0 and below 1.
    batch_size : int, optional
        The patterns per update. By default all of them; 1 updates after every pattern.
    schedule : {"constant", "cosine", "invscaling"}, default "constant"
        With "cosine", η falls after the warm-up, and reaches 0 at the epoch limit. With
        "invscaling", it is `rate` / (t + 1) ** `power`, after epochs of t patterns in all.
    warmup : float, default 0.0
        The fraction of the epoch limit over which η rises from 0 to `rate`.
    shuffle : bool, default True
        Whether each epoch takes the patterns in a new order. If False, in the order given.
    nesterov : bool, default False
        Whether the momentum is Nesterov's: v = −η ∇J + α v(previous), and Δw = −η ∇J + α v.
    power : float, default 0.5
        The exponent of "invscaling".

    Examples
    --------
    >>> import backpass as bp
    >>> X, T = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-1, 1, 1, -1]
    >>> net = bp.Network.random([2, 4, 1], seed=0)
    >>> bp.train(net, X, T, bp.GradientDescent(0.1, momentum=0.5), bp.Stop(loss=0.01)).converged
    True
    """

    rule = updates.gradient_descent
    schedules = ("constant", "cosine", "invscaling")
    rate: float = 0.1
    momentum: float = 0.0
    batch_size: int | None = None
    schedule: str = "constant"
    warmup: float = 0.0
    shuffle: bool = True
    nesterov: bool = False
    power: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number("momentum", self.momentum, zero=True, below=1)
        checks.number("power", self.power, zero=True)

    def settings(self, problem: Problem) -> dict[str, Any]:
        return {"momentum": self.momentum, "nesterov": bool(self.nesterov)}

    @property
    def is_plain(self) -> bool:
        return self == GradientDescent(self.rate, batch_size=self.batch_size, shuffle=self.shuffle)

    @property
    def is_steady(self) -> bool:
        return replace(self, momentum=0.0, nesterov=False).is_plain


@dataclass(frozen=True)
class Adam(FirstOrder):
    """Adam: Δw = −η m / (√v + ε) − η λ w, where m and v are moving averages of ∇J and its square.

    Choose it, with mini-batches, for more than a few thousand rows.

    Parameters
    ----------
    rate : float, default 0.001
        The learning rate η.
    batch_size : int, optional
        The patterns per update. By default all of them; 1 updates after every pattern.
    schedule : {"constant", "cosine"}, default "constant"
        With "cosine", η falls after the warm-up, and reaches 0 at the epoch limit.
    warmup : float, default 0.0
        The fraction of the epoch limit over which η rises from 0 to `rate`.
    beta1 : float, default 0.9
        The decay rate of m.
    beta2 : float, default 0.999
        The decay rate of v.
    epsilon : float, default 1e-8
        ε, which keeps the step finite where v is 0.
    decoupled : bool, default True
        Whether `train`'s `weight_decay` λ shrinks the weights directly, as in AdamW. If False,
        it is a penalty in J, as for the other solvers.
    shuffle : bool, default True
        Whether each epoch takes the patterns in a new order. If False, in the order given.

    Examples
    --------
    >>> import backpass as bp
    >>> X, T = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-1, 1, 1, -1]
    >>> net = bp.Network.random([2, 4, 1], seed=0)
    >>> bp.train(net, X, T, bp.Adam(0.01, batch_size=2), bp.Stop(loss=0.01)).converged
    True
    """

    rule = updates.adam
    rate: float = 0.001
    batch_size: int | None = None
    schedule: str = "constant"
    warmup: float = 0.0
    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8
    decoupled: bool = True
    shuffle: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("beta1", "beta2"):
            checks.number(name, getattr(self, name), zero=True, below=1)
        checks.number("epsilon", self.epsilon)

    def settings(self, problem: Problem) -> dict[str, Any]:
        decoupled_decay = bool(self.decoupled and problem.has_decay)
        betas = {"beta1": self.beta1, "beta2": self.beta2}
        return {**betas, "epsilon": self.epsilon, "decoupled_decay": decoupled_decay}


@dataclass(frozen=True)
class Rprop(FirstOrder):
    """Resilient backpropagation (iRprop+): Δw = −sign(∂J/∂w) Δ, with a step size Δ per weight.

    Δ is multiplied by 1.2 while the sign stays the same, and halved when it changes. Choose it for
    full-batch training with nothing to tune.

    Parameters
    ----------
    rate : float, default 0.01
        The first value of every Δ.

    Examples
    --------
    >>> import backpass as bp
    >>> X, T = [[-1, -1], [-1, 1], [1, -1], [1, 1]], [-1, 1, 1, -1]
    >>> net = bp.Network.random([2, 4, 1], seed=0)
    >>> bp.train(net, X, T, bp.Rprop(), bp.Stop(loss=0.01)).converged
    True
    """

    rule = updates.rprop
    rate: float = 0.01

    def settings(self, problem: Problem) -> dict[str, Any]:
        return {}
