"""Which columns matter, judged by quickly trained pilot networks.

A new network weights all columns equally, and fits noise through the uninformative ones.
Scaling each column by how much it moves the pilots' outputs gives the members a better start.
"""

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from backpass.common.checks import Floats
from backpass.model import recipe
from backpass.model.encoding import Encoding
from backpass.model.members import Encoded, Job, initial_network
from backpass.model.recipe import MemberKind
from backpass.model.tasks import Task
from backpass.model.transforms import InputTransform
from backpass.network import Network
from backpass.training.many import side_by_side

PILOT_ROWS, PROBE_ROWS = 20_000, 500
POWER, MOST_GAIN = 0.4, 3.0


def feature_gains(
    transforms: dict[MemberKind, InputTransform],
    encoding: Encoding,
    data: Encoded,
    task: Task,
    loss: str,
    seed: int,
    threads: int | None,
) -> Floats:
    """A factor for each feature, from a pilot of each kind. With few rows it stays near 1."""
    if not 2 <= len(np.unique(encoding.columns)) <= len(data.T):
        return np.ones(encoding.width)
    random = np.random.default_rng(seed)
    sample, pilots = data.rows(random.permutation(len(data.T))[:PILOT_ROWS]), []
    for kind, transform in transforms.items():
        spec, own = (
            recipe.pilot(kind, len(sample.T)),
            sample.features(encoding.features_of(kind.blocks)),
        )
        start = initial_network(spec, task, np.ptp(own.X, axis=0) > 0, own.T, random)
        pilots.append(Job(start, spec, replace(transform, whitening=None), own, loss, seed))
    found = []
    for pilot, run in zip(pilots, side_by_side(pilots, threads), strict=True):
        X = pilot.transform(pilot.data.X[:PROBE_ROWS], pilot.spec.dtype)
        columns = encoding.columns[encoding.features_of(pilot.spec.kind.blocks)]
        found.append(_sensitivities(run.network, X, columns, len(encoding.inputs)))

    rows = len(sample.T)
    gains = (np.mean(found, 0) + 1e-6) ** (POWER * rows / (rows + len(encoding.inputs)))
    gains = np.minimum(gains / np.sqrt(np.mean(gains**2)), MOST_GAIN)
    # Rounded, so that the last bits, which vary with BLAS's threads, do not steer training.
    return np.asarray(gains.round(3).clip(0.001)[encoding.columns])


def split_first_weights(network: Network) -> tuple[Floats, Network]:
    """The first layer's W, and the network that goes on from W x to the same outputs."""
    (W, b), *later = network.layers
    return W, Network([(np.eye(len(b), dtype=b.dtype), b), *later], network.hidden, network.output)


def _sensitivities(pilot: Network, X: Floats, columns: NDArray[np.intp], count: int) -> Floats:
    """The mean squared change of the outputs when a column is held at its mean; they average 1.

    X is centred, so holding a column takes just its terms out of the first layer's net.
    """
    W, rest = split_first_weights(pilot)
    net = np.einsum("pi,ji->pj", X, W)
    z, changes = rest.predict(net, 1), np.zeros(count)
    for column in range(count):
        own = columns == column
        changes[column] = np.mean((rest.predict(net - X[:, own] @ W[:, own].T, 1) - z) ** 2)
    return np.asarray((changes + 1e-30) / (changes.mean() + 1e-30))
