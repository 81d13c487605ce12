"""What went wrong in a run, in plain words, and what to try."""

import math
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

import numpy as np

from backpass import activations
from backpass.common.checks import Floats
from backpass.custom import Activation, Loss
from backpass.solvers.descent import Adam, GradientDescent
from backpass.solvers.levenberg_marquardt import LevenbergMarquardt
from backpass.solvers.problem import Objective
from backpass.solvers.search import Search, Solver
from backpass.training import trends
from backpass.training.residuals import NOTABLE, SAMPLE, Residuals, sample

GLANCE = 96  # rows that are enough to see that a network is far from saturated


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


class Diagnosis:
    """Examines a run that has ended with `weights`. Each method looks for one kind of trouble.

    A finding says only what was measured, and advises only what this run could do differently.
    """

    def __init__(self, search: Search, solver: Solver, weights: Floats) -> None:
        self.search, self.problem, self.monitor = search, search.problem, search.monitor
        self.weights = weights
        # Rprop has a rate too, but only for its first step.
        self.has_rate = isinstance(solver, GradientDescent | Adam)
        self.has_momentum = isinstance(solver, GradientDescent) and solver.momentum > 0
        self.has_batches = (getattr(solver, "batch_size", None) or math.inf) < self.problem.rows
        self.shuffles = getattr(solver, "shuffle", False)
        self.is_batch_descent = isinstance(solver, GradientDescent) and not self.has_batches
        self.is_bayesian = isinstance(solver, LevenbergMarquardt) and solver.bayesian
        self.is_linear = all(f == "identity" for f in self.problem.network.activations[:-1])

    def diverged(self) -> Finding:
        # Where a user's formula is not finite, J is not either, however small the steps are.
        network, loss = self.problem.network, self.problem.loss
        gaps = [f.gap(network.dtype) for f in network.activations if isinstance(f, Activation)]
        if isinstance(loss, Loss):
            reach = activations.reach(network.output)
            gaps.append(loss.gap(network.dtype, self.problem.data.T, *reach))
        causes = "".join(f" The cause may be that {gap}." for gap in dict.fromkeys(gaps) if gap)
        if causes and not math.isfinite(Objective(self.problem, self.weights, 1)()):
            text = f"J is not finite at the starting weights.{causes}"
            return _finding(FindingKind.DIVERGED, text, "formulas that are finite there")
        return _finding(
            FindingKind.DIVERGED,
            f"Training diverged: J grew without bound by epoch {self.monitor.epoch:,}, so these "
            f"are the best weights from before that.{causes}",
            "a smaller learning rate" if self.has_rate else "another start",
            self._standardising,
            _are_large(sample(self.problem.data).T) and "standardising the targets",
        )

    def oscillating(self, losses: Floats) -> Finding | None:
        """For batch gradient descent, where J never rises if the step is small enough."""
        rises, epochs = self.monitor.rises, self.monitor.epoch
        if not self.is_batch_descent or rises < (many := max(5, min(0.2 * epochs, 100))):
            return None
        # Steps across a kink, as of ReLU, raise J a little at any rate. Thinning may hide rises.
        notable = np.diff(losses) > 1e-3 * np.abs(losses[1:])
        if self.monitor.spacing == 1 and notable.sum() < many / 2:
            return None
        return _finding(
            FindingKind.OSCILLATING,
            f"J oscillates: it rose in {rises:,} of {epochs:,} epochs, because steps overshoot.",
            "a smaller learning rate",
            self.has_momentum and "less momentum",
            self._standardising,
            not self.problem.average and "average J over the patterns",
        )

    def cycling(self, losses: Floats) -> Finding | None:
        """Batches in a fixed order can undo each other, so that their gradients add up to 0."""
        if not self.has_batches or self.shuffles or not self._fit.unexplained > 0.05:
            return None
        if not (J := Objective(self.problem, self.weights, 1)()) > 1.2 * losses[-1] > 0:
            return None
        return _finding(
            FindingKind.OSCILLATING,
            f"The weights go round a cycle: each batch pulls them its own way. So J is {J:.3g} at "
            f"the final weights, though the batches' own add up to {losses[-1]:.3g}.",
            "a smaller learning rate",
            "larger batches",
            "rows in a mixed order",
        )

    def unfinished(self, theta: float, losses: Floats, explained: bool) -> Finding:
        """`explained` says that another finding gives the cause, and so the advice."""
        if theta == 0:
            return _finding(
                FindingKind.UNFINISHED,
                "With θ = 0 the rule ‖∇J‖ < θ can never fire, because a norm is never negative, so "
                "training ran to the epoch limit.",
                "θ = 0.001",
            )
        text = f"At the epoch limit ‖∇J‖ was still {self.monitor.norm:.3g}, above θ = {theta:g}."
        if explained:
            return Finding(FindingKind.UNFINISHED, text)
        batches = self.has_batches and "larger batches"
        if batches and self.shuffles:
            text += " Shuffled mini-batches can keep it from falling to 0."
        if not trends.is_level(losses):
            remedies = self._standardising, batches, self.has_rate and "another learning rate"
            return _finding(FindingKind.UNFINISHED, text, "more epochs", *remedies)
        return _finding(
            FindingKind.UNFINISHED,
            f"{text} J has almost stopped falling, so if the fit is good, only θ is too small.",
            self._standardising,
            batches,
            "another learning rate" if self.has_rate else "another start",
            lead="If not, try",
        )

    def overfitting(self, validation_losses: Floats, losses: Floats) -> Finding | None:
        if validation_losses.min() < -1e-6:  # as a user's loss may be; a rise is then no fraction
            return None
        rise, validation = trends.rise(validation_losses), self.problem.validation
        fell = np.median(losses[rise.last]) < np.median(losses[rise.lowest])
        if not (validation and fell and rise.beyond_jitter > 0.2):
            return None
        held_out = Residuals(self.search, self.weights, validation)
        if held_out.unexplained < 0.05:  # near 0, a harmless rise is a large fraction
            return None
        epoch = 1 + self.monitor.spacing * ((rise.lowest.start + rise.lowest.stop - 1) // 2)
        return _finding(
            FindingKind.OVERFITTING,
            f"The network overfits: J fell while the validation loss rose {rise.excess:.0%} above "
            f"its lowest, near epoch {epoch:,}.",
            "Stop(patience=...)",
            "more weight decay" if self.problem.has_decay else "weight decay",
            not self.is_linear and "fewer hidden units",
        )

    def saturated(self, at_rest: bool) -> Finding | None:
        # A few rows rule this out for most runs, and save a short run a third of its time.
        if self.problem.rows > 4 * GLANCE and max(self._flat_shares(GLANCE)) < 0.6:
            return None
        fit, network = self._fit, self.problem.network
        if not fit.unexplained > (0.05 if at_rest else 0.9):
            return None
        inner, outputs = self._flat_shares(SAMPLE)
        useless = fit.unexplained > 0.9 and max(outputs, inner) > 0.9
        if not (useless or (at_rest and outputs > 0.98)):
            return None
        if fit.lead_over_linear > NOTABLE and not self._evidence():
            return None  # a good fit, which is sure of itself and wrong only on noise
        if self.is_linear and fit.lead_over_linear > -NOTABLE:
            return None  # it could do no better unsaturated
        share, units = (outputs, "output") if outputs > 0.9 else (inner, "hidden")
        answers = (
            "the answers are no better than a constant" if useless else "some answers are wrong"
        )
        return _finding(
            FindingKind.SATURATED,
            f"The network is saturated: {share:.0%} of its {units} values lie where the activation "
            f"is flat, so the gradient vanishes while {answers}.",
            self._standardising,
            self.has_rate and "a smaller learning rate",
            (not self.has_rate or "relu" in network.activations) and "another start",
        )

    def stuck(self, by_theta: bool) -> Finding | None:
        """Why J has stopped falling with error left, unless that error may be only noise."""
        fit, sizes = self._fit, self.problem.network.sizes
        if not (evidence := self._evidence()):
            return None
        start, units = "another start", "more hidden units"
        further = (
            self._standardising,
            "a smaller θ" if by_theta else self.has_rate and "another learning rate",
            "logistic" in self.problem.network.activations[:-1] and "tanh hidden units",
        )

        def underfits(cause: str, *remedies: str | bool) -> Finding:
            text = f"The network underfits: {evidence}. {cause}"
            return _finding(FindingKind.UNDERFITTING, text, *remedies)

        def rests(why: str, *remedies: str | bool) -> Finding:
            where = "on a plateau" if self.is_linear else "in a local minimum or on a plateau"
            text = f"The network came to rest {where}: {why}."
            return _finding(FindingKind.LOCAL_MINIMUM, text, *remedies)

        # These two causes would hold from any start, unless it fell short even of a linear fit.
        if not fit.lead_over_linear < -NOTABLE:
            if self.is_linear:
                lack = "nonlinear hidden units" if sizes[2:] else "hidden layer"
                cause = f"With no {lack} it is a linear model, whose boundaries are straight."
                return underfits(cause, "a hidden layer of tanh units")
            if sizes[1] == 1:
                return underfits("It has only one unit in its first hidden layer.", units)
        if self.problem.has_decay or self.is_bayesian:
            if fit.unexplained < 0.5:  # a penalty leaves some error on purpose
                return None
            less = "less weight decay" if self.problem.has_decay else "bayesian=False"
            return underfits("The penalty on its weights may be too strong.", less, *further, units)
        if self.is_linear:
            return rests(evidence, *further, start)
        if any(y.shape[1] > 1 and not np.ptp(y, axis=1).any() for y in self._unit_values()[:-1]):
            why = "its hidden units are all alike, as they stay if they start with equal weights"
            return rests(why, "random starting weights")
        # It could surely do better if it has weights to spare, or does no more than a line does.
        lead = NOTABLE if sizes[1] > sizes[0] else -NOTABLE
        could_vanish = fit.could_vanish(len(self.weights))
        if could_vanish or fit.unexplained > 0.99 or fit.lead_over_linear < lead:
            return rests(evidence, *further, start, units)
        cause = "It is too small, or it came to rest in a local minimum or on a plateau."
        return underfits(cause, units, *further, start)

    def _evidence(self) -> str:
        """A clause that shows that the error is more than it need be, or "" if nothing does."""
        fit, network = self._fit, self.problem.network
        inputs, *hidden, outputs = network.sizes
        free_outputs = outputs - (network.output == "softmax")
        # A bottleneck, as in an autoencoder, must leave some error.
        has_bottleneck = min(hidden, default=math.inf) < min(inputs, free_outputs)
        if not fit.unexplained > (0.99 if has_bottleneck else 0.05):
            return ""
        left = f"{fit.unexplained:.0%} of the error is left"
        if fit.unexplained > 0.99:
            left = "it does no better than a constant answer"
        if fit.could_vanish(len(self.weights)) and not self.is_linear:
            return f"{left}, though there are so few patterns"
        if fit.lead_over_linear < -NOTABLE:
            return f"{left}, though a linear fit does better"
        if fit.are_systematic:
            return f"{left}, and nearby patterns have like errors, so these are not noise"
        if fit.unexplained > 0.99:
            return (
                left
                if fit.could_vanish(math.inf)
                else f"{left} (or the inputs say nothing of the targets)"
            )
        return ""

    @cached_property
    def _fit(self) -> Residuals:
        return Residuals(self.search, self.weights, self.problem.data)

    def _flat_shares(self, most_rows: int) -> tuple[float, float]:
        """The share of flat values in the flattest hidden layer, and in the output layer."""
        network, (*hidden, z) = self.problem.network, self._unit_values(most_rows)
        inner = max(map(_flat_share, hidden, network.activations, strict=False), default=0.0)
        # With cross-entropy f′ cancels, so flat outputs still learn.
        is_entropy = self.problem.loss == "cross_entropy"
        return inner, 0.0 if is_entropy else _flat_share(z, network.output)

    def _unit_values(self, most_rows: int = SAMPLE) -> list[Floats]:
        rows, space = sample(self.problem.data, most_rows), self.search.workspace
        if len(space.shards) == 1 and len(rows.X) <= space.capacity:
            space.weights[:] = self.weights  # a new one would cost as much as a short run
        else:
            space = self.problem.workspace(self.weights, len(rows.X), one_tile=True)
        return [y for _, y in space.layer_values(rows.X, rows.positions)]

    @cached_property
    def _standardising(self) -> str:
        """The advice to standardise, if the inputs are far from that scale."""
        X = sample(self.problem.data).X
        tiny = not self.problem.data.looks_up and 0 < np.ptp(X, axis=0).max() < 0.2
        return "standardising the inputs" if tiny or _are_large(X) else ""


def _finding(kind: FindingKind, text: str, *remedies: str | bool, lead: str = "Try") -> Finding:
    """A remedy that does not apply is given as False or as ""."""
    *others, last = (remedy for remedy in remedies if isinstance(remedy, str) and remedy)
    advice = f"{', '.join(others)}, or {last}" if others else last
    return Finding(kind, f"{text} {lead} {advice}.")


def _are_large(values: Floats) -> bool:
    """A standardised column's mean size is at most 1."""
    return bool(np.abs(values).mean(0).max() > 2)


def _flat_share(y: Floats, activation: activations.AnyActivation) -> float:
    """The fraction of values where f′ is under about 4% of its peak."""
    low, high = activations.reach(activation)
    if math.isinf(high - low):
        return float(np.mean(y == 0)) if activation == "relu" else 0.0
    margin = 0.01 * (high - low)
    return np.count_nonzero((y < low + margin) | (y > high - margin)) / y.size
