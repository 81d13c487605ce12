"""Which columns matter, judged by quickly trained pilot networks.

A network starts out listening to every column alike, and fits noise through those that say
nothing. Scaling each by how much it moves the pilots' outputs gives the members a better start.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from backpass.common.checks import Floats
from backpass.model.encoding import Encoding
from backpass.model.members import Encoded, Job, View
from backpass.model.recipe import Style, pilot_plan
from backpass.model.targets import Target
from backpass.network import Network
from backpass.training.many import side_by_side

PILOT_ROWS, PROBE_ROWS = 20_000, 500
POWER, MOST_GAIN = 0.4, 3.0


def focused(
    views: Sequence[View],
    encoding: Encoding,
    data: Encoded,
    target: Target,
    loss: str,
    seed: int,
    threads: int | None,
) -> list[View]:
    """The views, with each column scaled by how much it matters to a pilot in each."""
    columns, random = sum(code.width > 0 for code in encoding.codes), np.random.default_rng(seed)
    if not 2 <= columns <= len(data.T):
        return list(views)
    sample, pilots = data.rows(random.permutation(len(data.T))[:PILOT_ROWS]), []
    for style, view in zip(Style, views, strict=False):
        plan, view = pilot_plan(len(sample.T), style), replace(view, rotation=None)
        pilots.append(
            Job(view.start(plan, target, sample.T, random), plan, view, sample, loss, seed)
        )
    found = [
        _sensitivities(run.network, pilot.view(sample.X, pilot.plan.dtype), encoding)
        for pilot, run in zip(pilots, side_by_side(pilots, threads), strict=True)
    ]
    gains = _gains(np.mean(found, 0), encoding, len(sample.T))
    return [replace(view, gains=gains[: len(view.mean)]) for view in views]


def split_first_weights(network: Network) -> tuple[Floats, Network]:
    """The first layer's W, and the network that goes on from W x to the same outputs."""
    (W, b), *later = network.layers
    return W, Network([(np.eye(len(b), dtype=b.dtype), b), *later], network.hidden, network.output)


def _sensitivities(pilot: Network, X: Floats, encoding: Encoding) -> Floats:
    """The mean squared change of the outputs when a column is held at its mean; they average 1.

    X is centred, so holding a column takes just its terms out of the first layer's net.
    """
    X, owner = X[:: 1 + len(X) // PROBE_ROWS], encoding.owners[: X.shape[1]]
    W, rest = split_first_weights(pilot)
    net = np.einsum("pi,ji->pj", X, W)
    z, changes = rest.predict(net), np.zeros(len(encoding.codes))
    for column in range(len(changes)):
        own = owner == column
        changes[column] = np.mean((rest.predict(net - X[:, own] @ W[:, own].T) - z) ** 2)
    return np.asarray((changes + 1e-30) / (changes.mean() + 1e-30))


def _gains(sensitivity: Floats, encoding: Encoding, rows: int) -> Floats:
    """A factor for each feature. With few rows to a column the pilots say little, so it nears 1."""
    gain = (sensitivity + 1e-6) ** (POWER * rows / (rows + len(sensitivity)))
    gain = np.minimum(gain / np.sqrt(np.mean(gain**2)), MOST_GAIN)
    # Rounded, so that the last bits, which vary with BLAS's threads, do not steer training.
    return np.asarray(gain.round(3)[encoding.owners])
