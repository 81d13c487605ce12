"""Which columns matter, judged by quickly trained pilot networks.

A network starts out listening to every column alike, and fits noise through those that say
nothing. Scaling each by how much it moves the pilots' outputs gives the members a better start.
"""

import numpy as np
from numpy.typing import NDArray

from backpass.checks import Floats
from backpass.model.encoding import Encoding
from backpass.network import Network

SAMPLE = 500
POWER, MOST_GAIN = 0.4, 3.0


def owners(encoding: Encoding) -> NDArray[np.intp]:
    """The column that each feature comes from."""
    columns = np.arange(len(encoding.codes))
    plain = np.repeat(columns, [code.width for code in encoding.codes])
    return np.append(plain, np.repeat(columns, [code.ramps for code in encoding.codes]))


def sensitivities(pilot: Network, X: Floats, encoding: Encoding) -> Floats:
    """The mean squared change of the outputs when a column is held at its mean; they average 1.

    X is centred, so holding a column takes just its terms out of the first layer's net.
    """
    X, owner = X[:: 1 + len(X) // SAMPLE], owners(encoding)[: X.shape[1]]
    (W, b), *later = pilot.layers
    rest = Network([(np.eye(len(b), dtype=b.dtype), b), *later], pilot.hidden, pilot.output)
    net = np.einsum("pi,ji->pj", X, W)
    z, changes = rest.predict(net), np.zeros(len(encoding.codes))
    for column in range(len(changes)):
        own = owner == column
        changes[column] = np.mean((rest.predict(net - X[:, own] @ W[:, own].T) - z) ** 2)
    return np.asarray((changes + 1e-30) / (changes.mean() + 1e-30))


def gains(sensitivity: Floats, encoding: Encoding, rows: int) -> Floats:
    """A factor for each feature. With few rows to a column the pilots say little, so it nears 1."""
    gain = (sensitivity + 1e-6) ** (POWER * rows / (rows + len(sensitivity)))
    gain = np.minimum(gain / np.sqrt(np.mean(gain**2)), MOST_GAIN)
    # Rounded, so that the last bits, which vary with BLAS's threads, do not steer training.
    return np.asarray(gain.round(3)[owners(encoding)])
