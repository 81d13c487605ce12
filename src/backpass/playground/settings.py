"""What the controls decide. The defaults are the lab's."""

from dataclasses import dataclass, replace
from typing import Any

from backpass.solvers.descent import Adam, GradientDescent, Rprop
from backpass.solvers.lbfgs import LBFGS
from backpass.solvers.levenberg_marquardt import LevenbergMarquardt
from backpass.solvers.search import Solver

MOST_LAYERS, MOST_UNITS = 4, 12

#: Each solver, and those of the settings that it takes.
SOLVERS: dict[str, tuple[type[Solver], tuple[str, ...]]] = {
    "Gradient descent": (GradientDescent, ("rate", "momentum", "batch_size")),
    "Adam": (Adam, ("rate", "batch_size")),
    "Rprop": (Rprop, ()),
    "L-BFGS": (LBFGS, ()),
    "Levenberg–Marquardt": (LevenbergMarquardt, ()),
}
SOLVER_SETTINGS = ("rate", "momentum", "batch_size")


@dataclass(frozen=True)
class Settings:
    hidden: tuple[int, ...] = (2,)
    activation: str = "tanh"
    solver: str = "Gradient descent"
    rate: float = 0.1
    momentum: float = 0.0
    batch_size: int | None = None
    theta: float = 0.001
    epochs: int = 100_000
    standardise: bool = False
    average: bool = False
    held_out: float = 0.0
    seed: int = 0

    @property
    def solver_arguments(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in SOLVERS[self.solver][1]}

    def phrases(self) -> list[str]:
        """Each setting that applies, in a few words."""
        own = {
            "rate": f"η = {self.rate:g}",
            "momentum": f"momentum {self.momentum:g}",
            "batch_size": f"batches of {self.batch_size or 'all rows'}",
        }
        return [
            f"hidden units {'-'.join(map(str, self.hidden)) or 'none'}",
            self.activation,
            self.solver,
            *(own[name] for name in self.solver_arguments),
            f"θ = {self.theta:g}",
            f"limit {self.epochs:,}",
            "standardised" if self.standardise else "raw inputs",
            "J averaged" if self.average else "J summed",
            f"{self.held_out:.0%} held out",
            f"seed {self.seed}",
        ]


_SCALED = Settings(standardise=True, average=True)

#: Where the controls go when a data set is chosen, so that each begins with a run that works.
PRESETS = {
    "XOR": Settings(),
    "Wine": _SCALED,
    "Circles": replace(_SCALED, hidden=(4,), held_out=0.2),
    "Two spirals": replace(_SCALED, hidden=(10, 8), solver="Adam", rate=0.01, epochs=10_000),
    "Noisy curve": replace(_SCALED, hidden=(5,), rate=0.05, momentum=0.9),
}
FOR_TABLES = replace(  # with the lab's θ, a small table would open overfitted
    _SCALED, hidden=(6,), solver="Adam", rate=0.02, theta=0.01, epochs=2000, held_out=0.2
)
