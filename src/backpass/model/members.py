"""Training one network of an ensemble."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from backpass.common.checks import Floats
from backpass.model.linear import ridge
from backpass.model.recipe import MemberKind, MemberSpec
from backpass.model.scoring import scored
from backpass.model.splits import Fold
from backpass.model.tasks import Task
from backpass.model.transforms import InputTransform
from backpass.network import Network
from backpass.solvers.stop import Stop
from backpass.training.driver import train
from backpass.training.runs import Progress, Run

LINEAR_ROWS = 30_000


class Encoded(NamedTuple):
    """Features, targets and sample weights."""

    X: Floats
    T: Floats
    weights: Floats | None

    def rows(self, chosen: Any) -> Encoded:
        weights = None if self.weights is None else self.weights[chosen]
        return Encoded(self.X[chosen], self.T[chosen], weights)

    def features(self, chosen: Any) -> Encoded:
        return self._replace(X=self.X[:, chosen])


def initial_network(
    spec: MemberSpec, task: Task, varies: NDArray[np.bool_], T: Floats, random: np.random.Generator
) -> Network:
    """Random hidden layers, and an output layer that starts by predicting the targets' mean."""
    sizes = [len(varies), *spec.hidden, task.outputs]
    network = Network.random(sizes, spec.activation, task.activation, random, spec.dtype)
    *hidden, (W, b) = network.layers
    for weights, _ in hidden:
        weights *= 2
    network.layers[0][0][:] *= varies  # or a feature that never varied in training would add noise
    if spec.dtype == "float32":
        W[:] = 0
    else:  # the full-batch solvers need a nonzero gradient for every weight from the start
        W *= 0.1
    b[:] = task.initial_bias(T)
    return network


@dataclass(frozen=True, eq=False)
class Job:
    """A member to be trained. Its rows are copied only once it runs, to keep memory down."""

    start: Network | Run
    spec: MemberSpec
    transform: InputTransform
    data: Encoded
    loss: str
    seed: int
    fold: Fold | None = None
    given: Encoded | None = None  # the user's validation rows, in place of a fold

    def validation(self) -> Encoded | None:
        rows = self.data.rows(self.fold.test) if self.fold else self.given
        return rows and rows._replace(X=self.transform(rows.X, self.spec.dtype))

    def __call__(self, threads: int, callback: Callable[[Progress], object] | None) -> Run:
        rows: Any = self.fold.train if self.fold else slice(None)
        start, decay = self.start, self.spec.weight_decay
        if is_linear := self.spec.kind == MemberKind.LINEAR:  # more rows would not change a line
            rows = np.arange(len(self.data.T))[rows]
            rows = rows[:: len(rows) // LINEAR_ROWS + 1]
        X, T, weights = self.data.rows(rows)
        X = self.transform(X, self.spec.dtype, threads)
        stop = self.spec.stop
        if is_linear and self.loss == "squared":  # the solver only confirms the closed form
            (start, decay), stop = ridge(X, T, weights), Stop(epochs=1)
        validation = self.validation()
        run = train(
            start,
            X,
            T,
            self.spec.solver,
            stop,
            loss=self.loss,
            average=True,
            validation=validation,  # type: ignore[arg-type]
            sample_weight=weights,
            weight_decay=decay,
            seed=self.seed,
            threads=threads,
            callback=callback,
            snapshots=range(1, stop.epochs + 1) if validation and self.spec.scored else False,
        )
        return scored(run, self.loss, *validation) if validation and self.spec.scored else run
