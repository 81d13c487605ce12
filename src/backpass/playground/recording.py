"""A run with snapshots of its network, so that the page can show any epoch."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np

from backpass.common.checks import Floats
from backpass.lab.experiment import Experiment
from backpass.network import Network
from backpass.solvers.stop import Stop
from backpass.training.runs import Progress, Reason, Run

REPLAYED = 200  # a replay also keeps this many epochs on each side of the one asked for

Callback = Callable[[Progress], object] | None


class History(NamedTuple):
    epochs: Floats
    losses: Floats
    gradient_norms: Floats
    held_out_losses: Floats  # NaN if no row is held out


def _history(experiment: Experiment, curves: Floats) -> History:
    """A held-out J that is summed is scaled to the number of training rows."""
    history, held = History(*curves), experiment.held
    if experiment.settings.average or not held.any():
        return history
    return history._replace(held_out_losses=history.held_out_losses * (~held).sum() / held.sum())


class RunSoFar(NamedTuple):
    """The curves of a run that has not ended."""

    experiment: Experiment
    history: History
    last: int

    @classmethod
    def of(cls, experiment: Experiment, reports: Sequence[Progress]) -> Self:
        rows = [(p.epoch, p.loss, p.gradient_norm, p.validation_loss) for p in reports]
        history = _history(experiment, np.array(rows, float).reshape(-1, 4).T)
        return cls(experiment, history, reports[-1].epoch if reports else 0)


class Recording:
    """Trains an experiment. `networks` holds the snapshots, by the number of epochs done."""

    def __init__(self, experiment: Experiment, callback: Callback = None) -> None:
        self.experiment = experiment
        self.run = run = self._train(experiment.settings.stop, True, callback)
        self.networks = {epoch: net for epoch, net in run.snapshots.items() if epoch < run.epochs}
        if run.reason != Reason.INTERRUPTED:  # an interrupt can come in the middle of an epoch
            self.networks[run.epochs] = run.network
        self.networks[0] = experiment.start
        self.last = max(self.networks)

    @property
    def history(self) -> History:
        run, held_out = self.run, self.run.validation_losses
        if held_out is None:
            held_out = np.full(len(run.losses), np.nan)
        curves = np.array([run.recorded_epochs, run.losses, run.gradient_norms, held_out])
        return _history(self.experiment, curves[:, run.recorded_epochs <= self.last])

    def replay(self, epoch: int, callback: Callback = None) -> dict[int, Network]:
        """Train again, which gives the same run, for the snapshots around an epoch."""
        wanted = range(max(epoch - REPLAYED, 1), min(epoch + REPLAYED, self.last))
        stop = Stop(gradient=self.experiment.settings.theta, epochs=wanted[-1])
        return self._train(stop, wanted, callback).snapshots

    def _train(self, stop: Stop, snapshots: bool | range, callback: Callback) -> Run:
        experiment, held = self.experiment, self.experiment.held
        validation = (experiment.X[held], experiment.T[held]) if held.any() else None
        # One thread leaves the other cores to the page and to other tabs.
        return experiment.train(
            stop, validation=validation, snapshots=snapshots, callback=callback, threads=1
        )


AnyRun = Recording | RunSoFar
