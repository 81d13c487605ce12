"""The default recipe: how many networks of what size, trained how, for a table of this size."""

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

from backpass import activations
from backpass.common import checks
from backpass.solvers.descent import Adam, GradientDescent, Rprop
from backpass.solvers.lbfgs import LBFGS
from backpass.solvers.levenberg_marquardt import LevenbergMarquardt
from backpass.solvers.search import Solver
from backpass.solvers.stop import Stop

SOLVERS = ("adam", "sgd", "rprop", "lbfgs", "lm", "bayesian")
BINS = 16
FEWEST_ROWS_TO_HOLD_OUT = 40
WIDE = 1_000  # with more features an epoch costs more, and the rows are fitted in fewer


class Style(IntEnum):
    """The kinds of member. They err differently, which is what makes their average good."""

    PLAIN = 0  # sees the plain features, whitened
    RAMPS = 1  # sees the ramps too, so it can bend sharply
    LINEAR = 2  # has no hidden layer, so it follows a straight line exactly, and beyond the data
    SMOOTH = 3  # a small tanh network, fitted closely by Bayesian Levenberg–Marquardt


@dataclass(frozen=True)
class Plan:
    """How one member is built and trained."""

    hidden: tuple[int, ...]
    activation: str
    solver: Solver
    stop: Stop
    weight_decay: float
    dtype: str


