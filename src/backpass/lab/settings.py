"""The settings of an experiment. The defaults are those of the lab's handout."""

from dataclasses import dataclass
from typing import Any

from backpass.activations import AnyActivation, Tanh
from backpass.solvers.descent import Adam, GradientDescent, Rprop
from backpass.solvers.lbfgs import LBFGS
from backpass.solvers.levenberg_marquardt import LevenbergMarquardt
from backpass.solvers.search import Solver
from backpass.solvers.stop import Stop
from backpass.training.tracing import Layers

#: Each solver's class, and the settings that it takes.
SOLVERS: dict[str, tuple[type[Solver], tuple[str, ...]]] = {
    "Gradient descent": (GradientDescent, ("rate", "momentum", "batch_size")),
    "Adam": (Adam, ("rate", "batch_size")),
    "Rprop": (Rprop, ()),
    "L-BFGS": (LBFGS, ()),
    "Levenberg–Marquardt": (LevenbergMarquardt, ()),
}
#: The targets for "no" and for "yes". XOR's inputs are coded in the same way.
CODINGS = {"pm1": (-1.0, 1.0), "01": (0.0, 1.0)}


@dataclass(frozen=True, eq=False)
class Settings:
    hidden: tuple[int, ...] = (2,)  # the number of units in each hidden layer
    activation: str = "tanh"
    output: str | None = None  # the output units' activation; by default it suits the target
    coding: str = "pm1"
    a: float = 1.0  # every tanh unit computes a·tanh(b·x)
    b: float = 1.0
    solver: str = "Gradient descent"
    rate: float = 0.1
    momentum: float = 0.0
    batch_size: int | None = None
    shuffle: bool = True  # False takes the batches in the order of the rows
    theta: float = 0.001
    epochs: int = 100_000
    standardise: bool = False
    scale: str = "standard"  # or "minmax" or "none": what `standardise` does
    average: bool = False  # J is the mean over the patterns, not the sum
    held_out: float = 0.0  # the share of the rows
    seed: int = 0
    weights: Layers | None = None  # starting weights, in place of random ones
    weight_decay: float = 0.0

    @property
    def solver_arguments(self) -> dict[str, Any]:
        arguments = {name: getattr(self, name) for name in SOLVERS[self.solver][1]}
        return arguments if self.shuffle else arguments | {"shuffle": False}

    @property
    def stop(self) -> Stop:
        return Stop(gradient=self.theta, epochs=self.epochs)

    def activation_named(self, name: str) -> AnyActivation:
        return Tanh(self.a, self.b) if name == "tanh" else name
