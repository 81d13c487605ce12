"""The default recipe: how many networks of what size, trained how, for a table of this size."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

from backpass import activations
from backpass.common import checks
from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.model import blocks
from backpass.solvers.descent import Adam, GradientDescent, Rprop
from backpass.solvers.lbfgs import LBFGS
from backpass.solvers.levenberg_marquardt import LevenbergMarquardt
from backpass.solvers.problem import LOSSES
from backpass.solvers.search import Solver
from backpass.solvers.stop import Stop
from backpass.training.runs import Run

SOLVERS = ("adam", "sgd", "rprop", "lbfgs", "lm", "bayesian")
BINS = 16
FEWEST_FOR_A_LAW, FEWEST_TO_BLEND = 12, 25  # rows
MOST_HELD_OUT = 20_000  # rows per member; more would not choose a better epoch
NEVER = 2**62  # a patience of infinity, as the whole number that a model file can hold
SKLEARN_BATCH = 200  # its default, which sets the strength of its `alpha`
WIDE = 1_000  # with more features an epoch costs more, and the rows are fitted in fewer


class MemberKind(StrEnum):
    """The kinds of member err differently, which is what makes their average good."""

    PLAIN = "plain"  # takes the basic features, whitened
    PIECEWISE = "piecewise"  # takes pieces and crosses too, so it can bend sharply
    LINEAR = "linear"  # has no hidden layer, so it follows a straight line exactly
    BAYESIAN = "bayesian"  # a small tanh network, fitted closely by Bayesian Levenberg–Marquardt

    @property
    def blocks(self) -> tuple[str, ...]:
        special = {MemberKind.PIECEWISE: blocks.BENDING, MemberKind.LINEAR: blocks.STRAIGHT}
        return special.get(self, blocks.BASIC)


class Ingredient(StrEnum):
    """The parts of the recipe that can be switched off, for ablations."""

    WHITENING = "whitening"
    PIECEWISE = "piecewise-linear encoding"
    PILOTS = "pilots"
    MEANS = "target means"
    CROSSES = "crosses"
    BUDGET = "adapting the budget"
    CLOSE_FITS = "linear and Bayesian members"
    WEIGHTS = "weighing the kinds"
    ALL_ROWS = "finishing on all rows"
    SMOOTHING = "label smoothing"
    LOGARITHMS = "a target in logarithms"
    CLIPPING = "soft clipping"


class Shape(NamedTuple):
    """All that the recipe knows of a table."""

    rows: int
    features: int = 1  # the basic ones
    quantities: int = 0  # how many targets a regression has
    has_validation: bool = False  # whether the user gave validation rows


@dataclass(frozen=True)
class MemberSpec:
    """How one member is built and trained."""

    kind: MemberKind
    hidden: tuple[int, ...]
    activation: str
    solver: Solver
    stop: Stop
    weight_decay: float | Floats
    fold: int = 0  # members with the same fold hold out the same rows
    held_out: float = 0.0  # the fraction of rows held out for validation
    in_raw_units: bool = False  # whether the decay is on weights from raw inputs to the raw target
    scored: bool = False  # whether each epoch's accuracy or R² on the validation rows is kept

    @property
    def uses_batches(self) -> bool:
        return isinstance(self.solver, Adam | GradientDescent)

    @property
    def dtype(self) -> str:
        return "float32" if self.uses_batches else "float64"


@dataclass(frozen=True)
class Recipe:
    """The user's choices, under the estimators' names. Whatever is None follows the table."""

    hidden_layer_sizes: tuple[int, ...] | None = None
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
    without: tuple[Ingredient, ...] = ()
    shuffle: bool = True
    nesterovs_momentum: bool = False
    power_t: float = 0.5
    max_fun: int | None = None
    max_bytes: int | None = None

    def __post_init__(self) -> None:
        for size in self.hidden_layer_sizes or ():
            checks.whole("each of hidden_layer_sizes", size)
        checks.choice("activation", self.activation or "relu", activations.HIDDEN)
        checks.choice("solver", self.solver, SOLVERS)
        checks.choice("learning_rate", self.learning_rate, ("constant", "adaptive", "invscaling"))
        checks.choice("loss", self.loss, [name for name in LOSSES if name != "cross_entropy"])
        counts = "members", "batch_size", "max_iter", "n_iter_no_change", "max_fun", "max_bytes"
        for name in counts:
            if getattr(self, name) is not None:
                checks.whole(name, getattr(self, name))
        if self.learning_rate_init is not None:
            checks.number("learning_rate_init", self.learning_rate_init)
        checks.number("validation_fraction", self.validation_fraction or 0, zero=True, below=1)
        checks.number("power_t", self.power_t, zero=True)
        for name in ("alpha", "tol"):
            checks.number(name, getattr(self, name) or 0, zero=True)

    @property
    def uses_batches(self) -> bool:
        return self.solver in ("adam", "sgd")

    def has(self, ingredient: Ingredient, rows: int) -> bool:
        """Whether a fit uses that ingredient. A single network uses none."""
        if self.alpha is not None and ingredient == Ingredient.WHITENING:
            return False  # it would change what is penalised
        return self._count(rows) > 1 and ingredient not in self.without

    def tries_logarithms(self, rows: int) -> bool:
        """Whether to try a log target: for an ensemble, or for one network fitted closely."""
        suits = self._count(rows) > 1 or self.solver in ("lm", "bayesian")
        is_plain = self.loss == "squared" and self.alpha is None
        return suits and is_plain and Ingredient.LOGARITHMS not in self.without

    def holding_out(self) -> Recipe:
        """The same, but sure to hold rows out. The Bayesian solver otherwise trains on them all."""
        needs_rows = self.solver == "bayesian" and self.validation_fraction != 0
        return (
            replace(self, early_stopping=self.early_stopping is not False) if needs_rows else self
        )

    def bins(self, rows: int) -> int:
        """Bins multiply the weights, which only the mini-batch solvers can afford."""
        return BINS if self.uses_batches and self.has(Ingredient.PIECEWISE, rows) else 0

    def one_hot_levels(self, rows: int) -> int:
        return 16 if self.has(Ingredient.MEANS, rows) else 256

    def has_linear_members(self, rows: int, is_regression: bool) -> bool:
        chosen = self.hidden_layer_sizes, self.activation, self.members, self.alpha
        allowed = all(setting is None for setting in chosen) and self.early_stopping is not False
        allowed &= (self.solver, self.loss) == ("adam", "squared") and self.validation_fraction != 0
        fewest = FEWEST_FOR_A_LAW if is_regression else FEWEST_TO_BLEND
        return allowed and Ingredient.CLOSE_FITS not in self.without and rows >= fewest

    def label_smoothing(self, rows: int) -> float:
        """2 / rows, at most 2%, so that a small table does not give overconfident outputs."""
        return min(2 / rows, 0.02) if self.has(Ingredient.SMOOTHING, rows) else 0.0

    def kinds(self, shape: Shape) -> list[MemberKind]:
        """Each member's kind. The kinds repeat in a cycle, and each cycle shares one fold."""
        count, turn = self._count(shape.rows), [MemberKind.PLAIN, MemberKind.PIECEWISE]
        turn += self._close_fits(shape)
        return (turn * count)[: count + count // 2 * (len(turn) - 2)]

    def specify(self, shape: Shape, kinds: Sequence[MemberKind] = ()) -> list[MemberSpec]:
        """Every member of the ensemble. `kinds` are those of a model that is trained further."""
        kinds = kinds or self.kinds(shape)
        folds, share = kinds.count(kinds[0]), 0.0
        if self.early_stopping and self.validation_fraction == 0 and not shape.has_validation:
            raise InputError("early_stopping=True needs a validation_fraction above 0")
        if not shape.has_validation and (
            self._stops_early(shape.rows) or MemberKind.LINEAR in kinds
        ):
            usual = min(1 / folds if folds >= 4 else 1 / 8, MOST_HELD_OUT / shape.rows)
            share = usual if self.validation_fraction is None else self.validation_fraction
        validated = bool(share) or (shape.has_validation and self.early_stopping is not False)
        rows = max(round(shape.rows * (1 - share)), 1)
        specs = {kind: self._member(kind, rows, shape.features, validated) for kind in set(kinds)}
        first, *others = (
            replace(specs[kind], fold=kinds[:n].count(kind), held_out=share)
            for n, kind in enumerate(kinds)
        )
        return [replace(first, scored=bool(self.early_stopping)), *others]

    def adapted(self, spec: MemberSpec, earlier: Run) -> MemberSpec:
        """With the epochs that suit the table, judged by an earlier member of the same kind."""
        if self.max_iter or Ingredient.BUDGET in self.without or not spec.uses_batches:
            return spec
        epochs, losses, best = spec.stop.epochs, _validation_losses(earlier), _best_epoch(earlier)
        if best > 0.7 * epochs and min(losses) < 0.97 * min(losses[: epochs // 2 + 1]):
            wanted = 2 * epochs
        else:
            wanted = min(max(2 * best, epochs // 4, 5), epochs)
        stop = replace(spec.stop, epochs=wanted, patience=self.n_iter_no_change or wanted)
        weakening = 1 if spec.in_raw_units else min(epochs / wanted, 1)
        return replace(spec, stop=stop, weight_decay=spec.weight_decay * weakening)

    def one_epoch(self, kind: MemberKind, rows: int) -> MemberSpec:
        """For `partial_fit`. Its rate is lower, because no schedule will bring it down."""
        schedule = "invscaling" if self._scales_inversely else "constant"
        alone = replace(self, learning_rate=schedule, members=1)
        spec = alone._member(kind, rows, 1, validated=False)
        solver, decay = spec.solver, spec.weight_decay
        if isinstance(solver, Adam | GradientDescent) and not self.learning_rate_init:
            solver = replace(solver, rate=solver.rate / 3)
        if self.alpha is None:
            decay /= 10
        return replace(spec, solver=solver, stop=Stop(epochs=1), weight_decay=decay)

    @property
    def _scales_inversely(self) -> bool:
        """scikit-learn's Adam ignores `learning_rate`, so scripts leave any value there."""
        return (self.solver, self.learning_rate) == ("sgd", "invscaling")

    def _count(self, rows: int) -> int:
        """Averaging helps most where rows are few, which is also where it is cheap."""
        if self.solver == "sgd":  # its rate suits only one scaling of the inputs
            return self.members or 1
        return self.members or (8 if rows <= 30_000 else 4 if rows <= 200_000 else 2)

    def _close_fits(self, shape: Shape) -> list[MemberKind]:
        """The kinds that fit a simple law closely, unless a setting rules them out."""
        if not self.has_linear_members(shape.rows, shape.quantities > 0):
            return []
        is_small = 0 < shape.rows * shape.quantities <= 2_000 and shape.features <= 12
        return [MemberKind.LINEAR, MemberKind.BAYESIAN] if is_small else [MemberKind.LINEAR]

    def _stops_early(self, rows: int) -> bool:
        if self.early_stopping is None:
            return rows >= 40 and self.solver != "bayesian"
        return self.early_stopping and rows >= 10

    def _member(self, kind: MemberKind, rows: int, features: int, validated: bool) -> MemberSpec:
        if kind == MemberKind.BAYESIAN:
            own = Recipe(solver="bayesian", max_iter=min(self.max_iter or 100, 100))
            return own._full_batch_member(kind, rows, validated=False)
        if kind == MemberKind.LINEAR:
            own = Recipe((), solver="lbfgs", alpha=3.0, max_iter=min(self.max_iter or 30, 30))
            return replace(own._full_batch_member(kind, rows, validated=False), in_raw_units=False)
        if not self.uses_batches:
            return self._full_batch_member(kind, rows, validated)

        width, activation, rate, decay = (64, "silu", 0.01, 0.05)
        if kind == MemberKind.PIECEWISE:
            width, activation, rate, decay = (48, "relu", 0.006, 0.5)
        if self.solver == "adam" and self._count(rows) > 1:
            rate *= 2  # the members then differ more, and their average gains by it
        if rows >= 50_000:
            width = 96
        batch = min(
            self.batch_size or (64 if rows < 2_000 else 128 if rows < 50_000 else 256), rows
        )
        epochs = self._epochs(rows, batch, features, validated)
        schedule = ("constant", 0.0) if self.learning_rate == "constant" else ("cosine", 0.05)
        if self._scales_inversely:
            schedule = ("invscaling", 0.0)
        if self.solver == "adam" and self.alpha is None:
            # Cap the total shrinkage: past 2,500 steps, the decay per step falls in proportion.
            decay *= min(2_500 / (epochs * math.ceil(rows / batch)), 1)
        elif self.alpha is None:
            decay = 1e-4 / batch
        else:  # scikit-learn's α is a penalty on each batch's summed loss
            decay = self.alpha / min(self.batch_size or SKLEARN_BATCH, rows)
        solver: Solver
        if self.solver == "sgd":
            rate = self.learning_rate_init or 2 * rate
            solver = GradientDescent(rate, self.momentum, batch, *schedule, self.shuffle)
            solver = replace(solver, nesterov=self.nesterovs_momentum, power=self.power_t)
        else:
            means, decoupled = (self.beta_1, self.beta_2, self.epsilon), self.alpha is None
            rate = self.learning_rate_init or rate
            solver = Adam(rate, batch, *schedule, *means, decoupled, self.shuffle)
        hidden = (width, width) if self.hidden_layer_sizes is None else self.hidden_layer_sizes
        stop = Stop(
            epochs=epochs, patience=self.n_iter_no_change or (epochs if validated else None)
        )
        spec = MemberSpec(kind, hidden, self.activation or activation, solver, stop, decay)
        return replace(spec, in_raw_units=bool(self.alpha))

    def _epochs(self, rows: int, batch: int, features: int, validated: bool) -> int:
        patterns = 170_000 * max(rows / 8_000, 1) ** 0.65
        budget = math.ceil(min(patterns / rows, max(400, 600 * batch / rows)))
        budget = min(budget, max(budget * WIDE // features, 30))
        if not self.max_iter:
            return budget
        # Scripts set the limit high just to be safe, but a schedule would spend all of it.
        most = max(budget, min(2 * budget, 400), 50)
        may_stop = validated and self.n_iter_no_change != NEVER
        return min(self.max_iter, most) if may_stop else self.max_iter

    def _full_batch_member(self, kind: MemberKind, rows: int, validated: bool) -> MemberSpec:
        solver, width, epochs, patience, alpha = {
            "rprop": (Rprop(self.learning_rate_init or 0.01), 32, 1_000, 100, 0.01),
            "lbfgs": (LBFGS(evaluations=self.max_fun), 32, 1_000, 100, 0.01),
            "lm": (LevenbergMarquardt(), 10, 1_000, 30, 0.0),
            "bayesian": (LevenbergMarquardt(bayesian=True), 10, 300, 100, 0.0),
        }[self.solver]
        if self.alpha is not None and self.solver != "bayesian":  # which finds its own
            alpha = self.alpha
        stop = Stop(
            gradient=1e-9 if self.tol is None else self.tol,
            epochs=self.max_iter or epochs,
            patience=self.n_iter_no_change or (patience if validated else None),
        )
        hidden = (width,) if self.hidden_layer_sizes is None else self.hidden_layer_sizes
        spec = MemberSpec(kind, hidden, self.activation or "tanh", solver, stop, alpha / rows)
        return replace(spec, in_raw_units=bool(self.alpha and alpha))


def pilot(kind: MemberKind, rows: int) -> MemberSpec:
    """A tenth of a default member's work, with enough weight decay to zero out useless columns."""
    (spec,) = Recipe(early_stopping=False).specify(Shape(rows), [kind])
    return replace(spec, stop=Stop(epochs=min(spec.stop.epochs // 10 + 1, 25)), weight_decay=2.0)


def finishing(spec: MemberSpec, alike: Sequence[Run]) -> MemberSpec:
    """For a member's last round, on all rows. With no rows to stop it, it is kept short."""
    if spec.kind in (MemberKind.LINEAR, MemberKind.BAYESIAN):  # these cannot overfit
        return spec
    epochs = int(statistics.geometric_mean(map(_best_epoch, alike)) / 2) + 1
    solver = spec.solver
    if isinstance(solver, Adam | GradientDescent):
        rate = 0.4 * solver.rate
        if solver.schedule == "invscaling":  # go on from where it had fallen to
            rate /= (alike[0].memory["seen"] + 1) ** solver.power if solver.power else 1
        solver = replace(solver, rate=rate, schedule="cosine")
    return replace(spec, solver=solver, stop=Stop(epochs=epochs))


def _validation_losses(run: Run) -> list[float]:
    return [] if run.validation_losses is None else run.validation_losses.tolist()


def _best_epoch(run: Run) -> int:
    losses = _validation_losses(run)
    return 1 + min(range(len(losses)), key=losses.__getitem__, default=0)
