"""An ensemble's mean in float32, for the rows where that is accurate enough.

Rounding errors grow with the terms that are added up. So each row gets a size: the root of the sum
of squares of its features, each times the gain from that feature to the outputs, and of the hidden
units' outputs. A wild value makes it large, and so do weights that nearly cancel. How large an
error comes with a size is measured on training rows, which sets the model's limit. A row beyond
the limit is left to float64, as is one whose prediction is far out.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from backpass.common.checks import Floats
from backpass.engine.formulas import padded
from backpass.engine.voting import Voters
from backpass.model.tasks import Task
from backpass.network import Network

TOLERANCE = 2e-6  # of a probability, or of the target's deviation; exports promise 1e-5
LARGEST_SIZE, LARGEST_VOTE = 16.0, 8.0
FEWEST_ROWS, MOST_ROWS = 200, 1_000  # that a limit is measured on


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
                    gains[-1] = np.inf  # so that no row is within a limit
                    single = [(np.zeros_like(W), np.zeros_like(b)) for W, b in single]
                network = Network(single, member.hidden, member.output)
                networks.append((network.architecture, network.weights, int(places[0])))
            gains *= 0.5 if task.decision else 1  # the most that a logit moves a probability
            self._voters = Voters(networks, gains[:-1].astype("f"))
        self._least_size = gains[-1]

    def __call__(self, limit: float, features: Floats, count: int) -> Floats:
        """Rows × outputs in float64, from features × rows. A row beyond the limit gets NaN."""
        mean, sizes = self._with_sizes(features, count)
        mean[~(sizes < limit)] = np.nan
        return mean

    def limit(self, X: Floats, exact: Callable[[Floats], Floats]) -> float:
        """The size up to which errors are tolerable, or 0 if most of these rows are beyond it."""
        if len(X) < FEWEST_ROWS or not self._least_size < LARGEST_SIZE:
            return 0.0
        X = X[:: -(-len(X) // MOST_ROWS)].astype(float)
        # Features that came in float32 would hide the error of rounding them.
        X *= 1 + np.random.default_rng(0).uniform(-1e-7, 1e-7, X.shape) * (X != X.round())
        features = padded(X.shape[1], len(X), "f")
        features[:, : len(X)], features[:, len(X) :] = X.T, 0
        mean, sizes = self._with_sizes(features, len(X))
        tame = sizes < LARGEST_SIZE
        errors = np.abs((mean[tame] - exact(X[tame])) / self._scale).max(1)
        worst = (errors / sizes[tame].clip(1)).max(initial=TOLERANCE / LARGEST_SIZE)
        limit = float(TOLERANCE / worst)
        return limit if limit > max(float(np.median(sizes)), 1) else 0.0

    def _with_sizes(self, features: Floats, count: int) -> tuple[Floats, Floats]:
        votes, squares = self._voters(features, count)
        with np.errstate(all="ignore"):
            mean: Any = sum(self._shares * votes)
            if self._task.activation == "softmax":
                mean /= np.asarray(sum(mean.T))[:, None]
            if not self._task.decision:
                squares[~(np.abs(votes).max((0, 2)) < LARGEST_VOTE)] = np.inf
            return self._centre + self._scale * mean, np.sqrt(squares + self._least_size**2)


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
        squares = squares / 4  # a unit's slope is about ½
        biases = biases + np.einsum("kj,j->k", squares, b**2)
        squares = np.einsum("kj,ji->ki", squares, W**2)
    return np.asarray(np.sqrt(np.append(squares.max(0), biases.max())))
