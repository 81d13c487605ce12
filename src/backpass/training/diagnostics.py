"""What went wrong in a run, in plain words, and what to try."""

import math
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from backpass import activations
from backpass.common.checks import Floats
from backpass.solvers.problem import Data
from backpass.solvers.search import Search, Solver

SAMPLE = 512  # rows examined: enough to estimate a fraction, and cheap compared with training


class FindingKind(StrEnum):
    DIVERGED = "diverged"
    SATURATED = "saturated"
    OSCILLATING = "oscillating"
    LOCAL_MINIMUM = "local_minimum"
    OVERFITTING = "overfitting"
    UNDERFITTING = "underfitting"
    UNFINISHED = "unfinished"


@dataclass(frozen=True)
class Finding:
    """A problem that was found in a run. `Run.findings` lists them.

    Attributes
    ----------
    kind : str
        "diverged", "saturated", "oscillating", "local_minimum", "overfitting", "underfitting"
        or "unfinished".
    message : str
        What happened and what to try. `str(finding)` gives the same.
    """

    kind: FindingKind
    message: str

    def __str__(self) -> str:
        return self.message


def diverged(epoch: int, data: Data, solver: Solver) -> Finding:
    remedy = "a smaller learning rate" if _has_rate(solver) else "smaller starting weights"
    if _is_large(data.X) or _is_large(data.T):
        remedy += ", and standardised data"
    return Finding(
        FindingKind.DIVERGED,
        f"Training diverged: J grew without bound by epoch {epoch:,}, so these are the best "
        f"weights from before that. Try {remedy}.",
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


def unfinished(theta: float, norm: float, solver: Solver) -> Finding:
    if theta == 0:
        message = (
            "With θ = 0 the rule ‖∇J‖ < θ can never fire, because a norm is never negative, so "
            "training ran to the epoch limit. Try θ = 0.001."
        )
    else:
        message = (
            f"At the epoch limit ‖∇J‖ was still {norm:.3g}, above θ = {theta:g}. "
            f"Try more epochs, or another {'learning rate' if _has_rate(solver) else 'start'}."
        )
    return Finding(FindingKind.UNFINISHED, message)


def overfitting(validation_losses: Floats, losses: Floats) -> list[Finding]:
    # Mini-batches make the curves jitter, so compare their levels, and not their luckiest points.
    width = int(np.clip(len(losses) // 20, 1, 50))
    levels, training = (
        np.median(curve[len(curve) % width :].reshape(-1, width), axis=1)
        for curve in (validation_losses, losses)
    )
    best = int(np.argmin(levels))
    last = np.quantile(validation_losses[-max(len(losses) // 10, 1) :], 0.25)
    excess = min(last, levels[-1]) / max(levels[best], 1e-300) - 1
    # Near 0, even a harmless rise is a large fraction.
    near_zero = last < 0.05 * validation_losses[0]
    if near_zero or not (excess > 0.25 and training[-1] < training[best]):
        return []
    message = (
        f"The network overfits: J fell while the validation loss rose {excess:.0%} above its "
        "lowest. Try Stop(patience=...), weight decay, or fewer hidden units."
    )
    return [Finding(FindingKind.OVERFITTING, message)]


def stuck(search: Search, weights: Floats, at_rest: bool, solver: Solver) -> list[Finding]:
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
    if not unexplained > (0.05 if at_rest else 0.9):
        return []

    space = problem.workspace(weights, len(X), one_tile=True)
    *hidden, z = (y for _, y in space.layer_values(X, positions))
    flat_outputs = (
        0.0 if problem.loss == "cross_entropy" else _saturated_fraction(z, network.output)
    )
    functions = (
        network.hidden
        if isinstance(network.hidden, list | tuple)
        else [network.hidden] * len(hidden)
    )
    flat_hidden = max(map(_saturated_fraction, hidden, functions), default=0.0)
    useless = unexplained > 0.9 and max(flat_outputs, flat_hidden) > 0.9
    if useless or (at_rest and flat_outputs > 0.98):
        share, units = (flat_outputs, "output") if flat_outputs > 0.9 else (flat_hidden, "hidden")
        answers = (
            "the answers are no better than a constant" if useless else "some answers are wrong"
        )
        remedy = "standardising the inputs, or " if _is_large(X) else ""
        remedy += "a smaller learning rate" if _has_rate(solver) else "smaller starting weights"
        message = (
            f"The network is saturated: {share:.0%} of its {units} values lie where the activation "
            f"is flat, so the gradient vanishes while {answers}. "
            f"Try {remedy}."
        )
        return [Finding(FindingKind.SATURATED, message)]
    if not at_rest or problem.has_decay:
        return []
    if all(function == "identity" for function in functions):
        message = (
            "The network does no better than a constant answer. With no nonlinear hidden layer "
            "it can only draw straight boundaries. Try a hidden layer of tanh units."
        )
        return [Finding(FindingKind.UNDERFITTING, message)] if unexplained > 0.99 else []
    if positions is not None:  # equal values at other positions are other inputs
        X = np.hstack([X, positions])
    if any(y.shape[1] > 1 and not np.ptp(y, axis=1).any() for y in hidden):
        why = "its hidden units are all alike, as they stay if they start with equal weights"
    elif unexplained > 0.99:
        why = "it does no better than a constant answer (or the inputs say nothing of the targets)"
    elif problem.rows <= SAMPLE and _could_fit_exactly(X, T, len(weights)):
        why = f"{unexplained:.0%} of the error is left, though there are so few patterns"
    elif positions is None and unexplained > 0.25 and _neighbours_error(X, T, shares) < error / 2:
        why = (
            f"{unexplained:.0%} of the error is left, and it is not noise, since nearby patterns "
            "have like targets (the network may also be too small)"
        )
    else:
        return []
    message = (
        f"The network came to rest in a local minimum or on a plateau: {why}. "
        "Try another start, more hidden units, or a smaller θ."
    )
    return [Finding(FindingKind.LOCAL_MINIMUM, message)]


def _has_rate(solver: Solver) -> bool:
    return hasattr(solver, "rate")


def _is_large(values: Floats) -> bool:
    """Whether standardising would shrink some column. It leaves a mean size of at most 1."""
    return bool(np.abs(values).mean(0).max(initial=0) > 1.001)


def _neighbours_error(X: Floats, T: Floats, shares: Floats) -> float:
    """The error of answering with the nearest other pattern's target: about twice the noise."""
    X = X - X.mean(0, dtype=np.float64)
    distances = (X**2).sum(1) - 2 * X @ X.T  # squared, less a constant in each row
    np.fill_diagonal(distances, np.inf)
    return float((shares * (T - T[distances.argmin(1)]) ** 2).sum())


def _saturated_fraction(y: Floats, activation: activations.Activation) -> float:
    """The fraction of values where f′ is under about 4% of its peak."""
    low, high = activations.reach(activation)
    if math.isinf(high):
        return float(np.mean(y == 0)) if activation == "relu" else 0.0
    margin = 0.01 * (high - low)
    return float(np.mean((y < low + margin) | (y > high - margin)))


def _could_fit_exactly(X: Floats, T: Floats, weights: int) -> bool:
    """Whether equal inputs have equal targets, and the weights are as many as the targets."""
    inputs = {x.tobytes() for x in X}
    pairs = {(x.tobytes(), t.tobytes()) for x, t in zip(X, T, strict=True)}
    return len(inputs) == len(pairs) and len(pairs) * T.shape[1] <= weights
