"""What a run leaves behind."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from backpass.network import Network
from backpass.training.diagnostics import Finding, Kind


class Reason(StrEnum):
    """Why a run stopped."""

    GRADIENT = "gradient"
    LOSS = "loss"
    VALIDATION = "validation"
    EPOCHS = "epochs"
    TIME = "time"
    STALLED = "stalled"
    DIVERGED = "diverged"
    INTERRUPTED = "interrupted"

    @property
    def explanation(self) -> str:
        return {
            "gradient": "the gradient's norm fell below its limit",
            "loss": "J reached its goal",
            "validation": "the validation loss stopped improving",
            "epochs": "it reached the epoch limit",
            "time": "it reached the time limit",
            "stalled": "J stopped improving",
            "diverged": "it diverged",
            "interrupted": "it was interrupted",
        }[self]


class Progress(NamedTuple):
    """What a `callback` is told. `network` has a copy of the current weights."""

    epoch: int
    loss: float
    gradient_norm: float
    validation_loss: float | None
    seconds: float
    network: Network


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """A finished run.

    The curves hold J and ‖∇J‖ from before each epoch's update, and the validation loss from
    after it. Past 524,288 epochs they are thinned; `recorded_epochs` says which they hold.
    """

    network: Network
    epochs: int
    reason: Reason
    losses: NDArray[np.float64]
    gradient_norms: NDArray[np.float64]
    validation_losses: NDArray[np.float64] | None
    spacing: int  # epochs from one point of the curves to the next
    best_epoch: int  # with the lowest validation loss under `patience`, and otherwise the lowest J
    rises: int  # how many epochs had a higher J than the one before
    seconds: float
    findings: tuple[Finding, ...]
    snapshots: dict[int, Network]  # by the number of epochs done
    solver: Any
    memory: dict[str, Any] = field(default_factory=dict)

    @property
    def recorded_epochs(self) -> NDArray[np.int64]:
        """The epoch, counted from 1, of each point of the curves. The last is always there."""
        return np.minimum(1 + self.spacing * np.arange(len(self.losses)), self.epochs)

    @property
    def effective_parameters(self) -> float | None:
        """How many weights the data determine, after Bayesian Levenberg–Marquardt."""
        return self.memory.get("effective_parameters")

    @property
    def converged(self) -> bool:
        """Whether it met a rule on J or its gradient, and is neither saturated nor stuck."""
        stuck = any(f.kind in (Kind.SATURATED, Kind.LOCAL_MINIMUM) for f in self.findings)
        return self.reason in (Reason.GRADIENT, Reason.LOSS) and not stuck

    def __repr__(self) -> str:
        J = f", J = {self.losses[-1]:.6g}" if self.epochs else ""
        return f"<Run of {self.epochs:,} epochs{J}, reason {self.reason}>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))  # what a notebook shows

    def __str__(self) -> str:
        J = f" with J = {self.losses[-1]:.6g}" if self.epochs else ""
        head = f"Stopped after {self.epochs:,} epochs{J}, because {self.reason.explanation}."
        return "\n".join([head, *map(str, self.findings)])
