"""A data set and its settings, made ready to train. The lab and the playground share it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.common.text import count
from backpass.lab.dataset import Dataset
from backpass.lab.held_out import held_out_share
from backpass.lab.settings import SOLVERS, Settings
from backpass.network import Network
from backpass.solvers.stop import Stop
from backpass.training.driver import train
from backpass.training.many import train_many
from backpass.training.runs import Run


class Experiment:
    """The scaled inputs `X`, the coded targets `T`, the starting network and the solver.

    Two classes are the targets +1 and −1 of one tanh output. More classes get softmax outputs
    and cross-entropy, and a numeric target gets a linear output.

    `held` is True for each row to leave out of the scaling and the training. By default those
    are a random `settings.held_out` of the rows.
    """

    def __init__(
        self, dataset: Dataset, settings: Settings, held: NDArray[np.bool_] | None = None
    ) -> None:
        if held is None:
            held = held_out_share(dataset, settings.held_out, settings.seed)
        self.dataset, self.settings, self.held = dataset, settings, held
        self.mean, self.deviation = self._scaling(dataset.X)
        self.y_mean, self.y_deviation = map(float, self._scaling(dataset.y))
        self.X = self.scaled(dataset.X)

        classes, outputs, self.loss = len(dataset.classes), 1, "squared"
        if classes == 2:
            self.output, self.T = "tanh", 1 - 2 * dataset.y
        elif classes:
            self.output, self.T = "softmax", np.eye(classes)[dataset.y.astype(int)]
            outputs, self.loss = classes, "cross_entropy"
        else:
            self.output, self.T = "identity", (dataset.y - self.y_mean) / self.y_deviation

        self._sizes = [len(dataset.inputs), *settings.hidden, outputs]
        self._hidden = settings.activation_named(settings.activation)
        self._output = settings.activation_named(self.output)
        self._solver = SOLVERS[settings.solver][0](**settings.solver_arguments)
        self.start = self._given_start() or self._random_start(settings.seed)

    def scaled(self, X: Floats) -> Floats:
        return (X - self.mean) / self.deviation

    def predict(self, network: Network, X: Floats) -> Floats:
        """The outputs for unscaled inputs. A numeric target comes back in its own units."""
        z = network.predict(self.scaled(X), threads=1)
        return z if self.dataset.classes else z * self.y_deviation + self.y_mean

    def correct(self, network: Network) -> NDArray[np.bool_]:
        """Whether the network puts each row in its class."""
        z = self.predict(network, self.dataset.X)
        if self.output == "tanh":
            return z[:, 0] * self.T > 0
        return np.asarray(z.argmax(1) == self.dataset.y)

    def train(self, stop: Stop, **options: Any) -> Run:
        """Train from `start`. The options are passed to `backpass.train`."""
        return train(self.start, stop=stop, **self._arguments(), **options)

    def train_random_starts(self, seeds: range, stop: Stop) -> list[Run]:
        return train_many(map(self._random_start, seeds), stop=stop, **self._arguments())

    def _arguments(self) -> dict[str, Any]:
        return {
            "X": self.X[~self.held],
            "T": self.T[~self.held],
            "solver": self._solver,
            "loss": self.loss,
            "weight_decay": self.settings.weight_decay,
            "average": self.settings.average,
            "seed": self.settings.seed,
        }

    def _scaling(self, values: Floats) -> tuple[Floats, Floats]:
        """The training rows' mean and population deviation. A constant column is only centred."""
        if not self.settings.standardise:
            return np.zeros(values.shape[1:]), np.ones(values.shape[1:])
        if self.held.any():
            values = values[~self.held]
        return values.mean(0), np.where(np.ptp(values, axis=0) > 0, values.std(0), 1.0)

    def _random_start(self, seed: int) -> Network:
        return Network.random(self._sizes, self._hidden, self._output, seed)

    def _given_start(self) -> Network | None:
        if not self.settings.weights:
            return None
        network = Network(self.settings.weights, self._hidden, self._output)
        if network.sizes[0] != self._sizes[0]:
            raise InputError(
                f"the weights are for {count(network.sizes[0], 'input')}, but {self.dataset.name} "
                f"has {self._sizes[0]}; if they are for one exercise only, name it: xor or wine"
            )
        return network
