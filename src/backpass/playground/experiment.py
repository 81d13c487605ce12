"""A data set under some settings: how it is put to the library, and what comes back."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from backpass.common.checks import Floats
from backpass.lab.wine import scaling
from backpass.network import Network
from backpass.playground.datasets import Dataset
from backpass.playground.settings import SOLVERS, Settings
from backpass.solvers.stop import Stop
from backpass.training.driver import train
from backpass.training.runs import Progress, Reason, Run

REPLAYED = 200  # epochs kept on each side of one that a step asks for

Watcher = Callable[[Progress], object]


class Experiment:
    """Two classes are the targets ±1 of one tanh output, as in the lab. More classes get softmax
    outputs and cross-entropy, and a quantity gets a linear output.
    """

    def __init__(self, dataset: Dataset, settings: Settings) -> None:
        self.dataset, self.settings, self.rows = dataset, settings, dataset.rows
        self.X, self.y = self.rows[:, :-1], self.rows[:, -1]
        given, classes = len(dataset.y), len(dataset.classes)
        self.held_count = min(round(settings.held_out * given), given - 1)
        order = np.random.default_rng(settings.seed).permutation(given)
        self.held = np.isin(range(len(self.y)), order[: self.held_count])

        width = self.rows.shape[1]
        unscaled = np.zeros(width), np.ones(width)
        mean, deviation = scaling(self.rows[~self.held]) if settings.standardise else unscaled
        self.mean, self.deviation = mean[:-1], deviation[:-1]
        self.y_mean, self.y_deviation = float(mean[-1]), float(deviation[-1])
        if classes == 2:
            self.output, self.T = "tanh", 1 - 2 * self.y
        elif classes:
            self.output, self.T = "softmax", np.eye(classes)[self.y.astype(int)]
        else:
            self.output, self.T = "identity", (self.y - self.y_mean) / self.y_deviation
        self.loss = "cross_entropy" if classes > 2 else "squared"
        sizes = [width - 1, *settings.hidden, classes if classes > 2 else 1]
        self.start = Network.random(sizes, settings.activation, self.output, settings.seed)

    def scaled(self, X: Floats) -> Floats:
        return (X - self.mean) / self.deviation

    def answers(self, network: Network, X: Floats) -> Floats:
        """For raw inputs, each class's share of the vote, or one column of quantities."""
        z = network.predict(self.scaled(X), threads=1)
        if self.output == "tanh":
            return np.hstack([1 + z, 1 - z]) / 2
        return z if self.dataset.classes else z * self.y_deviation + self.y_mean

    def train(self, epochs: int, snapshots: bool | Iterable[int], watch: Watcher | None) -> Run:
        X, T, held, settings = self.scaled(self.X), self.T, self.held, self.settings
        return train(
            self.start,
            X[~held],
            T[~held],
            SOLVERS[settings.solver][0](**settings.solver_arguments),
            Stop(gradient=settings.theta, epochs=epochs),
            loss=self.loss,
            average=settings.average,
            validation=(X[held], T[held]) if self.held_count else None,
            seed=settings.seed,
            threads=1,  # the others are for the page, and for other tabs
            callback=watch,
            snapshots=snapshots,
        )


class Curves(NamedTuple):
    epochs: Floats
    losses: Floats
    gradient_norms: Floats
    held_out: Floats  # NaN if no row is held out

    @classmethod
    def so_far(cls, reports: Iterable[Progress]) -> Self:
        rows = [(p.epoch, p.loss, p.gradient_norm, p.validation_loss) for p in reports]
        return cls(*np.array(rows, float).T)


@dataclass(frozen=True, eq=False)
class Result:
    """A run that has ended, and its networks by the number of epochs done."""

    experiment: Experiment
    run: Run
    networks: dict[int, Network]

    @classmethod
    def of(cls, experiment: Experiment, watch: Watcher | None = None) -> Self:
        run = experiment.train(experiment.settings.epochs, True, watch)
        networks = {epoch: net for epoch, net in run.snapshots.items() if epoch < run.epochs}
        if run.reason != Reason.INTERRUPTED:  # which can be part of the way through an epoch
            networks[run.epochs] = run.network
        return cls(experiment, run, networks | {0: experiment.start})

    @property
    def last(self) -> int:
        return max(self.networks)

    @property
    def curves(self) -> Curves:
        run, held_out = self.run, self.run.validation_losses
        held_out = np.full(len(run.losses), np.nan) if held_out is None else held_out
        whole = np.array([run.recorded_epochs, run.losses, run.gradient_norms, held_out])
        return Curves(*whole[:, : whole[0].searchsorted(self.last, "right")])

    def replay(self, epoch: int, watch: Watcher | None = None) -> dict[int, Network]:
        """The networks around an epoch that was not kept. Training again gives the same ones."""
        wanted = range(max(epoch - REPLAYED, 1), min(epoch + REPLAYED, self.last))
        return self.experiment.train(wanted[-1], wanted, watch).snapshots
