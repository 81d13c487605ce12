"""One network of an ensemble: the coordinates that it trains in, and its training."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from backpass.common.checks import Floats
from backpass.model.recipe import Plan
from backpass.model.targets import Target, Task
from backpass.network import Network
from backpass.training.driver import train
from backpass.training.runs import Progress, Reason, Run

RIDGE = 0.01  # of the mean variance; directions weaker than this are not fully amplified
WIDEST_TO_WHITEN = 1_000
SAMPLE = 50_000


class Encoded(NamedTuple):
    X: Floats
    T: Floats
    weights: Floats | None

    def rows(self, chosen: NDArray[Any]) -> "Encoded":
        weights = None if self.weights is None else self.weights[chosen]
        return Encoded(self.X[chosen], self.T[chosen], weights)


@dataclass(frozen=True, eq=False)
class View:
    """The first so many features, centred, perhaps whitened, and scaled: (x − mean) R ⊙ gains.

    Being linear, it is folded into the first layer afterwards, and is not saved apart.
    """

    mean: Floats
    varies: Floats  # 1 for an input that is not constant in training
    rotation: Floats | None
    gains: Floats

    @classmethod
    def learn(cls, features: Floats, whiten: bool) -> Self:
        sample = features[:: 1 + len(features) // SAMPLE].astype(float)
        mean, varies = sample.mean(0), 1.0 * (features.min(0) < features.max(0))
        if not (whiten and varies.any() and len(mean) <= WIDEST_TO_WHITEN):
            return cls(mean, varies, None, np.ones(len(mean)))
        # Correlated columns, such as a spectrum, hide their news in directions of little variance.
        # The symmetric root keeps each input close to its own column.
        sample -= mean
        variances, axes = np.linalg.eigh(np.einsum("pi,pj->ij", sample, sample) / len(sample))
        stretch = (variances.clip(0) + RIDGE * variances.mean()) ** -0.5
        # Rounded, so that the last bits, which vary with BLAS's threads, do not steer training.
        return cls(mean, varies, ((axes * stretch) @ axes.T).round(4), np.ones(len(mean)))

    def __call__(self, features: Floats, dtype: str) -> Floats:
        if self.rotation is None:
            X = np.subtract(features[:, : len(self.mean)], self.mean, dtype=dtype)
            X *= self.gains.astype(dtype)
            return np.asarray(X)
        R = self.rotation * self.gains
        layer = (R.T.astype(dtype), (-self.mean @ R).astype(dtype))
        return Network([layer], output="identity").predict(features[:, : len(self.mean)])

    def start(self, plan: Plan, target: Target, T: Floats, random: np.random.Generator) -> Network:
        """Random hidden layers, under an output layer that begins with the targets' mean."""
        sizes = [len(self.mean), *plan.hidden, T.shape[1]]
        network = Network.random(sizes, plan.activation, target.output, random, plan.dtype)
        *hidden, (W, b) = network.layers
        for weights, _ in hidden:
            weights *= 2
        network.layers[0][0][:] *= self.varies  # or a column that never varied would add noise
        W *= 0.1 * (plan.dtype == "float64")  # the full-batch solvers need every slope at once
        mean = (T.sum(0, dtype=float) + 0.5) / (len(T) + 1)
        if target.task == Task.REGRESSION:
            b[:] = 0
        else:
            b[:] = np.log(mean if target.task == Task.CLASSIFICATION else mean / (1 - mean))
        return network

    def folded(self, network: Network, target: Target) -> Network:
        """The same function of the features themselves, in the target's units, in float64."""
        layers = [(W.astype(float), b.astype(float)) for W, b in network.layers]
        W, b = layers[0]
        W = W * self.gains
        W = W if self.rotation is None else np.einsum("jk,ik->ji", W, self.rotation)
        layers[0] = W, b - np.einsum("ji,i->j", W, self.mean)
        W, b = layers[-1]
        layers[-1] = target.scale[:, None] * W, target.scale * b + target.centre
        return Network(layers, network.hidden, network.output)


@dataclass(frozen=True, eq=False)
class Job:
    """A member to be trained. Its rows are copied only once it runs, to keep memory down."""

    start: Network | Run
    plan: Plan
    view: View
    data: Encoded
    loss: str
    seed: int
    rows_out: NDArray[Any] | None = None  # of `data`, to validate on
    validation: Encoded | None = None
    report: Callable[[float], object] | None = None  # is told the share that is done

    def __call__(self, threads: int, callback: Callable[[Progress], object] | None) -> Run:
        plan, view, validation = self.plan, self.view, self.validation

        def watch(progress: Progress) -> object:
            if self.report:
                self.report(progress.epoch / plan.stop.epochs)
            return callback and callback(progress)

        data = self.data._replace(X=self.data.X[:, : len(view.mean)])
        if self.rows_out is not None:
            rows_in = np.delete(np.arange(len(data.T)), self.rows_out)
            validation, data = data.rows(self.rows_out), data.rows(rows_in)
        run = train(
            self.start,
            view(data.X, plan.dtype),
            data.T,
            plan.solver,
            plan.stop,
            loss=self.loss,
            average=True,
            validation=validation and (view(validation.X, plan.dtype), *validation[1:]),  # type: ignore[arg-type]
            sample_weight=data.weights,
            weight_decay=plan.weight_decay,
            seed=self.seed,
            threads=threads,
            callback=watch,
        )
        if self.report and run.reason != Reason.INTERRUPTED:
            self.report(1.0)
        return run
