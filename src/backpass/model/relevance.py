"""Which columns matter, judged by quickly trained pilot networks.

A new network weights all columns equally, and fits noise through the uninformative ones.
Scaling each column by how much it moves the pilots' outputs gives the members a better start.
Here a grid of means counts as one more column.
"""

import numpy as np
from numpy.typing import NDArray

from backpass.common.checks import Floats
from backpass.model import blocks, recipe
from backpass.model.encoding import Encoding, as_slice
from backpass.model.ensemble import Pilot
from backpass.model.members import Encoded, Job, initial_network
from backpass.model.recipe import MemberKind
from backpass.model.tasks import Task
from backpass.model.transforms import InputTransform
from backpass.network import Network
from backpass.training.many import side_by_side

PILOT_ROWS, PROBE_ROWS = 20_000, 500
POWER, MOST_GAIN, LEAST_GAIN = 0.5, 3.0, 0.001
WIDE = 10  # with fewer rows than this for each column, pilots overlook columns that matter


def screen(encoding: Encoding, data: Encoded) -> Floats:
    """Gains for a wide table: a column stands out if it alone explains more than chance allows."""
    count, rows = len(encoding.inputs) + len(encoding.grids), len(data.T)
    if rows >= WIDE * count:
        return np.ones(count)
    X, T = (each - each.mean(0) for each in data[:2])
    r2 = np.maximum(_explained(X, T), _explained(np.abs(X), T))  # by a line, or by a V shape
    by_chance = 1 - (100 * X.shape[1] * T.shape[1]) ** (-2 / max(rows - 2, 1))
    explained = np.zeros(count)
    np.maximum.at(explained, encoding.sources, (r2 - by_chance) / (1 - by_chance))
    # Whatever they leave unexplained is shared evenly.
    return _normalised(np.sqrt(explained + max(1 - explained.max(), 0.01) / count))


def train_pilots(
    encoding: Encoding,
    data: Encoded,
    gains: Floats,
    task: Task,
    loss: str,
    seed: int,
    threads: int | None,
) -> tuple[Floats, tuple[Pilot, ...]]:
    """Train a pilot of each kind with these gains. Returns better gains, and the pilots."""
    if not 2 <= len(gains) <= len(data.T):
        return gains, ()
    random, jobs = np.random.default_rng(seed), []
    sample = data.rows(random.permutation(len(data.T))[:PILOT_ROWS])
    scales, rows = feature_scales(encoding, sample.X) * gains[encoding.sources], len(sample.T)
    for kind in (MemberKind.PLAIN, MemberKind.PIECEWISE):
        spec, own = recipe.pilot(kind, rows), as_slice(encoding.features_of(kind.blocks))
        X = sample.X[:, own]
        start = initial_network(spec, task, np.ptp(X, axis=0) > 0, sample.T, random)
        transform = InputTransform(X.mean(0, dtype=float), scales[own])
        jobs.append(Job(start, spec, transform, sample.features(own), loss, seed))
    found, pilots = [], []
    for job, run in zip(jobs, side_by_side(jobs, threads), strict=True):
        X, names = job.transform(job.data.X[:PROBE_ROWS], "float32"), job.spec.kind.blocks
        sources = encoding.sources[encoding.features_of(names)]
        found.append(_sensitivities(run.network, X, sources, len(gains)))
        uncrossed = tuple(name for name in names if name != blocks.Cross.name())
        pilots.append(Pilot(job.transform.folded(run.network), uncrossed))
    power = POWER * rows / (rows + len(gains))  # with few rows, the gains stay near 1
    return _normalised((np.mean(found, 0) + 1e-6) ** power), tuple(pilots)


def feature_scales(encoding: Encoding, X: Floats) -> Floats:
    """A factor for each feature, which gives target means about the spread of a z-score."""
    scales = np.ones(encoding.width)
    for _, part in encoding.grids:
        spreads = X[:: len(X) // PILOT_ROWS + 1, part].std(0, dtype=float)
        scales[part] *= 0.7 / np.append(spreads[:-1].clip(1e-3), max(spreads[-1], 0.2))
    return np.asarray(scales)


def split_first_weights(network: Network) -> tuple[Floats, Network]:
    """The first layer's W, and the network that goes on from W x to the same outputs."""
    (W, b), *later = network.layers
    return W, Network([(np.eye(len(b), dtype=b.dtype), b), *later], network.hidden, network.output)


def _explained(X: Floats, T: Floats) -> Floats:
    """Each feature's highest squared correlation with any of the centred targets."""
    spreads = X.var(0)[:, None] * T.var(0) * len(T) ** 2 + 1e-30
    return np.asarray((np.einsum("pi,pk->ik", X, T) ** 2 / spreads).max(1))


def _normalised(gains: Floats) -> Floats:
    gains = gains / np.sqrt(np.mean(gains**2))
    gains = np.minimum(gains / max(gains.max() / (2 * MOST_GAIN), 1), MOST_GAIN)
    # Rounded, so that the last bits, which vary with BLAS's threads, do not steer training.
    return np.asarray(gains.round(3).clip(LEAST_GAIN))


def _sensitivities(pilot: Network, X: Floats, columns: NDArray[np.intp], count: int) -> Floats:
    """The mean squared change of the outputs when a column is held at its mean; they average 1.

    X is centred, so holding a column takes just its terms out of the first layer's net.
    """
    W, rest = split_first_weights(pilot)
    net = X @ W.T
    z, changes = rest.predict(net, 1), np.zeros(count)
    for column in range(count):
        own = columns == column
        changes[column] = np.mean((rest.predict(net - X[:, own] @ W[:, own].T, 1) - z) ** 2)
    return np.asarray((changes + 1e-30) / (changes.mean() + 1e-30))
