"""What `train` reports, during a run and after it."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from backpass.common.display import Displayed
from backpass.common.text import count
from backpass.network import Network
from backpass.training.diagnostics import Finding, FindingKind


class Reason(StrEnum):
    """Why a run stopped. Each member equals its name in lower case, such as "gradient".

    Attributes
    ----------
    GRADIENT, LOSS, EPOCHS, TIME
        The rule `gradient`, `loss`, `epochs` or `seconds` of `Stop` was met.
    VALIDATION
        The validation loss did not improve for `patience` epochs.
    STALLED
        J stopped improving, by the rule `change` or `patience`, or the solver found no step.
    DIVERGED
        J was not finite, or grew to 10¹² times its first value.
    INTERRUPTED
        Ctrl-C was pressed, or the callback returned True.
    """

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
        """str: The reason as a clause that can follow "because"."""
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
    """The state of a run so far, as passed to `train`'s callback.

    Attributes
    ----------
    epoch : int
        The number of epochs done.
    loss : float
        J in the latest epoch. NaN until the first epoch ends.
    gradient_norm : float
        ‖∇J‖ in the latest epoch. NaN until the first epoch ends.
    validation_loss : float or None
        The validation loss after the latest epoch, if there is one.
    seconds : float
        The time since training began.
    network : Network
        A copy of the network with its current weights.
    """

    epoch: int
    loss: float
    gradient_norm: float
    validation_loss: float | None
    seconds: float
    network: Network


@dataclass(frozen=True, eq=False, repr=False)
class Run(Displayed):
    """The result of `train`. Print it for a summary, or pass it to `train` to continue.

    Attributes
    ----------
    network : Network
        The trained network. It has the weights of `best_epoch` if the run diverged, or had both
        `patience` and a validation set; and otherwise the last weights.
    epochs : int
        The number of epochs done.
    reason : Reason
        Why it stopped.
    losses : ndarray of shape (n_points,)
        J before each epoch's update. With mini-batches, the batches' terms added up.
    gradient_norms : ndarray of shape (n_points,)
        ‖∇J‖ before each epoch's update. With mini-batches, the norm of their summed gradients.
    validation_losses : ndarray of shape (n_points,) or None
        The validation loss after each epoch's update. None without a validation set.
    spacing : int
        The epochs from one point of those curves to the next. It is 1 up to 524,288 epochs;
        longer curves are thinned. See `recorded_epochs`.
    best_epoch : int
        The epoch with the lowest validation loss under `patience`, and otherwise the lowest J.
    rises : int
        How many epochs had a higher J than the one before.
    seconds : float
        The time spent training.
    findings : tuple of Finding
        What went wrong, if anything, and what to try.
    snapshots : dict of int to Network
        The networks that `snapshots` asked for, by the number of epochs done.
    solver : Solver
        The solver that was used.
    memory : dict
        The solver's state, such as Adam's moving averages, for continuing the run.
    validation_scores : ndarray of shape (epochs,) or None
        Accuracy or R² after each epoch, for an estimator's first member with `early_stopping=True`.
    """

    network: Network
    epochs: int
    reason: Reason
    losses: NDArray[np.float64]
    gradient_norms: NDArray[np.float64]
    validation_losses: NDArray[np.float64] | None
    spacing: int
    best_epoch: int
    rises: int
    seconds: float
    findings: tuple[Finding, ...]
    snapshots: dict[int, Network]
    solver: Any
    memory: dict[str, Any] = field(default_factory=dict)
    validation_scores: NDArray[np.float64] | None = None

    @property
    def recorded_epochs(self) -> NDArray[np.int64]:
        """ndarray of shape (n_points,): Each curve point's epoch, from 1 to the last epoch."""
        return np.minimum(1 + self.spacing * np.arange(len(self.losses)), self.epochs)

    @property
    def effective_parameters(self) -> float | None:
        """float or None: How many weights the data determine. Only for `bayesian=True`."""
        return self.memory.get("effective_parameters")

    @property
    def converged(self) -> bool:
        """bool: Whether it met the `gradient` or `loss` rule, with no finding but overfitting."""
        stuck = any(finding.kind != FindingKind.OVERFITTING for finding in self.findings)
        return self.reason in (Reason.GRADIENT, Reason.LOSS) and not stuck

    def __repr__(self) -> str:
        J = f", J = {self.losses[-1]:.6g}" if self.epochs else ""
        return f"<Run of {count(self.epochs, 'epoch')}{J}, reason {self.reason}>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))  # what IPython shows in a terminal

    def __str__(self) -> str:
        J = f" with J = {self.losses[-1]:.6g}" if self.epochs else ""
        head = f"Stopped after {count(self.epochs, 'epoch')}{J}, because {self.reason.explanation}."
        return "\n".join([head, *map(str, self.findings)])
