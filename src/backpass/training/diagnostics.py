"""What went wrong in a run, in plain words, and what to try."""

import math
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from backpass import activations
from backpass.common.checks import Floats
from backpass.custom import Loss
from backpass.solvers.search import Search

SAMPLE = 512  # rows examined: enough to estimate a fraction, and cheap compared with training


class FindingKind(StrEnum):
    DIVERGED = "diverged"
    SATURATED = "saturated"
    OSCILLATING = "oscillating"
    LOCAL_MINIMUM = "local_minimum"
    OVERFITTING = "overfitting"
    UNFINISHED = "unfinished"


@dataclass(frozen=True)
class Finding:
    """A problem that was found in a run. `Run.findings` lists them.

    Attributes
    ----------
    kind : str
        "diverged", "saturated", "oscillating", "local_minimum", "overfitting" or "unfinished".
    message : str
        What happened and what to try. `str(finding)` gives the same.
    """

    kind: FindingKind
    message: str

    def __str__(self) -> str:
        return self.message


def diverged(epoch: int) -> Finding:
    return Finding(
        FindingKind.DIVERGED,
        f"Training diverged: J grew without bound by epoch {epoch:,}, so these are the best "
        "weights from before that. Try a smaller learning rate, and standardised data.",
    )


def oscillating(rises: int, epochs: int, averaged: bool) -> list[Finding]:
    """For batch gradient descent, where J never rises if the step is small enough."""
    if rises < max(5, min(0.2 * epochs, 100)):
        return []
    remedy = "" if averaged else ", or average J over the patterns"
    message = (
        f"J oscillates: it rose in {rises:,} of {epochs:,} epochs, because steps overshoot. "
        f"Try a smaller learning rate{remedy}."
    )
    return [Finding(FindingKind.OSCILLATING, message)]


def unfinished(theta: float, norm: float) -> Finding:
    if theta == 0:
        message = (
            "With θ = 0 the rule ‖∇J‖ < θ can never fire, because a norm is never negative, so "
            "training ran to the epoch limit. Try θ = 0.001."
        )
    else:
        message = (
            f"At the epoch limit ‖∇J‖ was still {norm:.3g}, above θ = {theta:g}. "
            "Try more epochs, or another learning rate."
        )
    return Finding(FindingKind.UNFINISHED, message)


def overfitting(validation_losses: Floats, losses: Floats) -> list[Finding]:
    best = int(np.argmin(validation_losses))
    excess = validation_losses[-1] / max(validation_losses[best], 1e-300) - 1
    # Near 0, even a harmless rise is a large fraction.
    near_zero = validation_losses[-1] < 0.05 * validation_losses[0]
    if near_zero or not (excess > 0.25 and losses[-1] < losses[best]):
        return []
    message = (
        f"The network overfits: J fell while the validation loss rose {excess:.0%} above its "
        "lowest. Try Stop(patience=...), weight decay, or fewer hidden units."
    )
    return [Finding(FindingKind.OVERFITTING, message)]


def stuck(search: Search, weights: Floats, at_rest: bool) -> list[Finding]:
    """Report saturated units or, if the weights stopped moving (`at_rest`), a local minimum."""
    problem = search.problem
    network, data = problem.network, problem.data
    rows = np.arange(min(problem.rows, SAMPLE))
    if problem.rows > SAMPLE:  # the seed is fixed, so that the same run gives the same findings
        rows = np.random.default_rng(0).choice(problem.rows, SAMPLE, replace=False)
    sample_weight = np.ones(len(rows))
    if data.sample_weight is not None:
        rows = rows[data.sample_weight[rows] > 0]
        sample_weight = data.sample_weight[rows].astype(np.float64)
    if len(rows) == 0:
        return []
    X, T = data.X[rows], data.T[rows].astype(np.float64)
    positions = None if data.positions is None else data.positions[rows]
    with search.workspace as space:  # a new one would cost as much as a short run
        space.weights[:] = weights
        z = space.outputs(X, positions)
    shares = (sample_weight / sample_weight.sum())[:, None]
    error = (shares * (T - z) ** 2).sum()
    variance = (shares * (T - (shares * T).sum(0)) ** 2).sum()
    # The error relative to that of predicting the mean; for constant targets, to their size.
    mean_square = (T**2).sum() / T.size
    unexplained = error / (variance if variance > 1e-12 * mean_square else max(mean_square, 1))
    if isinstance(problem.loss, Loss):
        unexplained = problem.loss.unexplained(z, T, shares)
    if not unexplained > (0.05 if at_rest else 0.9):
        return []

    space = problem.workspace(weights, len(X), one_tile=True)
    *hidden, z = (y for _, y in space.layer_values(X, positions))
    flat_outputs = (
        0.0 if problem.loss == "cross_entropy" else _saturated_fraction(z, network.output)
    )
    flat_hidden = max(map(_saturated_fraction, hidden, network.activations), default=0.0)
    useless = unexplained > 0.9 and max(flat_outputs, flat_hidden) > 0.9
    if useless or (at_rest and flat_outputs > 0.98):
        share, units = (flat_outputs, "output") if flat_outputs > 0.9 else (flat_hidden, "hidden")
        answers = (
            "the answers are no better than a constant" if useless else "some answers are wrong"
        )
        remedy = "standardising the inputs, or " if np.abs(X).mean() > 1 else ""
        message = (
            f"The network is saturated: {share:.0%} of its {units} values lie where the activation "
            f"is flat, so the gradient vanishes while {answers}. "
            f"Try {remedy}a smaller learning rate."
        )
        return [Finding(FindingKind.SATURATED, message)]
    if not at_rest or problem.has_decay:
        return []
    if positions is not None:  # equal values at other positions are other inputs
        X = np.hstack([X, positions])
    if any(y.shape[1] > 1 and not np.ptp(y, axis=1).any() for y in hidden):
        why = "its hidden units are all alike, as they stay if they start with equal weights"
    elif unexplained > 0.99:
        why = "it does no better than a constant answer (or the inputs say nothing of the targets)"
    elif hidden and problem.rows <= SAMPLE and _could_fit_exactly(X, T, len(weights)):
        why = f"{unexplained:.0%} of the error is left, though there are so few patterns"
    else:
        return []
    message = (
        f"The network came to rest in a local minimum or on a plateau: {why}. "
        "Try another start, more hidden units, or a smaller θ."
    )
    return [Finding(FindingKind.LOCAL_MINIMUM, message)]


def _saturated_fraction(y: Floats, activation: activations.AnyActivation) -> float:
    """The fraction of values where f′ is under about 4% of its peak."""
    low, high = activations.reach(activation)
    if math.isinf(high - low):
        return float(np.mean(y == 0)) if activation == "relu" else 0.0
    margin = 0.01 * (high - low)
    return float(np.mean((y < low + margin) | (y > high - margin)))


def _could_fit_exactly(X: Floats, T: Floats, weights: int) -> bool:
    """Whether equal inputs have equal targets, and the weights are as many as the targets."""
    inputs = {x.tobytes() for x in X}
    pairs = {(x.tobytes(), t.tobytes()) for x, t in zip(X, T, strict=True)}
    return len(inputs) == len(pairs) and len(pairs) * T.shape[1] <= weights
