"""An ensemble's mean in float32, for the rows where that is accurate enough.

Rounding errors grow with the terms that are added up. So each row gets a size: the root of the sum
of squares of its features, each times the gain from that feature to the outputs. A wild value makes
it large, and so do weights that nearly cancel. Such a row is left to float64, as is one whose
prediction is far out.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from backpass.common.checks import Floats
from backpass.engine.voting import Voters
from backpass.model.tasks import Task
from backpass.network import Network

# In the target's deviations. At either limit, the error is a few millionths at worst.
LARGEST_SIZE, LARGEST_VOTE = 32.0, 8.0


class RoundedMean:
    def __init__(self, voters: Sequence[tuple[float, Network, Any]], task: Task, width: int):
        self._task, self._shares = task, np.array([[[share]] for share, _, _ in voters])
        self._centre, self._scale = task.scaling
        networks, gains = [], np.zeros(width + 1)  # the last is that of the biases
        with np.errstate(all="ignore"):
            for share, member, own in voters:
                places = np.arange(width)[own]
                layers = standard_layers(member, places - places[0], task)
                gains[[*range(places[0], places[-1] + 1), -1]] += share * _gains(layers)
                single = [(W.astype("f"), b.astype("f")) for W, b in layers]
                if not all(np.isfinite(part).all() for layer in single for part in layer):
                    gains[-1] = np.inf
                    continue
                network = Network(single, member.hidden, member.output)
                networks.append((network.architecture, network.weights, int(places[0])))
            gains *= 0.5 if task.decision else 1  # the most that a logit moves a probability
            self._voters = Voters(networks, gains[:-1].astype("f"))
        self._room = LARGEST_SIZE**2 - gains[-1] ** 2

    @property
    def is_usable(self) -> bool:
        return bool(self._room > 0)

    def __call__(self, features: Floats, count: int) -> Floats:
        """Rows × outputs in float64, from features × rows. A row that is too large gets NaN."""
        votes, squares = self._voters(features, count)
        with np.errstate(all="ignore"):
            mean = sum(self._shares * votes)
            if self._task.activation == "softmax":
                mean /= sum(mean.T)[:, None]
            mean = self._centre + self._scale * mean
        is_tame = squares < self._room
        if not self._task.decision:
            is_tame &= np.abs(votes).max((0, 2)) < LARGEST_VOTE
        mean[~is_tame] = np.nan
        return np.asarray(mean)


def standard_layers(member: Network, places: Any, task: Task) -> list[tuple[Floats, Floats]]:
    """Its layers, with its inputs at those places, and with the target's scaling taken out."""
    layers = member.layers
    W = np.zeros((member.sizes[1], places[-1] + 1))
    W[:, places] = layers[0][0]
    layers[0] = W, layers[0][1]
    (W, b), (centre, scale) = layers.pop(), task.scaling
    return [*layers, (W / scale[:, None], (b - centre) / scale)]


def _gains(layers: Sequence[tuple[Floats, Floats]]) -> Floats:
    """For each input, and then for the biases: the root of the squared weights along all paths."""
    *hidden, (W, b) = layers
    squares, biases = W**2, b**2
    for W, b in reversed(hidden):
        squares = squares / 2  # about half of the units pass a change on
        biases = biases + np.einsum("kj,j->k", squares, b**2)
        squares = np.einsum("kj,ji->ki", squares, W**2)
    return np.sqrt(np.append(squares.max(0), biases.max()))
