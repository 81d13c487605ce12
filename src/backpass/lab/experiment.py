"""What both exercises share: the settings, a task, and one run of the handout's algorithm."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from backpass.activations import Tanh
from backpass.common import checks
from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.network import Network
from backpass.solvers.descent import GradientDescent
from backpass.solvers.stop import Stop
from backpass.training.diagnostics import Kind
from backpass.training.driver import train
from backpass.training.runs import Reason, Run
from backpass.training.tracing import Layers

HANDOUT_THETA = 0.001
MOST_HIDDEN = 1000
MOST_EPOCHS = 10**12


@dataclass(frozen=True, eq=False)
class Settings:
    seed: int = 0
    eta: float = 0.1
    theta: float = HANDOUT_THETA
    a: float = 1.0
    b: float = 1.0
    hidden: int = 2
    epochs: int = 100_000
    weights: Layers | None = None  # to start from, in place of the seed's

    def __post_init__(self) -> None:
        checks.whole("--seed", self.seed, least=0)
        checks.number("--eta", self.eta, below=1e6)
        checks.number("--theta", self.theta, zero=True)
        checks.number("--a", self.a, below=1e6)
        checks.number("--b", self.b, below=1e6)
        for name, count, most in (
            ("--hidden", self.hidden, MOST_HIDDEN),
            ("--epochs", self.epochs, MOST_EPOCHS),
        ):
            checks.whole(name, count)
            if count > most:
                raise InputError(f"{name} must be at most {most:,}, not {count:,}")
        if self.a < 1:
            raise InputError(f"--a must be at least 1, to reach the targets ±1, not {self.a:g}")
        if self.weights and (units := len(self.weights[0][1])) != self.hidden:
            raise InputError(
                f"--hidden is {self.hidden}, but the weights have {units} hidden units"
            )

    @property
    def activation(self) -> Tanh:
        return Tanh(self.a, self.b)

    @property
    def solver(self) -> GradientDescent:
        return GradientDescent(rate=self.eta)

    @property
    def stop(self) -> Stop:
        return Stop(gradient=self.theta, epochs=self.epochs)

    def random_start(self, inputs: int, seed: int) -> Network:
        return Network.random([inputs, self.hidden, 1], self.activation, self.activation, seed)

    def start(self, inputs: int) -> Network:
        if not self.weights:
            return self.random_start(inputs, self.seed)
        network = Network(self.weights, self.activation, self.activation)
        if network.sizes[0] != inputs:
            raise InputError(
                f"the weights are for {network.sizes[0]} input(s), but this exercise has {inputs}; "
                "name one exercise, xor or wine, if they are meant for it alone"
            )
        return network


@dataclass(frozen=True, eq=False)
class Task:
    """Patterns as the network sees them, their targets of ±1, and whether J is their mean."""

    X: Floats
    T: Floats
    average: bool = False

    def right(self, network: Network) -> int:
        """How many patterns the network puts in the right class."""
        return int(np.sum(network.predict(self.X)[:, 0] * self.T > 0))

    def train(self, start: Network, solver: GradientDescent, stop: Stop) -> Run:
        run = train(start, self.X, self.T, solver, stop, average=self.average)
        if run.reason == Reason.INTERRUPTED:
            raise KeyboardInterrupt
        return run


def classify(network: Network, X: Floats) -> Floats:
    return np.where(network.predict(X)[:, 0] > 0, 1.0, -1.0)


def has(run: Run, *kinds: Kind) -> bool:
    return any(finding.kind in kinds for finding in run.findings)


def outcome(run: Run) -> str:
    """How a run ended, in a word or two."""
    for kind in (Kind.DIVERGED, Kind.SATURATED, Kind.LOCAL_MINIMUM):
        if has(run, kind):
            return kind.replace("_", " ")
    if run.converged:
        return "converged"
    return "oscillating" if has(run, Kind.OSCILLATING) else "epoch limit"


@dataclass(frozen=True, eq=False)
class Trial:
    """A run under the handout's rule, with what it began from."""

    settings: Settings
    task: Task
    start: Network
    run: Run

    @property
    def right(self) -> int:
        return self.task.right(self.run.network)

    @property
    def accuracy(self) -> float:
        return self.right / len(self.task.T)

    @cached_property
    def under_change_rule(self) -> Run | None:
        """The same run stopped on |ΔJ| < θ, or None if that never happens."""
        if self.settings.theta == 0:
            return None
        stop = Stop(change=self.settings.theta, epochs=self.settings.epochs)
        run = self.task.train(self.start, self.settings.solver, stop)
        return run if run.reason == Reason.STALLED else None


def run_trial(settings: Settings, task: Task, start: Network) -> Trial:
    return Trial(settings, task, start, task.train(start, settings.solver, settings.stop))