@dataclass(frozen=True)
class Recipe:
    """The user's choices. Whatever is None is chosen from the size of the table."""

    hidden_layer_sizes: int | Sequence[int] | None = None
    activation: str | None = None
    solver: str = "adam"
    members: int | None = None
    alpha: float | None = None
    learning_rate: str = "adaptive"
    learning_rate_init: float | None = None
    momentum: float = 0.9
    beta_1: float = 0.9
    beta_2: float = 0.95
    epsilon: float = 1e-8
    batch_size: int | None = None
    max_iter: int | None = None
    tol: float | None = None
    early_stopping: bool | None = None
    validation_fraction: float | None = None
    n_iter_no_change: int | None = None
    loss: str = "squared"

    def __post_init__(self) -> None:
        for size in self._hidden or ():
            checks.whole("each of hidden_layer_sizes", size)
        checks.choice("activation", self.activation or "relu", activations.HIDDEN)
        checks.choice("solver", self.solver, SOLVERS)
        checks.choice("learning_rate", self.learning_rate, ("constant", "adaptive", "invscaling"))
        checks.choice("loss", self.loss, ("squared", "absolute", "huber"))
        for name in ("members", "batch_size", "max_iter", "n_iter_no_change"):
            if getattr(self, name) is not None:
                checks.whole(name, getattr(self, name))
        for name, below in [("learning_rate_init", math.inf), ("validation_fraction", 1)]:
            if getattr(self, name) is not None:
                checks.number(name, getattr(self, name), below=below)
        for name in ("alpha", "tol"):
            checks.number(name, getattr(self, name) or 0, zero=True)

    @property
    def _hidden(self) -> tuple[int, ...] | None:
        given = self.hidden_layer_sizes
        if given is None:
            return None
        return (int(given),) if isinstance(given, numbers.Integral | int) else tuple(given)

    @property
    def uses_batches(self) -> bool:
        return self.solver in ("adam", "sgd")

    def member_count(self, rows: int) -> int:
        """Averaging helps most where rows are few, which is also where it is cheap."""
        if self.solver == "sgd":  # its rate suits only one scaling of the inputs
            return self.members or 1
        return self.members or (8 if rows <= 30_000 else 4 if rows <= 200_000 else 2)

    def close_fitters(self, rows: int, outputs: int, features: int) -> list[Style]:
        """The styles to add to a regression, if the choice is left to us.

        They have to be cheap, and there have to be rows to weigh them on.
        """
        left_to_us = self._hidden is None and self == Recipe()  # an array would not compare
        if not left_to_us or rows < 25 or rows * outputs > 5_000 or features > 60:
            return []
        return [Style.LINEAR] + [Style.SMOOTH] * (rows * outputs <= 2_000 and features <= 12)

    def bins(self, rows: int) -> int:
        """Ramps multiply the weights, which only the mini-batch solvers can afford."""
        return BINS if self.uses_batches and self.member_count(rows) > 1 else 0

    def doubt(self, rows: int) -> float:
        """Label smoothing, worth two rows: so few rows cannot prove a class certain."""
        return min(2 / rows, 0.02) if self.member_count(rows) > 1 else 0.0

    def holds_out(self, rows: int) -> bool:
        if self.early_stopping is None:
            return rows >= FEWEST_ROWS_TO_HOLD_OUT and self.solver != "bayesian"
        return bool(self.early_stopping) and rows >= 10

    def plan(self, rows: int, style: Style, validated: bool, features: int = 1) -> Plan:
        """For a member with so many training rows and plain features."""
        if style == Style.SMOOTH:
            return Recipe(solver="bayesian", max_iter=100)._full_batch_plan(rows, validated=False)
        if style == Style.LINEAR:
            return Recipe((), solver="lm", alpha=0.1, max_iter=4)._full_batch_plan(rows, False)
        if not self.uses_batches:
            return self._full_batch_plan(rows, validated)
        ramps, growth = style == Style.RAMPS, max(rows / 4_000, 1)
        batch = min(
            self.batch_size or (64 if rows < 2_000 else 128 if rows < 50_000 else 256), rows
        )
        patterns = 170_000 * growth**0.65
        epochs = math.ceil(min(patterns / rows, max(400, 600 * batch / rows)))
        epochs = min(epochs, max(epochs * WIDE // features, 30))
        if self.max_iter:  # scripts set it high just to be safe, but a schedule would spend it all
            epochs = min(self.max_iter, max(2 * epochs, 50)) if validated else self.max_iter
        steps = epochs * math.ceil(rows / batch)
        rate = (0.006 if ramps else 0.01) * (2 if self.solver == "sgd" else 1)
        rate = self.learning_rate_init or rate
        schedule = ("constant", 0.0) if self.learning_rate == "constant" else ("cosine", 0.05)
        solver: Solver = GradientDescent(rate, self.momentum, batch, *schedule)
        # scikit-learn's α is a penalty on each batch's summed loss.
        decay = (1e-4 if self.alpha is None else self.alpha) / batch
        if self.solver == "adam":
            means = self.beta_1, self.beta_2, self.epsilon
            solver = Adam(rate, batch, *schedule, *means, decoupled=self.alpha is None)
            if self.alpha is None:  # the same shrinkage in all, however many steps it is spread on
                decay = (0.5 if ramps else 0.05) * min(2_500 / steps, 1)
        width = (48 if ramps else 64) if rows < 50_000 else 96
        return Plan(
            hidden=(width, width) if self._hidden is None else self._hidden,
            activation=self.activation or ("relu" if ramps else "silu"),
            solver=solver,
            stop=self._stop(epochs, epochs, validated),
            weight_decay=decay,
            dtype="float32",
        )

    def single_pass(self, rows: int, style: Style) -> Plan:
        """One epoch at a steady rate, which is lower because no schedule will bring it down."""
        plan = replace(self, learning_rate="constant").plan(rows, style, validated=False)
        solver, decay = plan.solver, plan.weight_decay
        if isinstance(solver, Adam | GradientDescent) and not self.learning_rate_init:
            solver = replace(solver, rate=solver.rate / 3)
        decay = decay / 10 if self.alpha is None else decay
        return replace(plan, solver=solver, stop=Stop(epochs=1), weight_decay=decay)

    def _full_batch_plan(self, rows: int, validated: bool) -> Plan:
        solver, width, epochs, alpha = {
            "rprop": (Rprop(self.learning_rate_init or 0.01), 32, 1_000, 0.01),
            "lbfgs": (LBFGS(), 32, 1_000, 0.01),
            "lm": (LevenbergMarquardt(), 10, 1_000, 0.0),
            "bayesian": (LevenbergMarquardt(bayesian=True), 10, 300, 0.0),
        }[self.solver]
        return Plan(
            hidden=(width,) if self._hidden is None else self._hidden,
            activation=self.activation or "tanh",
            solver=solver,
            stop=self._stop(self.max_iter or epochs, 30 if self.solver == "lm" else 100, validated),
            weight_decay=(alpha if self.alpha is None else self.alpha) / rows,
            dtype="float64",
        )

    def _stop(self, epochs: int, patience: int, validated: bool) -> Stop:
        # Only the full-batch solvers know J's gradient; the others run their schedule out.
        tolerance = None if self.uses_batches else 1e-9 if self.tol is None else self.tol
        waits = self.n_iter_no_change or (patience if validated else None)
        return Stop(gradient=tolerance, epochs=epochs, patience=waits)


def pilot_plan(rows: int, style: Style) -> Plan:
    """A tenth of a default member's work, with enough decay to forget the columns it can spare."""
    plan = Recipe().plan(rows, style, validated=False)
    return replace(plan, stop=Stop(epochs=min(plan.stop.epochs // 10 + 1, 25)), weight_decay=2.0)
