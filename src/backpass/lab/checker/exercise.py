"""What the student was asked to compute, and the engine's answer to it."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from backpass.common import checks
from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.common.text import count
from backpass.lab import notation
from backpass.lab.checker import formulas
from backpass.network import Network
from backpass.solvers.descent import GradientDescent
from backpass.solvers.problem import Data
from backpass.solvers.stop import Stop
from backpass.training.driver import train
from backpass.training.runs import Reason, Run
from backpass.training.tracing import Layers, trace

MOST_WORK = 5 * 10**9  # epochs × `Exercise.epoch_work`
NUDGE = 1e-13


class Exercise:
    """The arguments are those of `check_path`. Weights are flat, as in `Network.weights`."""

    def __init__(
        self,
        start: Network,
        X: ArrayLike,
        T: ArrayLike,
        solver: GradientDescent,
        epochs: int,
        average: bool = False,
        loss: str = "squared",
        unscaled: ArrayLike | None = None,
    ) -> None:
        if len(start.sizes) != 3:
            raise InputError("the checker needs a network with one hidden layer")
        checks.whole("epochs", epochs)
        data = Data.checked(start, X, T)
        self.start, self.epochs, self.average, self.loss = start, epochs, average, loss
        self.X, self.T = np.asarray(data.X, float), np.asarray(data.T, float)
        self.unscaled = self.X if unscaled is None else np.asarray(unscaled, float)
        self.solver = replace(solver, shuffle=False)
        self.rows = len(self.T)
        self.batch_size = min(solver.batch_size or self.rows, self.rows)
        batches = -(-self.rows // self.batch_size)
        self.updates = epochs * batches
        self.epoch_work = self.rows * len(start.weights) + 200 * batches
        if epochs > (most := max(MOST_WORK // self.epoch_work, 1)):
            raise InputError(f"at most {count(most, 'epoch')} of this exercise can be checked")
        run = self.train()
        if run.reason == Reason.DIVERGED:
            raise InputError(
                f"a right program diverges at epoch {run.epochs:,}, so there is nothing to "
                "compare with; check after fewer epochs, or lower the learning rate"
            )
        self.right = run.network.weights

    def train(
        self,
        start: Floats | None = None,
        rate: float | None = None,
        epochs: int | None = None,
        snapshots: Iterable[int] = (),
    ) -> Run:
        """The right program's run, or one from another start, at another rate or length."""
        run = train(
            self.start if start is None else self.start.with_weights(start),
            self.X,
            self.T,
            replace(self.solver, rate=rate or self.solver.rate),
            Stop(epochs=epochs or self.epochs),
            loss=self.loss,
            average=self.average,
            snapshots=snapshots,
        )
        if run.reason == Reason.INTERRUPTED:  # half a run must not pass for the answer
            raise KeyboardInterrupt
        return run

    @cached_property
    def amplification(self) -> float:
        """How many times an error in the starting weights grows by the end. At least 1."""
        start = self.start.weights
        size = NUDGE * max(1, np.abs(start).max())
        nudges = np.random.default_rng(0).choice([-size, size], (4, len(start)))
        ends = np.array([self.train(start + nudge).network.weights for nudge in nudges])
        return float(max(1, np.abs(ends - self.right).max() / size))

    @cached_property
    def starts_at_kink(self) -> bool:
        """Whether a ReLU unit starts with a net of 0, where programs may differ on f′."""
        if self.start.hidden != "relu":
            return False
        nets = trace(self.start, self.X, self.T, loss=self.loss).layers[0].net
        return bool((np.abs(nets) < formulas.ALMOST_ZERO).any())

    def drift(self, dtype: type[np.floating[Any]]) -> float:
        """How far rounding can move a right program's weights, if it computes in that type."""
        largest = max(1, np.abs(self.right).max())
        roundings = self.updates + self.batch_size
        return float(np.finfo(dtype).eps * largest * np.sqrt(roundings) * self.amplification)

    @cached_property
    def weight_names(self) -> list[str]:
        return notation.weight_names(self.start.sizes)

    def flattened(self, layers: Layers, path: Path) -> Floats:
        """A student's layers as one vector. A transposed matrix keeps the order it was typed in."""
        shapes = [np.shape(W) for W, _ in layers]
        expected = [W.shape for W, _ in self.start.layers]
        weights = np.concatenate(
            [*(np.ravel(W) for W, _ in layers), *(np.ravel(b) for _, b in layers)], dtype=float
        )
        alike = list(map(sorted, shapes)) == list(map(sorted, expected))
        if not alike or len(weights) != len(self.right):
            sizes = [shapes[0][-1], *(np.size(b) for _, b in layers)]
            theirs, ours = ("-".join(map(str, each)) for each in (sizes, self.start.sizes))
            raise InputError(f"{path}: its network is {theirs}, but the exercise's is {ours}")
        if not np.isfinite(weights).all():
            raise InputError(f"{path}: some of its weights are not finite")
        return weights
