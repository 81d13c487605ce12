"""A data set and its settings, made ready to train. The lab and the playground share it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from backpass.common.checks import Floats
from backpass.common.errors import InputError
from backpass.common.text import count
from backpass.lab.dataset import Dataset
from backpass.lab.held_out import held_out_share
from backpass.lab.settings import CODINGS, SOLVERS, Settings
from backpass.network import Network
from backpass.solvers.stop import Stop
from backpass.training.driver import train
from backpass.training.many import train_many
from backpass.training.runs import Run


class Experiment:
    """The scaled inputs `X`, the coded targets `T`, the starting network and the solver.

    Two classes share one output, and the first has the higher target. More classes get an output
    each. Unless the settings name the output's activation, it is tanh for two classes, softmax
    with cross-entropy for more, and linear for a numeric target.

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

        classes, outputs = len(dataset.classes), 1
        self.output = settings.output or {0: "identity", 2: "tanh"}.get(classes, "softmax")
        self.loss = "cross_entropy" if self.output == "softmax" else "squared"
        low, high = CODINGS["01" if self.output == "softmax" else settings.coding]
        self.threshold = (low + high) / 2  # the output that parts two classes
        if classes == 2:
            self.T = np.where(dataset.y == 0, high, low)
        elif classes:
            self.T, outputs = np.where(dataset.y[:, None] == np.arange(classes), high, low), classes
        else:
            self.T = (dataset.y - self.y_mean) / self.y_deviation

        self._sizes = [len(dataset.inputs), *settings.hidden, outputs]
        self._hidden = settings.activation_named(settings.activation)
        self._output = settings.activation_named(self.output)
        self.solver = SOLVERS[settings.solver][0](**settings.solver_arguments)
        self.start = self._given_start() or self._random_start(settings.seed)

    def scaled(self, X: Floats) -> Floats:
        return (X - self.mean) / self.deviation

    def predict(self, network: Network, X: Floats) -> Floats:
        """The outputs for unscaled inputs. A numeric target comes back in its own units."""
        z = network.predict(self.scaled(X), threads=1)
        return z if self.dataset.classes else z * self.y_deviation + self.y_mean

    def classify(self, z: Floats) -> NDArray[np.intp]:
        """The class that each row of outputs stands for, as its index in the data set's classes."""
        z = z.reshape(len(z), -1)
        return z.argmax(1) if z.shape[1] > 1 else np.where(z[:, 0] > self.threshold, 0, 1)

    def correct(self, network: Network) -> NDArray[np.bool_]:
        """Whether the network puts each row in its class. An output on the threshold is wrong."""
        z = self.predict(network, self.dataset.X)
        decided = z.shape[1] > 1 or z[:, 0] != self.threshold
        return np.asarray((self.classify(z) == self.dataset.y) & decided)

    def train(self, stop: Stop, **options: Any) -> Run:
        """Train from `start`. The options are passed to `backpass.train`."""
        return train(self.start, stop=stop, **self._arguments(), **options)

    def train_random_starts(self, seeds: range, stop: Stop) -> list[Run]:
        return train_many(map(self._random_start, seeds), stop=stop, **self._arguments())

    def _arguments(self) -> dict[str, Any]:
        return {
            "X": self.X[~self.held],
            "T": self.T[~self.held],
            "solver": self.solver,
            "loss": self.loss,
            "weight_decay": self.settings.weight_decay,
            "average": self.settings.average,
            "seed": self.settings.seed,
        }

    def _scaling(self, values: Floats) -> tuple[Floats, Floats]:
        """What to subtract and to divide by, from the training rows. A constant becomes 0."""
        if not self.settings.standardise or self.settings.scale == "none":
            return np.zeros(values.shape[1:]), np.ones(values.shape[1:])
        if self.held.any():
            values = values[~self.held]
        span = np.ptp(values, axis=0)
        if self.settings.scale == "minmax":
            return values.min(0), np.where(span > 0, span, 1.0)
        return values.mean(0), np.where(span > 0, values.std(0), 1.0)

    def _random_start(self, seed: int) -> Network:
        return Network.random(self._sizes, self._hidden, self._output, seed)

    def _given_start(self) -> Network | None:
        if not self.settings.weights:
            return None
        network = Network(self.settings.weights, self._hidden, self._output)
        for end, unit in ((0, "input"), (-1, "output")):
            if network.sizes[end] != self._sizes[end]:
                raise InputError(
                    f"the weights are for {count(network.sizes[end], unit)}, but "
                    f"{self.dataset.name} needs a {'-'.join(map(str, self._sizes))} network. They "
                    "need a row for each unit. If they are for one exercise only, name it"
                )
        return network
